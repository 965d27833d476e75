"""One independent block of a set, and moving arrays between a set and its blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyproj.core.arrays import Floats, Ints
from polyproj.sets.base import ConvexSet


@dataclass(frozen=True, eq=False)
class Block:
    """Copies of one set; row i of `columns` holds the parent's flat entries that copy i covers."""

    set: ConvexSet
    columns: Ints

    @cached_property
    def span(self) -> slice | None:
        """The columns as a slice, if they are consecutive: a copy can cost as much as a kernel."""
        flat = self.columns.ravel()
        return slice(flat[0], flat[-1] + 1) if len(flat) and (np.diff(flat) == 1).all() else None

    def gather(self, rows: Floats) -> Floats:
        """Return the block's entries of each row, one row per copy. It may be a view."""
        own = rows[:, self.span] if self.span else rows.take(self.columns.ravel(), axis=1)
        n_copies, size = self.columns.shape
        return np.ascontiguousarray(own).reshape(len(rows) * n_copies, size)


def join_blocks(blocks: Sequence[Block], parts: Sequence[Floats], shape: tuple[int, ...]) -> Floats:
    """Undo `Block.gather`: return the rows, of this shape, that each block holds a part of."""
    if len(blocks) == 1 and blocks[0].span:
        return parts[0].reshape(shape)
    rows = np.empty(shape)
    for block, part in zip(blocks, parts, strict=True):
        rows[:, block.span or block.columns.ravel()] = part.reshape(len(rows), block.columns.size)
    return rows

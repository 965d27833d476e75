"""The per-token Hamming loss on sequences encoded as ``[t, previous, current]``."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from polyproj.core.arrays import Floats
from polyproj.decoding.affine import Parts
from polyproj.decoding.encodings import always_between
from polyproj.sets.base import ConvexSet
from polyproj.sets.outputs import is_binary


class TokenCosts(LinearOperator):  # type: ignore[misc]
    """(Vu)[t, p, c] = −Σ_q u[t, q, c]: minus the probability that step t has the tag c."""

    def __init__(self, length: int, n_tags: int) -> None:
        super().__init__(np.float64, (length * n_tags**2,) * 2)
        self.length, self.n_tags = length, n_tags

    def _matmat(self, columns: Floats) -> Floats:
        steps = np.ascontiguousarray(columns.T).reshape(-1, self.n_tags, self.n_tags)
        costs = np.repeat(-steps.sum(axis=1, keepdims=True), self.n_tags, axis=1)
        return np.asarray(costs.reshape(-1, self.shape[0]).T)

    def _adjoint(self) -> "TokenCosts":
        return self


def wrong_tags(convex_set: ConvexSet, name: str) -> Parts | None:
    """Return the number of steps whose tags differ, if each output has one 1 at each step."""
    if len(convex_set.shape) != 3 or convex_set.shape[1] != convex_set.shape[2]:
        return None
    length, n_tags = convex_set.shape[:2]
    if convex_set._encoding != "sequences":
        steps = sparse.kron(sparse.eye_array(length), np.ones((1, n_tags**2)), format="csr")
        if not (is_binary(convex_set) and always_between(convex_set, 1, steps, 1)):
            return None
    return Parts(TokenCosts(length, n_tags), 0.0, float(length), name)

"""Finding the named sets and the independent blocks in a declaration."""

from polyproj.oracles.recognition.block import Block, join_blocks
from polyproj.sets.blocks import blocks_of, components_of, is_own_hull

__all__ = ["Block", "blocks_of", "components_of", "is_own_hull", "join_blocks"]

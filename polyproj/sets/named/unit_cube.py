"""The hull of all 0/1 arrays."""

from polyproj.dsl.axes import ShapeLike
from polyproj.dsl.variables import binary, describe_axes
from polyproj.sets.polytope import Polytope


class UnitCube(Polytope):
    """The arrays with 0 ≤ u ≤ 1. Its outputs are all 0/1 arrays: any set of labels.

    Parameters
    ----------
    shape : int, list of str, or tuple of either

    Examples
    --------
    >>> import polyproj as pp
    >>> pp.project(pp.UnitCube(3), [-0.5, 0.3, 2.0])
    array([0. , 0.3, 1. ])
    """

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__(binary(shape))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({describe_axes(self.variable)})"

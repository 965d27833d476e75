"""All arrays of one shape."""

from polyproj.dsl.axes import ShapeLike
from polyproj.dsl.variables import describe_axes, real
from polyproj.sets.polytope import Polytope


class Reals(Polytope):
    """All real arrays of one shape. Projecting on it gives the squared loss; it has no outputs.

    Parameters
    ----------
    shape : int, list of str, or tuple of either

    Examples
    --------
    >>> import polyproj as pp
    >>> pp.project(pp.Reals(2), [3.0, -4.0])
    array([ 3., -4.])
    """

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__(real(shape))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({describe_axes(self.variable)})"

"""The hull of the square matrices with one-hot rows."""

from polyproj.dsl.axes import AxisLike, preview, read_axis
from polyproj.dsl.variables import binary
from polyproj.sets.polytope import Polytope


class RowStochastic(Polytope):
    """The m × m matrices with u ≥ 0 whose rows each sum to 1: a cheap superset of `Birkhoff`.

    Its outputs have one 1 in each row.

    Parameters
    ----------
    m : int or list of str
        The number of labels, or their names, which name the columns.

    Examples
    --------
    >>> import polyproj as pp
    >>> pp.project(pp.RowStochastic(2), [[0.9, 0.1], [0.7, 0.5]])
    array([[0.9, 0.1],
           [0.6, 0.4]])
    """

    def __init__(self, m: AxisLike) -> None:
        self.m, names = read_axis(m, "m")
        y = binary((self.m, names or self.m))
        super().__init__(y, {"each row sums to 1": y.sum(axis=1) == 1})

    def __repr__(self) -> str:
        labels = self.variable.axis_names[1]
        return f"{type(self).__name__}({preview(labels) if labels else self.m})"

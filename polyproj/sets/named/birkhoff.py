"""The hull of permutation matrices."""

from polyproj.dsl.axes import AxisLike, preview, read_axis
from polyproj.dsl.variables import binary
from polyproj.sets.polytope import Polytope


class Birkhoff(Polytope):
    """The doubly stochastic m × m matrices: u ≥ 0, and each row and column sums to 1.

    Its outputs are the permutation matrices, indexed ``[rank, label]``.

    Parameters
    ----------
    m : int or list of str
        The number of labels, or their names.

    Examples
    --------
    >>> import polyproj as pp
    >>> pp.project(pp.Birkhoff(2), [[0.9, 0.1], [0.3, 0.5]])
    array([[0.75, 0.25],
           [0.25, 0.75]])
    """

    def __init__(self, m: AxisLike) -> None:
        self.m, names = read_axis(m, "m, the side of the square matrices,")
        y = binary((self.m, names or self.m))
        rules = {"one label per rank": y.sum(axis=1) == 1, "one rank per label": y.sum(axis=0) == 1}
        super().__init__(y, rules)

    def __repr__(self) -> str:
        labels = self.variable.axis_names[1]
        return f"{type(self).__name__}({preview(labels) if labels else self.m})"

"""The hull of one-hot vectors."""

from polyproj.dsl.axes import AxisLike, read_axis
from polyproj.dsl.variables import binary, describe_axes
from polyproj.sets.polytope import Polytope


class Simplex(Polytope):
    """The probability vectors: u ≥ 0 and Σu = 1. Its outputs are the one-hot vectors.

    The losses also take its targets as class indices.

    Parameters
    ----------
    n_classes : int or list of str
        The number of classes, or their names. The shape is ``(n_classes,)``.

    Examples
    --------
    >>> import polyproj as pp
    >>> pp.project(pp.Simplex(3), [0.9, 0.6, -0.4])
    array([0.65, 0.35, 0.  ])
    """

    _takes_class_indices = True

    def __init__(self, n_classes: AxisLike) -> None:
        self.n_classes, names = read_axis(n_classes, "n_classes")
        y = binary(names or self.n_classes)
        super().__init__(y, {"the entries sum to 1": y.sum() == 1})

    def __repr__(self) -> str:
        return f"{type(self).__name__}({describe_axes(self.variable)})"

"""The hull of the encodings of ordered classes."""

from polyproj.core.errors import InputError
from polyproj.dsl.axes import AxisLike, preview, read_axis
from polyproj.dsl.variables import binary
from polyproj.sets.polytope import Polytope


class OrderSimplex(Polytope):
    """The vectors with 1 ≥ u₀ ≥ u₁ ≥ … ≥ 0. Its outputs encode a class y as uᵢ = [y > i].

    Parameters
    ----------
    n_classes : int or list of str
        The number of classes, or their names, lowest first. The shape is ``(n_classes - 1,)``:
        there is an entry for each class but the lowest, meaning "this class or a higher one".

    Examples
    --------
    >>> import polyproj as pp
    >>> pp.project(pp.OrderSimplex(4), [0.4, 0.8, -0.2])
    array([0.6, 0.6, 0. ])
    """

    def __init__(self, n_classes: AxisLike) -> None:
        self.n_classes, self._classes = read_axis(n_classes, "n_classes")
        if self.n_classes < 2:
            raise InputError("an order needs at least 2 classes, and there is only 1 class")
        y = binary(self._classes[1:] if self._classes else self.n_classes - 1)
        super().__init__(y, {"the entries do not increase": y[1:] <= y[:-1]})

    def __repr__(self) -> str:
        classes = preview(self._classes) if self._classes else self.n_classes
        return f"{type(self).__name__}({classes})"

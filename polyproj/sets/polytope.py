"""A set declared by linear constraints."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from polyproj.core.errors import InputError, InputTypeError
from polyproj.core.frames import aligned, axis_labels
from polyproj.dsl.axes import names_of
from polyproj.dsl.declaration import Declaration
from polyproj.dsl.operands import as_constant
from polyproj.dsl.printing import as_html, as_text
from polyproj.dsl.rules import between
from polyproj.dsl.system import LinearSystem
from polyproj.dsl.variables import Variable, read_bound
from polyproj.sets.base import ConvexSet, Traits


class Polytope(ConvexSet):
    """The values of a variable that meet linear constraints.

    `project` and `contains` use the convex set, in which integer variables may be fractional.
    `argmax` and `decode` search the outputs, in which they may not. A constraint with float32
    constants holds to float32's rounding.

    Parameters
    ----------
    variable : Variable
        From `binary`, `integer` or `real`. Its shape is the set's. Any other variable in the
        constraints is auxiliary: neither scored nor regularised.
    constraints : constraint, list or dict
        The keys of a dict name its constraints in printouts and errors. Lists may be nested, and
        may be the values of a dict.

    Examples
    --------
    >>> import polyproj as pp
    >>> y = pp.binary(["sport", "football", "politics"])
    >>> pp.Polytope(y, {
    ...     "football is a sport": y["football"] <= y["sport"],
    ...     "one or two topics": pp.between(1, y.sum(), 2),
    ... })
    Polytope: 3 variables, 2 constraints
      y = binary(['sport', 'football', 'politics'])
      football is a sport: y['football'] <= y['sport']
      one or two topics: 1 <= y['sport'] + y['football'] + y['politics'] <= 2
    """

    def __init__(self, variable: Variable, constraints: Any = ()) -> None:
        if not isinstance(variable, Variable):
            raise InputTypeError(
                "a Polytope needs a whole variable from binary, integer or real, not "
                f"{type(variable).__name__}: declare one, and tie it to any expression with =="
            )
        super().__init__(variable.shape)
        self._declaration = Declaration.of(variable).extended(constraints)

    @staticmethod
    def _of(declaration: Declaration) -> "Polytope":
        """Wrap a finished declaration in a plain Polytope."""
        polytope = Polytope.__new__(Polytope)
        ConvexSet.__init__(polytope, declaration.variable.shape)
        polytope._declaration = declaration
        return polytope

    @staticmethod
    def from_matrices(
        A: Any,
        row_lower: ArrayLike | None,
        row_upper: ArrayLike | None,
        *,
        bounds: tuple[ArrayLike | None, ArrayLike | None] = (0, 1),
        integer: ArrayLike = True,
    ) -> "Polytope":
        """Return the vectors y with ``row_lower <= A @ y <= row_upper``, within bounds.

        Parameters
        ----------
        A : array_like or sparse matrix of shape (n_rows, size)
            If it is a table, the other arguments that have labels are aligned with its own.
        row_lower, row_upper : float or array_like of shape (n_rows,)
            None or an infinity means no bound.
        bounds : (lower, upper)
            The bounds of y, each a float, None, or an array of shape (size,).
        integer : bool or array_like of shape (size,)
            Which entries are whole numbers in outputs.

        Examples
        --------
        >>> import polyproj as pp
        >>> pp.Polytope.from_matrices([[1, 1, 0], [0, 1, 1]], None, 1)
        Polytope: 3 variables, 2 constraints
          y = binary(3)
          y[0] + y[1] <= 1
          y[1] + y[2] <= 1
        """
        shape = (A if sparse.issparse(A) else as_constant(A, "an entry of A")).shape
        if len(shape) != 2:
            raise InputError(f"A must have shape (n_rows, size), not {shape}")
        rows, columns = map(names_of, axis_labels(A) or (None, None))
        lower, upper = (aligned(bound, [columns], "bounds") for bound in _read_pair(bounds))
        variable = Variable(shape[1], lower, upper, aligned(integer, [columns], "integer"))
        read_bound(row_lower, -np.inf, shape[:1], (rows,), "row_lower")  # For its messages.
        read_bound(row_upper, np.inf, shape[:1], (rows,), "row_upper")
        lowest = -np.inf if row_lower is None else row_lower
        highest = np.inf if row_upper is None else row_upper
        return Polytope(variable, between(lowest, variable.__rmatmul__(A), highest))

    @property
    def variable(self) -> Variable:
        """The set's own variable, for writing more constraints."""
        return self._declaration.variable

    @cached_property
    def names(self) -> tuple[Any, ...] | None:
        """The names of its variable."""
        return self.variable.names

    def arguments(self) -> dict[str, Any]:
        """Return the variable, and a list of the constraints with their names."""
        return {"variable": self.variable, "constraints": self._declaration.constraints()}

    def subject_to(self, constraints: Any) -> "Polytope":
        """Return a new, plain `Polytope` that also meets these constraints.

        Examples
        --------
        >>> import polyproj as pp
        >>> rankings = pp.Birkhoff(["a", "b", "c"])
        >>> fewer = rankings.subject_to({"c is not first": rankings.variable[0, "c"] == 0})
        """
        return Polytope._of(self._declaration.extended(constraints))

    def _completed(self, stated: Traits) -> Traits:
        if stated.integer and stated.nonnegative:  # A set may build its rows only on demand.
            return stated
        system = self._linear_system()
        return replace(
            stated,
            integer=stated.integer or bool(system.integer[: system.size].all()),
            nonnegative=stated.nonnegative or bool((system.lower[: system.size] >= 0).all()),
        )

    def _linear_system(self) -> LinearSystem:
        return self._declaration.system

    def __repr__(self) -> str:
        return as_text(type(self).__name__, self._declaration)

    def _repr_html_(self) -> str:
        return as_html(type(self).__name__, self._declaration)


def _read_pair(bounds: Any) -> tuple[Any, Any]:
    pair = list(bounds) if np.iterable(bounds) else []
    # On two variables, linprog's [(lo, hi), (lo, hi)] would pass for another set.
    per_variable = isinstance(bounds, list) and any(isinstance(item, tuple) for item in pair)
    if len(pair) != 2 or per_variable:
        raise InputError(
            "bounds must be one tuple (lower, upper), each a number or an array with an entry per "
            "variable: for a list of pairs, pass tuple(zip(*pairs))"
        )
    return pair[0], pair[1]

"""Any convex set that CVXPY can state."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from polyproj.core.arrays import Floats, is_framework_array
from polyproj.core.errors import InputError, reporting_examples
from polyproj.core.limits import Limits
from polyproj.dsl.parameters import Parameter
from polyproj.sets.base import ConvexSet
from polyproj.sets.given import ParameterValues
from polyproj.sets.set_batch import Group, with_given
from polyproj.solvers.conic.system import ConicSystem
from polyproj.solvers.example_data import ExampleData


@dataclass(frozen=True)
class OpenParameters:
    """The parameters that `given` has to supply, described as a `Declaration` describes its own.

    `signs` is 1 for one that CVXPY took to be nonnegative, −1 for nonpositive, and otherwise 0.
    """

    parameters: Mapping[str, Parameter]
    signs: Mapping[str, int]
    labels = SimpleNamespace(columns=(), parts=(), rows=())  # CVXPY's entries have no names.

    @classmethod
    def of(cls, listed: list[Any]) -> "OpenParameters":
        """Read the name, the shape and the sign of each."""
        parameters = {name: Parameter(name, tuple(shape)) for name, shape, _ in listed}
        return cls(parameters, {name: sign for name, _, sign in listed})

    def listed(self) -> list[Any]:
        """Invert `of`."""
        return [[name, list(x.shape), self.signs[name]] for name, x in self.parameters.items()]

    @property
    def n_values(self) -> int:
        """The number of one example's flat values."""
        return sum(parameter.size for parameter in self.parameters.values())

    def about(self, parameter: Parameter) -> str:
        """Name a parameter, for an error."""
        return f"the parameter {parameter.name!r}"

    def closed(self) -> NoReturn:
        """Refuse to answer in terms of rules."""
        raise InputError("a set from CVXPY has no rules to answer in terms of: use a Polytope")

    def checked(self, flat: Floats) -> Floats:
        """Return flat values, or raise if some would not give the set that was declared."""
        start = 0
        for name, parameter in self.parameters.items():
            values = flat[:, start : start + parameter.size]
            start += parameter.size
            is_finite = np.isfinite(values).all(axis=1)
            if not is_finite.all():
                message = f"{self.about(parameter)} is infinite: a set from CVXPY needs a number"
                raise InputError(message, row=int(is_finite.argmin()))
            has_other_sign = (self.signs[name] * values < 0).any(axis=1)
            if has_other_sign.any():
                raise InputError(
                    f"{self.about(parameter)} has a value against its declared sign, on which the "
                    "set's convexity may rest",
                    row=int(has_other_sign.argmax()),
                )
        return flat


class ConicSet(ConvexSet):
    """The set that `from_cvxpy` returns. It holds arrays, and nothing of CVXPY's."""

    _given: ParameterValues | None = None  # Where it came from, if from `given`.

    def __init__(
        self, shape: tuple[int, ...], system: ConicSystem, parameters: OpenParameters | None = None
    ) -> None:
        super().__init__(shape)
        self._conic_system = system
        self._open = parameters or OpenParameters({}, {})

    def given(self, /, **values: Any) -> Any:
        """Give values to the CVXPY parameters that had none, by name; see `Polytope.given`.

        Examples
        --------
        >>> import cvxpy as cp, polyproj as pp
        >>> u = cp.Variable(2)
        >>> balls = pp.from_cvxpy(u, [cp.norm(u) <= cp.Parameter(name="radius")])
        >>> pp.project(balls.given(radius=[1, 2]), [[3.0, 4.0], [3.0, 4.0]])
        array([[0.6, 0.8],
               [1.2, 1.6]])
        """
        return with_given(self, values)

    def arguments(self) -> dict[str, Any]:
        """Return the constructor's arguments by name."""
        parameters = self._open if self._open.parameters else None
        return {"shape": self.shape, "system": self._conic_system, "parameters": parameters}

    @cached_property
    def _conic_system(self) -> ConicSystem:
        """Set by the constructor. A set from `given` reads its values only when it must."""
        assert self._given is not None
        template: ConicSet = self._given.template
        with reporting_examples(None):
            (values,) = template._open.checked(self._given.flat)
        return template._conic_system.closed(values)

    @property
    def _is_curved(self) -> bool:
        template = self if self._given is None else self._given.template
        return bool(template._conic_system.is_curved)

    # What `ParameterValues` and `SetBatch` ask of a set with open parameters.

    @property
    def _declaration(self) -> OpenParameters:
        return self._open

    @property
    def _substitution(self) -> Any:
        dependence = self._conic_system.dependence
        has_coefficients = dependence is not None and dependence.of_entries.nnz > 0
        return SimpleNamespace(n_values=self._open.n_values, has_coefficients=has_coefficients)

    @property
    def _envelope(self) -> "ConicSet":
        return self

    def _at(self, values: ParameterValues) -> "ConicSet":
        """Return the single set that has these values."""
        single = ConicSet.__new__(ConicSet)
        ConvexSet.__init__(single, self.shape)
        single._open = OpenParameters({}, {})
        single._given = values
        single._holds_tensors = any(map(is_framework_array, values.by_name.values()))
        return single

    def _renewed(self) -> "ConicSet":
        if self._given is None:
            return self
        values = self._given.renewed()
        if values is self._given:
            return self
        template: ConicSet = values.template
        return template._at(values)

    def _group_with(self, flat: Floats) -> Group:
        """Return the examples that have these rows of values. No linear limit is known of them."""
        examples = np.arange(len(flat))
        no_rows = ConicSystem(sparse.csr_array((0, self.size)), np.empty(0), (), self.size)
        unlimited = no_rows.linear
        assert unlimited is not None
        table = Limits._make(np.broadcast_to(x, (len(flat), len(x))) for x in unlimited.limits)
        data = ExampleData(unlimited, table, examples, value_table=self._open.checked(flat))
        return Group(examples, self, data)

    def __repr__(self) -> str:
        template = self if self._given is None else self._given.template
        kinds = ", ".join(dict.fromkeys(cone.kind for cone in template._conic_system.cones))
        text = f"shape={self.shape}, cones: {kinds}"
        if self._open.parameters:
            text += f"; parameters: {', '.join(self._open.parameters)}"
        return f"from_cvxpy({text})"


def from_cvxpy(variable: Any, constraints: Any = ()) -> ConicSet:
    """Return the values of a CVXPY variable that meet convex constraints.

    Every point of the set is an output, so `argmax` maximises over all of them. The constraints
    are read once, and no CVXPY object is kept or changed.

    Parameters
    ----------
    variable : cvxpy.Variable
        Its shape is the set's, and its attributes (``nonneg``, ``symmetric``, ``PSD``, ``bounds``)
        count as constraints. Any other variable is auxiliary: neither scored nor regularised.
    constraints : cvxpy constraint, list or dict
        They must follow CVXPY's rules of convexity, on real, continuous variables. A
        ``cvxpy.Parameter`` that has a value counts as that constant. One with a name and no value
        is a parameter of the set: ``set.given(name=value)`` supplies it, as in `Polytope.given`.

    Notes
    -----
    Parameters follow CVXPY's DPP rules: for a covariance, write ``cp.norm(root @ u)`` in place of
    ``cp.quad_form``. They may have a sign and finite values, and may not stand in a variable's
    `bounds`.

    For KL, state ``u >= 0``, and for the logistic geometry ``u <= 1`` too. Otherwise each entry of
    each example costs a call to the solver, to check that.

    Examples
    --------
    >>> import cvxpy as cp, polyproj as pp
    >>> u = cp.Variable(2)
    >>> ball = pp.from_cvxpy(u, [cp.norm(u) <= 1])
    >>> pp.project(ball, [3.0, 4.0])
    array([0.6, 0.8])
    >>> pp.argmax(ball, [0.4, 0.3])
    array([0.8, 0.6])
    """
    from polyproj.solvers.conic.reading import read_system  # It imports CVXPY.

    system, parameters = read_system(variable, constraints)
    listed = [(x.name(), x.shape, int(x.is_nonneg()) - int(x.is_nonpos())) for x in parameters]
    return ConicSet(variable.shape, system, OpenParameters.of(listed))

"""The registry of specialised algorithms, shared by built-in sets and users' own."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from polyproj.core.errors import InputTypeError
from polyproj.core.geometry import Geometry, check_geometry
from polyproj.sets.base import ConvexSet

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class RegisteredProjection:
    """A projection, and which of the two signatures of `register_projection` it has."""

    function: Callable[..., Any]
    iterative: bool


_projections: dict[tuple[type, Geometry], RegisteredProjection] = {}
_argmaxes: dict[type, Callable[..., Any]] = {}


def register_projection(
    set_type: type[ConvexSet], geometry: Geometry = "euclidean", *, iterative: bool = False
) -> Callable[[Function], Function]:
    """Register ``f(set, scores)`` as the projection on sets of exactly this type.

    `scores` is a read-only float64 array of shape ``(n, *set.shape)``, in which -inf fixes an
    entry at 0; `f` returns the projections in the same shape. A row that holds NaN, or that
    ignores its mask, counts as unfinished and goes to the next method.

    Parameters
    ----------
    set_type : type
        A subclass of `ConvexSet`. Its own subclasses do not inherit the registration, since they
        may be other sets. Registering again replaces the function.
    geometry : {"euclidean", "kl"}
    iterative : bool
        If true, the function is ``f(set, scores, tol, state)`` and returns
        ``(points, residuals, state)``. A row whose residual is over `tol` is unfinished. `state`
        is a float array of shape ``(n, k)`` to warm-start from, or None on a cold start.

    Examples
    --------
    >>> import numpy as np, polyproj as pp
    >>> class Orthant(pp.Polytope):
    ...     def __init__(self, size):
    ...         super().__init__(pp.real(size, lower=0))
    >>> @pp.register_projection(Orthant)
    ... def project_orthant(orthant, scores):
    ...     return np.maximum(scores, 0)
    >>> pp.project(Orthant(2), [-1.0, 2.0], method="specialized")
    array([0., 2.])
    """
    key = (_check_type(set_type, "register_projection"), check_geometry(geometry))

    def register(function: Function) -> Function:
        _projections[key] = RegisteredProjection(function, iterative)
        return function

    return register


def register_argmax(set_type: type[ConvexSet]) -> Callable[[Function], Function]:
    """Register ``f(set, scores)`` as the best output of sets of exactly this type.

    `scores` is a read-only float64 array of shape ``(n, *set.shape)``, in which -inf fixes an
    entry at 0. `f` returns, in the same shape, an output that maximises ⟨scores, output⟩ for each
    row. A row that holds NaN, or that ignores its mask, counts as unfinished.

    Examples
    --------
    >>> import numpy as np, polyproj as pp
    >>> class Signs(pp.ConvexSet):
    ...     pass
    >>> @pp.register_argmax(Signs)
    ... def best_signs(signs, scores):
    ...     return np.where(scores > 0, 1.0, -1.0)
    >>> pp.argmax(Signs(2), [0.3, -2.0]).tolist() == [1, -1]
    True
    """
    _check_type(set_type, "register_argmax")

    def register(function: Function) -> Function:
        _argmaxes[set_type] = function
        return function

    return register


def registered_projection(convex_set: ConvexSet, geometry: Geometry) -> RegisteredProjection | None:
    """Return the projection registered for the set's exact type, if there is one."""
    _load_built_ins()
    return _projections.get((type(convex_set), geometry))


def registered_argmax(convex_set: ConvexSet) -> Callable[..., Any] | None:
    """Return the argmax registered for the set's exact type, if there is one."""
    _load_built_ins()
    return _argmaxes.get(type(convex_set))


_BUILT_INS = "polyproj.oracles.specialized"


@functools.cache
def _load_built_ins() -> None:
    importlib.import_module(_BUILT_INS)


def _check_type(set_type: object, decorator: str) -> type:
    if not (isinstance(set_type, type) and issubclass(set_type, ConvexSet)):
        raise InputTypeError(
            f"{decorator} takes a subclass of ConvexSet or Polytope, as in @{decorator}(MySet), "
            f"not {set_type!r}"
        )
    if set_type.__module__.startswith("polyproj."):
        importlib.import_module(_BUILT_INS)  # First, so that a user's function replaces ours.
    return set_type

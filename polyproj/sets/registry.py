"""The registry of specialised algorithms, shared by built-in sets and users' own."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from polyproj.core.arrays import Floats, Ints, as_numbers, read_only
from polyproj.core.errors import InputError, InputTypeError
from polyproj.core.geometry import Geometry, check_geometry
from polyproj.sets.base import ConvexSet

Function = TypeVar("Function", bound=Callable[..., Any])
Algorithm = Literal[
    "projection",
    "argmax",
    "ragged argmax",
    "vjp",
    "marginals",
    "forest",
    "count",
    "top_k",
    "sample",
    "separation",
    "cuts",
]


class Crossover(NamedTuple):
    """The most entries at which the polyhedral solver, in lock step, beats a set's own kernel.

    Large scores cost that solver more steps, so it wins on fewer sets. `suits` rules out sets
    that must keep their kernel at any size.
    """

    with_mild_scores: int
    with_large_scores: int
    suits: Callable[[Any], bool] = lambda _: True


class Registered(NamedTuple):
    """A function, and whether it has the iterative signature of `register_projection`.

    A `crossover` was measured against this very function, so it goes when that is replaced.
    """

    function: Callable[..., Any]
    iterative: bool = False
    crossover: Crossover | None = None


class Match(NamedTuple):
    """Copies of a named set within a declaration. The set is only built if the match is used."""

    build: Callable[[], ConvexSet]
    columns: Ints


_functions: dict[tuple[Algorithm, type, Geometry | None], Registered] = {}
_recognizers: dict[int, Callable[..., Iterator[Match]]] = {}
version = 0  # Counts the registrations, so that a plan made before one is made again.


def register_projection(
    set_type: type[ConvexSet], geometry: Geometry = "euclidean", *, iterative: bool = False
) -> Callable[[Function], Function]:
    """Register ``f(set, scores)`` as the projection on sets of exactly this type.

    `scores` is a read-only float64 array of shape ``(n, *set.shape)``, in which -inf fixes an
    entry at 0; `f` returns the projections in the same shape. An example that holds NaN, or
    ignores its mask, counts as unfinished and goes to the next method.

    Parameters
    ----------
    set_type : type
        A subclass of `ConvexSet`. Its own subclasses do not inherit the registration, since they
        may be other sets. Registering again replaces the function.
    geometry : {"euclidean", "kl", "logistic"}
    iterative : bool
        If true, the function is ``f(set, scores, tol, state)`` and returns
        ``(points, residuals, state)``. A residual over `tol` is unfinished. `state` is a
        float array of shape ``(n, k)`` to warm-start from, or None on a cold start.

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
    return _registering("projection", set_type, check_geometry(geometry), iterative=iterative)


def register_argmax(set_type: type[ConvexSet]) -> Callable[[Function], Function]:
    """Register ``f(set, scores)`` as the best output of sets of exactly this type.

    `scores` is a read-only float64 array of shape ``(n, *set.shape)``, in which -inf fixes an
    entry at 0. `f` returns, in the same shape, an output that maximises ⟨scores, output⟩ for each
    example. One that holds NaN, or that ignores its mask, counts as unfinished.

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
    return _registering("argmax", set_type)


def register_vjp(
    set_type: type[ConvexSet], geometry: Geometry = "euclidean"
) -> Callable[[Function], Function]:
    """Register ``f(set, scores, points, cotangent)`` as the derivative of this type's projection.

    The arrays are read-only float64 of shape ``(n, *set.shape)``, and `points` are the projections
    of `scores`. `f` returns, in that shape, the gradient of ⟨cotangent, points⟩ in the scores. An
    example that holds NaN goes to the next method.

    Examples
    --------
    >>> import numpy as np, polyproj as pp
    >>> class Orthant(pp.Polytope):
    ...     def __init__(self, size):
    ...         super().__init__(pp.real(size, lower=0))
    >>> @pp.register_vjp(Orthant)
    ... def differentiate(orthant, scores, points, cotangent):
    ...     return np.where(scores > 0, cotangent, 0.0)
    >>> pp.project_vjp(Orthant(2), [-1.0, 2.0], [5.0, 7.0])
    array([0., 7.])
    """
    return _registering("vjp", set_type, check_geometry(geometry))


def register_marginals(set_type: type[ConvexSet]) -> Callable[[Function], Function]:
    """Register ``f(set, scores)`` as exact inference over this type's outputs, for `CRFLoss`.

    `scores` is a read-only float64 array of shape ``(n, *set.shape)``, in which -inf fixes an
    entry at 0. For p(y) ∝ exp⟨scores, y⟩, `f` returns ``(log_partition, marginals)``: the log of
    the normalising sum, of shape ``(n,)``, and the mean output, in the shape of the scores. An
    example that holds NaN goes to the next method.

    Examples
    --------
    >>> import numpy as np, polyproj as pp
    >>> class Signs(pp.ConvexSet):
    ...     pass
    >>> @pp.register_marginals(Signs)
    ... def infer(signs, scores):
    ...     return np.logaddexp(scores, -scores).sum(axis=1), np.tanh(scores)
    >>> pp.CRFLoss(Signs(2)).marginals([0.0, 20.0])
    array([0., 1.])
    """
    return _registering("marginals", set_type)


def register_separation(set_type: type[ConvexSet]) -> Callable[[Function], Function]:
    """Register ``f(set, point)`` as the source of this type's further constraints.

    The type is a subclass of `Polytope`, which declares the constraints that are few. `point` is a
    read-only array of the set's shape, which meets those and may be fractional. `f` returns linear
    constraints on ``set.variable`` that the point breaks, in any form that `Polytope` takes; and
    none if it is inside. It needs no tolerance of its own, unless it returns equalities.

    Notes
    -----
    A constraint that the point does not break is an error, and so is round 1,001. Up to 250,000
    coefficients of those found are kept for the rest of a batch and for `warm_start`.

    What needs all constraints at once raises an error: `write`, `to_matrices`, `count`, `sample`,
    `CRFLoss`, `tighten`, `check_set`, a target that is a set, and `subject_to` on a `Product`.
    `top_k` needs 0/1 outputs. The set is saved by its `arguments`, so add further rules after
    loading.

    Examples
    --------
    >>> import numpy as np, polyproj as pp
    >>> class Diamond(pp.Polytope):
    ...     def __init__(self, size):
    ...         super().__init__(pp.real(size, -1, 1))
    >>> @pp.register_separation(Diamond)
    ... def face(diamond, point):  # One of 2ⁿ.
    ...     if np.abs(point).sum() > 1:
    ...         return np.sign(point) @ diamond.variable <= 1
    >>> pp.project(Diamond(3), [1.0, -0.5, 0.1]).round(9) + 0
    array([ 0.75, -0.25,  0.  ])
    """
    if isinstance(set_type, type) and not hasattr(set_type, "_inherited_routines"):
        raise InputTypeError(f"register_separation takes a subclass of Polytope, not {set_type!r}")
    built_in = ("polyproj.sets.named", "polyproj.sets.polytope")
    if getattr(set_type, "__module__", "").startswith(built_in):
        raise InputTypeError(f"register_separation takes your own subclass, not {set_type!r}")
    return _registering("separation", set_type)


def register_own(algorithm: Algorithm, set_type: type[ConvexSet]) -> Callable[[Function], Function]:
    """Register what serves a named set better than the general methods.

    ``"forest"``: ``f(set, effort)`` returns the outputs as a `Forest`, or None if too large.
    ``"ragged argmax"``: ``f(sets, scores)`` returns the best outputs for `Ragged` scores, as
    integers that are laid out alike, with 0 in the padding; or None if any example fails.
    ``"cuts"``: ``f(set)`` returns its constraints as an `OnDemand`, which holds no set.
    ``"count"``: ``f(set)`` returns the number of outputs.
    ``"top_k"``: ``f(set, scores, k)`` returns up to k flat outputs for one example's flat scores.
    ``"sample"``: ``f(set, scores, rng)`` returns a draw for each example; NaN if it has no output.
    """
    return _registering(algorithm, set_type)


def register_kernel(
    set_type: type[ConvexSet], geometry: Geometry, crossover: Crossover
) -> Callable[[Function], Function]:
    """Register a named set's iterative projection, which small sets leave to lock step."""
    return _registering("projection", set_type, geometry, iterative=True, crossover=crossover)


def register_recognizer(rank: int) -> Callable[[Function], Function]:
    """Register ``f(form, untaken)``, which yields a `Match` for components that are a named set.

    Lower ranks choose first. The set must have whole vertices wherever variables are integer, so
    that `argmax` finds the same optimum on it as on the declaration.
    """

    def register(function: Function) -> Function:
        _recognizers.setdefault(rank, function)
        return function

    return register


def recognizers() -> list[Callable[..., Iterator[Match]]]:
    """Return the recognisers, in the order in which they choose."""
    return [_recognizers[rank] for rank in sorted(_recognizers)]


def registered(
    algorithm: Algorithm, convex_set: ConvexSet, geometry: Geometry | None = None
) -> Registered | None:
    """Return what is registered for the set's exact type, if anything is."""
    return _functions.get((algorithm, convex_set._kind, geometry))


def has_algorithms(convex_set: ConvexSet) -> bool:
    """Return whether anything is registered for the set's exact type."""
    return any(kind is convex_set._kind for _, kind, _ in tuple(_functions))


def shaped(convex_set: ConvexSet, flat: Floats) -> Floats:
    """Return flat examples as a registered function gets them."""
    return read_only(flat).reshape(len(flat), *convex_set.shape)


def flat_result(algorithm: Algorithm, convex_set: ConvexSet, result: Any, n: int) -> Floats:
    """Check the points that a registered function returned, and make them flat and writable."""
    name = "the result of a registered " + algorithm
    points = np.asarray(as_numbers(result, name, detach=True), dtype=np.float64, order="C")
    expected = (n, *convex_set.shape)
    if points.shape != expected:
        raise InputError(
            f"the {algorithm} registered for {convex_set._kind.__name__} returned shape "
            f"{points.shape}: it must return the shape of its scores, {expected}"
        )
    if not points.flags.writeable:
        points = points.copy()
    return points.reshape(n, -1)


def _registering(
    algorithm: Algorithm,
    set_type: Any,
    geometry: Geometry | None = None,
    *,
    iterative: bool = False,
    crossover: Crossover | None = None,
) -> Callable[[Function], Function]:
    if not (isinstance(set_type, type) and issubclass(set_type, ConvexSet)):
        raise InputTypeError(
            f"register_{algorithm} takes a subclass of ConvexSet or Polytope, as in "
            f"@register_{algorithm}(MySet), not {set_type!r}"
        )

    def register(function: Function) -> Function:
        global version
        _functions[algorithm, set_type, geometry] = Registered(function, iterative, crossover)
        version += 1
        return function

    return register

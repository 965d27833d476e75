"""The projection as a differentiable function and as a layer."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from polyproj import frameworks
from polyproj.core.errors import InputError
from polyproj.core.geometry import Geometry, check_geometry
from polyproj.frameworks import Projector, WithValues, map_lists
from polyproj.sets.base import ConvexSet
from polyproj.sets.batch import SetList, Sets, read_sets
from polyproj.torch.calls import call, follows_values, widened


def project(
    convex_set: Sets,
    /,
    scores: Tensor | list[Tensor],
    *,
    geometry: Geometry = "euclidean",
    method: str = "auto",
    tol: float | None = None,
    solver: str | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Project scores on a set, differentiably: maximise ⟨θ, u⟩ − Ω(u) over its points u.

    Parameters
    ----------
    convex_set : ConvexSet, or a list of them with one per example
        From `Polytope.given`, the projection is differentiable in the tensors that it was given.
    scores : Tensor of shape (..., *set.shape), or a list with a tensor per set
        A score of -inf fixes that entry at 0, and gets a gradient of 0.
    geometry, method, tol, solver, n_jobs
        As in `polyproj.project`.

    Returns
    -------
    Tensor, or a list of them
        With the shape, floating type and device of `scores`.

    Examples
    --------
    >>> import torch, polyproj as pp, polyproj.torch as ppt
    >>> scores = torch.tensor([0.9, 0.6, -0.4], requires_grad=True)
    >>> ppt.project(pp.Simplex(3), scores)[0].backward()
    >>> scores.grad
    tensor([ 0.5000, -0.5000,  0.0000])
    """
    options = geometry, method, tol, solver, n_jobs
    if isinstance(convex_set, ConvexSet) and not convex_set._holds_tensors:
        return _project(convex_set, scores, options)
    return _project_on_list(convex_set, scores, options)


def _project(
    convex_set: ConvexSet | SetList | WithValues, scores: Tensor, options: tuple[Any, ...]
) -> Tensor:
    wide, dtype = widened(scores)
    return call(Projector, (convex_set, *options), wide).to(dtype)


@torch.compiler.disable  # New sets for each batch would each need a graph.
def _project_on_list(sets: Any, scores: Any, options: tuple[Any, ...]) -> Any:
    sets = read_sets(sets).given
    function = partial(_project_with_values if follows_values(sets) else _project, options=options)
    if not (isinstance(scores, list | tuple) and isinstance(sets, SetList)):
        return function(sets, scores)
    return map_lists(function, sets, torch.stack, scores=scores)


def _project_with_values(sets: Any, scores: Tensor, options: tuple[Any, ...]) -> Tensor:
    if (given := frameworks.given_of(sets)) is None:
        raise InputError(frameworks.NO_VALUE_GRADIENT)
    wide, dtype = widened(scores)
    batch_shape = frameworks.batch_shape(sets, tuple(wide.shape))
    common = wide.dtype if given.is_single else torch.float64
    values = given.side_by_side(
        torch, lambda value: torch.as_tensor(value).cpu().to(common), batch_shape
    )
    both = torch.cat([wide.cpu().to(common).reshape(*batch_shape, sets.size), values], -1)
    points = _project(WithValues.of(given, is_single=False), both, options)
    return points[..., : sets.size].reshape(wide.shape).to(dtype).to(wide.device)


class Projection(nn.Module):
    """A layer that projects its input on a set. It has no parameters.

    Parameters
    ----------
    convex_set : ConvexSet
    geometry : {"euclidean", "kl", "logistic"}
    method, tol, solver, n_jobs
        As in `polyproj.project`.

    Examples
    --------
    >>> import torch, polyproj as pp, polyproj.torch as ppt
    >>> network = torch.nn.Sequential(torch.nn.Linear(5, 4), ppt.Projection(pp.Budget(4, upper=2)))
    >>> network(torch.randn(8, 5)).shape
    torch.Size([8, 4])
    """

    def __init__(
        self,
        convex_set: Sets,
        geometry: Geometry = "euclidean",
        *,
        method: str = "auto",
        tol: float | None = None,
        solver: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__()
        self.set, self.geometry = read_sets(convex_set).given, check_geometry(geometry)
        self._options: dict[str, Any] = {
            "method": method,
            "tol": tol,
            "solver": solver,
            "n_jobs": n_jobs,
        }

    def forward(self, scores: Tensor) -> Tensor:
        """Project scores of shape (..., *set.shape)."""
        return project(self.set, scores, geometry=self.geometry, **self._options)

    def extra_repr(self) -> str:
        """Name the set and the geometry."""
        return f"{self.set!r}, geometry={self.geometry!r}"

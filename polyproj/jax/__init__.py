"""Projections and losses for JAX.

The work is done on the host in float64: arrays on an accelerator are copied there and back.
"""

from polyproj.frameworks import missing

try:
    import jax  # noqa: F401
except ModuleNotFoundError as error:
    raise missing("jax") from error

from polyproj.jax.losses import (
    CompositionalLoss,
    CRFLoss,
    HingeLoss,
    PerceptronLoss,
    ProjectionLoss,
)
from polyproj.jax.projection import project

__all__ = [
    "CRFLoss",
    "CompositionalLoss",
    "HingeLoss",
    "PerceptronLoss",
    "ProjectionLoss",
    "project",
]

"""Projections and losses for PyTorch.

The work is done on the host in float64: tensors on an accelerator are copied there and back.
"""

from polyproj.frameworks import missing

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise missing("torch") from error

from polyproj.torch.losses import (
    CompositionalLoss,
    CRFLoss,
    HingeLoss,
    PerceptronLoss,
    ProjectionLoss,
)
from polyproj.torch.projection import Projection, project

__all__ = [
    "CRFLoss",
    "CompositionalLoss",
    "HingeLoss",
    "PerceptronLoss",
    "Projection",
    "ProjectionLoss",
    "project",
]

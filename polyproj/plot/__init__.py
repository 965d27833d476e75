"""Pictures of sets, losses, marginals and comparisons.

Each function draws on the Matplotlib axes `ax`, or on a new figure, and returns the axes.
"""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "polyproj.plot needs matplotlib: in your clone, pip install '.[plot]'", name="matplotlib"
    ) from error

from polyproj.plot.charts import comparison, marginals
from polyproj.plot.landscapes import loss_contours, loss_curves
from polyproj.plot.scenes import sets

__all__ = ["comparison", "loss_contours", "loss_curves", "marginals", "sets"]

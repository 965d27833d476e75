"""Decision diagrams: building one from constraints, and passes over its nodes."""

from polyproj.kernels.diagram import building, passes

__all__ = ["building", "passes"]

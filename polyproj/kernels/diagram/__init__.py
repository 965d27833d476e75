"""Decision diagrams: building one from constraints, and passes over its nodes."""

from polyproj.kernels.diagram import building, longest, passes

__all__ = ["building", "longest", "passes"]

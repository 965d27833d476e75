"""The derivative of the projection, read from the face that the projection lies on.

With D = 1 (Euclidean) or diag(u) (KL), J·v is the direction x within that face which minimises
½⟨x, D⁻¹x⟩ − ⟨v, x⟩. It needs no multipliers, so it serves whichever method found the point.

    product         `project_vjp`, and the choice among the others
    named           closed forms
    rows            linear constraints: one compiled solve on the tight ones
    lifted          the same with auxiliary variables, in dense algebra
    probing         sets known only by their argmax
"""

from polyproj.oracles.derivative import jacobian, multiply, project_vjp
from polyproj.solvers.derivatives.projected import Projected

__all__ = ["Projected", "jacobian", "multiply", "project_vjp"]

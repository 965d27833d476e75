"""Projection on bounds and sparse rows, by semismooth Newton steps on the dual.

With multipliers λ on the rows ``l <= A u <= h``, the best point in the box is a closed form of
the reduced scores z = θ − Aᵀλ: clip(z), or clip(exp(z − 1)) under KL. A positive multiplier
holds its row at h, a negative one at l. The dual is convex, its gradient is the rows' gap to
those limits, and its Hessian is A·diag(u′)·Aᵀ.

From the top down:

    batch           each row's attempts: warm, quick, then careful
    continuation    their plans, which reach large scores in stages
    certificate     the optimality conditions, recomputed from scratch
    shifting        twice the precision, for multipliers too large to certify
    newton          working rows, damping, and the Newton loop
    line_search     the minimum along a step, with multipliers kept on their sign
    normal          the linear systems: `cholesky`, or `conjugate_gradient` where that fills in
    budget          the count of work, which ends a row that takes too much
    primal, matrix  the closed form; sparse products

`jacobian` differentiates the projection with the same linear algebra.
"""

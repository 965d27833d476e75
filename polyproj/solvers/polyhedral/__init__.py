"""Projection on bounds and sparse rows, by semismooth Newton steps on the dual.

The problem is to minimise Ω(u) − ⟨θ, u⟩ over the u in a box with ``l <= A u <= h``. With
multipliers λ on the rows, the best point in the box is a closed form of the reduced scores
z = θ − Aᵀλ: the geometry's link, clipped. A positive multiplier holds its row at h, a negative
one at l. The dual is convex, its gradient is minus the rows' gap to those limits, and its Hessian
is A·diag(u′)·Aᵀ. Hager and Zhang (2016), "Projection onto a polyhedron that exploits sparsity",
also find the Euclidean projection from its dual, there by an active-set method.

In Python, from the top down:

    domain              a set's rows, checked to be non-empty and fit for the geometry
    presolve            those rows normalised, made distinct, and ordered
    rescaled            the same pattern with each example's coefficients, or its weights
    proximal            repeated projections, where there are auxiliary variables
    starts              the choice of a cheaper method to start from
    driver              a batch through the two compiled solvers

The compiled solvers, each with the parts that only it uses:

    lock_step           groups of examples in SIMD lanes
      clipped_search      its line search
      symbolic            its linear systems, on one pattern for all lanes
    careful             one example at a time, ever more carefully
      newton              its Newton loop, on the working rows
      normal              its linear systems: by `cholesky`, `dense` or `conjugate_gradient`
      shifting            twice the precision, for multipliers too large to certify
      budget              the count of work, which ends an example that takes too much

Two methods that only find them a start, where their linear systems fill in:

    active_set          one constraint at a time, on a small problem
    sweeps              passes over the rows, on a large one

What they share. A routine that takes `Lanes` compiles for one example and for a group:

    continuation        reaching large scores in stages
    certificate         the optimality conditions, recomputed from scratch
    model               the gradient and the damped Hessian
    line_search         the minimum along a step, with multipliers kept on their sign
    cholesky            the sparse factor
    primal, matrix      the closed form; sparse products

What is asked of a projection afterwards:

    derivative          its Jacobian times a vector, by the kernels in `jacobian`
    dense_derivative    the same by dense algebra, where those cannot be trusted
    limit_derivative    its derivative in the constraints' limits and coefficients
    multipliers         the multipliers of the constraints as they were declared
"""

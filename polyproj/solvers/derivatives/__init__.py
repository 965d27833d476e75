"""The derivative of the projection, read from the face that the projection lies on.

With D the inverse Hessian of Ω at u, J·v is the direction x within that face which minimises
½⟨x, D⁻¹x⟩ − ⟨v, x⟩. It needs no multipliers, so it serves whichever method found the point.

    compiled    linear constraints: one compiled solve on the tight ones
    lifted      the examples that it leaves, in dense algebra
    probing     sets known only by their argmax
    in_limits   the derivative in the right-hand sides, not in the scores
"""

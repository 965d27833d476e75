"""The derivative of the projection, read from the face that the projection lies on.

With D = 1 (Euclidean) or diag(u) (KL), J·v is the direction x within that face which minimises
½⟨x, D⁻¹x⟩ − ⟨v, x⟩. It needs no multipliers, so it serves whichever method found the point.

    normal_equations    linear constraints: one compiled solve on the tight ones
    lifted              the same with auxiliary variables, in dense algebra
    probing             sets known only by their argmax
"""

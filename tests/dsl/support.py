"""Brute force for the tests of logic: no solver of the library's is involved."""

import itertools

import numpy as np
from scipy.optimize import LinearConstraint, milp


def corners(n, values=(0, 1)):
    return np.array(list(itertools.product(values, repeat=n)))


def accepted(convex_set, points):
    """Tell which points meet the set's matrices, with whole values for its integer auxiliaries."""
    given = convex_set.to_matrices()
    A, (lower, upper), size = given["A"].toarray(), given["bounds"], convex_set.size
    low, high = given["row_lower"] - 1e-12, given["row_upper"] + 1e-12
    if given["integer"][size:].all() and np.prod((upper - lower + 1)[size:]) <= 256:
        choices = map(np.arange, lower[size:], upper[size:] + 1)
        completions = np.array(list(itertools.product(*choices)))
        values = (points @ A[:, :size].T)[:, None] + completions @ A[:, size:].T
        return ((low <= values) & (values <= high)).all(axis=2).any(axis=1)

    def completes(point):
        bounds = np.r_[point, lower[size:]], np.r_[point, upper[size:]]
        rows = LinearConstraint(A, low, high)
        return milp(
            0 * lower, constraints=rows, bounds=bounds, integrality=given["integer"]
        ).success

    return np.array([completes(point) for point in points])

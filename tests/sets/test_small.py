import numpy as np
import pytest

import polyproj as pp

SMALL = [
    pp.Birkhoff(2),
    pp.Birkhoff(5),
    pp.Chain(3, 2),
    pp.Chain(4, 3, allowed=~np.eye(3, k=1, dtype=bool)),
    pp.Transport([0.5, 0.2, 0.3], [0.25] * 4),
    pp.Transport([1e-12, 2e-12], [1e-12] * 3),
]


@pytest.mark.parametrize("geometry", ["euclidean", "kl"])
@pytest.mark.parametrize("small", SMALL, ids=repr)
def test_a_batch_agrees_with_the_kernel_whichever_solver_left_the_warm_start(small, geometry, rng):
    info = None
    for scale in (1, 30, 1, 1e4, 1):
        mass = getattr(small, "row_sums", np.ones(1)).max()
        scores = scale * rng.normal(size=(20, *small.shape)) * (1 if geometry == "kl" else mass)
        together, info = pp.project(
            small, scores, geometry=geometry, warm_start=info, return_info=True
        )
        alone = [pp.project(small, each, geometry=geometry) for each in scores]
        np.testing.assert_allclose(together / mass, np.divide(alone, mass), atol=1e-7)
        assert set(info.method) == {"specialized"}

"""An encoding that follows from a set's equalities is proved with no search."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyproj as pp
from polyproj.decoding import encodings
from polyproj.decoding.encodings import ceilings
from polyproj.sets.outputs import output_system


def test_token_hamming_on_a_constrained_chain_needs_no_argmax(monkeypatch, rng):
    monkeypatch.delattr(encodings, "argmax_flat")
    chain = pp.Chain(25, 17)
    loss = pp.TargetLoss.of(chain.subject_to([chain.variable[:, :, 0].sum() <= 3]), "token_hamming")
    left, right = rng.integers(1, 17, (2, 5, 25))
    assert_allclose(
        loss(chain.from_tags(left), chain.from_tags(right)), (left != right).sum(axis=1)
    )


def test_equalities_that_allow_an_empty_step_do_not_fit_token_hamming():
    y = pp.binary((3, 2, 2))
    flows = pp.Polytope(y, [y[0].sum() <= 1, y[:-1].sum(axis=1) == y[1:].sum(axis=2)])
    with pytest.raises(pp.InputError, match="does not fit"):
        pp.TargetLoss.of(flows, "token_hamming")


@pytest.mark.parametrize("seed", range(20))
def test_a_ceiling_is_above_every_output_and_tight_on_the_equalities(seed):
    rng = np.random.default_rng(seed)
    grid = np.array(list(itertools.product(range(-1, 3), repeat=5)))
    matrix = rng.integers(-3, 4, (2, 5)) * [[1], [1000]]
    matrix = np.vstack([matrix, 2 * matrix[0]])  # One is redundant.
    levels = matrix @ rng.choice(grid)
    outputs = grid[(grid @ matrix.T == levels).all(axis=1)]
    y = pp.integer(5, -1, 2)
    system = output_system(pp.Polytope(y, [matrix @ y == levels]))
    directions = rng.normal(size=(10, 5))
    assert (ceilings(system, directions) >= (outputs @ directions.T).max(axis=0)).all()
    shares = rng.normal(size=(10, 3)) * [1, 1e-3, 1]
    assert_allclose(ceilings(system, shares @ matrix), shares @ levels, atol=1e-9, rtol=0)

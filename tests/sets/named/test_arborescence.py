"""Dependency trees, against their enumeration."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import binom

import polyproj as pp
from tests.sets.named.helpers import awkward_scores, run_argmax, run_projection

pytestmark = pytest.mark.parametrize("single_root", [False, True])


def every_tree(trees):
    def is_tree(heads):
        ancestors = np.array([0, *heads])
        for _ in heads:
            ancestors = ancestors[ancestors]
        return not ancestors.any() and (heads.count(0) == 1 or not trees.single_root)

    choices = itertools.product(range(trees.n_words + 1), repeat=trees.n_words)
    return trees.from_heads(list(filter(is_tree, choices)))


def values_of(scores, outputs):
    return np.where(outputs == 1, scores[:, None], 0).sum(axis=(2, 3))


@pytest.mark.parametrize("n", [1, 2, 5])
def test_argmax_and_marginals_match_enumeration(n, single_root, rng):
    trees, scores = pp.Arborescence(n, single_root=single_root), awkward_scores(rng, (n, n))
    outputs = every_tree(trees)
    values = values_of(scores, outputs)
    possible = values.max(axis=1) > -np.inf
    assert_array_equal(np.isnan(run_argmax(trees, scores)).any(axis=(1, 2)), ~possible)
    scores, values = scores[possible], values[possible]
    best = pp.argmax(trees, scores)
    assert_array_equal(trees.from_heads(trees.to_heads(best)), best)
    assert_allclose(np.where(best, scores, 0).sum(axis=(1, 2)), values.max(axis=1), rtol=1e-14)
    losses, gradients = pp.CRFLoss(trees).value_and_grad(scores, best)
    rounding = 1e-12 + 1e-14 * np.abs(values.max(axis=1))
    expected = np.tensordot(softmax(values, axis=1), outputs, 1)
    assert (np.abs(gradients + best - expected).max(axis=(1, 2)) <= rounding).all()
    assert (np.abs(losses - (logsumexp(values, axis=1) - values.max(axis=1))) <= rounding).all()
    assert "_declaration" not in vars(trees)


@pytest.mark.parametrize("n", [1, 3, 6, 25])
def test_no_tree_improves_on_the_projection(n, single_root, rng):
    trees, scores = pp.Arborescence(n, single_root=single_root), awkward_scores(rng, (n, n))
    scores = np.concatenate([scores, scores + scores.mT - 5 * np.eye(n)])  # Cycles are attractive.
    scores = scores[~np.isnan(run_argmax(trees, scores)).any(axis=(1, 2))]
    points, residuals, _ = run_projection(trees, scores, "euclidean", 1e-9, None)
    assert residuals.max() < 1e-10
    assert pp.contains(trees, points, tol=1e-10).all()
    assert not points[scores == -np.inf].any()
    ascent = np.where(scores == -np.inf, 0, scores - points)
    gains = (ascent * (pp.argmax(trees, scores - points) - points)).sum(axis=(1, 2))
    assert (gains < 1e-9 + 1e-11 * np.abs(ascent).max(axis=(1, 2))).all()


def test_kl_and_membership_match_the_cuts_written_out(single_root, rng):
    trees, y = pp.Arborescence(4, single_root=single_root), pp.binary((4, 4))
    cuts = [np.array(cut) for cut in itertools.product([False, True], repeat=4) if any(cut)]
    rules = [(y * (cut & (~cut[:, None] | np.eye(4, dtype=bool)))).sum() >= 1 for cut in cuts]
    n_roots = (y * np.eye(4)).sum()
    written = pp.Polytope(y, [y.sum(axis=0) == 1, rules, n_roots <= (1 if single_root else 4)])
    scores = 2 * rng.normal(size=(30, 4, 4))
    points = pp.project(trees, scores, geometry="kl", method="specialized")
    assert_allclose(points, pp.project(written, scores, geometry="kl"), atol=1e-7)
    points = np.concatenate([points, softmax(scores, axis=1)])
    assert_array_equal(pp.contains(trees, points), inside := pp.contains(written, points))
    assert 30 <= inside.sum() < 60


@pytest.mark.parametrize("geometry", ["euclidean", "kl"])
def test_the_derivative_matches_finite_differences(geometry, single_root, rng):
    trees, (scores, vector) = (
        pp.Arborescence(7, single_root=single_root),
        rng.normal(size=(2, 9, 7, 7)),
    )
    scores = scores + scores.mT - 2 * np.eye(7)
    ahead, behind = (
        pp.project(trees, scores + h * vector, geometry=geometry) for h in (1e-5, -1e-5)
    )
    product = pp.project_vjp(trees, scores, vector, geometry=geometry)
    assert_allclose(product, (ahead - behind) / 2e-5, atol=1e-6)


def test_its_constraints_have_the_same_outputs(single_root, rng):
    trees = pp.Arborescence(4, single_root=single_root)
    declared, scores = (
        pp.Polytope(trees.variable, trees._constraints(trees.variable)),
        rng.normal(size=(5, 4, 4)),
    )
    assert_array_equal(pp.argmax(declared, scores), pp.argmax(trees, scores))


def test_mistakes(single_root):
    trees = pp.Arborescence(3, single_root=single_root)
    with pytest.raises(pp.InputError, match="word 2 cannot have the head 2"):
        trees.from_heads([0, 2, 1])
    with pytest.raises(pp.InputError, match="must encode trees"):
        trees.to_heads(cycle := trees.from_heads([0, 3, 2]))
    with pytest.raises(pp.OutsideSetError):
        pp.ProjectionLoss(trees)(np.zeros((3, 3)), cycle)
    with pytest.raises(pp.InfeasibleError):
        pp.project(trees, np.where(cycle, 0, -np.inf))


@pytest.mark.parametrize("call", [pp.argmax, pp.project, pp.marginals])
def test_a_masked_diagonal_is_named_without_the_flows(call, single_root):
    trees = pp.Arborescence(90, single_root=single_root)
    scores = np.zeros((2, 90, 90))
    np.fill_diagonal(scores[1], -np.inf)
    with pytest.raises(pp.InfeasibleError, match=r"row 1: .*the diagonal is the root"):
        call(trees, scores)
    with pytest.raises(pp.InfeasibleError, match="one child"):
        call(pp.Arborescence(3, single_root=True), np.where(np.eye(3), 0, -np.inf))
    assert "_declaration" not in vars(trees)


@pytest.mark.parametrize("trap", [0, 5, 1e6], ids=["walks", "both", "by halves"])
def test_draws_follow_the_distribution(trap, single_root, rng):
    trees = pp.Arborescence(4, single_root=single_root)
    outputs = every_tree(trees)
    scores = rng.normal(size=(4, 4))
    scores[[0, 1, 2, 3], [1, 0, 3, 2]] += trap  # Two heavy cycles.
    scores[0, 2] = -np.inf
    (chances,) = softmax(values_of(scores[None], outputs), axis=1)
    draws = pp.sample(trees, scores, 20_000, seed=0)
    counts = (np.einsum("nij,kij->nk", draws, outputs) == 4).sum(axis=0)
    assert counts.sum() == 20_000
    tails = binom.cdf(counts, 20_000, chances), binom.sf(counts - 1, 20_000, chances)
    assert np.min(tails) > 1e-5


def test_a_long_sentence_has_no_better_tree(single_root, rng):
    trees = pp.Arborescence(100, single_root=single_root)
    scores = 0.3 * rng.normal(size=trees.shape)
    point = pp.project(trees, scores, method="specialized")
    assert pp.contains(trees, point)
    assert ((scores - point) * (pp.argmax(trees, scores - point) - point)).sum() < 1e-9

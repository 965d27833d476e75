import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

import polyproj as pp

both_geometries = pytest.mark.parametrize("geometry", ["euclidean", "kl"])


def every_sequence(chain):
    return np.array(list(itertools.product(range(chain.n_tags), repeat=chain.length)))


def masked_scores(chain, scale, rng, n=12):
    """Forbid transitions in every other row, but none of one random sequence."""
    scores = scale * rng.normal(size=(n, *chain.shape))
    kept = chain.from_tags(rng.integers(chain.n_tags, size=(n, chain.length)))
    forbidden = (rng.random(scores.shape) < 0.4) & (kept == 0)
    forbidden[::2] = False
    return np.where(forbidden, -np.inf, scores), kept


@pytest.mark.parametrize("shape", [(1, 3), (3, 1), (2, 2), (4, 3)])
@pytest.mark.parametrize("scale", [1, 300])
def test_viterbi_and_forward_backward_match_enumeration(shape, scale, rng):
    chain = pp.Chain(*shape)
    outputs = chain.from_tags(every_sequence(chain))
    scores, Y = masked_scores(chain, scale, rng)
    values = np.array([[theta[y == 1].sum() for y in outputs] for theta in scores])
    assert_array_equal(pp.argmax(chain, scores), outputs[values.argmax(axis=1)])
    losses, gradients = pp.CRFLoss(chain).value_and_grad(scores, Y)
    own = np.where(Y == 1, scores, 0).sum(axis=(1, 2, 3))
    assert_allclose(losses, logsumexp(values, axis=1) - own, atol=1e-10)
    assert_allclose(gradients + Y, np.tensordot(softmax(values, axis=1), outputs, 1), atol=1e-12)


def test_forward_backward_survives_long_chains_and_huge_offsets():
    chain = pp.Chain(2000, 3)
    loss = pp.CRFLoss(chain)(np.full(chain.shape, 1e17), chain.from_tags(np.zeros(2000)))
    assert_allclose(loss, 2000 * np.log(3))


@both_geometries
@pytest.mark.parametrize("shape", [(1, 3), (3, 1), (5, 4), (30, 2)])
@pytest.mark.parametrize("scale", [0.1, 3, 100])
def test_projection_matches_the_general_solver(shape, scale, geometry, rng):
    chain = pp.Chain(*shape)
    scores, _ = masked_scores(chain, scale, rng)
    options = {"geometry": geometry, "method": "specialized"}
    points, info = pp.project(chain, scores, return_info=True, **options)
    assert_allclose(points, pp.project(chain.subject_to([]), scores, geometry=geometry), atol=1e-7)
    assert pp.contains(chain, points, tol=1e-10).all()
    for nearby in (1.01 * scores, scores[::-1]):
        warm = pp.project(chain, nearby, warm_start=info, **options)
        assert_allclose(warm, pp.project(chain, nearby, **options), atol=1e-9)


@both_geometries
def test_huge_scores_and_soft_masks(geometry, rng):
    chain = pp.Chain(6, 5)
    scores, _ = masked_scores(chain, 1, rng)

    def project(scores):
        return pp.project(chain, scores, geometry=geometry, method="specialized")

    assert_allclose(project(1e9 * scores), pp.argmax(chain, scores), atol=1e-9)
    assert_allclose(project(np.maximum(scores, -1e9)), project(scores), atol=1e-9)
    assert_allclose(project(np.full(chain.shape, 1e17)), project(np.zeros(chain.shape)))


@pytest.mark.parametrize(
    "call", [pp.project, pp.argmax, lambda chain, scores: pp.CRFLoss(chain).marginals(scores)]
)
def test_masks_that_leave_no_sequence_name_their_row(call):
    scores = np.zeros((2, 3, 2, 2))
    scores[1, 1, :, 0] = scores[1, 2, 1, :] = -np.inf
    with pytest.raises(pp.InfeasibleError, match="row 1"):
        call(pp.Chain(3, 2), scores)


def test_the_default_loss_counts_wrong_tags(rng):
    chain = pp.Chain(3, 3)
    tags = every_sequence(chain)
    outputs, wrong = chain.from_tags(tags), (tags[:, None] != tags).sum(axis=2)
    same = [(chain, None), (chain, "hamming"), (pp.Hull.of(chain), None)]
    for convex_set, name in [*same, (chain.subject_to([]), "token_hamming")]:
        assert_array_equal(pp.TargetLoss.of(convex_set, name)(outputs[:, None], outputs), wrong)
    beliefs = rng.dirichlet([0.2] * len(tags), 10)
    decoded = pp.decode(chain, np.tensordot(beliefs, outputs, 1))
    assert_array_equal(chain.to_tags(decoded), tags[(beliefs @ wrong).argmin(axis=1)])
    assert_allclose(pp.guarantee(chain).sigma, 3)
    with pytest.raises(pp.InputError, match="does not fit"):
        pp.TargetLoss.of(pp.UnitCube((2, 2, 2)), "token_hamming")


def test_decoding_avoids_forbidden_transitions():
    chain = pp.Chain(3, ["O", "B", "I"])
    allowed = np.ones((3, 3), dtype=bool)
    allowed[0, 2] = False
    tags = chain.to_tags(pp.decode(chain, chain.from_tags(["O", "I", "I"]), allowed=allowed))
    assert tags.tolist() in (["B", "I", "I"], ["O", "B", "I"])


@pytest.mark.parametrize("surrogate", ["projection", "crf", "hinge", "perceptron"])
def test_training_learns_a_noiseless_rule(surrogate, rng):
    chain, tags = pp.Chain(3, 2), rng.integers(2, size=(40, 3))
    model = pp.StructuredPredictor(chain, surrogate=surrogate, alpha=0.01)
    predicted = model.fit(2.0 * tags - 1, chain.from_tags(tags)).predict(2.0 * tags - 1)
    assert_array_equal(chain.to_tags(predicted), tags)


def test_a_copy_has_the_same_variable_and_takes_constraints():
    chain = pp.Chain(3, ["a", "b"])
    copy = pickle.loads(pickle.dumps(chain))
    one_b = copy.subject_to(chain.variable[:, :, "b"].sum() <= 1)
    assert chain.to_tags(pp.argmax(one_b, chain.from_tags(list("bbb")))).tolist() == list("baa")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda chain: chain.from_tags([0, 2]), "from 0 to 1"),
        (lambda chain: chain.from_tags([0, 0.5]), "whole numbers"),
        (lambda chain: chain.from_tags([0, 1, 0]), "shape"),
        (lambda chain: chain.from_tags(["a", "c"]), "'c'"),
        (lambda chain: chain.to_tags(np.full(chain.shape, 0.25)), "decode first"),
        (lambda _: pp.Chain(-1, 2), "length"),
        (lambda _: pp.Chain(2, 2, allowed=[0.5, 1]), "2 × 2 booleans"),
        (lambda _: pp.Chain(2, 2, allowed=[[0, 1], [0, 0]]), "no sequence"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(pp.InputError, match=message):
        call(pp.Chain(2, ["a", "b"]))


@both_geometries
def test_a_mask_that_is_part_of_the_set_is_never_lost(geometry, rng):
    allowed = np.ones((3, 3), dtype=bool)
    allowed[0, 2] = False
    chain, scores = pp.Chain(4, ["O", "B", "I"], allowed=allowed), rng.normal(size=(200, 4, 3, 3))
    plain, masked = pp.Chain(4, 3), np.where(allowed, scores, -np.inf)
    points = pp.project(chain, scores, geometry=geometry, method="specialized")
    np.testing.assert_allclose(points, pp.project(plain, masked, geometry=geometry), atol=1e-9)
    assert_array_equal(pp.argmax(chain, scores), pp.argmax(plain, masked))
    assert_array_equal(pp.CRFLoss(chain).marginals(scores), pp.CRFLoss(plain).marginals(masked))
    assert pp.decode(plain, points)[:, :, 0, 2].any()
    assert not pp.decode(chain, points)[:, :, 0, 2].any()
    with pytest.raises(pp.OutsideSetError, match="only allowed transitions"):
        pp.ProjectionLoss(chain)(scores[0], chain.from_tags(list("BOIO")))


@pytest.mark.parametrize("n_tags", [20, 50])
def test_long_sharp_chains_finish_by_their_own_method(n_tags, rng):
    chain = pp.Chain(200, n_tags)
    scores = 10 * rng.normal(size=chain.shape)
    point = pp.project(chain, scores, method="specialized")
    assert_allclose(point[:-1].sum(axis=1), point[1:].sum(axis=2), atol=1e-10)
    assert np.vdot(scores - point, pp.argmax(chain, scores - point) - point) < 1e-7


@pytest.mark.parametrize("names", [[2, 0, 1], [("B", 1), ("I", 1), "O"], ["b", "i", "o"]])
def test_tags_of_any_names_survive_encoding(names):
    chain, tags = pp.Chain(3, names), [[names[0], names[0], names[1]], names[::-1]]
    encoded = chain.from_tags(tags)
    assert_array_equal(encoded, pp.Chain(3, 3).from_tags([[0, 0, 1], [2, 1, 0]]))
    assert chain.to_tags(encoded).tolist() == tags
    assert_array_equal(chain.from_tags(chain.to_tags(encoded)), encoded)


@pytest.mark.parametrize(
    ("shape", "emissions", "transitions"),
    [((3000, 6), 0.3, 0.1), ((2000, 10), 0.05, 0.5), ((12, 60), 0.02, 0.02), ((20, 80), 0.01, 0.5)],
)
def test_long_and_wide_chains_have_no_better_path(shape, emissions, transitions, rng):
    chain = pp.Chain(*shape)
    length, n_tags = shape
    scores = emissions * rng.normal(size=(length, 1, n_tags))
    scores = scores + transitions * rng.normal(size=(n_tags, n_tags))
    point = pp.project(chain, scores, method="specialized")
    assert_allclose(point[:-1].sum(axis=1), point[1:].sum(axis=2), atol=1e-10)
    assert_allclose(point[0, 0].sum(), 1)
    assert ((scores - point) * (pp.argmax(chain, scores - point) - point)).sum() < 1e-8


def test_a_wide_chain_under_kl_matches_the_general_solver(rng):
    chain = pp.Chain(10, 20)
    scores = rng.normal(size=chain.shape)
    point = pp.project(chain, scores, geometry="kl", method="specialized")
    assert_allclose(
        point, pp.project(chain, scores, geometry="kl", method="polyhedral"), atol=1e-10
    )

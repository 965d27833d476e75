import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyproj as pp

y = pp.binary(5)
KNAPSACK = pp.Polytope(y, [y @ [3, 4, 5, 2, 6] <= 9])
OUTPUTS = np.array([each for each in np.ndindex(*[2] * 5) if np.dot(each, [3, 4, 5, 2, 6]) <= 9])


def by_enumeration(outputs, scores, true):
    """Return SPO+ as its paper writes it, its subgradient, and the regret."""
    best, chosen, rival = (
        outputs[(s @ outputs.T).argmax(1)] for s in (true, scores, 2 * scores - true)
    )
    most = ((2 * scores - true) @ outputs.T).max(axis=1)
    loss = most - 2 * np.vecdot(scores, best) + np.vecdot(true, best)
    return loss, 2 * (rival - best), np.vecdot(true, best - chosen)


@pytest.mark.parametrize("sets", [KNAPSACK, [KNAPSACK] * 40])
@pytest.mark.parametrize("mask", [[0] * 5, [0, -np.inf, 0, 0, 0]])
def test_against_enumeration(sets, mask, rng):
    scores, true = rng.normal(size=(2, 40, 5))
    values, gradients, regrets = by_enumeration(
        OUTPUTS[OUTPUTS @ np.isinf(mask) == 0], scores, true
    )
    found = pp.SPOPlusLoss(sets).value_and_grad(scores + mask, true_scores=true)
    assert_allclose(found[0], values, atol=1e-12)
    assert_allclose(found[1], gradients)
    assert_allclose(pp.regret(sets, scores + mask, true), regrets, atol=1e-12)
    assert (regrets <= values + 1e-12).all()


def test_shapes_types_and_files(tmp_path):
    pp.save(pp.SPOPlusLoss(pp.Simplex(2)), tmp_path / "loss")
    loss, scores = pp.load(tmp_path / "loss"), np.float32([[0, 1], [1, 0]])
    assert loss(scores, [1, 0]).tolist() == [3, 0]  # Integers are no class indices here.
    assert loss(scores, [1, 0]).dtype == pp.regret(loss.set, scores, [1, 0]).dtype == np.float32
    assert pp.regret(loss.set, np.zeros((0, 4, 2)), [1, 0]).shape == (0, 4)
    ragged = [pp.Simplex(2), pp.UnitCube(1)], [[0, 1], [-1]], [[5, 1], [2]]
    assert pp.regret(*ragged).tolist() == [4, 2]


def test_errors_name_the_example():
    with pytest.raises(pp.InputError, match="row 1: true_scores"):
        pp.regret(KNAPSACK, np.ones((2, 5)), [[1] * 5, [np.nan] * 5])
    with pytest.raises(pp.InputError, match="true_scores has shape"):
        pp.SPOPlusLoss(KNAPSACK)(np.ones((2, 5)), np.ones((3, 5)))
    with pytest.raises(pp.UnboundedError, match="row 1:"):
        pp.regret(pp.Polytope(pp.real(1, 0, None)), [[-1], [-1]], [[-1], [1]])


def test_in_pytorch(rng):
    torch, ppt = pytest.importorskip("torch"), pytest.importorskip("polyproj.torch")
    scores, true = rng.normal(size=(2, 8, 5))
    values, gradients, _ = by_enumeration(OUTPUTS, scores, true)
    tensor = torch.tensor(scores, requires_grad=True)
    (total := ppt.SPOPlusLoss(KNAPSACK, reduction="sum")(tensor, torch.tensor(true))).backward()
    assert_allclose(total.item(), values.sum())
    assert_allclose(tensor.grad, gradients)
    assert ppt.SPOPlusLoss(pp.Simplex(2))(torch.eye(2), torch.tensor([1, 0])) == 1.5


def test_in_jax(rng):
    jax, ppj = pytest.importorskip("jax"), pytest.importorskip("polyproj.jax")
    scores, true = rng.normal(size=(2, 8, 5))
    values, gradients, _ = by_enumeration(OUTPUTS, scores, true)
    loss = ppj.SPOPlusLoss(KNAPSACK)
    total, found = jax.jit(jax.value_and_grad(lambda s: loss(s, true).sum()))(scores)
    assert_allclose(total, values.sum(), rtol=1e-5)
    assert_allclose(found, gradients)

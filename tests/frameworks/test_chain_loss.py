import copy
import itertools

import numpy as np
import pytest

import polyproj as pp

torch = pytest.importorskip("torch", reason="needs the torch extra")
ppt = pytest.importorskip("polyproj.torch")
assert_close = torch.testing.assert_close

MASK = torch.tensor([[1, 1, 1, 1], [1, 0, 0, 0], [0, 1, 0, 1], [0, 0, 0, 0]]).bool()
TAGS = torch.tensor([[1, 2, 2, 0], [1, 2, 2, 2], [2, 1, 0, 2], [2, 2, 2, 2]])


def random_loss(rng, **options):
    loss = ppt.ChainLoss(["O", "B", "I"], **options).double()
    for parameter in loss.parameters():
        parameter.data = torch.tensor(rng.normal(size=parameter.shape))
    return loss, torch.tensor(rng.normal(size=(4, 4, 3)), requires_grad=True)


def sequences_and_scores(loss, emissions, is_bio):
    sequences = list(map(list, itertools.product(range(3), repeat=len(emissions))))
    sequences = [s for s in sequences if not (is_bio and (0, 2) in itertools.pairwise([0, *s]))]
    scores = [
        emissions[range(len(s)), s].sum()
        + loss.transitions[s[:-1], s[1:]].sum()
        + loss.start_transitions[s[0]]
        + loss.end_transitions[s[-1]]
        for s in sequences
    ]
    return sequences, torch.stack(scores)


@pytest.mark.parametrize("scheme", [None, "BIO"])
@pytest.mark.parametrize("scale", [1, 100, 1000])
def test_the_crf_and_decoding_match_enumeration(scheme, scale, rng):
    loss, emissions = random_loss(rng, surrogate="crf", scheme=scheme, reduction="none")
    emissions, loss.transitions.data = scale * emissions, scale * loss.transitions.data
    values, best = loss(emissions, TAGS, MASK), loss.decode(emissions, MASK)
    for row, kept in enumerate(MASK[:3]):
        sequences, scores = sequences_and_scores(loss, emissions[row, kept], scheme)
        assert_close(values[row], -scores.log_softmax(0)[sequences.index(TAGS[row, kept].tolist())])
        assert best[row] == sequences[scores.argmax()]
    assert (values[3].item(), best[3]) == (0, [])


def test_a_path_that_underflows_early_may_still_win():
    loss = ppt.ChainLoss(["O", "B", "I"], surrogate="crf", scheme="BIO")
    emissions = torch.tensor([[[0, -800, 0]] + [[0, -800, 100.0]] * 20])
    assert loss(emissions, [[1] + [2] * 20]) < 1e-6
    assert_close(loss(emissions, [[0] * 21]).item(), 1200.0)


def test_the_projection_loss_is_that_of_a_chain(rng):
    loss, emissions = random_loss(rng, reduction="none")
    for value, own, tags, kept in zip(loss(emissions, TAGS, MASK), emissions, TAGS, MASK[:3]):  # noqa: B905
        scores = own[kept][:, None, :] + loss.transitions
        scores[0, 0] += loss.start_transitions - loss.transitions[0]
        scores[-1] += loss.end_transitions
        chain = pp.Chain(len(scores), 3)
        assert_close(value, ppt.ProjectionLoss(chain)(scores, chain.from_tags(tags[kept])))


@pytest.mark.parametrize("surrogate", ["projection", "crf"])
def test_gradients_match_differences(surrogate, rng):
    loss, emissions = random_loss(rng, surrogate=surrogate, scheme="BIO", reduction="none")
    names, parameters = zip(*loss.named_parameters(), strict=True)

    def values(emissions, *parameters):
        given = dict(zip(names, parameters, strict=True))
        return torch.func.functional_call(loss, given, (emissions, TAGS, MASK))

    assert torch.autograd.gradcheck(values, (emissions, *parameters))
    (gradient,) = torch.autograd.grad(
        values(emissions, *parameters).sum(), emissions, create_graph=True
    )
    with pytest.raises(pp.InputError):
        gradient.square().sum().backward()


def test_padding_reductions_and_types(rng):
    loss, emissions = random_loss(rng, reduction="none")
    values = loss(emissions, TAGS, MASK)
    spoilt = emissions.masked_fill(~MASK[:, :, None], np.nan)
    assert_close(copy.deepcopy(loss)(spoilt, TAGS.masked_fill(~MASK, -100)), values)
    for loss.reduction, count in (("sum", 1), ("mean", 3), ("token_mean", 7)):
        assert_close(loss(emissions, TAGS.tolist(), MASK.byte()), values.sum() / count)
    for dtype in (torch.float32, torch.bfloat16):
        (value := loss.float()(emissions.to(dtype), TAGS, MASK)).backward()
        assert_close(value, (values.sum() / 7).to(dtype))
    assert loss(emissions[:, :0], TAGS[:, :0]).item() == 0
    assert loss.decode(emissions[:0]) == []


@pytest.mark.parametrize(
    ("emissions", "tags", "message"),
    [
        (torch.zeros(1, 2, 4), [[0, 0]], "batch, length, 3"),
        (torch.zeros(1, 2, 3), [[0], [0]], "tags has shape"),
        (torch.zeros(1, 2, 3), [[0, -1]], "from 0 to 2"),
        (torch.zeros(1, 2, 3), [[0.0, 1.0]], "integers"),
        (torch.zeros(2, 2, 3), [[0, 0], [0, 2]], "row 1.*cannot follow"),
        (torch.full((1, 1, 3), np.nan), [[0]], "finite"),
        (torch.tensor([[[-np.inf, 0, 0]]]), [[0]], "forbids one of the true tags"),
    ],
)
def test_mistakes_are_named(emissions, tags, message):
    with pytest.raises(pp.InputError, match=message):
        ppt.ChainLoss(["O", "B", "I"], scheme="BIO")(emissions, tags)

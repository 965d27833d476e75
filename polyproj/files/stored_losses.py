"""What a file holds for each kind of loss. Field names are part of the format: never change one."""

from typing import Any

from polyproj.decoding.affine import AffineOffset, F1Costs, Parts, RankCosts, TokenCosts
from polyproj.decoding.target import SquaredLoss, TargetLoss, bound_loss
from polyproj.files.records import Kind, attributes
from polyproj.losses.costs import SPOPlusLoss
from polyproj.losses.crf import CRFLoss
from polyproj.losses.margin import HingeLoss, PerceptronLoss
from polyproj.losses.projection import CompositionalLoss, ProjectionLoss


def _build_target_loss(V: Any, b: Any, c: Any, shape: Any, **about: str) -> TargetLoss:
    if shape is not None:
        return bound_loss(Parts(V, b, c, **about), shape)
    loss = TargetLoss(V, b, c)
    loss.name, loss.verification = about["name"], about["verification"]
    return loss


def _surrogate(cls: type, *options: str) -> Kind:
    fields = attributes("set", *options, "check_targets")
    return Kind(cls.__name__, cls, fields, lambda set, **given: cls(set, **given))


LOSS_KINDS = (
    Kind(
        "TargetLoss",
        TargetLoss,
        attributes("V", "b", "c", "shape", "name", "verification"),
        _build_target_loss,
    ),
    Kind("squared loss", SquaredLoss, attributes("shape"), SquaredLoss),
    Kind("affine offset", AffineOffset, attributes("weights", "constant"), AffineOffset),
    Kind("rank costs", RankCosts, attributes("costs"), RankCosts),
    Kind("f1 costs", F1Costs, attributes("n_labels", "counts"), F1Costs),
    Kind("token costs", TokenCosts, attributes("length", "n_tags"), TokenCosts),
    _surrogate(ProjectionLoss, "geometry"),
    _surrogate(CompositionalLoss),
    _surrogate(CRFLoss),
    _surrogate(HingeLoss, "target_loss"),
    _surrogate(PerceptronLoss),
    Kind("SPOPlusLoss", SPOPlusLoss, attributes("set"), lambda set: SPOPlusLoss(set)),
)

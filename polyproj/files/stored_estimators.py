"""What a file holds for each estimator. Field names are part of the format: never change one."""

from inspect import signature
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, ShuffleSplit, StratifiedKFold, TimeSeriesSplit

from polyproj.estimators.decoded import DecodedPredictor
from polyproj.estimators.labelled import _SupersetLoss
from polyproj.estimators.multiclass import MulticlassClassifier
from polyproj.estimators.multilabel import MultilabelClassifier
from polyproj.estimators.ordinal import OrdinalClassifier
from polyproj.estimators.parts import PartsPredictor
from polyproj.estimators.ranker import LabelRanker
from polyproj.estimators.structured import StructuredPredictor
from polyproj.estimators.tagger import SequenceTagger
from polyproj.files.records import Fields, Kind, attributes

_FITTED = (
    *("n_features_in_", "feature_names_in_", "classes_", "max_labels_"),
    *("coef_", "dual_coef_", "support_", "support_vectors_", "intercept_"),
    *("outputs_", "target_loss_", "loss_", "objective_", "n_iter_"),
    *("alpha_", "alphas_", "cv_losses_", "estimators_"),
    *("vocabulary_", "transitions_", "start_transitions_", "end_transitions_"),
)
# Each stored name, with the attribute that holds it in this version.
_ATTRIBUTES = {
    **{name: name for name in _FITTED},
    "label_count_limits": "_limits",
    "classes_are_the_scale": "_has_scale",
    "places_on_the_scale": "_places",
    "layout_of_estimators": "_layout",
}


def _estimator(cls: type) -> Kind:
    def fields(model: Any) -> Fields:
        state = vars(model)
        fitted = {name: state[held] for name, held in _ATTRIBUTES.items() if held in state}
        return {"parameters": model.get_params(deep=False), "fitted": fitted}

    def build(parameters: Fields, fitted: Fields) -> Any:
        model = cls(**parameters)
        vars(model).update({_ATTRIBUTES[name]: value for name, value in fitted.items()})
        return model

    return Kind(cls.__name__, cls, fields, build)


def _superset_fields(loss: _SupersetLoss) -> Fields:
    return {"superset": loss.set, "hull": loss._on_hull.set, "geometry": loss.geometry}


def _build_random_state(state: Any) -> np.random.RandomState:
    random = np.random.RandomState(0)
    random.set_state(state)
    return random


ESTIMATOR_KINDS = (
    _estimator(StructuredPredictor),
    _estimator(MulticlassClassifier),
    _estimator(MultilabelClassifier),
    _estimator(OrdinalClassifier),
    _estimator(LabelRanker),
    _estimator(DecodedPredictor),
    _estimator(PartsPredictor),
    _estimator(SequenceTagger),
    *(
        Kind(cls.__name__, cls, attributes(*signature(cls).parameters), cls)
        for cls in (KFold, ShuffleSplit, StratifiedKFold, TimeSeriesSplit)
    ),
    Kind("superset loss", _SupersetLoss, _superset_fields, _SupersetLoss),
    Kind(
        "RandomState",
        np.random.RandomState,
        lambda random: {"state": random.get_state()},
        _build_random_state,
    ),
)

"""The tables: a model for each column, and the figures that were published for it.

The published figures are from M. Blondel, "Structured Prediction with Projection Oracles",
NeurIPS 2019.
"""

from dataclasses import dataclass, field
from typing import Any

from baselines import AllThresholds, MedianClass, RoundedRidge
from protocol import F1, HAMMING, MAE, Measure
from splits import MULTILABEL, ORDINAL, RANKING

import polyproj as pp

# The data has a column of ones, so that the intercept is penalised.
COMMON = {"fit_intercept": False, "warm_start": True, "n_jobs": 1}


@dataclass(frozen=True)
class Table:
    title: str
    measure: Measure
    datasets: tuple[str, ...]
    columns: dict[str, Any]
    published: dict[str, tuple[float | None, ...]] = field(default_factory=dict)
    with_mean: bool = False


def ranker(project_on: str = "birkhoff", **options: Any) -> pp.LabelRanker:
    return pp.LabelRanker(project_on=project_on, **COMMON, **options)


def ordinal(project_on: str) -> pp.OrdinalClassifier:
    return pp.OrdinalClassifier(project_on=project_on, **COMMON)


def multilabel(project_on: str = "auto", **options: Any) -> pp.MultilabelClassifier:
    return pp.MultilabelClassifier(project_on=project_on, **COMMON, **options)


BIRKHOFF = ranker()

TABLES = {
    "ranking": Table(
        "Label ranking, by projection set",
        HAMMING,
        RANKING,
        {name: ranker(name) for name in ("reals", "cube", "row-stochastic")}
        | {"Birkhoff": BIRKHOFF, "Birkhoff, KL": ranker(geometry="kl")},
        {
            "authorship": (5.70, 5.18, 5.70, 5.10, 5.10),
            "glass": (7.11, 5.68, 5.04, 4.65, 4.65),
            "iris": (19.26, 4.44, 1.48, 2.96, 2.96),
            "vehicle": (9.04, 7.57, 6.99, 5.88, 6.25),
            "vowel": (10.57, 9.56, 9.18, 8.76, 9.17),
            "wine": (1.23, 1.85, 1.85, 1.85, 1.85),
        },
    ),
    "permutahedron": Table(
        "Label ranking, Birkhoff against the permutahedron",
        HAMMING,
        RANKING,
        {
            "Birkhoff": BIRKHOFF,
            "permutahedron": ranker("permutahedron"),
            "degree 2": ranker("permutahedron", kernel="poly", degree=2),
            "degree 3": ranker("permutahedron", kernel="poly", degree=3),
        },
        {
            "authorship": (5.10, 10.06, 10.50, 8.59),
            "glass": (4.65, 7.49, 7.10, 8.14),
            "iris": (2.96, 27.41, 20.00, 5.93),
            "vehicle": (5.88, 11.62, 8.30, 9.26),
            "vowel": (8.76, 14.35, 11.74, 10.21),
            "wine": (1.85, 8.02, 3.08, 6.79),
        },
    ),
    "ordinal": Table(
        "Ordinal regression, by projection set, between baselines",
        MAE,
        ORDINAL,
        {
            "median": MedianClass(),
            "rounded ridge": RoundedRidge(),
            "reals": ordinal("reals"),
            "cube": ordinal("cube"),
            "order simplex": ordinal("order-simplex"),
            "clipped ridge": RoundedRidge(clip=True),
            "LogisticAT": AllThresholds(),
        },
        {"mean": (0.78, 0.72, 0.47, 0.45, 0.43, None, None)},
        with_mean=True,
    ),
    "multilabel": Table(
        "Multilabel classification, by projection set / decoding set",
        F1,
        MULTILABEL,
        {
            "cube / cube": multilabel("cube"),
            "reals / budget": multilabel("reals", max_labels="auto"),
            "cube / budget": multilabel("cube", max_labels="auto"),
            "budget / budget": multilabel("hull", max_labels="auto"),
        },
        {
            "birds": (38.87, 37.75, 39.21, 39.43),
            "cal500": (34.62, 35.86, 34.63, 34.61),
            "emotions": (56.60, 51.73, 53.98, 62.57),
            "scene": (61.06, 50.33, 58.95, 69.01),
            "yeast": (60.24, 60.20, 60.23, 60.06),
        },
    ),
}

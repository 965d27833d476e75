"""A Series or a table declares the same set as its numbers, written out in the names' order."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import polyproj as pp

NAMES = ["a", "b", "c"]
SHUFFLED = pd.Series({"c": 3.0, "a": 1.0, "b": 2.0})
COLUMNS = {"c": [3.0, 6.0], "a": [1.0, 4.0], "b": [2.0, 5.0]}
MATRIX = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])


def assert_same_set(first, second):
    first, second = first._linear_system(), second._linear_system()
    assert_array_equal(first.matrix.toarray(), second.matrix.toarray())
    for part in ("row_lower", "row_upper", "lower", "upper", "integer"):
        assert_array_equal(getattr(first, part), getattr(second, part))


@pytest.mark.parametrize(
    "code",
    [
        "y <= w",
        "w >= y",
        "w * y <= 1",
        "y / w <= 1",
        "y @ w <= 1",
        "w - y <= 1",
        "y[w > 1] <= 1",
        "pp.between(-w, y, w)",
        "pp.between(y - 1, w, y + 1)",
        "pp.implies(y, w / 3)",
        "pp.at_most(w, [y, y], axis=0)",
        "y <= w * y[0]",
        "w * y[0] <= y",
        "y[0] + w <= y",
        "y <= pp.real(NAMES, -w, w)",
    ],
)
def test_a_series_is_aligned_by_name(code):
    y = pp.binary(NAMES)
    scope = {"y": y, "pp": pp, "NAMES": NAMES}
    labelled, plain = (eval(code, {**scope, "w": w}) for w in (SHUFFLED, np.array([1.0, 2, 3])))
    assert_same_set(pp.Polytope(y, labelled), pp.Polytope(y, plain))


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_columns_of_a_table_are_aligned_by_name(table):
    x, y, z = pp.real((2, NAMES)), pp.real(NAMES), pp.real(2)

    def declared(matrix):
        bounded = pp.real((2, NAMES), upper=matrix)
        rules = [x <= matrix, x * matrix <= bounded, y <= z @ matrix, y.__rmatmul__(matrix) <= x.T]
        return pp.Polytope(x, rules)

    assert_same_set(declared(table(COLUMNS)), declared(MATRIX))


def test_limits_follow_the_rows_of_a_table():
    y, costs = pp.binary(NAMES), pd.DataFrame(COLUMNS, index=["time", "money"])
    limits = pd.Series({"money": 9.0, "time": 4.0})
    assert_same_set(pp.Polytope(y, y @ costs.T <= limits), pp.Polytope(y, MATRIX @ y <= [4, 9]))
    assert_same_set(
        pp.Polytope.from_matrices(costs[NAMES], None, limits, bounds=(0, SHUFFLED)),
        pp.Polytope.from_matrices(MATRIX, None, [4, 9], bounds=(0, [1, 2, 3])),
    )


def test_numbers_label_the_names_that_spell_them():
    y = pp.real(["10", "20", "30"], upper=pd.Series({30: 9, 20: 0, 10: 0}))
    assert_array_equal(y.upper, [0, 0, 9])


def test_default_labels_and_unnamed_axes_go_by_position():
    assert_array_equal(pp.real(NAMES, upper=pd.Series([3, 1, 2])).upper, [3, 1, 2])
    assert_array_equal(pp.real(3, upper=SHUFFLED).upper, [3, 1, 2])


def test_two_expressions_on_variables_go_by_position():
    y = pp.binary(["a", "b"])
    assert not pp.contains(pp.Polytope(y, y[["b", "a"]] == y), [1, 0])

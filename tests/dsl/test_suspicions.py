"""Declarations that are valid, but seldom what was meant, warn; ordinary ones do not."""

import numpy as np
import pytest

import polyproj as pp

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_a_rule_on_a_stale_variable_is_named():
    old, y = pp.binary(["a", "b"]), pp.binary(["a", "b"])
    with pytest.warns(UserWarning, match=r"constraint 1 \(z1\['a'\] <= z1\['b'\]\) uses none"):
        pp.Polytope(y, [y.sum() >= 1, old["a"] <= old["b"]])
    with pytest.warns(UserWarning, match=r"'order' \(and 1 more\) uses none") as caught:
        pp.Polytope(y, {"some": y.sum() >= 1, "order": old["a"] <= old["b"], "few": old.sum() <= 1})
    assert [warning.filename for warning in caught] == [__file__]


def test_added_constraints_on_another_variable_warn():
    with pytest.warns(UserWarning, match="none of the set's variables") as caught:
        pp.Simplex(3).subject_to(pp.binary(3)[0] == 0)
    assert caught[0].filename == __file__


def test_auxiliary_variables_tied_by_a_chain_of_rules_do_not_warn():
    y, near, far, later = (pp.binary(2) for _ in range(4))
    chained = pp.Polytope(y, [far.sum() <= 1, near <= far, y <= near])
    chained.subject_to([later.sum() <= 1, far <= later])


@pytest.mark.parametrize(
    "declare",
    [
        lambda w, limits: np.eye(2) @ w <= limits,
        lambda w, limits: limits >= w,
        lambda w, limits: pp.between(0, w, limits),
        lambda w, limits: pp.at_most(limits.ravel(), w),
    ],
)
def test_a_batch_of_limits_warns_once(declare):
    w = pp.real(2)
    with pytest.warns(UserWarning, match="4 constraints on one set") as caught:
        shared = pp.Polytope(w, declare(w, np.array([[1.0, 4.0], [3.0, 2.0]])))
    assert [warning.filename for warning in caught] == [__file__]
    assert not pp.contains(shared, [3, 2])


def test_limits_that_repeat_no_entry_do_not_warn():
    w, x = pp.real(2), pp.real((2, 2))
    limits = np.ones((2, 2))
    pp.Polytope(w, [w <= limits[:1], w.sum() <= [1], w - limits <= 0, w <= x, x <= limits[0]])
    pp.Polytope(w, pp.between(limits, w, x))

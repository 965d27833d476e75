import re

import numpy as np
import pytest
from scipy.optimize import linprog

import polyproj as pp
from polyproj.solvers.linear.conflicts import raise_if_empty
from tests.solvers.support import exact_outputs


def message_of(polytope, scores=None):
    with pytest.raises(pp.InfeasibleError) as caught:
        pp.argmax(polytope, np.zeros(polytope.shape) if scores is None else scores)
    return str(caught.value)


def named_in(message):
    return sorted({int(number) for number in re.findall(r"rule (\d+)", message)})


def test_only_the_constraints_in_conflict_are_named():
    u = pp.binary(4)
    rules = {"three": u.sum() >= 3, "ab": u[0] + u[1] <= 1, "cd": u[2] + u[3] <= 1}
    polytope = pp.Polytope(u, rules | {"extra": u[0] <= u[2]})
    with pytest.raises(pp.InfeasibleError) as caught:
        raise_if_empty(polytope._linear_system())
    for message in (str(caught.value), message_of(polytope)):
        assert all(re.search(rf"\b{name}\b", message) for name in rules)
        assert "extra" not in message
        assert not message.startswith("row")


def test_the_group_named_is_minimal(rng):
    kinds = set()
    for _ in range(25):
        A, y = rng.integers(-3, 4, (9, 5)), pp.binary(5)
        upper = A.sum(axis=1) // 2 + rng.integers(0, 2, 9)
        if len(exact_outputs(A, -np.inf, upper)):
            continue
        message = message_of(pp.Polytope(y, {f"rule {i}": A[i] @ y <= upper[i] for i in range(9)}))
        named, integer = named_in(message), "in integers" in message
        kinds.add(integer)

        def has_point(rows, A=A, upper=upper, integer=integer):
            if integer:
                return len(exact_outputs(A[rows], -np.inf, upper[rows])) > 0
            return linprog(np.zeros(5), A[rows], upper[rows], bounds=(0, 1)).success

        assert not has_point(named)
        assert all(has_point([i for i in named if i != left_out]) for left_out in named)
    assert kinds == {False, True}


@pytest.mark.parametrize("integer_only", [False, True])
def test_three_rows_among_ten_thousand(integer_only):
    y = pp.binary(10_001)
    rules = {"chain": y[3:-1] + y[4:] <= 1, "link": y[2] + y[3] <= 1.5}
    rules |= {"rule 0": y[0] + y[1] == 1, "rule 1": y[1] + y[2] == 1, "rule 2": y[0] + y[2] == 1}
    if not integer_only:
        rules["rule 2"] = y[0] - y[2] == 0.5
    message = message_of(pp.Polytope(y, rules))
    assert named_in(message) == [0, 1, 2]
    assert "chain" not in message
    assert "link" not in message
    assert ("in integers" in message) == integer_only


def test_a_mask_is_explained_by_the_users_names():
    y = pp.binary(["cat", "dog", "fish"])
    pets = pp.Polytope(
        y, {"a mammal": y["cat"] + y["dog"] >= 1, "peace": y["cat"] + y["fish"] <= 1}
    )
    message = message_of(pets, [[0, 0, 0], [-np.inf] * 3])
    assert re.match(r"row 1: the mask.*a mammal.*cat.*dog", message)
    assert "peace" not in message
    assert "fish" not in message
    assert "y[1] between its bounds 2 and 5" in message_of(
        pp.Polytope(pp.integer(2, 2, 5)), [0, -np.inf]
    )


def test_a_set_with_points_is_not_called_empty():
    halves = pp.Polytope(y := pp.binary(2), 2 * y.sum() == 1)
    assert raise_if_empty(halves._linear_system(), np.array([True, False])) is None
    assert "no output" in message_of(halves)

import itertools

import numpy as np
import pytest

import polyproj as pp
from polyproj.sets.outputs import has_outputs, is_binary, is_output, list_outputs
from tests.solvers.support import exact_outputs, large_set, random_rows


class Vertices(pp.ConvexSet):
    def __init__(self, vertices):
        super().__init__(len(vertices[0]))
        self.vertices = np.array(vertices)


@pp.register_argmax(Vertices)
def best_vertex(hull, scores):
    return hull.vertices[(scores @ hull.vertices.T).argmax(axis=1)]


@pytest.mark.parametrize(("size", "values"), [(8, range(2)), (4, range(-2, 3))])
def test_the_list_and_the_test_equal_brute_force(size, values, rng):
    grid = np.array(list(itertools.product(values, repeat=size)), dtype=float)
    for _ in range(20):
        rows = random_rows(rng, size, 3, values)
        scaled = (0.1 * part for part in rows)
        polytope = pp.Polytope.from_matrices(*scaled, bounds=(values[0], values[-1]))
        expected = exact_outputs(*rows, values)
        np.testing.assert_array_equal(list_outputs(polytope, len(expected)), expected)
        np.testing.assert_array_equal(grid[is_output(polytope, grid)], expected)
        assert list_outputs(polytope, len(expected) - 1) is None


def _even_counts(auxiliary):
    y = pp.binary(4)
    return pp.Polytope(y, y.sum() == 2 * auxiliary.sum())


@pytest.mark.parametrize(
    ("convex_set", "count"),
    [
        (pp.Polytope(z := pp.integer(3, 0, np.inf), z.sum() <= 2), 10),
        (_even_counts(pp.binary(2)), 8),
        (_even_counts(pp.real(1, 0, 1)), 11),
    ],
)
def test_counts(convex_set, count):
    outputs = list_outputs(convex_set, 1000)
    assert len(np.unique(outputs, axis=0)) == len(outputs) == count
    assert is_output(convex_set, outputs).all()
    assert not is_output(convex_set, (outputs[:1] + 2 * outputs[1:2]) / 3).any()


def test_what_cannot_be_listed():
    endless = pp.Polytope(pp.integer(1, 0, np.inf)), pp.Polytope(pp.real(1, 0, 1)), pp.Reals(1)
    for convex_set in (*endless, large_set(), pp.Permutahedron(range(200)), Vertices([[1]])):
        assert list_outputs(convex_set, 1000) is None
    assert not has_outputs(pp.Reals(1))


def test_binary_outputs_are_proved():
    y = pp.integer(2, -5, 5)
    diamond = [pp.between(0, y[0] + y[1], 2), pp.between(-1, y[0] - y[1], 1)]
    assert is_binary(pp.Polytope(y, diamond))
    assert not is_binary(pp.Polytope(y, diamond[:1]))
    assert not is_binary(pp.Polytope(pp.real(2, 0, 1)))
    assert not is_binary(Vertices([[0, 1], [2, 0]]))
    known = Vertices([[0, 1], [1, 0]])
    assert is_output(known, np.array([[0, 1.0], [1, 1], [0.5, 0.5]])).tolist() == [
        True,
        False,
        False,
    ]


def test_an_output_that_float64_cannot_hold_is_refused():
    counts = pp.Polytope(pp.integer(1, 0, np.iinfo(np.int64).max))
    assert pp.argmax(counts, [-1]) == 0
    with pytest.raises(pp.InputError, match=r"row 1.*no longer exact"):
        pp.argmax(counts, [[-1], [1]])


def test_a_bound_that_rounding_put_under_a_whole_number_reaches_it():
    y = pp.integer(2, 0, 0.3 / 0.1)
    polytope = pp.Polytope(y, y @ [1, 2] <= 5)
    assert pp.argmax(polytope, [1, 0.1]).tolist() == [3, 1]
    assert len(pp.list_outputs(polytope)) == pp.count(polytope) == 10

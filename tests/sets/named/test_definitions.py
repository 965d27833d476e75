import itertools
import pickle

import numpy as np
import pytest
from scipy import optimize

import polyproj as pp


def integer_points(convex_set):
    """The main columns of every 0/1 point of the set's system."""
    system = convex_set._linear_system()
    assert system.integer.all()
    points = np.array(list(itertools.product([0, 1], repeat=system.n_columns)))
    rows = points @ system.matrix.T
    inside = ((system.row_lower <= rows) & (rows <= system.row_upper)).all(axis=1)
    return {tuple(point[: system.size]) for point in points[inside]}


def flat(arrays):
    return {tuple(np.ravel(array)) for array in arrays}


def solve(system, costs, *, integer):
    return optimize.milp(
        -np.pad(costs, (0, system.n_columns - system.size)),
        constraints=(system.matrix, system.row_lower, system.row_upper),
        bounds=(system.lower, system.upper),
        integrality=system.integer & integer,
    )


@pytest.mark.parametrize("n", [1, 2, 3])
def test_outputs_are_the_encodings(n):
    one_hot, cube = np.eye(n), list(itertools.product([0, 1], repeat=n))
    assert integer_points(pp.UnitCube(n)) == set(cube)
    assert integer_points(pp.Simplex(n)) == flat(one_hot)
    assert integer_points(pp.Budget(n, lower=1, upper=2)) == {y for y in cube if 1 <= sum(y) <= 2}
    assert integer_points(pp.OrderSimplex(n + 1)) == flat(y > np.arange(n) for y in range(n + 1))
    assert integer_points(pp.RowStochastic(n)) == flat(itertools.product(one_hot, repeat=n))
    assert integer_points(pp.Birkhoff(n)) == flat(itertools.permutations(one_hot))


@pytest.mark.parametrize("weights", [[5], [1, 3, 2], [2, -1, 2, 0.5], [4, 4]])
def test_the_permutahedrons_formulation_and_its_majorisation_test(weights, rng):
    permutahedron = pp.Permutahedron(weights)
    system = permutahedron._linear_system()
    vertices = np.array(list(itertools.permutations(weights)), dtype=float)
    for costs in rng.normal(size=(3, len(weights))):
        best = (vertices @ costs).max()
        assert -solve(system, costs, integer=False).fun == pytest.approx(best)
    inside = rng.dirichlet(np.ones(len(vertices)), size=5) @ vertices
    assert permutahedron._violation(np.vstack([vertices, inside])).max() < 1e-12
    assert permutahedron._violation(np.vstack([vertices + 1e-6, vertices - 1e-6])).min() > 9e-7
    if len(set(weights)) > 1:
        stretched = vertices + 1e-3 * (vertices - vertices.mean())
        assert permutahedron._violation(stretched).min() > 1e-4


def test_the_permutahedrons_integer_points_are_rearrangements():
    product = pp.Product(pp.Permutahedron([1, 2, 3]))
    centre = product.subject_to(product.variable == 2)._linear_system()
    assert solve(centre, np.zeros(3), integer=False).success
    assert not solve(centre, np.zeros(3), integer=True).success


def test_a_large_permutahedron_builds_no_formulation():
    assert pp.Permutahedron(np.arange(100_000))._linear_system() is None


def test_parameters_are_kept():
    budget, weights = pp.Budget(["a", "b", "c"], lower=np.int64(1)), np.array([1.0, 3.0])
    assert (budget.n_labels, budget.lower, budget.upper) == (3, 1, 3)
    assert pp.Budget(3, upper=9.0).upper == 3
    assert pp.Simplex(["a", "b"]).n_classes == 2
    assert pp.OrderSimplex(["low", "mid", "high"]).names == ("mid", "high")
    assert pp.Birkhoff(["a", "b"]).names == pp.RowStochastic(["a", "b"]).names == (None, ("a", "b"))
    permutahedron = pp.Permutahedron(weights)
    weights[0] = 9
    assert permutahedron.weights.tolist() == [1, 3]
    with pytest.raises(AttributeError, match="immutable"):
        budget.upper = 2


@pytest.mark.parametrize(
    "code",
    [
        "Reals((2, 3))",
        "UnitCube(['a', 'b'])",
        "Budget(3, lower=1, upper=2)",
        "OrderSimplex(['a', 'b'])",
        "Product(Simplex(2), RowStochastic(2), Birkhoff(['a']), Permutahedron([2.0, 1.0]))",
    ],
)
def test_sets_print_as_they_are_built_and_pickle(code):
    built = eval(code, {name: getattr(pp, name) for name in pp.__all__ if name in code})
    built._linear_system()
    assert repr(pickle.loads(pickle.dumps(built))) == code


@pytest.mark.parametrize(
    "code",
    [
        "Simplex(0)",
        "Simplex(2.5)",
        "Simplex(True)",
        "Birkhoff((2, 3))",
        "UnitCube((2, -1))",
        "OrderSimplex(1)",
        "Budget(3, lower=2, upper=1)",
        "Budget(3, lower=4)",
        "Budget(3, upper=1.5)",
        "Budget(3, lower=-1)",
        "Permutahedron(3)",
        "Permutahedron([])",
        "Permutahedron([1, float('nan')])",
        "Product()",
        "Product([pp.Simplex(2)])",
    ],
)
def test_bad_parameters_are_refused(code):
    with pytest.raises(pp.InputError):
        eval(f"pp.{code}")


def test_a_product_concatenates_its_factors():
    y, z = pp.binary(2), pp.binary(())
    equal = pp.Polytope(y, {"equal": y == z})
    product = pp.Product(equal, pp.Product(pp.Birkhoff(2), equal))
    factors = map(integer_points, (equal, pp.Birkhoff(2), equal))
    assert integer_points(product) == {sum(parts, ()) for parts in itertools.product(*factors)}
    labels = product._linear_system().labels
    assert (labels.row(1), labels.column(9)) == ("constraint 'factor 0: equal'[1]", "z2")
    with pytest.raises(pp.InputError, match="several factors"):
        product.subject_to(y[0] == 0)


def test_a_product_takes_constraints_on_its_own_or_its_factors_variables():
    first, second = pp.Simplex(2), pp.Simplex(["a", "b"])
    product = pp.Product(first, second)
    loaded = pickle.loads(pickle.dumps(product))
    for rule in (
        product.variable[0] == product.variable[3],
        first.variable[0] == second.variable["b"],
    ):
        assert integer_points(loaded.subject_to(rule)) == {(1, 0, 0, 1), (0, 1, 1, 0)}


def test_a_product_has_rows_when_all_its_factors_do():
    class Pair(pp.ConvexSet):
        def _linear_system(self):
            return pp.Simplex(2)._linear_system()

    assert integer_points(pp.Product(Pair(2), pp.Simplex(1))) == {(1, 0, 1), (0, 1, 1)}
    product = pp.Product(pp.Simplex(2), pp.ConvexSet(3))
    assert (product.shape, product._linear_system()) == ((5,), None)
    with pytest.raises(pp.InputError, match="without linear constraints"):
        product.subject_to([])


def test_an_infinite_budget_is_no_limit():
    assert pp.Budget(3, upper=np.inf).upper == 3

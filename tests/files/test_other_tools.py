"""Files that PuLP and Pyomo write, and ours as CBC and HiGHS read them."""

import itertools
import shutil
import subprocess

import highspy
import numpy as np
import pytest
from scipy import optimize, sparse

import polyproj as pp
from tests.files.support import awkward_names, titles, with_auxiliary

inf = np.inf
# Lower bound, upper bound and integrality: every kind for which a tool has its own spelling.
KINDS = [
    (0, 1, True),
    (0, inf, True),
    (1, inf, True),
    (-3, 4, True),
    (-inf, 5, True),
    (-inf, inf, True),
    (0, inf, False),
    (-1.5, 2.25, False),
    (-inf, -1, False),
    (-inf, inf, False),
    (2, 2, False),
]
NAMES = [f"v{at}" for at in reversed(range(len(KINDS)))]
A = np.random.default_rng(0).integers(1, 9, (3, len(KINDS))) * [[0.25], [-1], [1]]
LIMITS = {"most": (-inf, 7.5), "least": (-40, inf), "just": (3, 3)}

both_formats = pytest.mark.parametrize("extension", ["lp", "mps"])


def finite(bound):
    return bound if np.isfinite(bound) else None


def write_with_pulp(path):
    pulp = pytest.importorskip("pulp")
    model = pulp.LpProblem("model", pulp.LpMaximize)
    y = [
        model.add_variable(name, finite(low), finite(high), "Integer" if whole else "Continuous")
        for name, (low, high, whole) in zip(NAMES, KINDS, strict=True)
    ]
    most, least, just = (pulp.lpDot(row, y) for row in A.tolist())
    for name, rule in zip(LIMITS, [most <= 7.5, least >= -40, just == 3], strict=True):
        model += rule, name
    (model.writeLP if path.suffix == ".lp" else model.writeMPS)(str(path))


def write_with_pyomo(path):
    pyomo = pytest.importorskip("pyomo.environ")
    model = pyomo.ConcreteModel()
    for name, (low, high, whole) in zip(NAMES, KINDS, strict=True):
        domain = pyomo.Integers if whole else pyomo.Reals
        model.add_component(name, pyomo.Var(within=domain, bounds=(finite(low), finite(high))))
    y = [model.component(name) for name in NAMES]
    for row, (name, (low, high)) in zip(A.tolist(), LIMITS.items(), strict=True):
        terms = sum(weight * entry for weight, entry in zip(row, y, strict=True))
        model.add_component(name, pyomo.Constraint(expr=(finite(low), terms, finite(high))))
    model.cost = pyomo.Objective(expr=y[-2] ** 2 + 3, sense=pyomo.maximize)
    model.write(str(path), io_options={"symbolic_solver_labels": True})


@both_formats
@pytest.mark.parametrize(
    ("write", "constant"), [(write_with_pulp, "__dummy"), (write_with_pyomo, "ONE_VAR_CONSTANT")]
)
def test_modelling_tools_files_are_the_declared_set(tmp_path, extension, write, constant):
    write(path := tmp_path / f"model.{extension}")
    assert set(pp.read(path).names) == {*NAMES, constant}
    polytope = pp.read(path, variables=NAMES)
    system, n = polytope._linear_system(), len(NAMES)
    assert polytope.names == tuple(NAMES)
    assert list(zip(system.lower, system.upper, system.integer, strict=True))[:n] == KINDS
    found = {
        title.strip("_").rpartition("_")[2]: (row.tolist(), (low, high))
        for title, row, low, high in zip(
            titles(polytope),
            system.matrix.toarray(),
            system.row_lower,
            system.row_upper,
            strict=True,
        )
        if constant not in title
    }
    rows = zip(LIMITS.items(), A.tolist(), strict=True)
    assert found == {name: ([*row, 0], limits) for (name, limits), row in rows}


@both_formats
def test_pyomos_ranges_and_integers_without_an_upper_bound(tmp_path, extension):
    pyomo = pytest.importorskip("pyomo.environ")
    model, path = pyomo.ConcreteModel(), tmp_path / f"model.{extension}"
    model.n = pyomo.Var(within=pyomo.NonNegativeIntegers)
    model.rule = pyomo.Constraint(expr=(1, 2 * model.n, 7))
    model.cost = pyomo.Objective(expr=model.n)
    model.write(str(path), io_options={"symbolic_solver_labels": True})
    assert extension == "lp" or "UI BOUND n 10E20" in path.read_text()
    assert pp.argmax(pp.read(path, variables=["n"]), [[1.0], [-1.0]]).tolist() == [[3], [1]]


def read_with_highs(path):
    solver = highspy.Highs()
    solver.silent()
    assert solver.readModel(str(path)) == highspy.HighsStatus.kOk
    return solver


def assert_highs_reads(path, polytope):
    model, system = read_with_highs(path).getLp(), polytope._linear_system()
    entries = model.a_matrix_
    matrix = sparse.csc_array((entries.value_, entries.index_, entries.start_), system.matrix.shape)
    assert (matrix != system.matrix).nnz == 0
    theirs = model.row_lower_, model.row_upper_, model.col_lower_, model.col_upper_
    ours = system.row_lower, system.row_upper, system.lower, system.upper
    np.testing.assert_array_equal(np.concatenate(theirs), np.concatenate(ours))
    integer = [int(kind) for kind in model.integrality_] or [0] * model.num_col_
    np.testing.assert_array_equal(integer, system.integer)


def test_public_mps_files_read_as_in_highs(data_folder):
    paths = sorted((data_folder / "polytopes").glob("*.mps*"))
    assert paths
    for path in paths:
        assert_highs_reads(path, pp.read(path))


@pytest.mark.parametrize("is_marked", [False, True])
def test_mps_bounds_and_ranges_read_as_in_highs(tmp_path, is_marked):
    lower, upper = ["", "LO -2", "LI 1", "MI"], ["", "UP 5", "UI 1D1", "PL", "UP 1e30"]
    bounds = [*itertools.product(lower, upper), ["FR"], ["BV"], ["BV 1"], ["FX 3"]]
    rows = list(enumerate(itertools.product("LGE", [None, 0, 2, -2])))
    lines = ["NAME m", "ROWS", " N cost", *(f" {kind} r{at}" for at, (kind, _) in rows), "COLUMNS"]
    lines += [" m 'MARKER' 'INTORG'"] * is_marked
    lines += [f" x{at} r{at % len(rows)} {at + 1}" for at in range(len(bounds))]
    lines += [" m 'MARKER' 'INTEND'"] * is_marked
    lines += ["RHS", " rhs cost 9", *(f" rhs r{at} {at - 5}" for at, _ in rows), "RANGES"]
    lines += [f" range r{at} {width}" for at, (_, width) in rows if width is not None]
    lines += ["BOUNDS"]
    for at, given in enumerate(bounds):
        lines += [f" {bound[:2]} bound x{at}{bound[2:]}" for bound in given if bound]
    (path := tmp_path / "model.mps").write_text("\n".join([*lines, "ENDATA", ""]))
    assert_highs_reads(path, pp.read(path))


def two_letters():
    y = pp.binary(["a", "b"])
    return pp.Polytope(y, {"c": y.sum() <= 1})


def every_kind_of_bound():
    lower, upper, integer = np.transpose(KINDS)
    box = np.eye(len(KINDS))  # Rows that keep the optimum finite, and leave each bound to count.
    return pp.Polytope.from_matrices(
        np.vstack([A, box, A[:1]]),
        [-inf, -40, 3, *[-6.5] * len(box), -inf],
        [7.5, inf, 3, *[6.5] * len(box), inf],
        bounds=(lower, upper),
        integer=integer,
    )


def maximum_by_highs(path, scores):
    solver = read_with_highs(path)
    solver.setOptionValue("mip_rel_gap", 0)
    solver.changeColsCost(len(scores), np.arange(len(scores)), -scores)
    solver.run()
    return -solver.getObjectiveValue()


def maximum_by_cbc(path, scores):
    """Our files have no objective, so CBC gets a copy with one."""
    bundled = getattr(pytest.importorskip("pulp"), "PULP_CBC_CMD", None)  # Gone from PuLP 4.
    if not (cbc := shutil.which(bundled.pulp_cbc_path if bundled else "cbc")):
        pytest.skip("needs CBC, on the path or bundled with PuLP")
    text, solution = path.read_text(), path.with_suffix(".solution")
    for name, score in zip(read_with_highs(path).getLp().col_names_, scores, strict=True):
        if path.suffix == ".lp":
            text = text.replace(f"+ 0 {name}", f"{'+-'[int(score > 0)]} {abs(score)} {name}", 1)
        else:
            text = text.replace(f"\n {name} ", f"\n {name} obj~ {-score}\n {name} ", 1)
    path.write_text(text)
    command = [cbc, str(path), "solve", "solution", str(solution)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "error" not in log.lower().replace("read with 0 errors", ""), log
    assert "invalid" not in log.lower(), log
    status, *_, value = solution.read_text().splitlines()[0].split()
    assert status == "Optimal"
    return -float(value)


@both_formats
@pytest.mark.parametrize("maximum", [maximum_by_cbc, maximum_by_highs])
@pytest.mark.parametrize("make", [two_letters, awkward_names, with_auxiliary, every_kind_of_bound])
def test_solvers_read_our_files(tmp_path, rng, extension, maximum, make):
    polytope, path = make(), tmp_path / f"set.{extension}"
    system = polytope._linear_system()
    direction = rng.integers(1, 9, system.n_columns) * rng.choice([-1.0, 1.0], system.n_columns)
    for scores in (direction, -direction):
        pp.write(polytope, path)
        best = optimize.milp(
            -scores,
            integrality=system.integer,
            bounds=(system.lower, system.upper),
            constraints=(system.matrix, system.row_lower, system.row_upper),
            options={"mip_rel_gap": 0},
        )
        assert maximum(path, scores) == pytest.approx(-best.fun)

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polyproj as pp
from tests.catalogue import SETS
from tests.catalogue.declared import with_parameters
from tests.frameworks.cases import (
    ASSIGNMENT,
    LOSSES,
    ONE_FOR_EACH_METHOD,
    RAGGED,
    SAME_SHAPE,
    TREE,
    examples,
    scores_and_values,
)
from tests.references import GEOMETRIES

jax = pytest.importorskip("jax", reason="needs the jax extra")
jnp = jax.numpy
ppj = pytest.importorskip("polyproj.jax")
check_grads = partial(pytest.importorskip("jax.test_util").check_grads, eps=1e-6)


@pytest.fixture
def x64():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("geometry", GEOMETRIES)
@pytest.mark.parametrize("name", ONE_FOR_EACH_METHOD)
def test_check_grads(name, geometry, rng):
    project = partial(ppj.project, SETS[name], geometry=geometry, tol=1e-12)
    check_grads(project, (rng.normal(size=(3, *SETS[name].shape)),), order=1)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize(("name", "arguments"), LOSSES)
def test_losses_match_numpy_and_their_differences(name, arguments, rng):
    scores, Y = examples(SETS["budget"], rng, 2, 3)
    loss = getattr(ppj, name)(SETS["budget"], *arguments)
    assert_allclose(loss(scores, Y), getattr(pp, name)(SETS["budget"], *arguments)(scores, Y))
    check_grads(partial(loss, Y=Y), (scores,), order=1)


@pytest.mark.parametrize("geometry", ["euclidean", "kl"])
def test_jit_grad_and_vmap_read_the_exact_face_without_x64(geometry, rng):
    convex_set = ASSIGNMENT
    scores, Y = (each.astype(np.float32) for each in examples(convex_set, rng, 30))
    scores[0][Y[0] == 0] = -np.inf
    project = partial(ppj.project, convex_set, geometry=geometry)
    gradients = jax.jit(jax.vmap(jax.grad(lambda x, y: jnp.vdot(project(x), y))))(scores, Y)
    assert gradients.dtype == np.float32
    assert_allclose(gradients, pp.project_vjp(convex_set, scores, Y, geometry=geometry), atol=1e-6)
    loss = ppj.ProjectionLoss(convex_set, geometry)
    gradients = jax.jit(jax.vmap(jax.grad(loss), (0, None)))(scores, Y[0])
    assert_allclose(gradients, project(scores) - Y[0], atol=1e-6)


def test_kl_on_the_simplex_is_softmax(rng):
    scores = rng.normal(size=5)
    project = partial(ppj.project, pp.Simplex(5), geometry="kl")
    for jacobian in (jax.jacfwd, jax.jacrev):
        assert_allclose(jacobian(project)(scores), jacobian(jax.nn.softmax)(scores), atol=1e-6)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("batch", [(0,), (2, 3)])
def test_short_types_and_batch_shapes_are_kept(dtype, batch, rng):
    scores = jnp.asarray(rng.normal(size=(*batch, 4)), dtype)
    soft = jax.jit(partial(ppj.project, pp.Simplex(4)))(scores)
    values = ppj.ProjectionLoss(pp.Simplex(4))(scores, soft)
    assert (soft.dtype, soft.shape, values.dtype, values.shape) == (
        dtype,
        scores.shape,
        dtype,
        batch,
    )
    assert_allclose(values.astype("float32"), 0, atol=1e-2)


@pytest.mark.usefixtures("x64")
def test_second_derivatives_are_right_or_raise(rng):
    scores, Y = examples(TREE, rng)
    check_grads(lambda x: ppj.project(TREE, x) ** 3, (scores,), order=2)
    loss = ppj.ProjectionLoss(TREE)
    for function in (partial(ppj.project, TREE, geometry="kl"), partial(loss, Y=Y)):
        for twice in (jax.hessian(function), jax.jacrev(jax.jacrev(jax.jit(function)))):
            with pytest.raises(pp.InputError, match="no second derivative"):
                twice(scores)
    with pytest.raises(pp.InputError, match="no gradient in their targets"):
        jax.grad(loss, argnums=1)(scores, Y)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("sets", [SAME_SHAPE, RAGGED], ids=["same shape", "ragged"])
def test_a_set_per_example(sets, rng):
    rows, Y = zip(*(examples(each, rng) for each in sets), strict=True)
    pack = np.stack if sets is SAME_SHAPE else list
    loss = ppj.ProjectionLoss(sets)
    model = jax.jit(lambda scores: (ppj.project(sets, scores), loss(scores, pack(Y))))
    for own, row, y, point, value in zip(sets, rows, Y, *model(pack(rows)), strict=True):
        assert_allclose(point, pp.project(own, row), atol=1e-9)
        assert_allclose(value, pp.ProjectionLoss(own)(row, y), atol=1e-9)
    check_grads(model, (pack(rows),), order=1)


def test_a_set_per_example_under_vmap(rng):
    scores, project = rng.normal(size=(2, 3, 4)), partial(ppj.project, SAME_SHAPE)
    assert_allclose(jax.vmap(project)(scores), [project(each) for each in scores])


def test_mistakes_are_named():
    project = partial(ppj.project, pp.Simplex(2))
    with pytest.raises(pp.InfeasibleError, match="row 1"):
        project(jnp.array([[jnp.nan, 0.0], [-jnp.inf, -jnp.inf]]))
    with pytest.raises(pp.InputError, match="the set needs shape"):
        jax.jit(project)(jnp.zeros(3))
    with pytest.raises(pp.InputError, match="one encoded target"):
        ppj.ProjectionLoss(pp.Simplex(2))(jnp.zeros((3, 2)), jnp.array([0.0, 1.0, 1.0]))


@pytest.mark.parametrize("classes", [[1, 0, 0], [2, 7, 0]])
def test_class_indices_give_the_cross_entropy(classes, rng):
    scores, classes = jnp.asarray(rng.normal(size=(3, 3))), jnp.array(classes)
    loss = ppj.ProjectionLoss(pp.Simplex(3), "kl", ignore_index=7)

    def reference(scores, classes):  # An index out of range is a row of zeros.
        return -(jax.nn.log_softmax(scores) * jax.nn.one_hot(classes, 3)).sum(-1)

    for transform in (lambda f: f, jax.jit, jax.jacrev, lambda f: jax.vmap(jax.grad(f))):
        expected = transform(reference)(scores, classes)
        assert_allclose(transform(loss)(scores, classes), expected, atol=1e-6)


def test_class_indices_with_a_simplex_per_example():
    loss = ppj.CRFLoss([pp.Simplex(2), pp.Simplex(3), pp.Simplex(2)])
    values = loss([jnp.zeros(2), jnp.zeros(3), jnp.zeros(2)], jnp.array([1, 2, -100]))
    assert_allclose(values, np.log([2, 3, 1]), atol=1e-6)


def test_tables_are_matched_by_name():
    simplex, table = pp.Simplex(["a", "b"]), pd.DataFrame({"b": [1.0], "a": [0.0]})
    assert_allclose(ppj.project(simplex, table), [[0, 1]])
    for scores, Y in ((table, jnp.array([1])), (jnp.array([[0.0, 1.0]]), table)):
        assert_allclose(ppj.CRFLoss(simplex)(scores, Y), np.log1p(np.exp(-1)), atol=1e-6)


def test_gradients_inside_shard_map():
    # The number of devices is fixed when JAX starts, so two of them take a process of their own.
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-m", "tests.frameworks.sharded"]
    subprocess.run(command, env=os.environ | flags, cwd=Path(__file__).parents[2], check=True)


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("geometry", ["euclidean", "kl"])
def test_check_grads_in_traced_parameters(geometry, rng):
    declared, inputs = with_parameters("plain"), scores_and_values(rng)

    def project(scores, total, most):
        sets = declared.given(total=total, most=most)
        return ppj.project(sets, scores, geometry=geometry, tol=1e-11)

    check_grads(jax.jit(project), inputs, order=1)
    assert_allclose(jax.vmap(project)(*inputs), project(*inputs), atol=1e-9)


@pytest.mark.parametrize(("name", "arguments"), LOSSES)
def test_losses_take_traced_parameters(name, arguments, rng):
    y, room = pp.binary(3), np.array([1, 3, 5])
    declared = pp.Polytope(y, y @ [1, 2, 3] <= pp.parameter("room"))
    scores, Y = rng.normal(size=(3, 3)), pp.argmax(declared.given(room=room), np.ones((3, 3)))

    def loss(scores, room):
        return getattr(ppj, name)(declared.given(room=room), *arguments)(scores, Y).sum()

    values, gradients = getattr(pp, name)(declared.given(room=room), *arguments).value_and_grad(
        scores, Y
    )
    found = jax.jit(jax.value_and_grad(loss))(scores, room)
    assert_allclose(found[0], values.sum(), atol=1e-5)
    assert_allclose(found[1], gradients, atol=1e-5)
    if name != "ProjectionLoss":
        with pytest.raises(pp.InputError, match="stop their gradient"):
            jax.grad(loss, 1)(scores, 1.0 * room)


@pytest.mark.parametrize(
    "call",
    [
        lambda y, traced: y.sum() <= traced[0],
        lambda y, traced: traced * y,
        lambda y, traced: y @ [traced[0], 1],
        lambda y, traced: pp.Permutahedron(traced),
        lambda y, traced: pp.ProjectionLoss(pp.Simplex(2))(traced, [1, 0]),
    ],
)
def test_a_traced_constant_points_to_parameter(call):
    with pytest.raises(pp.InputError, match=r"polyproj\.jax.*parameter\(\)"):
        jax.grad(lambda traced: call(pp.binary(2), traced))(np.float32([2, 1]))


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs processor affinity")
def test_a_large_batch_does_not_hang_on_one_core():
    script = """
import os
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
import jax, numpy as np, polyproj as pp, polyproj.jax as ppj
project = jax.jit(lambda scores: ppj.project(pp.UnitCube(1000), scores).sum())
print(project(np.full((100, 1000), 2.0)))
"""
    assert float(subprocess.check_output([sys.executable, "-c", script], timeout=120)) == 100_000

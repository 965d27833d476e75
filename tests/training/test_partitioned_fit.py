import itertools
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import polyproj as pp
from tests.training.tasks import examples, tree

OUTPUTS = tree()


def fit(X, Y, sample_weight=None, **options):
    return pp.StructuredPredictor(OUTPUTS, alpha=0.01, **options).fit(X, Y, sample_weight)


def assert_same_fit(model, expected):
    assert_allclose(model.objective_, expected.objective_, rtol=1e-7)
    assert_allclose(model.coef_, expected.coef_, atol=1e-4)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-3)
    assert abs(model.n_iter_ - expected.n_iter_) <= 2  # So the preconditioner is the same too.


@pytest.mark.parametrize(
    "options",
    [{}, {"geometry": "kl"}, {"fit_intercept": False}, {"surrogate": "crf"}],
    ids=str,
)
def test_same_model_as_in_memory(da, options):
    X, Y = examples(OUTPUTS)
    lazy = da.from_array(X, chunks=((100, 0, 1, 199), 2)), da.from_array(Y, chunks=(70, 3))
    assert_same_fit(fit(*lazy, **options), fit(X, Y, **options))


@pytest.mark.parametrize("in_memory", [False, True])
def test_weights_and_sparse_partitions(da, rng, in_memory):
    X, Y = examples(OUTPUTS)
    X *= rng.uniform(size=X.shape) < 0.5
    weights = rng.integers(0, 4, 300) * (np.arange(300) >= 100)
    meta = sparse.csr_matrix((0, 0))
    lazy = da.from_array(X, chunks=(100, -1)).map_blocks(sparse.csr_matrix, meta=meta)
    others = (Y, weights) if in_memory else (da.from_array(a, chunks=80) for a in (Y, weights))
    assert_same_fit(fit(lazy, *others), fit(X, Y, weights))


@pytest.mark.parametrize("on_outside", ["drop", "project", "keep"])
def test_rows_outside_the_set(da, on_outside):
    X, Y = examples(OUTPUTS)
    Y[:3] = [0, 1, 0, 0, 0, 0, 0]
    lazy = da.from_array(X, chunks=((3, 97, 200), -1))
    assert_same_fit(fit(lazy, Y, on_outside=on_outside), fit(X, Y, on_outside=on_outside))


def test_unknown_chunk_sizes(da):
    X, Y = examples(OUTPUTS)
    lazy_X, lazy_Y = (da.from_array(array, chunks=(100, -1)) for array in (X, Y))
    chosen, lazy_chosen = X[:, 0] > 4, lazy_X[:, 0] > 4
    assert_same_fit(fit(lazy_X[lazy_chosen], lazy_Y[lazy_chosen]), fit(X[chosen], Y[chosen]))


def test_errors_name_the_row_of_the_whole_array(da):
    X, Y = examples(OUTPUTS)
    lazy, weights = da.from_array(X, chunks=100), np.ones(300)
    weights[130], Y[250] = -1, 1
    with pytest.raises(pp.InputError, match="row 130: sample_weight"):
        fit(lazy, Y, da.from_array(weights))
    with pytest.raises(pp.OutsideSetError, match="row 250: Y lies outside"):
        fit(lazy, Y)
    with pytest.raises(pp.OutsideSetError, match="every row"):
        fit(lazy, np.ones_like(Y), on_outside="drop")
    with pytest.raises(pp.OutsideSetError, match="the mean of Y"):
        fit(lazy, np.ones_like(Y), on_outside="keep")
    with pytest.raises(pp.InputError, match="Y has shape"):
        fit(lazy, da.from_array(Y[1:]))


def test_what_is_not_supported_is_refused_and_not_gathered(da):
    X, Y = examples(OUTPUTS)
    lazy = da.from_array(X, chunks=100)
    for options in ({"kernel": "rbf"}, {"surrogate": "hinge"}, {"surrogate": "perceptron"}):
        with pytest.raises(pp.InputError, match="not supported with Dask"):
            fit(lazy, Y, **options)
    with pytest.raises(pp.InputError, match="sets is not supported with Dask"):
        pp.StructuredPredictor(OUTPUTS).fit(lazy, Y, sets=[OUTPUTS] * 300)
    with pytest.raises(pp.InputError, match="Y is a Dask Array"):
        fit(X, da.from_array(Y))


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (pp.MulticlassClassifier(), lambda Y: np.array(list("abcdefgh"))[Y.sum(axis=1)]),
        (pp.OrdinalClassifier(project_on="cube"), lambda Y: Y.sum(axis=1)),
        (pp.MultilabelClassifier(max_labels="auto"), lambda Y: Y),
        (pp.MultilabelClassifier(target_loss="f1"), lambda Y: Y[:, 1:4]),
        (pp.LabelRanker(), lambda Y: Y[:, 1:4] + [0.1, 0.2, 0.3]),
    ],
)
def test_estimators_on_labels(da, model, labels):
    X, Y = examples(OUTPUTS)
    y, lazy = labels(Y.astype(int)), da.from_array(X, chunks=(150, -1))
    expected = clone(model).set_params(alpha=0.1).fit(X, y)
    model = clone(expected).fit(lazy, da.from_array(y, chunks=70))
    assert_allclose(model.objective_, expected.objective_, rtol=1e-6)
    assert_array_equal(model.predict(lazy).compute(), expected.predict(X))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            local_directory=str(tmp_path_factory.mktemp("workers")),
            # Without a dashboard the scheduler still serves its health check.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **loopback,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


class StaysOnWorkers(np.ndarray):
    """Rows that fail the test if they are rebuilt in its own process."""

    def __reduce__(self):
        return rebuild, (np.asarray(self), os.getppid())


def rebuild(rows, client_process):
    assert os.getpid() != client_process
    return rows.view(StaysOnWorkers)


@pytest.fixture
def on_cluster(client, monkeypatch):
    from polyproj.training.partitions import LocalObjective, Partition

    for holder in (
        Partition,
        LocalObjective,
    ):  # The workers' copies of these classes are not patched.
        monkeypatch.setattr(holder, "__setstate__", lambda *_: pytest.fail("gathered"), False)
    dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")
    X, Y = examples(OUTPUTS)
    lazy_X, lazy_Y = (da.from_array(array, chunks=(50, -1)) for array in (X, Y))
    with dask.config.set(scheduler=client):
        yield lazy_X.map_blocks(np.ndarray.view, StaysOnWorkers, meta=X[:0]), lazy_Y


def test_on_a_cluster(on_cluster):
    X, Y = examples(OUTPUTS)
    model, expected = fit(*on_cluster), fit(X, Y)
    assert_same_fit(model, expected)
    assert_array_equal(model.predict(on_cluster[0]).compute(), expected.predict(X))
    Y[250] = 1
    with pytest.raises(pp.OutsideSetError, match="row 250"):
        fit(on_cluster[0], Y)


def test_on_a_cluster_that_loses_a_worker(client, on_cluster, monkeypatch):
    from polyproj.training.partitions import PartitionedObjective

    evaluate, calls = PartitionedObjective.value_and_gradient, itertools.count()

    def evaluate_and_lose_a_worker(problem, parameters):
        if next(calls) == 4:
            held = {worker: len(keys) for worker, keys in client.has_what().items()}
            busiest = max(held, key=held.get)
            assert held[busiest] >= 3
            nannies = client.cluster.workers.values()
            # Unlike retiring it, this hands none of its data to the other.
            client.sync(next(each for each in nannies if each.worker_address == busiest).close)
        return evaluate(problem, parameters)

    monkeypatch.setattr(PartitionedObjective, "value_and_gradient", evaluate_and_lose_a_worker)
    model = fit(*on_cluster)
    assert len(client.nthreads()) == 1
    assert_same_fit(model, fit(*examples(OUTPUTS)))

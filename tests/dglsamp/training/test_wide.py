"""Wide sparse features: nothing holds a number for each node and feature."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import dglsamp
from dglsamp import DglsampError
from dglsamp.comparison.estimators import RunningErrors, bias_and_variance
from dglsamp.comparison.trial import trial
from dglsamp.features.raw import RawFeatures
from dglsamp.features.scaled import Features
from dglsamp.features.scaling import Scaler
from dglsamp.graph.host_draw import HostDraw
from dglsamp.interop.in_memory import topology_of
from dglsamp.methods import METHODS
from dglsamp.methods.defaults import configure
from dglsamp.runtime.transfer import CPU
from dglsamp.store import machine
from dglsamp.store.format.features import FeatureBlock
from dglsamp.training.setup import Setup
from tests import graphs

NODES, WORDS = 2000, 50_000
DENSE_BYTES = 4 * NODES * WORDS


def bag(nodes, width):
    columns = np.random.default_rng(0).integers(width // 10, size=(nodes, 10)) + np.arange(10) * (width // 10)
    return sp.csr_array(
        (np.ones(columns.size, np.float32), columns.ravel(), np.arange(nodes + 1) * 10), (nodes, width)
    )


def stored(path, nodes, width):
    """Words beside an amount and a category."""
    src, dst = graphs.communities(nodes).edges()
    rng = np.random.default_rng(1)
    table = {"id": np.arange(nodes), "label": np.arange(nodes) % 4, "spend": rng.normal(500, 90, nodes)}
    dglsamp.ingest(
        output=path,
        edges=pa.table({"src": src.numpy(), "dst": dst.numpy()}),
        nodes=pa.table(table | {"city": np.resize(["Bern", "Lima", "Oslo"], nodes)}),
        features=bag(nodes, width),
        feature_columns=["spend", "city"],
        parts=4,
    )
    return dglsamp.open(path)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("wide") / "g", NODES, WORDS)


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **(keywords or {}))
        self.size = max(self.size, getattr(result, "nbytes", 0))
        return result


@pytest.fixture
def frugally(tmp_path, monkeypatch):
    """Runs a function with every table in the cache, and checks what NumPy, torch and the cache held."""
    monkeypatch.setenv("DGLSAMP_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("dglsamp.runtime.cache.IN_MEMORY_BYTES", 0)

    def run(function):
        with LargestTensor() as largest:  # this run also imports and compiles, which tracing would count
            function()
        tracemalloc.start()
        try:
            result = function()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        cached = sum(path.stat().st_size for path in (tmp_path / "cache").rglob("*"))
        assert peak < DENSE_BYTES / 6 and max(largest.size, cached) < DENSE_BYTES / 50
        return result

    return run


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *((method, {}) for method in METHODS),
        ("sage", dict(aggregator="pool", scale="standard")),
        ("sage", dict(aggregator="gat")),
        ("sage", dict(unsupervised=True, fanouts=[2, 2], batch_size=1000)),
        ("cluster", dict(precompute=True, root=True, inductive=True)),
        ("vrgcn", dict(precompute=False, norm="mean")),
        ("asgcn", dict(layers=1, attention=True)),
    ],
    ids=str,
)
def test_training_and_predicting_grow_with_the_non_zeros(wide, tmp_path, frugally, method, options):
    def run():
        dglsamp.train(
            wide.store.path, method, tmp_path / "run", overwrite=True, epochs=1, hidden=4, **options
        )
        return dglsamp.predict(tmp_path / "run")

    assert len(frugally(run)) == NODES


def test_predicting_on_another_store_grows_with_the_non_zeros(wide, tmp_path, frugally):
    dglsamp.train(wide, "fastgcn", tmp_path / "run", epochs=1, hidden=4, walk_inputs=False)
    other = stored(tmp_path / "other", NODES + 4, WORDS)
    assert len(frugally(lambda: dglsamp.predict(tmp_path / "run", store=other))) == NODES + 4


def test_comparing_keeps_no_gradient_for_each_draw(wide, frugally):
    options = {"seconds": 600, "epochs": 1, "hidden": 4}
    assert frugally(lambda: trial(str(wide.store.path), "fastgcn", 1, "cpu", options))["draws"] == 64


def test_running_sums_give_the_same_bias_and_variance():
    rng, running = np.random.default_rng(0), RunningErrors()
    exact, errors = rng.normal(size=(9, 30)), rng.normal(0.5, 1, (9, 30))
    for value, error in zip(exact, errors):
        running.add(value + error, value)
    assert running.result() == pytest.approx(bias_and_variance(np.zeros(9), errors, (exact**2).sum(1)))


def test_a_loader_makes_only_its_batch_dense(wide, frugally):
    def batch():
        g, model = dglsamp.open(wide.store.path), dglsamp.nn.ASGCN(WORDS + 4, 4, hidden=4)
        sampler = dglsamp.ASGCNSampler([8], model, prefetch_node_feats=["feat"])
        return next(iter(dglsamp.DataLoader(g, torch.arange(8), sampler, batch_size=8)))

    nodes, _, blocks = frugally(batch)
    words = blocks[0].srcdata["feat"][:, -WORDS:]
    np.testing.assert_array_equal(words, bag(NODES, WORDS)[wide.ids(nodes)].toarray())


def test_a_dense_array_that_cannot_fit_is_refused(wide, monkeypatch):
    monkeypatch.setattr(machine, "total_memory", lambda swap=False: DENSE_BYTES // 2)
    g = dglsamp.open(wide.store.path)
    assert g.num_features == WORDS + 4
    for ask in (lambda: g.features, g.to_dgl, lambda: dglsamp.precompute(g)):
        with pytest.raises(DglsampError, match="As a dense array, 2,000 rows of 50,004 features need 0.4 GB"):
            ask()


def test_one_dense_block_is_read_in_place(learnable):
    setup = Setup(learnable, configure("sage", **{"scale": "none"}), CPU)
    mapped = learnable.store.feature_blocks[0].values
    assert setup.table.data is mapped and learnable.features is mapped and not mapped.flags.writeable


@pytest.mark.parametrize("estimator", ["ns", "cv", "cvd"])
@pytest.mark.parametrize("norm", ["gcn", "mean"])
def test_vrgcn_on_sparse_features_equals_the_dense_model_with_a_full_history(
    tmp_path, monkeypatch, estimator, norm
):
    g = stored(tmp_path / "g", 60, 5000)
    options = dict(precompute=False, estimator=estimator, norm=norm, dropout=0, input_dropout=0, hidden=4)
    options["plain"] = True

    def logits():
        setup = Setup(g, configure("vrgcn", **options), CPU)
        if not setup.table.stays_sparse:
            setup.model.history = [torch.from_numpy(setup.table.data.toarray())] * (estimator != "ns")
        blocks = setup.sampler.sample_layers(g, HostDraw(g.topology, 1), np.arange(20))
        return setup.table.stays_sparse, setup.model(blocks, setup.table.rows(blocks[0].inputs))

    stays_sparse, sparse = logits()
    monkeypatch.setattr(Features, "stays_sparse", False)
    assert stays_sparse
    torch.testing.assert_close(sparse, logits()[1])


@pytest.mark.parametrize("in_memory", [0, 10**9])
def test_the_precomputed_layer_stays_sparse_where_neighbours_share_dense_columns(monkeypatch, in_memory):
    monkeypatch.setattr("dglsamp.runtime.cache.IN_MEMORY_BYTES", in_memory)
    rng = np.random.default_rng(0)
    g = graphs.from_pairs(np.argwhere(np.triu(rng.random((100, 100)) < 0.3, 1)), 100)
    dense, words = rng.normal(size=(100, 80)).astype(np.float32), bag(100, 5000)
    raw, x = RawFeatures([FeatureBlock(dense), FeatureBlock(words)], 100), np.c_[dense, words.toarray()]
    table = Features(topology_of(g), raw, "shared columns", Scaler()).propagated(dglsamp.Norm(), True, True)
    expected = np.c_[x, graphs.propagation(graphs.adjacency(g), dglsamp.Norm()) @ x]
    np.testing.assert_allclose(table.toarray(), expected, atol=1e-5)

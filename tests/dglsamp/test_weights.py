"""Only the ratios of edge weights count."""

import pickle

import numpy as np
import pytest
import torch

import dglsamp
from dglsamp.methods import METHODS
from tests import graphs
from tests.dglsamp.samplers.test_contract import CASES, items_for


def in_unit(source, unit):
    g = source.clone()
    g.edata["weight"] = source.edata.get("weight", torch.ones(g.num_edges())) * unit
    return g


def rows_of(name, g):
    sampler = CASES[name].make(seed=0)
    return np.vstack([graphs.block_rows(block, 24) for block in sampler.sample(g, items_for(sampler, g))[2]])


@pytest.fixture(scope="module", params=[False, True], ids=["undirected", "directed"])
def units(request, tmp_path_factory):
    """One graph in several units, in memory and stored."""
    source, folder = graphs.uneven(weighted=True, directed=request.param), tmp_path_factory.mktemp("units")
    copies = [in_unit(source, unit) for unit in (1, 1e-3, 1e-36, 1e38)]
    return copies, [graphs.stored(g, folder / str(k), directed=request.param) for k, g in enumerate(copies)]


@pytest.mark.parametrize("name", CASES)
def test_the_unit_changes_no_block(units, name):
    for first, *others in units:
        for g in others:
            np.testing.assert_allclose(rows_of(name, g), rows_of(name, first), rtol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_equal_weights_give_the_blocks_of_no_weights(name):
    plain = graphs.uneven()
    for unit in (1, 1e-3):
        np.testing.assert_allclose(rows_of(name, in_unit(plain, unit)), rows_of(name, plain), rtol=2e-7)


@pytest.mark.parametrize("method", METHODS)
def test_the_unit_changes_no_prediction_even_on_another_store(tmp_path, method):
    source = graphs.communities(120, weighted=True)
    usual, small = (graphs.stored(in_unit(source, unit), tmp_path / str(unit)) for unit in (1, 2**-10))
    for name, g in (("usual", usual), ("small", small)):
        dglsamp.train(g, method=method, output=tmp_path / name, epochs=2, hidden=8, inductive=True)
    expected = dglsamp.predict(tmp_path / "usual").columns[2:-1]
    for run, store in (("small", small), ("usual", small)):
        np.testing.assert_allclose(
            dglsamp.predict(tmp_path / run, store=store).columns[2:-1], expected, atol=1e-5
        )


def test_a_self_loop_weighs_the_mean_of_its_nodes_edges():
    g = graphs.from_pairs([(1, 0), (2, 0), (3, 0), (0, 4)], 6, [10, 20, 0, 60], directed=True)
    rows = graphs.block_rows(dglsamp.FullSampler(1, norm="row").sample(g, [0, 5])[2][0], 6)
    np.testing.assert_allclose(rows, [[1 / 2, 1 / 6, 1 / 3, 0, 0, 0], [0, 0, 0, 0, 0, 1]], rtol=1e-6)


def test_unit_loops_survive_pickling_and_share_no_cached_table(tmp_path, monkeypatch):
    monkeypatch.setattr("dglsamp.runtime.cache.IN_MEMORY_BYTES", 0)
    source = graphs.uneven(weighted=True)
    g = graphs.stored(source, tmp_path / "g")
    a, unit = graphs.adjacency(source, g), pickle.loads(pickle.dumps(dglsamp.Graph(g.store, unit_loops=True)))
    for graph, loops in ((g, None), (unit, np.ones(24))):
        expected = graphs.propagation(a, dglsamp.Norm(), loops) @ g.features
        np.testing.assert_allclose(dglsamp.precompute(graph), expected, atol=1e-5)


def spread(source):
    """With weights from 1e-20 to 1e30, the same in both directions."""
    u, v = source.edges()
    powers = torch.rand(source.num_nodes(), source.num_nodes())[u.minimum(v), u.maximum(v)]
    source.edata["weight"] = 10 ** (50 * powers - 20)
    return source


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("directed", [False, True])
def test_weights_over_fifty_orders_give_modest_coefficients(name, directed):
    for seed in range(20):
        rows = rows_of(name, spread(graphs.uneven(seed=seed, directed=directed)))
        assert 0 <= rows.min() <= rows.max() < 1e3
        assert name != "ladies-paper" or np.allclose(rows[-24:].sum(1), 1)


@pytest.mark.parametrize(
    "options",
    [dict(method=method) for method in METHODS]
    + [dict(method="ladies", normalise=True), dict(method="sage", weighted_sampling=True)],
    ids=str,
)
def test_weights_over_fifty_orders_train(tmp_path, options):
    g = graphs.stored(spread(graphs.communities(400, noise=0.4)), tmp_path / "g")
    assert dglsamp.train(g, output=tmp_path / "run", epochs=25, hidden=16, **options)["val"] > 0.5


@pytest.mark.parametrize("options", [{}, dict(replace=True), dict(prob="weight", replace=True)], ids=str)
@pytest.mark.parametrize("prefetched", [None, ["weight"]])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_model_gives_the_same_on_a_store_and_on_its_copy(tmp_path, options, prefetched, workers):
    store, model = (
        graphs.stored(graphs.uneven(weighted=True), tmp_path / "g"),
        dglsamp.nn.GNN(5, 3, root=True),
    )
    copy, outputs = store.to_dgl(), []
    for g in (store, copy):
        sampler = dglsamp.SAGESampler([-1, 2], prefetch_edge_feats=prefetched, seed=0, **options)
        loader = graphs.dgl.dataloading.DataLoader(
            g, torch.arange(24), sampler, batch_size=24, num_workers=workers
        )
        ((inputs, _, blocks),) = loader
        outputs.append(model(blocks, copy.ndata["feat"][inputs]))
    torch.testing.assert_close(*outputs)
    assert torch.equal(blocks[1].edata["weight"], copy.edata["weight"][blocks[1].edata[graphs.dgl.EID]])


def test_edge_data_that_is_no_weight_stops_only_a_model_that_reads_it():
    g = graphs.uneven()
    g.edata["weight"] = torch.randn(g.num_edges(), 3)
    block = pickle.loads(pickle.dumps(dglsamp.SAGESampler([2]).sample(g, [0])[2][0]))
    assert block.edata["weight"].shape == (2, 3)
    with pytest.raises(dglsamp.DglsampError, match="one finite number"):
        dglsamp.nn.coefficients(block)


def gradient_of(outputs, weights):
    return torch.autograd.grad(outputs.sin().sum(), weights)[0]


LEARNERS = {
    "full": lambda: dglsamp.FullSampler(1, norm=dglsamp.Norm("gcn", 0.5, 0.25), seed=0),
    "sage": lambda: dglsamp.SAGESampler([2], seed=0),
    "sage-mask": lambda: dglsamp.SAGESampler([2], mask="mask", seed=0),
    "vrgcn": lambda: dglsamp.VRGCNSampler([2], norm="row", seed=0),
    "labor": lambda: dglsamp.LABORSampler([2], seed=0),
    "labor-unbiased": lambda: dglsamp.LABORSampler([2], normalise=False, seed=0),
    "fastgcn": lambda: dglsamp.FastGCNSampler([6], importance=False, seed=0),
    "cluster": lambda: dglsamp.ClusterSampler(1, diagonal=1, parts=np.arange(24) % 8),
    "saint": lambda: dglsamp.SAINTSampler(1, 4, seed=0),
}


@pytest.mark.parametrize("name", LEARNERS)
def test_learnt_weights_get_the_gradient_of_finite_differences(name):
    g, model = graphs.uneven(weighted=True, directed=True), dglsamp.nn.GNN(5, 3, layers=1)
    g.edata["mask"] = torch.rand(g.num_edges()) < 0.8

    def outputs(weights):
        g.edata["weight"] = weights
        inputs, _, blocks = LEARNERS[name]().sample_blocks(g, np.arange(5), None if name == "saint" else [3])
        return model(blocks, g.ndata["feat"][inputs])

    weights = g.edata["weight"].requires_grad_()
    gradient = gradient_of(outputs(weights), weights)
    with torch.no_grad():
        for step in 0.01 * torch.randn(5, len(weights)):
            change = (outputs(weights + step).sin() - outputs(weights - step).sin()).sum() / 2
            assert abs(change) > 1e-5 and float(change) == pytest.approx(
                float(gradient @ step), rel=0.01, abs=5e-6
            )


def test_a_full_history_gives_learnt_weights_the_exact_gradient():
    g, model = graphs.uneven(weighted=True), dglsamp.nn.VRGCN(5, 3, layers=1, estimator="cv")
    weights, gradients = g.edata["weight"].requires_grad_(), []
    for fanout in (-1, 1):  # the first pass fills the history
        inputs, _, blocks = dglsamp.VRGCNSampler([fanout]).sample(g, np.arange(24))
        gradients.append(gradient_of(model(blocks, g.ndata["feat"][inputs]), weights))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("aggregator", ["mean", "gcn", "pool", "lstm"])
def test_weights_put_on_a_block_learn(aggregator):
    g, model = graphs.uneven(), dglsamp.nn.GNN(5, 3, layers=1, hidden=4, aggregator=aggregator).eval()
    inputs, _, (block,) = dglsamp.SAGESampler([3]).sample(g, np.arange(5))

    def outputs(weights):
        block.edata["weight"] = weights
        return model([block], g.ndata["feat"][inputs])

    weights, step = (
        (torch.rand(block.num_edges()) + 0.2).requires_grad_(),
        1e-3 * torch.randn(block.num_edges()),
    )
    with torch.no_grad():
        change = (outputs(weights + step).sin() - outputs(weights - step).sin()).sum() / 2
    assert float(change) == pytest.approx(float(gradient_of(outputs(weights), weights) @ step), rel=0.02)


def test_a_loader_gives_learnt_weights_as_they_are_or_says_why_not():
    g = graphs.uneven(weighted=True)
    weights, sampler = g.edata["weight"].requires_grad_(), dglsamp.FullSampler(1)
    for _, nodes, (block,) in dglsamp.DataLoader(g, torch.arange(24), sampler, batch_size=2, num_workers=2):
        expected = graphs.propagation(graphs.adjacency(g), sampler.norm)[nodes]
        np.testing.assert_allclose(graphs.block_rows(block, 24), expected, rtol=1e-5)
        weights.data *= torch.rand(len(weights)) + 0.5
    for in_a_worker in (sampler, dglsamp.SAGESampler([2])):
        with pytest.raises(dglsamp.DglsampError, match="num_workers=0"):
            list(graphs.dgl.dataloading.DataLoader(g, torch.arange(24), in_a_worker, num_workers=1))


@pytest.mark.parametrize("window", [4, 1 << 18])
@pytest.mark.parametrize("made_for_inference", [False, True])
@pytest.mark.parametrize("sampler", [dglsamp.FullSampler(1), dglsamp.SAGESampler([-1])], ids=["full", "sage"])
def test_an_edit_through_numpy_reaches_the_next_batch(monkeypatch, window, made_for_inference, sampler):
    monkeypatch.setattr("dglsamp.interop.in_memory._WINDOW", window)
    with torch.inference_mode(made_for_inference):
        g = graphs.uneven(weighted=True)
    for edge in (40, 7, 25):
        g.edata["weight"].numpy()[edge] *= 9
        p, node = graphs.propagation(graphs.adjacency(g), sampler.norm), g.edges()[1][[edge]]
        np.testing.assert_allclose(
            graphs.block_rows(sampler.sample(g, node)[2][0], 24), p[node.tolist()], rtol=1e-5
        )
    g.edata["weight"].numpy()[50] *= 9
    expected = graphs.propagation(graphs.adjacency(g), dglsamp.Norm()) @ g.ndata["feat"].numpy()
    np.testing.assert_allclose(dglsamp.precompute(g), expected, atol=1e-5)

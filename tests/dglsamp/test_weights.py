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
    for first, *others in units[name.startswith("sage") :]:
        for g in others:
            np.testing.assert_allclose(rows_of(name, g), rows_of(name, first), rtol=1e-4)


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("sage")])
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
    expected = dglsamp.predict(tmp_path / "usual").columns[2:]
    for run, store in (("small", small), ("usual", small)):
        np.testing.assert_allclose(
            dglsamp.predict(tmp_path / run, store=store).columns[2:], expected, atol=1e-5
        )


def test_a_self_loop_weighs_the_mean_of_its_nodes_edges():
    g = graphs.from_pairs([(1, 0), (2, 0), (3, 0), (0, 4)], 6, [10, 20, 0, 60], directed=True)
    rows = graphs.block_rows(dglsamp.FullSampler(1, norm="row").sample(g, [0, 5])[2][0], 6)
    np.testing.assert_allclose(rows, [[1 / 2, 1 / 6, 1 / 3, 0, 0, 0], [0, 0, 0, 0, 0, 1]], rtol=1e-6)


def test_unit_loops_survive_pickling_and_share_no_cached_table(tmp_path, monkeypatch):
    monkeypatch.setattr("dglsamp.cache.IN_MEMORY_BYTES", 0)
    source = graphs.uneven(weighted=True)
    g = graphs.stored(source, tmp_path / "g")
    a, unit = graphs.adjacency(source, g), pickle.loads(pickle.dumps(dglsamp.Graph(g.store, unit_loops=True)))
    for graph, loops in ((g, None), (unit, np.ones(24))):
        expected = graphs.propagation(a, dglsamp.Norm(), loops) @ g.features
        np.testing.assert_allclose(dglsamp.precompute(graph), expected, atol=1e-5)

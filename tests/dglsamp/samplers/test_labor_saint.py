import numpy as np
import pytest

import dglsamp
from dglsamp import LABORSampler, SAINTSampler
from dglsamp.interop.backend import dgl
from dglsamp.methods import METHODS
from dglsamp.methods.defaults import configure
from tests import graphs


def test_labor_keeps_the_fanout_with_fewer_sources():
    g = dgl.to_simple(dgl.remove_self_loop(dgl.rand_graph(300, 12_000)))
    seeds = np.arange(60)

    def sizes(sampler):
        blocks = [sampler.sample(g, seeds)[2][0] for _ in range(150)]
        return [block.num_edges() / 60 for block in blocks], np.mean(
            [block.num_src_nodes() for block in blocks]
        )

    (fanouts, plain), (_, independent) = sizes(LABORSampler([5])), sizes(dglsamp.SAGESampler([5]))
    graphs.assert_mean_is(fanouts, 5)
    assert sizes(LABORSampler([5], rounds=-1))[1] < plain < 0.7 * independent


@pytest.mark.parametrize("rounds", [0, 1, -1])
def test_labor_has_the_variance_of_neighbour_sampling(rounds):
    """A row's inverse keep-chances sum to degree^2 / fanout; each is its weight times the degree."""
    g, sampler = graphs.uneven(), LABORSampler([3], rounds=rounds, normalise=False)
    degrees = g.in_degrees().numpy()
    weights = np.max([graphs.block_rows(sampler.sample(g, np.arange(24))[2][0], 24) for _ in range(300)], 0)
    np.testing.assert_allclose(weights.sum(1) * degrees, np.maximum(degrees**2 / 3, degrees), rtol=1e-4)


def test_labor_rescales_rows_by_default(pair):
    block = LABORSampler([2]).sample(pair[0], np.arange(24))[2][0]
    np.testing.assert_allclose(graphs.block_rows(block, 24).sum(1), block.in_degrees() > 0, rtol=1e-5)


@pytest.mark.parametrize("mode", ["node", "edge", "walk"])
def test_both_of_saints_normalisations_undo_its_bias(pair, mode):
    g, a = pair
    sampler = SAINTSampler(1, 12 if mode == "node" else 5, mode=mode, coverage=2500, seed=0)
    rows, loss_weights = [[] for _ in a], np.zeros((800, len(a)))
    for weights in loss_weights:
        _, nodes, (block,) = sampler.sample(g, [0])
        weights[nodes] = block.dstdata["loss_weight"]
        for node, row in zip(nodes, graphs.block_rows(block, len(a))):
            rows[node].append(row)
    graphs.assert_mean_is(loss_weights, 1, slack=0.02)
    for seen, expected in zip(rows, graphs.propagation(a, sampler.norm)):
        graphs.assert_mean_is(seen, expected, slack=0.02)


def test_saint_draws_edges_by_their_ends_inverse_degrees():
    g, sampler = graphs.from_pairs([(0, 1), (1, 2), (2, 3)], 4), SAINTSampler(1, 1, mode="edge")
    lower_ends = np.array([sampler.sample(g, [0])[1].min() for _ in range(1500)])
    graphs.assert_mean_is(lower_ends[:, None] == range(3), np.array([1.5, 1, 1.5]) / 4)


@pytest.mark.parametrize(("train", "budget"), [(0.6, 600), (0.05, 1200)])
def test_saints_budget_doubles_where_a_batch_would_hold_few_labels(tmp_path, monkeypatch, train, budget):
    monkeypatch.setattr("dglsamp.methods.builtin._SUBGRAPH_NODES", 600)
    g = graphs.stored(graphs.communities(2000, train=train), tmp_path / "g")
    assert METHODS["saint"].defaults(configure("saint", **{"mode": "node"}), g) == {"budget": budget}

import itertools
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import dglsamp
from dglsamp import DglsampError, SAGESampler
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.topology import Topology
from dglsamp.interop.backend import dgl
from tests import graphs


def sources(block):
    return block.srcdata[dgl.NID][block.edges()[0]]


def test_fanouts_list_the_input_layer_first():
    g = graphs.from_pairs(list(itertools.combinations(range(51), 2)), 51)
    lower, top = SAGESampler([25, 10]).sample(g, [0, 1, 2])[2]
    assert set(top.in_degrees().tolist()) == {10} and set(lower.in_degrees().tolist()) == {25}


def test_every_subset_of_neighbours_is_equally_likely():
    block = SAGESampler([2]).sample(graphs.star(5), [0] * 20_000)[2][0]
    drawn = sources(block).reshape(-1, 2).sort(1).values.numpy()
    subsets = np.array(list(itertools.combinations(range(1, 6), 2)))
    graphs.assert_mean_is((drawn[:, None] == subsets).all(2), 1 / 10)


@pytest.mark.parametrize("in_memory", [True, False])
@pytest.mark.parametrize("replace", [True, False])
def test_sampling_weights_give_their_frequencies(tmp_path, in_memory, replace):
    g = graphs.from_pairs([(1, 0), (2, 0), (3, 0)], 4, [0, 1, 3], directed=True)
    g = g if in_memory else graphs.stored(g, tmp_path / "g", parts=1, directed=True)
    block = SAGESampler([1], prob="weight", replace=replace).sample(g, [0] * 8000)[2][0]
    graphs.assert_mean_is(sources(block).numpy()[:, None] == [1, 2, 3], [0, 1 / 4, 3 / 4], slack=0)


def test_weighted_draws_without_replacement_are_successive():
    weights = [100, 3, 2, 1]
    g = graphs.from_pairs([(u, 4) for u in range(4)], 5, weights, directed=True)
    drawn = sources(SAGESampler([2], prob="weight").sample(g, [4] * 20_000)[2][0]).reshape(-1, 2).numpy()
    inclusion = np.zeros(4)
    for first, second in itertools.permutations(range(4), 2):
        inclusion[[first, second]] += weights[first] / 106 * weights[second] / (106 - weights[first])
    assert (drawn[:, 0] != drawn[:, 1]).all()
    graphs.assert_mean_is((drawn[:, :, None] == range(4)).any(1), inclusion, slack=1e-3)


def test_sampling_by_stored_weight_estimates_the_weighted_mean(tmp_path):
    source = graphs.uneven(weighted=True)
    g = graphs.stored(source, tmp_path / "g")
    hub = g.nodes_of([0])
    block = SAGESampler([3], prob="weight", replace=True).sample(g, hub.repeat(4000))[2][0]
    p = graphs.propagation(graphs.adjacency(source, g), dglsamp.Norm("mean"))
    graphs.assert_mean_is(graphs.block_rows(block, 24), p[hub[0]])


@pytest.mark.parametrize("bad", [-1.0, float("nan"), float("inf")])
def test_bad_sampling_weights_are_refused(bad):
    g = graphs.from_pairs([(1, 0), (2, 0)], 3, [1, bad], directed=True)
    with pytest.raises(DglsampError, match="finite and not negative"):
        SAGESampler([1], prob="weight").sample(g, [0])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    pairs=st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), min_size=1, max_size=40),
    seeds=st.lists(st.integers(0, 7), min_size=1, unique=True),
    fanout=st.sampled_from([-1, 0, 1, 3]),
    replace=st.booleans(),
    kind=st.sampled_from([None, "prob", "mask"]),
    idtype=st.sampled_from([torch.int32, torch.int64]),
)
def test_it_samples_what_dgl_samples_with_loops_and_repeats(pairs, seeds, fanout, replace, kind, idtype):
    g = graphs.from_pairs(pairs, 8, directed=True).astype(idtype)
    g.edata["number"] = torch.arange(len(pairs))
    g.edata["mask"] = g.edata["number"] % 3 > 0
    g.edata["prob"] = g.edata["mask"] * (1.0 + g.edata["number"])
    options, seeds = {"replace": replace} | ({kind: kind} if kind else {}), torch.tensor(seeds, dtype=idtype)
    ours = SAGESampler([fanout], **options).sample(g, seeds)[2][0]
    theirs = dgl.dataloading.NeighborSampler([fanout], fused=False, **options).sample(g, seeds)[2][0]
    assert ours.idtype == idtype and torch.equal(ours.in_degrees(), theirs.in_degrees())
    eids = ours.edata[dgl.EID]
    assert torch.equal(g.find_edges(eids)[0], sources(ours))
    assert torch.equal(g.find_edges(eids)[1], seeds[ours.edges()[1]])
    assert torch.equal(ours.edata["number"], eids.long()) and (not kind or ours.edata["mask"].all())
    assert torch.equal(ours.srcdata["feat"][:, 0], ours.srcdata[dgl.NID].float())
    if fanout == -1:
        assert Counter(eids.tolist()) == Counter(theirs.edata[dgl.EID].tolist())
    assert replace or len(eids.unique()) == len(eids)


def test_it_follows_a_graph_that_changes():
    g, sampler = graphs.star(2), SAGESampler([-1])
    assert sampler.sample(g, [1])[2][0].num_edges() == 1
    g.add_edges([2], [1])
    assert sampler.sample(g, [1])[2][0].num_edges() == 2


def test_prefetched_edge_data_is_the_stored_weight(tmp_path):
    source = graphs.uneven(weighted=True)
    g = graphs.stored(source, tmp_path / "g")
    sampler = SAGESampler([-1], prefetch_edge_feats=["weight"])
    for loader in (dgl.dataloading.DataLoader, dglsamp.DataLoader):
        ((_, _, (block,)),) = loader(g, torch.arange(24), sampler, batch_size=24)
        a, (u, v) = graphs.adjacency(source, g), block.edges()
        np.testing.assert_allclose(block.edata["weight"], a[v, u])
        np.testing.assert_allclose(
            graphs.block_rows(block, 24), graphs.propagation(a, sampler.norm), rtol=1e-5
        )


@pytest.mark.parametrize(
    "options",
    [
        dict(edge_dir="out"),
        dict(prob="a", mask="b"),
        dict(fanouts=[]),
        dict(fanouts=[-2]),
    ],
)
def test_what_is_not_supported_raises(options):
    with pytest.raises(DglsampError):
        SAGESampler(**{"fanouts": [2]} | options)


def test_fanouts_of_several_relations_are_refused_on_meeting_a_plain_graph():
    sampler, g = SAGESampler([{"buys": 2, "likes": 2}]), graphs.star(3)
    with pytest.raises(DglsampError, match="has 2 types"):
        dglsamp.DataLoader(g, [0], sampler)
    with pytest.raises(DglsampError, match="has 2 types"):
        sampler.sample(g, [0])


def test_offsets_past_two_to_the_31(tmp_path):
    far = 2**31 + 5
    indices = np.memmap(tmp_path / "sparse", np.int32, "w+", shape=far + 2)
    indices[far:] = [0, 2]
    block = HostDraw(Topology(np.array([0, far, far + 2, far + 2]), indices)).neighbours(
        np.array([1]), 2, dglsamp.Norm("mean")
    )
    assert block.positions.tolist() == [far, far + 1] and block.src[block.columns].tolist() == [0, 2]


def test_sharing_a_batch_among_threads_changes_nothing(pair, monkeypatch):
    monkeypatch.setattr("dglsamp.graph.host_draw._EDGES_PER_THREAD", 1)
    picks = [
        HostDraw(pair[0].topology, 7, threads=threads).pick_uniform(np.arange(24), 2, loops=True)
        for threads in (1, 5)
    ]
    for name in ("offsets", "positions", "columns"):
        assert np.array_equal(*(getattr(block, name) for block in picks))

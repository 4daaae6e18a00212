"""A batch that excludes edges is the batch of the graph without them."""

from functools import partial

import numpy as np
import pytest
import torch

import dglsamp
from dglsamp import DglsampError, ops
from dglsamp.interop.backend import dgl
from tests import graphs
from tests.dglsamp.samplers.test_contract import BY_NODE, CASES

MAKERS = {name: CASES[name].make for name in BY_NODE} | {
    "sage-prob": partial(dglsamp.SAGESampler, [2, 3], prob="weight"),
    "labor-prob": partial(dglsamp.LABORSampler, [2, 3], prob="weight"),
    "cluster": partial(dglsamp.ClusterSampler, 2, parts=np.arange(24) % 10),
}


def matrices(sampler, g, excluded=None):
    for block in sampler.sample_blocks(g, torch.arange(10, dtype=g.idtype), excluded)[2]:
        yield graphs.block_rows(block, 24)
        if exact := block.extras.get("exact"):
            yield ops.exact_aggregate(exact, torch.eye(24)).numpy()
        if proposal := block.extras.get("proposal"):
            yield proposal.mass


def assert_no_trace(make, g, source, excluded):
    rest = dgl.remove_edges(source, excluded.unique())
    for seed in range(3):
        both = matrices(make(seed=seed), g, excluded), matrices(make(seed=seed), rest)
        for ours, expected in zip(*both, strict=True):
            np.testing.assert_allclose(ours, expected, rtol=1e-4, atol=1e-30)


@pytest.mark.parametrize("name", MAKERS)
def test_excluding_edges_equals_removing_them(pair, name):
    source = pair[0].to_dgl()
    if "prob" not in name or "weight" in source.edata:
        excluded = torch.cat([torch.randint(source.num_edges(), (15,)), source.in_edges(5, "eid")])
        for g in (pair[0], source):
            assert_no_trace(MAKERS[name], g, source, excluded)


@pytest.mark.parametrize("name", MAKERS)
def test_a_heavy_edge_leaves_no_trace_among_self_loops_and_shuffled_ids(name):
    g = graphs.uneven(weighted=True)
    g = dgl.add_edges(g, [0, 3], [0, 3], {"weight": torch.ones(2)})
    g.edata["weight"][2] = 1e18
    assert_no_trace(MAKERS[name], g, g, torch.tensor([2, 7, g.num_edges() - 1]))


def test_a_positives_row_keeps_its_fanout_and_sums_to_one():
    g = graphs.from_pairs([(leaf, 0) for leaf in range(1, 5)], 5, [1, 2, 3, 4], directed=True)
    for sampler in (dglsamp.SAGESampler([3]), dglsamp.FullSampler(1, norm="mean")):
        block = sampler.sample(g, [0], torch.tensor([3]))[2][0]
        np.testing.assert_allclose(graphs.block_rows(block, 5), [[0, 1 / 6, 2 / 6, 3 / 6, 0]], rtol=1e-6)


def test_ids_of_no_edge_are_ignored_as_in_dgl(pair):
    for g in (pair[0], pair[0].to_dgl()):
        block = dglsamp.SAGESampler([-1]).sample(g, np.arange(24), torch.tensor([0, -1, 10**6]))[2][0]
        assert sorted(block.edata[dgl.EID].tolist()) == list(range(1, g.num_edges()))


def test_saint_refuses_since_its_counts_would_hold_them(pair):
    with pytest.raises(DglsampError, match="remove the edges"):
        dglsamp.SAINTSampler(1, 4).sample_blocks(pair[0], [0], [0])

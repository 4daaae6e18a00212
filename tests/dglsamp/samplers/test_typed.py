"""Typed blocks, held against DGL's own sampler on heterographs."""

from collections import Counter

import numpy as np
import pytest
import torch

import dglsamp
from dglsamp import DglsampError, SAGESampler
from dglsamp.interop.backend import dgl
from tests.dglsamp.samplers.test_drop_in import both_loaders

COUNTS = {"user": 30, "item": 20, "tag": 5, "loner": 3}
RELATIONS = {
    ("user", "follows", "user"): 90,
    ("user", "buys", "item"): 120,
    ("item", "bought", "user"): 120,
    ("tag", "marks", "item"): 25,  # nothing leads into a tag
    ("tag", "marks", "user"): 10,  # a name may serve twice
    ("item", "returns", "user"): 0,
}
SEEDS = {"user": torch.tensor([7, 2, 29, 11]), "item": torch.tensor([19, 0]), "loner": torch.tensor([1])}


def heterograph(idtype=torch.int64):
    ends = {
        (source, name, target): (
            torch.randint(COUNTS[source], (size,)),
            torch.randint(COUNTS[target], (size,)),
        )
        for (source, name, target), size in RELATIONS.items()
    }
    g = dgl.heterograph(ends, COUNTS).astype(idtype)
    for ntype in g.ntypes:
        g.nodes[ntype].data["feat"] = torch.randn(g.num_nodes(ntype), 4)
    for etype in g.canonical_etypes:
        g.edges[etype].data["number"] = torch.arange(g.num_edges(etype))
    return g


def edges_of(block):
    """By relation, the sorted (source, destination, edge id), in the graph's own ids."""
    found = {}
    for etype in block.canonical_etypes:
        sources, targets = block.edges(etype=etype)
        columns = (
            block.srcnodes[etype[0]].data[dgl.NID][sources.long()],
            block.dstnodes[etype[2]].data[dgl.NID][targets.long()],
            block.edges[etype].data[dgl.EID],
        )
        found[etype] = sorted(zip(*(column.tolist() for column in columns)))
    return found


def as_lists(ids):
    return {name: values.tolist() for name, values in ids.items()}


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
def test_blocks_are_dgls_at_full_fanout(idtype):
    g, seeds = heterograph(idtype), {name: ids.to(idtype) for name, ids in SEEDS.items()}
    ours = SAGESampler([-1, -1]).sample(g, seeds)
    theirs = dgl.dataloading.NeighborSampler([-1, -1], fused=False).sample(g, seeds)
    assert as_lists(ours[1]) == as_lists(theirs[1])
    assert {name: sorted(ids) for name, ids in as_lists(ours[0]).items()} == {
        name: sorted(ids) for name, ids in as_lists(theirs[0]).items()
    }
    for block, expected in zip(ours[2], theirs[2]):
        assert edges_of(block) == edges_of(expected) and block.idtype == idtype
        assert (block.srctypes, block.dsttypes) == (expected.srctypes, expected.dsttypes)
        for ntype in g.ntypes:
            src, dst = block.srcnodes[ntype].data, block.dstnodes[ntype].data
            assert torch.equal(src[dgl.NID][: len(dst[dgl.NID])], dst[dgl.NID])
            assert torch.equal(src["feat"], g.nodes[ntype].data["feat"][src[dgl.NID].long()])
        for etype in g.canonical_etypes:
            assert block.edges[etype].data["number"].tolist() == block.edges[etype].data[dgl.EID].tolist()


@both_loaders
def test_a_program_with_heterographconv_runs_after_changing_the_samplers_name(loader):
    g = heterograph()
    layer = dgl.nn.HeteroGraphConv({etype: dgl.nn.SAGEConv(4, 4, "mean") for etype in g.canonical_etypes})

    def outputs(kind):
        sampler, found = kind([-1], prefetch_node_feats={name: ["feat"] for name in g.ntypes}), {}
        seeds = {"user": torch.arange(30), "item": torch.arange(20)}
        for _, output_nodes, blocks in loader(g, seeds, sampler, batch_size=16, shuffle=True):
            h = layer(blocks[0], blocks[0].srcdata["feat"])
            sum(rows.sum() for rows in h.values()).backward()
            for name, ids in output_nodes.items():
                found |= {(name, node): row for node, row in zip(ids.tolist(), h.get(name, ()))}
        assert len(found) == 50
        return torch.stack([found[key] for key in sorted(found)])

    torch.testing.assert_close(outputs(SAGESampler), outputs(dgl.dataloading.NeighborSampler))


@pytest.mark.parametrize("replace", [False, True])
def test_each_relation_has_its_own_fanout_and_its_edges_are_equally_likely(replace):
    g = heterograph()
    fanouts = dict.fromkeys(g.canonical_etypes, 0) | {
        ("item", "bought", "user"): 2,
        ("user", "follows", "user"): -1,
    }
    sampler, seen = SAGESampler([fanouts], replace=replace, seed=0), Counter()
    user = int((g.in_degrees(etype="bought") * g.in_degrees(etype="follows")).argmax())
    for _ in range(400):
        edges = edges_of(sampler.sample(g, {"user": [user]})[2][0])
        sizes = {etype[1]: len(found) for etype, found in edges.items() if found}
        assert sizes == {"bought": 2, "follows": g.in_degrees(user, "follows")}
        seen.update(eid for *_, eid in edges["item", "bought", "user"])
    assert sorted(seen) == sorted(g.in_edges(user, "eid", "bought").tolist())
    expected = 800 / len(seen)
    assert max(abs(count - expected) for count in seen.values()) < 4 * expected**0.5


def test_only_the_relations_that_have_the_mask_follow_it():
    g = heterograph()
    g.edges["bought"].data["mask"] = torch.rand(120) < 0.5
    ours, theirs = (
        edges_of(kind([200], mask="mask").sample(g, {"user": torch.arange(30)})[2][0])
        for kind in (SAGESampler, dgl.dataloading.NeighborSampler)
    )
    assert ours == theirs and 0 < len(ours["item", "bought", "user"]) < 120


@both_loaders
def test_edge_prediction_hides_a_batchs_edges_and_their_reverses(loader):
    g = heterograph()
    reverses = {"buys": "bought", "bought": "buys"}
    batches = []
    for inner in (SAGESampler([-1, -1]), dgl.dataloading.NeighborSampler([-1, -1], fused=False)):
        sampler = dgl.dataloading.as_edge_prediction_sampler(inner, "reverse_types", reverse_etypes=reverses)
        ((_, _, blocks),) = loader(g, {"buys": torch.arange(10, 50)}, sampler, batch_size=40)
        batches.append(list(map(edges_of, blocks)))
    assert batches[0] == batches[1]
    kept = {eid for *_, eid in batches[0][0]["item", "bought", "user"]}
    assert kept and not kept & set(range(10, 50))


def test_a_cluster_is_the_subgraph_that_dgl_induces():
    g, sampler = heterograph(), dglsamp.ClusterSampler(2, parts=3)
    held = Counter()
    for part in range(3):
        inputs, outputs, blocks = sampler.sample(g, [part])
        assert as_lists(inputs) == as_lists(outputs)
        held.update((name, node) for name, ids in outputs.items() for node in ids.tolist())
        induced = g.subgraph(outputs)
        for etype, edges in edges_of(blocks[1]).items():
            assert sorted(eid for *_, eid in edges) == sorted(induced.edges[etype].data[dgl.EID].tolist())
            assert all((u, v) == tuple(map(int, g.find_edges(eid, etype))) for u, v, eid in edges)
    assert len(held) == sum(held.values()) == g.num_nodes()


@pytest.mark.parametrize(
    ("fanout", "seeds", "message"),
    [
        (2, {"shop": [0]}, "no node type 'shop'"),
        (2, {"tag": [5]}, "tag 5 is out of range"),
        (2, np.arange(3), "name a node type"),
        ({"buys": 2}, SEEDS, "no number for the relation"),
        ({"marks": 2}, SEEDS, "'marks' names no single relation"),
    ],
)
def test_mistakes_are_named(fanout, seeds, message):
    with pytest.raises(DglsampError, match=message):
        SAGESampler([fanout]).sample(heterograph(), seeds)

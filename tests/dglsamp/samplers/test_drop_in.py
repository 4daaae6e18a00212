"""What a program written for DGL's samplers and loader may count on."""

import numpy as np
import pytest
import torch

import dglsamp
from dglsamp import DglsampError, LABORSampler, SAGESampler
from dglsamp.interop.backend import dgl
from tests import graphs
from tests.dglsamp.samplers.test_contract import CASES, ONE_A_METHOD

both_loaders = pytest.mark.parametrize("loader", [dgl.dataloading.DataLoader, dglsamp.DataLoader])


@both_loaders
@pytest.mark.parametrize("dtype", [torch.uint8, torch.bool])
def test_a_mask_is_not_taken_for_nodes(loader, dtype):
    g = graphs.uneven()
    with pytest.raises(DglsampError, match="For a mask"):
        list(loader(g, g.ndata["train_mask"].to(dtype), SAGESampler([2])))


def test_bytes_still_serve_as_partitions_and_as_an_edge_mask():
    g = graphs.star(3)
    g.edata["mask"] = (g.edges()[0] == 2).to(torch.uint8)
    assert SAGESampler([3], mask="mask").sample(g, [0])[0].tolist() == [0, 2]
    assert dglsamp.ClusterSampler(1, parts=np.uint8([0, 1, 1, 0])).sample(g, [1])[1].tolist() == [1, 2]


@pytest.mark.parametrize("kind", [SAGESampler, LABORSampler, dglsamp.VRGCNSampler])
def test_fanouts_can_change(kind):
    sampler, g = kind([1]), graphs.star(9)
    sampler.fanouts = [0, {"_E": 20}]
    assert [block.num_edges() >= 9 for block in sampler.sample(g, [0])[2]] == [False, True]
    sampler.fanouts[0] = -2
    with pytest.raises(DglsampError, match="fanouts"):
        sampler.sample(g, [0])


@both_loaders
@pytest.mark.parametrize("kind", [SAGESampler, LABORSampler])
@pytest.mark.parametrize("workers", [0, 2])
def test_dgls_seed_fixes_the_batches(loader, kind, workers):
    g = graphs.uneven()

    def epochs(seed):
        dgl.seed(seed)
        batches = loader(g, torch.arange(24), kind([2]), batch_size=12, num_workers=workers)
        return [list(map(graphs.fingerprint, batches)) for _ in range(2)]

    first = epochs(1)
    assert first[0] != first[1] and first == epochs(1) != epochs(2)


def test_dgls_seed_replays_a_sampler_in_use_and_torchs_governs_a_store(learnable):
    def batch(seed, g, sampler=None):
        seed(3)
        return graphs.fingerprint((sampler or SAGESampler([2])).sample(g, np.arange(24)))

    g, sampler = graphs.uneven(), SAGESampler([2])
    assert batch(dgl.seed, g, sampler) == batch(dgl.seed, g, sampler) != batch(int, g, sampler)
    assert batch(torch.manual_seed, learnable) == batch(torch.manual_seed, learnable) != batch(int, learnable)


class Views:
    def __init__(self, *samplers):
        self.samplers = samplers

    def sample(self, g, nodes):
        return [sampler.sample(g, nodes) for sampler in self.samplers]


@both_loaders
def test_views_of_one_batch_differ_unless_their_seeds_are_equal(learnable, loader):
    unseeded, seeded = SAGESampler([2]), SAGESampler([2], seed=1)
    views = Views(unseeded, unseeded, SAGESampler([2]), seeded, seeded, SAGESampler([2], seed=1))
    (batch,) = loader(learnable, torch.arange(50), views, batch_size=50)
    prints = list(map(graphs.fingerprint, batch))
    assert len(set(prints)) == 5 and prints[3] == prints[5]


def test_unseeded_loaders_draw_differently_under_ddp(learnable, monkeypatch):
    monkeypatch.setattr("torch.distributed.is_initialized", lambda: True)
    monkeypatch.setattr("dglsamp.runtime.ranks.Ranks.current", dglsamp.runtime.ranks.Ranks)
    options = dict(batch_size=50, shuffle=True, use_ddp=True)
    (first,), (second,) = (
        dglsamp.DataLoader(learnable, np.arange(50), SAGESampler([2]), **options) for _ in "ab"
    )
    assert torch.equal(first[1], second[1]) and graphs.fingerprint(first) != graphs.fingerprint(second)


@both_loaders
def test_a_named_type_keeps_its_names(loader):
    g = dgl.heterograph({("user", "follows", "user"): graphs.uneven().edges()})
    g.ndata["feat"] = torch.randn(g.num_nodes(), 3)
    layer, seen = dgl.nn.HeteroGraphConv({"follows": dgl.nn.SAGEConv(3, 2, "mean")}), []
    for kind in (SAGESampler, dgl.dataloading.NeighborSampler):
        sampler = kind([{"follows": -1}], prefetch_node_feats={"user": ["feat"]}, fused=False)
        ((_, outputs, (block,)),) = loader(g, {"user": torch.arange(5)}, sampler, batch_size=5)
        assert block.canonical_etypes == g.canonical_etypes and outputs["user"].tolist() == [0, 1, 2, 3, 4]
        seen.append(layer(block, {"user": block.srcnodes["user"].data["feat"]}))
    torch.testing.assert_close(*seen)
    with pytest.raises(DglsampError, match="no node type 'item'"):
        SAGESampler([2]).sample(g, {"item": [0]})


@pytest.mark.parametrize("name", ONE_A_METHOD)
@pytest.mark.parametrize("formats", ["coo", "csr", "csc"])
def test_a_graph_may_allow_only_one_format(name, formats):
    g = graphs.uneven(weighted=True)
    limited = g.formats(formats)
    rows = [
        graphs.block_rows(CASES[name].make(seed=0).sample(graph, [0, 1])[2][0], 24) for graph in (g, limited)
    ]
    assert rows[1].any() and sum(limited.formats().values(), []) == [formats]
    assert name != "full" or np.allclose(*rows)


def test_the_loader_takes_what_dgls_workers_take(learnable):
    loader = dglsamp.DataLoader(learnable, [0, 1], SAGESampler([2]), num_workers=2, worker_init_fn=print)
    with loader.enable_cpu_affinity():
        assert len(list(loader)) == 2


def test_labor_takes_dgls_arguments_in_dgls_order():
    g = graphs.uneven()
    g.edata["number"] = torch.arange(g.num_edges())
    sampler = LABORSampler([2], "in", None, 1, False, 1, ["feat"], ["label"], ["number"], seed=0)
    ((_, _, (block,)),) = dglsamp.DataLoader(g, np.arange(24), sampler, batch_size=24, seed=0)
    assert sampler.rounds == 1 and torch.equal(block.edata["number"], block.edata[dgl.EID])
    x = block.srcdata["feat"]
    torch.testing.assert_close(
        dgl.ops.u_mul_e_mean(block, x, block.edata["edge_weights"]),
        dgl.ops.u_mul_e_sum(block, x, dglsamp.nn.coefficients(block)),
    )


@pytest.mark.parametrize("rounds", [0, 2])
def test_labor_by_prob_estimates_the_mean_under_it(rounds):
    g = graphs.uneven(weighted=True)
    g.edata["weight"][::5] = 0
    expected = graphs.propagation(graphs.adjacency(g), dglsamp.Norm("mean"))
    g.edata["p"] = g.edata.pop("weight")
    sampler = LABORSampler([3], prob="p", importance_sampling=rounds, normalise=False)
    rows = np.array([graphs.block_rows(sampler.sample(g, np.arange(24))[2][0], 24) for _ in range(500)])
    graphs.assert_mean_is(rows, expected)
    hub, degree = expected[0][expected[0] > 0], np.count_nonzero(expected[0])
    chances = hub / rows[:, 0].max(0)[expected[0] > 0]
    assert (hub**2 * (1 / chances - 1)).sum() == pytest.approx(1 / 3 - 1 / degree, rel=1e-4)  # the variance
    assert rounds or np.allclose(chances / hub, chances[0] / hub[0], rtol=1e-4)


def hubs_neighbours(block):
    return graphs.block_rows(block, 201)[0] > 0


@pytest.mark.parametrize("shared", [False, True])
def test_labors_layers_can_share_their_numbers(shared):
    blocks = LABORSampler([20, 20], layer_dependency=shared).sample(graphs.star(200), [0])[2]
    assert np.array_equal(*map(hubs_neighbours, blocks)) == shared


@both_loaders
def test_labors_numbers_can_drift_over_batches(loader):
    sampler = LABORSampler([20], batch_dependency=16)
    batches = loader(graphs.star(200), torch.zeros(320, dtype=torch.int64), sampler)
    kept = np.array([hubs_neighbours(blocks[0]) for _, _, blocks in batches])
    shared_after = {lag: (kept[lag:] & kept[:-lag]).sum() / kept[lag:].sum() for lag in (1, 32)}
    assert shared_after[1] > 0.85 and shared_after[32] < 0.16
    graphs.assert_mean_is(kept[8::32].sum(1), 20)


@pytest.mark.parametrize("name", ONE_A_METHOD)
def test_all_of_it_runs_under_inference_mode(name):
    def outputs():
        g, sampler = graphs.uneven(weighted=True), CASES[name].make()
        sampler.seed = 0
        ((inputs, _, blocks),) = dgl.dataloading.DataLoader(g, torch.arange(3), sampler, batch_size=3)
        return model(blocks, g.ndata["feat"][inputs])

    model = dglsamp.nn.GNN(5, 3)
    with torch.inference_mode():
        inferred = outputs()
    torch.testing.assert_close(inferred, outputs())

"""What every sampler promises."""

import pickle
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch

import dglsamp
from dglsamp import DglsampError, ops
from dglsamp.interop.backend import dgl
from dglsamp.methods import METHODS
from dglsamp.samplers.base import SubgraphSampler
from tests import graphs


@dataclass
class Case:
    make: partial
    unbiased: bool = True


def case(kind, *args, unbiased=True, **options):
    return Case(partial(kind, *args, **options), unbiased)


def learnt_sampler(**options):
    model = dglsamp.nn.ASGCN(5, 3)
    model.score_weight.data = torch.tensor([1.0, -1, 0.5, 0, 0.3])
    return dglsamp.ASGCNSampler([6, 6], model, **options)


CASES = {
    "sage": case(dglsamp.SAGESampler, [2, 3]),
    "sage-replace": case(dglsamp.SAGESampler, [2, 3], replace=True),
    "fastgcn": case(dglsamp.FastGCNSampler, [6, 6]),
    "fastgcn-global": case(dglsamp.FastGCNSampler, [6, 6], restricted=False),
    "fastgcn-uniform": case(dglsamp.FastGCNSampler, [6, 6], importance=False),
    "fastgcn-global-uniform": case(dglsamp.FastGCNSampler, [6, 6], importance=False, restricted=False),
    "vrgcn": case(dglsamp.VRGCNSampler, [1, 2]),
    "vrgcn-mean": case(dglsamp.VRGCNSampler, [1, 2], norm=dglsamp.Norm("mean")),
    "asgcn": case(learnt_sampler),
    "asgcn-fixed": case(dglsamp.ASGCNSampler, [6, 6], norm=dglsamp.Norm(identity=1)),
    "cluster": case(dglsamp.ClusterSampler, 2, parts=4, unbiased=False),
    "full": case(dglsamp.FullSampler, 2),
    # A smaller lower layer gives rare weights so large that a few hundred draws misjudge their spread.
    "ladies": case(dglsamp.LADIESSampler, [13, 8]),
    "ladies-paper": case(dglsamp.LADIESSampler, [6, 6], normalise=True, unbiased=False),
    "labor": case(dglsamp.LABORSampler, [2, 3], unbiased=False),
    "labor-unbiased": case(dglsamp.LABORSampler, [2, 3], normalise=False),
    "labor-star": case(dglsamp.LABORSampler, [2, 3], rounds=-1, normalise=False),
    "saint": case(dglsamp.SAINTSampler, 2, 4, unbiased=False),
}
ONE_A_METHOD = list(METHODS)
BY_NODE = [name for name in CASES if name not in ("cluster", "saint")]
ON_DEVICE = [name for name in CASES if CASES[name].make().runs_on_device]
FEATURES = dict(prefetch_node_feats=["feat"], prefetch_labels=["label"])


def items_for(sampler, g):
    return torch.arange(4 if isinstance(sampler, SubgraphSampler) else g.num_nodes())


def test_every_method_has_a_case():
    assert set(METHODS) <= set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_blocks_follow_dgl_conventions_and_hold_real_edges(pair, name):
    g, a = pair
    sampler = CASES[name].make()
    assert isinstance(sampler, dgl.dataloading.BlockSampler)
    inputs, outputs, blocks = sampler.sample(g, items_for(sampler, g)[:3])
    assert torch.equal(inputs, blocks[0].srcdata[dgl.NID])
    assert torch.equal(outputs, blocks[-1].dstdata[dgl.NID])
    assert torch.equal(blocks[0].dstdata[dgl.NID], blocks[1].srcdata[dgl.NID])
    for block in blocks:
        src, dst = block.srcdata[dgl.NID], block.dstdata[dgl.NID]
        assert block.is_block and torch.equal(src[: len(dst)], dst) and len(src.unique()) == len(src)
        u, v = src[block.edges()[0]], dst[block.edges()[1]]
        real = block.edata[dgl.EID] >= 0
        assert torch.equal(real, u != v) and (a[v[real], u[real]] > 0).all()
        assert [ends.tolist() for ends in g.find_edges(block.edata[dgl.EID][real])] == [
            u[real].tolist(),
            v[real].tolist(),
        ]


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].unbiased])
def test_each_block_is_an_unbiased_estimate_of_its_rows(pair, name):
    g, a = pair
    sampler = CASES[name].make(seed=1)
    p, seeds = graphs.propagation(a, sampler.norm), g.nodes_of([0, 3, 7, 23])
    top, lower = [], []
    for _ in range(700):
        blocks = sampler.sample(g, seeds)[2]
        top.append(graphs.block_rows(blocks[1], len(a)))
        lower.append(graphs.block_rows(blocks[0], len(a))[: len(seeds)])
    for rows in (top, lower):
        graphs.assert_mean_is(rows, p[seeds])
        graphs.assert_mean_is(np.sum(rows, 2), p[seeds].sum(1))  # far sharper for a wrong overall factor


@pytest.mark.parametrize("name", [name for name in ON_DEVICE if CASES[name].unbiased])
def test_each_block_from_a_device_is_an_unbiased_estimate_of_its_rows(pair, name):
    (g, a), sampler = pair, CASES[name].make()
    p, seeds = graphs.propagation(a, sampler.norm), g.nodes_of([0, 3, 7, 23]).numpy()
    for layer in zip(*graphs.sampled_on_device(sampler, g, [seeds] * 700)):
        rows = [graphs.dense_rows(block, len(a))[: len(seeds)] for block in layer]
        graphs.assert_mean_is(rows, p[seeds])
        graphs.assert_mean_is(np.sum(rows, 2), p[seeds].sum(1))


@pytest.mark.parametrize("name", ON_DEVICE)
def test_a_devices_blocks_follow_the_conventions_and_hold_real_edges(pair, name):
    (g, a), sampler = pair, CASES[name].make()
    items = [np.array(own, np.int64) for own in ([3, 3, 1] if name in BY_NODE else [3, 1], [], [0, 1, 2])]
    for own, (lower, top) in zip(items, graphs.sampled_on_device(sampler, g, items)):
        assert torch.equal(lower.dst, top.src) and (name not in BY_NODE or top.dst.tolist() == own.tolist())
        assert len(own) or len(lower) == len(lower.columns) == 0
        for block in (lower, top):
            src, dst = block.src.cpu(), block.dst.cpu()
            assert torch.equal(src[: len(dst)], dst) and len(src.unique()) == len(src) - len(dst) + len(
                dst.unique()
            )
            u, v = src[block.columns.cpu()].numpy(), dst[block.rows().cpu()].numpy()
            assert (a[v, u] > 0)[u != v].all() and (sampler.norm.loops or (u != v).all())


@pytest.mark.parametrize("name", BY_NODE)
def test_repeated_seeds_give_aligned_rows_whatever_their_type(pair, name):
    g, _ = pair
    narrow, wide = (
        CASES[name].make(seed=3).sample(g, torch.tensor([8, 8, 3], dtype=t))
        for t in (torch.int32, torch.int64)
    )
    assert wide[1].tolist() == wide[0][:3].tolist() == [8, 8, 3]
    assert graphs.fingerprint(narrow) == graphs.fingerprint(wide)


@pytest.mark.parametrize("name", ONE_A_METHOD)
def test_bad_items_raise(pair, name):
    for items in [[-1], [0.5], [[1, 2]]] + [[10**6]] * (name != "saint"):
        with pytest.raises(DglsampError, match="out of range|flat list of integers"):
            CASES[name].make().sample(pair[0], torch.tensor(items))


@pytest.mark.parametrize("name", CASES)
def test_no_items_give_empty_blocks(pair, name):
    inputs, outputs, blocks = CASES[name].make().sample(pair[0], torch.empty(0, dtype=torch.int64))
    assert len(inputs) == len(outputs) == sum(block.num_edges() for block in blocks) == 0


@pytest.mark.parametrize("name", ONE_A_METHOD)
@pytest.mark.parametrize("loader", [dgl.dataloading.DataLoader, dglsamp.DataLoader])
@pytest.mark.parametrize("in_memory", [False, True])
def test_stock_layers_train_on_lazy_features(tmp_path, name, loader, in_memory):
    source = graphs.uneven()
    g = source if in_memory else graphs.stored(source, tmp_path / "g")
    own = (lambda nodes: nodes) if in_memory else g.ids
    sampler = CASES[name].make(**FEATURES)
    first, second = dgl.nn.SAGEConv(5, 4, "mean"), dgl.nn.GraphConv(4, 3, "none", allow_zero_in_degree=True)
    for inputs, outputs, blocks in loader(g, items_for(sampler, g), sampler, batch_size=2):
        x, labels = blocks[0].srcdata["feat"], blocks[1].dstdata["label"]
        assert torch.equal(x, source.ndata["feat"][own(inputs)])
        assert torch.equal(labels, source.ndata["label"][own(outputs)])
        logits = second(blocks[1], first(blocks[0], x), edge_weight=blocks[1].edata.get("weight"))
        torch.nn.functional.cross_entropy(logits, labels).backward()
    assert first.fc_self.weight.grad.isfinite().all() and first.fc_self.weight.grad.any()


def two_epochs(loader):
    return [sorted(map(graphs.fingerprint, loader)) for _ in range(2)]


@pytest.mark.parametrize("name", [name for name in ONE_A_METHOD if name not in ("full", "cluster")])
def test_a_seed_fixes_the_batches_for_any_workers_and_epochs_differ(tmp_path, name):
    g = graphs.stored(graphs.uneven(), tmp_path / "g")
    dglsamp.precompute(g)  # a threaded kernel has run before the fork

    def epochs(loader, seed=5, **options):
        sampler = CASES[name].make(seed=seed)
        return two_epochs(loader(g, items_for(sampler, g), sampler, batch_size=3, **options))

    alone = epochs(dgl.dataloading.DataLoader)
    assert alone[0] != alone[1] and alone != epochs(dgl.dataloading.DataLoader, seed=6)
    assert alone == epochs(dgl.dataloading.DataLoader, num_workers=2)
    assert alone == epochs(dgl.dataloading.DataLoader, num_workers=1, persistent_workers=True)
    threaded = epochs(dglsamp.DataLoader, num_workers=1, ddp_seed=2, shuffle=True)
    assert threaded[0] != threaded[1] and threaded == epochs(
        dglsamp.DataLoader, num_workers=3, ddp_seed=2, shuffle=True
    )


def test_spawned_workers_give_the_same_batches(tmp_path):
    g = graphs.stored(graphs.uneven(), tmp_path / "g")

    def epochs(**options):
        return two_epochs(
            dgl.dataloading.DataLoader(g, g.split("train"), learnt_sampler(seed=5), batch_size=3, **options)
        )

    assert epochs() == epochs(num_workers=1, multiprocessing_context="spawn", persistent_workers=True)


@pytest.mark.parametrize("name", ONE_A_METHOD)
def test_a_sampler_and_its_store_pickle(pair, name):
    g, sampler = pair[0], CASES[name].make()
    copy_of_g, copy = pickle.loads(pickle.dumps(g)), pickle.loads(pickle.dumps(sampler))
    assert len(pickle.dumps(g)) < 1000
    assert graphs.fingerprint(copy.sample(copy_of_g, [1, 2])) == graphs.fingerprint(sampler.sample(g, [1, 2]))


@pytest.mark.parametrize("name", BY_NODE)
def test_excluded_edges_and_their_reverses_are_in_no_block(pair, name):
    g, _ = pair
    sampler = dgl.dataloading.as_edge_prediction_sampler(
        CASES[name].make(),
        exclude="reverse_id",
        reverse_eids=g.reverse_eids(),
        negative_sampler=dgl.dataloading.negative_sampler.Uniform(2),
    )
    seen = 0
    for _, positive, _, blocks in dgl.dataloading.DataLoader(
        g, torch.arange(g.num_edges()), sampler, batch_size=8
    ):
        u, v = (positive.ndata[dgl.NID][ends].numpy() for ends in positive.edges())
        for block in blocks:
            whole = np.zeros((g.num_nodes(),) * 2)
            whole[block.dstdata[dgl.NID]] = graphs.block_rows(block, len(whole))
            if exact := block.extras.get("exact"):
                whole[exact.dst] += ops.exact_aggregate(exact, torch.eye(len(whole))).numpy()
            assert not whole[u, v].any() and not whole[v, u].any()
            seen += block.num_edges()
    assert seen


@pytest.mark.parametrize("name", [name for name in BY_NODE if name != "asgcn"])
def test_a_node_reads_its_in_edges_only(tmp_path, name):
    source = graphs.from_pairs([(0, 1), (1, 2)], 3, directed=True)
    sampler = CASES[name].make(seed=0)
    for g, order in (
        (source, np.arange(3)),
        (s := graphs.stored(source, tmp_path / "g", directed=True), s.nodes_of([0, 1, 2])),
    ):
        total = sum(graphs.block_rows(sampler.sample(g, order)[2][-1], 3)[:, order] for _ in range(20))
        np.fill_diagonal(total, 0)
        assert np.argwhere(total).tolist() == [[1, 0], [2, 1]]


def test_a_self_loop_in_the_input_counts_once(tmp_path):
    source = dgl.add_edges(graphs.from_pairs([(0, 1), (1, 2)], 3), [1], [1])
    by_hand = [[1 / 2, 6**-0.5, 0], [6**-0.5, 1 / 3, 6**-0.5], [0, 6**-0.5, 1 / 2]]
    store = graphs.stored(source, tmp_path / "g", parts=1)
    for g, order in ((source, np.arange(3)), (store, store.nodes_of([0, 1, 2]))):
        block = dglsamp.FullSampler(1).sample(g, order)[2][0]
        np.testing.assert_allclose(graphs.block_rows(block, 3)[:, order], by_hand, rtol=1e-6)


@pytest.mark.parametrize("name", [name for name in ONE_A_METHOD if name not in ("sage", "cluster", "full")])
def test_a_method_for_one_relation_says_why_it_refuses_a_typed_graph(name):
    typed = dgl.heterograph({("user", "buys", "item"): ([0], [0])})
    with pytest.raises(DglsampError, match="cannot sample a graph with types.* since it"):
        CASES[name].make().sample(typed, [0])


@pytest.mark.parametrize("name", ONE_A_METHOD)
def test_a_stores_blocks_hold_their_coefficients_as_weights(pair, name):
    g, block = pair[0], CASES[name].make().sample(pair[0], [0, 1])[2][0]
    if name == "sage" and g.store.weights is None:
        assert "weight" not in block.edata
    else:
        assert torch.equal(block.edata["weight"], dglsamp.nn.coefficients(block))

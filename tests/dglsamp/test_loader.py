import multiprocessing

import numpy as np
import psutil
import pytest
import torch

import dglsamp
from dglsamp import DataLoader, DglsampError, SAGESampler
from dglsamp.interop.backend import dgl
from tests import graphs


@pytest.mark.parametrize("drop_last", [False, True])
def test_it_yields_what_dgls_loader_yields(learnable, drop_last):
    sampler = SAGESampler([-1, -1], prefetch_node_feats=["feat"], prefetch_labels=["label", "train_mask"])
    ours, theirs = (
        loader(learnable, learnable.split("val"), sampler, batch_size=64, drop_last=drop_last)
        for loader in (DataLoader, dgl.dataloading.DataLoader)
    )
    assert len(ours) == len(theirs) == 3 - drop_last
    for mine, other in zip(ours, theirs, strict=True):
        assert graphs.fingerprint(mine) == graphs.fingerprint(other)
        assert torch.equal(mine[2][0].srcdata["feat"], other[2][0].srcdata["feat"])
        assert torch.equal(mine[2][1].dstdata["label"], other[2][1].dstdata["label"])
        assert not mine[2][1].dstdata["train_mask"].any()


def test_batches_depend_on_the_seed_and_the_epoch_alone(learnable):
    def loader(seed):
        return DataLoader(
            learnable, learnable.split("val"), SAGESampler([2]), batch_size=50, shuffle=True, seed=seed
        )

    used, fresh = loader(1), loader(1)
    next(iter(used))  # an abandoned epoch
    fresh.set_epoch(1)
    second = list(map(graphs.fingerprint, used))
    assert second == list(map(graphs.fingerprint, fresh)) != list(map(graphs.fingerprint, loader(1)))
    assert list(map(graphs.fingerprint, loader(1))) != list(map(graphs.fingerprint, loader(2)))


def test_it_runs_dgls_own_sampler():
    g = graphs.uneven()
    sampler = dgl.dataloading.NeighborSampler([2], prefetch_node_feats=["feat"], fused=False)
    for inputs, _, blocks in DataLoader(g, torch.arange(24), sampler, batch_size=5):
        assert torch.equal(blocks[0].srcdata["feat"], g.ndata["feat"][inputs])


def test_errors_reach_the_caller(learnable):
    with pytest.raises(DglsampError, match="node 600 is out of range"):
        list(DataLoader(learnable, [1, 2, 600], SAGESampler([2])))
    with pytest.raises(DglsampError, match="no node data 'colour'"):
        list(DataLoader(learnable, [1], SAGESampler([2], prefetch_node_feats=["colour"])))
    with pytest.raises(DglsampError, match="does not support gpu_cache"):
        DataLoader(learnable, [1], SAGESampler([2]), gpu_cache={})


@pytest.mark.parametrize("loader", [DataLoader, dgl.dataloading.DataLoader])
def test_negative_pairs_on_a_store_are_no_edges(pair, loader):
    g, a = pair
    negatives = dgl.dataloading.negative_sampler.GlobalUniform(3)
    sampler = dgl.dataloading.as_edge_prediction_sampler(SAGESampler([2]), negative_sampler=negatives)
    for _, positive, negative, blocks in loader(g, torch.arange(20), sampler, batch_size=10):
        nodes = blocks[-1].dstdata[dgl.NID]
        assert torch.equal(nodes, positive.ndata[dgl.NID]) and negative.num_edges() == 30
        (u, v), (x, y) = ([nodes[ends] for ends in pairs.edges()] for pairs in (positive, negative))
        assert a[v, u].all() and not a[y, x].any() and (x != y).all()


def test_ids_and_nodes_are_inverse(learnable):
    nodes = learnable.nodes_of([5, 599, 5])
    assert learnable.ids(nodes).tolist() == [5, 599, 5]
    with pytest.raises(DglsampError, match="no node with the id 600"):
        learnable.nodes_of([600])
    assert torch.equal(learnable.nodes_of(torch.tensor([5, 599, 5])), nodes)
    assert torch.equal(learnable.nodes_of(5), nodes[:1])
    with pytest.raises(DglsampError, match="ids are of type int64"):
        learnable.nodes_of(["ann"])


def test_a_path_in_place_of_a_graph_says_what_to_use(learnable):
    with pytest.raises(DglsampError, match="dglsamp.open"):
        DataLoader(str(learnable.store.path), [1], SAGESampler([2]))


def test_a_store_used_as_a_dglgraph_says_what_to_use(learnable):
    with pytest.raises(AttributeError, match="to_dgl"):
        list(DataLoader(learnable, [1], dgl.dataloading.NeighborSampler([2])))
    assert not hasattr(learnable, "ndata") and not hasattr(learnable, "colour")


@pytest.mark.parametrize("name", ["VRGCNSampler", "FastGCNSampler", "LADIESSampler"])
def test_a_norm_may_be_given_by_name(learnable, name):
    assert getattr(dglsamp, name)([2], norm="mean").norm == dglsamp.Norm("mean")
    assert torch.equal(
        dglsamp.precompute(learnable, "row"), dglsamp.precompute(learnable, dglsamp.Norm("row"))
    )


@pytest.mark.skipif(not psutil.LINUX, reason="reads Linux's count of anonymous memory")
def test_workers_keep_no_copy_of_the_store(tmp_path):
    """A worker's libraries vary in size, so a store with 80 MB of features is held against one with almost none."""

    def sizes_by_epoch(width):
        source = graphs.labelled(
            graphs.star(20_000), np.ones((20_001, width), np.float32), np.arange(20_001) % 2
        )
        g, sizes = graphs.stored(source, tmp_path / str(width)), []
        sampler, others = (
            SAGESampler([5], prefetch_node_feats=["feat"]),
            set(multiprocessing.active_children()),
        )
        sampler.sample(g, [0])
        # A worker forked from this process would be charged for pages of its heap.
        options = dict(num_workers=2, persistent_workers=True, multiprocessing_context="forkserver")
        loader = dgl.dataloading.DataLoader(g, torch.arange(20_001), sampler, batch_size=500, **options)
        for _ in range(4):
            assert sum(len(blocks[0].srcdata["feat"]) for _, _, blocks in loader) > 20_000
            workers = set(multiprocessing.active_children()) - others
            sizes.append(max(psutil.Process(worker.pid).memory_full_info().uss for worker in workers))
        return sizes

    narrow, wide = sizes_by_epoch(1), sizes_by_epoch(1000)
    assert wide[-1] - wide[0] < 15e6 and wide[-1] - narrow[-1] < 40e6


def test_a_copy_in_memory_has_the_same_edges_and_data(pair):
    g, a = pair
    copy = g.to_dgl()
    assert np.array_equal(graphs.adjacency(copy), a) and np.array_equal(copy.ndata["feat"], g.features)
    assert torch.equal(copy.ndata["val_mask"].nonzero()[:, 0], g.split("val"))

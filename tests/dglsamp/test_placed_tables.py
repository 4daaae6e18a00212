"""Tables that lie on a device, in part or whole, give the rows that the host's give."""

import contextlib
import copy
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.testing import assert_close

import dglsamp
from dglsamp import DglsampError, ops
from dglsamp.graph.block import Block
from dglsamp.inference.layerwise import Inference
from dglsamp.interop.backend import dgl
from dglsamp.methods.defaults import configure
from dglsamp.ops.hot_table import HotTable
from dglsamp.ops.sparse_rows import EntryBound, select_rows
from dglsamp.ops.table import Table
from dglsamp.runtime import transfer
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.shards import Shards
from dglsamp.runtime.transfer import CPU
from dglsamp.training.setup import Setup
from tests import graphs

META = torch.device("meta")  # it holds no values, so anything that reads back from it fails
RNG = np.random.default_rng(0)
UNEVEN = (RNG.normal(size=(40, 30)) * (RNG.random((40, 30)) < RNG.random((40, 1)) ** 3)).astype(np.float32)


@pytest.fixture(scope="module")
def source():
    return graphs.communities(400, weighted=True)


@pytest.fixture(scope="module")
def g(source, tmp_path_factory):
    return graphs.stored(source, tmp_path_factory.mktemp("placed") / "g")


def set_free_memory(monkeypatch, size):
    monkeypatch.setattr("dglsamp.ops.table.free_bytes", lambda device: size)


def test_the_bound_is_the_entries_of_the_longest_rows():
    bound, lengths = EntryBound(sp.csr_array(UNEVEN).indptr), np.sort((UNEVEN != 0).sum(1))[::-1]
    assert [bound(count) for count in range(41)] == [lengths[:count].sum() for count in range(41)]
    assert bound(50) == 50 * lengths[0]


@pytest.mark.parametrize("count", [0, 1, 7, 40])
@pytest.mark.parametrize("spare", [0, 3, 500])
def test_spare_entries_change_no_row_and_no_gradient(count, spare):
    csr, ids = sp.csr_array(UNEVEN), np.random.default_rng(count).permutation(40)[:count]
    matrix = Block(torch.tensor(csr.indptr).long(), torch.tensor(csr.indices), torch.tensor(csr.data), 30)
    entries, expected = csr[ids].nnz + spare * (count > 0), torch.tensor(UNEVEN[ids])
    rows = select_rows(matrix, torch.tensor(ids), entries)
    assert len(rows.columns) == rows.offsets[-1] == entries and torch.equal(ops.dense(rows), expected)
    weight = torch.randn(30, 4, requires_grad=True)
    ops.linear(rows, weight).square().sum().backward()
    assert_close(weight.grad, 2 * expected.T @ expected @ weight.detach(), atol=1e-3, rtol=1e-4)
    if count and not spare:
        with pytest.raises(RuntimeError, match="once each"):
            select_rows(matrix, torch.tensor(ids), entries - 1)


def test_sparse_rows_are_selected_without_reading_back():
    table = Table(sp.csr_array(UNEVEN), META, True, True)
    block = Block(*(torch.empty(size, dtype=torch.int64, device=META) for size in (4, 9)), None, 10, src=[])
    for ids in (np.arange(10), torch.arange(10, device=META)):
        for h in (table.rows(ids), ops.dropout(table.rows(ids), 0.5)):
            assert ops.dense(ops.own_rows(block, h)).shape == (3, 30)
    assert len(table.rows(np.arange(10)).load().columns) == np.count_nonzero(UNEVEN[:10])


def test_halves_stay_halves_on_the_device():
    table = Table(UNEVEN.astype(np.float16), META)
    assert table.tensor.is_meta and table.tensor.dtype == torch.float16
    assert table.rows(np.arange(3)).load().dtype == torch.float32


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("hot", [[5], range(0, 40, 3), range(40)])
def test_hot_rows_and_host_rows_make_the_whole_table(dtype, hot):
    data, ids = UNEVEN.astype(dtype), np.array([39, 5, 0, 5, 8, 3])
    expected, table = torch.tensor(data[ids]).float(), HotTable(data, CPU, np.array(hot))
    data[list(hot)] = np.nan  # the host's copy of a hot row is not read
    assert all(
        torch.equal(ops.dense(rows), expected) for rows in table.rows_by_step([ids, torch.tensor(ids)])
    )
    assert table.rows(ids[:0]).shape == (0, 30)


@pytest.mark.parametrize("features_on", ["auto", "host"])
def test_the_most_read_rows_are_the_hot_ones(tmp_path, monkeypatch, features_on):
    source = graphs.uneven(60, directed=True)
    g = graphs.stored(source, tmp_path / "g", directed=True)
    set_free_memory(monkeypatch, 10.5 * 5 * 4 / 0.4)
    table = Setup(g, configure("sage", scale="none", features_on=features_on), CPU).table
    reads = (graphs.adjacency(source, g) > 0).sum(0)
    hot = (table.tensor[:, None] == table.hot).all(2).any(1).numpy()
    assert hot.sum() == 10 and reads[hot].min() >= reads[~hot].max() and reads[hot].max() > reads.min()


@pytest.mark.parametrize("features_on", ["host", "device", "shards"])
def test_a_run_resumes_and_predicts_with_its_features_elsewhere(g, tmp_path, features_on):
    place = dict(features_on=features_on, sample_on="device")
    dglsamp.train(g, "sage", tmp_path / "whole", epochs=2)
    dglsamp.train(g, "sage", tmp_path / "moved", epochs=1)
    dglsamp.train(g, "sage", tmp_path / "moved", epochs=2, resume=True, **place)
    ours, expected = dglsamp.predict(tmp_path / "moved", **place), dglsamp.predict(tmp_path / "whole")
    np.testing.assert_allclose(np.array(ours.columns[2:-1]), np.array(expected.columns[2:-1]), atol=1e-5)


@pytest.mark.parametrize("option", ["features_on", "sample_on"])
def test_what_cannot_fit_the_device_is_refused(g, monkeypatch, option):
    set_free_memory(monkeypatch, 10_000)
    with pytest.raises(DglsampError, match=f"room for .* use --{option.replace('_', '-')} auto"):
        Setup(g, configure("sage", **{option: "device"}), CPU)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("sage", dict(layers=3)),
        ("sage", dict(aggregator="gcn", hidden=2)),
        ("sage", dict(aggregator="pool", l2_norm=True)),
        ("sage", dict(aggregator="lstm", hidden=4)),
        ("sage", dict(aggregator="gat", layers=3)),
        ("vrgcn", {}),
        ("asgcn", dict(attention=True, skip=True, precompute=False, layers=3)),
        ("cluster", dict(root=True, precompute=True, residual=True, layers=3)),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("sample_on", "free"),
    [("device", np.inf), ("device", 1e9), ("device", 8e4), ("host", 1e9), ("host", 2e3)],
)
def test_inference_gives_the_same_wherever_it_lies(g, monkeypatch, method, options, sample_on, free):
    setup = Setup(g, configure(method, **options), CPU)
    model = setup.model.eval()
    sampler = dglsamp.FullSampler(model.depth - model.blockless, norm=model.norm)
    inputs, _, blocks = sampler.sample(g, np.arange(400))
    expected = model(
        blocks, setup.table.rows(inputs.numpy()), setup.whole.context_of(np.arange(400))
    ).detach()
    set_free_memory(monkeypatch, free)
    setup = Setup(g, configure(method, sample_on=sample_on, **options), CPU)
    for nodes in (np.arange(400), np.arange(400)[::-1].copy(), np.array([317, 2, 90])):
        inference = setup.evaluator.on(nodes)
        for _ in range(2):  # the second time with the blocks that it kept
            assert_close(inference.table(), expected[nodes], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("free", "kept"), [(1e9, True), (8e4, False)])
def test_blocks_are_kept_where_they_fit(g, monkeypatch, free, kept):
    set_free_memory(monkeypatch, free)
    setup, drawn = Setup(g, configure("sage", sample_on="device"), CPU), []
    inference = setup.evaluator.on(np.arange(400))
    inference.table()
    pick = setup.whole.draw.pick_uniform
    setup.whole.draw.pick_uniform = lambda *args, **kwargs: drawn.append(1) or pick(*args, **kwargs)
    inference.table()
    assert (not drawn) == kept


def test_a_hidden_layer_has_only_the_rows_that_are_needed(source, g, monkeypatch):
    shapes, nodes = [], np.arange(0, 400, 80)
    scratch = dglsamp.inference.layerwise.Scratch
    monkeypatch.setattr("dglsamp.inference.layerwise.CHUNK_EDGES", 300)
    monkeypatch.setattr("dglsamp.inference.layerwise.Scratch", lambda *s: shapes.append(s) or scratch(*s))
    setup = Setup(g, configure("sage", plain=True), CPU)
    Inference(setup.model, setup.whole, nodes).table()
    needed = np.count_nonzero((graphs.adjacency(source, g) + np.eye(400))[nodes].sum(0))
    assert {rows for rows, _ in shapes} == {needed}


@pytest.mark.parametrize(
    ("parts", "expected"),
    [([0, 9, 22, 28, 41, 60], [0, 22, 41, 60]), ([0, 60], [0, 20, 40, 60]), ([0, 2], [0, 0, 1, 2])],
)
def test_shards_are_whole_partitions_unless_those_are_too_few(parts, expected):
    assert Shards.of(np.array(parts), Ranks(0, 3)).bounds.tolist() == expected


@pytest.fixture
def streams(monkeypatch):
    made = []

    def stream(device):
        made.append(SimpleNamespace(synchronize=lambda: None))
        return made[-1]

    monkeypatch.setattr(transfer, "_idle_streams", {})
    monkeypatch.setattr(torch.cuda, "Stream", stream)
    for name in ("device", "stream"):
        monkeypatch.setattr(torch.cuda, name, contextlib.nullcontext)
    return made


def test_loader_threads_reuse_their_copy_streams(streams):
    together = threading.Barrier(2)

    def load():
        for _ in range(5):
            with transfer.copying(torch.device("cuda", 0)):
                together.wait(10)

    for _ in range(3):  # each epoch has new threads
        threads = [threading.Thread(target=load) for _ in range(2)]
        for action in (threading.Thread.start, threading.Thread.join):
            list(map(action, threads))
    assert len(streams) == 2


def test_the_loader_takes_the_callers_gpu(g, monkeypatch):
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    for given, index in (("cuda", 3), ("cuda:1", 1)):
        assert dglsamp.DataLoader(g, [0], dglsamp.SAGESampler([2]), device=given).device.index == index


def test_the_loader_copies_prefetched_features_ahead(source, monkeypatch):
    def lazily_moved(graph, device):
        moved = copy.copy(graph)
        moved._node_frames = [frame.to(device) for frame in graph._node_frames]
        moved._edge_frames = [frame.to(device) for frame in graph._edge_frames]
        return moved

    monkeypatch.setattr(dgl.DGLGraph, "to", lazily_moved)
    sampler = dglsamp.SAGESampler([2], prefetch_node_feats=["feat"])
    inputs, _, (block,) = next(iter(dglsamp.DataLoader(source, [0], sampler, device=META)))
    columns = block._node_frames[0]._columns
    assert inputs.is_meta and columns["feat"].storage.is_meta and columns["label"].storage.is_cpu

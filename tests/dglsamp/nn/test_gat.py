import numpy as np
import pytest
import scipy.sparse as sp
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from benchmarks.attention import Peer, peer_weights
from dglsamp import ops
from dglsamp.graph.block import Block
from dglsamp.interop.backend import dgl
from dglsamp.interop.blocks import as_block
from dglsamp.nn.gat import AttentionConv
from dglsamp.nn.layers import Projected
from dglsamp.ops.table import Table
from dglsamp.runtime.transfer import CPU
from tests.dglsamp.training.test_wide import LargestTensor

pytestmark = pytest.mark.usefixtures("path")
CLOSE = dict(atol=1e-4, rtol=1e-4, check_dtype=False)
WIDTHS = [1, 3, 8, 13, 16, 31, 32, 47, 64, 100]  # around the kernels' tiles


@pytest.fixture(params=["projects first", "aggregates first"])
def order(request, monkeypatch):
    first = request.param == "aggregates first"
    monkeypatch.setattr(AttentionConv, "aggregates_first", lambda _, b, h: first and not ops.is_sparse(h))


def random_block(sources=50, destinations=30, edges=150):
    """Row 0 is empty, the last row is long, and some edges repeat."""
    dst = torch.randint(1, destinations, (edges,))
    dst[: edges // 4] = destinations - 1
    pairs = torch.randint(sources, (edges,)), dst
    return dgl.create_block(pairs, num_src_nodes=sources, num_dst_nodes=destinations)


def attention(inputs, outputs, heads, root=True, average=False):
    layer = AttentionConv(inputs, outputs, root, True, heads, average)
    torch.nn.init.normal_(layer.bias)
    return layer


def by_dgl(layer, block, x):
    return torch.func.functional_call(Peer(layer), peer_weights(layer), (block, x))


def assert_same_with_gradients(ours, expected, leaves):
    assert_close(ours, expected, **CLOSE)
    grad = torch.randn_like(ours)
    assert_close(*(torch.autograd.grad(out, leaves, grad.to(out.dtype)) for out in (ours, expected)), **CLOSE)


@pytest.mark.usefixtures("order")
@pytest.mark.parametrize("seed", range(20))
def test_outputs_and_gradients_equal_gatconvs_on_random_shapes(seed):
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    inputs, width, heads = (
        WIDTHS[seed % 10],
        WIDTHS[(3 * seed + seed // 10) % 10],
        int(rng.choice([1, 2, 3, 4, 8])),
    )
    root, average = (bool(flag) for flag in rng.integers(2, size=2))
    layer = attention(inputs, width if average else heads * width, heads, root, average)
    destinations = int(rng.integers(2, 80))
    block = random_block(destinations + int(rng.integers(80)), destinations, int(rng.integers(1, 400)))
    x = torch.randn(block.num_src_nodes(), inputs, requires_grad=True)
    ours = layer(as_block(block).to(CPU), x).value()
    assert_same_with_gradients(ours, by_dgl(layer, block, x), [x, *layer.parameters()])


@pytest.mark.usefixtures("order")
@pytest.mark.parametrize("kind", ["float32", "float16", "sparse"])
def test_lazy_rows_act_as_the_gathered_ones(kind):
    table = (torch.randn(80, 70) * (torch.rand(80, 70) < 0.3)).half().float()
    data = sp.csr_array(table.numpy()) if kind == "sparse" else table.numpy().astype(kind)
    layer, block, ids = attention(70, 24, 4), random_block(), torch.randperm(80)[:50]
    ours = layer(as_block(block).to(CPU), Table(data).rows(ids)).value()
    assert_same_with_gradients(ours, by_dgl(layer, block, table[ids]), list(layer.parameters()))


@pytest.mark.usefixtures("order")
def test_a_weight_counts_as_so_many_parallel_edges():
    block, counts, layer = random_block(), torch.randint(3, (150,)), attention(9, 10, 4)
    counts[block.edges()[1] == 5] = 0
    block.edata["weight"], x = counts / 7, torch.randn(50, 9, requires_grad=True)
    pairs = tuple(ends.repeat_interleave(counts) for ends in block.edges())
    expected = by_dgl(layer, dgl.create_block(pairs, num_src_nodes=50, num_dst_nodes=30), x)
    assert_same_with_gradients(layer(as_block(block).to(CPU), x).value(), expected, [x, *layer.parameters()])


@pytest.mark.usefixtures("order")
def test_a_large_block_on_two_threads_equals_gatconv():
    layer, block = attention(40, 128, 4), random_block(2000, 900, 6000)
    x, threads = torch.randn(2000, 40, requires_grad=True), torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        ours = layer(as_block(block).to(CPU), x).value()
        assert_same_with_gradients(ours / 10, by_dgl(layer, block, x) / 10, [x, *layer.parameters()])
    finally:
        torch.set_num_threads(threads)


def test_messages_made_beforehand_give_the_same():
    layer, block, x = attention(9, 12, 3), as_block(random_block()).to(CPU), torch.randn(50, 9)
    projected = Projected(layer.message(x), layer.root_term(x))
    assert_close(layer(block, None, projected).value(), layer(block, x).value())


@pytest.mark.usefixtures("order")
@pytest.mark.parametrize("rows", [0, 3])
def test_without_edges_only_the_root_and_the_bias_remain(rows):
    block = Block(
        torch.zeros(rows + 1, dtype=torch.int64), torch.arange(0), torch.ones(0), rows, src=torch.arange(rows)
    )
    layer, x = attention(9, 8, 2), torch.randn(rows, 9, requires_grad=True)
    ours = layer(block, x).value()
    assert_close(ours, x @ layer.weight[:9] + layer.bias)
    ours.sum().backward()
    assert not layer.attention.grad.any() and not layer.weight.grad[9:].any()


@pytest.mark.parametrize("scale", [1, 1e2, 1e4, 1e30])
def test_the_softmax_holds_at_extreme_logits(scale):
    block = as_block(random_block()).to(CPU)
    # An edge without weight must not hide the others, however large its logit.
    block.weights = torch.rand(150) * (torch.rand(150) < 0.7)
    sent, own = ((scale * torch.randn(count, 3)).requires_grad_() for count in (50, 30))
    logits = F.leaky_relu(sent[block.columns] + own[block.rows()], 0.2).double()
    rows = zip(*(part.split(block.counts().tolist()) for part in (logits, block.weights[:, None].double())))
    expected = torch.cat([(z + w.log()).softmax(0) if w.any() else 0 * z for z, w in rows])
    ours = ops.edge_softmax(block, sent, own)
    if scale > 1e4:  # the reference loses the weights of equal logits to rounding, so only sums compare
        ours, expected = (ops.aggregate_heads(block, s.float(), torch.ones(50, 1)) for s in (ours, expected))
    assert_same_with_gradients(ours, expected, [sent, own])


@pytest.mark.usefixtures("order")
@pytest.mark.parametrize("kind", ["trained", "float16"])
def test_no_tensor_holds_a_row_per_edge(kind, monkeypatch):
    monkeypatch.setattr("dglsamp.ops.heads.CHUNK_NUMBERS", 1 << 15)
    layer, block = attention(64, 128, 2), as_block(random_block(edges=20_000)).to(CPU)
    x = torch.randn(50, 64, requires_grad=True)
    h = x if kind == "trained" else Table(x.detach().half()).rows(np.arange(50))
    with LargestTensor() as largest:
        layer(block, h).value().sum().backward()
    assert 0 < largest.size <= 20_000 * layer.heads * 8


def test_shapes_that_do_not_fit_are_refused():
    block, x = as_block(random_block()).to(CPU), torch.ones(50, 2)
    for wrong in (
        lambda: ops.edge_softmax(block, x[:49], x[:30]),
        lambda: ops.edge_softmax(block, x, x[:29]),
        lambda: ops.aggregate_heads(block, torch.ones(149, 2), x),
        lambda: ops.aggregate_heads(block, torch.ones(150, 2), torch.ones(50, 3, 4)),
    ):
        with pytest.raises(ValueError, match="the block"):
            wrong()

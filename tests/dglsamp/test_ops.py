import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.testing import assert_close

from dglsamp import ops
from dglsamp.interop.backend import dgl
from dglsamp.interop.blocks import as_block
from dglsamp.ops.table import Rows, Table
from dglsamp.runtime.transfer import CPU

pytestmark = pytest.mark.usefixtures("path")


@pytest.fixture
def block():
    """Made by DGL, so its edges are in no order. One row is empty and one is long."""
    dst = torch.cat([torch.randint(1, 30, (150,)), torch.full((45,), 7)])
    block = dgl.create_block((torch.randint(50, (195,)), dst), num_src_nodes=50, num_dst_nodes=30)
    block.edata["weight"] = torch.rand(195) + 0.1
    return block


def outputs_and_gradient(function, x):
    x = x.clone().requires_grad_()
    out = function(x)
    return out, torch.autograd.grad(out, x, torch.arange(out.numel()).view_as(out).to(out.dtype).cos())[0]


@pytest.mark.parametrize("width", [1, 3, 7, 16, 30, 47, 64, 65, 100, 129, 602])
@pytest.mark.parametrize("with_own", [False, True])
def test_aggregate_equals_dgl_and_a_dense_product(block, width, with_own):
    x, matrix, (src, dst) = torch.randn(50, width), as_block(block).to(CPU), block.edges()
    dense = torch.zeros(30, 50, dtype=torch.float64).index_put_(
        (dst, src), block.edata["weight"].double(), True
    )

    def joined(x, total):
        return torch.cat([x[:30], total], 1) if with_own else total

    ours = outputs_and_gradient(lambda x: ops.aggregate(matrix, x, with_own), x)
    by_dgl = outputs_and_gradient(
        lambda x: joined(x, dgl.ops.u_mul_e_sum(block, x, block.edata["weight"])), x
    )
    by_dense = outputs_and_gradient(lambda x: joined(x, dense @ x), x.double())
    assert_close(ours, by_dgl, atol=1e-4, rtol=1e-4)
    assert_close(ours, by_dense, atol=1e-4, rtol=1e-4, check_dtype=False)


@pytest.mark.parametrize("kind", ["float32", "float16", "sparse"])
def test_lazy_rows_act_as_the_gathered_ones(block, kind):
    table = (torch.randn(80, 21) * (torch.rand(80, 21) < 0.3)).half().float()
    data = sp.csr_array(table.numpy()) if kind == "sparse" else table.numpy().astype(kind)
    ids, matrix = torch.randperm(80)[:50], as_block(block).to(CPU)
    rows, tolerance = Rows(Table(data), ids), dict(atol=1e-4, rtol=1e-4)
    assert_close(ops.aggregate(matrix, rows, True), ops.aggregate(matrix, table[ids], True), **tolerance)
    assert_close(ops.dense(ops.own_rows(matrix, rows.load())), table[ids[:30]])
    factors = torch.rand(50)
    for weight, ours, plain in [
        (torch.randn(21, 4), lambda w: ops.linear(rows, w), lambda w: table[ids] @ w),
        (
            torch.randn(21),
            lambda w: ops.absolute_total(rows, w, factors),
            lambda w: factors @ (table[ids] @ w).abs(),
        ),
    ]:
        assert_close(outputs_and_gradient(ours, weight), outputs_and_gradient(plain, weight), **tolerance)


@pytest.mark.parametrize("width", [5, 16, 41])
def test_many_sparse_rows_of_few_features_give_the_dense_gradient(width):
    table = torch.randn(300, 12) * (torch.rand(300, 12) < 0.3)
    rows, weight = Rows(Table(sp.csr_array(table.numpy()))), torch.randn(12, width)
    both = (outputs_and_gradient(product, weight) for product in (lambda w: ops.linear(rows, w), table.mm))
    assert_close(*both, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("kind", ["float32", "float16"])
def test_dropout_of_lazy_rows_is_independent_even_where_they_repeat(kind):
    table, ids = (torch.rand(3, 70) + 1).half().float(), torch.randint(3, (1000,))
    out = ops.dropout(Rows(Table(table.numpy().astype(kind)), ids), 0.25)
    assert_close(out, table[ids] * (out != 0) / 0.75)
    assert ((out != 0).float().mean(0) - 0.75).abs().max() < 5 * (0.25 * 0.75 / 1000) ** 0.5


def test_coefficients_can_learn(block):
    matrix, x = as_block(block).to(CPU), torch.randn(50, 3, dtype=torch.float64)
    values = matrix.weights.double().requires_grad_()
    assert torch.autograd.gradcheck(lambda values: ops.aggregate(matrix.with_weights(values), x), values)


def test_maximum_equals_dgl(block):
    def by_dgl(x):
        return dgl.ops.u_mul_e_max(block, x, block.edata["weight"]).relu()

    x, matrix = torch.randn(50, 19), as_block(block).to(CPU)
    assert_close(outputs_and_gradient(lambda x: ops.maximum(matrix, x), x), outputs_and_gradient(by_dgl, x))


def test_the_wrong_number_of_rows_never_reaches_a_kernel(block):
    for operator in (ops.aggregate, ops.maximum):
        with pytest.raises(ValueError, match="50 sources"):
            operator(as_block(block).to(CPU), torch.zeros(49, 3))


@pytest.mark.parametrize("rate", [0.1, 0.5])
@pytest.mark.parametrize("relu", [False, True])
def test_dropout_drops_independently_at_its_rate(rate, relu):
    x = torch.randn(2000, 64)
    drop = (lambda x: ops.Affine(x).activated(rate)) if relu else (lambda x: ops.dropout(x, rate))
    out, gradient = outputs_and_gradient(drop, x)
    mask = out != 0
    assert_close((out, gradient), outputs_and_gradient(lambda x: x * mask / (1 - rate), x))
    assert not relu or (out >= 0).all()
    first, second = ((drop(x.abs()) != 0).double().numpy() for _ in range(2))
    assert np.abs(first.mean(0) - (1 - rate)).max() < 5 * (rate * (1 - rate) / 2000) ** 0.5
    for other in (second, *(np.roll(first, shift) for shift in (1, 2, 8, 64, 60 * 64, 4096))):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 5 / first.size**0.5


@pytest.mark.parametrize("sparse", [False, True])
def test_threads_change_only_the_rounding_of_weight_gradients(monkeypatch, sparse):
    """Each thread sums its own rows' share of those. Torch's own products promise no more than closeness."""
    monkeypatch.setattr("dglsamp.ops.affine._FEWEST_TERMS", 0)
    monkeypatch.setattr("dglsamp.ops.affine._FEWEST_ROWS", 0)
    edges = torch.randint(600, (4000,)), torch.randint(500, (4000,))
    matrix = as_block(dgl.create_block(edges, num_src_nodes=600, num_dst_nodes=500)).to(CPU)
    table, grad = torch.randn(600, 40) * (torch.rand(600, 40) < 0.3), torch.randn(500, 48)
    lower, weight, bias = (torch.randn(shape, requires_grad=True) for shape in ((40, 130), (130, 48), (48,)))

    def step(threads):
        torch.set_num_threads(threads)
        torch.manual_seed(1)
        h = ops.linear(Rows(Table(sp.csr_array(table.numpy()) if sparse else table)), lower)
        out = ops.Affine(ops.aggregate(matrix, h), weight, bias).activated(0.5)
        return out, *torch.autograd.grad(out, [h, lower, weight, bias], grad)

    before = torch.get_num_threads()
    try:
        one, two, two_again = map(step, (1, 2, 2))
    finally:
        torch.set_num_threads(before)
    assert_close(two, two_again, atol=0, rtol=0)
    assert_close(one, two, atol=2e-3, rtol=1e-5)
    if ops.cpu.runs(table):
        assert_close(one[:2], two[:2], atol=0, rtol=0)


@pytest.mark.parametrize("shape", [(1, 64, 1), (97, 3, 5), (200, 200, 16), (61, 128, 64), (1000, 130, 147)])
@pytest.mark.parametrize("rate", [None, 0.0, 0.5])
@pytest.mark.parametrize("kind", ["tensor", "float32", "float16"])
def test_a_layers_product_and_gradients_equal_float64(monkeypatch, shape, rate, kind):
    monkeypatch.setattr("dglsamp.ops.affine._FEWEST_TERMS", 0)
    monkeypatch.setattr("dglsamp.ops.affine._FEWEST_ROWS", 0)
    monkeypatch.setattr("dglsamp.ops.affine._FEWEST_OUTPUTS", 0)
    rows, inputs, outputs = shape
    table, ids = torch.randn(rows + 9, inputs).half().float(), torch.randint(rows + 9, (rows,))
    x, weight, bias = (
        t.requires_grad_() for t in (table[ids], torch.randn(inputs, outputs), torch.randn(outputs))
    )
    layer = ops.Affine(x if kind == "tensor" else Rows(Table(table.numpy().astype(kind)), ids), weight, bias)
    ours, exact = (
        layer.value() if rate is None else layer.activated(rate),
        x.double() @ weight.double() + bias,
    )
    if rate is not None:
        positive = exact > 1e-3
        kept = (ours > 0)[positive].double()
        assert (
            ours.min() >= 0 and abs(kept.sum() - (1 - rate) * len(kept)) <= 5 * (rate * len(kept) / 2) ** 0.5
        )
        exact = exact * (ours > 0) / (1 - rate)
    operands, grad = [weight, bias, *[x] * (kind == "tensor")], torch.randn(rows, outputs)
    both = [(out.float(), *torch.autograd.grad(out, operands, grad.to(out.dtype))) for out in (ours, exact)]
    assert_close(*both, atol=3e-4, rtol=1e-4)


@pytest.mark.usefixtures("path")
def test_a_message_of_zero_gets_no_gradient_from_the_maximum(block):
    x = torch.zeros(50, 3, requires_grad=True)
    assert not torch.autograd.grad(ops.maximum(as_block(block).to(CPU), x).sum(), x)[0].any()

"""Multiplying rows by a layer's weights."""

from typing import Any, NamedTuple

import numpy as np
import torch

from dglsamp.graph.block import Block
from dglsamp.graph.topology import read_only
from dglsamp.kernels.cpu import product
from dglsamp.kernels.cpu.activation import BLOCK
from dglsamp.kernels.cpu.aggregate import signed_sums
from dglsamp.kernels.cpu.jit import halves_as_bits
from dglsamp.kernels.cpu.lanes import WIDE
from dglsamp.ops import cpu
from dglsamp.ops.activation import activate, empty_mask, fresh_key, gated
from dglsamp.ops.aggregation import aggregate
from dglsamp.ops.rows import LayerInput, dense, is_sparse
from dglsamp.ops.table import Rows, Table
from dglsamp.runtime.transfer import empty

# Outside these bounds torch's product is the quicker one.
_FEWEST_TERMS = 1 << 22
_FEWEST_ROWS, _FEWEST_OUTPUTS = 128, 16
_MOST_WEIGHTS = 1 << 19
_SPARSE_MASK = 0.45 if WIDE else 0.65  # the share of open gates up to which skipping the closed ones pays


def _suits_kernel(h: LayerInput, weight: torch.Tensor) -> bool:
    return (
        weight.numel() <= _MOST_WEIGHTS
        and weight.shape[1] >= _FEWEST_OUTPUTS
        and h.shape[0] >= _FEWEST_ROWS
        and h.shape[0] * weight.numel() >= _FEWEST_TERMS
        and h.shape[1] == len(weight)
        and cpu.runs(weight)
        and not is_sparse(h)
        and weight.dtype == torch.float32
        and (not isinstance(h, torch.Tensor) or h.dtype == torch.float32)
        and not torch._C._is_any_autocast_enabled()
    )


def _located(x: torch.Tensor, ids: torch.Tensor | None) -> tuple[np.ndarray, np.ndarray]:
    """The table, and where each row begins in it."""
    rows = np.arange(len(x)) if ids is None else ids.numpy()
    return halves_as_bits(x.detach().numpy()), rows * x.shape[1]


def _multiply(
    rows: tuple, weight: torch.Tensor, bias: torch.Tensor | None, rate: float | None
) -> tuple[torch.Tensor, np.ndarray]:
    count, width = len(rows[1]), weight.shape[1]
    out, mask = empty((count, width), weight.dtype), empty_mask(0 if rate is None else count, width)
    offset = np.zeros(width, np.float32) if bias is None else bias.detach().numpy()
    rate, threads = float(rate or 0), cpu.threads(count * weight.numel())
    weights = weight.detach().contiguous().numpy()
    product.multiply(*rows, weights, offset, rate, fresh_key(rate), out.numpy(), mask, threads)
    return out, mask


class _Product(torch.autograd.Function):
    """x[ids] @ weight + bias, and with a `rate` its activation."""

    @staticmethod
    def forward(ctx: Any, x: Any, ids: Any, weight: Any, bias: Any, rate: float | None) -> torch.Tensor:
        ctx.save_for_backward(x, ids, weight)
        out, ctx.mask = _multiply(_located(x, ids), weight, bias, rate)
        ctx.rate = rate or 0.0
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple:
        (x, ids, weight), mask, grad = ctx.saved_tensors, ctx.mask, grad.contiguous()
        opened = np.count_nonzero(np.unpackbits(mask[len(mask) // 2 :][:1].view(np.uint8)))
        sparse = (
            len(mask) > 0 and opened < _SPARSE_MASK * BLOCK * grad.shape[1] and x.shape[1] >= product.TILE
        )
        parts = torch.empty(cpu.threads(len(grad) * weight.numel()), len(weight) + 1, grad.shape[1])
        product.multiply_transposed(
            *_located(x, ids), grad.numpy(), mask, 1 / (1 - ctx.rate), sparse, parts.numpy()
        )
        below, total = None, parts.sum(0)
        if ctx.needs_input_grad[0]:
            grad = gated(grad, mask, ctx.rate)[0] if len(mask) else grad
            below, _ = _multiply(_located(grad, None), weight.T, None, None)
        return below, None, total[:-1], total[-1] if ctx.needs_input_grad[3] else None, None


def _by_kernel(
    h: LayerInput, weight: torch.Tensor, bias: torch.Tensor | None, rate: float | None
) -> torch.Tensor:
    if isinstance(h, Rows) and h.table.tensor.is_contiguous():
        return _Product.apply(h.table.tensor, h.ids, weight, bias, rate)
    return _Product.apply(dense(h).contiguous(), None, weight, bias, rate)


def linear(h: LayerInput, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """h @ weight + bias, with `weight` of shape (in, out)."""
    if _suits_kernel(h, weight):
        return _by_kernel(h, weight, bias, None)
    h = h.load(copy=False) if isinstance(h, Rows) else h
    if isinstance(h, Block):
        out = aggregate(h, weight)
        return out if bias is None else out.add_(bias)
    return h @ weight if bias is None else torch.addmm(bias, h, weight)


def row_products(table: Table, vector: torch.Tensor) -> torch.Tensor:
    """table @ vector, in bounded memory."""
    return table.per_node(lambda rows: linear(rows, vector[:, None])[:, 0])


class Affine(NamedTuple):
    """h @ weight + bias, not yet computed, so that an activation can join the same pass."""

    h: LayerInput
    weight: torch.Tensor | None = None
    bias: torch.Tensor | None = None

    def value(self) -> torch.Tensor:
        if self.weight is not None:
            return linear(self.h, self.weight, self.bias)
        return dense(self.h) if self.bias is None else dense(self.h) + self.bias

    def activated(self, rate: float) -> torch.Tensor:
        """dropout(relu(value))."""
        if self.weight is None:
            return activate(dense(self.h), self.bias, rate)
        if _suits_kernel(self.h, self.weight):
            return _by_kernel(self.h, self.weight, self.bias, rate)
        return activate(self.value(), None, rate)


def absolute_total(h: LayerInput, vector: torch.Tensor, factors: torch.Tensor) -> torch.Tensor:
    """factors @ abs(h @ vector). On the CPU, one pass over lazy rows gives it and its gradient."""
    if not (isinstance(h, Rows) and not h.table.sparse and cpu.runs(vector)):
        return (factors * linear(h, vector[:, None])[:, 0].abs()).sum()
    ids = h.locate(torch.arange(h.shape[0]))
    parts = vector.new_zeros(cpu.threads(len(factors) * 64), len(vector))
    table = read_only(halves_as_bits(h.table.tensor.numpy()))
    signed_sums(table, ids.numpy(), vector.detach().numpy(), factors.numpy(), parts.numpy())
    return (parts.sum(0) * vector).sum()  # while no sign changes, the total is linear in the vector

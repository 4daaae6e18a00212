"""The steps of graph attention: scores per node, their softmax per edge, and sums per head.

Each keeps at most a number per edge and head for its gradient.
"""

from typing import Any

import torch
import torch.nn.functional as F

from dglsamp.graph.block import Block
from dglsamp.kernels.cpu import softmax as kernels
from dglsamp.kernels.cpu.lanes import constant
from dglsamp.ops import cpu
from dglsamp.ops.affine import linear
from dglsamp.ops.aggregation import aggregate, check_rows, over_table
from dglsamp.ops.heads import edge_dots, head_sums, strided
from dglsamp.ops.rows import LayerInput, dense, is_sparse
from dglsamp.ops.table import Rows
from dglsamp.runtime.transfer import empty

_RUN = 64  # rows that stay in the cache while their part of a gradient is summed


def _for_each(x: torch.Tensor, heads: int) -> torch.Tensor:
    """The table of shape (rows, heads, width), where the heads may share each row."""
    return x if x.ndim == 3 else x[:, None].expand(-1, heads, -1)


class _Scores(torch.autograd.Function):
    """x[ids] @ vectors, as the dot products of a block whose rows are runs of the ids."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, ids: torch.Tensor, vectors: torch.Tensor) -> torch.Tensor:
        offsets = torch.arange(0, len(ids) + _RUN, _RUN).clamp_(max=len(ids))
        ctx.runs = Block(offsets, ids, None, len(x))
        ctx.save_for_backward(x, vectors)
        each = vectors.T.contiguous().expand(len(ctx.runs), -1, -1)
        return edge_dots(ctx.runs, _for_each(x, vectors.shape[1]), each)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple:
        x, vectors = ctx.saved_tensors
        parts = head_sums(ctx.runs.with_weights(grad), _for_each(x, grad.shape[1]))
        return grad @ vectors.T.to(grad.dtype) if ctx.needs_input_grad[0] else None, None, parts.sum(0).T


def scores(h: LayerInput, vectors: torch.Tensor) -> torch.Tensor:
    """h @ vectors, for a few of them. On the CPU, lazy rows are read in place."""
    x: Any = h.table.tensor if isinstance(h, Rows) and not is_sparse(h) else h
    if is_sparse(h) or not cpu.runs(x) or x.shape[1] != len(vectors):
        return linear(h, vectors)
    ids = h.ids if isinstance(h, Rows) else None
    return _Scores.apply(x, torch.arange(len(x)) if ids is None else ids.contiguous(), vectors)


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sent: torch.Tensor, own: torch.Tensor, block: Block) -> torch.Tensor:
        shares = empty((len(block.columns), own.shape[1]), own.dtype)
        offsets, columns = block.offsets.numpy(), block.columns.numpy()
        weights, heads = block.coefficients().contiguous().numpy(), constant(own.shape[1])
        flat, (stride, _) = strided(sent[:, None])  # in inference, a few columns of a large table
        logits = flat, stride, own.detach().contiguous().numpy(), heads
        threads = cpu.threads(shares.numel())
        kernels.shifted_logits(offsets, columns, weights, *logits, shares.numpy(), threads)
        kernels.normalise(offsets, weights, heads, shares.exp_().numpy())  # Numba's exp is not vectorised
        ctx.arrays, ctx.shapes = (offsets, columns, *logits), (sent.shape, own.shape)
        ctx.save_for_backward(shares)
        return shares

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple:
        out = [grad.new_zeros(shape) for shape in ctx.shapes]
        parts = ctx.saved_tensors[0].detach(), grad.contiguous(), *out
        kernels.softmax_gradient(*ctx.arrays, *(part.numpy() for part in parts))
        return *out, None


def edge_softmax(block: Block, sent: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
    """Shape (edges, heads): each edge's share of its row's coefficient * exp(leaky ReLU(sent[column] + own[row])).

    A row whose coefficients are all zero gets zeros.
    """
    check_rows(block, sent)
    if own.shape != (len(block), sent.shape[1]):
        raise ValueError(
            f"the block's rows need scores of shape {len(block), sent.shape[1]}, not {own.shape}"
        )
    dtype = torch.promote_types(sent.dtype, torch.float32)
    own, weights = own.to(dtype), block.coefficients()[:, None]
    if cpu.runs(own) and not weights.requires_grad:
        return _Softmax.apply(sent.to(dtype), own, block)
    rows = block.rows()
    logits = F.leaky_relu(sent.index_select(0, block.columns) + own.index_select(0, rows), kernels.SLOPE)
    logits = logits.masked_fill(weights <= 0, -torch.inf)
    tops = torch.full_like(own, torch.finfo(dtype).min)
    tops.scatter_reduce_(0, rows[:, None].expand_as(logits), logits.detach(), "amax")
    terms = (logits - tops.index_select(0, rows)).exp() * weights
    totals = torch.zeros_like(own).index_add(0, rows, terms)
    return terms / totals.masked_fill(totals == 0, 1).index_select(0, rows)


def _summed_over_heads(block: Block, x: torch.Tensor) -> torch.Tensor:
    """head_sums(block, x).sum(1), as one sum over an entry per edge and head."""
    rows, heads, width = x.shape
    columns = block.columns[:, None] + rows * torch.arange(heads, device=x.device)
    entries = Block(block.offsets * heads, columns.flatten(), block.coefficients().flatten(), heads * rows)
    return aggregate(entries, x.transpose(0, 1).reshape(heads * rows, width))


class _AggregateHeads(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, shares: torch.Tensor, block: Block) -> torch.Tensor:
        ctx.block = block
        ctx.save_for_backward(x, shares)
        return head_sums(block.with_weights(shares), _for_each(x, shares.shape[1]))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple:
        (x, shares), below = ctx.saved_tensors, None
        dots = edge_dots(ctx.block, _for_each(x, shares.shape[1]), grad)
        if ctx.needs_input_grad[0]:
            transposed = ctx.block.with_weights(shares).transposed()
            below = (head_sums if x.ndim == 3 else _summed_over_heads)(transposed, grad)
        return below, dots, None


def aggregate_heads(block: Block, shares: torch.Tensor, h: LayerInput) -> torch.Tensor:
    """Each head's sum of the sources under its column of `shares`; shape (destinations, heads, width).

    `h` has the shape (sources, heads, width), or a row per source that all heads read. Lazy rows are read in place.
    """
    check_rows(block, h)
    if len(shares) != len(block.columns) or h.shape[1:-1] not in ((), shares.shape[1:]):
        raise ValueError(f"shares of shape {shares.shape} do not fit the block's edges and the input's heads")
    if isinstance(h, Rows) and not h.table.sparse:
        block, h = over_table(block, h), h.table.tensor
    return _AggregateHeads.apply(dense(h), shares, block)

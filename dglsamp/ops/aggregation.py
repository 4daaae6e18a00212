"""Combining the rows of a block's sources into its destinations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from dglsamp.graph.block import NO_NODES, Block
from dglsamp.graph.whole_rows import WholeRows
from dglsamp.kernels.cpu import aggregate as kernels
from dglsamp.kernels.cpu.jit import halves_as_bits
from dglsamp.kernels.device import fused
from dglsamp.ops import cpu
from dglsamp.ops.rows import LayerInput, dense, is_sparse, own_rows
from dglsamp.ops.table import Rows
from dglsamp.runtime.transfer import empty

_ENTRIES_PER_COPIED_ROW = 4


def check_rows(block: Block, h: LayerInput) -> None:
    if h.shape[0] != block.num_src:
        raise ValueError(f"the block has {block.num_src} sources, but its input has {h.shape[0]} rows")


def over_table(block: Block, h: Rows) -> Block:
    """The block with the rows of h's table as its sources."""
    return Block(block.offsets, h.locate(block.columns), block.coefficients(), h.table.shape[0])


def _arrays(block: Block) -> tuple[np.ndarray, ...]:
    return tuple(part.cpu().numpy() for part in (block.offsets, block.columns, block.coefficients()))


def _sum_into(
    out: torch.Tensor, start: int, stop: int, block: Block, x: torch.Tensor, own: torch.Tensor | None = None
) -> None:
    table, rows = halves_as_bits(x.detach().contiguous().numpy()), NO_NODES if own is None else own.numpy()
    threads = cpu.threads((len(block.columns) + len(block)) * (stop - start))
    kernels.weighted_sum(*_arrays(block), table, rows, out.numpy(), start, stop, threads)


def _product(block: Block, x: torch.Tensor, own: torch.Tensor | None, width: int) -> torch.Tensor:
    """[x[own] | block @ the last `width` columns of x], without gradient."""
    dtype = torch.float32 if x.dtype == torch.float16 else x.dtype
    if cpu.runs(x):
        out = empty((len(block), width if own is None else 2 * width), dtype)
        _sum_into(out, out.shape[1] - width, out.shape[1], block, x, own)
        return out
    return fused.weighted_sum(block.offsets, block.columns, block.coefficients(), x.detach()[:, -width:], own)


def exact_aggregate(rows: WholeRows | Block, x: torch.Tensor) -> torch.Tensor:
    """Whole rows of P times x, which has a row per node of the graph and gets no gradient."""
    if len(x) != rows.num_src:
        raise ValueError(f"the graph has {rows.num_src} nodes, but the table has {len(x)} rows")
    rows = rows.to(x.device)
    if isinstance(rows, Block) or not cpu.runs(x):
        return aggregate(rows if isinstance(rows, Block) else rows.block.to(x.device), x)
    out, propagation = x.new_empty(len(rows.dst), x.shape[1]), rows.draw.graph.propagation(rows.norm)
    kernels.propagate(propagation, rows.dst, x.numpy(), out.numpy(), cpu.threads(32 * out.numel()))
    return out


def _transposed_product(block: Block, grad: torch.Tensor, width: int) -> torch.Tensor:
    """block.T @ the last `width` columns of grad."""
    threads = cpu.threads(len(block.columns) * width) if cpu.runs(grad) else 0
    # Sparse features have so few columns that a copy of the result for each thread is cheaper than transposing.
    is_narrow = 0 < _ENTRIES_PER_COPIED_ROW * threads * block.num_src < len(block.columns)
    if not is_narrow or block.transpose is not None:
        return _product(block.transposed(), grad, None, width)
    parts = grad.new_empty(threads, block.num_src, width)
    offsets, columns, weights = _arrays(block)
    rows = grad[:, -width:].contiguous().numpy()
    kernels.transposed_sums(offsets, columns, weights.astype(rows.dtype, copy=False), rows, parts.numpy())
    return parts.sum(0)


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, block: Block, own: torch.Tensor | None) -> torch.Tensor:
        ctx.block, ctx.own, ctx.width, ctx.dtype = block, own, x.shape[1], x.dtype
        return _product(block, x, own, x.shape[1])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple:
        out = _transposed_product(ctx.block, grad, ctx.width)
        if ctx.own is not None and ctx.block.own_columns is None:
            out[: len(grad)] += grad[:, : ctx.width]
        elif ctx.own is not None:
            out.index_add_(0, ctx.own, grad[:, : ctx.width])
        return out.to(ctx.dtype), None, None


def aggregate(block: Block, h: LayerInput, with_own: bool = False) -> torch.Tensor:
    """block @ h, shape (destinations, width); `with_own` puts the destinations' own rows before it.

    Lazy rows are read straight from their table, so the batch's largest matrix is never built.
    """
    check_rows(block, h)
    if block.coefficients().requires_grad and torch.is_grad_enabled():
        x = dense(h)
        messages = x.index_select(0, block.columns) * block.coefficients()[:, None]
        total = messages.new_zeros(len(block), x.shape[1]).index_add(0, block.rows(), messages)
        return torch.cat([dense(own_rows(block, x)), total], 1) if with_own else total
    own = None
    if with_own:
        own = (
            torch.arange(len(block), device=block.device) if block.own_columns is None else block.own_columns
        )
    if isinstance(h, Rows) and not h.table.sparse:
        own = None if own is None else h.locate(own)
        return _product(over_table(block, h), h.table.tensor, own, h.shape[1])
    x = dense(h)
    return _Aggregate.apply(x, block, own) if x.requires_grad else _product(block, x, own, x.shape[1])


def side_by_side(parts: Sequence[tuple[Block | None, LayerInput]]) -> torch.Tensor:
    """Each block @ h, or h itself where there is no block. Lazy rows are summed straight into their place."""
    if not all(_is_constant(h) for _, h in parts):
        return torch.cat([dense(h) if block is None else aggregate(block, h) for block, h in parts], 1)
    count = parts[0][1].shape[0] if parts[0][0] is None else len(parts[0][0])
    out, stop = empty((count, sum(h.shape[1] for _, h in parts)), torch.float32), 0
    for block, h in parts:
        start, stop = stop, stop + h.shape[1]
        if block is None:
            block = Block(torch.arange(count + 1), torch.arange(count), torch.ones(count), count)
        check_rows(block, h)
        _sum_into(
            out,
            start,
            stop,
            *((over_table(block, h), h.table.tensor) if isinstance(h, Rows) else (block, dense(h))),
        )
    return out


def _is_constant(h: LayerInput) -> bool:
    """Whether it is dense on the CPU, and needs no gradient."""
    if is_sparse(h):
        return False
    x: Any = h.table.tensor if isinstance(h, Rows) else h
    return cpu.runs(x) and x.dtype != torch.float64 and not (x.requires_grad and torch.is_grad_enabled())


def sparse_aggregate(block: Block, rows: sp.csr_array, own: sp.csr_array | None = None) -> sp.csr_array:
    """[own | block @ rows] on the CPU, where `rows`, `own` and the result are SciPy CSR."""
    index = rows.indptr.dtype  # with another, SciPy would copy all the rows
    offsets, columns, values = _arrays(block)
    total = sp.csr_array((values, columns.astype(index), offsets.astype(index)), block.shape) @ rows
    return total if own is None else sp.hstack([own, total], "csr")


class _Max(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, block: Block) -> torch.Tensor:
        out = x.new_empty(len(block), x.shape[1])
        winners = torch.empty(out.shape, dtype=torch.int32)
        parts = block.offsets, block.columns, block.coefficients(), x.detach().contiguous(), out, winners
        kernels.weighted_max(*(part.numpy() for part in parts), cpu.threads(len(block.columns) * x.shape[1]))
        ctx.block, ctx.winners = block, winners
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple:
        out = grad.new_zeros(ctx.block.num_src, grad.shape[1])
        parts = ctx.block.columns, ctx.block.coefficients(), ctx.winners, grad.contiguous(), out
        kernels.weighted_max_gradient(*(part.numpy() for part in parts), cpu.threads(grad.numel()))
        return out, None


def maximum(block: Block, x: torch.Tensor) -> torch.Tensor:
    """For each row, the element-wise max of 0 and of value * x[column] over its entries: a ReLU, then a max."""
    check_rows(block, x)
    if cpu.runs(x) and not block.coefficients().requires_grad:
        return _Max.apply(x, block)
    messages = x.index_select(0, block.columns) * block.coefficients().to(x.dtype)[:, None]
    rows = block.rows()[:, None].expand_as(messages)
    return x.new_zeros(len(block), x.shape[1]).scatter_reduce(0, rows, messages.relu(), "amax")

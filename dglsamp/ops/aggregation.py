"""Combining the rows of a block's sources into its destinations."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.nn.functional as F

from dglsamp.kernels import aggregate as kernels
from dglsamp.kernels.jit import halves_as_bits
from dglsamp.matrix import Matrix
from dglsamp.ops import cpu
from dglsamp.ops.signal import Signal, dense, own_rows
from dglsamp.table import Rows
from dglsamp.transfer import empty

_NONE = torch.empty(0, dtype=torch.int64)
_ENTRIES_A_COPIED_ROW = 4


def _check_rows(matrix: Matrix, h: Signal) -> None:
    if h.shape[0] != matrix.width:
        raise ValueError(f"the block has {matrix.width} sources, but its input has {h.shape[0]} rows")


def _product(matrix: Matrix, x: torch.Tensor, own: torch.Tensor | None, width: int) -> torch.Tensor:
    """[x[own] | matrix @ the last `width` columns of x], without gradient."""
    dtype = torch.float32 if x.dtype == torch.float16 else x.dtype
    if cpu.runs(x):
        out = empty((len(matrix), width if own is None else 2 * width), dtype)
        kernels.weighted_sum(
            matrix.offsets.numpy(),
            matrix.columns.numpy(),
            matrix.values.numpy(),
            halves_as_bits(x.detach().contiguous().numpy()),
            (_NONE if own is None else own).numpy(),
            out.numpy(),
            cpu.threads((len(matrix.columns) + len(matrix)) * width),
        )
        return out
    x = x.to(dtype)
    total = F.embedding_bag(
        matrix.columns,
        x[:, x.shape[1] - width :],
        matrix.offsets,
        mode="sum",
        per_sample_weights=matrix.values.to(x.dtype),
        include_last_offset=True,
    )
    return total if own is None else torch.cat([x.index_select(0, own), total], 1)


def propagate(propagation: tuple, rows: np.ndarray, x: torch.Tensor) -> torch.Tensor:
    """P[rows] @ x on the CPU, straight from the graph and without gradient."""
    if len(x) != len(propagation[0]) - 1:
        raise ValueError(f"the graph has {len(propagation[0]) - 1} nodes, but the table has {len(x)} rows")
    out = x.new_empty(len(rows), x.shape[1])
    kernels.propagate(propagation, rows, x.numpy(), out.numpy(), cpu.threads(32 * out.numel()))
    return out


def _transposed_product(matrix: Matrix, grad: torch.Tensor, width: int) -> torch.Tensor:
    """matrix.T @ the last `width` columns of grad."""
    threads = cpu.threads(len(matrix.columns) * width) if cpu.runs(grad) else 0
    # Sparse features have so few columns that a copy of the result for each thread is cheaper than transposing.
    is_narrow = 0 < _ENTRIES_A_COPIED_ROW * threads * matrix.width < len(matrix.columns)
    if not is_narrow or matrix.reverse or matrix.transpose is not None:
        return _product(matrix.transposed(), grad, None, width)
    parts = grad.new_empty(threads, matrix.width, width)
    arrays = (
        matrix.offsets,
        matrix.columns,
        matrix.values.to(grad.dtype),
        grad[:, -width:].contiguous(),
        parts,
    )
    kernels.transposed_sums(*(array.numpy() for array in arrays))
    return parts.sum(0)


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, matrix: Matrix, own: torch.Tensor | None) -> torch.Tensor:
        ctx.matrix, ctx.own, ctx.width, ctx.dtype = matrix, own, x.shape[1], x.dtype
        return _product(matrix, x, own, x.shape[1])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple:
        out = _transposed_product(ctx.matrix, grad, ctx.width)
        if ctx.own is not None and ctx.matrix.own is None:
            out[: len(grad)] += grad[:, : ctx.width]
        elif ctx.own is not None:
            out.index_add_(0, ctx.own, grad[:, : ctx.width])
        return out.to(ctx.dtype), None, None


def aggregate(matrix: Matrix, h: Signal, with_own: bool = False) -> torch.Tensor:
    """matrix @ h, shape (destinations, width); `with_own` puts the destinations' own rows before it.

    Lazy rows are read straight from their table, so the batch's largest matrix is never built.
    """
    _check_rows(matrix, h)
    if matrix.values.requires_grad and torch.is_grad_enabled():
        x = dense(h)
        messages = x.index_select(0, matrix.columns) * matrix.values[:, None]
        total = messages.new_zeros(len(matrix), x.shape[1]).index_add(0, matrix.rows(), messages)
        return torch.cat([dense(own_rows(matrix, x)), total], 1) if with_own else total
    own = None
    if with_own:
        own = torch.arange(len(matrix), device=matrix.device) if matrix.own is None else matrix.own
    if isinstance(h, Rows) and not h.table.sparse:
        direct = Matrix(matrix.offsets, h.locate(matrix.columns), matrix.values, h.table.shape[0])
        return _product(direct, h.table.tensor, None if own is None else h.locate(own), h.shape[1])
    return _Aggregate.apply(dense(h), matrix, own)


def sparse_aggregate(matrix: Matrix, rows: Any, own: Any = None) -> Any:
    """[own | matrix @ rows] on the CPU, where `rows`, `own` and the result are SciPy CSR."""
    index = rows.indptr.dtype  # with another, SciPy would copy all the rows
    parts = matrix.values.numpy(), matrix.columns.numpy().astype(index), matrix.offsets.numpy().astype(index)
    total = sp.csr_array(parts, matrix.shape) @ rows
    return total if own is None else sp.hstack([own, total], "csr")


class _Max(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, matrix: Matrix) -> torch.Tensor:
        out = x.new_empty(len(matrix), x.shape[1])
        winners = torch.empty(out.shape, dtype=torch.int32)
        parts = matrix.offsets, matrix.columns, matrix.values, x.detach().contiguous(), out, winners
        kernels.weighted_max(*(part.numpy() for part in parts), cpu.threads(len(matrix.columns) * x.shape[1]))
        ctx.matrix, ctx.winners = matrix, winners
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple:
        out = grad.new_zeros(ctx.matrix.width, grad.shape[1])
        parts = ctx.matrix.columns, ctx.matrix.values, ctx.winners, grad.contiguous(), out
        kernels.weighted_max_gradient(*(part.numpy() for part in parts), cpu.threads(grad.numel()))
        return out, None


def maximum(matrix: Matrix, x: torch.Tensor) -> torch.Tensor:
    """For each row, the element-wise max of 0 and of value * x[column] over its entries: a ReLU, then a max."""
    _check_rows(matrix, x)
    if cpu.runs(x) and not matrix.values.requires_grad:
        return _Max.apply(x, matrix)
    messages = x.index_select(0, matrix.columns) * matrix.values.to(x.dtype)[:, None]
    rows = matrix.rows()[:, None].expand_as(messages)
    return x.new_zeros(len(matrix), x.shape[1]).scatter_reduce(0, rows, messages, "amax")

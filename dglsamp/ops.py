"""The operators that models are made of: Numba kernels on the CPU, torch on any device.

A `Signal` holds a row for each source of a block: a tensor, lazy rows of a table, or sparse rows.
"""

from __future__ import annotations

import functools
from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F

from dglsamp.kernels import activation, weight_gradient
from dglsamp.kernels import aggregate as kernels
from dglsamp.kernels.jit import halves_as_bits
from dglsamp.matrix import Matrix
from dglsamp.table import Rows
from dglsamp.topology import frozen
from dglsamp.transfer import empty

Signal = torch.Tensor | Rows | Matrix

_NONE = torch.empty(0, dtype=torch.int64)
_WORK_FOR_A_THREAD = 1 << 16
_LARGE_PRODUCT = 1 << 24  # multiply-adds
_SPARSE_GRADIENT = 0.55  # the share of non-zeros up to which skipping the zeros beats a dense product


def uses_numba(x: torch.Tensor) -> bool:
    return x.device.type == "cpu" and x.dtype != torch.bfloat16


@functools.cache
def _start_numba_threads() -> None:
    """Starting them resets the thread count of the OpenMP runtime that torch shares."""
    threads = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(threads)


def _threads(work: int) -> int:
    """Numba follows torch's setting, so that one number governs both."""
    _start_numba_threads()
    threads = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    numba.set_num_threads(threads if work > _WORK_FOR_A_THREAD else 1)
    return threads


def is_sparse(h: Signal) -> bool:
    return isinstance(h, Matrix) or (isinstance(h, Rows) and h.table.sparse)


def dense(h: Signal) -> torch.Tensor:
    h = h.load() if isinstance(h, Rows) else h
    if isinstance(h, torch.Tensor):
        return h
    return h.values.new_zeros(h.shape).index_put_((h.rows(), h.columns), h.values)


def own_rows(matrix: Matrix, h: Signal) -> Signal:
    """The rows of `h` that belong to the matrix's destinations."""
    count = len(matrix)
    if isinstance(h, Rows):
        if matrix.own is not None:
            return Rows(h.table, h.locate(matrix.own))
        return Rows(h.table, torch.arange(count, device=h.device) if h.ids is None else h.ids[:count])
    if isinstance(h, Matrix):
        end = int(h.offsets[count])
        return Matrix(h.offsets[: count + 1], h.columns[:end], h.values[:end], h.width)
    if matrix.own is not None:
        return h.index_select(0, matrix.own)
    return h if len(h) == count else h[:count]


def _check_rows(matrix: Matrix, h: Signal) -> None:
    if h.shape[0] != matrix.width:
        raise ValueError(f"the block has {matrix.width} sources, but its input has {h.shape[0]} rows")


def _product(matrix: Matrix, x: torch.Tensor, own: torch.Tensor | None, width: int) -> torch.Tensor:
    """[x[own] | matrix @ the last `width` columns of x], without gradient."""
    dtype = torch.float32 if x.dtype == torch.float16 else x.dtype
    if uses_numba(x):
        out = empty((len(matrix), width if own is None else 2 * width), dtype)
        kernels.weighted_sum(
            matrix.offsets.numpy(),
            matrix.columns.numpy(),
            matrix.values.numpy(),
            halves_as_bits(x.detach().contiguous().numpy()),
            (_NONE if own is None else own).numpy(),
            out.numpy(),
            _threads((len(matrix.columns) + len(matrix)) * width),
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
    kernels.propagate(propagation, rows, x.numpy(), out.numpy(), _threads(32 * out.numel()))
    return out


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, matrix: Matrix, own: torch.Tensor | None) -> torch.Tensor:
        ctx.matrix, ctx.own, ctx.width, ctx.dtype = matrix, own, x.shape[1], x.dtype
        return _product(matrix, x, own, x.shape[1])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple:
        out = _product(ctx.matrix.transposed(), grad, None, ctx.width)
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


def _trains_in_float32(weight: torch.Tensor) -> bool:
    trains = weight.requires_grad and torch.is_grad_enabled()
    return trains and uses_numba(weight) and not torch._C._is_any_autocast_enabled()


def _weight_gradient(x: torch.Tensor, grad: torch.Tensor) -> torch.Tensor:
    """x.T @ grad."""
    sample = grad[:: max(1, len(grad) // 64)]
    if torch.count_nonzero(sample) > _SPARSE_GRADIENT * sample.numel():
        return x.T @ grad
    tile = min(
        (tile for tile in weight_gradient.TILES if tile <= x.shape[1]), key=lambda tile: -x.shape[1] % tile
    )
    parts = torch.empty(_threads(x.numel()), grad.shape[1], x.shape[1])
    weight_gradient.partial_products(x.detach().numpy(), grad.contiguous().numpy(), tile, parts.numpy())
    return parts.sum(0).T


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        ctx.save_for_backward(x, weight)
        out = empty((len(x), weight.shape[1]), x.dtype)
        return torch.mm(x, weight, out=out) if bias is None else torch.addmm(bias, x, weight, out=out)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple:
        (x, weight), (below, _, biased) = ctx.saved_tensors, ctx.needs_input_grad
        return grad @ weight.T if below else None, _weight_gradient(x, grad), grad.sum(0) if biased else None


def linear(h: Signal, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """h @ weight + bias, with `weight` of shape (in, out)."""
    h = h.load(copy=False) if isinstance(h, Rows) else h
    if isinstance(h, Matrix):
        out = aggregate(h, weight)
        return out if bias is None else out + bias
    is_large = len(h) * weight.numel() > _LARGE_PRODUCT and h.shape[1] >= min(weight_gradient.TILES)
    if is_large and _trains_in_float32(weight) and h.dtype == torch.float32:
        return _Linear.apply(h.contiguous(), weight, bias)
    return h @ weight if bias is None else torch.addmm(bias, h, weight)


def absolute_total(h: Signal, vector: torch.Tensor, factors: torch.Tensor) -> torch.Tensor:
    """factors @ abs(h @ vector). On the CPU, one pass over lazy rows gives it and its gradient."""
    if not (isinstance(h, Rows) and not h.table.sparse and uses_numba(vector)):
        return (factors * linear(h, vector[:, None])[:, 0].abs()).sum()
    ids, parts = (
        h.locate(torch.arange(h.shape[0])),
        vector.new_zeros(_threads(len(factors) * 64), len(vector)),
    )
    table = frozen(halves_as_bits(h.table.tensor.numpy()))
    kernels.signed_sums(table, ids.numpy(), vector.detach().numpy(), factors.numpy(), parts.numpy())
    return (parts.sum(0) * vector).sum()  # while no sign changes, the total is linear in the vector


class _Max(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, matrix: Matrix) -> torch.Tensor:
        out = x.new_empty(len(matrix), x.shape[1])
        winners = torch.empty(out.shape, dtype=torch.int32)
        parts = matrix.offsets, matrix.columns, matrix.values, x.detach().contiguous(), out, winners
        kernels.weighted_max(*(part.numpy() for part in parts), _threads(len(matrix.columns) * x.shape[1]))
        ctx.matrix, ctx.winners = matrix, winners
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple:
        out = grad.new_zeros(ctx.matrix.width, grad.shape[1])
        parts = ctx.matrix.columns, ctx.matrix.values, ctx.winners, grad.contiguous(), out
        kernels.weighted_max_gradient(*(part.numpy() for part in parts), _threads(grad.numel()))
        return out, None


def maximum(matrix: Matrix, x: torch.Tensor) -> torch.Tensor:
    """For each row, the element-wise max of 0 and of value * x[column] over its entries: a ReLU, then a max."""
    _check_rows(matrix, x)
    if uses_numba(x):
        return _Max.apply(x, matrix)
    messages = x.index_select(0, matrix.columns) * matrix.values.to(x.dtype)[:, None]
    rows = matrix.rows()[:, None].expand_as(messages)
    return x.new_zeros(len(matrix), x.shape[1]).scatter_reduce(0, rows, messages, "amax")


def _drop_in_place(x: torch.Tensor, rate: float, relu: bool, key: int) -> torch.Tensor:
    _threads(x.numel())
    activation.drop(x.detach().view(-1).numpy(), float(rate), relu, key)
    return x


def _key() -> int:
    return int(torch.randint(1 << 62, ()))  # from torch's generator, so that torch.manual_seed governs it


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, rate: float) -> torch.Tensor:
        ctx.rate, ctx.key = rate, _key()
        return _drop_in_place(x.clone(memory_format=torch.contiguous_format), rate, False, ctx.key)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple:
        return _drop_in_place(
            grad.clone(memory_format=torch.contiguous_format), ctx.rate, False, ctx.key
        ), None


def dropout(h: Signal, rate: float) -> Signal:
    if rate == 0:
        return h
    if isinstance(h, Rows):
        h = h.load()
        if isinstance(h, torch.Tensor) and uses_numba(h):  # a fresh copy
            return _drop_in_place(h, rate, False, _key())
    if isinstance(h, Matrix):
        return h.with_values(_Dropout.apply(h.values, rate))
    return _Dropout.apply(h, rate) if uses_numba(h) else F.dropout(h, rate)


class _ReluDropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, rate: float) -> torch.Tensor:
        _drop_in_place(x, rate, True, _key())
        ctx.mark_dirty(x)
        ctx.save_for_backward(x)
        ctx.rate = rate
        return x

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple:
        out = empty(grad.shape, grad.dtype)
        flat_grad, flat_x, flat_out = (
            t.detach().reshape(-1).numpy() for t in (grad, *ctx.saved_tensors, out)
        )
        _threads(out.numel())
        activation.relu_drop_gradient(flat_grad, flat_x, flat_x.dtype.type(1 / (1 - ctx.rate)), flat_out)
        return out, None


def relu_dropout_(x: torch.Tensor, rate: float) -> torch.Tensor:
    """dropout(relu(x)) in one pass that overwrites x."""
    if rate and uses_numba(x) and x.is_contiguous():
        return _ReluDropout.apply(x, rate)
    return F.dropout(x.relu_(), rate) if rate else x.relu_()

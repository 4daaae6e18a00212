"""Dropout, and ReLU with dropout."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from dglsamp.graph.block import Block
from dglsamp.kernels.cpu import activation as kernels
from dglsamp.kernels.cpu.jit import halves_as_bits
from dglsamp.ops import cpu
from dglsamp.ops.rows import LayerInput
from dglsamp.ops.table import Rows
from dglsamp.runtime.transfer import empty

_RUN = 4096


def fresh_key(rate: float) -> int:
    """From torch's generator, so that torch.manual_seed governs it. Evaluation leaves that alone."""
    return int(torch.randint(1 << 62, ())) if rate else 0


def _dropped(x: torch.Tensor, rate: float, key: int, rows: torch.Tensor | None = None) -> torch.Tensor:
    """The dropout of x, or of x[rows]."""
    if rows is None:
        shape, starts, length = tuple(x.shape), np.arange(0, x.numel(), _RUN), _RUN
    else:
        shape, starts, length = (len(rows), x.shape[1]), rows.numpy() * x.shape[1], x.shape[1]
    out = empty(shape, torch.promote_types(x.dtype, torch.float32))
    flat = halves_as_bits(x.detach().contiguous().view(-1).numpy())
    kernels.drop(flat, starts, length, float(rate), key, out.view(-1).numpy(), cpu.threads(out.numel()))
    return out


class _Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, rate: float) -> torch.Tensor:
        ctx.rate, ctx.key = rate, fresh_key(rate)
        return _dropped(x, rate, ctx.key)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple:
        return _dropped(grad, ctx.rate, ctx.key), None


def dropout(h: LayerInput, rate: float) -> LayerInput:
    if rate == 0:
        return h
    if isinstance(h, Rows) and not h.table.sparse and cpu.runs(h.table.tensor):
        return _dropped(h.table.tensor, rate, fresh_key(rate), h.ids)
    h = h.load() if isinstance(h, Rows) else h
    if isinstance(h, Block):
        return h.with_weights(dropout(h.coefficients(), rate))
    return _Dropout.apply(h, rate) if cpu.runs(h) else F.dropout(h, rate)


def empty_mask(rows: int, width: int) -> np.ndarray:
    return np.empty((-(-rows // kernels.BLOCK), width), np.uint64)


def gated(grad: torch.Tensor, mask: np.ndarray, rate: float) -> tuple[torch.Tensor, torch.Tensor]:
    """The gradient below an activation, and the sum of its rows."""
    out, totals = empty(grad.shape, grad.dtype), grad.new_zeros(cpu.threads(grad.numel()), grad.shape[1])
    kernels.gate(grad.contiguous().numpy(), mask, 1 / (1 - rate), out.numpy(), totals.numpy())
    return out, totals.sum(0)


class _Activate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, z: torch.Tensor, bias: torch.Tensor, rate: float) -> torch.Tensor:
        out, ctx.mask, ctx.rate = empty(z.shape, z.dtype), empty_mask(*z.shape), rate
        inputs = z.detach().contiguous().numpy(), bias.detach().numpy()
        kernels.activate(*inputs, float(rate), fresh_key(rate), out.numpy(), ctx.mask, cpu.threads(z.numel()))
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> tuple:
        return *gated(grad, ctx.mask, ctx.rate), None


def activate(z: torch.Tensor, bias: torch.Tensor | None, rate: float) -> torch.Tensor:
    """dropout(relu(z + bias)). On the CPU it is one pass, and keeps a bit for each number."""
    if rate and cpu.runs(z):
        return _Activate.apply(z, z.new_zeros(z.shape[1]) if bias is None else bias, rate)
    out = z.relu() if bias is None else (z + bias).relu_()
    return F.dropout(out, rate) if rate else out

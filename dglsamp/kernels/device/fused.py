"""The two primitives that gain from a kernel of their own: Triton's on a GPU that has it, else torch's operators."""

from functools import cache
from importlib import import_module
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from dglsamp.kernels.device.random import below
from dglsamp.kernels.device.segments import distinct_choices, numbers, owners

_MOST_FUSED_FANOUT = 64
_NUMBERS_PER_PROGRAM = 512
_LONG_ROW = 32


@cache
def _triton_kernels() -> Any:
    """None without Triton, or without the C compiler that it needs in order to reach the driver."""
    try:
        import_module("triton").runtime.driver.active.get_current_target()
        return import_module("dglsamp.kernels.device.triton_kernels")
    except Exception:
        return None


def kernels_for(x: Tensor) -> Any:
    return _triton_kernels() if x.is_cuda and x.dtype != torch.float64 else None


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def weighted_sum(offsets: Tensor, columns: Tensor, weights: Tensor, x: Tensor, own: Tensor | None) -> Tensor:
    """[x[own] | the CSR matrix @ x], in one pass over x. A float16 x gives float32."""
    rows, width, dtype = len(offsets) - 1, x.shape[1], torch.float32 if x.dtype == torch.float16 else x.dtype
    if not (kernels := kernels_for(x)) or not (len(columns) and rows and width):
        if dtype != x.dtype:  # torch would round the weights and the sums to float16
            messages = x.index_select(0, columns) * weights[:, None]
            total = messages.new_zeros(rows, width).index_add_(0, owners(offsets, len(columns)), messages)
        else:
            total = F.embedding_bag(
                columns, x, offsets[:-1], mode="sum", per_sample_weights=weights.to(dtype)
            )
        return total if own is None else torch.cat([x.index_select(0, own).to(total.dtype), total], 1)
    x = x if x.stride(1) == 1 else x.contiguous()
    out = x.new_empty(rows, width if own is None else 2 * width, dtype=dtype)
    tile = min(max(_power_of_two(width), 32), 128)
    entries = 32 if len(columns) > _LONG_ROW * rows else 8
    arrays = offsets, columns, weights, offsets if own is None else own, x, out
    sizes = width, x.stride(0), out.stride(0), own is not None, entries, tile
    with torch.cuda.device_of(x):  # Triton launches on the current GPU, wherever the tensors lie
        kernels.weighted_sum[rows, -(-width // tile)](*arrays, *sizes, num_warps=entries // 8)
    return out


def choose_entries(
    offsets: Tensor, total: int, entries: Tensor, keys: Tensor, counters: Tensor, fanout: int, replace: bool
) -> Tensor:
    """Fill segment i, of at most `fanout` places, with uniform numbers below entries[i]: distinct, unless `replace`.

    They are those that kernels/cpu/pick.py draws with keys[i], from counters[i] on.
    """
    if (kernels := kernels_for(offsets)) and total and fanout <= _MOST_FUSED_FANOUT:
        width = max(_power_of_two(fanout), 8)
        places, rows = offsets.new_empty(total), _NUMBERS_PER_PROGRAM // width
        arrays, programs = (offsets, entries, keys, counters, places), -(-len(entries) // rows)
        with torch.cuda.device_of(places):
            kernels.choose_entries[(programs,)](*arrays, len(entries), fanout, replace, rows, width)
        return places
    segments = owners(offsets, total)
    steps = numbers(total, offsets) - offsets[segments]
    if replace:
        return below(keys[segments], counters[segments] + steps, entries[segments])
    spare = (entries - offsets.diff())[segments]
    choices = below(keys[segments], counters[segments] + steps, spare + steps + 1)
    return torch.where(spare == 0, steps, distinct_choices(choices, spare + steps, segments, fanout))

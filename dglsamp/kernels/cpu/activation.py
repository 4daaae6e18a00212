"""Dropout, alone or fused with ReLU.

The backward pass reads a mask: one word per block of rows and column, whose bit i is set if row i was not zeroed.
"""

import numpy as np
from numba import prange
from numpy.typing import NDArray

from dglsamp.kernels.cpu.jit import (
    Floats,
    Ints,
    inner_kernel,
    kernel,
    parallel_kernel,
    share,
    unsigned,
    widen,
)
from dglsamp.kernels.cpu.random import bits
from dglsamp.store.prefetch import prefetch

Mask = NDArray[np.uint64]
BLOCK = 60  # rows that a word of the mask covers


@inner_kernel
def _dropped(salt: np.uint64, index: int | np.integer, rate: float) -> np.bool_:
    word = np.uint32  # 32-bit arithmetic vectorises; 64-bit multiplication does not
    z = word(word(word(index) * word(0x9E3779B1)) + word(salt))
    z = word(word(z ^ word(z >> word(16))) * word(0x7FEB352D))
    z = word(word(z ^ word(z >> word(15)) ^ word(salt >> unsigned(32))) * word(0x846CA68B))
    return z < word(rate * 2.0**32)


@kernel
def _drop_slices(
    x: Floats, starts: Ints, length: int, rate: float, key: int, out: Floats, low: int, high: int
) -> None:
    scale, zero = out.dtype.type(1 / (1 - rate)), out.dtype.type(0)
    for i in range(low, high):
        for j in range(0, min(length, 256), 16):
            prefetch(x, starts[min(i + 8, high - 1)] + j)
        salt, source, target = bits(key, i), unsigned(starts[i]), unsigned(i * length)
        for j in range(unsigned(min(length, len(out) - i * length))):
            out[target + j] = zero if _dropped(salt, j, rate) else widen(x[source + j]) * scale


@parallel_kernel
def drop(x: Floats, starts: Ints, length: int, rate: float, key: int, out: Floats, threads: int) -> None:
    """out = dropout of the slices x[start : start + length], concatenated. The key decides which are dropped."""
    for part in prange(threads):
        low, high = share(len(starts), part, threads)
        _drop_slices(x, starts, length, rate, key, out, low, high)


@inner_kernel
def _half_and_bit(row: int) -> tuple[np.uint64, np.uint32]:
    """Which half of a word holds a row's bit, and that bit. 32-bit halves vectorise together with float32."""
    return unsigned(row >> 5), np.uint32(1 << (row & 31))


@kernel
def activate_block(z: Floats, bias: Floats, rate: float, salt: np.uint64, out: Floats, words: Mask) -> None:
    """out = dropout(relu(z + bias)), and `words` its mask. z may be larger than out."""
    scale, zero = out.dtype.type(1 / (1 - rate)), out.dtype.type(0)
    width, halves = unsigned(len(words)), np.zeros((2, len(words)), np.uint32)
    for i in range(unsigned(len(out))):
        first, (half, bit) = np.uint32(i * width), _half_and_bit(i)
        for j in range(width):
            value = z[i, j] + bias[j]  # a NaN is kept, and shows in the loss
            zeroed = _dropped(salt, np.uint32(first + np.uint32(j)), rate) | (value <= 0)
            out[i, j] = zero if zeroed else value * scale
            halves[half, j] |= np.uint32(0) if zeroed else bit
    for j in range(width):
        words[j] = unsigned(halves[0, j]) | unsigned(halves[1, j]) << unsigned(32)


@kernel
def gate_block(grad: Floats, words: Mask, scale: float, out: Floats, total: Floats) -> None:
    """The backward pass of `activate_block`; `total` gains the bias gradient. Empty `words` mask nothing."""
    factor, zero = out.dtype.type(scale), out.dtype.type(0)
    halves = np.full((2, grad.shape[1]), 0xFFFFFFFF, np.uint32)
    for j in range(unsigned(len(words))):
        halves[0, j], halves[1, j] = words[j], words[j] >> unsigned(32)
    for i in range(unsigned(len(grad))):
        half, bit = _half_and_bit(i)
        for j in range(unsigned(grad.shape[1])):
            value = grad[i, j] * factor
            out[i, j] = value = value if np.uint32(halves[half, j] & bit) else zero
            total[j] += value


@inner_kernel
def blocks_of(count: int, part: int, parts: int) -> range:
    """One thread's share of the blocks of `count` rows."""
    low, high = share((count + BLOCK - 1) // BLOCK, part, parts)
    return range(low, high)


@parallel_kernel
def activate(z: Floats, bias: Floats, rate: float, key: int, out: Floats, mask: Mask, threads: int) -> None:
    """out = dropout(relu(z + bias)), and `mask` its mask."""
    for part in prange(threads):
        for block in blocks_of(len(z), part, threads):
            rows = slice(block * BLOCK, (block + 1) * BLOCK)
            activate_block(z[rows], bias, rate, bits(key, block), out[rows], mask[block])


@parallel_kernel
def gate(grad: Floats, mask: Mask, scale: float, out: Floats, totals: Floats) -> None:
    """The backward pass of `activate`. totals[p] gains thread p's part of the bias gradient."""
    for part in prange(len(totals)):
        for block in blocks_of(len(grad), part, len(totals)):
            rows = slice(block * BLOCK, (block + 1) * BLOCK)
            gate_block(grad[rows], mask[block], scale, out[rows], totals[part])

"""Dropout, alone or fused with ReLU.

ReLU leaves a mask: for each block of rows and each column, one word whose bit i says that row i got through.
"""

from typing import Any

import numpy as np
from numba import prange

from dglsamp.kernels.jit import inner_kernel, kernel, parallel_kernel, share, unsigned, widen
from dglsamp.kernels.random import bits
from dglsamp.store.prefetch import prefetch

BLOCK = 60  # rows that a word of the mask covers


@inner_kernel
def _dropped(salt: np.uint64, place: Any, rate: float) -> np.bool_:
    word = np.uint32  # 32-bit arithmetic vectorises; 64-bit multiplication does not
    z = word(word(word(place) * word(0x9E3779B1)) + word(salt))
    z = word(word(z ^ word(z >> word(16))) * word(0x7FEB352D))
    z = word(word(z ^ word(z >> word(15)) ^ word(salt >> unsigned(32))) * word(0x846CA68B))
    return z < word(rate * 2.0**32)


@kernel
def _drop_runs(
    x: np.ndarray,
    starts: np.ndarray,
    length: int,
    rate: float,
    key: int,
    out: np.ndarray,
    low: int,
    high: int,
) -> None:
    scale, zero = out.dtype.type(1 / (1 - rate)), out.dtype.type(0)
    for run in range(low, high):
        for j in range(0, min(length, 256), 16):
            prefetch(x, starts[min(run + 8, high - 1)] + j)
        salt, source, target = bits(key, run), unsigned(starts[run]), unsigned(run * length)
        for j in range(unsigned(min(length, len(out) - run * length))):
            out[target + j] = zero if _dropped(salt, j, rate) else widen(x[source + j]) * scale


@parallel_kernel
def drop(
    x: np.ndarray, starts: np.ndarray, length: int, rate: float, key: int, out: np.ndarray, threads: int
) -> None:
    """Fill the flat `out` from the runs of the flat x that begin at `starts`. One key drops the same places."""
    for part in prange(threads):
        low, high = share(len(starts), part, threads)
        _drop_runs(x, starts, length, rate, key, out, low, high)


@inner_kernel
def _half_and_bit(row: int) -> tuple[np.uint64, np.uint32]:
    """A row's place in a word. Loops work on a word's halves, which fill vector lanes as floats do."""
    return unsigned(row >> 5), np.uint32(1 << (row & 31))


@kernel
def activate_block(
    z: np.ndarray, bias: np.ndarray, rate: float, salt: np.uint64, out: np.ndarray, words: np.ndarray
) -> None:
    """out = dropout(relu(z + bias)), and `words` its mask. z may be larger than out."""
    scale, zero = out.dtype.type(1 / (1 - rate)), out.dtype.type(0)
    width, halves = unsigned(len(words)), np.zeros((2, len(words)), np.uint32)
    for i in range(unsigned(len(out))):
        first, (half, bit) = np.uint32(i * width), _half_and_bit(i)
        for j in range(width):
            value = z[i, j] + bias[j]  # a NaN gets through, and shows in the loss
            stopped = _dropped(salt, np.uint32(first + np.uint32(j)), rate) | (value <= 0)
            out[i, j] = zero if stopped else value * scale
            halves[half, j] |= np.uint32(0) if stopped else bit
    for j in range(width):
        words[j] = unsigned(halves[0, j]) | unsigned(halves[1, j]) << unsigned(32)


@kernel
def gate_block(grad: np.ndarray, words: np.ndarray, scale: float, out: np.ndarray, total: np.ndarray) -> None:
    """The gradient below `activate_block`, with its rows added to `total`. Without `words`, all get through."""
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
def activate(
    z: np.ndarray, bias: np.ndarray, rate: float, key: int, out: np.ndarray, mask: np.ndarray, threads: int
) -> None:
    for part in prange(threads):
        for block in blocks_of(len(z), part, threads):
            rows = slice(block * BLOCK, (block + 1) * BLOCK)
            activate_block(z[rows], bias, rate, bits(key, block), out[rows], mask[block])


@parallel_kernel
def gate(grad: np.ndarray, mask: np.ndarray, scale: float, out: np.ndarray, totals: np.ndarray) -> None:
    """The gradient below `activate`. Each thread sums its rows into a row of `totals`."""
    for part in prange(len(totals)):
        for block in blocks_of(len(grad), part, len(totals)):
            rows = slice(block * BLOCK, (block + 1) * BLOCK)
            gate_block(grad[rows], mask[block], scale, out[rows], totals[part])

"""x.T @ grad for a gradient that is mostly zeros, as it is behind ReLU and dropout.

A dense product spends most of its time on those zeros. This one lists a block of rows' non-zeros, copies a
tile of x that fits the first-level cache, and sums in registers.
"""

from typing import Any

import numpy as np
from numba import prange

from dglsamp.kernels.jit import inner_kernel, kernel, parallel_kernel, unsigned
from dglsamp.kernels.lanes import add_scaled, store, zeros
from dglsamp.store.prefetch import prefetch

_ROWS = 96
TILES = (64, 72)  # floats; the one that pads a width least is used


@kernel
def _aligned(count: int) -> np.ndarray:
    """Zeros that begin a cache line."""
    array = np.zeros(count + 16, np.float32)
    skip = np.int64((64 - array.ctypes.data % 64) % 64 // 4)
    return array[skip : skip + count]


@inner_kernel
def _add_tile(empty: Any, tile: int, lists: tuple, packed: np.ndarray, sums: np.ndarray, at: int) -> None:
    counts, places, values = lists
    for j in range(len(counts)):
        total = add_scaled(empty, np.float32(1), sums, at + j * tile)
        for k in range(unsigned(j * _ROWS), unsigned(j * _ROWS + counts[j])):
            total = add_scaled(total, values[k], packed, places[k])
        store(sums, at + j * tile, total)


@inner_kernel
def _pack(
    empty: Any, tile: int, x: np.ndarray, first: int, last: int, start: int, packed: np.ndarray
) -> None:
    for i in range(first, last):
        at = i * x.shape[1] + start
        store(packed, (i - first) * tile, add_scaled(empty, np.float32(1), x, at))
        for line in range(tile, 2 * tile + 16, 16):
            prefetch(x, at + line)


@kernel
def _add_rows(x: np.ndarray, grad: np.ndarray, low: int, high: int, tile: int, out: np.ndarray) -> None:
    """out = grad[low:high].T @ x[low:high]. The last tile overlaps the one before, so that none is partial."""
    inputs, outputs = x.shape[1], grad.shape[1]
    tiles = -(-inputs // tile)
    sums, packed = _aligned(tiles * outputs * tile), _aligned(_ROWS * tile)
    counts, places = np.empty(outputs, np.int64), np.empty(outputs * _ROWS, np.uint16)
    values = np.empty(outputs * _ROWS, np.float32)
    for first in range(low, high, _ROWS):
        last = min(first + _ROWS, high)
        counts[:] = 0
        for i in range(first, last):
            row, place = unsigned(i), (i - first) * tile
            for j in range(unsigned(outputs)):
                k, value = j * unsigned(_ROWS) + unsigned(counts[j]), grad[row, j]
                places[k], values[k] = place, value
                counts[j] += value != 0
        for number in range(tiles):
            start, at = min(number * tile, inputs - tile), number * outputs * tile
            if tile == 64:
                _pack(zeros(x, 64), 64, x, first, last, start, packed)
                _add_tile(zeros(x, 64), 64, (counts, places, values), packed, sums, at)
            else:
                _pack(zeros(x, 72), 72, x, first, last, start, packed)
                _add_tile(zeros(x, 72), 72, (counts, places, values), packed, sums, at)
    for number in range(tiles):
        start = min(number * tile, inputs - tile)
        for column in range(outputs):
            at = (number * outputs + column) * tile
            for lane in range(tile):
                out[unsigned(column), unsigned(start + lane)] = sums[unsigned(at + lane)]


@parallel_kernel
def partial_products(x: np.ndarray, grad: np.ndarray, tile: int, out: np.ndarray) -> None:
    """out[p] = grad.T @ x over stretch p of the rows. x is at least `tile` wide."""
    parts = len(out)
    for part in prange(parts):
        low, high = len(x) * np.int64(part) // parts, len(x) * (np.int64(part) + 1) // parts
        _add_rows(x, grad, low, high, tile, out[part])

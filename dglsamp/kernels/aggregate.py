"""Kernels that combine the rows of a dense table along a CSR matrix (offsets, columns, values).

A row of the result is made by one thread in one order, so results do not depend on the number of threads.
"""

import numpy as np
from numba import prange

from dglsamp.kernels.jit import kernel, parallel_kernel, prefetch, unsigned, widen
from dglsamp.kernels.scan import row_dots

_ROWS_AHEAD = 8


@kernel
def _share(offsets: np.ndarray, part: int, parts: int) -> int:
    """The first row of one of `parts` stretches of equal work, a row counting as two entries."""
    rows = len(offsets) - 1
    target, low, high = (offsets[rows] + 2 * rows) * part // parts, 0, rows
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if offsets[middle] + 2 * middle < target else (low, middle)
    return low


@kernel
def _prefetch_entry(x: np.ndarray, columns: np.ndarray, e: int, start: int, width: int) -> None:
    base = columns[unsigned(min(e + _ROWS_AHEAD, len(columns) - 1))] * x.shape[1] + start
    for j in range(0, min(width, 128), 16):
        prefetch(x, base + j)


@kernel
def _sum_rows(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    x: np.ndarray,
    own: np.ndarray,
    out: np.ndarray,
    low: int,
    high: int,
) -> None:
    width = out.shape[1] // 2 if len(own) else out.shape[1]
    x_start, out_start = unsigned(x.shape[1] - width), unsigned(out.shape[1] - width)
    for i in range(unsigned(low), unsigned(high)):
        if len(own):
            _prefetch_entry(x, own, np.int64(i), 0, width)
            a = unsigned(own[i])
            for j in range(unsigned(width)):
                out[i, j] = widen(x[a, j])
        for j in range(unsigned(width)):
            out[i, out_start + j] = 0
        e, end = offsets[i], offsets[i + unsigned(1)]
        while e + 4 <= end:  # four at once: fewer stores, and more loads in flight
            for k in range(4):
                _prefetch_entry(x, columns, e + k, np.int64(x_start), width)
            a, b = unsigned(columns[e]), unsigned(columns[e + 1])
            c, d = unsigned(columns[e + 2]), unsigned(columns[e + 3])
            wa, wb, wc, wd = values[e], values[e + 1], values[e + 2], values[e + 3]
            for j in range(unsigned(width)):
                at = x_start + j
                out[i, out_start + j] += (
                    wa * widen(x[a, at]) + wb * widen(x[b, at]) + wc * widen(x[c, at]) + wd * widen(x[d, at])
                )
            e += 4
        while e < end:
            _prefetch_entry(x, columns, e, np.int64(x_start), width)
            a, wa = unsigned(columns[e]), values[e]
            for j in range(unsigned(width)):
                out[i, out_start + j] += wa * widen(x[a, x_start + j])
            e += 1


@parallel_kernel
def weighted_sum(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    x: np.ndarray,
    own: np.ndarray,
    out: np.ndarray,
    threads: int,
) -> None:
    """out[i] = sum of values[e] * x[columns[e]], behind a copy of x[own[i]] unless `own` is empty.

    Where x is wider than the sum, its last columns are read.
    """
    for part in prange(threads):
        low, high = _share(offsets, np.int64(part), threads), _share(offsets, np.int64(part) + 1, threads)
        _sum_rows(offsets, columns, values, x, own, out, low, high)


@parallel_kernel
def dots(table: np.ndarray, rows: np.ndarray, vector: np.ndarray, out: np.ndarray, threads: int) -> None:
    """out = table[rows] @ vector."""
    for part in prange(threads):
        low, high = len(rows) * np.int64(part) // threads, len(rows) * (np.int64(part) + 1) // threads
        for i, value in enumerate(row_dots(table, rows[low:high], vector)):
            out[low + i] = value


@parallel_kernel
def weighted_max(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    winners: np.ndarray,
    threads: int,
) -> None:
    """out[i] = element-wise max of 0 and values[e] * x[columns[e]]; `winners` gets that e, or -1 for the 0."""
    for part in prange(threads):
        for i in range(
            _share(offsets, np.int64(part), threads), _share(offsets, np.int64(part) + 1, threads)
        ):
            row = unsigned(i)
            for j in range(x.shape[1]):
                out[row, j], winners[row, j] = 0, -1
            for e in range(offsets[i], offsets[i + 1]):
                _prefetch_entry(x, columns, e, 0, x.shape[1])
                source, value = unsigned(columns[e]), values[e]
                for j in range(x.shape[1]):
                    candidate, best, winner = value * x[source, j], out[row, j], winners[row, j]
                    winners[row, j] = np.int32(e) if candidate > best else winner
                    out[row, j] = candidate if candidate > best else best


@parallel_kernel
def weighted_max_gradient(
    columns: np.ndarray,
    values: np.ndarray,
    winners: np.ndarray,
    grad: np.ndarray,
    out: np.ndarray,
    threads: int,
) -> None:
    """Add each element of `grad` to its winner in `out`. Threads share out the columns."""
    width = grad.shape[1]
    for part in prange(threads):
        for i in range(len(grad)):
            for j in range(width * np.int64(part) // threads, width * (np.int64(part) + 1) // threads):
                e = winners[i, j]
                if e >= 0:
                    out[columns[e], j] += values[e] * grad[i, j]

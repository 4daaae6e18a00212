"""Kernels that combine the rows of a dense table along a CSR matrix (offsets, columns, values).

A row of the result is made by one thread in one order, so results do not depend on the number of threads.
"""

from typing import Any

import numpy as np
from numba import prange

from dglsamp.kernels.jit import inner_kernel, kernel, parallel_kernel, unsigned, widen
from dglsamp.kernels.lanes import add_scaled, store, zeros
from dglsamp.kernels.link import exact_rows
from dglsamp.kernels.scan import row_dot
from dglsamp.store.prefetch import prefetch

_ROWS_AHEAD = 8
_RUN = 32


@kernel
def _share(offsets: np.ndarray, part: int, parts: int) -> int:
    """The first row of one of `parts` stretches of equal work, a row counting as two entries."""
    rows = len(offsets) - 1
    target, low, high = (offsets[rows] + 2 * rows) * part // parts, 0, rows
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if offsets[middle] + 2 * middle < target else (low, middle)
    return low


@inner_kernel
def _prefetch_entry(x: np.ndarray, columns: np.ndarray, e: int, start: int, width: int) -> None:
    base = columns[unsigned(min(e + _ROWS_AHEAD, len(columns) - 1))] * x.shape[1] + start
    for j in range(0, width + 15, 16):
        prefetch(x, base + min(j, width - 1))


@inner_kernel
def _sum_tile(
    total: Any, count: int, entries: tuple, x: np.ndarray, start: int, out: np.ndarray, at: int
) -> None:
    columns, values, first, last = entries
    for e in range(first, last):
        _prefetch_entry(x, columns, e, start, count)
        total = add_scaled(total, values[unsigned(e)], x, columns[unsigned(e)] * x.shape[1] + start)
    store(out, at, total)


@inner_kernel
def _sum_row(entries: tuple, x: np.ndarray, start: int, width: int, out: np.ndarray, at: int) -> None:
    """A tile of columns at a time. The last tile overlaps the one before, so that none is partial."""
    done = 0
    while done < width:
        left = width - done
        if width >= 64 and left > 48:
            j, done = min(done, width - 64), done + 64
            _sum_tile(zeros(out, 64), 64, entries, x, start + j, out, at + j)
        elif width >= 40 and left > 24:
            j, done = min(done, width - 40), done + 40
            _sum_tile(zeros(out, 40), 40, entries, x, start + j, out, at + j)
        elif width >= 16:
            j, done = min(done, width - 16), done + 16
            _sum_tile(zeros(out, 16), 16, entries, x, start + j, out, at + j)
        elif width >= 4:
            j, done = min(done, width - 4), done + 4
            _sum_tile(zeros(out, 4), 4, entries, x, start + j, out, at + j)
        else:
            j, done = done, done + 1
            _sum_tile(zeros(out, 1), 1, entries, x, start + j, out, at + j)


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
    for i in range(low, high):
        if len(own):
            _prefetch_entry(x, own, i, 0, min(width, 128))
            row, source = unsigned(i), unsigned(own[i])
            for j in range(unsigned(width)):
                out[row, j] = widen(x[source, j])
        entries = columns, values, offsets[i], offsets[i + 1]
        _sum_row(entries, x, x.shape[1] - width, width, out, (i + 1) * out.shape[1] - width)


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


@kernel
def _propagate_run(propagation: tuple, rows: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    offsets, columns, values = exact_rows(propagation, rows)
    _sum_rows(offsets, columns, values, x, columns[:0], out, 0, len(rows))


@parallel_kernel
def _propagate(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    left: np.ndarray,
    loop: np.ndarray,
    right: np.ndarray,
    loops: bool,
    rows: np.ndarray,
    x: np.ndarray,
    out: np.ndarray,
    threads: int,
) -> None:
    for part in prange(threads):
        for low in range(np.int64(part) * _RUN, len(rows), threads * _RUN):
            run = slice(low, low + _RUN)
            _propagate_run((indptr, indices, weights, left, loop, right, loops), rows[run], x, out[run])


def propagate(propagation: tuple, rows: np.ndarray, x: np.ndarray, out: np.ndarray, threads: int) -> None:
    """out = P[rows] @ x. The coefficients are made a few rows at a time, and never leave the cache."""
    _propagate(*propagation, rows, x, out, threads)


@kernel
def _add_signed(
    table: np.ndarray, rows: np.ndarray, vector: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(rows)):
        _prefetch_entry(table, rows, max(0, i - _ROWS_AHEAD + 2), 0, table.shape[1])
        row = unsigned(rows[i])
        factor = factors[i] * np.sign(row_dot(table, row, vector))
        for j in range(table.shape[1]):
            out[j] += factor * widen(table[row, j])


@parallel_kernel
def signed_sums(
    table: np.ndarray, rows: np.ndarray, vector: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    """out[p] gains factor * sign(row @ vector) * row, over stretch p of the table's `rows`."""
    parts = len(out)
    for part in prange(parts):
        low, high = len(rows) * np.int64(part) // parts, len(rows) * (np.int64(part) + 1) // parts
        _add_signed(table, rows[low:high], vector, factors[low:high], out[part])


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
                _prefetch_entry(x, columns, e, 0, min(x.shape[1], 128))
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

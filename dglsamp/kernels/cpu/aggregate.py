"""Kernels that combine the rows of a dense table along a CSR matrix (offsets, columns, values).

One thread computes a whole output row, so the result does not depend on the number of threads.
"""

from typing import Any

import numpy as np
from numba import prange

from dglsamp.kernels.cpu.blocks import exact_rows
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
from dglsamp.kernels.cpu.lanes import WIDE, Lanes, add_scaled, store, zeros
from dglsamp.kernels.cpu.scan import row_dot
from dglsamp.store.prefetch import prefetch

_ROWS_AHEAD = 24
_CHUNK_ROWS = 32


@kernel
def _first_row(offsets: Ints, part: int, parts: int) -> int:
    """The first row of range `part`, of `parts` ranges of equal work. A row costs as much as two entries."""
    rows = len(offsets) - 1
    target, low, high = (offsets[rows] + 2 * rows) * part // parts, 0, rows
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if offsets[middle] + 2 * middle < target else (low, middle)
    return low


@inner_kernel
def rows_of(offsets: Ints, part: int, parts: int) -> tuple[int, int]:
    return _first_row(offsets, np.int64(part), parts), _first_row(offsets, np.int64(part) + 1, parts)


@inner_kernel
def _prefetch_entry(x: Floats, columns: Ints, e: int, start: int, most: int, width: int) -> None:
    """Prefetch x[columns[e], start : start + width]. `most` bounds `width`; if it is constant, the loop unrolls."""
    base = columns[unsigned(min(e, len(columns) - 1))] * x.shape[1] + start
    for j in range(0, most + 15, 16):
        prefetch(x, base + min(j, width - 1))


@inner_kernel
def _sum_tiles(zero: Lanes, tile: int, row: tuple, done: Any) -> Any:
    """Sum two tiles of columns, from `done` on. At the row's end they overlap, so that neither is partial."""
    columns, values, first, last, x, width, out, at = row
    high = min(done + tile, width - tile)
    low, skipped = min(done, high), x.shape[1] - width
    left = right = zero
    for e in range(first, last):
        _prefetch_entry(x, columns, e + _ROWS_AHEAD, skipped + low, 2 * tile, high + tile - low)
        value, start = values[unsigned(e)], columns[unsigned(e)] * x.shape[1] + skipped
        left, right = add_scaled(left, value, x, start + low), add_scaled(right, value, x, start + high)
    store(out, at + low, left)
    store(out, at + high, right)
    return high + tile


@inner_kernel
def _sum_row(row: tuple, width: int, out: Floats) -> None:
    done = np.int64(0)  # for a literal 0, Numba would compile each tile twice
    while done < width:
        if WIDE and width - done > 64:
            done = _sum_tiles(zeros(out, 64), 64, row, done)
        elif width - done > 32:
            done = _sum_tiles(zeros(out, 32), 32, row, done)
        elif width >= 16:
            done = _sum_tiles(zeros(out, 16), 16, row, done)
        elif width >= 4:
            done = _sum_tiles(zeros(out, 4), 4, row, done)
        else:
            done = _sum_tiles(zeros(out, 1), 1, row, done)


@kernel
def _sum_rows(
    offsets: Ints, columns: Ints, values: Floats, x: Floats, own: Ints, out: Floats, span: tuple, rows: tuple
) -> None:
    start, width = span[0], span[1] - span[0]
    for i in range(rows[0], rows[1]):
        if len(own):
            _prefetch_entry(x, own, i + 8, 0, min(width, 128), width)
            row, source = unsigned(i), unsigned(own[i])
            for j in range(unsigned(width)):
                out[row, j] = widen(x[source, j])
        _sum_row(
            (columns, values, offsets[i], offsets[i + 1], x, width, out, i * out.shape[1] + start), width, out
        )


@parallel_kernel
def weighted_sum(
    offsets: Ints,
    columns: Ints,
    values: Floats,
    x: Floats,
    own: Ints,
    out: Floats,
    start: int,
    stop: int,
    threads: int,
) -> None:
    """out[i, start:stop] = sum of values[e] * x[columns[e]]. Unless `own` is empty, out[i] begins with x[own[i]].

    Where x is wider than the sum, its last columns are read.
    """
    for part in prange(threads):
        _sum_rows(offsets, columns, values, x, own, out, (start, stop), rows_of(offsets, part, threads))


@kernel
def patched_sum(offsets: Ints, columns: Ints, values: Floats, own: Floats, rows: Ints, x: Floats) -> Floats:
    """`weighted_sum`, where source j is own[j] if there is such a row, and else x[rows[j]]."""
    far, far_values = np.zeros_like(columns), np.zeros_like(values)
    for e, column in enumerate(columns):
        if column >= len(own):
            far[e], far_values[e] = rows[column], values[e]
    out = np.empty_like(own)
    _sum_rows(offsets, far, far_values, x, far[:0], out, (0, out.shape[1]), (0, len(out)))
    for i in range(len(out)):
        for e in range(offsets[i], offsets[i + 1]):
            for j in range(out.shape[1] if columns[e] < len(own) else 0):
                out[i, j] += values[e] * own[columns[e], j]
    return out


@kernel
def _scatter_rows(offsets: Ints, columns: Ints, values: Floats, grad: Floats, out: Floats) -> None:
    out[:] = 0
    width = grad.shape[1]
    for i in range(len(grad)):
        for e in range(unsigned(offsets[i]), unsigned(offsets[i + 1])):
            value, column = values[e], columns[e]
            for j in range(0, width - 15, 16):
                at = column * width + j
                before = add_scaled(zeros(out, 16), out.dtype.type(1), out, at)
                store(out, at, add_scaled(before, value, grad, i * width + j))
            for j in range(width & -16, width):
                out[unsigned(column), unsigned(j)] += value * grad[unsigned(i), unsigned(j)]


@parallel_kernel
def transposed_sums(offsets: Ints, columns: Ints, values: Floats, grad: Floats, out: Floats) -> None:
    """matrix.T @ grad, as one partial sum out[p] per thread. For a matrix with few columns."""
    for part in prange(len(out)):
        low, high = rows_of(offsets, part, len(out))
        _scatter_rows(offsets[low:], columns, values, grad[low:high], out[part])


@kernel
def _propagate_chunk(propagation: tuple, rows: Ints, x: Floats, out: Floats) -> None:
    offsets, columns, values = exact_rows(propagation, rows)
    _sum_rows(offsets, columns, values, x, columns[:0], out, (0, out.shape[1]), (0, len(rows)))


@parallel_kernel
def propagate(propagation: tuple, rows: Ints, x: Floats, out: Floats, threads: int) -> None:
    """out = P[rows] @ x. The coefficients are made a few rows at a time, and never leave the cache."""
    for part in prange(threads):
        for low in range(np.int64(part) * _CHUNK_ROWS, len(rows), threads * _CHUNK_ROWS):
            chunk = slice(low, low + _CHUNK_ROWS)
            _propagate_chunk(propagation, rows[chunk], x, out[chunk])


@kernel
def _add_signed(table: Floats, rows: Ints, vector: Floats, factors: Floats, out: Floats) -> None:
    for i in range(len(rows)):
        _prefetch_entry(table, rows, i + 3, 0, table.shape[1], table.shape[1])
        row = unsigned(rows[i])
        factor = factors[i] * np.sign(row_dot(table, row, vector))
        for j in range(table.shape[1]):
            out[j] += factor * widen(table[row, j])


@parallel_kernel
def signed_sums(table: Floats, rows: Ints, vector: Floats, factors: Floats, out: Floats) -> None:
    """out[p] gains factor * sign(row @ vector) * row, summed over thread p's range of table[rows]."""
    for part in prange(len(out)):
        low, high = share(len(rows), part, len(out))
        _add_signed(table, rows[low:high], vector, factors[low:high], out[part])


@parallel_kernel
def weighted_max(
    offsets: Ints, columns: Ints, values: Floats, x: Floats, out: Floats, winners: Ints, threads: int
) -> None:
    """out[i] = element-wise max of 0 and values[e] * x[columns[e]]; `winners` gets that e, or -1 for the 0."""
    for part in prange(threads):
        low, high = rows_of(offsets, part, threads)
        for i in range(low, high):
            row = unsigned(i)
            for j in range(x.shape[1]):
                out[row, j], winners[row, j] = 0, -1
            for e in range(offsets[i], offsets[i + 1]):
                _prefetch_entry(x, columns, e + _ROWS_AHEAD, 0, min(x.shape[1], 128), x.shape[1])
                source, value = unsigned(columns[e]), values[e]
                for j in range(x.shape[1]):
                    candidate, best, winner = value * x[source, j], out[row, j], winners[row, j]
                    winners[row, j] = np.int32(e) if candidate > best else winner
                    out[row, j] = candidate if candidate > best else best


@parallel_kernel
def weighted_max_gradient(
    columns: Ints, values: Floats, winners: Ints, grad: Floats, out: Floats, threads: int
) -> None:
    """Add each element of `grad` to its winner in `out`. Each thread takes a range of the columns."""
    for part in prange(threads):
        low, high = share(grad.shape[1], part, threads)
        for i in range(len(grad)):
            for j in range(low, high):
                e = winners[i, j]
                if e >= 0:
                    out[columns[e], j] += values[e] * grad[i, j]

"""Sums under a CSR matrix that holds a number per entry and head, and the gradient of those numbers.

A table of shape (rows, heads, width) comes as its flat memory and the strides of a row and of a head. Where the
last is 0, all heads read the same numbers. No result depends on the number of threads.
"""

import numpy as np
from numba import prange

from dglsamp.kernels.cpu.aggregate import rows_of
from dglsamp.kernels.cpu.jit import AHEAD, Floats, Ints, inner_kernel, kernel, parallel_kernel, unsigned
from dglsamp.kernels.cpu.lanes import WIDE, add_scaled, constant, lane_sum, load, store, zeros
from dglsamp.store.prefetch import prefetch

_TILES = (32 if WIDE else 16, 8, 1)  # floats


def tile_for(width: int) -> tuple[int, ...]:
    return constant(next(tile for tile in _TILES if tile <= width))


@inner_kernel
def _prefetch_part(x: Floats, columns: Ints, e: int, stride: int, part: int, lines: int) -> None:
    """Of entry e's row. Each pass over some entries fetches one part, so that memory is never left idle."""
    start = columns[unsigned(min(e, len(columns) - 1))] * stride + 16 * part * lines
    for line in range(lines):
        prefetch(x, start + 16 * line)


@inner_kernel
def _lines_per_part(heads: int, width: int, step: int, parts: int) -> int:
    return -(-((heads * width if step else width) + 15) // (16 * parts))


@kernel
def _tiles(heads: int, width: int, step: int, tile: int) -> Ints:
    """Per tile: its head, and where it begins in a row of the table and of the sums.

    A head's last tile overlaps the one before, and the very last is repeated up to a multiple of four.
    """
    count = heads * -(-width // tile)
    tiles = np.empty((-(-count // 4) * 4, 3), np.int64)
    for t in range(len(tiles)):
        number, head = divmod(min(t, count - 1), heads)
        start = min(number * tile, width - tile)
        tiles[t, 0], tiles[t, 1], tiles[t, 2] = head, head * step + start, head * width + start
    return tiles


@kernel
def _sum_rows(
    offsets: Ints,
    columns: Ints,
    values: Floats,
    x: Floats,
    strides: tuple,
    tile: tuple,
    out: Floats,
    low: int,
    high: int,
) -> None:
    """Four tiles at a time, which keeps the multipliers busy."""
    (stride, step), (_, heads, width) = strides, out.shape
    tiles = _tiles(heads, width, step, len(tile))
    lines = _lines_per_part(heads, width, step, len(tiles) // 4)
    for i in range(low, high):
        first, last, at = offsets[i], offsets[i + 1], i * heads * width
        ahead = min(max(last - first, AHEAD), 4 * AHEAD)  # a row, since its first pass meets every entry
        for t in range(0, len(tiles), 4):
            t0, t1, t2, t3 = unsigned(t), unsigned(t + 1), unsigned(t + 2), unsigned(t + 3)
            h0, h1 = unsigned(tiles[t0, 0]), unsigned(tiles[t1, 0])
            h2, h3 = unsigned(tiles[t2, 0]), unsigned(tiles[t3, 0])
            x0, x1, x2, x3 = tiles[t0, 1], tiles[t1, 1], tiles[t2, 1], tiles[t3, 1]
            s0 = s1 = s2 = s3 = zeros(out, tile)
            for e in range(first, last):
                _prefetch_part(x, columns, e + ahead, stride, t // 4, lines)
                k, row = unsigned(e), columns[unsigned(e)] * stride
                s0 = add_scaled(s0, values[k, h0], x, row + x0)
                s1 = add_scaled(s1, values[k, h1], x, row + x1)
                s2 = add_scaled(s2, values[k, h2], x, row + x2)
                s3 = add_scaled(s3, values[k, h3], x, row + x3)
            store(out, at + tiles[t0, 2], s0)
            store(out, at + tiles[t1, 2], s1)
            store(out, at + tiles[t2, 2], s2)
            store(out, at + tiles[t3, 2], s3)


@parallel_kernel
def head_sums(
    offsets: Ints,
    columns: Ints,
    values: Floats,
    x: Floats,
    strides: tuple,
    tile: tuple,
    out: Floats,
    threads: int,
) -> None:
    """out[i, h] = the sum of values[e, h] * x[columns[e], h] over the entries e of row i."""
    for part in prange(threads):
        low, high = rows_of(offsets, part, threads)
        _sum_rows(offsets, columns, values, x, strides, tile, out, low, high)


@kernel
def _dot_rows(
    offsets: Ints,
    columns: Ints,
    x: Floats,
    y: Floats,
    strides: tuple,
    width: int,
    tile: tuple,
    out: Floats,
    low: int,
    high: int,
) -> None:
    """Four entries at a time. The last tile overlaps the one before, so `fresh` is 0 where that has counted."""
    (stride, step, y_stride, y_step), heads, size = strides, out.shape[1], len(tile)
    zero, whole = zeros(out, tile), width // size * size
    ramp = np.empty(2 * size, out.dtype)
    for j in range(2 * size):
        ramp[j] = j >= size
    fresh, lines = load(zero, ramp, width - whole), _lines_per_part(heads, width, step, heads)
    for i in range(low, high):
        last = offsets[i + 1] - 1
        for e in range(offsets[i], last + 1, 4):
            e0, e1 = unsigned(e), unsigned(min(e + 1, last))
            e2, e3 = unsigned(min(e + 2, last)), unsigned(min(e + 3, last))
            x0, x1, x2, x3 = (
                columns[e0] * stride,
                columns[e1] * stride,
                columns[e2] * stride,
                columns[e3] * stride,
            )
            for h in range(heads):
                for later in range(e + AHEAD, e + AHEAD + 4):
                    _prefetch_part(x, columns, later, stride, h, lines)
                s0 = s1 = s2 = s3 = zero
                start, row = h * step, i * y_stride + h * y_step
                for j in range(0, whole, size):
                    factors, at = load(zero, y, row + j), start + j
                    s0, s1 = add_scaled(s0, factors, x, x0 + at), add_scaled(s1, factors, x, x1 + at)
                    s2, s3 = add_scaled(s2, factors, x, x2 + at), add_scaled(s3, factors, x, x3 + at)
                if whole < width:
                    factors, at = add_scaled(zero, fresh, y, row + width - size), start + width - size
                    s0, s1 = add_scaled(s0, factors, x, x0 + at), add_scaled(s1, factors, x, x1 + at)
                    s2, s3 = add_scaled(s2, factors, x, x2 + at), add_scaled(s3, factors, x, x3 + at)
                head = unsigned(h)
                out[e0, head], out[e1, head] = lane_sum(s0), lane_sum(s1)
                out[e2, head], out[e3, head] = lane_sum(s2), lane_sum(s3)


@parallel_kernel
def edge_dots(
    offsets: Ints,
    columns: Ints,
    x: Floats,
    y: Floats,
    strides: tuple,
    width: int,
    tile: tuple,
    out: Floats,
    threads: int,
) -> None:
    """out[e, h] = x[columns[e], h] @ y[i, h], for the entries e of row i. `strides` holds x's, then y's."""
    for part in prange(threads):
        low, high = rows_of(offsets, part, threads)
        _dot_rows(offsets, columns, x, y, strides, width, tile, out, low, high)

"""Products of a tall matrix, given as rows of a table x, with a small one.

Unlike BLAS, they read the rows in place, apply the activation while its input is in the cache, and use the widest
vectors on any vendor's processor. `python -m benchmarks.plumbing` compares them with torch.
"""

import numpy as np
from numba import prange
from numba.cpython.unsafe.numbers import trailing_zeros

from dglsamp.kernels.cpu.activation import BLOCK, Mask, activate_block, blocks_of, gate_block
from dglsamp.kernels.cpu.jit import Floats, Ints, kernel, parallel_kernel, unsigned, widen
from dglsamp.kernels.cpu.lanes import WIDE, add_scaled, store, zeros
from dglsamp.kernels.cpu.random import bits
from dglsamp.store.prefetch import prefetch

PANEL = 64 if WIDE else 16  # floats; five such sums fill the vector registers
TILE = 128 if WIDE else 64  # floats; one such sum keeps the multipliers busy
_DEPTH = 256  # rows of the small matrix that stay in the second-level cache
_ONE = np.float32(1)


@kernel
def _aligned(rows: int, width: int) -> Floats:
    """Zeros aligned to a cache line, with each row padded to whole panels."""
    width = -(-width // PANEL) * PANEL
    array = np.zeros(rows * width + 16, np.float32)
    skip = np.int64((64 - array.ctypes.data % 64) % 64 // 4)
    return array[skip : skip + rows * width].reshape(rows, width)


@kernel
def _copy(source: Floats, bias: Floats, out: Floats) -> None:
    """out = source + bias, for the rows that both `source` and `out` have."""
    for i in range(unsigned(min(len(source), len(out)))):
        for j in range(unsigned(len(bias))):
            out[i, j] = source[i, j] + bias[j]


@kernel
def _pack(matrix: Floats, out: Floats) -> None:
    """Make each panel of columns contiguous. With a stride, its rows would compete for a few cache sets."""
    zero = zeros(out, PANEL)
    for column in range(0, matrix.shape[1], PANEL):
        for k in range(len(matrix)):
            row = add_scaled(zero, _ONE, matrix, k * matrix.shape[1] + column)
            store(out, column * len(matrix) + k * PANEL, row)


@kernel
def _cache_lines(x: Floats, starts: Ints) -> Ints:
    """The index of one element in each cache line of the rows that begin at `starts`."""
    step = 64 // x.itemsize
    count = (x.shape[1] + 2 * step - 2) // step
    lines = np.zeros(len(starts) * count + 1, np.int64)
    for i in range(len(starts)):
        for line in range(count):
            lines[unsigned(i * count + line)] = starts[i] + min(line * step, x.shape[1] - 1)
    return lines


@kernel
def _add_product(
    x: Floats, x_rows: Ints, x_columns: Ints, right: Floats, sums: Floats, upcoming: Ints
) -> None:
    """sums[i] += the sum over k of x.flat[x_rows[i] + x_columns[k]] * right[k]. Prefetches x.flat[upcoming].

    `right` is packed. It takes five i at a time, so `sums` needs up to four spare rows. Six are no quicker.
    """
    flat, width, last, zero = x.reshape(-1), sums.shape[1], len(x_rows) - 1, zeros(sums, PANEL)
    steps = width // PANEL * (last // 5 + 1) * len(x_columns)
    fetched, pace = 0, ((len(upcoming) - 1) << 16) // steps
    for low in range(0, len(x_columns), _DEPTH):
        for i in range(0, len(x_rows), 5):
            x0, x1, x2 = x_rows[i], x_rows[min(i + 1, last)], x_rows[min(i + 2, last)]
            x3, x4 = x_rows[min(i + 3, last)], x_rows[min(i + 4, last)]
            for column in range(0, width, PANEL):
                s0 = s1 = s2 = s3 = s4 = zero
                for k in range(low, min(low + _DEPTH, len(x_columns))):
                    prefetch(flat, upcoming[unsigned(fetched >> 16)])
                    fetched += pace
                    step, at = x_columns[unsigned(k)], column * len(right) + k * PANEL
                    if step < 0:  # never; a second exit keeps LLVM from unrolling, which spills the sums
                        break
                    s0 = add_scaled(s0, widen(flat[unsigned(x0 + step)]), right, at)
                    s1 = add_scaled(s1, widen(flat[unsigned(x1 + step)]), right, at)
                    s2 = add_scaled(s2, widen(flat[unsigned(x2 + step)]), right, at)
                    s3 = add_scaled(s3, widen(flat[unsigned(x3 + step)]), right, at)
                    s4 = add_scaled(s4, widen(flat[unsigned(x4 + step)]), right, at)
                at = i * width + column
                for total in (s0, s1, s2, s3, s4):
                    store(sums, at, add_scaled(total, _ONE, sums, at))
                    at += width


@kernel
def _block(array: np.ndarray, block: int) -> np.ndarray:
    return array[block * BLOCK : (block + 1) * BLOCK]


@kernel
def _multiply(
    x: Floats,
    starts: Ints,
    weight: Floats,
    bias: Floats,
    rate: float,
    key: int,
    out: Floats,
    mask: Mask,
    part: int,
    parts: int,
) -> None:
    padded, right = _aligned(*weight.shape), _aligned(*weight.shape)
    z, columns = _aligned(BLOCK, len(bias)), np.arange(len(weight))
    _copy(weight, np.zeros_like(bias), padded)
    _pack(padded, right)
    for block in blocks_of(len(starts), part, parts):
        z[:] = 0
        _add_product(x, _block(starts, block), columns, right, z, _cache_lines(x, _block(starts, block + 1)))
        if len(mask):
            activate_block(z, bias, rate, bits(key, block), _block(out, block), mask[block])
        else:
            _copy(z, bias, _block(out, block))


@parallel_kernel
def multiply(
    x: Floats,
    starts: Ints,
    weight: Floats,
    bias: Floats,
    rate: float,
    key: int,
    out: Floats,
    mask: Mask,
    threads: int,
) -> None:
    """out = rows @ weight + bias, for the rows that begin at x.flat[starts].

    Unless `mask` is empty, ReLU and dropout follow, and fill it.
    """
    for part in prange(threads):
        _multiply(x, starts, weight, bias, rate, key, out, mask, np.int64(part), threads)


@kernel
def _add_where_set(x: Floats, starts: Ints, grad: Floats, words: Mask, sums: Floats, upcoming: Ints) -> None:
    """sums[j] += the sum of grad[i, j] * row i, over the bits i of words[j]. The last tile overlaps the one before."""
    tiles, zero, packed = sums.shape[1] // TILE, zeros(sums, TILE), _aligned(BLOCK, TILE)
    fetched, pace = 0, -(-len(upcoming) // (tiles * len(words)))
    for tile in range(tiles):
        for i, start in enumerate(starts):  # a copy fits the first-level cache
            store(packed, i * TILE, add_scaled(zero, _ONE, x, start + min(tile * TILE, x.shape[1] - TILE)))
        for j in range(unsigned(len(words))):
            for line in range(fetched, min(fetched + pace, len(upcoming))):
                prefetch(x, upcoming[unsigned(line)])
            fetched += pace
            total, word, at = zero, words[j], (tile * len(words) + np.int64(j)) * TILE
            while word:
                row = unsigned(trailing_zeros(word))  # type: ignore[call-arg]
                total = add_scaled(total, grad[row, j], packed, np.int64(row) * TILE)
                word &= word - unsigned(1)
            store(sums, at, add_scaled(total, _ONE, sums, at))


@kernel
def _transposed(
    x: Floats,
    starts: Ints,
    grad: Floats,
    mask: Mask,
    scale: float,
    sparse: bool,
    out: Floats,
    part: int,
    parts: int,
) -> None:
    inputs, outputs = x.shape[1], grad.shape[1]
    gated, columns, total = _aligned(BLOCK, outputs), np.arange(inputs), out[inputs]
    sums = _aligned(outputs, -(-inputs // TILE) * TILE) if sparse else _aligned(inputs + 4, outputs)
    right = _aligned(BLOCK, outputs)
    total[:] = 0
    for block in blocks_of(len(starts), part, parts):
        words = mask[block] if len(mask) else mask.reshape(-1)
        gate_block(_block(grad, block), words, scale, gated, total)
        upcoming = _cache_lines(x, _block(starts, block + 1))
        if sparse:
            _add_where_set(x, _block(starts, block), gated, words, sums, upcoming)
        else:
            _pack(gated, right)
            _add_product(x, columns, _block(starts, block), right, sums, upcoming)
    if not sparse:
        _copy(sums[:inputs], np.zeros_like(total), out)
        return
    for tile, lanes in enumerate(sums.reshape(-1, outputs, TILE)):
        first = min(tile * TILE, inputs - TILE)
        for lane in range(TILE):
            for j in range(outputs):
                out[unsigned(first + lane), j] = lanes[j, lane]


@parallel_kernel
def multiply_transposed(
    x: Floats, starts: Ints, grad: Floats, mask: Mask, scale: float, sparse: bool, out: Floats
) -> None:
    """The gradients of `multiply`'s weight and, in a last row, its bias: one partial sum out[p] per thread.

    `sparse` skips the entries that the mask zeroed, and needs rows of at least a tile.
    """
    for part in prange(len(out)):
        _transposed(x, starts, grad, mask, scale, sparse, out[part], np.int64(part), len(out))

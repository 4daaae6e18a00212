"""Products of a tall matrix, given as `rows` of a table x, with a small one.

Unlike BLAS, they read the rows where they lie, apply the activation while its input is in the cache, and use
the widest vectors of any maker's processor.
"""

import numpy as np
from numba import prange
from numba.cpython.unsafe.numbers import trailing_zeros

from dglsamp.kernels.activation import BLOCK, activate_block, blocks_of, gate_block
from dglsamp.kernels.jit import kernel, parallel_kernel, unsigned, widen
from dglsamp.kernels.lanes import WIDE, add_scaled, store, zeros
from dglsamp.kernels.random import bits
from dglsamp.store.prefetch import prefetch

PANEL = 64 if WIDE else 16  # floats; five such sums fill the vector registers
TILE = 128 if WIDE else 64  # floats; one such sum keeps the multipliers busy
_DEPTH = 256  # rows of the small matrix that stay in the second-level cache
_ONE = np.float32(1)


@kernel
def _aligned(rows: int, width: int) -> np.ndarray:
    """Zeros that begin a cache line, with a whole number of panels in a row."""
    width = -(-width // PANEL) * PANEL
    array = np.zeros(rows * width + 16, np.float32)
    skip = np.int64((64 - array.ctypes.data % 64) % 64 // 4)
    return array[skip : skip + rows * width].reshape(rows, width)


@kernel
def _copy(source: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """out = source + bias, where both have rows."""
    for i in range(unsigned(min(len(source), len(out)))):
        for j in range(unsigned(len(bias))):
            out[i, j] = source[i, j] + bias[j]


@kernel
def _pack(matrix: np.ndarray, out: np.ndarray) -> None:
    """Lay each panel of columns out in one run. At a stride, its rows would compete for a few cache sets."""
    none = zeros(out, PANEL)
    for column in range(0, matrix.shape[1], PANEL):
        for k in range(len(matrix)):
            row = add_scaled(none, _ONE, matrix, k * matrix.shape[1] + column)
            store(out, column * len(matrix) + k * PANEL, row)


@kernel
def _cache_lines(x: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """An element in each cache line of the rows that begin at `starts`."""
    step = 64 // x.itemsize
    count = (x.shape[1] + 2 * step - 2) // step
    lines = np.zeros(len(starts) * count + 1, np.int64)
    for i in range(len(starts)):
        for line in range(count):
            lines[unsigned(i * count + line)] = starts[i] + min(line * step, x.shape[1] - 1)
    return lines


@kernel
def _add_product(
    x: np.ndarray,
    across: np.ndarray,
    along: np.ndarray,
    right: np.ndarray,
    sums: np.ndarray,
    soon: np.ndarray,
) -> None:
    """sums[i] += the sum over k of x.flat[across[i] + along[k]] * right[k], while x.flat[soon] is fetched.

    `right` is packed. It takes five i at a time, so `sums` needs up to four spare rows. Six are no quicker.
    """
    flat, width, last, none = x.reshape(-1), sums.shape[1], len(across) - 1, zeros(sums, PANEL)
    steps = width // PANEL * (last // 5 + 1) * len(along)
    fetched, pace = 0, ((len(soon) - 1) << 16) // steps
    for low in range(0, len(along), _DEPTH):
        for i in range(0, len(across), 5):
            x0, x1, x2 = across[i], across[min(i + 1, last)], across[min(i + 2, last)]
            x3, x4 = across[min(i + 3, last)], across[min(i + 4, last)]
            for column in range(0, width, PANEL):
                s0 = s1 = s2 = s3 = s4 = none
                for k in range(low, min(low + _DEPTH, len(along))):
                    prefetch(flat, soon[unsigned(fetched >> 16)])
                    fetched += pace
                    step, at = along[unsigned(k)], column * len(right) + k * PANEL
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
    x: np.ndarray,
    starts: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    rate: float,
    key: int,
    out: np.ndarray,
    mask: np.ndarray,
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
    x: np.ndarray,
    starts: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    rate: float,
    key: int,
    out: np.ndarray,
    mask: np.ndarray,
    threads: int,
) -> None:
    """out = rows @ weight + bias, for the rows that begin at x.flat[starts]. With a `mask` to fill, it is activated."""
    for part in prange(threads):
        _multiply(x, starts, weight, bias, rate, key, out, mask, np.int64(part), threads)


@kernel
def _add_where_set(
    x: np.ndarray, starts: np.ndarray, grad: np.ndarray, words: np.ndarray, sums: np.ndarray, soon: np.ndarray
) -> None:
    """sums[j] += the sum of grad[i, j] * row i, over the bits i of words[j]. The last tile overlaps the one before."""
    tiles, none, packed = sums.shape[1] // TILE, zeros(sums, TILE), _aligned(BLOCK, TILE)
    fetched, pace = 0, -(-len(soon) // (tiles * len(words)))
    for tile in range(tiles):
        for i, start in enumerate(starts):  # a copy fits the first-level cache
            store(packed, i * TILE, add_scaled(none, _ONE, x, start + min(tile * TILE, x.shape[1] - TILE)))
        for j in range(unsigned(len(words))):
            for line in range(fetched, min(fetched + pace, len(soon))):
                prefetch(x, soon[unsigned(line)])
            fetched += pace
            total, word, at = none, words[j], (tile * len(words) + np.int64(j)) * TILE
            while word:
                row = unsigned(trailing_zeros(word))  # type: ignore[call-arg]
                total = add_scaled(total, grad[row, j], packed, np.int64(row) * TILE)
                word &= word - unsigned(1)
            store(sums, at, add_scaled(total, _ONE, sums, at))


@kernel
def _transposed(
    x: np.ndarray,
    starts: np.ndarray,
    grad: np.ndarray,
    mask: np.ndarray,
    scale: float,
    sparse: bool,
    out: np.ndarray,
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
        soon = _cache_lines(x, _block(starts, block + 1))
        if sparse:
            _add_where_set(x, _block(starts, block), gated, words, sums, soon)
        else:
            _pack(gated, right)
            _add_product(x, columns, _block(starts, block), right, sums, soon)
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
    x: np.ndarray,
    starts: np.ndarray,
    grad: np.ndarray,
    mask: np.ndarray,
    scale: float,
    sparse: bool,
    out: np.ndarray,
) -> None:
    """The gradients of `multiply`'s weight and, in a last row, its bias: out[p] is thread p's share.

    `sparse` skips what the mask stopped, and needs rows of at least a tile.
    """
    for part in prange(len(out)):
        _transposed(x, starts, grad, mask, scale, sparse, out[part], np.int64(part), len(out))

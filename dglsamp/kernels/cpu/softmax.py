"""Attention's softmax over each row of a CSR matrix, with a lane for each head.

`sent` is the flat memory of the sources' scores, whose rows are `stride` apart. `heads` comes from `constant`.
"""

import numpy as np
from numba import prange

from dglsamp.kernels.cpu.aggregate import rows_of
from dglsamp.kernels.cpu.jit import Floats, Ints, kernel, parallel_kernel, unsigned
from dglsamp.kernels.cpu.lanes import Lanes, add_scaled, load, minus, over, store, times, where_above, zeros

SLOPE = 0.2  # of the leaky ReLU, below zero


@kernel
def _filled(like: Floats, heads: tuple, value: float) -> Lanes:
    return load(zeros(like, heads), np.full(len(heads), value, like.dtype), 0)


@kernel
def _shift_rows(
    offsets: Ints,
    columns: Ints,
    weights: Floats,
    sent: Floats,
    stride: int,
    own: Floats,
    heads: tuple,
    out: Floats,
    low: int,
    high: int,
) -> None:
    zero, slope, lowest = zeros(out, heads), _filled(out, heads, SLOPE), _filled(out, heads, -np.inf)
    for i in range(low, high):
        top, score = lowest, load(zero, own, i * len(heads))
        for e in range(offsets[i], offsets[i + 1]):
            logit = add_scaled(score, 1, sent, columns[unsigned(e)] * stride)
            logit = where_above(logit, zero, logit, times(logit, slope))
            store(out, e * len(heads), logit)
            if weights[unsigned(e)] > 0:
                top = where_above(top, logit, top, logit)
        for e in range(offsets[i], offsets[i + 1]):
            shifted = minus(load(zero, out, e * len(heads)), top)
            store(out, e * len(heads), where_above(shifted, zero, zero, shifted))


@parallel_kernel
def shifted_logits(
    offsets: Ints,
    columns: Ints,
    weights: Floats,
    sent: Floats,
    stride: int,
    own: Floats,
    heads: tuple,
    out: Floats,
    threads: int,
) -> None:
    """out[e] = leaky ReLU(sent[columns[e]] + own[i]), less row i's largest that has a weight, and at most 0."""
    for part in prange(threads):
        low, high = rows_of(offsets, part, threads)
        _shift_rows(offsets, columns, weights, sent, stride, own, heads, out, low, high)


@kernel
def normalise(offsets: Ints, weights: Floats, heads: tuple, values: Floats) -> None:
    """Multiply values[e] by weights[e], and rescale each row and head to sum to 1, unless it is all zeros."""
    zero, one = zeros(values, heads), _filled(values, heads, 1.0)
    for i in range(len(offsets) - 1):
        total = zero
        for e in range(offsets[i], offsets[i + 1]):
            total = add_scaled(total, weights[unsigned(e)], values, e * len(heads))
        total = where_above(total, zero, total, one)
        for e in range(offsets[i], offsets[i + 1]):
            term = add_scaled(zero, weights[unsigned(e)], values, e * len(heads))
            store(values, e * len(heads), over(term, total))


@kernel
def softmax_gradient(
    offsets: Ints,
    columns: Ints,
    sent: Floats,
    stride: int,
    own: Floats,
    heads: tuple,
    shares: Floats,
    grad: Floats,
    sent_grad: Floats,
    own_grad: Floats,
) -> None:
    """From the gradient of the softmax's `shares`, add to that of `sent` and write that of `own`."""
    count, zero = len(heads), zeros(grad, heads)
    one, slope = _filled(grad, heads, 1.0), _filled(grad, heads, SLOPE)
    for i in range(len(offsets) - 1):
        mean, total, score = zero, zero, load(zero, own, i * count)
        for e in range(offsets[i], offsets[i + 1]):
            mean = add_scaled(mean, load(zero, shares, e * count), grad, e * count)
        for e in range(offsets[i], offsets[i + 1]):
            source = columns[unsigned(e)]
            slopes = where_above(add_scaled(score, 1, sent, source * stride), zero, one, slope)
            factors = times(slopes, minus(load(zero, grad, e * count), mean))
            before = load(zero, sent_grad, source * count)
            store(sent_grad, source * count, add_scaled(before, factors, shares, e * count))
            total = add_scaled(total, factors, shares, e * count)
        store(own_grad, i * count, total)

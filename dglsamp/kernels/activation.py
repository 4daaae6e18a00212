"""Dropout, alone or fused with ReLU, on flat arrays. No mask is stored."""

import numpy as np
from numba import prange

from dglsamp.kernels.jit import kernel, parallel_kernel, unsigned
from dglsamp.kernels.random import bits

_BLOCK = 4096


@kernel
def _drop_block(x: np.ndarray, block: int, rate: float, relu: bool, key: int) -> None:
    word = np.uint32  # 32-bit arithmetic vectorises; 64-bit multiplication does not
    start = unsigned(block * _BLOCK)
    salt, threshold = bits(key, block), word(rate * 2.0**32)
    low, high = word(salt), word(salt >> unsigned(32))
    scale, zero = x.dtype.type(1 / (1 - rate)), x.dtype.type(0)
    for j in range(min(unsigned(_BLOCK), unsigned(len(x)) - start)):
        z = word(word(word(j) * word(0x9E3779B1)) + low)
        z = word(word(z ^ word(z >> word(16))) * word(0x7FEB352D))
        z = word(word(z ^ word(z >> word(15)) ^ high) * word(0x846CA68B))
        value = x[start + j]
        x[start + j] = zero if (z < threshold) | (relu & (value <= 0)) else value * scale


@parallel_kernel
def drop(x: np.ndarray, rate: float, relu: bool, key: int) -> None:
    """In place. One key always drops the same elements."""
    for block in prange((len(x) + _BLOCK - 1) // _BLOCK):
        _drop_block(x, np.int64(block), rate, relu, key)


@parallel_kernel
def relu_drop_gradient(grad: np.ndarray, activation: np.ndarray, scale: np.floating, out: np.ndarray) -> None:
    for i in prange(len(grad)):
        out[i] = grad[i] * (scale if activation[i] > 0 else scale - scale)

"""The few operations that NumPy and torch spell differently. With them, an estimator is written once for both."""

from typing import Any

import numpy as np
import torch

type Array = Any  # a NumPy array on the host, or a tensor on a device


def float32(values: Array) -> Array:
    return values.float() if isinstance(values, torch.Tensor) else values.astype(np.float32)


def inverse(values: Array, least: float = 0.0) -> Array:
    """1 / values, and 0 where they are no more than `least`."""
    if isinstance(values, torch.Tensor):
        return torch.where(values > least, 1 / values, 0)
    return np.divide(1, values, out=np.zeros_like(values), where=values > least)


def repeat(values: Array, counts: Array, total: int) -> Array:
    """`total` is the sum of the counts, which a device would otherwise have to report."""
    if isinstance(values, torch.Tensor):
        return values.repeat_interleave(counts, output_size=total)
    return np.repeat(values, counts)


def sums_by(index: Array, values: Array, count: int) -> Array:
    """For each number below `count`, the sum of the values that have it as their index."""
    if isinstance(values, torch.Tensor):
        return values.new_zeros(count).index_add_(0, index, values)
    return np.bincount(index, values, count)

"""The operators that models are made of: Numba kernels on the CPU, torch on any device."""

from dglsamp.ops.activation import dropout
from dglsamp.ops.affine import Affine, absolute_total, linear
from dglsamp.ops.aggregation import aggregate, maximum, propagate, sparse_aggregate
from dglsamp.ops.signal import Signal, dense, is_sparse, own_rows, squared_lengths

__all__ = [
    "Affine",
    "Signal",
    "absolute_total",
    "aggregate",
    "dense",
    "dropout",
    "is_sparse",
    "linear",
    "maximum",
    "own_rows",
    "propagate",
    "sparse_aggregate",
    "squared_lengths",
]

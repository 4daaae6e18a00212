"""The operators that models are made of: Numba kernels on the CPU, torch on any device."""

from dglsamp.ops.activation import dropout
from dglsamp.ops.affine import Affine, absolute_total, linear, row_products
from dglsamp.ops.aggregation import aggregate, exact_aggregate, maximum, side_by_side, sparse_aggregate
from dglsamp.ops.attention import aggregate_heads, edge_softmax, scores
from dglsamp.ops.rows import LayerInput, dense, is_sparse, leading_rows, own_rows, squared_lengths

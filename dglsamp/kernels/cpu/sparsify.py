"""Kernels for feature tables that are mostly zeros."""

import numpy as np

from dglsamp.kernels.cpu.jit import Floats, Ints, kernel, unsigned, widen


@kernel
def nonzero_offsets(table: Floats) -> Ints:
    """The CSR offsets of a dense table."""
    offsets = np.zeros(len(table) + 1, np.int64)
    for i in range(len(table)):
        count = 0
        for j in range(table.shape[1]):
            count += widen(table[i, j]) != 0
        offsets[i + 1] = offsets[i] + count
    return offsets


@kernel
def nonzero_entries(table: Floats, total: int) -> tuple[Ints, Floats]:
    """The CSR columns and values of a dense table with `total` non-zeros."""
    columns, values = np.empty(total + 1, np.int32), np.empty(total + 1, np.float32)
    count = unsigned(0)
    for i in range(len(table)):
        for j in range(table.shape[1]):
            value = widen(table[i, j])
            columns[count], values[count] = j, value
            count += unsigned(value != 0)
    return columns[:total], values[:total]


@kernel
def sparse_rows(offsets: Ints, columns: Ints, values: Floats, rows: Ints) -> tuple[Ints, Ints, Floats]:
    """The offsets, columns and values of matrix[rows], for a CSR matrix."""
    out_offsets = np.zeros(len(rows) + 1, np.int64)
    for i, row in enumerate(rows):
        out_offsets[i + 1] = out_offsets[i] + offsets[row + 1] - offsets[row]
    out_columns, out_values = np.empty(out_offsets[-1], np.int64), np.empty(out_offsets[-1], np.float32)
    for i, row in enumerate(rows):
        source, target = unsigned(offsets[row]), unsigned(out_offsets[i])
        for k in range(unsigned(out_offsets[i + 1]) - target):
            out_columns[target + k], out_values[target + k] = columns[source + k], values[source + k]
    return out_offsets, out_columns, out_values

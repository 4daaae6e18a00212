"""Selecting rows of a CSR matrix that lies on a device, without reading their size back."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from dglsamp.graph.block import Block
from dglsamp.kernels.device.segments import numbers, offsets_of, owners


class EntryBound:
    """Called with a count, the most entries that so many distinct rows of a CSR matrix can hold."""

    def __init__(self, offsets: np.ndarray) -> None:
        rows_of_length = np.bincount(np.diff(offsets), minlength=1)[::-1]  # longest first
        self._lengths = np.arange(len(rows_of_length))[::-1]
        self._rows, self._entries = rows_of_length.cumsum(), (rows_of_length * self._lengths).cumsum()

    def __call__(self, count: int) -> int:
        if count > self._rows[-1]:  # so they cannot be distinct
            return count * int(self._lengths[0])
        last = np.searchsorted(self._rows, count)
        return int(self._entries[last] - (self._rows[last] - count) * self._lengths[last])


@dataclass
class SparseRows(Block):
    """Rows of a table. They may hold entries of value 0, whose columns can repeat others of the same row."""

    bound: Callable[[int], int] | None = None  # on the table's entries in so many of the rows


def row_lengths(matrix: Block, ids: torch.Tensor) -> torch.Tensor:
    return matrix.offsets[1:][ids] - matrix.offsets[ids]


def select_rows(
    matrix: Block, ids: torch.Tensor, entries: int, bound: Callable[[int], int] | None = None
) -> SparseRows:
    """matrix[ids] in exactly `entries` entries, which must be enough.

    The spare ones are zeros, spread over all rows and columns so that no kernel meets one long row.
    """
    lengths, width = row_lengths(matrix, ids), matrix.num_src
    offsets = offsets_of(lengths)
    spare = entries - offsets[-1]
    torch._assert_async(spare >= 0, "sparse rows on a device must be asked for once each")
    offsets += numbers(len(offsets), ids) * spare // max(1, len(ids))
    row, entry = owners(offsets, entries), numbers(entries, ids)
    within = entry - offsets[row]
    real = within < lengths[row]
    places = (matrix.offsets[ids][row] + within) * real
    columns = torch.where(real, matrix.columns[places], entry % width)
    values = torch.where(real, matrix.coefficients()[places], 0)
    return SparseRows(offsets, columns, values, width, bound=bound)


def first_rows(matrix: Block, count: int) -> Block:
    """matrix[:count]."""
    if matrix.offsets.is_cpu:
        end = int(matrix.offsets[count])
        return Block(
            matrix.offsets[: count + 1], matrix.columns[:end], matrix.coefficients()[:end], matrix.num_src
        )
    if count == len(matrix):
        return matrix
    entries = len(matrix.columns)
    if isinstance(matrix, SparseRows) and matrix.bound:
        entries = min(entries, matrix.bound(count) + count * entries // len(matrix))  # with their spare ones
    return select_rows(matrix, numbers(count, matrix.offsets), entries)

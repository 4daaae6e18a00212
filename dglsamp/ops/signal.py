"""A row for each source of a block: a tensor, lazy rows of a table, or sparse rows."""

import torch

from dglsamp.matrix import Matrix
from dglsamp.raw_features import require_dense
from dglsamp.table import Rows

Signal = torch.Tensor | Rows | Matrix


def is_sparse(h: Signal) -> bool:
    return isinstance(h, Matrix) or (isinstance(h, Rows) and h.table.sparse)


def dense(h: Signal) -> torch.Tensor:
    h = h.load() if isinstance(h, Rows) else h
    if isinstance(h, torch.Tensor):
        return h
    require_dense(*h.shape)
    return h.values.new_zeros(h.shape).index_put_((h.rows(), h.columns), h.values)


def squared_lengths(h: Signal) -> torch.Tensor:
    """Of each row, in float32 and without gradient."""
    h = h.load() if isinstance(h, Rows) else h
    if isinstance(h, Matrix):
        return h.values.new_zeros(len(h)).index_add_(0, h.rows(), h.values.square())
    return h.detach().float().square().sum(1)


def own_rows(matrix: Matrix, h: Signal) -> Signal:
    """The rows of `h` that belong to the matrix's destinations."""
    count = len(matrix)
    if isinstance(h, Rows):
        if matrix.own is not None:
            return Rows(h.table, h.locate(matrix.own))
        return Rows(h.table, torch.arange(count, device=h.device) if h.ids is None else h.ids[:count])
    if isinstance(h, Matrix):
        end = int(h.offsets[count])
        return Matrix(h.offsets[: count + 1], h.columns[:end], h.values[:end], h.width)
    if matrix.own is not None:
        return h.index_select(0, matrix.own)
    return h if len(h) == count else h[:count]

"""A layer's input has a row per source node. It is a tensor, lazy rows of a table, or sparse rows as a Block."""

import torch

from dglsamp.graph.block import Block
from dglsamp.ops.sparse_rows import first_rows
from dglsamp.ops.table import Rows, require_dense

LayerInput = torch.Tensor | Rows | Block


def is_sparse(h: LayerInput) -> bool:
    return isinstance(h, Block) or (isinstance(h, Rows) and h.table.sparse)


def dense(h: LayerInput) -> torch.Tensor:
    h = h.load() if isinstance(h, Rows) else h
    if isinstance(h, torch.Tensor):
        return h
    require_dense(*h.shape)
    out = h.coefficients().new_zeros(len(h) * h.num_src)
    return out.index_add_(0, h.rows() * h.num_src + h.columns, h.coefficients()).view(h.shape)


def squared_lengths(h: LayerInput) -> torch.Tensor:
    """Of each row, in float32 and without gradient."""
    h = h.load() if isinstance(h, Rows) else h
    if isinstance(h, Block):
        return h.coefficients().new_zeros(len(h)).index_add_(0, h.rows(), h.coefficients().square())
    return h.detach().float().square().sum(1)


def leading_rows(h: LayerInput, count: int) -> LayerInput:
    if isinstance(h, Rows):
        return h.first(count) if h.loaded is None else first_rows(h.loaded, count)
    if isinstance(h, Block):
        return first_rows(h, count)
    return h if len(h) == count else h[:count]


def own_rows(block: Block, h: LayerInput) -> LayerInput:
    """The rows of `h` that belong to the block's destinations."""
    if block.own_columns is not None and isinstance(h, torch.Tensor):
        return h.index_select(0, block.own_columns)
    if block.own_columns is not None and isinstance(h, Rows) and h.loaded is None:
        return Rows(h.table, h.locate(block.own_columns))
    return leading_rows(h, len(block))

"""The nodes whose rows one layer of inference needs, and their numbers in a table that holds only those."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from dglsamp.graph.block import Block
from dglsamp.ops.table import Nodes
from dglsamp.runtime.transfer import send


@dataclass
class _LevelBlock(Block):
    """Its sources are a level's nodes, among which its destinations lie anywhere."""

    own: torch.Tensor | None = None

    @property
    def own_columns(self) -> torch.Tensor | None:
        return self.own


class Level:
    """Row i of a level's table belongs to `nodes[i]`. Below the top layer, `nodes` ascend."""

    def __init__(self, nodes: np.ndarray, num_nodes: int, device: torch.device) -> None:
        self.nodes, self.num_nodes, self.device = nodes, num_nodes, device
        self.is_whole = len(nodes) == num_nodes and bool((np.diff(nodes) > 0).all())

    def __len__(self) -> int:
        return len(self.nodes)

    @cached_property
    def ids(self) -> torch.Tensor:
        """`nodes` on the device."""
        return send(self.nodes, self.device)

    @cached_property
    def _row_of_node(self) -> torch.Tensor:
        rows = torch.arange(len(self), device=self.device)
        return rows.new_empty(self.num_nodes).index_copy_(0, self.ids, rows)

    def rows_of(self, nodes: Nodes) -> Nodes:
        if self.is_whole:
            return nodes
        if isinstance(nodes, np.ndarray):
            return np.searchsorted(self.nodes, nodes)
        return torch.searchsorted(self.ids, nodes)

    def as_sources(self, block: Block) -> Block:
        """A block on the device that is not renumbered, with this level's rows as its columns."""
        if self.is_whole:
            return block
        columns, own = (self._row_of_node.index_select(0, ids) for ids in (block.columns, block.dst))
        return _LevelBlock(block.offsets, columns, block.weights, len(self), block.dst, self.ids, own=own)

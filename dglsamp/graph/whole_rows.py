"""Whole rows of P that stay in the graph until something is multiplied by them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from dglsamp.graph.block import Block
from dglsamp.graph.draw import Draw
from dglsamp.graph.norm import Norm


@dataclass
class WholeRows:
    """P[dst]. On the CPU, one kernel goes from the graph's edges to the product. Elsewhere it becomes a block."""

    draw: Draw
    dst: np.ndarray
    norm: Norm

    @property
    def num_src(self) -> int:
        return self.draw.graph.num_nodes

    @cached_property
    def block(self) -> Block[np.ndarray]:
        return self.draw.whole_rows(self.dst, self.norm)

    def to(self, device: torch.device) -> WholeRows | Block:
        return self if device.type == "cpu" and self.draw.excluded is None else self.block.to(device)

    def __reduce__(self) -> tuple:  # a worker sends its rows, not its graph
        block = self.block
        return Block, (block.offsets, block.columns, block.weights, block.num_src, block.dst)

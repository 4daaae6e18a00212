"""No sampling: the exact GCN (Kipf and Welling 2017) that the other methods are held against."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from dglsamp.graph.arrays import Array
from dglsamp.graph.block import Block
from dglsamp.graph.draw import Draw
from dglsamp.graph.norm import Norm
from dglsamp.interop.arguments import whole_number
from dglsamp.samplers.base import Sampler

if TYPE_CHECKING:
    from dglsamp.interop.graph import AnyGraph


class FullSampler(Sampler):
    """Every neighbour of every node: each block is the rows of P exactly. Typed graphs take means by relation."""

    needs_one_relation = None

    def __init__(self, num_layers: int, *, norm: Norm | str = "gcn", **shared: Any) -> None:
        super().__init__(**shared)
        self.sizes, self.norm = [-1] * whole_number(num_layers, "num_layers", 1), Norm.of(norm)

    def sample_layer(self, g: AnyGraph, draw: Draw, rows: Array, size: int) -> Block:
        return draw.exact(rows, self.norm)

"""VR-GCN (Chen, Zhu and Song 2018): very few neighbours, with past activations as a control variate."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dglsamp.graph.arrays import Array
from dglsamp.graph.block import Block
from dglsamp.graph.draw import Draw
from dglsamp.graph.norm import Norm
from dglsamp.graph.whole_rows import WholeRows
from dglsamp.samplers.base import FanoutSampler

if TYPE_CHECKING:
    from dglsamp.interop.graph import AnyGraph


class VRGCNSampler(FanoutSampler):
    """Draws k of a row's n entries in P without replacement; the self-loop is an entry like any other.

    Edge u -> v weighs (n / k) P[v, u], so the block alone is the NS estimate of P H. With `history`, a block
    also refers to its destinations' whole rows of P, which `dglsamp.nn.VRGCN` multiplies by its history.
    """

    needs_one_relation = "its history holds one activation per node, for the product with one matrix"

    def __init__(
        self, fanouts: Sequence[int], *, norm: Norm | str = "gcn", history: bool = True, **shared: Any
    ) -> None:
        super().__init__(fanouts, **shared)
        self.norm, self.history = Norm.of(norm), history

    def sample_layer(self, g: AnyGraph, draw: Draw, rows: Array, size: int) -> Block:
        block = draw.neighbours(rows, size, self.norm)
        block.exact = WholeRows(draw, rows, self.norm) if self.history else None
        return block

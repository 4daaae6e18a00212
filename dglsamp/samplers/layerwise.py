"""What the layer-wise samplers share: one set of sources for a whole layer, weighted by importance."""

from collections.abc import Sequence
from typing import Any

from dglsamp.graph.arrays import Array
from dglsamp.graph.block import Block
from dglsamp.graph.draw import Draw
from dglsamp.graph.norm import Norm
from dglsamp.interop.arguments import layer_list
from dglsamp.samplers.base import Sampler


class LayerSampler(Sampler):
    """Only drawn nodes have out-edges, and a row with no drawn neighbour sums to zero.

    DGL's layers want a block's sources to begin with its destinations. A model without a self term does not:
    `keep_destinations=False` leaves them out, so that the layer below is the drawn nodes alone.
    """

    needs_one_relation = "it draws a whole layer's nodes by their weight in one matrix"

    def __init__(
        self,
        layer_sizes: Sequence[int],
        *,
        norm: Norm | str = "gcn",
        keep_destinations: bool = True,
        **shared: Any,
    ) -> None:
        super().__init__(**shared)
        self.sizes = layer_list(layer_sizes, "layer_sizes", 1)
        self.norm, self.keep_destinations = Norm.of(norm), keep_destinations

    def edges_from(self, draw: Draw, rows: Array, drawn: Array, factor: Array) -> Block:
        """The block from the `drawn` nodes, whose edge u -> v weighs factor[u] * P[v, u]."""
        return draw.weigh(draw.induced(rows, drawn, self.norm.loops), self.norm, source_scale=factor)

    def with_destinations(self, draw: Draw, block: Block) -> Block:
        return draw.renumber(block.with_node_ids(draw.graph.num_nodes)) if self.keep_destinations else block

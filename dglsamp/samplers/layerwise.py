"""What the layer-wise samplers share: one set of sources for a whole layer, weighted by importance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dglsamp.draw import Draw
from dglsamp.hop import Hop
from dglsamp.norm import Norm
from dglsamp.samplers.base import Sampler, layer_list


class LayerSampler(Sampler):
    """Only drawn nodes have out-edges, and a row with no drawn neighbour sums to zero.

    DGL's layers want a block's sources to begin with its destinations. A model without a self term does not:
    `keep_destinations=False` leaves them out, so that the layer below is the drawn nodes alone.
    """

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

    def link(self, draw: Draw, rows: np.ndarray, drawn: np.ndarray, factor: np.ndarray) -> Hop:
        """The hop from `drawn` whose edge u -> v weighs factor[u] * P[v, u]."""
        return draw.between(rows, drawn, self.norm.loops, self.norm, member_scale=factor)

    def finish(self, draw: Draw, hop: Hop) -> Hop:
        if not self.keep_destinations:
            return hop
        return draw.numbered(hop.dst, (hop.offsets, hop.positions, hop.inputs.take(hop.columns)), hop.weight)

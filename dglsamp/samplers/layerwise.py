"""What the layer-wise samplers share: one set of sources for a whole layer, weighted by importance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dglsamp.draw import NO_NODES, Draw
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
        norm: Norm = Norm(),
        keep_destinations: bool = True,
        **shared: Any,
    ) -> None:
        super().__init__(**shared)
        self.sizes = layer_list(layer_sizes, "layer_sizes", 1)
        self.norm, self.keep_destinations = norm, keep_destinations

    def link(
        self, draw: Draw, rows: np.ndarray, drawn: np.ndarray, factor: np.ndarray
    ) -> tuple[Hop, np.ndarray]:
        """The hop whose edge from drawn[k] weighs factor[k] * P[v, drawn[k]], and each edge's k."""
        first = rows if self.keep_destinations else NO_NODES
        hop = draw.link(rows, draw.edges_from(rows, drawn, self.norm.loops), self.norm, first=first)
        order = np.argsort(drawn)
        which = order.take(np.searchsorted(drawn[order], hop.inputs).take(hop.columns))
        hop.weight = hop.coefficients() * factor.astype(np.float32).take(which)
        return hop, which

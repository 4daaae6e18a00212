"""FastGCN (Chen, Ma and Xiao 2018): each layer is a sample of nodes, drawn by a fixed importance."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dglsamp.graph.arrays import Array
from dglsamp.graph.block import Block
from dglsamp.graph.draw import Draw
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.norm import ONES
from dglsamp.samplers.layerwise import LayerSampler

if TYPE_CHECKING:
    from dglsamp.interop.graph import AnyGraph

_ROUNDING = np.float32(
    1e-7
)  # what a subtraction may have lost; no node that is read may get a probability of 0
_MOST_GROWTH = 1000  # of that rounding error


class FastGCNSampler(LayerSampler):
    """Draws t nodes per layer, with replacement, from q. Edge u -> v weighs count(u) P[v, u] / (t q(u)).

    q(u) follows |P[:, u]|^2, or is uniform without `importance`. `restricted` renormalises q on the nodes
    that the layer above reads, so no draw is wasted; without it q is the paper's, over the whole graph. The
    sum under `edata["weight"]` is an unbiased estimate of P H in all four cases.
    """

    def __init__(
        self, layer_sizes: Sequence[int], *, importance: bool = True, restricted: bool = True, **shared: Any
    ) -> None:
        super().__init__(layer_sizes, **shared)
        self.importance, self.restricted = importance, restricted

    def _mass(self, draw: Draw) -> Array:
        """q over all nodes, before it is normalised."""
        whole = HostDraw(draw.graph)
        mass = draw.table(("fastgcn", self.norm, self.importance), lambda: self._counted(whole))
        if draw.excluded is None or not self.importance:
            return mass
        # The rows that the exclusion touches are counted again. In the others, only the right factor changes.
        touched, right = draw.excluded.touched, whole.column_factors(self.norm)
        growth = (
            (draw.column_factors(self.norm)[touched] / right[touched].astype(float)) ** 2 if len(right) else 1
        )
        if np.max(growth) > _MOST_GROWTH:
            return self._counted(draw)
        mass, (nodes, squares) = mass.copy(), whole.column_sums(touched, self.norm, squared=True)
        mass[nodes] = np.maximum(mass[nodes] - squares, _ROUNDING * squares)
        mass[touched] *= growth
        nodes, squares = draw.column_sums(touched, self.norm, squared=True)
        mass[nodes] += squares
        return mass

    def _counted(self, draw: Draw) -> np.ndarray:
        mass = np.full(draw.graph.num_nodes, not self.importance, np.float32)
        if self.importance:
            nodes, squares = draw.column_sums(np.arange(len(mass)), self.norm, squared=True)
            mass[nodes] = squares
        return mass

    def _cumulative(self, draw: Draw) -> Array:
        def add_up() -> np.ndarray:
            return np.cumsum(self._mass(draw if draw.excluded else HostDraw(draw.graph)), dtype=float)

        return add_up() if draw.excluded else draw.table(("fastgcn sums", self.norm, self.importance), add_up)

    def sample_layer(self, g: AnyGraph, draw: Draw, rows: Array, size: int) -> Block:
        mass = self._mass(draw)
        if self.restricted:
            candidates = draw.neighbourhood(rows)
            places, counts, q = draw.choose(candidates, ONES, mass, size)
            drawn = candidates[places]
        else:
            cumulative = self._cumulative(draw)
            drawn, counts = draw.choose_from_all(cumulative, size)
            q = draw.at(mass, drawn) / cumulative[-1:]
        return self.with_destinations(draw, self.edges_from(draw, rows, drawn, counts / (size * q)))

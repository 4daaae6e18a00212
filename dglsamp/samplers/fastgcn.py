"""FastGCN (Chen, Ma and Xiao 2018): each layer is a sample of nodes, drawn by a fixed importance."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dglsamp.draw import Draw
from dglsamp.hop import Hop
from dglsamp.kernels.random import choose
from dglsamp.nn.model import GNN, shape_of
from dglsamp.norm import ONES
from dglsamp.samplers.base import Batches
from dglsamp.samplers.layerwise import LayerSampler
from dglsamp.settings import Settings, sampled_layers, scaled_layer_size

if TYPE_CHECKING:
    from dglsamp.graph import Graph

_ROUNDING = np.float32(1e-7)  # what a subtraction may have lost; no node that is read may get a chance of 0
_MOST_GROWTH = 1000  # of that rounding error


class FastGCNSampler(LayerSampler):
    """Draws t nodes a layer, with replacement, from q. Edge u -> v weighs count(u) P[v, u] / (t q(u)).

    q(u) follows |P[:, u]|^2, or is uniform without `importance`. `restricted` renormalises q on the nodes
    that the layer above reads, so no draw is wasted; without it q is the paper's, over the whole graph. The
    sum under `edata["weight"]` is an unbiased estimate of P H in all four cases.
    """

    def __init__(
        self, layer_sizes: Sequence[int], *, importance: bool = True, restricted: bool = True, **shared: Any
    ) -> None:
        super().__init__(layer_sizes, **shared)
        self.importance, self.restricted = importance, restricted

    def _mass(self, draw: Draw) -> np.ndarray:
        """q over all nodes, before it is normalised."""
        whole = Draw(draw.graph)
        mass = draw.graph.derived(("fastgcn", self.norm, self.importance), lambda: self._counted(whole))
        if draw.excluded is None or not self.importance:
            return mass
        # The rows that the exclusion touches are counted again. In the others, only the right factor changes.
        touched, right = draw.excluded.touched, whole.right(self.norm)
        growth = (draw.right(self.norm)[touched] / right[touched].astype(float)) ** 2 if len(right) else 1
        if np.max(growth) > _MOST_GROWTH:
            return self._counted(draw)
        mass, (nodes, squares) = mass.copy(), whole.column_mass(touched, self.norm, squared=True)
        mass[nodes] = np.maximum(mass[nodes] - squares, _ROUNDING * squares)
        mass[touched] *= growth
        nodes, squares = draw.column_mass(touched, self.norm, squared=True)
        mass[nodes] += squares
        return mass

    def _counted(self, draw: Draw) -> np.ndarray:
        mass = np.full(draw.graph.num_nodes, not self.importance, np.float32)
        if self.importance:
            nodes, squares = draw.column_mass(np.arange(len(mass)), self.norm, squared=True)
            mass[nodes] = squares
        return mass

    def hop(self, g: Any, draw: Draw, rows: np.ndarray, size: int) -> Hop:
        mass = self._mass(draw)
        if self.restricted:
            candidates = draw.reach(rows)
            places, counts, q = draw.among(candidates, ONES, mass, size)
            drawn = candidates.take(places)
        else:
            name, add_up = ("fastgcn sums", self.norm, self.importance), partial(np.cumsum, mass, dtype=float)
            cumulative = draw.graph.derived(name, add_up) if draw.excluded is None else add_up()
            drawn, counts = choose(cumulative, size, draw.key())
            q = mass.take(drawn) / cumulative[-1:]
        return self.finish(draw, self.link(draw, rows, drawn, counts / (size * q)))


def defaults(s: Settings, g: Graph) -> dict[str, Any]:
    return {"layer_size": scaled_layer_size(s, g.store)}


def model(s: Settings, features: int, outputs: int) -> GNN:
    return GNN(features, outputs, **shape_of(s))


def batches(s: Settings, g: Graph, model: GNN, ranks: int) -> Batches:
    sampler = FastGCNSampler(
        [s.layer_size] * sampled_layers(s),
        importance=s.importance,
        restricted=s.restricted,
        keep_destinations=model.reads_destinations,
    )
    return Batches(sampler, s.batch_size)

"""LADIES (Zou, Hu, Wang, Jiang, Sun and Gu 2019): layer-wise importance that depends on the layer above."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dglsamp.draw import Draw
from dglsamp.hop import Hop
from dglsamp.nn.model import GNN, shape_of
from dglsamp.norm import Norm
from dglsamp.samplers.base import Batches
from dglsamp.samplers.layerwise import LayerSampler
from dglsamp.settings import Settings, sampled_layers, scaled_layer_size

if TYPE_CHECKING:
    from dglsamp.graph import Graph

_NORM = Norm("row")


class LADIESSampler(LayerSampler):
    """Draws about t nodes a layer without replacement, by q(u) ~ sum over the upper layer's v of P[v, u]^2.

    P is (D + S)^-1 (A + S), and the seeds join every layer. By default node u is kept with probability
    pi(u) = min(1, c q(u)), where the pi sum to t, and its edges weigh P[v, u] / pi(u): unbiased.
    `normalise` gives the paper's estimator, which is biased: exactly t successive draws, weights
    P[v, u] / q(u), and each row rescaled to sum to 1.
    """

    def __init__(self, layer_sizes: Sequence[int], *, normalise: bool = False, **shared: Any) -> None:
        super().__init__(layer_sizes, norm=shared.pop("norm", _NORM), **shared)
        self.normalise = normalise

    def row_shares(self, hop: Hop) -> np.ndarray | None:
        return hop.weight if self.normalise else None

    def hop(self, g: Any, draw: Draw, rows: np.ndarray, size: int) -> Hop:
        candidates, q = draw.column_mass(rows, self.norm, squared=True)
        chance = draw.generator().random(len(q))
        is_seed = np.isin(candidates, draw.seeds)
        if self.normalise:
            keep = is_seed
            keep[np.argsort(-np.log1p(-chance) / q)[:size]] = True  # an exponential race: successive draws
            hop = self.link(draw, rows, candidates[keep], q.max(initial=0) / q[keep])
            hop.normalise_rows()
            return self.finish(draw, hop)
        inclusion = np.where(is_seed, 1, _inclusion(q, size))
        keep = chance < inclusion
        return self.finish(draw, self.link(draw, rows, candidates[keep], 1 / inclusion[keep]))


def _inclusion(q: np.ndarray, size: int) -> np.ndarray:
    """min(1, c q), with c such that it sums to `size`."""
    if len(q) <= size:
        return np.ones(len(q))
    largest = np.sort(np.partition(q, -size)[-size:])[::-1].astype(np.float64)
    # With the k largest held at 1, the rest share size - k. Holding too few or too many underestimates c.
    rest = (q.sum(dtype=np.float64) - np.cumsum(largest) + largest).clip(largest)
    return np.minimum(1, np.max((size - np.arange(size)) / rest) * q)


def defaults(s: Settings, g: Graph) -> dict[str, Any]:
    return {"layer_size": scaled_layer_size(s, g.store)}


def model(s: Settings, features: int, outputs: int) -> GNN:
    return GNN(features, outputs, norm=_NORM, **shape_of(s))


def batches(s: Settings, g: Graph, model: GNN, ranks: int) -> Batches:
    sizes = [s.layer_size] * sampled_layers(s)
    sampler = LADIESSampler(sizes, normalise=s.normalise, keep_destinations=model.reads_destinations)
    return Batches(sampler, s.batch_size)

"""LADIES (Zou, Hu, Wang, Jiang, Sun and Gu 2019): layer-wise importance that depends on the layer above."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dglsamp.graph.block import Block
from dglsamp.graph.draw import Draw
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.norm import Norm
from dglsamp.samplers.layerwise import LayerSampler

if TYPE_CHECKING:
    from dglsamp.interop.graph import AnyGraph

_NORM = Norm("row")


class LADIESSampler(LayerSampler):
    """Draws about t nodes per layer without replacement, by q(u) ~ sum over the upper layer's v of P[v, u]^2.

    P is (D + S)^-1 (A + S), and the seeds join every layer. By default node u is kept with probability
    pi(u) = min(1, c q(u)), where the pi sum to t, and its edges weigh P[v, u] / pi(u): unbiased.
    `normalise` gives the paper's estimator, which is biased: exactly t successive draws, weights
    P[v, u] / q(u), and each row rescaled to sum to 1.
    """

    runs_on_device = False

    def __init__(self, layer_sizes: Sequence[int], *, normalise: bool = False, **shared: Any) -> None:
        super().__init__(layer_sizes, norm=shared.pop("norm", _NORM), **shared)
        self.normalise = normalise

    def row_shares(self, block: Block) -> np.ndarray | None:
        return block.weights if self.normalise else None

    def sample_layers(self, g: AnyGraph, draw: Draw, items: np.ndarray) -> list[Block]:
        assert isinstance(draw, HostDraw)
        return self.stacked(
            items, lambda rows, size: self.with_destinations(draw, self._layer(draw, items, rows, size))
        )

    def _layer(self, draw: HostDraw, seeds: np.ndarray, rows: np.ndarray, size: int) -> Block:
        candidates, q = draw.column_sums(rows, self.norm, squared=True)
        uniform, is_seed = draw.generator().random(len(q)), np.isin(candidates, seeds)
        if self.normalise:
            keep = is_seed
            keep[np.argsort(-np.log1p(-uniform) / q)[:size]] = True  # an exponential race: successive draws
            block = self.edges_from(draw, rows, candidates[keep], q.max(initial=0) / q[keep])
            block.normalise_rows()
            return block
        inclusion = np.where(is_seed, 1, _inclusion(q, size))
        keep = uniform < inclusion
        return self.edges_from(draw, rows, candidates[keep], 1 / inclusion[keep])


def _inclusion(q: np.ndarray, size: int) -> np.ndarray:
    """min(1, c q), with c such that it sums to `size`."""
    if len(q) <= size:
        return np.ones(len(q))
    largest = np.sort(np.partition(q, -size)[-size:])[::-1].astype(np.float64)
    # With the k largest held at 1, the rest share size - k. Holding too few or too many underestimates c.
    rest = (q.sum(dtype=np.float64) - np.cumsum(largest) + largest).clip(largest)
    return np.minimum(1, np.max((size - np.arange(size)) / rest) * q)

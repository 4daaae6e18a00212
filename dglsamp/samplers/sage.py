"""GraphSAGE (Hamilton, Ying and Leskovec 2017): a few neighbours of each node."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from dglsamp._dgl import dgl
from dglsamp.draw import Draw
from dglsamp.hop import Deferred, Hop
from dglsamp.learnt import LearntMatrix, learns
from dglsamp.nn.model import GNN, shape_of
from dglsamp.norm import ONES, Norm
from dglsamp.samplers.base import Batches, FanoutSampler
from dglsamp.settings import Settings, fanouts_of, usual_fanouts
from dglsamp.store.errors import DglsampError
from dglsamp.topology import Converted, converted

if TYPE_CHECKING:
    from dglsamp.graph import Graph


class SAGESampler(FanoutSampler):
    """Takes the arguments of `dgl.dataloading.NeighborSampler`, and samples as it does.

    The mean over a node's sampled neighbours estimates the mean over all. With edge weights, the sum under
    `dglsamp.nn.coefficients(block)` estimates the weighted mean.
    """

    norm = Norm("mean")
    normalised = False
    shows_edge_data = True

    def __init__(
        self,
        fanouts: Sequence[int],
        edge_dir: str = "in",
        prob: str | None = None,
        mask: str | None = None,
        replace: bool = False,
        prefetch_node_feats: Any = None,
        prefetch_labels: Any = None,
        prefetch_edge_feats: Any = None,
        output_device: Any = None,
        fused: bool = True,  # a choice between two of DGL's kernels, without effect here
        *,
        seed: int | None = None,
    ) -> None:
        shared = prefetch_node_feats, prefetch_labels, prefetch_edge_feats, output_device, seed
        super().__init__(fanouts, *shared, edge_dir=edge_dir)
        if prob is not None and mask is not None:
            raise DglsampError("give prob or mask, not both")
        self.prob, self.replace = prob or mask, bool(replace)

    def hop(self, g: Any, draw: Draw, rows: np.ndarray, size: int) -> Hop:
        if draw.graph.weighted and (self.prob is None or size < 0):
            return draw.neighbours(rows, size, self.norm, self.replace)
        if self.prob is None:
            return draw.link(rows, draw.uniform(rows, size, self.replace))
        return draw.link(rows, draw.weighted(rows, size, self.replace, self.sampling_weights(g)))

    def complete(self, g: Any, draw: Draw, hops: list[Hop]) -> None:
        """On a DGLGraph, a block shows the graph's own weights, and a DGL program pays for no coefficients."""
        if isinstance(g, dgl.DGLGraph) and (weights := g.edata.get("weight")) is not None:
            for hop, size in zip(hops, self.sizes):
                edges, drawn_by_weight = replace(hop, extras={}), self.prob == "weight" and size >= 0
                arguments = converted(g), weights, learns(weights), draw, edges, self.prob is None
                make = edges.values if drawn_by_weight else partial(_weighted_mean, *arguments)
                hop.extras["coefficients"] = Deferred(make)


def _weighted_mean(
    source: Converted, weights: torch.Tensor, learn: bool, drawn: Draw, hop: Hop, uniform: bool
) -> torch.Tensor:
    """The coefficients that a store gives. Edges that were not drawn uniformly share their row by weight."""
    norm, plain = SAGESampler.norm, source.plain
    source.weighted(plain, weights)
    graph = source.weighted(plain, weights, plain.ids_at(hop.positions))
    draw = Draw(graph, excluded=None if drawn.excluded is None else plain.ids_at(drawn.excluded.positions))
    picks, ratio = (hop.offsets, hop.positions, hop.columns), draw.ratio(hop.dst, hop.offsets, norm)
    hop.weight = draw.coefficients(hop.dst, picks, norm, ratio, ONES)
    if not uniform:
        hop.normalise_rows()
    if learn:
        with torch.enable_grad():
            LearntMatrix(draw, weights, norm).follow(hop, None if uniform else hop.weight)
    return hop.values()


def defaults(s: Settings, g: Graph) -> dict[str, Any]:
    if s.weighted_sampling and g.store.weights is None:
        raise DglsampError("--weighted-sampling needs edge weights: ingest the graph with --weight")
    if s.weighted_sampling and s.replace is False:
        raise DglsampError(
            "--weighted-sampling draws with replacement, which keeps the weighted mean unbiased"
        )
    if s.aggregator_width and s.aggregator not in ("pool", "lstm"):
        raise DglsampError("--aggregator-width applies to the pool and lstm aggregators")
    return {
        "fanouts": usual_fanouts(s.layers),
        "replace": s.weighted_sampling,
        "l2_norm": s.unsupervised,
    }


def model(s: Settings, features: int, outputs: int) -> GNN:
    return GNN(
        features,
        outputs,
        norm=SAGESampler.norm,
        root=True,
        aggregator=s.aggregator,
        aggregator_width=s.aggregator_width,
        weigh_messages=not s.weighted_sampling,
        l2_norm=s.l2_norm,
        embeds=s.unsupervised,
        **shape_of(s),
    )


def batches(s: Settings, g: Graph, model: GNN, ranks: int) -> Batches:
    prob = "weight" if s.weighted_sampling else None
    return Batches(SAGESampler(fanouts_of(s), prob=prob, replace=s.replace), s.batch_size)

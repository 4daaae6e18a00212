"""GraphSAGE (Hamilton, Ying and Leskovec 2017): a few neighbours of each node."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from dglsamp.graph.arrays import Array
from dglsamp.graph.block import Block
from dglsamp.graph.draw import Draw
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.norm import Norm
from dglsamp.graph.topology import Topology
from dglsamp.interop.arguments import Fanout, whole_number
from dglsamp.interop.backend import DGLBlock, dgl
from dglsamp.interop.blocks import LazyCoefficients, weight_tensor
from dglsamp.interop.in_memory import Converted, converted
from dglsamp.interop.learnt import LearntMatrix, learns
from dglsamp.interop.typed_blocks import TypeNames
from dglsamp.samplers.base import FanoutSampler, Prefetch
from dglsamp.store.errors import DglsampError

if TYPE_CHECKING:
    from dglsamp.interop.graph import AnyGraph


class SAGESampler(FanoutSampler):
    """Takes the arguments of `dgl.dataloading.NeighborSampler`, and samples as it does.

    The mean over a node's sampled neighbours estimates the mean over all. With edge weights, the sum under
    `dglsamp.nn.coefficients(block)` estimates the weighted mean. On a typed graph each relation is sampled apart,
    and a fan-out may be a dictionary by relation. There the coefficients are the weights' shares among the sampled
    edges, so the weighted mean is biased unless all edges are taken.
    """

    norm = Norm("mean")
    normalised = follows_weights = False
    shows_edge_data, needs_one_relation = True, None

    def __init__(
        self,
        fanouts: Sequence[Fanout],
        edge_dir: str = "in",
        prob: str | None = None,
        mask: str | None = None,
        replace: bool = False,
        prefetch_node_feats: Prefetch = None,
        prefetch_labels: Prefetch = None,
        prefetch_edge_feats: Prefetch = None,
        output_device: torch.device | str | None = None,
        fused: bool = True,  # a choice between two of DGL's kernels, without effect here
        *,
        latest: bool = False,
        seed: int | None = None,
    ) -> None:
        shared = prefetch_node_feats, prefetch_labels, prefetch_edge_feats, output_device, seed
        super().__init__(fanouts, *shared, edge_dir=edge_dir)
        if prob is not None and mask is not None:
            raise DglsampError("give prob or mask, not both")
        if latest and (prob or mask or replace):
            raise DglsampError("the latest neighbours are no random draw: leave prob, mask and replace out")
        self.prob, self.replace, self.latest = prob or mask, bool(replace), latest

    def sample_layer(self, g: AnyGraph, draw: Draw, rows: Array, size: Fanout) -> Block:
        if self.latest and not len(draw.graph.times):
            raise DglsampError("the latest neighbours need a store with times")
        return draw.layer(rows, _fanout_for(g, draw.graph, size), partial(self._pick, g))

    def _pick(self, g: AnyGraph, draw: Any, rows: Array, size: int) -> Block:
        by_weight = self.prob is not None and not (draw.graph.weighted and size < 0)
        if by_weight and (weights := self.sampling_weights(g, draw.etype)) is not None:
            return draw.pick_weighted(rows, size, self.replace, weights)
        picked = draw.pick_latest(rows, size) if self.latest else draw.pick_uniform(rows, size, self.replace)
        return draw.weigh_uniform(picked, self.norm) if draw.graph.weighted else picked

    def as_dgl_blocks(
        self, g: AnyGraph, draw: HostDraw, blocks: list[Block], edge_ids: list[np.ndarray]
    ) -> list[DGLBlock]:
        """On a DGLGraph, a block shows the graph's own weights, and a DGL program pays for no coefficients."""
        dgl_blocks = super().as_dgl_blocks(g, draw, blocks, edge_ids)
        if isinstance(g, dgl.DGLGraph) and (weights := g.edata.get("weight")) is not None:
            for dgl_block, block, size in zip(dgl_blocks, blocks, self.sizes):
                make = partial(
                    _weighted_mean, converted(g), weights, learns(weights), draw, block, self.prob is None
                )
                drawn_by_weight = self.prob == "weight" and _fanout_for(g, draw.graph, size) >= 0
                dgl_block.lazy_coefficients = LazyCoefficients(
                    partial(weight_tensor, block) if drawn_by_weight else make
                )
        return dgl_blocks


def _fanout_for(g: AnyGraph, graph: Topology, size: Fanout) -> Any:
    """One number, or on a typed graph perhaps one per relation."""
    if isinstance(size, int):
        return size
    return TypeNames.of(g, graph).fanouts(size) if graph.types else whole_number(size, "a fan-out", -1)


def _weighted_mean(
    source: Converted, weights: torch.Tensor, learn: bool, drawn: HostDraw, block: Block, uniform: bool
) -> torch.Tensor:
    """The coefficients that a store gives. Edges that were not drawn uniformly share their row by weight."""
    norm, plain = SAGESampler.norm, source.plain
    source.weighted(plain, weights)
    graph = source.weighted(plain, weights, plain.ids_at(block.positions))
    draw = HostDraw(
        graph, excluded=None if drawn.excluded is None else plain.ids_at(drawn.excluded.positions)
    )
    draw.weigh_uniform(block, norm)
    if not uniform:
        block.normalise_rows()
    if learn:
        with torch.enable_grad():
            LearntMatrix(draw, weights, norm).attach(block, None if uniform else block.weights)
    return weight_tensor(block)

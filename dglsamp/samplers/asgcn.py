"""AS-GCN (Huang, Zhang, Rong and Huang 2018): layer-wise sampling from a distribution that is learnt."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import torch

from dglsamp import ops
from dglsamp.graph.arrays import Array, float32, inverse, repeat, sums_by
from dglsamp.graph.block import SCORE_FLOOR, Block, Proposal
from dglsamp.graph.draw import Draw
from dglsamp.graph.norm import ONES, Norm
from dglsamp.graph.topology import read_only
from dglsamp.interop.backend import dgl
from dglsamp.kernels.cpu.jit import halves_as_bits
from dglsamp.kernels.cpu.scan import row_dots
from dglsamp.ops.table import Matrix, Table
from dglsamp.samplers.layerwise import LayerSampler
from dglsamp.store.errors import DglsampError

if TYPE_CHECKING:
    from dglsamp.interop.graph import AnyGraph


class ScoringModel(Protocol):
    norm: Norm
    score_weight: torch.nn.Parameter


class ASGCNSampler(LayerSampler):
    """Draws n nodes per layer, with replacement, from q(u) ~ (|w . x_u| + 1) * sum over v of p(u | v).

    p(u | v) is P[v, u] over its row's sum. Edge u -> v weighs count(u) P[v, u] / (n q(u)) with the q that was
    drawn from, so the estimate of P H is unbiased however stale w is.

    Give `model`, a `dglsamp.nn.ASGCN`, to learn: the sampler then reads its w and its features, in workers
    too. Without one, w is 0.
    """

    def __init__(self, layer_sizes: Sequence[int], model: ScoringModel | None = None, **shared: Any) -> None:
        shared.setdefault("norm", Norm() if model is None else model.norm)
        super().__init__(layer_sizes, **shared)
        self.weight: torch.Tensor | None = None if model is None else model.score_weight
        if self.weight is not None and self.weight.is_cpu:
            self.weight.share_memory_()
        self.features: Table | None = None  # stands in for the graph's own, where the model reads them scaled
        self._scores: np.ndarray | None = None  # None unless the weights are frozen; 0 for not yet computed
        self._device_scores: torch.Tensor | None = None

    def snapshot(self) -> torch.Tensor | None:
        return None if self.weight is None else self.weight.detach().to("cpu", copy=True)

    def frozen(self, snapshot: torch.Tensor | None) -> ASGCNSampler:
        sampler = copy.copy(self)
        sampler.weight, sampler._scores, sampler._device_scores = snapshot, np.empty(0, np.float32), None
        # No loader thread may ask other ranks for rows.
        if self.features is not None and self.features.collective:
            sampler._device_scores = sampler._all_scores(self.features)
            sampler._scores = sampler._device_scores.cpu().numpy()
        return sampler

    def _q(self, g: AnyGraph, candidates: Array, mass: Array) -> tuple[Array, Array]:
        """mass * (|w . x| + floor), as `Draw.choose` takes it. With frozen weights, a node is scored once."""
        if self.weight is None:
            return mass, ONES
        # On a device, scoring all nodes costs less than selecting some.
        if isinstance(candidates, torch.Tensor):
            if self._device_scores is None or self._scores is None:
                self._device_scores = self._all_scores(
                    self.features or Table(self._own_features(g), candidates.device)
                )
            return mass, self._device_scores
        if self._scores is None:
            return mass * self._compute_score(g, candidates), ONES
        if not len(self._scores):
            self._scores = np.zeros(g.num_nodes(), np.float32)
        if len(missing := np.sort(candidates[self._scores.take(candidates) == 0])):
            self._scores[missing] = self._compute_score(g, missing)
        return mass, self._scores

    def _all_scores(self, table: Table) -> torch.Tensor:
        assert self.weight is not None
        return (
            ops.row_products(table, self.weight.detach().to(table.device)).abs().nan_to_num(0, 0)
            + SCORE_FLOOR
        )

    def _own_features(self, g: AnyGraph) -> Matrix:
        return g.ndata["feat"].detach().numpy() if isinstance(g, dgl.DGLGraph) else g.feature_table

    def _compute_score(self, g: AnyGraph, nodes: np.ndarray) -> np.ndarray:
        assert self.weight is not None
        weight = self.weight.detach().float().cpu().numpy()
        table = self._own_features(g) if self.features is None else self.features.data
        if table.shape[1:] != weight.shape:
            raise DglsampError(
                f"the model was made for {len(weight)} features; the graph has {table.shape[1]}"
            )
        if isinstance(table, np.ndarray):
            dots = row_dots(read_only(halves_as_bits(table)), nodes, weight)
        else:
            dots = table[nodes] @ weight if len(nodes) else weight[:0]
        # A diverged w must not stop the sampler: the trainer reports the loss.
        return np.nan_to_num(np.abs(dots), nan=0, posinf=0) + np.float32(SCORE_FLOOR)

    def sample_layer(self, g: AnyGraph, draw: Draw, rows: Array, size: int) -> Block:
        per_total = inverse(draw.row_sums(rows, self.norm))
        candidates, mass = draw.column_sums(rows, self.norm, False, per_total)
        drawn, counts, q = draw.choose(candidates, *self._q(g, candidates, mass), size)
        edges = self.edges_from(draw, rows, candidates[drawn], counts / (size * q))
        block = self.with_destinations(draw, edges)
        if self.weight is not None:
            conditional = edges.coefficients() * repeat(per_total, edges.counts(), len(edges.columns))
            share = sums_by(edges.columns, conditional**2, len(drawn)) * q / counts
            source = drawn * 0  # every drawn node has an edge, so all are overwritten
            source[edges.columns] = block.columns
            block.proposal = Proposal(candidates, mass, drawn, source, float32(share))
        return block

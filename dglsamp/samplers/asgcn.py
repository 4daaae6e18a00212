"""AS-GCN (Huang, Zhang, Rong and Huang 2018): layer-wise sampling from a distribution that is learnt."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from dglsamp._dgl import dgl
from dglsamp.draw import Draw
from dglsamp.hop import Hop
from dglsamp.kernels.jit import halves_as_bits
from dglsamp.kernels.scan import row_dots
from dglsamp.nn.asgcn import ASGCN, SCORE_FLOOR, Proposal
from dglsamp.nn.model import GNN, shape_of
from dglsamp.norm import ONES, Norm
from dglsamp.samplers.base import Batches
from dglsamp.samplers.layerwise import LayerSampler
from dglsamp.settings import Settings, sampled_layers, scaled_layer_size
from dglsamp.store.errors import DglsampError
from dglsamp.topology import frozen

if TYPE_CHECKING:
    from dglsamp.graph import Graph


class ASGCNSampler(LayerSampler):
    """Draws n nodes a layer, with replacement, from q(u) ~ (|w . x_u| + 1) * sum over v of p(u | v).

    p(u | v) is P[v, u] over its row's sum. Edge u -> v weighs count(u) P[v, u] / (n q(u)) with the q that was
    drawn from, so the estimate of P H is unbiased however stale w is.

    Give `model`, a `dglsamp.nn.ASGCN`, to learn: the sampler then reads its w and its features, in workers
    too. Without one, w is 0.
    """

    def __init__(self, layer_sizes: Sequence[int], model: ASGCN | None = None, **shared: Any) -> None:
        super().__init__(
            layer_sizes, norm=shared.pop("norm", Norm() if model is None else model.norm), **shared
        )
        self.weight: torch.Tensor | None = None if model is None else model.score_weight
        if self.weight is not None and self.weight.is_cpu:
            self.weight.share_memory_()
        self.features: Any = None  # stands in for the graph's own, where the model reads them scaled
        self._scores: np.ndarray | None = None

    def snapshot(self) -> torch.Tensor | None:
        return None if self.weight is None else self.weight.detach().to("cpu", copy=True)

    def frozen(self, snapshot: torch.Tensor | None) -> ASGCNSampler:
        sampler = copy.copy(self)
        sampler.weight, sampler._scores = snapshot, np.empty(0, np.float32)
        return sampler

    def _q(self, g: Any, candidates: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """mass * (|w . x| + floor), as `Draw.among` takes it. With frozen weights, a node's score is computed once."""
        if self.weight is None:
            return mass, ONES
        if self._scores is None:
            return mass * self._compute_score(g, candidates), ONES
        if not len(self._scores):
            self._scores = np.zeros(g.num_nodes(), np.float32)
        missing = np.sort(candidates[self._scores.take(candidates) == 0])
        self._scores[missing] = self._compute_score(g, missing)
        return mass, self._scores

    def _compute_score(self, g: Any, nodes: np.ndarray) -> np.ndarray:
        assert self.weight is not None
        weight, table = self.weight.detach().float().cpu().numpy(), self.features
        if table is None:
            table = g.ndata["feat"].detach().numpy() if isinstance(g, dgl.DGLGraph) else g.feature_table
        if table.shape[1:] != weight.shape:
            raise DglsampError(
                f"the model was made for {len(weight)} features; the graph has {table.shape[1]}"
            )
        if isinstance(table, np.ndarray):
            dots = row_dots(frozen(halves_as_bits(table)), nodes, weight)
        else:
            dots = table[nodes] @ weight if len(nodes) else weight[:0]
        # A diverged w must not stop the sampler: the trainer reports the loss.
        return np.nan_to_num(np.abs(dots), nan=0, posinf=0) + np.float32(SCORE_FLOOR)

    def hop(self, g: Any, draw: Draw, rows: np.ndarray, size: int) -> Hop:
        totals = draw.row_totals(rows, self.norm)
        per_total = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)
        candidates, mass = draw.column_mass(rows, self.norm, False, per_total)
        drawn, counts, q = draw.among(candidates, *self._q(g, candidates, mass), size)
        hop = self.link(draw, rows, candidates.take(drawn), counts / (size * q))
        if self.weight is None:
            return self.finish(draw, hop)
        which, conditional = hop.columns, hop.coefficients() * np.repeat(per_total, np.diff(hop.offsets))
        share = np.bincount(which, conditional**2, len(drawn)) * q / counts
        hop, source = self.finish(draw, hop), np.zeros(len(drawn), np.int64)
        source[which] = hop.columns
        hop.extras["proposal"] = Proposal(candidates, mass, drawn, source, share.astype(np.float32))
        return hop


def defaults(s: Settings, g: Graph) -> dict[str, Any]:
    if s.skip and s.layers < 2:
        raise DglsampError("--skip needs 2 layers or more")
    return {"layer_size": scaled_layer_size(s, g.store)}


def model(s: Settings, features: int, outputs: int) -> GNN:
    return ASGCN(
        features,
        outputs,
        norm=Norm(identity=s.self_weight),
        variance_weight=s.variance_weight,
        attention=s.attention,
        skip=s.skip,
        **shape_of(s),
    )


def batches(s: Settings, g: Graph, model: GNN, ranks: int) -> Batches:
    learner = model if isinstance(model, ASGCN) else None
    sizes = [s.layer_size] * sampled_layers(s)
    sampler = ASGCNSampler(sizes, learner, norm=model.norm, keep_destinations=model.reads_destinations)
    sampler.features = learner and learner.features.data
    return Batches(sampler, s.batch_size)

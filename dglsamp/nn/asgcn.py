"""AS-GCN's model: a GNN that also learns the score g(x) = w . x by which its sampler draws."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from dglsamp import ops
from dglsamp.hop import Hop
from dglsamp.matrix import Matrix
from dglsamp.nn.layers import Projected
from dglsamp.nn.model import GNN
from dglsamp.ops import Affine, Signal
from dglsamp.store.errors import DglsampError
from dglsamp.table import Table
from dglsamp.transfer import send

SCORE_FLOOR = 1.0  # added to |g|, so that every neighbour can be drawn and a small w samples evenly
_NODES_AT_ONCE = 1 << 14


@dataclass
class Proposal:
    """What a layer was drawn from, which the variance loss needs in order to recompute q with gradient."""

    candidates: np.ndarray  # every node that the destinations read
    mass: np.ndarray  # for each, the sum over v of p(u | v)
    drawn: np.ndarray  # which candidates were drawn
    source: np.ndarray  # their numbers in the block
    share: np.ndarray  # for each, count(u) * sum over v of p(u | v)^2 / (n^2 * the q that it was drawn from)


class ASGCN(GNN):
    """For the blocks of `ASGCNSampler`. Call `bind` with all nodes' features, and add `extra_loss()` to the loss.

    That loss is `variance_weight` times the top layer's mean of sum over u of (p(u | v) |h(u)|)^2 / (n q(u)):
    the part of the estimator's variance that q can change. Its gradient in w is unbiased, also for stale
    draws. `attention` multiplies P[v, u] by ReLU(a g(x_v) + b g(x_u)) + 1. `skip` adds to the top layer the
    linear two-hop path from the layer below it.
    """

    reads_features = True

    def __init__(
        self,
        features: int,
        outputs: int,
        *,
        variance_weight: float = 0.5,
        attention: bool = False,
        skip: bool = False,
        **shape: Any,
    ) -> None:
        super().__init__(features, outputs, **shape)
        self.variance_weight, self.skip = variance_weight, skip
        self.score_weight = nn.Parameter(torch.randn(features) * 0.01)
        self.attention = nn.Parameter(torch.ones(2)) if attention else None
        self.features: Any = None
        self._all_scores: torch.Tensor | None = None
        self._variance: torch.Tensor | float = 0.0

    def bind(self, features: Table | np.ndarray | torch.Tensor) -> None:
        self.features = features if isinstance(features, Table) else Table(features, self.score_weight.device)
        self._all_scores = None

    def _rows(self, nodes: np.ndarray) -> Signal:
        if self.features is None:
            raise DglsampError("give the model the graph's features first: model.bind(g.features)")
        return self.features.rows(nodes)

    def scores(self, nodes: np.ndarray) -> torch.Tensor:
        return ops.linear(self._rows(nodes), self.score_weight[:, None])[:, 0]

    def variance(self, hop: Hop, h: Signal) -> torch.Tensor:
        proposal, device = hop.extras["proposal"], h.device
        total = ops.absolute_total(
            self._rows(proposal.candidates), self.score_weight, send(proposal.mass, device)
        )
        total = total + SCORE_FLOOR * float(proposal.mass.sum())
        scores = self.scores(proposal.candidates[proposal.drawn]).abs() + SCORE_FLOOR
        q = send(proposal.mass[proposal.drawn], device) * scores / total
        squares = ops.squared_lengths(h)[send(proposal.source, device)]
        return (send(proposal.share, device) * squares / q).sum() / max(1, len(hop.dst))

    def extra_loss(self) -> torch.Tensor | float:
        variance, self._variance = self._variance, 0.0
        return self.variance_weight * variance

    def matrix(self, hop: Hop, device: torch.device) -> Matrix:
        matrix = hop.matrix(device)
        if self.attention is None:
            return matrix
        sources = self._scores_of_all() if hop.src is None else self.scores(hop.src)
        logits = self.attention[0] * self.scores(hop.dst).index_select(0, matrix.rows())
        logits = logits + self.attention[1] * sources.index_select(0, matrix.columns)
        return matrix.with_values(matrix.values * (logits.relu() + 1).float())

    def _scores_of_all(self) -> torch.Tensor:
        if self._all_scores is None:
            nodes = np.arange(self.features.shape[0])
            chunks = np.split(nodes, nodes[_NODES_AT_ONCE::_NODES_AT_ONCE])
            self._all_scores = torch.cat([self.scores(chunk) for chunk in chunks])
        return self._all_scores

    def layer(self, index: int, hop: Hop | None, h: Signal, ahead: Projected | None = None) -> torch.Tensor:
        if self.training and index == len(self.layers) - 1 and hop is not None and "proposal" in hop.extras:
            self._variance = self.variance(hop, h)
        return super().layer(index, hop, h, ahead)

    def activate(self, index: int, z: Affine, matrix: Matrix | None, h: Signal, rate: float) -> torch.Tensor:
        if not (self.skip and index == len(self.layers) - 2):
            return super().activate(index, z, matrix, h, rate)
        # The skip term is the top block times z times the top weights, so z joins the top layer's input.
        value, bias = z.value(), self.layers[index].bias
        linear_path = value if bias is None else value - bias
        return ops.dense(
            ops.dropout(super().activate(index, Affine(value), matrix, h, 0.0) + linear_path, rate)
        )

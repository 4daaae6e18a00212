"""AS-GCN's model: a GNN that also learns the score g(x) = w . x by which its sampler draws."""

from typing import Any

import numpy as np
import torch
from torch import nn

from dglsamp import ops
from dglsamp.graph.block import SCORE_FLOOR, Block
from dglsamp.nn.layers import Projected
from dglsamp.nn.model import GNN
from dglsamp.ops import Affine, LayerInput
from dglsamp.ops.table import Rows, Table
from dglsamp.store.errors import DglsampError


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
        self.takes_padding = False
        self.score_weight = nn.Parameter(torch.randn(features) * 0.01)
        self.attention = nn.Parameter(torch.ones(2)) if attention else None
        self.features: Any = None
        self._all_scores: torch.Tensor | None = None
        self._variance: torch.Tensor | float = 0.0

    def bind(self, features: Table | np.ndarray | torch.Tensor) -> None:
        self.features = features if isinstance(features, Table) else Table(features, self.score_weight.device)
        self._all_scores = None

    def _rows(self, nodes: torch.Tensor) -> LayerInput:
        if self.features is None:
            raise DglsampError("give the model the graph's features first: model.bind(g.features)")
        for requested, rows in self.fetched:
            if requested is nodes:
                return rows
        return self.features.rows(nodes)

    def feature_requests(self, blocks: list[Block]) -> list[torch.Tensor]:
        attended = [nodes for block in blocks for nodes in (block.inputs, block.dst)]
        top = blocks[-1].proposal
        return [*([top.candidates] if top else []), *(attended if self.attention is not None else [])]

    def scores(self, nodes: torch.Tensor) -> torch.Tensor:
        return ops.linear(self._rows(nodes), self.score_weight[:, None])[:, 0]

    def variance(self, block: Block, h: LayerInput) -> torch.Tensor:
        assert block.proposal is not None
        candidates, mass, drawn, source, share = block.proposal
        rows = self._rows(candidates)
        if isinstance(rows, Rows) and rows.table.in_place:  # the sum needs no copy of so many rows
            total = ops.absolute_total(rows, self.score_weight, mass)
            scores = ops.linear(Rows(rows.table, rows.locate(drawn)), self.score_weight[:, None])[:, 0].abs()
        else:
            every = ops.linear(rows, self.score_weight[:, None])[:, 0].abs()
            total, scores = (mass * every).sum(), every[drawn]
        q = mass[drawn] * (scores + SCORE_FLOOR) / (total + SCORE_FLOOR * mass.sum())
        return (share * ops.squared_lengths(h)[source] / q).sum() / max(1, len(block))

    def extra_loss(self) -> torch.Tensor | float:
        variance, self._variance = self._variance, 0.0
        return self.variance_weight * variance

    def reweighted(self, block: Block) -> Block:
        if self.attention is None:
            return block
        if block.own_columns is None:
            sources = self.scores(block.inputs)
        else:  # one of inference's many chunks, which all have the same sources
            sources = self._scores_of_all() if block.src is None else self._scores_of_all()[block.src]
        logits = self.attention[0] * self.scores(block.dst).index_select(0, block.rows())
        logits = logits + self.attention[1] * sources.index_select(0, block.columns)
        return block.with_weights(block.coefficients() * (logits.relu() + 1).float())

    def _scores_of_all(self) -> torch.Tensor:
        if self._all_scores is None:
            self._all_scores = ops.row_products(self.features, self.score_weight)
        return self._all_scores

    def layer(
        self, index: int, block: Block | None, h: LayerInput, projected: Projected | None = None
    ) -> torch.Tensor:
        if self.training and index == len(self.layers) - 1 and block is not None and block.proposal:
            self._variance = self.variance(block, h)
        return super().layer(index, block, h, projected)

    def activate(
        self, index: int, z: Affine, block: Block | None, h: LayerInput, rate: float
    ) -> torch.Tensor:
        if not (self.skip and index == len(self.layers) - 2):
            return super().activate(index, z, block, h, rate)
        # The skip term is the top block times z times the top weights, so z joins the top layer's input.
        value, bias = z.value(), self.layers[index].bias
        linear_path = value if bias is None else value - bias
        return ops.dense(
            ops.dropout(super().activate(index, Affine(value), block, h, 0.0) + linear_path, rate)
        )

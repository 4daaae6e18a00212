"""The ends of the default model: an encoder of each node's features, and a head that also reads its context."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from dglsamp import ops
from dglsamp.graph.block import Block
from dglsamp.nn.layers import Conv, Projected
from dglsamp.ops import Affine, LayerInput

_ABSENCE = 0.25
_MOST_BINNED = 32  # features
_KNOTS = (
    -2.5,
    -1.15,
    -0.67,
    -0.32,
    0.0,
    0.32,
    0.67,
    1.15,
    2.5,
)  # between them lie about equal shares of a normal


class Encoder(Conv):
    """A layer without a block. Where features are few, it also gives each a piecewise linear function."""

    knots: torch.Tensor

    def __init__(self, features: int, outputs: int, bias: bool) -> None:
        self.binned = features <= _MOST_BINNED
        super().__init__(features * len(_KNOTS) if self.binned else features, outputs, False, bias)
        self.register_buffer("knots", torch.tensor(_KNOTS), persistent=False)

    def forward(self, block: Block | None, h: LayerInput, projected: Projected | None = None) -> Affine:
        if self.binned:
            h = ops.dense(h)
            ramps = ((h[:, :, None] - self.knots[:-1]) / self.knots.diff()).clamp_(0, 1).sub_(0.5)
            h = torch.cat([h, ramps.flatten(1)], 1)
        return super().forward(None, h)


class ContextGroup(NamedTuple):
    """Adjacent columns of a node's context."""

    width: int
    may_be_absent: bool = False  # in another graph, so some rows train without it
    dropout: float = 0.0
    is_offset: bool = False  # it is added to the outputs, and is the first group


class Head(nn.Module):
    """Two linear layers on a node's last activations and its context, which no neighbour reads."""

    group_of_column: torch.Tensor
    absence: torch.Tensor
    column_dropout: torch.Tensor

    def __init__(self, hidden: int, outputs: int, dropout: float, groups: Sequence[ContextGroup]) -> None:
        super().__init__()
        self.dropout, self.drops_context = dropout, any(group.may_be_absent for group in groups)
        self.offsets = sum(group.width for group in groups if group.is_offset)
        owners = [number for number, group in enumerate(groups) for _ in range(group.width)][self.offsets :]
        buffers = {
            "group_of_column": torch.tensor(owners, dtype=torch.int64),
            "absence": torch.tensor([_ABSENCE * group.may_be_absent for group in groups]),
            "column_dropout": torch.tensor([groups[number].dropout for number in owners]),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)
        self.inner, self.outer = nn.Linear(hidden + len(owners), hidden), nn.Linear(hidden, outputs)

    def forward(self, h: torch.Tensor, context: torch.Tensor | None) -> torch.Tensor:
        if context is not None:
            inputs = context[:, self.offsets :]
            h = torch.cat([h, self._dropped(inputs) if self.training and self.drops_context else inputs], 1)
        out = self.outer(Affine(self.inner(h)).activated(self.dropout if self.training else 0.0))
        return out + context[:, : self.offsets] if self.offsets and context is not None else out

    def _dropped(self, context: torch.Tensor) -> torch.Tensor:
        """Some rows lack every group that may be absent, and half as many lack each one by itself."""
        draws = torch.rand(len(context), 1 + len(self.absence), device=context.device)
        present = torch.minimum(draws[:, :1], 2 * draws[:, 1:]) >= self.absence
        kept = present.index_select(1, self.group_of_column) & (
            torch.rand_like(context) >= self.column_dropout
        )
        return context * kept / (1 - self.column_dropout)

"""The stack of graph layers that every method trains, and the hooks by which a method changes it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from dglsamp import ops
from dglsamp.hop import Hop
from dglsamp.matrix import Matrix
from dglsamp.nn.layers import Conv, LSTMConv, PoolConv, Projected, SelfMeanConv
from dglsamp.norm import Norm
from dglsamp.ops import Affine, Signal
from dglsamp.settings import Settings
from dglsamp.store.errors import DglsampError
from dglsamp.table import Table

_SHAPE = ("hidden", "layers", "dropout", "input_dropout", "bias", "layer_norm", "residual", "precompute")


def shape_of(s: Settings) -> dict[str, Any]:
    """The settings that every GNN takes."""
    return {name: getattr(s, name) for name in _SHAPE if hasattr(s, name)}


class Model(nn.Module):
    """What the trainer asks of a model: `forward(blocks, x)`, and these."""

    norm: Norm  # exact inference multiplies by this matrix
    root = False
    precompute = False
    reads_destinations = True
    reads_features = False  # besides a batch's input rows; `bind` is then called
    remembers = True  # whether a training pass updates `memory`
    depth: int
    threshold: torch.Tensor  # for multi-label data, the logit above which a label is predicted

    def bind(self, features: Table) -> None:
        """Take the features of the graph whose blocks come next."""

    def extra_loss(self) -> torch.Tensor | float:
        """A term of the last forward pass to add to the loss, as a mean over the output nodes."""
        return 0.0

    def decayed(self) -> list[nn.Parameter]:
        """The parameters that weight decay applies to."""
        return list(self.parameters())

    def memory(self) -> list[torch.Tensor]:
        """Training state besides the parameters. A checkpoint holds it."""
        return []

    def restore(self, memory: list[torch.Tensor]) -> None:
        pass


class GNN(Model):
    """`layers` graph layers with ReLU and dropout between them. `forward(blocks, x)` gives logits.

    Messages are summed under `dglsamp.nn.coefficients(block)`. With `precompute` the first layer takes no block,
    and x is rows of `dglsamp.precompute(...)`. With `embeds` the last graph layer gives an embedding, and a linear
    layer on top gives the logits. `l2_norm` does the same, and scales the embedding to unit length.
    """

    def __init__(
        self,
        features: int,
        outputs: int,
        *,
        hidden: int = 128,
        layers: int = 2,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        norm: Norm = Norm(),
        root: bool = False,
        bias: bool = True,
        layer_norm: bool = False,
        residual: bool = False,
        precompute: bool = False,
        aggregator: str = "mean",
        aggregator_width: int | None = None,
        weigh_messages: bool = True,
        l2_norm: bool = False,
        embeds: bool = False,
    ) -> None:
        super().__init__()
        self.norm, self.root, self.precompute, self.residual = norm, root, precompute, residual
        self.dropout, self.input_dropout, self.l2_norm = dropout, input_dropout, l2_norm
        self.depth, self.embeds = layers, embeds or l2_norm
        self._layers_read_destinations = root or aggregator != "mean"
        self.reads_destinations = self._layers_read_destinations or residual

        def layer(inputs: int, outputs: int) -> Conv:
            if aggregator == "mean":
                return Conv(inputs, outputs, root, bias)
            if aggregator == "gcn":
                return SelfMeanConv(inputs, outputs, bias)
            kind = {"pool": PoolConv, "lstm": LSTMConv}[aggregator]
            return kind(inputs, outputs, bias, aggregator_width or hidden, weigh_messages)

        widths = [features, *[hidden] * (layers - 1), hidden if self.embeds else outputs]
        self.layers: Any = nn.ModuleList(map(layer, widths, widths[1:]))
        self.norms = nn.ModuleList(nn.LayerNorm(hidden) for _ in range((layers - 1) * layer_norm))
        self.classifier = nn.Linear(hidden, outputs) if self.embeds and outputs else None

    def decayed(self) -> list[nn.Parameter]:
        """The first layer's weights, as in the papers' code."""
        return [parameter for parameter in self.layers[0].parameters() if parameter.ndim == 2]

    def hops(self, blocks: Sequence[Any]) -> list[Hop | None]:
        """A hop for each layer; None for a precomputed one."""
        if len(blocks) + self.precompute != len(self.layers):
            raise DglsampError(
                f"the model takes {len(self.layers) - self.precompute} blocks, not {len(blocks)}"
            )
        hops = {id(block): Hop.of(block) for block in blocks}
        for index, block in enumerate(blocks, self.precompute):
            reads = self._layers_read_destinations or (self.residual and 0 < index < self.depth - 1)
            if reads and not hops[id(block)].lists_destinations:
                raise DglsampError(
                    "the model reads each node's own row, but the block's sources do not begin with its "
                    "destinations: sample with keep_destinations=True"
                )
        return [None] * self.precompute + [hops[id(block)] for block in blocks]

    def rate(self, dropout: float) -> float:
        return dropout if self.training else 0.0

    def forward(self, blocks: Sequence[Any], x: Signal) -> torch.Tensor:
        return self.head(self.encode(blocks, x))

    def encode(self, blocks: Sequence[Any], x: Signal) -> torch.Tensor:
        """The last graph layer's output."""
        h = ops.dropout(x, self.rate(self.input_dropout))
        for index, hop in enumerate(self.hops(blocks)):
            h = self.layer(index, hop, h)
        return ops.dense(h)

    def matrix(self, hop: Hop, device: torch.device) -> Matrix:
        return hop.matrix(device)

    def aggregate(self, number: int, hop: Hop, h: Signal) -> torch.Tensor:
        """The estimate of P h that block `number` gives in training."""
        return ops.aggregate(self.matrix(hop, h.device), h)

    def layer(self, index: int, hop: Hop | None, h: Signal, ahead: Projected | None = None) -> torch.Tensor:
        """One layer and its activation. Inference calls this on one chunk of the graph at a time."""
        matrix = None if hop is None else self.matrix(hop, h.device)
        rate = self.rate(self.dropout)
        if self.residual:  # dropout then acts on the layer's input, and spares the path around it
            z = self.layers[index](matrix, ops.dropout(h, rate) if index else h, ahead)
            return self.activate(index, z, matrix, h, 0.0)
        return self.activate(index, self.layers[index](matrix, h, ahead), matrix, h, rate)

    def activate(self, index: int, z: Affine, matrix: Matrix | None, h: Signal, rate: float) -> torch.Tensor:
        """What follows layer `index`, given its output z and its input h."""
        if index == len(self.layers) - 1:
            return F.normalize(z.value()) if self.l2_norm else z.value()
        out = (Affine(self.norms[index](z.value())) if self.norms else z).activated(rate)
        if self.residual and index > 0 and matrix is not None:
            return out + ops.dense(ops.own_rows(matrix, h))
        return out

    def head(self, h: torch.Tensor) -> torch.Tensor:
        return h if self.classifier is None else self.classifier(ops.dropout(h, self.rate(self.dropout)))

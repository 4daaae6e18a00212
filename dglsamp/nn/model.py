"""The stack of graph layers that every method trains, and the hooks by which a method changes it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from dglsamp import ops
from dglsamp.graph.block import Block
from dglsamp.graph.norm import Norm
from dglsamp.interop.backend import DGLBlock
from dglsamp.interop.blocks import as_block
from dglsamp.nn.gat import AttentionConv
from dglsamp.nn.head import ContextGroup, Encoder, Head
from dglsamp.nn.layers import Conv, PoolConv, Projected, SelfMeanConv
from dglsamp.nn.lstm import LSTMConv
from dglsamp.ops import Affine, LayerInput
from dglsamp.ops.table import Table
from dglsamp.store.errors import DglsampError


class Model(nn.Module):
    """What the trainer asks of a model: `forward(blocks, x, context)`, and these."""

    norm: Norm  # exact inference multiplies by this block
    root = False
    precompute = False
    blockless = False  # whether the first layer takes no block
    reads_destinations = True
    reads_features = False  # besides a batch's input rows; `bind` is then called
    takes_padding = False  # whether rows without entries, and entries past the last row, change no other row
    shares_rows = False  # whether the ranks exchange a row per source of each block
    remembers = True  # whether a training pass updates `memory`
    depth: int
    hidden: int

    def __init__(self) -> None:
        super().__init__()
        self.fetched: list[tuple[torch.Tensor, LayerInput]] = []  # `feature_requests`, with their rows

    def bind(self, features: Table) -> None:
        """Take the features of the graph whose blocks come next."""

    def feature_requests(self, blocks: list[Block]) -> list[torch.Tensor]:
        """The nodes whose features a training pass over the placed `blocks` will read, besides its input."""
        return []

    def placed(self, blocks: list[Block], device: torch.device, with_transposes: bool = False) -> list[Block]:
        """The blocks as `forward` wants them. A loader thread calls this, so that the step does not have to."""
        return blocks

    def extra_loss(self) -> torch.Tensor | float:
        """A term of the last forward pass to add to the loss, as a mean over the output nodes."""
        return 0.0

    def stop_dropout(self) -> None:
        """Make training passes repeatable."""

    def decayed(self) -> list[nn.Parameter]:
        """The parameters that weight decay applies to."""
        return list(self.parameters())

    def sparse_parameters(self) -> list[torch.Tensor]:
        """The tables whose gradients hold only the rows that a step reads."""
        return [one.weight for one in self.modules() if isinstance(one, nn.Embedding) and one.sparse]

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

    `encoder` adds a layer without a block below the graph layers. With `context`, even an empty one, a `Head` gives
    the logits, and `forward` takes a row of that context per output node.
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
        heads: int = 4,
        weigh_messages: bool = True,
        l2_norm: bool = False,
        embeds: bool = False,
        encoder: bool = False,
        context: Sequence[ContextGroup] | None = None,
    ) -> None:
        super().__init__()
        self.norm, self.root, self.precompute, self.residual = norm, root, precompute, residual
        self.hidden, self.dropout, self.input_dropout, self.l2_norm = hidden, dropout, input_dropout, l2_norm
        self.depth, self.embeds = layers + encoder, embeds or l2_norm or context is not None
        self.blockless = precompute or encoder
        self._activated = self.depth - (context is None or l2_norm)  # the number of layers with an activation
        self._layers_read_destinations = root or aggregator != "mean"
        self.takes_padding = aggregator in ("mean", "gcn")
        self.reads_destinations = self._layers_read_destinations or residual

        def layer(index: int, inputs: int, outputs: int) -> Conv:
            if aggregator == "mean":
                return Conv(inputs, outputs, root, bias)
            if aggregator == "gcn":
                return SelfMeanConv(inputs, outputs, bias)
            if aggregator == "gat":
                gives_logits = index == layers - 1 and not self.embeds
                return AttentionConv(inputs, outputs, root, bias, heads, gives_logits)
            kind: Any = {"pool": PoolConv, "lstm": LSTMConv}[aggregator]
            return kind(inputs, outputs, bias, aggregator_width or hidden, weigh_messages)

        widths = [
            hidden if encoder else features,
            *[hidden] * (layers - 1),
            hidden if self.embeds else outputs,
        ]
        self.layers: Any = nn.ModuleList([self.new_encoder(features, hidden, bias)] if encoder else [])
        self.layers.extend(map(partial(self.new_layer, layer), range(layers), widths, widths[1:]))
        self.norms = nn.ModuleList(nn.LayerNorm(hidden) for _ in range(self._activated if layer_norm else 0))
        self.classifier: nn.Module | None = None
        if context is not None:
            self.classifier = Head(hidden, outputs, dropout, context)
        elif self.embeds and outputs:
            self.classifier = nn.Linear(hidden, outputs)

    def new_encoder(self, features: int, hidden: int, bias: bool) -> nn.Module:
        return Encoder(features, hidden, bias)

    def new_layer(
        self, conv: Callable[[int, int, int], Conv], index: int, inputs: int, outputs: int
    ) -> nn.Module:
        return conv(index, inputs, outputs)

    def stop_dropout(self) -> None:
        self.dropout = self.input_dropout = 0.0
        if isinstance(self.classifier, Head):
            self.classifier.dropout, self.classifier.drops_context = 0.0, False

    def decayed(self) -> list[nn.Parameter]:
        """The first layer's weights, as in the papers' code."""
        return [parameter for parameter in self.layers[0].parameters() if parameter.ndim == 2]

    def placed(self, blocks: list[Block], device: torch.device, with_transposes: bool = False) -> list[Block]:
        placed: dict[int, Block] = {}  # a subgraph's layers share one block
        for layer, block in reversed(list(enumerate(blocks, self.blockless))):
            if id(block) not in placed:
                placed[id(block)] = block.to(device, with_transposes and layer > 0)
        return [placed[id(block)] for block in blocks]

    def layer_blocks(self, given: Sequence[DGLBlock | Block], device: torch.device) -> list[Block | None]:
        """A block for each layer; None for a first one that takes none."""
        if len(given) + self.blockless != len(self.layers):
            raise DglsampError(
                f"the model takes {len(self.layers) - self.blockless} blocks, not {len(given)}"
            )
        blocks = self.placed([as_block(block) for block in given], device)
        for index, block in enumerate(blocks, self.blockless):
            reads = self._layers_read_destinations or (self.residual and 0 < index < self._activated)
            if reads and not block.lists_destinations:
                raise DglsampError(
                    "the model reads each node's own row, but the block's sources do not begin with its "
                    "destinations: sample with keep_destinations=True"
                )
        return [None, *blocks] if self.blockless else [*blocks]

    def rate(self, dropout: float) -> float:
        return dropout if self.training else 0.0

    def forward(
        self, blocks: Sequence[DGLBlock | Block], x: LayerInput, context: torch.Tensor | None = None
    ) -> torch.Tensor:
        return self.head(self.encode(blocks, x), context)

    def encode(self, blocks: Sequence[DGLBlock | Block], x: LayerInput) -> torch.Tensor:
        """The last graph layer's output."""
        h = ops.dropout(x, self.rate(self.input_dropout))
        for index, block in enumerate(self.layer_blocks(blocks, x.device)):
            h = self.layer(index, block, h)
        return ops.dense(h)

    def reweighted(self, block: Block) -> Block:
        """The block with the weights that this model sums under."""
        return block

    def aggregate(self, number: int, block: Block, h: LayerInput) -> torch.Tensor:
        """The estimate of P h that block `number` gives in training."""
        return ops.aggregate(self.reweighted(block), h)

    def layer(
        self, index: int, block: Block | None, h: LayerInput, projected: Projected | None = None
    ) -> torch.Tensor:
        """One layer and its activation. Inference calls this on one chunk of the graph at a time."""
        block, rate = None if block is None else self.reweighted(block), self.rate(self.dropout)
        if self.residual:  # dropout then acts on the layer's input, and spares the path around it
            z = self.layers[index](block, ops.dropout(h, rate) if index else h, projected)
            return self.activate(index, z, block, h, 0.0)
        return self.activate(index, self.layers[index](block, h, projected), block, h, rate)

    def activate(
        self, index: int, z: Affine, block: Block | None, h: LayerInput, rate: float
    ) -> torch.Tensor:
        """What follows layer `index`, given its output z and its input h."""
        if index == self._activated:
            return F.normalize(z.value()) if self.l2_norm else z.value()
        out = (Affine(self.norms[index](z.value())) if self.norms else z).activated(rate)
        if self.residual and index > 0 and block is not None:
            return out + ops.dense(ops.own_rows(block, h))
        return out

    def head(self, h: torch.Tensor, context: torch.Tensor | None = None) -> torch.Tensor:
        if self.classifier is None:
            return h
        dropped = ops.dropout(h, self.rate(self.dropout))
        return (
            self.classifier(dropped, context)
            if isinstance(self.classifier, Head)
            else self.classifier(dropped)
        )

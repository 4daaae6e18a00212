"""Graph layers. Each may split into `message`, a function of one source, and the rest."""

from typing import NamedTuple

import torch
from torch import nn

from dglsamp import ops
from dglsamp.graph.block import Block
from dglsamp.ops import Affine, LayerInput

# Multiply-adds of a dense product that take as long as one of an aggregation.
_EDGE_COST, _GPU_EDGE_COST = 4, 32


def glorot(inputs: int, outputs: int) -> torch.Tensor:
    return nn.init.xavier_uniform_(torch.empty(inputs, outputs))


class Projected(NamedTuple):
    """What a layer makes of each source alone, computed beforehand for all nodes."""

    messages: torch.Tensor
    roots: torch.Tensor | None = None  # with these, the layer reads nothing else


class Conv(nn.Module):
    """z(v) = sum over u of M[v, u] h(u) W + b; with `root`, plus h(v) W_root.

    `weight` stacks W_root on W, so that both terms are one product.
    """

    def __init__(
        self, inputs: int, outputs: int, root: bool, bias: bool, aggregated: int | None = None
    ) -> None:
        super().__init__()
        self.inputs, self.outputs, self.root = inputs, outputs, root
        heights = [inputs, aggregated or inputs] if root else [aggregated or inputs]
        self.weight = nn.Parameter(torch.cat([glorot(height, outputs) for height in heights]))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    @property
    def edge_cost(self) -> int:
        return _EDGE_COST if self.weight.is_cpu else _GPU_EDGE_COST

    def sends_messages(self, h: LayerInput | None, sources: int, destinations: int, edges: int) -> bool:
        """Whether it is quicker to multiply by W before aggregating."""
        if h is not None and ops.is_sparse(h):
            return True
        # A gradient for the weights, and one for the layer below, each cost a further pass.
        trains, below_trains = torch.is_grad_enabled(), isinstance(h, torch.Tensor) and h.requires_grad
        product = (1 + trains + below_trains) * self.inputs * self.outputs
        passes = self.edge_cost * (edges + sources)
        before = sources * product + (1 + trains) * passes * self.outputs
        return before < destinations * product + (1 + below_trains) * passes * self.inputs

    def message(self, h: LayerInput) -> torch.Tensor:
        return ops.linear(h, self.weight[self.inputs :] if self.root else self.weight)

    def reduce(self, block: Block, messages: torch.Tensor) -> torch.Tensor:
        return ops.aggregate(block, messages)

    def root_term(self, h: LayerInput) -> torch.Tensor:
        return ops.linear(h, self.weight[: self.inputs], self.bias)

    def forward(self, block: Block | None, h: LayerInput, projected: Projected | None = None) -> Affine:
        """Without a block, `h` is aggregated already (behind the node's own row, with `root`)."""
        if block is None:
            return Affine(h, self.weight, self.bias)
        if projected is None and not self.sends_messages(h, block.num_src, len(block), len(block.columns)):
            return Affine(self.gather(block, h), self.weight, self.bias)
        messages, roots = projected or Projected(self.message(h))
        return self.with_root(block, h, self.reduce(block, messages), roots)

    def neighbour_term(self, block: Block, h: LayerInput, own: LayerInput) -> torch.Tensor:
        """For a layer without a root term, whose destinations have the rows `own` and need not be among its sources."""
        return self.reduce(block, self.message(h))

    def with_root(
        self, block: Block, h: LayerInput, z: torch.Tensor, roots: torch.Tensor | None = None
    ) -> Affine:
        """The neighbours' term z, plus the node's own term and the bias."""
        if roots is not None:
            return Affine(z.add_(ops.dense(ops.own_rows(block, roots))))
        if self.root:
            return Affine(self.root_term(ops.own_rows(block, h)).add_(z))
        return Affine(z, None, self.bias)

    def gather(self, block: Block, h: LayerInput) -> torch.Tensor:
        return ops.aggregate(block, h, self.root)


class SelfMeanConv(Conv):
    """GraphSAGE's gcn aggregator: the mean of a node and its k sampled neighbours, times W."""

    def __init__(self, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__(inputs, outputs, False, bias)

    def gather(self, block: Block, h: LayerInput) -> torch.Tensor:
        own, mean = ops.aggregate(block, h, with_own=True).chunk(2, 1)
        return torch.lerp(mean, own, (1 / (block.counts()[:, None] + 1)).to(own.dtype))

    reduce = gather  # type: ignore[assignment]


class NonlinearConv(Conv):
    """An aggregator that is no sum. With `weigh`, an edge scales its message by its weight over the row's mean."""

    def __init__(
        self, inputs: int, outputs: int, bias: bool, width: int, message_width: int, weigh: bool
    ) -> None:
        super().__init__(inputs, outputs, True, bias, width)
        self.message_weight = nn.Parameter(glorot(inputs, message_width))
        self.weigh = weigh

    def sends_messages(self, h: LayerInput | None, sources: int, destinations: int, edges: int) -> bool:
        return True

    def combine(self, block: Block, messages: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def reduce(self, block: Block, messages: torch.Tensor) -> torch.Tensor:
        scale = (
            block.coefficients() * block.counts()[block.rows()]
            if self.weigh
            else torch.ones_like(block.coefficients())
        )
        return ops.linear(self.combine(block.with_weights(scale), messages), self.weight[self.inputs :])


class PoolConv(NonlinearConv):
    """GraphSAGE's pool aggregator: the element-wise max of ReLU(h(u) W_pool + b) over the neighbours."""

    def __init__(self, inputs: int, outputs: int, bias: bool, width: int, weigh: bool) -> None:
        super().__init__(inputs, outputs, bias, width, width, weigh)
        self.message_bias = nn.Parameter(torch.zeros(width))

    def message(self, h: LayerInput) -> torch.Tensor:
        return ops.linear(h, self.message_weight, self.message_bias)

    def combine(self, block: Block, messages: torch.Tensor) -> torch.Tensor:
        return ops.maximum(block, messages)

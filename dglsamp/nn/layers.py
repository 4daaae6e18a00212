"""Graph layers. Each may split into `message`, a function of one source, and the rest."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import nn

from dglsamp import ops
from dglsamp.matrix import Matrix
from dglsamp.ops import Affine, Signal

_EDGE_COST = 4  # multiply-adds of a dense product that take as long as one of an aggregation


def glorot(inputs: int, outputs: int) -> torch.Tensor:
    return nn.init.xavier_uniform_(torch.empty(inputs, outputs))


class Projected(NamedTuple):
    """What a layer makes of each source alone, computed ahead for all nodes."""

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
        heights = [inputs] * root + [aggregated or inputs]
        self.weight = nn.Parameter(torch.cat([glorot(height, outputs) for height in heights]))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None

    def sends_messages(self, h: Signal | None, sources: int, destinations: int, edges: int) -> bool:
        """Whether it is quicker to multiply by W before aggregating."""
        if h is not None and ops.is_sparse(h):
            return True
        trains = torch.is_grad_enabled()
        below_trains = isinstance(h, torch.Tensor) and h.requires_grad
        product, passes = (
            (1 + trains + below_trains) * self.inputs * self.outputs,
            _EDGE_COST * (edges + sources),
        )
        before = sources * product + (1 + trains) * passes * self.outputs
        return before < destinations * product + (1 + below_trains) * passes * self.inputs

    def message(self, h: Signal) -> torch.Tensor:
        return ops.linear(h, self.weight[self.inputs :] if self.root else self.weight)

    def reduce(self, matrix: Matrix, messages: torch.Tensor) -> torch.Tensor:
        return ops.aggregate(matrix, messages)

    def root_term(self, h: Signal) -> torch.Tensor:
        return ops.linear(h, self.weight[: self.inputs], self.bias)

    def forward(self, matrix: Matrix | None, h: Signal, ahead: Projected | None = None) -> Affine:
        """Without a matrix, `h` is aggregated already (behind the node's own row, with `root`)."""
        if matrix is None:
            return Affine(h, self.weight, self.bias)
        if ahead is None and not self.sends_messages(h, matrix.width, len(matrix), len(matrix.columns)):
            return Affine(self.gather(matrix, h), self.weight, self.bias)
        messages, roots = ahead or Projected(self.message(h))
        z = self.reduce(matrix, messages)
        if roots is not None:
            return Affine(z.add_(ops.dense(ops.own_rows(matrix, roots))))
        if self.root:
            return Affine(self.root_term(ops.own_rows(matrix, h)).add_(z))
        return Affine(z, None, self.bias)

    def gather(self, matrix: Matrix, h: Signal) -> torch.Tensor:
        return ops.aggregate(matrix, h, self.root)


class SelfMeanConv(Conv):
    """GraphSAGE's gcn aggregator: the mean of a node and its k sampled neighbours, times W."""

    def __init__(self, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__(inputs, outputs, False, bias)

    def gather(self, matrix: Matrix, h: Signal) -> torch.Tensor:
        own, mean = ops.aggregate(matrix, h, with_own=True).chunk(2, 1)
        return torch.lerp(mean, own, 1 / (matrix.counts()[:, None] + 1).to(own.dtype))

    reduce = gather  # type: ignore[assignment]


class _NonlinearConv(Conv):
    """An aggregator that is no sum. With `weigh`, an edge scales its message by its weight over the row's mean."""

    def __init__(
        self, inputs: int, outputs: int, bias: bool, width: int, message_width: int, weigh: bool
    ) -> None:
        super().__init__(inputs, outputs, True, bias, width)
        self.message_weight = nn.Parameter(glorot(inputs, message_width))
        self.weigh = weigh

    def sends_messages(self, h: Signal | None, sources: int, destinations: int, edges: int) -> bool:
        return True

    def combine(self, matrix: Matrix, messages: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def reduce(self, matrix: Matrix, messages: torch.Tensor) -> torch.Tensor:
        scale = (
            matrix.values * matrix.counts()[matrix.rows()] if self.weigh else torch.ones_like(matrix.values)
        )
        return ops.linear(self.combine(matrix.with_values(scale), messages), self.weight[self.inputs :])


class PoolConv(_NonlinearConv):
    """GraphSAGE's pool aggregator: the element-wise max of ReLU(h(u) W_pool + b) over the neighbours."""

    def __init__(self, inputs: int, outputs: int, bias: bool, width: int, weigh: bool) -> None:
        super().__init__(inputs, outputs, bias, width, width, weigh)
        self.message_bias = nn.Parameter(torch.zeros(width))

    def message(self, h: Signal) -> torch.Tensor:
        return ops.linear(h, self.message_weight, self.message_bias)

    def combine(self, matrix: Matrix, messages: torch.Tensor) -> torch.Tensor:
        return ops.maximum(matrix, messages)


class LSTMConv(_NonlinearConv):
    """GraphSAGE's LSTM aggregator: the last output over the neighbours, read in random order in training.

    In evaluation they are read in the block's order, so that a prediction is repeatable.
    """

    def __init__(self, inputs: int, outputs: int, bias: bool, width: int, weigh: bool) -> None:
        super().__init__(inputs, outputs, bias, width, 4 * width, weigh)
        self.state_weight = nn.Parameter(glorot(width, 4 * width))
        self.gate_bias = nn.Parameter(torch.zeros(4 * width))

    def message(self, h: Signal) -> torch.Tensor:
        return ops.linear(h, self.message_weight)  # once a source, not once an edge

    def reading_order(self, matrix: Matrix) -> tuple[torch.Tensor, list[int], torch.Tensor]:
        """The entries step by step, longest row first; how many each step has; and that order of the rows."""
        counts, rows = matrix.counts(), matrix.rows()
        entries = torch.arange(len(rows), device=matrix.device)
        step = entries - matrix.offsets[rows]
        if self.training:
            entries = torch.argsort(rows + torch.rand(len(rows), dtype=torch.float64, device=matrix.device))
        longest_first = torch.argsort(counts, descending=True, stable=True)
        sizes = torch.bincount(step)
        place = (sizes.cumsum(0) - sizes)[step] + torch.argsort(longest_first)[rows]
        return torch.empty_like(entries).index_copy_(0, place, entries), sizes.tolist(), longest_first

    def combine(self, matrix: Matrix, messages: torch.Tensor) -> torch.Tensor:
        entries, sizes, longest_first = self.reading_order(matrix)

        def read(part: torch.Tensor) -> torch.Tensor:
            single = torch.arange(len(part) + 1, device=part.device)
            return ops.aggregate(
                Matrix(single, matrix.columns[part], matrix.values[part], matrix.width), messages
            )

        # One read keeps the backward pass short; one a step keeps inference small.
        steps: Iterable[torch.Tensor] = map(read, entries.split(sizes))
        if torch.is_grad_enabled():
            steps = read(entries).split(sizes) if sizes else [read(entries)]
        output = cell = messages.new_zeros(len(matrix), len(self.state_weight))
        finished = []
        for inputs in steps:
            finished.append(output[len(inputs) :].clone())
            gates = ops.linear(output[: len(inputs)], self.state_weight, self.gate_bias).add_(inputs)
            admit, forget, update, emit = gates.chunk(4, 1)
            cell = forget.sigmoid() * cell[: len(inputs)] + admit.sigmoid() * update.tanh()
            output = emit.sigmoid() * cell.tanh()
        return torch.cat([output, *reversed(finished)]).index_select(0, torch.argsort(longest_first))

"""GraphSAGE's LSTM aggregator.

torch.nn.LSTM takes a dense input row per edge and projects each. This cell projects once per source node, which is
quicker on wide features and keeps sparse ones sparse. `python -m benchmarks.plumbing` compares the two.
"""

from collections.abc import Iterable

import torch
from torch import nn

from dglsamp import ops
from dglsamp.graph.block import Block
from dglsamp.nn.layers import NonlinearConv, glorot
from dglsamp.ops import LayerInput


class LSTMConv(NonlinearConv):
    """GraphSAGE's LSTM aggregator: the last output over the neighbours, read in random order in training.

    In evaluation they are read in the block's order, so that a prediction is repeatable.
    """

    def __init__(self, inputs: int, outputs: int, bias: bool, width: int, weigh: bool) -> None:
        super().__init__(inputs, outputs, bias, width, 4 * width, weigh)
        self.state_weight = nn.Parameter(glorot(width, 4 * width))
        self.gate_bias = nn.Parameter(torch.zeros(4 * width))

    def message(self, h: LayerInput) -> torch.Tensor:
        return ops.linear(h, self.message_weight)  # once per source, not per edge

    def reading_order(self, block: Block) -> tuple[torch.Tensor, list[int], torch.Tensor]:
        """The edges in a PackedSequence's order, with its `batch_sizes` and `sorted_indices`."""
        counts, rows = block.counts(), block.rows()
        entries = torch.arange(len(rows), device=block.device)
        step = entries - block.offsets[rows]
        if self.training:
            entries = torch.argsort(rows + torch.rand(len(rows), dtype=torch.float64, device=block.device))
        longest_first = torch.argsort(counts, descending=True, stable=True)
        sizes = torch.bincount(step)
        place = (sizes.cumsum(0) - sizes)[step] + torch.argsort(longest_first)[rows]
        return torch.empty_like(entries).index_copy_(0, place, entries), sizes.tolist(), longest_first

    def combine(self, block: Block, messages: torch.Tensor) -> torch.Tensor:
        entries, sizes, longest_first = self.reading_order(block)

        def read(part: torch.Tensor) -> torch.Tensor:
            single = torch.arange(len(part) + 1, device=part.device)
            return ops.aggregate(
                Block(single, block.columns[part], block.coefficients()[part], block.num_src), messages
            )

        # One gather keeps the backward pass short. One per step keeps inference's memory small.
        steps: Iterable[torch.Tensor] = map(read, entries.split(sizes))
        if torch.is_grad_enabled():
            steps = read(entries).split(sizes) if sizes else [read(entries)]
        output = cell = messages.new_zeros(len(block), len(self.state_weight))
        finished = []
        for inputs in steps:
            finished.append(output[len(inputs) :].clone())
            gates = ops.linear(output[: len(inputs)], self.state_weight, self.gate_bias).add_(inputs)
            input_gate, forget_gate, candidate, output_gate = gates.chunk(4, 1)
            cell = forget_gate.sigmoid() * cell[: len(inputs)] + input_gate.sigmoid() * candidate.tanh()
            output = output_gate.sigmoid() * cell.tanh()
        return torch.cat([output, *reversed(finished)]).index_select(0, torch.argsort(longest_first))

"""The layers of a typed model: an encoder per node type, and weights per relation (Schlichtkrull et al. 2018)."""

from collections.abc import Callable, Collection
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from dglsamp import ops
from dglsamp.features.times import AGE_KNOTS
from dglsamp.features.typed import Reading, TypedReading
from dglsamp.features.typed_table import RowInputs
from dglsamp.graph.block import Block
from dglsamp.graph.typed_block import TypedBlock
from dglsamp.nn.head import Encoder
from dglsamp.nn.layers import Conv, glorot
from dglsamp.ops import Affine, LayerInput

_MOST_DENSE_EMBEDDINGS = 1 << 19  # numbers; a larger table updates only the rows that a step reads


class RowEncoder(nn.Module):
    """A bias plus a term each for a row's features, the ages of its dates, and its embedding."""

    def __init__(self, reading: Reading, width: int, usual_age: int) -> None:
        super().__init__()
        self.usual_age = usual_age
        self.features = Encoder(reading.features, width, False) if reading.features else None
        # Nothing else may tell a featureless row from zeros, at which a layer norm has no direction.
        self.bias = nn.Parameter(torch.zeros(width) if reading.features else torch.randn(width) / 10)
        self.age_steps = self.embeddings = None
        if reading.dates:
            self.age_steps = nn.Parameter(
                torch.stack([glorot(AGE_KNOTS, width) for _ in range(reading.dates)])
            )
        if reading.embeddings:
            is_large = reading.embeddings * width > _MOST_DENSE_EMBEDDINGS
            table = glorot(reading.embeddings, width)  # the weights of a one-hot id
            self.embeddings = nn.Embedding.from_pretrained(table, freeze=False, sparse=is_large)

    def _age_table(self, steps: torch.Tensor) -> torch.Tensor:
        """A row per date and knot. Steps add up from the usual age, so an untrained age is like its nearest."""
        sums = steps.cumsum(1)
        return (sums - sums[:, self.usual_age, None] + steps[:, :1]).flatten(0, 1)

    def forward(self, rows: RowInputs, dropout: float = 0.0) -> Affine:
        own, terms = None, []
        if self.features is not None and rows.features is not None:
            own = self.features(None, ops.dropout(rows.features, dropout))
        if self.age_steps is not None and rows.ages is not None:
            terms.append(ops.linear(rows.ages, self._age_table(self.age_steps)))
        if self.embeddings is not None and rows.slots is not None:
            learnt = self.embeddings(rows.slots.clamp(min=0))
            # Only a graph other than the one that trains has new nodes.
            terms.append(learnt if self.training else learnt * (rows.slots >= 0)[:, None])
        if own is not None and not terms and rows.exists is None:
            return own._replace(bias=self.bias)
        terms += [] if own is None else [own.value()]
        total = sum(terms[1:], terms[0]) if terms else self.bias.new_zeros(rows.size, len(self.bias))
        return Affine(total if rows.exists is None else total * rows.exists, None, self.bias)


class EdgeConv(nn.Module):
    """For edges with features or times: z(v) = mean over e = (u, v) of ReLU(h(u) W + encoder(e)), times W_out."""

    def __init__(self, inputs: int, outputs: int, width: int, reading: Reading, usual_age: int) -> None:
        super().__init__()
        self.encoder = RowEncoder(reading, width, usual_age)
        self.weight, self.out = nn.Parameter(glorot(inputs, width)), nn.Parameter(glorot(width, outputs))

    def forward(self, block: Block, h: LayerInput, edges: RowInputs) -> torch.Tensor:
        sent = F.embedding(block.columns, ops.linear(h, self.weight))
        messages = (sent + self.encoder(edges).value()).relu_()
        own_edges = torch.arange(block.num_edges, device=block.device)
        means = ops.aggregate(Block(block.offsets, own_edges, block.weights, block.num_edges), messages)
        return ops.linear(means, self.out)


class TypedConv(nn.Module):
    """z(v) = h(v) W_type + sum over relations r of conv_r(v) + log(1 + v's edges in r) w_r, for the `targets` types.

    `inputs` has each node type's width, and `conv(inputs, outputs)` makes a layer that has no root term.
    """

    def __init__(
        self,
        reading: TypedReading,
        targets: Collection[int],
        inputs: list[int],
        outputs: int,
        hidden: int,
        conv: Callable[[int, int], Conv],
        bias: bool,
        counts: bool,
    ) -> None:
        super().__init__()
        self.ends = reading.relations
        self.into = {t: [r for r, one in enumerate(self.ends) if one.target == t] for t in sorted(targets)}
        self.roots: Any = nn.ModuleDict({str(t): Conv(inputs[t], outputs, False, bias) for t in self.into})
        self.relations: Any = nn.ModuleDict()
        self.counts = nn.ParameterDict()
        for target, into in self.into.items():
            if counts and into:
                self.counts[str(target)] = nn.Parameter(glorot(len(into), outputs))
            for number in into:
                width, edges = inputs[self.ends[number].source], reading.edges[number]
                self.relations[str(number)] = (
                    conv(width, outputs)
                    if edges.is_empty
                    else EdgeConv(width, outputs, hidden, edges, reading.usual_age)
                )

    def forward(self, block: TypedBlock, target: int, h: list[Any]) -> Affine:
        """For one type's destinations. `h` has each type's sources."""
        own, root = ops.leading_rows(h[target], len(block.dst.nodes[target])), self.roots[str(target)]
        # All that is aggregated before it is multiplied shares one product.
        stacked: list[tuple[Block | None, LayerInput, torch.Tensor]] = []
        terms = []
        if ops.is_sparse(own):
            terms.append(root.message(own))
        else:
            stacked.append((None, own, root.weight))
        if target in block.counts:
            stacked.append((None, block.counts[target], self.counts[str(target)]))
        for number in self.into[target]:
            if (part := block.relations[number]) is None:
                continue
            conv, sources = self.relations[str(number)], h[self.ends[number].source]
            if isinstance(conv, EdgeConv):
                terms.append(conv(part, sources, block.edge_inputs[number]))
            elif conv.sends_messages(sources, part.num_src, len(part), part.num_edges):
                terms.append(conv.neighbour_term(part, sources, own))
            else:
                stacked.append((part, sources, conv.weight))
        if stacked:
            z = Affine(ops.side_by_side([one[:2] for one in stacked]), torch.cat([one[2] for one in stacked]))
            if not terms:
                return z._replace(bias=root.bias)
            terms.append(z.value())
        return Affine(sum(terms[1:], terms[0]), None, root.bias)

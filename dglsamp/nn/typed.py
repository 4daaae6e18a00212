"""The model for a graph with types, times or edge features."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from dglsamp import ops
from dglsamp.features.typed import LAG_WIDTH, TypedReading
from dglsamp.features.typed_table import RowInputs, TypedTable
from dglsamp.graph.typed_block import TypedBlock
from dglsamp.nn.head import ContextGroup
from dglsamp.nn.layers import Conv
from dglsamp.nn.model import GNN
from dglsamp.nn.typed_layers import RowEncoder, TypedConv
from dglsamp.ops import Affine
from dglsamp.runtime.transfer import send


class TypedGNN(GNN):
    """A GNN whose activations are a list by node type, with None where a type has none. Its output is for one type,
    or for the two ends of a relation, one after the other.

    Without `encoder`, a type whose rows are features alone goes straight into the first graph layer. With `counts`,
    each layer also reads how many edges a node has in each relation.
    """

    reads_features = True  # those of edges
    table: TypedTable

    def __init__(self, reading: TypedReading, outputs: int, *, counts: bool, **shape: Any) -> None:
        self.reading, self._counts, self._bias = reading, counts, shape["bias"]
        self._needed = [
            set(reading.outputs)
        ]  # the types that each layer reads, and those that the top one gives
        for _ in range(shape["layers"]):
            above = self._needed[0]
            self._needed.insert(0, above | {one.source for one in reading.relations if one.target in above})
        self._is_encoded = [
            shape["encoder"] or not one.features or one.dates or one.embeddings for one in reading.nodes
        ]
        if reading.longest_lag:
            shape["context"] = [ContextGroup(LAG_WIDTH)]
        shape.update(root=False, bias=False)  # a TypedConv has them once per type
        super().__init__(0, outputs, **shape)
        self.takes_padding = False
        if not self.blockless:
            self.encoders = self.new_encoder(0, self.hidden, False)

    def new_encoder(self, features: int, hidden: int, bias: bool) -> nn.Module:
        encoded = (number for number in sorted(self._needed[0]) if self._is_encoded[number])
        return nn.ModuleDict(
            {str(t): RowEncoder(self.reading.nodes[t], hidden, self.reading.usual_age) for t in encoded}
        )

    def new_layer(
        self, conv: Callable[[int, int, int], Conv], index: int, inputs: int, outputs: int
    ) -> nn.Module:
        widths = [
            self.hidden if index or is_encoded else one.features
            for one, is_encoded in zip(self.reading.nodes, self._is_encoded)
        ]
        targets, make = self._needed[index + 1], partial(conv, index)
        return TypedConv(self.reading, targets, widths, outputs, self.hidden, make, self._bias, self._counts)

    def embedding_table(self, node_type: int) -> torch.Tensor | None:
        encoders: Any = self.layers[0] if self.blockless else self.encoders
        table = encoders[str(node_type)].embeddings if str(node_type) in encoders else None
        return None if table is None else table.weight

    def bind(self, features: Any) -> None:
        self.table = features

    def placed(self, blocks: list, device: torch.device, with_transposes: bool = False) -> list:
        placed: dict[int, TypedBlock] = {}  # a subgraph's layers share one block
        for block in blocks:
            if id(block) not in placed:
                placed[id(block)] = block if block.is_placed else self._placed(block, device)
        return [placed[id(block)] for block in blocks]

    def _placed(self, block: TypedBlock, device: torch.device) -> TypedBlock:
        placed = block.to(device)
        for number, part in enumerate(placed.relations):
            if part is not None and not self.reading.edges[number].is_empty:
                placed.edge_inputs[number] = self.table.edge_rows(block, number)
        for target, into in enumerate(self.table.types.into if self._counts else ()):
            if into and len(block.dst.nodes[target]):
                degrees = [block.degrees[number] for number in into]
                placed.counts[target] = send(np.log1p(np.column_stack(degrees), dtype=np.float32), device)
        return placed

    def encode(self, blocks: Sequence, x: Any) -> torch.Tensor:
        placed = self.placed(list(blocks), self.table.device)
        for index, block in enumerate([None, *placed] if self.blockless else placed):
            x = self.layer(index, block, x)
        parts = [x[number] for number in self.reading.outputs]
        return torch.cat(parts) if parts[1:] else parts[0]

    def _encoded(self, rows: list[RowInputs]) -> list[Any]:
        encoders: Any = self.layers[0] if self.blockless else self.encoders
        h: list[Any] = [None] * len(rows)
        for number in self._needed[0]:
            own, rate = rows[number], self.rate(self.input_dropout)
            if str(number) in encoders and (own.size or number in self.reading.outputs):
                z = encoders[str(number)](own, rate)
                h[number] = self._activate(0, z, None) if self.blockless else z.value()
            elif own.features is not None:
                h[number] = ops.dropout(own.features, rate)
            else:  # a batch without examples must still give a gradient
                h[number] = torch.empty(0, self.reading.nodes[number].features, device=self.table.device)
        return h

    def layer(self, index: int, block: Any, h: Any, projected: Any = None) -> Any:
        h = h if index else self._encoded(h)
        if block is None:
            return h
        conv, rate, out = self.layers[index], self.rate(self.dropout), [None] * len(h)
        read = [one if one is None else ops.dropout(one, rate) for one in h] if self.residual and index else h
        for target in conv.into:
            if (count := len(block.dst.nodes[target])) or target in self.reading.outputs:
                own = ops.leading_rows(h[target], count) if self.residual and index else None
                out[target] = self._activate(index, conv(block, target, read), own)
        return out

    def _activate(self, index: int, z: Affine, own: Any) -> Any:
        out = self.activate(index, z, None, z.h, 0.0 if self.residual else self.rate(self.dropout))
        return out if own is None or index == self._activated else out + ops.dense(own)

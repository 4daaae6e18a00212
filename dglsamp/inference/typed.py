"""Inference on typed graphs: exact where there are no times, and else on a fixed sample of each example's past."""

from functools import partial
from typing import Any

import torch

from dglsamp.graph.grown_draw import GrownDraw
from dglsamp.graph.typed_draw import TypedDraw
from dglsamp.inference.budget import ChunkSize
from dglsamp.inference.layerwise import Inference, Pieces
from dglsamp.nn.typed import TypedGNN
from dglsamp.ops.table import Table
from dglsamp.runtime.transfer import send
from dglsamp.store.arrays import spans
from dglsamp.store.errors import DglsampError

_CHUNK = ChunkSize(1 << 19, row_cost=16)
_TIMED_EXAMPLES = 512  # in a chunk
_KEPT_NODES = 1 << 21  # of a timed validation's batches, from one epoch to the next


class TypedInference(Inference):
    """A level's table has the rows of all types, one after another."""

    def _layer(self, model: Any, index: int, below: Pieces, depth: int) -> Pieces:
        table = self._stored(below, len(self._level(depth + 1)))[0] if index else None
        has_block = index > 0 or not model.blockless
        return self._computed(depth, _CHUNK, partial(self._chunk, model, index, depth, table), has_block)

    def _block(self, depth: int, span: slice) -> Any:
        name = "typed", depth, span.start, span.stop
        if (block := self._known.get(name)) is None:
            exact = TypedDraw(self.host.graph).exact(self._level(depth).nodes[span], self.model.norm)
            block = self.model.placed([exact], self.device)[0]
            if self._keeps(block.num_edges, block.num_src):
                self._known[name] = block
        return block

    def _chunk(self, model: Any, index: int, depth: int, table: Table | None, span: slice) -> torch.Tensor:
        first: Any = self.inputs.first_layer
        block = self._block(depth, span) if index or not model.blockless else None
        nodes = first.types.split(self._level(depth).nodes[span])
        if table is None or block is None:
            h = first.rows(nodes if block is None else block.src)
        else:
            h = [table.rows(self._level(depth + 1).rows_of(own)) for own in block.src.nodes]
        return joined_types(model, model.layer(index, block, h), nodes.counts)


def joined_types(model: TypedGNN, out: list, counts: list[int]) -> torch.Tensor:
    """A layer's rows, type after type. A type that it gives none for has zeros."""
    usual = out[model.reading.target]
    parts = [
        usual.new_zeros(count, usual.shape[1]) if rows is None else rows
        for rows, count in zip(out, counts)
        if count
    ]
    return parts[0] if len(parts) == 1 else torch.cat(parts)


class TimedInference(Inference):
    """`nodes` are examples. Examples of different times share no activation, so there are no layers to keep.

    The sample has the training's fan-outs, and follows from the example's past alone: it is the latest edges, or
    evenly spaced ones.
    """

    model: TypedGNN

    def _by_layer(self, model: Any, embeddings: bool) -> Pieces:
        if embeddings and not model.embeds:
            raise DglsampError("with times, --embeddings needs a model with a head, which --plain leaves out")

        def compute(span: slice) -> torch.Tensor:
            blocks, x, context = self._batch(span)
            return model.encode(blocks, x) if embeddings else model(blocks, x, context)

        return self._shared(list(spans(len(self.nodes), _TIMED_EXAMPLES)), compute)

    def _seeds(self, span: slice) -> tuple[Any, Any]:
        graph = self.inputs.graph
        return self.model.reading.seeds(graph.growth or graph.topology, graph.examples, self.nodes[span])

    def _batch(self, span: slice) -> tuple[list, Any, Any]:
        if span.start in self._known:
            return self._known[span.start]
        inputs, growth = self.inputs, self.inputs.graph.growth
        draw = GrownDraw(growth) if growth else TypedDraw(self.host.graph, repeatable=True)
        assert inputs.sample is not None
        seeds, lags = self._seeds(span)
        blocks = inputs.sample(inputs.graph, draw, seeds)
        context = None if lags is None else send(lags, self.device)
        batch = self.model.placed(blocks, self.device), inputs.first_layer.rows(blocks[0].inputs), context
        if blocks[0].num_src * len(self.nodes) <= _KEPT_NODES * (span.stop - span.start):
            self._known[span.start] = batch
        return batch

"""Exact inference, a layer at a time, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from dglsamp.cache import Scratch
from dglsamp.draw import Draw
from dglsamp.hop import Hop
from dglsamp.nn.layers import Projected
from dglsamp.nn.model import GNN, Model
from dglsamp.ranks import Ranks
from dglsamp.store.arrays import spans
from dglsamp.table import Rows, Table, fits
from dglsamp.training.inputs import Inputs
from dglsamp.transfer import send

Chunks = Iterator[tuple[np.ndarray, torch.Tensor]]

CHUNK_EDGES = 1 << 19
_ROW_COST = 64  # in edges, so that a chunk has at most 8,192 rows
_KEPT_EDGES = 1 << 20  # a small graph's blocks are kept from one validation to the next
_CUSTOM_BATCH_NUMBERS = 1 << 27  # edges times width, for a model that cannot be taken apart


class Inference:
    """The model's outputs for `nodes`, with every neighbour. Each layer is computed only where it is needed.

    Ranks share out each layer's chunks and exchange the results, so every rank sees every node once.
    """

    def __init__(self, model: Model, inputs: Inputs, nodes: np.ndarray, ranks: Ranks = Ranks()) -> None:
        self.model, self.inputs, self.nodes, self.ranks = model, inputs, nodes, ranks
        self.draw, self.device = Draw(inputs.graph.topology), inputs.device
        self._hops: dict[bytes, Hop] = {}
        self._needed = [nodes]  # the nodes needed from the top layer down

    def __call__(self, embeddings: bool = False) -> Chunks:
        """Chunks of (nodes, logits or embeddings), in the order of `nodes`."""
        self.model.eval()
        self.inputs.bind()
        if isinstance(self.model, GNN):
            return self._by_layer(self.model, embeddings)
        return self._shared(list(self._whole_depth_batches(self.nodes)), self._whole_depth)

    def table(self, embeddings: bool = False) -> torch.Tensor:
        return torch.cat([rows for _, rows in self(embeddings)])

    def stored(self, embeddings: bool = False) -> Table:
        """The outputs at their nodes' rows, in bounded memory."""
        return self._stored(self(embeddings))[0]

    def _needed_at(self, depth: int) -> np.ndarray:
        count = self.draw.graph.num_nodes
        while len(self._needed) <= depth:
            needed = self._needed[-1] if len(self._needed[-1]) == count else self.draw.reach(self._needed[-1])
            self._needed.append(np.arange(count) if len(needed) > 0.9 * count else np.sort(needed))
        return self._needed[depth]

    def _shared(self, chunks: list[np.ndarray], compute: Callable[[np.ndarray], torch.Tensor]) -> Chunks:
        for start in range(0, len(chunks), self.ranks.size):
            turn = chunks[start : start + self.ranks.size]
            with torch.no_grad():
                if self.ranks.rank < len(turn):
                    rows = compute(turn[self.ranks.rank]).float()
                else:
                    rows = torch.empty(0, 0, device=self.device)
            yield from ((nodes, part) for nodes, (part,) in zip(turn, self.ranks.exchange(rows)))

    def _stored(self, chunks: Chunks, *projections: Callable[[torch.Tensor], torch.Tensor]) -> list[Table]:
        """A table of the chunks' rows, or one for each projection of them."""
        tables: list[Any] = []
        for nodes, rows in chunks:
            with torch.no_grad():
                parts = [project(rows) for project in projections] or [rows]
            tables = tables or [self._empty_table(part.shape[1]) for part in parts]
            for table, part in zip(tables, parts):
                if isinstance(table, Scratch):
                    table.write(nodes, part.cpu().numpy())
                else:
                    table.index_copy_(0, send(nodes, self.device), part)
        return [Table(table.table if isinstance(table, Scratch) else table, self.device) for table in tables]

    def _empty_table(self, width: int) -> Scratch | torch.Tensor:
        count = self.draw.graph.num_nodes
        if self.device.type != "cpu" and fits(4 * count * width, self.device):
            return torch.zeros(count, width, device=self.device)
        return Scratch(count, width)

    def _by_layer(self, model: GNN, embeddings: bool) -> Chunks:
        # Without a classifier on top, the embedding is the last hidden layer.
        stop = model.depth - (embeddings and not model.embeds and model.depth > 1)
        chunks: Chunks = iter(())
        for index in range(stop if len(self.nodes) else 0):
            chunks = self._layer(model, index, chunks, stop - 1 - index)
        for nodes, rows in chunks:
            with torch.no_grad():
                rows = rows if embeddings else model.head(rows)
            yield nodes, rows

    def _layer(self, model: GNN, index: int, below: Chunks, depth: int) -> Chunks:
        layer, nodes, first = model.layers[index], self._needed_at(depth), self.inputs.first_layer
        if index == 0 and model.precompute:
            return self._shared(_runs(nodes), lambda chunk: model.layer(0, None, first.rows(chunk)))
        sources, edges = self._needed_at(depth + 1), int(self.draw.extents(nodes)[1].sum())
        with torch.no_grad():
            sends = layer.sends_messages(None if index else Rows(first), len(sources), len(nodes), edges)
        ahead = None
        if index and sends and self.device.type == "cpu" and not model.residual:
            # Only the projections are kept, so a layer that narrows never stores its wide input.
            tables = self._stored(below, layer.message, *[layer.root_term] * layer.root)
            table, ahead = tables[0], Projected(*(table.tensor for table in tables))
        else:
            table = self._stored(below)[0] if index else first
            if sends and table.in_place:
                (messages,) = self._stored(
                    self._shared(_runs(sources), lambda chunk: layer.message(table.rows(chunk)))
                )
                ahead = Projected(messages.tensor) if messages.in_place else None
        chunks = list(self.draw.chunks(nodes, CHUNK_EDGES, _ROW_COST))
        return self._shared(chunks, partial(self._chunk, model, index, table, ahead))

    def _chunk(
        self, model: GNN, index: int, table: Table, ahead: Projected | None, nodes: np.ndarray
    ) -> torch.Tensor:
        if ahead is None and not table.in_place:
            hop = self.draw.exact(nodes, model.norm)
            return model.layer(index, hop, table.rows(hop.inputs))
        name = nodes.tobytes()
        hop = self._hops.get(name) or self.draw.whole_rows(nodes, model.norm)
        if len(self.draw.graph.indices) <= _KEPT_EDGES:
            self._hops[name] = hop
        return model.layer(index, hop, Rows(table), ahead)

    def _whole_depth_batches(self, nodes: np.ndarray) -> Iterator[np.ndarray]:
        """Halve `nodes` until the blocks of each piece fit, or halving no longer shrinks them."""
        rows, edges = nodes, 0
        for _ in range(self.model.depth):
            edges += int(self.draw.extents(rows)[1].sum())
            rows = self.draw.reach(rows)
        size = edges * 8 + len(rows) * max(self.inputs.first_layer.shape[1], 256)
        if size > _CUSTOM_BATCH_NUMBERS and len(nodes) > 1024:
            for half in np.array_split(nodes, 2):
                yield from self._whole_depth_batches(half)
        elif len(nodes):
            yield nodes

    def _whole_depth(self, nodes: np.ndarray) -> torch.Tensor:
        hops = [self.draw.exact(nodes, self.model.norm)]
        while len(hops) < self.model.depth:
            hops.insert(0, self.draw.exact(hops[0].inputs, self.model.norm))
        return self.model(hops, self.inputs.first_layer.rows(hops[0].inputs))


def _runs(nodes: np.ndarray) -> list[np.ndarray]:
    return [nodes[span] for span in spans(len(nodes), CHUNK_EDGES // _ROW_COST)]

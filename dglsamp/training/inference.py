"""Exact inference, a layer at a time, in bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

from dglsamp.cache import scratch_rows
from dglsamp.draw import Draw
from dglsamp.hop import Hop
from dglsamp.nn.model import GNN, Model
from dglsamp.ranks import Ranks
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
        self._hops: dict[tuple, Hop] | None = {} if len(self.draw.graph.indices) <= _KEPT_EDGES else None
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
        return self._stored(self(embeddings))

    def _needed_at(self, depth: int) -> np.ndarray:
        count = self.draw.graph.num_nodes
        while len(self._needed) <= depth:
            above = self._needed[-1]
            self._needed.append(
                np.arange(count) if len(above) > count / 2 else np.sort(self.draw.reach(above))
            )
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

    def _stored(self, chunks: Chunks) -> Table:
        table, count = None, self.draw.graph.num_nodes
        for nodes, rows in chunks:
            if table is None and self.device.type != "cpu" and fits(count * rows[0].nbytes, self.device):
                table = rows.new_zeros(count, rows.shape[1])
            elif table is None:
                table = torch.from_numpy(scratch_rows(count, rows.shape[1]))
            table.index_copy_(0, send(nodes, table.device), rows.to(table.device))
        return Table(table, self.device)

    def _by_layer(self, model: GNN, embeddings: bool) -> Chunks:
        depth = len(model.layers)
        # Without a classifier on top, the embedding is the last hidden layer.
        stop = depth - (embeddings and not model.l2_norm and depth > 1)
        table = self.inputs.first_layer
        for index in range(stop if len(self.nodes) else 0):
            chunks = self._layer(model, index, table, stop - 1 - index)
            if index < stop - 1:
                table = self._stored(chunks)
                continue
            for nodes, rows in chunks:
                with torch.no_grad():
                    rows = rows if embeddings else model.head(rows)
                yield nodes, rows

    def _layer(self, model: GNN, index: int, table: Table, depth: int) -> Chunks:
        layer, nodes = model.layers[index], self._needed_at(depth)
        if index == 0 and model.precompute:
            return self._shared(_runs(nodes), lambda chunk: model.layer(0, None, table.rows(chunk)))
        chunks, messages = list(self.draw.chunks(nodes, CHUNK_EDGES, _ROW_COST)), None
        sources, edges = self._needed_at(depth + 1), int(self.draw.extents(nodes)[1].sum())
        with torch.no_grad():
            sends = table.in_place and layer.sends_messages(Rows(table), len(sources), len(nodes), edges)
        if sends:
            messages = self._stored(
                self._shared(_runs(sources), lambda chunk: layer.message(table.rows(chunk)))
            )
        return self._shared(chunks, partial(self._chunk, model, index, table, messages))

    def _chunk(
        self, model: GNN, index: int, table: Table, messages: Table | None, nodes: np.ndarray
    ) -> torch.Tensor:
        in_place = table.in_place and (messages is None or messages.in_place)
        name = (in_place, nodes.tobytes())
        hop = None if self._hops is None else self._hops.get(name)
        if hop is None:
            hop = self.draw.exact(nodes, model.norm, relabel=not in_place)
            if self._hops is not None:
                self._hops[name] = hop
        if not in_place:
            return model.layer(index, hop, table.rows(hop.inputs))
        return model.layer(index, hop, Rows(table), None if messages is None else messages.tensor)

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
    size = max(1, CHUNK_EDGES // _ROW_COST)
    return [nodes[start : start + size] for start in range(0, len(nodes), size)]

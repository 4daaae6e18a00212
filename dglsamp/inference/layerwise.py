"""Exact inference, one layer at a time, in bounded memory."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch

from dglsamp.features.placement import least_room
from dglsamp.graph.block import NO_NODES, Block
from dglsamp.graph.host_draw import HostDraw
from dglsamp.inference.budget import Budget, ChunkSize, message_width
from dglsamp.inference.inputs import Inputs
from dglsamp.inference.kept import Keeper, layer_name
from dglsamp.inference.level import Level
from dglsamp.nn.layers import Conv, Projected
from dglsamp.nn.model import GNN, Model
from dglsamp.ops.sharded_table import ShardedTable
from dglsamp.ops.table import Nodes, Rows, Table
from dglsamp.runtime.cache import Scratch
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.shards import Shards
from dglsamp.runtime.transfer import CPU, send
from dglsamp.store.arrays import spans

Pieces = Iterator[tuple[slice, torch.Tensor]]  # consecutive spans of a level's nodes, and their rows
Compute = Callable[[slice], torch.Tensor]

CHUNK_EDGES = 1 << 19  # on the CPU
_KEPT_EDGES = 1 << 20  # there, a small graph's blocks are kept from one validation to the next
_CUSTOM_BATCH_NUMBERS = 1 << 27  # edges times width, for a model that cannot be taken apart
_SPARSE_ENTRY_WIDTH = 4  # selecting a sparse entry takes as much memory as so many dense numbers
_NOTHING = slice(0, 0)


class Inference:
    """The model's outputs for `nodes`, with every neighbour. Each layer is computed only where it is needed.

    Ranks share out each layer's chunks and exchange the results, so every rank sees every node once. With sharded
    features, the layers below the top are sharded alike: a rank computes and keeps its own nodes' rows.
    """

    def __init__(self, model: Model, inputs: Inputs, nodes: np.ndarray, ranks: Ranks = Ranks()) -> None:
        self.model, self.inputs, self.nodes, self.ranks = model, inputs, nodes, ranks
        self.host, self.device = HostDraw(inputs.graph.topology), inputs.device
        self._levels = [Level(nodes, self.host.graph.num_nodes, self.device)]  # from the top layer down
        self._known: dict[Hashable, Any] = {}
        self._keeper: Keeper | None = None

    def keeping(self, keeper: Keeper) -> "Inference":
        """Each layer below the top is then computed for every node of the graph, and kept."""
        count = self.host.graph.num_nodes
        self._keeper, self._levels[1:] = keeper, [Level(np.arange(count), count, self.device)]
        return self

    def __call__(self, embeddings: bool = False) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
        """Chunks of (nodes, logits or embeddings), in the order of `nodes`."""
        return ((self.nodes[span], rows) for span, rows in self._outputs(embeddings))

    def table(self, embeddings: bool = False) -> torch.Tensor:
        return torch.cat([rows for _, rows in self._outputs(embeddings)])

    def top_inputs(self) -> Table:
        """What the top graph layer reads, in bounded memory."""
        assert isinstance(self.model, GNN)
        self.model.eval()
        self.inputs.bind()
        return self._stored(self._through(self.model, self.model.depth - 1), len(self.nodes))[0]

    def _outputs(self, embeddings: bool) -> Pieces:
        self.model.eval()
        self.inputs.bind()
        if isinstance(self.model, GNN):
            return self._by_layer(self.model, embeddings)
        return self._shared(_spans_of(self._whole_depth_batches(self.nodes)), self._whole_depth)

    @cached_property
    def _budget(self) -> Budget:
        self.inputs.first_layer  # noqa: B018  (it takes its memory first)
        return Budget(least_room(self.device, self.ranks), self.inputs.graph_on_device)

    def _once(self, name: Hashable, make: Callable[[], Any]) -> Any:
        if name not in self._known:
            self._known[name] = make()
        return self._known[name]

    def _level(self, depth: int) -> Level:
        count = self.host.graph.num_nodes
        while len(self._levels) <= depth:
            above = self._levels[-1]
            if above.is_whole:
                self._levels.append(above)
                continue
            needed = self._read_by(above)
            needed = np.arange(count) if len(needed) > 0.9 * count else np.sort(needed)
            self._levels.append(Level(needed, count, self.device))
        return self._levels[depth]

    def _read_by(self, level: Level) -> np.ndarray:
        if not self.inputs.graph_on_device:
            return self.host.neighbourhood(level.nodes)
        marks = torch.zeros(level.num_nodes, dtype=torch.bool, device=self.device)
        for span in _spans_of(self.host.chunks(level.nodes, self._budget.plain_edges)):
            marks.index_fill_(0, self.inputs.draw.neighbourhood(level.ids[span]), True)
        return np.flatnonzero(marks.cpu().numpy())

    def _edges(self, depth: int) -> int:
        return self._once(("edges", depth), lambda: int(self.host.extents(self._level(depth).nodes)[1].sum()))

    def _shards(self, depth: int) -> Shards | None:
        """Of a level's rows, where its table is sharded."""
        first = self.inputs.first_layer
        if not (depth and isinstance(first, ShardedTable)):
            return None
        return replace(first.shards, bounds=np.searchsorted(self._level(depth).nodes, first.shards.bounds))

    def _computed(self, depth: int, size: ChunkSize, compute: Compute, by_edges: bool = True) -> Pieces:
        """A level's rows in chunks: this rank's where the level is sharded, and otherwise all."""
        level, shards = self._level(depth), self._shards(depth)

        def cut() -> list[slice]:
            own, edges = shards.span if shards else slice(0, len(level)), size.edges
            if self._budget.limited and not shards:  # so that every rank gets a chunk
                work = by_edges * self._edges(depth) + size.row_cost * len(level)
                edges = min(edges, max(CHUNK_EDGES, -(-work // self.ranks.size)))
            if by_edges:
                chunks = _spans_of(self.host.chunks(level.nodes[own], edges, size.row_cost), own.start)
            else:
                chunks = list(spans(own.stop, edges // size.row_cost, own.start))
            return shards.in_turns(chunks, _NOTHING) if shards else chunks

        chunks = self._once(("chunks", depth, size, by_edges), cut)
        if shards:
            return ((span, _without_gradient(compute, span)) for span in chunks)
        return self._shared(chunks, compute)

    def _shared(self, chunks: list[slice], compute: Compute) -> Pieces:
        for start in range(0, len(chunks), self.ranks.size):
            turn = chunks[start : start + self.ranks.size]
            if self.ranks.rank < len(turn):
                rows = _without_gradient(compute, turn[self.ranks.rank])
            elif self.inputs.collective:  # the others need this rank's shard
                rows = _without_gradient(compute, _NOTHING)
            else:
                rows = torch.empty(0, 0, device=self.device)
            yield from ((span, part) for span, (part,) in zip(turn, self.ranks.exchange(rows)))

    def _stored(
        self, pieces: Pieces, count: int, *projections: Callable[[torch.Tensor], torch.Tensor]
    ) -> list[Table]:
        """A table of the `count` rows of the pieces, or one for each projection of them."""
        tables: list[Any] = []
        start = 0
        for _, rows in pieces:
            parts = [_without_gradient(project, rows) for project in projections] or [rows]
            if not tables and len(rows) == count:
                tables = parts
            elif len(rows):
                tables = tables or [self._empty_table(count, part.shape[1]) for part in parts]
                for table, part in zip(tables, parts):
                    if isinstance(table, torch.Tensor):
                        table[start : start + len(part)] = part
                    else:
                        table.write(np.arange(start, start + len(part)), part.cpu().numpy())
            start += len(rows)
        arrays = [table if isinstance(table, torch.Tensor) else table.table for table in tables]
        return [Table(array, self.device, False, self._budget.holds(*array.shape)) for array in arrays]

    def _empty_table(self, count: int, width: int) -> Scratch | torch.Tensor:
        if self.device != CPU and self._budget.holds(count, width):
            return torch.empty(count, width, device=self.device)
        return Scratch(count, width)

    def _by_layer(self, model: GNN, embeddings: bool) -> Pieces:
        for span, rows in self._through(model, layers_for(model, embeddings)):
            if not embeddings:
                context = self.inputs.context_of(self.nodes[span])
                rows = _without_gradient(partial(model.head, context=context), rows)
                if self.inputs.correction is not None:
                    rows = rows + send(self.inputs.correction[self.nodes[span]], rows.device)
            yield span, rows

    def _through(self, model: GNN, layers: int) -> Pieces:
        pieces: Pieces = iter(())
        for index in range(layers if len(self.nodes) else 0):
            pieces = self._layer(model, index, pieces, layers - 1 - index)
            if self._keeper and index < layers - 1:
                pieces = self._keeper.passing(layer_name(index), self.host.graph.num_nodes, pieces)
        return pieces

    def _chunk_size(self, layer: Conv, table: Table | None, copies_sources: bool = False) -> ChunkSize:
        if not self._budget.limited:
            return ChunkSize(CHUNK_EDGES)
        width = layer.inputs
        if table is not None and table.sparse:
            width = min(width, _SPARSE_ENTRY_WIDTH * self._once("entries", table.entries_per_row))
        return self._budget.chunk(layer, width, copies_sources)

    def _layer(self, model: GNN, index: int, below: Pieces, depth: int) -> Pieces:
        layer, first = model.layers[index], self.inputs.first_layer
        if index == 0 and model.blockless:
            return self._by_row(layer, depth, first, partial(model.layer, 0, None))
        sources, shards = self._level(depth + 1), self._shards(depth + 1)
        counts = len(sources), len(self._level(depth)), self._edges(depth)
        with torch.no_grad():
            sends = layer.sends_messages(None if index else Rows(first), *counts)
        projects = sends and not shards and self._budget.holds(len(sources), message_width(layer))
        projected = None
        if index and projects and not model.residual and self._budget.holds(len(sources), layer.outputs):
            # Only the projections are kept, so a layer that narrows never stores its wide input.
            terms = (layer.message, layer.root_term) if layer.root else (layer.message,)
            tables = self._stored(below, len(sources), *terms)
            table, projected = tables[0], Projected(*(table.tensor for table in tables))
        elif index and shards:
            table = ShardedTable(self._stored(below, len(shards.nodes))[0], shards)
        else:
            table = self._stored(below, len(sources))[0] if index else first
            if projects and table.in_place:
                messages = self._by_row(layer, depth + 1, table, layer.message)
                projected = Projected(self._stored(messages, len(sources))[0].tensor)

        if projected is None and (sends or not table.in_place):
            compute = partial(self._from_copies, model, index, depth, table)
            return self._computed(depth, self._chunk_size(layer, table, True), compute)
        # The features have a row for every node, and the tables made here for the level's nodes.
        by_level = index > 0 or projected is not None
        h = Rows(table, sources.ids if by_level and not index and not sources.is_whole else None)
        return self._computed(
            depth,
            self._chunk_size(layer, table),
            lambda span: model.layer(index, self._whole_rows(depth, span, by_level), h, projected),
        )

    def _by_row(
        self, layer: Conv, depth: int, table: Table, function: Callable[[Any], torch.Tensor]
    ) -> Pieces:
        """A function of each of a level's rows in `table`."""
        level = self._level(depth)

        def compute(span: slice) -> torch.Tensor:
            if table is not self.inputs.first_layer:
                return function(table.tensor[span])
            return function(
                table.rows((level.ids if table.in_place and not table.sparse else level.nodes)[span])
            )

        return self._computed(depth, self._chunk_size(layer, table), compute, by_edges=False)

    def _destinations(self, depth: int, span: slice) -> Nodes:
        level = self._level(depth)
        return (level.ids if self.inputs.graph_on_device else level.nodes)[span]

    def _whole_rows(self, depth: int, span: slice, by_level: bool) -> Block:
        sources = self._level(depth + 1) if by_level and not self._level(depth + 1).is_whole else None
        name = self._level(depth), span.start, span.stop, sources
        if name in self._known:
            return self._known[name]
        block = self.inputs.draw.whole_rows(self._destinations(depth, span), self.model.norm)
        block = replace(block, positions=NO_NODES).to(self.device)
        block = block if sources is None else sources.as_sources(block)
        if self._keeps(len(block.columns), len(block)):
            self._known[name] = block
        return block

    def _keeps(self, edges: int, rows: int) -> bool:
        if self._budget.limited:
            return self._budget.keeps(edges, rows)
        return len(self.host.graph.indices) <= _KEPT_EDGES

    def _from_copies(self, model: GNN, index: int, depth: int, table: Table, span: slice) -> torch.Tensor:
        """A chunk whose sources' rows are fetched, since the table or its messages do not lie on the device."""
        name = "renumbered", depth, span.start, span.stop, index > 0
        if (kept := self._known.get(name)) is None:
            block = self.inputs.draw.exact(self._destinations(depth, span), model.norm)
            rows = self._level(depth + 1).rows_of(block.inputs) if index else block.inputs
            kept = replace(block, positions=NO_NODES).to(self.device), rows
            if self._keeps(len(block.columns), block.num_src):
                self._known[name] = kept
        return model.layer(index, kept[0], next(table.rows_by_step([kept[1]])))

    def _whole_depth_batches(self, nodes: np.ndarray) -> Iterator[np.ndarray]:
        """Halve `nodes` until the blocks of each piece fit, or halving no longer shrinks them."""
        rows, edges = nodes, 0
        for _ in range(self.model.depth):
            edges += int(self.host.extents(rows)[1].sum())
            rows = self.host.neighbourhood(rows)
        size = edges * 8 + len(rows) * max(self.inputs.first_layer.shape[1], 256)
        if size > _CUSTOM_BATCH_NUMBERS and len(nodes) > 1024:
            for half in np.array_split(nodes, 2):
                yield from self._whole_depth_batches(half)
        elif len(nodes):
            yield nodes

    def _whole_depth(self, span: slice) -> torch.Tensor:
        blocks = exact_blocks(self.host, self.nodes[span], self.model)
        x = self.inputs.first_layer.rows(blocks[0].inputs)
        return self.model(blocks, x) if len(blocks[-1]) else torch.empty(0, 0, device=self.device)


def layers_for(model: GNN, embeddings: bool) -> int:
    """Without a classifier on top, the embedding is the last hidden layer."""
    return max(1, model.depth - 1) if embeddings and not model.embeds else model.depth


def exact_blocks(draw: HostDraw, nodes: np.ndarray, model: Model) -> list[Block]:
    blocks = [draw.exact(nodes, model.norm)]
    while len(blocks) < model.depth:
        blocks.insert(0, draw.exact(blocks[0].inputs, model.norm))
    return blocks


def _without_gradient(function: Callable[[Any], torch.Tensor], argument: Any) -> torch.Tensor:
    with torch.no_grad():
        return function(argument).float()


def _spans_of(chunks: Iterator[np.ndarray], first: int = 0) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(map(len, chunks), initial=first))]

"""The rows of a typed graph as its model reads them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from dglsamp.features.grown_table import GrownTable
from dglsamp.features.raw import RawFeatures
from dglsamp.features.scaled import Features
from dglsamp.features.times import age_rows
from dglsamp.features.typed import Reading, TypedReading
from dglsamp.graph.block import Block
from dglsamp.graph.new_rows import Appended, NewRows, altered
from dglsamp.graph.topology import Topology
from dglsamp.graph.typed_block import TypedBlock
from dglsamp.graph.types import TypedNodes
from dglsamp.ops import LayerInput
from dglsamp.ops.table import Table
from dglsamp.runtime.transfer import CPU, send
from dglsamp.store.format.manifest import ALWAYS
from dglsamp.store.reader import Store


class RowInputs(NamedTuple):
    """Of `size` nodes of one type, or edges of one relation."""

    size: int
    features: LayerInput | None = None
    ages: Block | None = None  # per date, two entries that interpolate between its knots
    slots: torch.Tensor | None = None  # rows of the embedding table; -1 for a node that is new
    exists: torch.Tensor | None = None  # a column of 0 and 1, where some nodes are asked about too early


class TypedTable:
    """Stands where a `Table` does for a graph of one type.

    `like` describes the store that trained, where this is another. `slots` then has, for each type with embeddings,
    each node's row among them.
    """

    collective, sparse, in_place = False, False, True

    def __init__(
        self,
        store: Store,
        graph: Topology,
        reading: TypedReading,
        device: torch.device = CPU,
        on_host: bool = False,
        like: dict[str, Any] | None = None,
        slots: Mapping[int, np.ndarray] | None = None,
    ) -> None:
        assert graph.types is not None
        self.store, self.graph, self.types, self.reading = store, graph, graph.types, reading
        self.device, self._on_host, self._like, self._slots = device, on_host, like, slots or {}

    def _tables(
        self, key: str, parts: list, readings: list[Reading], counts: list[int]
    ) -> list[Table | None]:
        tables: list[Table | None] = [None] * len(parts)
        for number, (part, reading, count) in enumerate(zip(parts, readings, counts)):
            if reading.features and count:
                like = self._like and self._like[key][number]["encoding"]
                blocks = part.features_like(like) if like else part.feature_blocks
                # Another encoding may read columns that the fingerprint leaves out.
                name = self.store.fingerprint, key, number, like, like and self.store.manifest["files"]
                features = Features(self.graph, RawFeatures(blocks, count), name, reading.scaler)
                data = features.plain(self.device == CPU or features.stays_sparse)
                in_place = False if self._on_host and self.device != CPU else None
                tables[number] = Table(data, self.device, features.stays_sparse, in_place)
        return tables

    @cached_property
    def node_tables(self) -> list[Table | None]:
        return self._tables("node_types", self.store.node_types, self.reading.nodes, self.types.counts)

    @cached_property
    def edge_tables(self) -> list[Table | None]:
        counts = [relation.num_edges for relation in self.store.relations]
        return self._tables("relations", self.store.relations, self.reading.edges, counts)

    @cached_property
    def _date_names(self) -> list[list[str]]:
        return [one["date_names"] for one in (self._like or self.store.description())["node_types"]]

    @cached_property
    def _dates(self) -> list[np.ndarray | None]:
        return [kind.dates_like(names) for kind, names in zip(self.store.node_types, self._date_names)]

    def grown(self, new: NewRows) -> TypedTable:
        """With the new nodes and edges, which have no embeddings."""
        nodes, dates, edges = list[Any](self.node_tables), list[Any](self._dates), list[Any](self.edge_tables)
        for kind, own, reading in zip(self.store.node_types, new.additions.nodes, self.reading.nodes):
            number, start = kind.index, new.first_row(kind)
            if len(own.ids) and reading.features:
                nodes[number] = GrownTable(nodes[number], own.features, len(own.ids), reading.scaler, start)
            if len(own.ids) and (names := self._date_names[number]):
                dates[number] = Appended(
                    dates[number], np.column_stack([own.dates[name] for name in names]), start
                )
        for one, added, reading in zip(self.store.relations, new.additions.edges, self.reading.edges):
            if (count := len(added.sources)) and reading.features:
                edges[one.index] = GrownTable(
                    edges[one.index], added.features, count, reading.scaler, one.num_edges
                )
        return altered(
            self, store=new.store, types=new.types, node_tables=nodes, _dates=dates, edge_tables=edges
        )

    def rows(self, nodes: np.ndarray | TypedNodes) -> list[RowInputs]:
        """By node type."""
        typed = self.types.split(nodes)
        return [
            self._node_rows(number, own - self.types.bounds[number], typed.times_of(number))
            for number, own in enumerate(typed.nodes)
        ]

    def _node_rows(self, number: int, rows: np.ndarray, times: Any) -> RowInputs:
        reading, kind, table = (
            self.reading.nodes[number],
            self.store.node_types[number],
            self.node_tables[number],
        )
        if not len(rows):
            return RowInputs(0)
        ages = slots = exists = None
        if reading.dates:
            # A row is known from its own time on, so that time counts as just past.
            own = [] if kind.times is None else [np.maximum(kind.times[rows], ALWAYS + 1)[:, None] - 1]
            dates = [*own, *([] if (columns := self._dates[number]) is None else [columns[rows]])]
            if number == self.reading.target and self.reading.other_end is None:
                dates.append(self._era(times)[:, None])
            ages = age_rows(np.hstack(dates), times).to(self.device)
        if reading.embeddings:
            own_slots = self._slots[number].take(rows, mode="clip") if number in self._slots else rows
            slots = send(np.where(rows < kind.num_nodes, own_slots, -1), self.device)
        if times is not None and times.min() == ALWAYS:
            exists = send((times != ALWAYS).astype(np.float32)[:, None], self.device)
        return RowInputs(len(rows), None if table is None else table.rows(rows), ages, slots, exists)

    def _era(self, times: np.ndarray) -> np.ndarray:
        """A date whose age is how long before the end of training each time is. Labels drift, and with this a model
        can tell later examples by the last ones that trained."""
        last, usual = self.reading.last_trained, 1 << self.reading.usual_age
        return np.where(times == ALWAYS, ALWAYS, times - (last - np.minimum(times, last)) - usual // 2)

    def edge_rows(self, layer: TypedBlock, relation: int) -> RowInputs:
        """Of the edges that a block on the host has in one relation."""
        block, table, ages = layer.relations[relation], self.edge_tables[relation], None
        assert block is not None
        if self.reading.edges[relation].dates and layer.dst.times:
            times = np.repeat(layer.dst.times[self.types.relations[relation].target], block.counts())
            ages = age_rows(layer.graph.times[block.positions][:, None], times).to(self.device)
        features = None if table is None else table.rows(layer.graph.relation_edge_ids(relation, block))
        return RowInputs(block.num_edges, features, ages)

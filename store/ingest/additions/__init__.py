"""Tomorrow's rows, read against an open store as ingest would read them: for predictions and for `--append`."""

from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.graph import Nodes
from dglsamp.store.ingest.additions import tables
from dglsamp.store.ingest.additions.edges import EdgeReader, EdgeRows, OpenedEdges
from dglsamp.store.ingest.additions.features import FeatureReader
from dglsamp.store.ingest.additions.linking import NewEdges, Placed, link
from dglsamp.store.ingest.additions.nodes import NodeReader, NodeRows, Opened
from dglsamp.store.ingest.additions.roster import Roster
from dglsamp.store.ingest.encoders.embeddings import TextModel
from dglsamp.store.ingest.like import Like
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.readers.table import InputTable, listed
from dglsamp.store.ingest.requests import request
from dglsamp.store.ingest.schema import NodeSchema, TableSchema
from dglsamp.store.reader import Store
from dglsamp.store.types import NodeType, Relation
from dglsamp.store.workspace import Workspace

__all__ = ["Additions", "Gathered", "NewEdges", "RowReader"]


@dataclass(frozen=True)
class Additions:
    """One entry per node type and per relation of the store. A type's new node i is its row `num_nodes + i`."""

    nodes: list[Nodes]
    edges: list[NewEdges]


@dataclass
class Gathered:
    """All that some files say of one node type."""

    new: Nodes
    roster: Roster
    files: dict[str, NodeRows] = field(default_factory=dict)
    again: Nodes | None = None  # rows for nodes that the store has
    labelled: np.ndarray | None = None  # the rows that the file of labels names, or -1


class RowReader:
    """`like` is another store's `description`, for features and dates in that encoding."""

    def __init__(self, store: Store, like: dict[str, Any] | None = None) -> None:
        own = Like.described(store.description(), str(store.path))
        wanted = own if like is None else Like.described(like, "the run")
        self.store, self.schema, load = store, own.schema, cache(TextModel)
        self.schema.text_model = own.schema.text_model or wanted.schema.text_model

        def features(one: NodeType | Relation, stored: NodeSchema) -> FeatureReader:
            earlier = wanted.node_type(one.name) if isinstance(one, NodeType) else wanted.relation(one.name)
            return FeatureReader(one, stored, earlier, self.schema, load)

        self.relations = [
            EdgeReader(store, one, self.schema, features(one, own.relation(one.name).schema))
            for one in store.relations
        ]
        self.types = []
        for one in store.node_types:
            stored = own.node_type(one.name).schema
            self.types.append(
                NodeReader(one, stored, self.schema, features(one, stored), self._referring(one))
            )
        by_name = {one.name: one for one in store.relations}
        self.keys = [
            {
                column: by_name[name]
                for column in one.own.keys
                if (name := f"{one.type.name}_{column}") in by_name
            }
            for one in self.types
        ]
        self.type_names = {reader.type.name: reader for reader in self.types}
        self.relation_names = {
            one.relation.name: one for one in self.relations if not self._is_made(one.relation)
        }
        keys = [one for own_keys in self.keys for one in own_keys.values()]
        self._bare_relations = {
            name: one for name, one in self.relation_names.items() if one.relation not in keys
        }
        self._bare_types = dict(self.type_names)
        if store.is_homogeneous:  # it keeps other names than its schema's
            self.type_names |= dict.fromkeys(self.schema.node_types, self.types[0])
            self.relation_names |= dict.fromkeys(self.schema.edge_types, self.relations[0])
        self.usual_names = {"id", "src", "dst"}.union(
            *(table.mentioned() for _, table in (*self.schema.tables(), *wanted.schema.tables()))
        )
        self.nothing = self._completed([self._no_nodes(one) for one in self.types], {}, None)

    def _is_made(self, one: Relation) -> bool:
        return one.reverse is not None and one.name == fmt.REVERSE + self.store.relations[one.reverse].name

    def _referring(self, one: NodeType) -> list[str]:
        return [
            column
            for reader in self.relations
            for table in reader.tables
            for column, end in ((table.src, reader.relation.source), (table.dst, reader.relation.target))
            if end == one.index and isinstance(column, str) and not column.isdigit()
        ]

    def _no_nodes(self, reader: NodeReader) -> Nodes:
        none = np.empty(0, np.int64)
        nodes = Nodes(
            reader.type.ids[:0], reader.features.no_rows(), times=none if reader.type.timed else None
        )
        nodes.dates = dict.fromkeys(reader.features.date_names, none)
        return nodes

    def _completed(
        self, nodes: list[Nodes], edges: dict[int, NewEdges], empty: Additions | None
    ) -> Additions:
        """With every relation, and with features as the store would hold them. `empty` saves that work."""
        for place, (reader, new) in enumerate(zip(self.types, nodes)):
            if empty and not len(new.ids):
                nodes[place] = replace(empty.nodes[place])
            else:
                new.features = reader.features.as_stored(new.features, len(new.ids))
        none, found = np.empty(0, np.int64), []
        for place, features in enumerate(one.features for one in self.relations):
            own = edges.get(place)
            if empty and (own is None or not len(own.sources)):
                found.append(empty.edges[place])
                continue
            own = own or NewEdges(
                none, none, None, none if self.store.time_scale else None, features.no_rows()
            )
            if own.weights is None and fmt.WEIGHTS in self.store.files:
                own = replace(own, weights=np.ones(len(own.sources), np.float32))
            found.append(replace(own, features=features.as_stored(own.features, len(own.sources))))
        return Additions(nodes, found)

    def _roster(self, reader: NodeReader, files: dict[str, NodeRows], policy: str | None) -> Gathered:
        one, given = reader.type, files.get("nodes")
        found = Gathered(
            given.nodes if given else self._no_nodes(reader), Roster(one, one.ids[:0], policy), files
        )
        found.roster.policy = "add" if not reader.has_roster and (policy or not given) else policy
        if given:
            is_old = one.find(given.nodes.ids) >= 0
            if is_old.any() and not policy:
                raise DglsampError(
                    f"{given.where}: the store already has the {one.name} "
                    f"{listed(given.nodes.ids.filter(is_old).to_pylist(), 5)}. Give a new node an id of its own."
                )
            found.roster.new = given.nodes.ids.filter(~is_old) if is_old.any() else given.nodes.ids
        return found

    def _place_keys(self, found: list[Gathered]) -> list[Placed]:
        placed = []
        for own, relations in zip(found, self.keys):
            for column, key in given.keys.items() if (given := own.files.get("nodes")) else ():
                one, target = relations[column], found[relations[column].target].roster
                known = [self.types[one.target].empty_looking_ids, target.new.cast(pa.large_string())]
                key.read(pa.concat_arrays(known))
                rows, named = key.written(own.new.keys[column])
                edges = EdgeRows(key.where, own.new.ids.take(rows), named)
                ends = own.roster.rows(edges.sources, key.where), target.rows(named, key.where)
                placed.append(Placed(one, *ends, edges, is_key=True))
        return placed

    def _place_edges(self, one: Relation, rows: EdgeRows, found: list[Gathered], work: Workspace) -> Placed:
        links = slice(None) if rows.is_link is None else rows.is_link
        sources = found[one.source].roster.rows(rows.sources, rows.where)[links]
        if rows.is_link is not None:
            work.tally("non_links_dropped", one.name, len(rows.is_link) - len(sources))
        return Placed(one, sources, found[one.target].roster.rows(rows.targets, rows.where)[links], rows)

    def _encode(self, reader: NodeReader, found: Gathered, work: Workspace) -> None:
        """Leaves the new nodes in the roster's order, with those that only edges name."""
        given, ids = found.files.get("nodes"), found.roster.new
        if given:
            given.nodes.labels = reader.labels.settle(given.nodes, given.where, work)
            is_old = reader.type.find(given.nodes.ids) >= 0 if found.roster.policy else np.zeros(0, bool)
            if is_old.any():
                found.again = given.nodes.reordered(np.flatnonzero(is_old))
                reader.features.encode(found.again, given.where, work)
            if is_old.any() or len(ids) > len(given.nodes.ids):
                rows = np.flatnonzero(~is_old)
                found.new = given.nodes.reordered(np.append(rows, np.full(len(ids) - len(rows), -1)), ids)
        elif len(ids):
            found.new = reader.features.blank(ids)
        if len(ids):
            reader.features.encode(found.new, given.where if given else "the nodes", work)
        else:
            found.new = self._no_nodes(reader)

    def gather(
        self,
        node_files: dict[int, dict[str, Opened]],
        edge_files: dict[int, list[OpenedEdges]],
        work: Workspace,
        policy: str | None = None,
    ) -> tuple[list[Gathered], dict[int, NewEdges]]:
        """From the files of each type and relation, by its index. Only an append has a `policy` for missing nodes."""
        found = [
            self._roster(reader, reader.read(node_files.get(place, {}), bool(policy), work), policy)
            for place, reader in enumerate(self.types)
        ]
        placed = [own for own in self._place_keys(found) if len(own.sources)]
        keyed = {own.relation.index for own in placed}
        for place, files in edge_files.items():
            one = self.store.relations[place]
            turned = [] if one.reverse in (None, place) else edge_files.get(one.reverse or 0, [])
            if turned and (one.reverse or 0) < place:
                continue
            rows = self.relations[place].read(files, turned, bool(policy))
            if place in keyed:
                raise DglsampError(
                    f"{rows.where}: a key of the new rows already gives the edges of {one.name}."
                )
            placed.append(self._place_edges(one, rows, found, work))
        for reader, own in zip(self.types, found):
            if labels := own.files.get("labels"):
                own.labelled = own.roster.rows(labels.nodes.ids, labels.where)
                labels.nodes.labels = reader.labels.settle(labels.nodes, labels.where, work)
            self._encode(reader, own, work)
        return found, link(
            self.store, [own.new for own in found], [own for own in placed if len(own.sources)], work
        )

    def choose_type(self, table: InputTable) -> NodeReader:
        return tables.choose(table, self._bare_types, lambda reader: reader.needs(table), "node type")

    def choose_relation(self, table: InputTable) -> EdgeReader:
        if not self._bare_relations:
            raise table.fault("the store's edges all come from keys, which are columns of its node tables.")
        return tables.choose(table, self._bare_relations, lambda reader: reader.needs(table), "relation")

    def open_nodes(
        self, name: str | None, given: TableSchema, inputs: InputFiles
    ) -> tuple[NodeReader, InputTable]:
        """With no `name`, the columns tell the type."""
        readers = self.types if name is None else [self.type_names[name]]
        stored = [one.own.tables["nodes"] for one in readers if "nodes" in one.own.tables]
        table = tables.open_table(given, "nodes", stored, inputs)
        reader = self.choose_type(table) if name is None and table.height else readers[0]
        tables.require_in_each_row(table, given.file, reader.needs)
        return reader, table

    def open_edges(
        self, name: str | None, given: TableSchema, inputs: InputFiles
    ) -> tuple[EdgeReader, InputTable]:
        readers = self.relations if name is None else [self.relation_names[name]]
        table = tables.open_table(given, "edges", [own for one in readers for own in one.tables], inputs)
        reader = self.choose_relation(table) if name is None and table.height else readers[0]
        tables.require_in_each_row(table, given.file, reader.needs)
        return reader, table

    def read(self, nodes: Any = None, edges: Any = None) -> Additions:
        """Each is None, a table in the user's own columns, or a dict from a type's or relation's name to a table.

        A table is a path, an Arrow table, a data frame, a dict of columns or a list of rows. The time taken follows
        the request alone, and threads may call it at once.
        """
        node_sources = tables.by_name(nodes, self.type_names, "node type")
        edge_sources = tables.by_name(edges, self.relation_names, "relation")
        node_files: dict[int, dict[str, Opened]] = {}
        edge_files: dict[int, list[OpenedEdges]] = {}
        with request([*node_sources.values(), *edge_sources.values()], self.usual_names) as inputs:
            for name, source in node_sources.items():
                of_type, table = self.open_nodes(name, given := TableSchema(source), inputs)
                if table.height:
                    table.where = _where(table, source, name, "rows")
                    node_files[of_type.type.index] = {"nodes": (table, given)}
            for name, source in edge_sources.items():
                of_relation, table = self.open_edges(name, given := TableSchema(source), inputs)
                if table.height:
                    table.where = _where(table, source, name, "edges")
                    edge_files.setdefault(of_relation.relation.index, []).append((table, given))
            found, linked = self.gather(node_files, edge_files, inputs.work)
            return self._completed([replace(own.new, keys={}) for own in found], linked, self.nothing)


def _where(table: InputTable, source: Any, name: str | None, what: str) -> str:
    return table.where if name is None or isinstance(source, Path) else f"the {what} of {name}"

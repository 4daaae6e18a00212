"""One node type's files: open them, infer what the schema leaves open, and join them."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Nodes
from dglsamp.store.ingest import arrays, classes, digests, features, ids, options
from dglsamp.store.ingest.encoders.columns import claim_names
from dglsamp.store.ingest.encoders.spelled import spells_label
from dglsamp.store.ingest.infer.columns import kinds
from dglsamp.store.ingest.infer.copies import COPY, label_copies
from dglsamp.store.ingest.infer.edges import refuse_types
from dglsamp.store.ingest.infer.nodes import database_columns, long_form, node_columns
from dglsamp.store.ingest.join import Mention, NodeFile, all_named, join_files
from dglsamp.store.ingest.keys import KeyColumn
from dglsamp.store.ingest.like import LikeType
from dglsamp.store.ingest.node_tables import from_long_form, read_table
from dglsamp.store.ingest.readers import files, typed
from dglsamp.store.ingest.readers.inputs import InputFiles, InputTable
from dglsamp.store.ingest.readers.table import listed
from dglsamp.store.ingest.schema import NODE_FILES, NONE, ColumnSchema, Schema, TableSchema
from dglsamp.store.ingest.times import Clock
from dglsamp.store.workspace import in_threads


def open_nodes(role: str, schema: TableSchema, named: pa.Array, inputs: InputFiles) -> InputTable | NodeFile:
    if (matrix := inputs.matrix(schema.file)) is not None:
        if role == "nodes" and matrix.ndim == 1:
            return typed.from_arrays([matrix], schema.where(role), inputs.work)
        return arrays.from_matrix(matrix, role, schema.where(role))
    if role in ("features", "labels") and isinstance(schema.file, Path) and files.is_json(schema.file):
        return arrays.from_json(inputs.json(schema.file), role, schema)

    def is_header(row: list[str]) -> bool | None:  # the row is data if the edges name its node
        return False if (ids.find(pa.array(row, pa.large_string()), named) >= 0).any() else None

    table = inputs.tables[id(schema)] = inputs.table(schema, role, is_header)
    if not table.names or (role == "features" and not table.height):
        raise table.fault("it has no rows. Give it one row per node.")
    table.load(table.names)
    list(in_threads(lambda name: table[name].range, table.names))  # this parses every column of numbers
    columns = long_form(table, schema, named) if role == "features" else None
    return from_long_form(table, schema, columns) if columns else table


class NodeFiles:
    """Its steps are the constructor, `infer`, `infer_kinds`, `join` and `finish`. All types take each in turn.

    `mentions` are the ids that edges and keys name. `base` is the type's nodes in a known layout.
    """

    def __init__(
        self,
        name: str,
        schema: Schema,
        inputs: InputFiles,
        mentions: list[Mention],
        base: Nodes | None,
        like: LikeType | None,
    ) -> None:
        self.name, self.schema, self.inputs, self.work = name, schema, inputs, inputs.work
        self.own, self.mentions, self.base, self.like = schema.node_types[name], mentions, base, like
        self.own.tables = {role: self.own.tables[role] for role in NODE_FILES if role in self.own.tables}
        named = all_named(mentions)
        self._opened = {role: open_nodes(role, one, named, inputs) for role, one in self.own.tables.items()}
        self.tables = {role: table for role, table in self._opened.items() if isinstance(table, InputTable)}
        self.keys: dict[str, KeyColumn] = {}
        if self.own.keys:
            if (table := self.tables.get("nodes")) is None:
                raise DglsampError(
                    f"The keys of {name} are columns of its table. Give it a table as its file."
                )
            keys = {table.column(key, "its keys"): target for key, target in self.own.keys.items()}
            self.own.tables["nodes"].keys = keys
            self.keys = {key: KeyColumn(table[key], f"{table.where}, key {key!r},") for key in keys}

    def infer(self, told: TableSchema, referring: list[str], may_guess_label: bool, clock: Clock) -> None:
        """`referring` names the columns of other tables that hold this type's ids."""
        own, named = self.own, all_named(self.mentions)
        options.give_columns(own, told, self.tables)
        labels = [name for one in own.tables.values() for name in one.uses().get("label", [])]
        for role, table in self.tables.items():
            one = own.tables[role]
            if self.like:
                self.like.suggest_nodes(table, one, role)
            if role != "labels" and (labels or "labels" in own.tables):
                one.label = NONE if one.label is None else one.label
            if role in ("labels", "assignment") or (role == "nodes" and "features" in own.tables):
                one.feature_columns = NONE if one.feature_columns is None else one.feature_columns
            options.resolve(table, one, told)
            if self.schema.is_relational and role == "nodes":
                database_columns(table, one, self.name, referring, may_guess_label, "labels" in own.tables)
            node_columns(table, one, role, named)
            labels += one.uses().get("label", []) if table.has_header else []
            if not self.schema.same_ids:
                refuse_types(table, one)
        self._labels = [name for name in labels if isinstance(name, str)]
        timed = (role for role in self.tables if "time" in own.tables[role].uses())
        self._times = {role: clock.read(self.tables[role], own.tables[role]) for role in timed}

    def infer_kinds(self, clock: Clock | None) -> None:
        self._inferred = {
            role: kinds(table, self.own.tables[role], self._labels, clock, self.schema.is_relational)
            for role, table in self.tables.items()
        }

    @property
    def id_cells(self) -> pa.ChunkedArray | None:
        table = self.tables.get("nodes")
        return table[name].column if table and (name := self.own.tables["nodes"].id) != NONE else None

    def _read_table(self, role: str) -> NodeFile:
        table, one = self.tables[role], self.own.tables[role]
        known = Nodes(ids.row_numbers(table.height) if one.id == NONE else ids.of_column(table[one.id]))
        known.times = self._times.get(role)
        known.keys = {name: self.keys[name].codes for name in one.keys or ()}
        file = read_table(known, table, one, self.own)
        if one.id == NONE and one.keys and not self.mentions:
            self.work.note(f"{table.where}: no column holds ids, so each row got one from its content.")
            file.nodes.ids, file.has_ids = digests.row_ids(table, one, self.schema.is_timed), True
            file.nodes.columns |= {name: table[name].column for name in one.keys}  # to tell whose an id is
        return file

    def _join(self) -> Nodes:
        given = self.files = {"source": NodeFile(self.base, "the source")} if self.base else {}
        for role, file in self._opened.items():
            given[role] = file if isinstance(file, NodeFile) else self._read_table(role)
        if "labels" in given and "label" in self.schema.without:
            given["labels"].nodes.labels = None
        elif "labels" in given and not any(given[role].nodes.labels for role in self._opened):
            raise DglsampError(f"{given['labels'].where} holds no labels. Name their column with --label.")
        claim_names(given, self.own)
        nodes, self.named = join_files(self.mentions, given, self.schema, self.work)
        nodes.labels = classes.settle(nodes, self.own, self.work)
        return nodes

    def _leave_out_copies(self, nodes: Nodes) -> bool:
        """Whether any column that the user did not ask for is the label in other words."""
        found, inferred = False, self._inferred
        for role, table in ((role, self.own.tables[role]) for role in inferred if inferred[role]):
            for place, block in enumerate(one for one in nodes.features if one.where == table.where(role)):
                names = [block.column] if block.column else [] if place else table.of_kind("number")
                copies = label_copies(block, nodes.labels) if names and nodes.labels else ()
                if block.column in inferred[role] and nodes.labels and spells_label(block, nodes.labels):
                    copies = {0}
                for name in {names[column] for column in copies}.intersection(inferred[role]):
                    table.columns[name], found = ColumnSchema("ignore", why=COPY), True
        return found

    def join(self) -> None:
        """Sets `nodes`, and `named`: the ids that each mention stands for."""
        if not (self.mentions or self._opened):
            raise DglsampError(
                f"The node type {self.name!r} has no table, and no edge or key names it. Remove it."
            )
        self.nodes = self._join()
        if self._leave_out_copies(self.nodes):
            self.nodes = self._join()
        if marks := self.work.summary.pop("unlabelled", None):
            self.work.note(f"Among the labels, {listed(sorted(marks))} means no label.")

    def finish(self) -> Nodes:
        nodes = self.nodes
        nodes.features = features.finish(nodes, self.own, self.schema, self._inferred, self.like, self.work)
        for table in self.tables.values():
            table.release()
        return replace(nodes, keys={})

"""The new rows of one node type, from its tables."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format.node_table import own_columns
from dglsamp.store.graph import Nodes
from dglsamp.store.ingest import digests, ids, names
from dglsamp.store.ingest.additions.features import LIST, FeatureReader
from dglsamp.store.ingest.additions.labels import LabelReader
from dglsamp.store.ingest.additions.tables import column_called, lacking, take_roles
from dglsamp.store.ingest.export_columns import exported_times
from dglsamp.store.ingest.infer.nodes import node_columns
from dglsamp.store.ingest.join import NodeFile
from dglsamp.store.ingest.keys import KeyColumn
from dglsamp.store.ingest.node_tables import merge_repeats, read_splits
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import InputTable, listed
from dglsamp.store.ingest.schema import NONE, NodeSchema, Schema, TableSchema
from dglsamp.store.ingest.times import Clock
from dglsamp.store.types import NodeType
from dglsamp.store.workspace import Workspace

type Opened = tuple[InputTable | NodeFile, TableSchema]


@dataclass
class NodeRows:
    """What a type's files say, before encoding. Some of its nodes may be old."""

    nodes: Nodes
    where: str
    keys: dict[str, KeyColumn] = field(default_factory=dict)
    merged: int = 0  # rows that repeated another
    has_ids: bool = True
    has_made_ids: bool = False  # from the rows' content, or by counting on


class NodeReader:
    """`referring` names the columns of other tables that hold this type's ids."""

    def __init__(
        self, one: NodeType, own: NodeSchema, schema: Schema, features: FeatureReader, referring: list[str]
    ) -> None:
        self.type, self.own, self.features, self.labels = one, own, features, LabelReader(one, own)
        self._schema, self._referring = schema, referring
        self._first = own.tables.get("nodes", TableSchema())
        self._is_numbered = pa.types.is_integer(one.ids.type) and ids.are_row_numbers(one.ids, one.num_nodes)
        self.kept = {*one.column_names, *(name for table in own.tables.values() for name in table.left_out())}
        one.find(one.ids[:0])

    @property
    def has_roster(self) -> bool:
        """Whether a table lists its nodes, so that one that only edges name is missing."""
        is_long = any(table.form == "long" for table in self.own.tables.values())
        return "nodes" in self.own.tables or (bool(self.type.encoding) and not is_long)

    @cached_property
    def empty_looking_ids(self) -> pa.Array:
        """Those like NA, which a key then does not leave empty."""
        own = self.type.ids
        return (
            own.filter(cells.text(own).is_null()) if cells.is_text(own) else pa.array([], pa.large_string())
        )

    def _usual(self, table: InputTable, name: str) -> str | None:
        """The column with a usual name, unless the store read that in another way."""
        return None if name in self.features.entries else column_called(table, name)

    def _id_column(self, table: InputTable) -> str | None:
        for name in (*self._first.uses().get("id", ()), "id"):
            if own := self._usual(table, str(name)):
                return own
        free = [
            name for name in table.names if name not in self.features.entries and name not in self.own.keys
        ]
        for found in (
            names.among(free, names.ID),
            [name for name in free if name in self._referring or names.refers_to(name, self.type.name)],
            free if len(table.names) == 1 and free != [LIST] else [],
        ):
            if len(found) == 1:
                return found[0]
        return None

    def needs(self, table: InputTable) -> list[list[str]]:
        """The columns that name nodes, and the others."""
        own = [] if self._first.id == NONE else [self._id_column(table) or "id"]
        time = self._first.uses().get("time", [])
        return [[*own, *self.own.keys], [*time, *self.features.needs(table)]]

    def _settle(self, table: InputTable, given: TableSchema, role: str, reads_labels: bool) -> None:
        stored = self.own.tables
        take_roles(table, given, [stored.get(role, TableSchema()), *stored.values()], reads_labels)
        given.id = given.id or self._id_column(table)
        had_ids = stored.get(role, TableSchema()).id != NONE
        if role == "labels" and given.label is None:
            node_columns(table, given, role, self.type.ids)
        if given.id is None and had_ids and role == "nodes":
            raise lacking(table, self._first.uses().get("id", ["id"]), f"the ids of {self.type.name}")
        label = self._usual(table, "label")
        given.id, given.label = given.id or NONE, given.label or ([label] if label else NONE)
        masks = {split: own for split in fmt.SPLIT_CODES if (own := self._usual(table, f"{split}_mask"))}
        given.split = given.split or self._usual(table, "split") or masks or NONE

    def _new_ids(self, table: InputTable, given: TableSchema) -> pa.Array:
        """From the rows' content, as in ingest, and past those that the store has."""
        found = np.array(digests.row_ids(table, given, bool(self._schema.time_scale)))
        order = np.argsort(found)
        rising, counted = found[order], np.arange(len(found))
        while (is_taken := self.type.find(pa.array(rising)) >= 0).any():
            rising = np.maximum.accumulate(rising + is_taken - counted) + counted
        found[order] = rising
        return pa.array(found)

    def _final(self, written: pa.Array) -> pa.Array:
        """As ingest would keep these ids beside the store's."""
        if not cells.is_text(self.type.ids):
            return ids.finish(written)
        return written if cells.is_text(written) else written.cast(pa.large_string())

    def _times(self, rows: Nodes, table: InputTable, given: TableSchema, is_exported: bool) -> None:
        if is_exported:
            needed = [fmt.EXPORTED_TIME] * self.type.timed
            needed += [fmt.EXPORTED_DATE + name for name in self.features.date_names]
            if absent := [name for name in needed if name not in table]:
                raise lacking(table, absent, "the times")
            rows.times = exported_times(table, fmt.EXPORTED_TIME, fmt.ALWAYS) if self.type.timed else None
            for name in self.features.date_names:
                rows.dates[name] = exported_times(table, fmt.EXPORTED_DATE + name, fmt.NEVER)
            return
        has_own = "time" in self._first.uses() or (self.type.timed and not self.own.keys)
        if has_own and not (time := given.uses().get("time", [self._usual(table, "time")])[0]):
            raise lacking(table, self._first.uses().get("time", ["time"]), f"the times of {self.type.name}")
        if has_own:
            given.time = time
            rows.times = Clock(self._schema, self._schema.time_scale, "the store has").read(table, given)
        elif "time" in given.uses():
            raise table.fault(f"the rows of {self.type.name} have no time of their own in the store.")

    def _read_table(
        self, table: InputTable, given: TableSchema, role: str, taken: set[str], keeps_all: bool
    ) -> NodeRows:
        """Adds the columns of features to `taken`."""
        is_exported = all(
            name in table and name not in self.features.entries for name in ("row", "part", "id")
        )
        if is_exported:
            given.id, given.part, given.label = "id", NONE, ["label"] if "label" in table else NONE
            given.split, given.label_separator = "split" if "split" in table else NONE, NONE
        self._settle(table, given, role, keeps_all)
        keys = self.own.keys if role == "nodes" and not is_exported else {}
        if absent := [key for key in keys if not column_called(table, key)]:
            raise lacking(table, absent, f"the keys of {self.type.name}")
        for key in keys:
            table.alias(key, str(column_called(table, key)))
        given.keys = keys or None
        result = NodeRows(
            rows := Nodes(pa.array(np.arange(table.height))), table.where, has_ids=given.id != NONE
        )
        result.keys = {key: KeyColumn(table[key], f"{table.where}, key {key!r},") for key in keys}
        rows.keys = {key: column.codes for key, column in result.keys.items()}
        if role == "nodes":
            self._times(rows, table, given, is_exported)
        if result.has_ids:
            rows.ids = self._final(ids.from_cells(table[given.id].column, table[given.id].locate))
        elif keys and not self._is_numbered:
            rows.ids, result.has_ids, result.has_made_ids = (
                self._final(self._new_ids(table, given)),
                True,
                True,
            )
        if keeps_all and given.label != NONE:
            rows.labels = self.labels.read(
                table, replace(given, decimal=given.decimal or self.features.decimal)
            )
        rows.splits = read_splits(table, given) if keeps_all else {}
        own = set() if role == "labels" else self.features.read(rows, table, given, taken, is_exported)
        taken |= own
        used = {*own, *given.roles(), *(own_columns(self.type.schemes) if is_exported else ())}
        for name in table.names if keeps_all else filter(table.__contains__, self.kept):
            is_extra = name not in used and not names.is_row_counter(name)
            is_extra = is_extra and not (
                is_exported and name.startswith((fmt.EXPORTED_TIME, fmt.EXPORTED_DATE))
            )
            if (is_extra or (name in keys and name in self.kept)) and table[name].kind != "empty":
                rows.columns[name] = table[name].column
        if keeps_all:
            self.features.account(table, given, own)
        if given.id != NONE and len(pc.unique(rows.ids)) < table.height:
            result.nodes = merge_repeats(rows, table, given, self.labels.schema)
            result.merged = table.height - len(result.nodes.ids)
        return result

    def _read_file(self, opened: Opened, role: str, taken: set[str], keeps_all: bool) -> NodeRows:
        file, given = opened
        if isinstance(file, InputTable):
            return self._read_table(file, given, role, taken, keeps_all)
        taken.update([LIST] if file.nodes.features else [])
        nodes = replace(file.nodes, ids=self._final(file.nodes.ids)) if file.has_ids else file.nodes
        return NodeRows(nodes, file.where, merged=file.merged, has_ids=file.has_ids)

    def _give_ids(self, file: NodeRows, leader: NodeRows) -> None:
        """A file without ids follows the rows of the first. That goes on from the store's last number."""
        count = len(file.nodes.ids)
        if file is not leader:
            if count != len(leader.nodes.ids):
                raise DglsampError(
                    f"{file.where} has {count:,} rows and no ids, and {leader.where} has {len(leader.nodes.ids):,}. "
                    "Give it one row per node, or a column of ids."
                )
            file.nodes.ids = leader.nodes.ids
        elif self._is_numbered:
            file.nodes.ids, file.has_made_ids = pa.array(np.arange(count) + self.type.num_nodes), True
        else:
            raise DglsampError(
                f"{file.where} has no ids, and the store's do not count from 0. Give it a column id."
            )

    def read(self, files: dict[str, Opened], keeps_all: bool, work: Workspace) -> dict[str, NodeRows]:
        """The files under their roles, with "features" joined to "nodes". `keeps_all` reads every column."""
        taken: set[str] = set()
        order = [role for role in ("features", "nodes", "labels") if role in files]
        found: dict[str, NodeRows] = {
            role: self._read_file(files[role], role, taken, keeps_all) for role in order
        }
        if not (role := next((role for role in ("nodes", "features") if role in found), None)):
            if found and not found["labels"].has_ids:
                raise DglsampError(f"{found['labels'].where} has no ids. Give it a column id.")
            return found
        leader, table = found[role], files[role][0]
        for file in (leader, *(one for one in found.values() if one is not leader)):
            if not file.has_ids:
                self._give_ids(file, leader)
        header = table if isinstance(table, InputTable) else InputTable.of_header([], leader.where)
        self.features.require(header, taken)
        if role != "nodes" and (self.own.keys or self.type.timed):
            raise DglsampError(
                f"The new rows of {self.type.name} need their table too, beside {leader.where}."
            )
        if (other := found.pop("features", leader)) is not leader:
            source = files["features"][0]
            _join(leader, other, isinstance(source, InputTable) or source.lists_all)
        return found | {"nodes": leader}


def _join(leader: NodeRows, features: NodeRows, lists_all: bool) -> None:
    nodes, known = leader.nodes, features.nodes
    if known.ids is not nodes.ids:
        rows, unknown = ids.find(nodes.ids, known.ids), ids.find(known.ids, nodes.ids) < 0
        pairs: list[tuple[Any, ...]] = [(features, leader, known.ids.filter(unknown))]
        pairs += [(leader, features, nodes.ids.filter(rows < 0))] if lists_all else []
        for one, other, absent in (pair for pair in pairs if len(pair[2])):
            raise DglsampError(
                f"{one.where} has {listed(absent.to_pylist(), 5)}, and {other.where} does not."
            )
        known = known.reordered(rows, nodes.ids)
    nodes.features, nodes.columns = nodes.features + known.features, nodes.columns | known.columns
    nodes.labels, nodes.splits = nodes.labels or known.labels, nodes.splits or known.splits

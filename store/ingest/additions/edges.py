"""The new rows of one relation, from its tables."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.graph import Nodes
from dglsamp.store.ingest import edge_marks, ids, names
from dglsamp.store.ingest.additions.features import FeatureReader
from dglsamp.store.ingest.additions.tables import column_called, lacking, number_entry, take_roles
from dglsamp.store.ingest.digests import digest
from dglsamp.store.ingest.edge_rows import stacked
from dglsamp.store.ingest.edges import end_chunks
from dglsamp.store.ingest.export_columns import exported_times
from dglsamp.store.ingest.pairs import end_columns
from dglsamp.store.ingest.readers.cells import whole
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import NONE, Schema, TableSchema
from dglsamp.store.ingest.times import Clock
from dglsamp.store.reader import Store
from dglsamp.store.types import Relation

type OpenedEdges = tuple[InputTable, TableSchema]


@dataclass
class EdgeRows:
    """The ends are ids as written, for every row. The other arrays are only for the rows that are links."""

    where: str
    sources: pa.Array
    targets: pa.Array
    is_link: np.ndarray | None = None
    weights: np.ndarray | None = None
    times: np.ndarray | None = None
    splits: np.ndarray | None = None
    rows: Nodes | None = None
    ties: np.ndarray | None = None
    lists_reverses: bool = False  # as an export does


def _is_in_export(given: TableSchema) -> bool:
    return isinstance(given.file, Path) and any(
        (one / fmt.EXPORT).is_file() for one in given.file.parents[:3]
    )


class EdgeReader:
    def __init__(self, store: Store, one: Relation, schema: Schema, features: FeatureReader) -> None:
        self.relation, self.features, self.tables = one, features, one.tables()
        self._store, self._schema, self._kept = store, schema, one.column_names
        self._first = next(iter(self.tables), TableSchema())

    def _needed(self) -> list[str]:
        return ["weight"] * self.relation.weighted + ["time"] * self.relation.timed

    def needs(self, table: InputTable) -> list[list[str]]:
        """The columns that name nodes, and the others."""
        own = {role: str(columns[0]) for role, columns in self._first.uses().items()}
        ends = [own.get(end, end) for end in ("src", "dst")]
        ends = ends if all(column_called(table, name) for name in ends) else ["src", "dst"]
        return [ends, [*(own.get(role, role) for role in self._needed()), *self.features.needs(table)]]

    def _usual(self, table: InputTable, name: str) -> str | None:
        return None if name in self.features.entries else column_called(table, name)

    def _settle(self, table: InputTable, given: TableSchema, is_strict: bool) -> None:
        """With `is_strict`, what the store cannot take is an error and not an extra column."""
        for role, (key,) in given.uses().items():
            setattr(given, role, table.column(key, f"its {role}"))
        told = given.src, given.dst
        given.split = NONE if given.file_split else given.split
        take_roles(table, given, [TableSchema()] if _is_in_export(given) else self.tables)
        if None in (given.src, given.dst):
            types, one = self._store.node_types, self.relation
            if not table.has_header and len(table.names) == 3 and one.weighted and not self.tables:
                found, given.weight = table.names[:2], given.weight or table.names[2]
            else:
                found = list(end_columns(table, self._store, types[one.source], types[one.target]))
            given.src, given.dst = (own or other for own, other in zip(told, found))
        if given.src == given.dst:
            raise table.fault(f"both ends of an edge would be in {given.src!r}.")
        for role in ("weight", "time"):
            own = getattr(given, role) or (self._usual(table, role) if role in self._needed() else None)
            if role in self._needed() and own in (None, NONE):
                raise lacking(
                    table, self._first.uses().get(role, [role]), f"the {role}s of {self.relation.name}"
                )
            is_unknown = own is None and role == "weight" and is_strict and self._usual(table, role)
            if role not in self._needed() and (own not in (None, NONE) or is_unknown):
                raise table.fault(
                    f"the edges of {self.relation.name} have no {role}s in the store. Pass --{role} none, or "
                    "ingest everything again."
                )
            setattr(given, role, own or NONE)
        given.split = given.split or self._usual(table, "split")
        is_doubtful = is_strict and self.features.entries.keys().isdisjoint(
            names.among(table.names, names.IS_LINK)
        )
        given.is_link = given.is_link or (None if is_doubtful and self._first.is_link != NONE else NONE)
        if given.weight != NONE:
            stored = self._first.columns.get(self._first.weight)
            given.columns[given.weight] = number_entry(
                table, given.weight, stored, given.decimal, self.features.decimal
            )

    def _times(self, table: InputTable, given: TableSchema) -> np.ndarray:
        if _is_in_export(given):
            return exported_times(table, given.time, fmt.ALWAYS)
        return Clock(self._schema, self._schema.time_scale, "the store has").read(table, given)

    def _add_rows(self, result: EdgeRows, files: list[OpenedEdges]) -> set[str]:
        """Returns the columns of features."""
        table, given = files[0]
        is_exported, free = _is_in_export(given), [name for name in table.names if name not in given.roles()]
        table = stacked([table for table, _ in files], free, result.is_link)
        rows = result.rows = Nodes(pa.array(np.arange(1, table.height + 1)))
        taken = self.features.read(rows, table, given, set(), is_exported)
        self.features.require(table, taken)
        content = [name for name in taken if name in table.names and name not in given.roles()]
        for name in self._kept:
            own = column_called(table, fmt.EXPORTED_COLUMN * is_exported + name)
            if own and (name not in content or is_exported):
                rows.columns[name] = table[own].column
                content += [own] if self._schema.time_scale else []
        is_timed = bool(self._schema.time_scale)
        result.ties = np.arange(table.height) if is_exported else digest(table, content, is_timed)
        self.features.encode(rows, table.where, table.work)
        return taken

    def read(self, files: list[OpenedEdges], turned: list[OpenedEdges], is_strict: bool) -> EdgeRows:
        """Each table has at least one row. Those that are `turned` were given for the relation's reverse."""
        for table, given in (files := files + turned):
            self._settle(table, given, is_strict)
        for table, given in turned:
            given.src, given.dst = given.dst, given.src
            if self.relation.timed or _is_in_export(given):
                raise table.fault(
                    f"{self.relation.name} already gives these edges, as its reverses. Leave one out."
                )
        chunks = [chunk for file in files for chunk in end_chunks(*file)]
        splits, is_link = edge_marks.joined([edge_marks.Marks.read(*file) for file in files])
        ends = (pa.concat_arrays(ids.alike(*(whole(one[end]) for one in chunks))) for end in ("src", "dst"))
        result = EdgeRows(", ".join(table.where for table, _ in files), next(ends), next(ends), is_link)
        links, result.splits = slice(None) if is_link is None else is_link, splits
        if len(exported := {_is_in_export(given) for _, given in files}) > 1:
            raise DglsampError(f"{result.where}: give an export's edges apart from other tables.")
        result.lists_reverses = exported.pop()
        if self.relation.weighted:
            result.weights = np.concatenate([np.asarray(one["weight"]) for one in chunks])[links]
        if self.relation.timed:
            result.times = np.concatenate([self._times(*file) for file in files])[links]
        has_rows = (self.features.encoding or self._kept) and (is_link is None or is_link.any())
        taken = self._add_rows(result, files) if has_rows else set()
        for table, given in files if is_strict else ():
            self.features.account(table, given, taken)
        return result

"""The features of new nodes or edges. The store's schema says how to read each cell, and its encoders do the rest."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.format.features import Description, FeatureBlock
from dglsamp.store.format.manifest import EXPORT_VERSION, is_exported_sparse
from dglsamp.store.graph import Nodes
from dglsamp.store.ingest import arrays, labels
from dglsamp.store.ingest.additions.tables import column_called, lacking, number_entry
from dglsamp.store.ingest.encoders import categories
from dglsamp.store.ingest.encoders.alike import Recoder
from dglsamp.store.ingest.encoders.columns import take_dates
from dglsamp.store.ingest.encoders.embeddings import TextModel
from dglsamp.store.ingest.export_columns import exported_features
from dglsamp.store.ingest.features import find_gaps
from dglsamp.store.ingest.like import LikeType
from dglsamp.store.ingest.node_tables import numbers, vectors
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.files import reading
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import (
    ENCODED_KINDS,
    USED_KINDS,
    ColumnSchema,
    NodeSchema,
    Schema,
    TableSchema,
)
from dglsamp.store.types import NodeType, Relation
from dglsamp.store.workspace import Workspace

LIST = "features"  # the column of features that have no names
_EXPORTED = (LIST, "sparse_features")
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError)


@dataclass(frozen=True)
class _Wanted:
    """The named columns that tables with one header are asked for."""

    found: dict[str, ColumnSchema]
    spellings: dict[str, str]  # those that the table has in another case
    absent: list[str]
    scalars: list[str]
    has_offsets: bool
    others: list[str]


def _is_loose(block: Description) -> bool:
    """Whether it came from a matrix, JSON, long form or columns without a header."""
    is_named = bool(block.keys() & {"names", "column"}) and not block.get("vocabulary")
    return "encoder" not in block and not is_named


@lru_cache(16)
def _numbered(columns: tuple[str, ...], width: int) -> list[str]:
    """Columns like f0, f1, ..., in the order of their numbers, if there is one such series of this width."""
    series: dict[str, dict[int, str]] = {}
    for found in filter(None, map(re.compile(r"(\D*)(\d+)\]?").fullmatch, columns)):
        series.setdefault(found[1], {})[int(found[2])] = found[0]
    whole = [own for own in series.values() if len(own) == width == max(own) - min(own) + 1 and min(own) < 2]
    return [name for _, name in sorted(whole[0].items())] if len(whole) == 1 else []


def _matrix(table: InputTable, name: str, width: int) -> np.ndarray:
    if (column := table[name].column).type == pa.list_(pa.float32(), width) and not column.null_count:
        return np.array(cells.whole(column).flatten()).reshape(-1, width)
    if table[name].kind == "empty":
        return np.full((table.height, width), np.nan, np.float32)
    if not table[name].is_text and table[name].kind != "vector" and not cells.is_list(table[name].column):
        raise table.fault(f"{name!r} must hold lists of {width} numbers, not {table[name].column.type}.")
    with reading(f"{table.where}, column {name!r},", *_MALFORMED):
        matrix = vectors(table, name)
    if matrix.shape[1] != width:
        raise table.fault(
            f"the lists in {name!r} have {matrix.shape[1]} values, and the store's have {width}."
        )
    return matrix


class FeatureReader:
    """`read` takes the cells of each table, and `encode` then makes the blocks. Neither changes the reader."""

    def __init__(
        self,
        owner: NodeType | Relation,
        own: NodeSchema,
        wanted: LikeType,
        schema: Schema,
        load: Callable[[str], TextModel],
    ) -> None:
        self.owner, self.encoding, self.date_names = owner, wanted.encoding, wanted.date_names
        self._schema, self._load, self._is_half = schema, load, owner.is_half
        self._tables = tables = [*wanted.schema.tables.values(), *own.tables.values()]
        entries = [item for table in tables for item in table.columns.items()]
        self.entries = dict(sorted(entries, key=lambda item: item[1].kind in USED_KINDS))
        marks = {*(one.decimal for one in self.entries.values()), *(one.decimal for one in tables)} - {None}
        self.decimal = marks.pop() if len(marks) == 1 else None
        self._named = replace(wanted, encoding=[one for one in self.encoding if not _is_loose(one)])
        self._loose = list(filter(_is_loose, self.encoding))
        self._elements: dict[str, list[str]] = {}  # the features of each column of lists
        for name in (name for block in self._named.encoding for name in block.get("names", ())):
            if found := re.fullmatch(r"(.*)\[\d+\]", name):
                self._elements.setdefault(found[1], []).append(name)
        self._wanted = lru_cache(16)(self._wanted_by)

    def _wanted_by(self, header: tuple[str, ...]) -> _Wanted:
        table = InputTable.of_header(list(header))
        columns = self._named.named_columns(table)
        own = {name: column_called(table, name) for name in columns}
        found = {name: one for name, one in columns.items() if own[name]}
        scalars = [name for name, one in found.items() if one.kind == "number"]
        return _Wanted(
            found,
            {name: spelling for name, spelling in own.items() if spelling and spelling != name},
            [name for name in columns if name not in found],
            scalars,
            any(found[name].offset for name in scalars),
            [name for name, one in found.items() if one.kind != "number"],
        )

    def needs(self, table: InputTable) -> list[str]:
        wanted = self._wanted(tuple(table.names))
        return [*wanted.found, *wanted.absent]

    def _numbers(
        self, table: InputTable, written: TableSchema, names: list[str], offsets: list[float] | None
    ) -> FeatureBlock:
        offsets = offsets if offsets and any(offsets) else None
        if (typed := table.small_matrix(names)) is not None:
            with np.errstate(over="ignore"):
                values = (typed - np.array(offsets) if offsets else typed).astype(np.float32)
            return FeatureBlock(values, table.where, offsets=offsets)
        table.load(names)
        schema = TableSchema(separator=written.separator, decimal=written.decimal)
        told = written.decimal or self._own_mark(table, written, names)
        for name, offset in zip(names, offsets or repeat(None)):
            entry = number_entry(table, name, self.entries.get(name), told, self.decimal)
            schema.columns[name] = replace(entry, offset=offset)
        return FeatureBlock(numbers(table, schema, names), table.where, offsets=offsets)

    def _own_mark(self, table: InputTable, written: TableSchema, names: list[str]) -> str | None:
        """The decimal mark that a file shows, which may not be that of the store's files."""
        shown = {table[name].decimal_marks for name in names if table[name].is_text} & {".", ","}
        if not shown and written.separator == "," and all(one.separator != "," for one in self._tables):
            shown = {"."}
        return shown.pop() if len(shown) == 1 else None

    def _loose_block(self, table: InputTable, written: TableSchema, taken: set[str]) -> FeatureBlock | None:
        """Adds its columns to `taken`."""
        width = sum(block["width"] for block in self._loose)
        for stored in (one for one in self._tables if one.header is False):
            names = stored.of_kind("number")
            if len(names) == width and all(name in table for name in names) and taken.isdisjoint(names):
                taken.update(names)
                return self._numbers(table, written, names, [stored.columns[n].offset or 0.0 for n in names])
        if not (own := column_called(table, LIST)) or own in taken:
            free = [name for name in table.names if name not in taken and name not in self.entries]
            if series := _numbered(tuple(free), width):
                taken.update(series)
                offsets = [
                    one for block in self._loose for one in block.get("offsets", [0.0] * block["width"])
                ]
                return self._numbers(table, written, series, offsets)
            lists = [
                name for name in free if table[name].kind == "vector" or cells.is_list(table[name].column)
            ]
            if len(lists) != 1:
                return None
            own = lists[0]
        taken.add(own)
        if self._loose[0].get("vocabulary") and (block := self._listed_features(table, own, width)):
            return block
        return FeatureBlock(_matrix(table, own, width), table.where, self._loose[0].get("names"))

    def _listed_features(self, table: InputTable, name: str, width: int) -> FeatureBlock | None:
        """From lists of the names or numbers of each row's features. None if they are vectors."""
        column, has_names = cells.whole(table[name].column), "names" in self._loose[0]
        lists = cells.lists(cells.text(column)) if cells.is_text(column) else column
        if not cells.is_list(lists):
            return None
        flat, lengths = lists.flatten(), np.asarray(pc.list_value_length(lists).fill_null(0))
        rows, words = np.arange(len(lists)).repeat(lengths), None
        if (lengths == width).all() and not (
            has_names and cells.is_text(flat) and flat[0].as_py() in self._loose[0]["names"]
        ):
            return None
        if has_names:
            keys, words = labels.encode(cells.text(flat))
        else:
            with reading(f"{table.where}, column {name!r},"):
                keys = np.asarray(
                    (cells.text(flat) if cells.is_text(flat) else flat).cast(pa.int64()).fill_null(-1)
                )
        rows, keys = rows[keys != -1], keys[keys != -1]
        matrix = arrays.sparse_features(rows, keys, np.ones(len(keys), np.float32), len(lists), table.where)
        names = None if words is None else words.to_pylist() or [""]
        return FeatureBlock(matrix, table.where, names, vocabulary=True)

    def _exported(self, table: InputTable) -> list[FeatureBlock]:
        encoding: list[Description] = [one | {"filled": []} for one in self.owner.encoding]
        if width := sum(one["width"] for one in encoding if not is_exported_sparse(one, EXPORT_VERSION)):
            if LIST not in table:
                raise lacking(table, [LIST], "the features")
            _matrix(table, LIST, width)
        if width < self.owner.num_features and _EXPORTED[1] not in table:
            raise lacking(table, _EXPORTED[1:], "the features")
        with reading(f"{table.where}, as an export,", *_MALFORMED):
            return exported_features(table, {"version": EXPORT_VERSION, "features": encoding})

    def _is_encoded(self, table: InputTable, wanted: _Wanted) -> bool:
        """Whether it has an export's columns in place of the user's. With offsets, that would change their meaning."""
        if any(one.get("offsets") for one in self.owner.encoding) or self.date_names:
            return False
        if _EXPORTED[1] in table and _EXPORTED[1] not in self.entries:
            return True
        return LIST in table and bool(wanted.absent) and not wanted.found and not self._loose

    def read(
        self, rows: Nodes, table: InputTable, written: TableSchema, done: set[str], is_exported: bool = False
    ) -> set[str]:
        """Gives `rows` the features that the table has, but for the columns that are `done`. Returns its own."""
        wanted = self._wanted(tuple(table.names))
        for name, spelling in wanted.spellings.items():
            table.alias(name, spelling)
        if self.encoding and (is_exported or self._is_encoded(table, wanted)):
            rows.features += self._exported(table)
            kept = [name for name in wanted.others if wanted.found[name].kind != "vector"]
            rows.columns |= {name: table[name].column for name in kept}
            return {*wanted.found, *wanted.absent, *_EXPORTED}
        taken = {*wanted.found, *wanted.spellings.values()}
        if scalars := [name for name in wanted.scalars if name not in done] if done else wanted.scalars:
            offsets = [wanted.found[name].offset or 0.0 for name in scalars] if wanted.has_offsets else None
            rows.features.append(replace(self._numbers(table, written, scalars, offsets), names=scalars))
        for name in (name for name in wanted.others if name not in done):
            if (one := wanted.found[name]).kind == "vector":
                names = self._elements[name]
                rows.features.append(FeatureBlock(_matrix(table, name, len(names)), table.where, names))
            elif one.kind == "category":
                categories.add(rows, table, name, one.values, is_settled=True)
            elif table[name].kind == "other" or cells.is_list(table[name].column):
                raise table.fault(f"{name!r} must hold {one.kind}s, not {table[name].column.type}.")
            else:
                rows.columns[name] = table[name].column
        if self._loose and LIST not in done:
            taken.update(written.roles())
            if block := self._loose_block(table, written, taken):
                rows.features.append(block)
                taken.add(LIST)
        return taken

    def account(self, table: InputTable, given: TableSchema, taken: set[str]) -> None:
        """Says in `given` what became of each column, for a summary."""
        roles, spellings = given.roles(), self._wanted(tuple(table.names)).spellings
        stored = self.entries | {
            own: self.entries[name] for name, own in spellings.items() if name in self.entries
        }
        for name in (name for name in table.names if name not in roles):
            other = (
                ColumnSchema("vector")
                if name in taken
                else ColumnSchema("ignore", why="no feature of the store")
            )
            own = stored.get(name, other)
            given.columns[name] = own if (own.kind in USED_KINDS) == (name in taken) else other

    def require(self, table: InputTable, taken: set[str]) -> None:
        """`taken` has the columns that all the tables gave."""
        absent = [name for name in self._wanted(tuple(table.names)).absent if name not in taken]
        if absent := absent + ([LIST] if self._loose and LIST not in taken else []):
            form = f", with a list of numbers in {LIST!r}" if LIST in absent else ""
            raise lacking(table, absent, f"the features of {self.owner.name}{form}")

    def encode(self, rows: Nodes, where: str, work: Workspace) -> None:
        """Leaves `rows` with one block per entry of the encoding, and with its dates."""
        times = {
            name: ColumnSchema("time", order=one.order if (one := self.entries.get(name)) else None)
            for name in rows.columns
        }
        own, rows.float16 = NodeSchema({"nodes": TableSchema(columns=times)}), self._is_half
        if self.date_names and not rows.dates:
            take_dates(rows, own, self._schema, {}, self.date_names, work)
        if self.encoding:
            recoder = Recoder(rows.features, rows.ids, where, rows.columns.copy, own, self._schema.date_order)
            recoder.text_model, recoder.work, recoder.load = self._schema.text_model, work, self._load
            with reading(where):
                rows.features = recoder.like(self.encoding, lambda block: find_gaps(block, rows))

    def blank(self, ids: pa.Array) -> Nodes:
        """Rows without a table: zeros, and empty cells for the encoders."""
        rows, absent = Nodes(ids), np.full(len(ids), -1)
        rows.features = [block.reordered(absent) for block in self.no_rows() if not block.encoder]
        rows.features = [replace(block, flagged=None) for block in rows.features]
        wanted = self._named.named_columns(InputTable.of_header([]))
        empty = pa.chunked_array([pa.nulls(len(ids), pa.string())])
        rows.columns = {name: empty for name, one in wanted.items() if one.kind in ENCODED_KINDS}
        return rows

    def no_rows(self) -> list[FeatureBlock]:
        return [
            FeatureBlock.described(
                np.empty(0, np.int32)
                if one["kind"] == "category"
                else np.empty((0, one["width"]), np.float32),
                one,
                "the features",
            )
            for one in self.encoding
        ]

    def as_stored(self, blocks: list[FeatureBlock], count: int) -> list[FeatureBlock]:
        """In the form and with the rounding that they would have in the store."""
        rows, stored = np.arange(count), []
        for block, description in zip(blocks, self.encoding):
            dtype = np.float16 if self._is_half and block.may_be_half else np.float32
            if description["kind"] == "sparse":
                values = block.sparse(rows)
                values.data[:] = values.data.astype(dtype)
            else:
                values = block.take(rows) if block.kind == "category" else block.dense(rows).astype(dtype)
            stored.append(replace(block, values=values, rows=None))
        return stored

"""Tables whose columns have types (Parquet, Arrow, data frames, arrays), and the choice of a reader."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dglsamp.store.arrays import map_file, spans
from dglsamp.store.errors import DglsampError
from dglsamp.store.sources import cells
from dglsamp.store.sources.dialect import SAMPLE_ROWS
from dglsamp.store.sources.files import is_json, magic, reading
from dglsamp.store.sources.table import Table
from dglsamp.store.sources.text_table import TextTable
from dglsamp.store.workspace import Workspace

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
Reader = Callable[[list[str], int], Iterable[Any]]  # batches of these columns, of about this many rows


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if cells.is_list(column) and pa.types.is_string_view(column.type.value_type):
        return column.cast(pa.large_list(pa.string()))
    return column.cast(pa.string()) if pa.types.is_string_view(column.type) else column


class TypedTable(Table):
    def __init__(
        self, where: Any, names: list[str], read: Reader, work: Workspace, named: bool = True
    ) -> None:
        super().__init__(where, names if named else None, len(names))
        self._read, self._own_names, self.work = read, dict(zip(self.names, names)), work
        self.refuse_repeated_names()
        self._head = next(self._batches(self.names, SAMPLE_ROWS), None)

    def _batches(self, columns: list[str], rows: int) -> Iterator[pa.Table]:
        own = [self._own_names[name] for name in columns]
        with reading(self.where):
            for batch in self._read(own, rows):
                if len(batch):
                    yield pa.table([_plain(batch[name]) for name in own], columns)

    def batches(self, columns: list[str]) -> Iterator[pa.Table]:
        self.work.report(f"Reading {Path(self.where).name}")
        head = self._head and self._head.select(columns)
        row_bytes = head.nbytes // len(head) if head else 1
        return self._batches(columns, max(self.work.block_bytes // max(row_bytes, 8), 1))

    def sample(self, name: str) -> list[str]:
        if self._head is None:
            return []
        column = self._head[name].drop_null()[:1] if cells.is_list(self._head[name]) else self._head[name]
        return ["" if value is None else str(value).strip() for value in column.to_pylist()]

    def kind(self, name: str) -> str:
        if self._head is None:
            return "empty"
        column = self._head[name]
        if cells.is_list(column):
            return "list"
        if (
            pa.types.is_temporal(column.type)
            or pa.types.is_nested(column.type)
            or "binary" in str(column.type)
        ):
            return "other"
        return super().kind(name)


def _sliced(table: pa.Table) -> Reader:
    return lambda columns, rows: (table[span] for span in spans(len(table), rows))


def _parquet(where: Path, paths: list[Path], work: Workspace) -> Table:
    """The folder's `name=value` levels are columns too."""

    def levels(path: Path) -> dict[str, str | None]:
        pairs = (level.split("=", 1) for level in path.relative_to(where).parts[:-1] if "=" in level)
        return {unquote(name): None if value == _HIVE_NULL else unquote(value) for name, value in pairs}

    def read(columns: list[str], rows: int) -> Iterator[pa.Table]:
        for path in paths:
            with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
                if file.schema_arrow.names != schema.names:
                    raise DglsampError(
                        f"{path} has other columns than {paths[0]}. Keep one table to a folder."
                    )
                stored = [name for name in columns if name in schema.names]
                for batch in file.iter_batches(rows, columns=stored, use_threads=False):
                    table = pa.Table.from_batches([batch])
                    for name, value in levels(path).items():
                        if name not in schema.names:
                            table = table.append_column(
                                name, pa.repeat(pa.scalar(value, pa.string()), len(table))
                            )
                    yield table

    with reading(paths[0]):
        schema = pq.read_schema(paths[0])
    return TypedTable(where, list(dict.fromkeys([*schema.names, *levels(paths[0])])), read, work)


def _arrow(path: Path, has_footer: bool, work: Workspace) -> Table:
    def read(columns: list[str], rows: int) -> Iterator[pa.Table]:
        reader = open_ipc(map_file(path))
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if has_footer else reader:
            yield from _sliced(pa.Table.from_batches([batch]))(columns, rows)

    open_ipc = pa.ipc.open_file if has_footer else pa.ipc.open_stream
    with reading(path):
        return TypedTable(path, open_ipc(map_file(path)).schema.names, read, work)


def array_table(columns: list[np.ndarray], where: Any, work: Workspace) -> Table:
    def read(names: list[str], rows: int) -> Iterator[pa.Table]:
        for span in spans(len(columns[0]), rows):
            yield pa.table({name: columns[int(name)][span] for name in names})

    return TypedTable(where, [str(place) for place in range(len(columns))], read, work, named=False)


def parquet_files(folder: Path) -> list[Path]:
    inside = (path for path in folder.rglob("*") if not path.name.startswith((".", "_")))
    return sorted(path for path in inside if magic(path).startswith(b"PAR1"))


def open_table(
    source: Any, where: str, work: Workspace, header: bool | None = None, named: frozenset[str] = frozenset()
) -> Table:
    """A table from a path, an Arrow table, a data frame or a dict of columns."""
    if not isinstance(source, Path):
        with reading(where, TypeError, ValueError):
            table = pa.table(source)
        return TypedTable(where, table.column_names, _sliced(table), work)
    start = magic(source)
    if source.is_dir():
        if not (paths := parquet_files(source)):
            raise DglsampError(f"{source} is a folder without Parquet files. Name the table's own file.")
        return _parquet(source, paths, work)
    if start.startswith(b"PAR1"):
        return _parquet(source, [source], work)
    if start.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        return _arrow(source, start.startswith(b"ARROW1"), work)
    if is_json(source) or source.suffix.lower() in (".jsonl", ".pkl", ".pickle", ".pt"):
        raise DglsampError(f"{source} is not a table that dglsamp reads. Save it as CSV or Parquet.")
    return TextTable(source, work, header, named)

"""Tables whose columns have types: Parquet, Arrow, data frames and arrays."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.arrays import map_file, spans
from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.files import magic, reading
from dglsamp.store.ingest.readers.table import Table
from dglsamp.store.workspace import Workspace


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if cells.is_list(column) and pa.types.is_string_view(column.type.value_type):
        return column.cast(pa.large_list(pa.string()))
    return column.cast(pa.string()) if pa.types.is_string_view(column.type) else column


def _table(
    where: str,
    schema: pa.Schema,
    height: int,
    read: Callable[[list[str]], Iterable[pa.Table]],
    work: Workspace,
) -> Table:
    """A pandas index comes first. One that counts evenly is kept in the metadata alone."""
    indices, ranges = (schema.pandas_metadata or {}).get("index_columns", []), {}
    for index in (one for one in indices if isinstance(one, dict)):
        values = np.arange(index["start"], index["stop"], index["step"])
        is_default = not index["name"] and (index["start"], index["step"]) == (0, 1)
        if len(values) == height and not is_default and index["name"] not in schema.names:
            ranges[str(index["name"] or "__index_level_0__")] = pa.chunked_array([values])
    header = [*ranges, *sorted(schema.names, key=lambda name: name not in indices)]

    def columns(places: list[int]) -> list[pa.ChunkedArray]:
        work.report(f"Reading {Path(where).name}")
        wanted = [header[place] for place in places]
        stored = [name for name in wanted if name not in ranges]
        with reading(where):
            data = pa.concat_tables(list(read(stored)) or [schema.empty_table().select(stored)])
            return [ranges[name] if name in ranges else _plain(data[name]) for name in wanted]

    table = Table(where, header, height, columns, work)
    for name in table.repeated_names:
        raise DglsampError(f"{where} has two columns called {name!r}. Rename or remove one.")
    return table


def from_memory(source: Any, where: str, work: Workspace) -> Table:
    """An Arrow table, a pandas data frame or series, or a dict of columns."""
    with reading(where, TypeError, ValueError):
        data = pa.table(source.to_frame() if hasattr(source, "to_frame") else source)
    return _table(where, data.schema, len(data), lambda names: [data.select(names)], work)


def from_arrays(columns: Iterable[np.ndarray], where: str, work: Workspace) -> Table:
    def chunked(values: np.ndarray) -> pa.ChunkedArray:
        pieces = (
            values[span].astype(values.dtype.newbyteorder("="), copy=False)
            for span in spans(len(values) or 1, 1 << 20)
        )
        tables = (pa.table({"": piece}) for piece in pieces)
        return pa.concat_tables(tables if values.flags.c_contiguous else map(work.keep, tables))[0]

    with reading(where, TypeError):
        return Table.of(where, list(map(chunked, columns)), work)


def from_arrow(path: Path, where: str, has_footer: bool, work: Workspace) -> Table:
    with reading(where):
        reader = (pa.ipc.open_file if has_footer else pa.ipc.open_stream)(map_file(path))
        batches = map(reader.get_batch, range(reader.num_record_batches)) if has_footer else reader
        tables = [work.keep(pa.Table.from_batches([batch])) for batch in batches]
    return from_memory(pa.concat_tables(tables or [reader.schema.empty_table()]), where, work)


def _parts(path: Path, where: str) -> dict[str, dict[str, str | None]]:
    """The files of a folder as `pyarrow.dataset` finds them, each with its `name=value` levels."""
    import pyarrow.dataset as ds

    if not any(magic(file).startswith(b"PAR1") for file in path.rglob("*")):
        raise DglsampError(f"{where} is a folder without Parquet files. Name the table's own files.")
    found = ds.dataset(path, partitioning="hive")
    if not found.files:
        raise DglsampError(f"{where} has Parquet files only under names that start with _ or a dot.")
    stored = next(found.get_fragments()).physical_schema.names
    levels = pa.schema(
        [(name, pa.string()) for name in found.schema.names if name not in stored]
    )  # text, for 007
    parts = ds.dataset(path, partitioning=ds.partitioning(levels, flavor="hive")).get_fragments()
    return {
        part.path: dict.fromkeys(levels.names) | ds.get_partition_keys(part.partition_expression)
        for part in parts
    }


def from_parquet(path: Path, where: str, work: Workspace) -> tuple[Table, list[str]]:
    """A file or a folder of them. Also returns the files read."""
    import pyarrow.parquet as pq

    with reading(where):
        parts = _parts(path, where) if path.is_dir() else {str(path): {}}
    schemas, height = [], 0
    for file in parts:
        with reading(file), pq.ParquetFile(file) as part:
            schemas.append(part.schema_arrow)
            height += part.metadata.num_rows
        if sorted(schemas[-1].names) != sorted(schemas[0].names):
            raise DglsampError(f"{file} has other columns than {min(parts)}. Keep one table per folder.")
    with reading(where):
        schema = pa.unify_schemas(
            [*schemas, pa.schema(dict.fromkeys(parts[file], pa.string()))], promote_options="permissive"
        )

    def read(names: list[str]) -> Iterable[pa.Table]:
        wanted = pa.schema(map(schema.field, names))
        row_bytes = 2048 if any(map(pa.types.is_nested, wanted.types)) else 8 * len(names)
        for file, levels in parts.items():
            with pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False) as part:
                stored = [name for name in names if name not in levels]
                for batch in part.iter_batches(max(work.block_bytes // row_bytes, 1), columns=stored):
                    columns = [
                        pa.repeat(levels[name], len(batch)) if name in levels else batch[name]
                        for name in names
                    ]
                    yield work.keep(pa.table(columns, names).cast(wanted))

    return _table(where, schema, height, read, work), list(parts)

"""Tables whose columns have types: Parquet, Arrow, data frames and arrays."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.arrays import map_file, spans
from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.files import reading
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
    """pandas keeps an index that counts evenly in the metadata alone. With a name, it is a column like any."""
    indices = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = {
        one["name"]: pa.chunked_array([np.arange(one["start"], one["stop"], one["step"])])
        for one in indices
        if isinstance(one, dict) and one["name"] and one["name"] not in schema.names
    }
    ranges = {name: column for name, column in ranges.items() if len(column) == height}
    header = [*schema.names, *ranges]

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
    """An Arrow table, a data frame or a dict of columns."""
    with reading(where, TypeError, ValueError):
        data = pa.table(source)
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


def from_parquet(path: Path, where: str, work: Workspace) -> tuple[Table, list[str]]:
    """A file, or a folder whose `name=value` levels are columns. Also returns the files read."""
    import pyarrow.dataset as ds

    with reading(where):
        data = ds.dataset(path, partitioning="hive")
        if not data.files:
            raise DglsampError(f"{where} is a folder without Parquet files. Name the table's own file.")
        stored = next(data.get_fragments()).physical_schema.names
        levels = pa.schema([(name, pa.string()) for name in data.schema.names if name not in stored])
        data = ds.dataset(path, partitioning=ds.partitioning(levels, flavor="hive"))  # as text, for 007
        for part in data.get_fragments():
            if sorted(part.physical_schema.names) != sorted(stored):
                raise DglsampError(
                    f"{part.path} has other columns than {data.files[0]}. Keep one table per folder."
                )
        height = data.count_rows()

    def read(names: list[str]) -> Iterable[pa.Table]:
        is_wide = len(names) > 32 or any(pa.types.is_nested(data.schema.field(name).type) for name in names)
        options = ds.ParquetFragmentScanOptions(
            use_buffered_stream=True, buffer_size=1 << 16, pre_buffer=False
        )
        batches = data.to_batches(
            columns=names,
            batch_size=work.block_bytes // (2048 if is_wide else 16),
            batch_readahead=1,
            fragment_readahead=1,
            fragment_scan_options=options,
        )
        return (work.keep(pa.Table.from_batches([batch])) for batch in batches)

    return _table(where, data.schema, height, read, work), data.files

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


def from_parquet(path: Path, where: str, work: Workspace) -> tuple[Table, list[str]]:
    """A file, or a folder whose `name=value` levels are columns. Also returns the files read."""
    import pyarrow.dataset as ds

    with reading(where):
        data = ds.dataset(path, partitioning="hive")
        if not data.files:
            raise DglsampError(f"{where} is a folder without Parquet files. Name the table's own file.")
        schemas = [part.physical_schema for part in data.get_fragments()]
        for file, schema in zip(data.files, schemas):
            if sorted(schema.names) != sorted(schemas[0].names):
                raise DglsampError(
                    f"{file} has other columns than {data.files[0]}. Keep one table per folder."
                )
        levels = pa.schema(
            [(name, pa.string()) for name in data.schema.names if name not in schemas[0].names]
        )
        # Levels stay text, for 007. Left to itself, Arrow would cast every part to the first one's types.
        common = pa.unify_schemas([*schemas, levels], promote_options="permissive")
        data = ds.dataset(path, common, partitioning=ds.partitioning(levels, flavor="hive"))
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

"""Tables whose columns have types: Parquet, Arrow, data frames and arrays."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.arrays import map_file, runs, wrap
from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.readers.cells import is_list
from dglsamp.store.ingest.readers.files import as_array, reading
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.workspace import Workspace


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if is_list(column) and pa.types.is_string_view(column.type.value_type):
        return column.cast(pa.large_list(pa.string()))
    return column.cast(pa.string()) if pa.types.is_string_view(column.type) else column


def _table(where: str, schema: pa.Schema, height: int, read: Callable, work: Workspace) -> InputTable:
    """`read(names)` gives an Arrow table. A pandas index comes first; one that counts evenly is only metadata."""
    indices, ranges = (schema.pandas_metadata or {}).get("index_columns", []), {}
    for index in (one for one in indices if isinstance(one, dict)):
        values = np.arange(index["start"], index["stop"], index["step"])
        is_default = not index["name"] and (index["start"], index["step"]) == (0, 1)
        if len(values) == height and not is_default and index["name"] not in schema.names:
            ranges[str(index["name"] or "__index_level_0__")] = pa.chunked_array([values])
    header = (
        [*ranges, *sorted(schema.names, key=lambda name: name not in indices)] if indices else schema.names
    )

    def columns(places: list[int]) -> list[pa.ChunkedArray]:
        work.report(f"Reading {Path(where).name}")
        wanted = [header[place] for place in places]
        with reading(where, KeyError):
            data = read([name for name in wanted if name not in ranges])
            return [ranges[name] if name in ranges else _plain(data[name]) for name in wanted]

    return InputTable(where, header, height, columns, work)


def is_rows(source: Any) -> bool:
    """Whether it is a list of dicts, as JSON gives a table."""
    return isinstance(source, list) and all(isinstance(row, dict) for row in source)


def _of_values(values: Any) -> Any:
    """A matrix is a column of lists. Cells of several types are read as a text file's would be."""
    if getattr(values, "ndim", 1) == 2 or hasattr(values, "detach"):
        matrix = np.ascontiguousarray(as_array(values))
        return wrap(matrix, matrix.dtype, matrix.shape)
    if not isinstance(values, list):
        return values
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):
        return pa.array([None if cell is None else str(cell) for cell in values])


def _of_rows(rows: list[dict[str, Any]]) -> pa.Table:
    """A key that only some rows have is an empty cell in the others."""
    with suppress(pa.ArrowException, OverflowError):
        if any(rows):
            return pa.Table.from_struct_array(pa.array(rows))
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: _of_values([row.get(name) for row in rows]) for name in names})


def _as_arrow(source: Any) -> pa.Table:
    if isinstance(source, pa.Table):
        return source
    if isinstance(source, dict):
        return pa.table({name: _of_values(values) for name, values in source.items()})
    if is_rows(source):
        return _of_rows(source)
    return pa.table(source.to_frame() if hasattr(source, "to_frame") else source)


def from_memory(source: Any, where: str, work: Workspace) -> InputTable:
    """An Arrow table, a pandas data frame or series, a dict of columns, or a list of rows."""
    with reading(where, TypeError, ValueError):
        data = _as_arrow(source)
    table = _table(where, data.schema, len(data), data.select, work)
    table.in_memory = data if not data.schema.metadata or table.names == data.schema.names else None
    return table


def from_arrays(arrays: Sequence[np.ndarray], where: str, work: Workspace) -> InputTable:
    def column(values: np.ndarray) -> pa.ChunkedArray:
        native, cuts = values.dtype.newbyteorder("="), list(runs(values)) or [slice(0)]
        pieces = (pa.table({"": values[run].astype(native, copy=False)}) for run in cuts)
        with reading(where, TypeError):
            return pa.concat_tables(pieces if values.flags.c_contiguous else map(work.keep, pieces))[0]

    return InputTable(where, len(arrays), len(arrays[0]), lambda at: (column(arrays[k]) for k in at), work)


def from_arrow(path: Path, where: str, has_footer: bool, work: Workspace) -> InputTable:
    with reading(where):
        reader = (pa.ipc.open_file if has_footer else pa.ipc.open_stream)(map_file(path))
        batches = map(reader.get_batch, range(reader.num_record_batches)) if has_footer else reader
        tables = [work.keep(pa.Table.from_batches([batch])) for batch in batches]
    return from_memory(pa.concat_tables([reader.schema.empty_table(), *tables]), where, work)


def parquet_parts(folder: Path, where: str) -> dict[str, dict[str, str | None]]:
    """The files of a folder as `pyarrow.dataset` finds them, each with its `name=value` levels."""
    import pyarrow.dataset as ds

    with reading(f"{where}, as a folder of Parquet files,"):
        found = ds.dataset(folder, partitioning="hive")
        if not found.files:
            raise DglsampError(f"{where} is a folder without Parquet files. Name the table's own files.")
        stored = next(found.get_fragments()).physical_schema.names
        levels = {name: pa.string() for name in found.schema.names if name not in stored}  # text, for 007
        parts = ds.dataset(folder, partitioning=ds.partitioning(pa.schema(levels), flavor="hive"))
    keys = {part.path: ds.get_partition_keys(part.partition_expression) for part in parts.get_fragments()}
    return {file: dict.fromkeys(levels) | own for file, own in keys.items()}


def from_parquet(parts: dict[str, dict[str, str | None]], where: str, work: Workspace) -> InputTable:
    import pyarrow.parquet as pq

    schemas, height = [], 0
    for file in parts:
        with reading(file), pq.ParquetFile(file) as part:
            schemas.append(part.schema_arrow)
            height += part.metadata.num_rows
        if sorted(schemas[-1].names) != sorted(schemas[0].names):
            raise DglsampError(f"{file} has other columns than {min(parts)}. Keep one table per folder.")
    with reading(where):
        schemas.append(pa.schema(dict.fromkeys(parts[file], pa.string())))
        schema = pa.unify_schemas(schemas, promote_options="permissive")

    def read(names: list[str]) -> pa.Table:
        wanted = pa.schema(map(schema.field, names))
        row_bytes = 2048 if any(map(pa.types.is_nested, wanted.types)) else 8 * max(len(names), 1)
        tables = []
        for file, levels in parts.items():
            with pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False) as part:
                stored = [name for name in names if name not in levels]
                for batch in part.iter_batches(max(work.block_bytes // row_bytes, 1), columns=stored):
                    columns = [pa.repeat(levels[n], len(batch)) if n in levels else batch[n] for n in names]
                    tables.append(work.keep(pa.table(columns, names).cast(wanted)))
        return pa.concat_tables(tables or [wanted.empty_table()])

    return _table(where, schema, height, read, work)

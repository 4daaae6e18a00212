"""The nodes as people read them: Parquet files of whole partitions, with the user's ids and class names."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dglsamp.store import format as fmt
from dglsamp.store.graph import Labels, Nodes
from dglsamp.store.reader import Store

ROWS_PER_FILE = 1 << 20
MOST_FILES = 256
_SPLIT_NAMES = [None, *fmt.SPLIT_CODES]


def file_spans(bounds: np.ndarray, rows_per_file: int = ROWS_PER_FILE) -> Iterator[tuple[str, slice]]:
    """Each file's name and rows. A file ends where a partition does."""
    count = int(bounds[-1])
    marks = np.arange(0, count, max(rows_per_file, -(-count // MOST_FILES)))
    cuts = np.unique(np.append(bounds[np.searchsorted(bounds, marks)], count)).tolist()
    for number, (start, stop) in enumerate(zip(cuts, cuts[1:])):
        yield f"part-{number:05}.parquet", slice(start, stop)


def split_columns(schemes: list[str]) -> list[str]:
    return ["split", *(f"split_{scheme}" for scheme in schemes[1:])]


def own_columns(schemes: list[str]) -> list[str]:
    """The names that are never those of the user's other columns."""
    return ["row", "id", "part", "label", "features", *split_columns(schemes)]


def _class_names(labels: Labels, span: slice) -> pa.Array:
    classes, values, absent = pa.array(labels.classes), labels.values[span], ~labels.labelled[span]
    if values.ndim == 1:
        return classes.take(pa.array(values, mask=absent))
    offsets = pa.array(np.append(0, values.sum(1, dtype=np.int64).cumsum()))
    return pa.LargeListArray.from_arrays(offsets, classes.take(values.nonzero()[1]), mask=pa.array(absent))


def describe(nodes: Nodes, bounds: np.ndarray, span: slice) -> pa.Table:
    """The table of a span of rows, from nodes that are in the store's order."""
    rows = np.arange(span.start, span.stop)
    parts = (np.searchsorted(bounds, rows, side="right") - 1).astype(np.int32)
    table = {"row": rows, "id": nodes.ids[span], "part": parts}
    if nodes.labels:
        table["label"] = _class_names(nodes.labels, span)
    for name, codes in zip(split_columns(list(nodes.splits)), nodes.splits.values()):
        table[name] = pa.array(_SPLIT_NAMES).take(np.ascontiguousarray(codes[span]))
    taken = own_columns(list(nodes.splits))
    for name, column in nodes.columns.items():
        while name in taken or name in table:
            name += "_"
        table[name] = column[span]
    return pa.table(table)


def other_columns(store: Store) -> dict[str, pa.ChunkedArray]:
    """The user's columns that training does not use, in row order."""
    files = [pq.ParquetFile(file) for name, file in store.files.items() if name.startswith(fmt.TABLE)]
    names = [name for name in files[0].schema_arrow.names if name not in own_columns(store.schemes)]
    table = pa.concat_tables(file.read(names) for file in files)
    return dict(zip(table.column_names, table.columns))


def write_parquet(path: Path, tables: Iterator[pa.Table], compression: str = "snappy") -> None:
    """One row group for each table, of which there is at least one."""
    first = next(tables)
    repetitive = [name for name in first.column_names if name.startswith(("part", "label", "split"))]
    with pq.ParquetWriter(path, first.schema, compression=compression, use_dictionary=repetitive) as writer:
        for table in chain([first], tables):
            writer.write_table(table)

"""The nodes as people read them: Parquet files of whole partitions, with the user's ids and class names."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from dglsamp.store.format import manifest as fmt
from dglsamp.store.graph import Labels, Nodes

ROWS_PER_FILE = 1 << 20
MOST_FILES = 256
_SPLIT_NAMES = [None, *fmt.SPLIT_CODES]


def file_spans(bounds: np.ndarray, rows_per_file: int = ROWS_PER_FILE) -> Iterator[tuple[str, slice]]:
    """Each file's name and rows. A file ends where a partition does."""
    count = int(bounds[-1])
    marks = np.arange(0, count, max(rows_per_file, -(-count // MOST_FILES)))
    cuts = np.unique(np.append(bounds[np.searchsorted(bounds, marks)], count)).tolist()
    for number, (start, stop) in enumerate(zip(cuts, cuts[1:] or cuts)):
        yield f"part-{number:05}.parquet", slice(start, stop)


def split_columns(schemes: list[str]) -> list[str]:
    return ["split", *(f"split_{scheme}" for scheme in schemes[1:])]


def own_columns(schemes: list[str]) -> list[str]:
    """The names that are never those of the user's other columns."""
    return [
        "row",
        "id",
        "part",
        "label",
        "unknown_labels",
        "features",
        "sparse_features",
        *split_columns(schemes),
    ]


def _label_column(labels: Labels, span: slice) -> pa.Array:
    values, absent = labels.values[span], ~labels.labelled[span]
    if labels.kind == "classes":
        return class_lists(labels.classes, values > 0, absent)
    column = pa.array(values, mask=absent)
    return column if labels.kind == "number" else pa.array(labels.classes).take(column)


def class_lists(classes: list, flags: np.ndarray, absent: np.ndarray) -> pa.Array:
    """For each row of `flags` [n, C], the list of its flagged classes, or null where it is `absent`."""
    offsets, names = pa.array(np.append(0, flags.sum(1).cumsum())), pa.array(classes).take(flags.nonzero()[1])
    return pa.LargeListArray.from_arrays(offsets, names, mask=pa.array(absent))


def describe(nodes: Nodes, bounds: np.ndarray, span: slice) -> pa.Table:
    """The table of a span of rows, from nodes that are in the store's order."""
    rows = np.arange(span.start, span.stop)
    parts = (np.searchsorted(bounds, rows, side="right") - 1).astype(np.int32)
    table = {"row": rows, "id": nodes.ids[span], "part": parts}
    if nodes.labels:
        table["label"] = _label_column(nodes.labels, span)
    for name, codes in zip(split_columns(list(nodes.splits)), nodes.splits.values()):
        table[name] = pa.array(_SPLIT_NAMES).take(np.ascontiguousarray(codes[span]))
    return pa.table(table | _renamed(nodes.columns, list(nodes.splits), span))


def _renamed(
    columns: dict[str, pa.ChunkedArray], schemes: list[str], span: slice
) -> dict[str, pa.ChunkedArray]:
    taken, table = own_columns(schemes), {}
    for name, column in columns.items():
        while name in taken or name in table:
            name += "_"
        table[name] = column[span]
    return table


def of_edges(columns: dict[str, pa.ChunkedArray]) -> pa.Table:
    """A relation's other columns, which are named as a node type's are."""
    return pa.table(_renamed(columns, [], slice(None)))


def other_names(content: pa.Buffer, schemes: list[str]) -> list[str]:
    import pyarrow.parquet as pq

    return [name for name in pq.ParquetFile(content).schema_arrow.names if name not in own_columns(schemes)]


def other_columns(contents: list[pa.Buffer], schemes: list[str]) -> dict[str, pa.ChunkedArray]:
    """The user's own columns of these Parquet files."""
    import pyarrow.parquet as pq

    names = other_names(contents[0], schemes)
    table = pa.concat_tables(pq.ParquetFile(content).read(names) for content in contents)
    return dict(zip(table.column_names, table.columns))


def by_given_name[T](columns: dict[str, T], schemes: list[str]) -> dict[str, T]:
    """Without the `_` that a taken name got, unless that leaves in doubt which column had the name."""
    taken = own_columns(schemes)
    return {
        name[:-1] if name[:-1] in taken and name[-1] == "_" and f"{name}_" not in columns else name: column
        for name, column in columns.items()
    }


def write_parquet(path: Path, tables: Iterator[pa.Table], compression: str = "snappy") -> None:
    """One row group for each table, of which there is at least one."""
    import pyarrow.parquet as pq

    first = next(tables)
    repetitive = [name for name in first.column_names if name.startswith(("part", "label", "split"))]
    with pq.ParquetWriter(path, first.schema, compression=compression, use_dictionary=repetitive) as writer:
        for table in chain([first], tables):
            writer.write_table(table)

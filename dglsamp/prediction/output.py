"""Predictions as a Parquet or CSV file."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from dglsamp.runtime.folders import writable_folder
from dglsamp.store.atomic import replacing

WRITERS = {".parquet": pa.parquet.ParquetWriter, ".csv": pa.csv.CSVWriter}
_FORMULA_START = r"^[=+\-@\t\r\n]"
_PLAIN_NAME = r"^([\pL\pM\pN_-]*|[+@-][\pL\pM\pN_.]*)$"  # -1-qtGY, @name and -1.5 call nothing


def embedding_columns(rows: np.ndarray) -> dict[str, np.ndarray]:
    return {f"embedding_{i}": column for i, column in enumerate(np.ascontiguousarray(rows.T))}


def beside(leading: pa.Table, columns: dict[str, Any]) -> pa.Table:
    """The columns that name each row, and then the answers."""
    return pa.Table.from_arrays([*leading.columns, *columns.values()], [*leading.column_names, *columns])


def write(tables: Iterator[pa.Table], path: Path) -> dict[str, int]:
    """Return the number of columns and, for CSV, of escaped cells."""
    writable_folder(path.parent)
    is_csv = path.suffix.lower() == ".csv"
    counts = {"escaped": 0} if is_csv else {}
    if is_csv:
        tables = (_for_csv(table, counts) for table in tables)
    first = next(tables)
    options = {} if is_csv else {"use_dictionary": ["prediction", "split"]}  # scores never repeat
    with replacing(path) as file, WRITERS[path.suffix.lower()](file, first.schema, **options) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
    return {"columns": first.num_columns} | counts


def _for_csv(table: pa.Table, counts: dict[str, int]) -> pa.Table:
    """A list of labels becomes JSON, and text that a spreadsheet would run as a formula gains a leading '.

    Headers need nothing: a class name stands behind `score_`.
    """
    for place, column in enumerate(table.columns):
        if pa.types.is_list(column.type):
            column = pa.array([json.dumps(labels, ensure_ascii=False) for labels in column.to_pylist()])
        elif pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            runs = pc.and_not(
                pc.match_substring_regex(column, _FORMULA_START),
                pc.match_substring_regex(column, _PLAIN_NAME),
            )
            counts["escaped"] += pc.sum(runs).as_py() or 0
            column = pc.if_else(runs, pc.utf8_replace_slice(column, 0, 0, "'"), column)
        table = table.set_column(place, table.column_names[place], column)
    return table

"""The kind and encoding of each column that is no id, label or split."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import names
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import Table
from dglsamp.store.ingest.schema import COUNTER, NONE, USED_KINDS, ColumnSchema, TableSchema

MOST_CATEGORIES = 64
MOST_CHOSEN_CATEGORIES = 4096


def offsets(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """What to subtract from columns with these ranges, where float32 would blur their differences."""
    with np.errstate(invalid="ignore"):
        size, spread = np.maximum(abs(low), abs(high)), high - low
        return np.where((spread > 0) & (size > spread * np.where(size > 2**24, 2**4, 2**14)), low, 0)


def decimal_mark(
    table: Table, name: str, schema: TableSchema, neighbours: list[str], column: cells.Cells | None = None
) -> str | None:
    """A column settles its own format. Where it cannot, as with 1.500, its file or its `neighbours` must."""
    column = column or table[name]
    told = (name in schema.columns and schema.columns[name].decimal) or None
    if told or len(column.decimal_marks) < 2:
        return told or column.decimal_marks or schema.decimal
    proven = {
        marks
        for other in neighbours
        if table[other].kind == "number" and len(marks := table[other].decimal_marks) == 1
    }
    if column.is_plain and (
        table.separator == "," or (table.separator != ";" and column.all_match(r".*\..*"))
    ):
        proven = {"."}
    if schema.decimal or len(proven) == 1:
        return schema.decimal or min(proven)
    example = column.column.filter(pc.match_substring_regex(column.column, "[.,]"))[0].as_py()
    raise DglsampError(
        f"{table.where}, column {name!r}: the mark in {example!r} could be a decimal one or separate thousands. "
        "Pass --decimal . or --decimal , to say which is the decimal mark."
    )


def is_category(column: cells.Cells, share: float = 0.5) -> bool:
    """Whether text has at least two values, and at most this share of its cells differ."""
    if column.kind not in ("text", "time"):
        return False
    given = cells.categories(column.column)
    return 1 < pc.count_distinct(given).as_py() <= share * (len(given) - given.null_count)


def _reason_to_leave_out(table: Table, name: str, labels: list[str]) -> str | None:
    """Ids, labels and splits under any name are no features, whether or not they are used as such."""
    column, words = table[name], set(names.words(name))
    if column.kind == "empty":
        return "empty"
    if table.has_header and names.is_id_like(name):
        return COUNTER if names.is_row_counter(name) else "named like an id"
    if (
        names.plain(name) in ("split", "splits")
        or cells.holds_splits(column)
        or (names.mask_of(name) and column.is_flag)
    ):
        return "a split"
    is_coordinate = name.lower() == "y" and table.find("x") is not None
    is_label = words & names.LABEL_WORDS or (names.plain(name) in names.LABEL and not is_coordinate)
    is_label = is_label or any(set() < set(names.words(label)) < words for label in labels if len(label) > 1)
    if (is_label and (column.kind != "number" or column.is_whole)) or names.plain(name) in map(
        names.plain, labels
    ):
        return "named like the label"
    low, high = column.range
    is_epoch = any(5e8 * unit < low and high < 2.2e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    if low >= 1e8 and not is_epoch and column.is_whole and len(column.distinct) == table.height:
        return "distinct long integers, like ids"
    return None


def _kind(table: Table, name: str, labels: list[str]) -> ColumnSchema:
    column = table[name]
    if why := _reason_to_leave_out(table, name, labels):
        return ColumnSchema("ignore", why=why)
    if (
        column.kind == "text"
        and is_category(column)
        and len(column.distinct) <= MOST_CATEGORIES + len(cells.NO_CATEGORY)
    ):
        return ColumnSchema("category" if len(_values(column)) <= MOST_CATEGORIES else "text")
    return (
        ColumnSchema("ignore", why=f"of type {column.column.type}")
        if column.kind == "other"
        else ColumnSchema(column.kind)
    )


def _values(column: cells.Cells) -> list[str]:
    return pc.unique(cells.categories(column.distinct)).drop_null().sort().to_pylist()


def _chosen_kind(table: Table, name: str) -> ColumnSchema:
    column = table[name]
    if column.kind not in USED_KINDS and not cells.is_text(column.column):
        raise DglsampError(f"{table.where}: {name!r} holds neither numbers nor categories. Leave it out.")
    return ColumnSchema(
        "category" if column.kind in ("text", "time") else column.kind.replace("empty", "number")
    )


def kinds(table: Table, schema: TableSchema, labels: list[str], like: dict[str, ColumnSchema] | None) -> None:
    """`labels` names the label columns of all tables. `like` holds the only columns to use, if it is given."""
    columns, roles = schema.columns, set(schema.roles())
    if schema.feature_columns not in (None, NONE):
        chosen = table.columns(schema.feature_columns, "--feature-columns")
        columns = {
            name: columns[name]
            if name in columns and columns[name].kind in USED_KINDS
            else _chosen_kind(table, name)
            for name in chosen
        }
    elif like is not None:
        columns = {found: replace(one) for name, one in like.items() if (found := table.find(name))} | columns
    for name in roles.intersection(name for name in columns if columns[name].kind in USED_KINDS):
        raise DglsampError(
            f"{table.where}: {name!r} is the id, the label or the split, so it cannot be a feature. Take it out "
            "of --feature-columns, or out of the schema's columns."
        )
    is_closed = schema.feature_columns is not None or like is not None
    for name in table.names:
        if name not in columns and name not in roles:
            columns[name] = (
                ColumnSchema("ignore", why="not asked for") if is_closed else _kind(table, name, labels)
            )
    schema.columns = {name: column for name, column in columns.items() if name not in roles}
    schema.feature_columns = None
    numbers = [name for name, column in schema.columns.items() if column.kind == "number"]
    for name, column in schema.columns.items():
        if column.kind == "number":
            column.decimal = decimal_mark(table, name, schema, numbers)
            if column.offset is None:
                column.offset = float(offsets(*np.array(table[name].extremes(column.decimal)))) or None
        elif column.kind == "category" and column.values is None:
            column.values = _values(table[name])
            if not 0 < len(column.values) <= MOST_CHOSEN_CATEGORIES:
                raise DglsampError(
                    f"{table.where}: {name!r} has {len(column.values):,} different values, and a category has 1 "
                    f"to {MOST_CHOSEN_CATEGORIES:,}. Take it out of --feature-columns."
                )

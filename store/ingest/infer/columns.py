"""The kind and encoding of each column that is no id, label or split."""

import numpy as np
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import names
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import Table
from dglsamp.store.ingest.schema import COUNTER, ColumnSchema, TableSchema

MOST_CATEGORIES = 64
MOST_CHOSEN_CATEGORIES = 4096
CHOSEN = "chosen"  # stands for the kind of a column that the user wants as a feature


def offsets(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """What to subtract from columns with these ranges, where float32 would blur their differences."""
    with np.errstate(invalid="ignore"):
        size, spread = np.maximum(abs(low), abs(high)), high - low
        return np.where((spread > 0) & (size > spread * np.where(size > 2**24, 2**4, 2**14)), low, 0)


def decimal_mark(
    table: Table, name: str, schema: TableSchema, column: cells.Cells | None = None
) -> str | None:
    """A column settles its own format. Where it cannot, as with 1.500, the rest of its file must agree on one."""
    column, told = column or table[name], schema.columns[name].decimal if name in schema.columns else None
    if told or len(column.decimal_marks) < 2 or schema.decimal:
        return told or (column.decimal_marks if len(column.decimal_marks) == 1 else schema.decimal)
    shown = {table[other].decimal_marks for other in schema.of_kind("number")} & {".", ","}
    is_fixed_point = table.separator != ";" and column.all_match(r".*\..*")  # so 950 would be 950.000
    if column.is_plain and (table.separator == "," or is_fixed_point):
        shown.add(".")
    if len(shown) == 1:
        return shown.pop()
    example = column.column.filter(pc.match_substring_regex(column.column, "[.,]"))[0].as_py()
    raise DglsampError(
        f"{table.where}, column {name!r}: the mark in {example!r} could be a decimal one or separate thousands. "
        "Pass --decimal . or --decimal , to say which is the decimal mark."
    )


def is_category(column: cells.Cells, share: float = 0.5) -> bool:
    """Whether text has at least two values, and at most this share of its cells differ."""
    if column.kind not in ("text", "time") or len(column.distinct) > share * len(column.column) + 20:
        return False
    given = column.categories
    return 1 < pc.count_distinct(given).as_py() <= share * (len(given) - given.null_count)


def is_coordinate(table: Table, name: str) -> bool:
    """Whether `y` goes with `x`, as opposed to being what `x` predicts."""
    if name.lower() != "y" or not table.find("x") or table[name].kind != "number":
        return False
    return bool(table.find("z")) or not table[name].is_whole or len(table[name].distinct) > 10


def could_be_split(table: Table, name: str) -> bool:
    column, words = table[name], set(names.words(name))
    if names.hints_at_split(name) and (
        column.is_flag or (column.kind == "text" and len(column.distinct) <= 2)
    ):
        return True
    return (bool(words & names.SPLIT) and (column.kind != "number" or column.is_whole)) or cells.holds_splits(
        column
    )


def _reason_to_leave_out(table: Table, name: str, labels: list[str]) -> str | None:
    """Ids, labels and splits under any name are no features, whether or not they are used as such."""
    column, words = table[name], set(names.words(name))
    if column.kind in ("empty", "other"):
        return "empty" if column.kind == "empty" else f"of type {column.column.type}"
    if table.has_header and names.is_id_like(name):
        return COUNTER if names.is_row_counter(name) else "named like an id"
    if could_be_split(table, name):
        return "like a split"
    echoes = "label" in words or any({*names.words(label)} < words for label in labels if len(label) > 1)
    echoes = echoes or (names.plain(name) in names.LABEL and not is_coordinate(table, name))
    if name.lower() in map(str.lower, labels) or (echoes and (column.kind != "number" or column.is_whole)):
        return "named like the label"
    if column.range[0] >= 1e8 and column.is_whole and not column.may_be_time:
        return "distinct long integers, like ids" if len(column.distinct) == table.height else None
    return None


def _kind(table: Table, name: str, labels: list[str]) -> ColumnSchema:
    column = table[name]
    if why := _reason_to_leave_out(table, name, labels):
        return ColumnSchema("ignore", why=why)
    is_few = column.kind == "text" and is_category(column)
    is_few = is_few and pc.count_distinct(column.categories).as_py() <= MOST_CATEGORIES
    return ColumnSchema("category" if is_few else column.kind)


def _encode(table: Table, name: str, schema: TableSchema) -> None:
    column, given = schema.columns[name], table[name]
    if column.kind == "number":
        column.decimal = decimal_mark(table, name, schema)
        if column.offset is None:
            column.offset = float(offsets(*np.array(given.extremes(column.decimal)))) or None
    elif (
        column.kind == "vector" and given.kind not in ("vector", "empty") and not cells.is_text(given.column)
    ):
        raise DglsampError(f"{table.where}: {name!r} holds no lists of numbers. Give it another kind.")
    elif column.kind == "category":
        column.values = column.values or pc.unique(given.categories).drop_null().sort().to_pylist()
        if not 0 < len(column.values) <= MOST_CHOSEN_CATEGORIES:
            raise DglsampError(
                f"{table.where}: {name!r} has {len(column.values):,} different values, and a category has 1 to "
                f"{MOST_CHOSEN_CATEGORIES:,}. Take it out of --feature-columns."
            )


def kinds(table: Table, schema: TableSchema, labels: list[str]) -> None:
    """`labels` names the label columns of all tables. With `feature_columns`, no further column is used."""
    unwanted, roles = schema.feature_columns is not None, set(schema.roles())
    for name in table.names:
        if name not in schema.columns and name not in roles:
            schema.columns[name] = (
                ColumnSchema("ignore", why="not asked for") if unwanted else _kind(table, name, labels)
            )
        elif name in schema.columns and schema.columns[name].kind == CHOSEN:
            if table[name].kind in ("other", "time") and not cells.is_text(table[name].column):
                raise DglsampError(
                    f"{table.where}: {name!r} holds neither numbers nor categories. Leave it out."
                )
            usual = {"text": "category", "time": "category", "empty": "number"}
            schema.columns[name].kind = usual.get(table[name].kind, table[name].kind)
    schema.feature_columns = None
    for name in schema.columns:
        _encode(table, name, schema)

"""The kind and encoding of each column that is no id, label or split."""

import numpy as np
import pyarrow.compute as pc

from dglsamp.store.ingest import names
from dglsamp.store.ingest.encoders import categories
from dglsamp.store.ingest.encoders.instants import are_times
from dglsamp.store.ingest.encoders.offsets import offsets
from dglsamp.store.ingest.infer.dates import is_date
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import COUNTER, ENCODED_KINDS, USED_KINDS, ColumnSchema, TableSchema
from dglsamp.store.ingest.times import Clock

CHOSEN = "chosen"  # stands for the kind of a column that is to be a feature


def decimal_mark(table: InputTable, name: str, schema: TableSchema, column: cells.Cells) -> str | None:
    """A column settles its own format. Where it cannot, as with 1.500, the rest of its file must agree on one."""
    told = schema.columns[name].decimal if name in schema.columns else None
    if told or len(column.decimal_marks) < 2 or schema.decimal:
        return told or (column.decimal_marks if len(column.decimal_marks) == 1 else schema.decimal)
    shown = {table[other].decimal_marks for other in schema.of_kind("number")} & {".", ","}
    is_fixed_point = schema.separator != ";" and column.all_match(r".*\..*")  # so 950 would be 950.000
    if column.plain and (schema.separator == "," or is_fixed_point):
        shown.add(".")
    if len(shown) == 1:
        return shown.pop()
    cell = column.column.filter(pc.match_substring_regex(column.column, "[.,]"))[0]
    raise table.fault(
        f"the mark in {cell}, in column {name!r}, could be a decimal one or separate thousands. Pass --decimal . "
        "or --decimal , to say which is the decimal mark."
    )


def category_count(column: cells.Cells, share: float) -> int:
    """The number of values of a text column, if it has several and at most this share of its cells differ."""
    if column.kind not in ("text", "time") or len(column.distinct) > share * len(column.column) + 20:
        return 0
    count = pc.count_distinct(column.categories).as_py()
    return count if 1 < count <= share * pc.count(column.categories).as_py() else 0


def is_named_label(table: InputTable, name: str) -> bool:
    """A `y` is a label unless it goes with `x`, as a coordinate."""
    if name.lower() != "y" or not table.find("x") or table[name].kind != "number":
        return names.plain(name) in names.LABEL
    return not table.find("z") and table[name].is_whole and len(table[name].distinct) <= 10


def holds_splits(column: cells.Cells) -> bool:
    """Whether a column's few values are all words such as `test`, or include `train` and another of them."""
    if column.kind != "text" or len(pc.unique(column.column[:64])) > 8 or len(column.distinct) > 8:
        return False
    values = {value.lower() for value in cells.text(column.distinct).drop_null().to_pylist()}
    found = {names.SPLIT_WORDS.get(value) for value in values if len(value) > 2} - {None}
    return {"train"} < found or (values <= names.SPLIT_WORDS.keys() and max(map(len, values)) > 3)


def could_be_split(table: InputTable, name: str) -> bool:
    """By its values, or by a name like `data_split` or `is_test`."""
    column, words = table[name], set(names.words(name))
    names_a_set = any(word == "eval" or (word in names.SPLIT_WORDS and len(word) > 2) for word in words)
    is_mask = names_a_set and (column.is_flag or (column.kind == "text" and len(column.distinct) <= 2))
    is_named = bool(words & names.SPLIT) and (column.kind != "number" or column.is_whole)
    return is_mask or is_named or holds_splits(column)


def _reason_to_leave_out(table: InputTable, name: str, labels: list[str]) -> str | None:
    """Ids, labels and splits under any name are no features, whether or not they are used as such."""
    column, words = table[name], set(names.words(name))
    if column.kind == "empty" or (column.kind == "number" and np.isnan(column.range[0])):
        return "empty"
    if column.kind == "other":
        return f"of type {column.column.type}"
    if table.has_header and names.is_id_like(name):
        return COUNTER if names.is_row_counter(name) else "named like an id"
    if could_be_split(table, name):
        return "like a split"
    echoes = any({*names.words(label)} < words for label in labels if len(label) > 1)
    echoes = echoes or "label" in words or is_named_label(table, name)
    if name.lower() in map(str.lower, labels) or (echoes and (column.kind != "number" or column.is_whole)):
        return "named like the label"
    is_long = column.plain and column.range[0] >= 1e8 and column.is_whole and not column.may_be_time
    are_ids = is_long and pc.count_distinct(column.categories) == pc.count(column.categories)
    return "distinct long integers, like ids" if are_ids else None


def _encode(
    table: InputTable, name: str, schema: TableSchema, is_asked_for: bool, clock: Clock | None
) -> None:
    column, given = schema.columns[name], table[name]
    is_typed = given.kind != "empty" and not cells.is_text(given.column)
    if column.kind in (CHOSEN, *ENCODED_KINDS) and given.kind == "other":
        raise table.fault(f"{name!r} holds neither numbers nor categories, times or text. Leave it out.")
    if column.kind == CHOSEN:
        column.kind = "number" if given.kind == "empty" else given.kind
        if clock and is_date(name, given, clock):
            column.kind = "time"
        elif column.kind in ENCODED_KINDS:
            column.kind = "time" if are_times(given.column) else categories.kind_of(table, name, schema.id)
    if column.kind == "number":
        numbers = given.numbers(mark := decimal_mark(table, name, schema, given))
        ends = given.range if numbers is given.plain else cells.extremes(numbers)
        offset = None if clock else float(offsets(*np.array(ends))) or None  # it would round by the future
        column.decimal, column.offset = mark, offset if column.offset is None else column.offset
    elif column.kind == "vector" and is_typed and given.kind != "vector":
        raise table.fault(f"{name!r} holds no lists of numbers. Give it another kind.")
    elif column.kind in ENCODED_KINDS and is_typed and given.kind == "vector":
        raise table.fault(f"{name!r} holds lists of numbers. Give it another kind.")
    elif column.kind == "category" and not column.values:
        schema.columns[name] = categories.fit(table, name, schema.id, is_asked_for)


def _empty_words(table: InputTable, name: str) -> bool:
    """Whether a column of numbers had words such as `DNF`, which are gaps from now on."""
    if table[name].kind != "number" or (word := table[name].first_word) is None:
        return False
    table.replace(name, table[name].without_words())
    table.work.note(
        f"{table.where}: words such as {word!r} among the numbers of {name!r} count as empty cells."
    )
    return True


def kinds(
    table: InputTable, schema: TableSchema, labels: list[str], clock: Clock | None, skips_words: bool
) -> list[str]:
    """Returns the columns whose kind was inferred. `labels` names the label columns of all tables.

    With `skips_words`, as among a database's many columns, words among inferred numbers are no reason to stop.
    A store with times has a `clock`, which has seen them all.
    """
    taken = {*schema.roles(), *schema.columns}
    inferred = [name for name in table.names if name not in taken]
    for name in inferred:
        why = _reason_to_leave_out(table, name, labels) if schema.feature_columns is None else "not asked for"
        schema.columns[name] = ColumnSchema("ignore" if why else CHOSEN, why=why)
    schema.feature_columns, unasked = None, set(inferred)
    for name in schema.of_kind(CHOSEN, *USED_KINDS):
        if schema.columns[name].skip_words or (skips_words and name in unasked):
            schema.columns[name].skip_words = _empty_words(table, name) or schema.columns[name].skip_words
        _encode(table, name, schema, name not in unasked, clock)
    return inferred

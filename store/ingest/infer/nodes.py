"""Which columns of a node table are its id, its label and its split."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import ids, names
from dglsamp.store.ingest.infer.columns import could_be_split, is_category, is_coordinate
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import Table
from dglsamp.store.ingest.schema import NONE, TableSchema

_LABEL_OPTIONS = "--label, or pass --label none"
_MANY_FLAGS = 8  # more are a bag of words, not candidates for the label


def _match(table: Table, name: str, named: pa.Array) -> float | None:
    """How well a column's values and `named` hold each other, up to 1; None if it cannot be the id."""
    column, is_usual = table[name], names.plain(name) in names.ID
    is_narrow = column.range[1] - column.range[0] + 1 < min(0.9 * table.height, len(named) or 2)
    is_narrow = is_narrow or (column.is_flag and table.height > 2)
    if not is_usual and (is_narrow or not (column.kind == "text" or column.is_whole)):
        return None
    with suppress(DglsampError):  # it has an empty cell, say
        values = ids.of_column(column)
        is_series = table.has_header and name[-1].isdigit() and not names.is_row_counter(name)  # f0, f1, ...
        if is_series and values.equals(ids.row_numbers(table.height)):
            return None  # it says no more than the order of the rows
        if is_usual and (ids.find(named, values) >= 0).all():
            return 1
        distinct = pc.unique(values)
        shared = int(np.count_nonzero(ids.find(distinct, named) >= 0))
        if is_usual or len(distinct) >= table.height * (0.25 if 0 < shared == len(named) else 0.9):
            return shared / max(min(len(distinct), len(named)), 1)
    return None


def _id(table: Table, free: list[str], role: str, named: pa.Array) -> str:
    """`named` holds the ids that the edges name. Rows stand for nodes only where no column could be the id."""
    usual = [name for name in free if names.plain(name) in names.ID]
    if len(table.names) == 1:
        return free[0] if usual or (free and role == "nodes") else NONE
    if len(usual) == 1 and _match(table, usual[0], named) in (1, None):
        return usual[0]
    free = [name for name in free if names.plain(name) not in names.LABEL]
    shares = {name: share for name in free if (share := _match(table, name, named)) is not None}
    rows_fit = ids.are_row_numbers(named, table.height)
    is_keyed = any(name in usual or (shares[name] == 1 and names.is_key(name)) for name in shares)
    for name in filter(names.is_row_counter, list(shares)):  # pandas' index may just count the rows
        if ids.of_column(table[name]).equals(ids.row_numbers(table.height)) and (is_keyed or not rows_fit):
            del shares[name]
    found = [name for name in shares if shares[name] == 1 or (name in usual and shares[name])]
    found = found or usual or [name for name in shares if shares[name] and not rows_fit]
    if len(found) == 1:
        return found[0]
    keys = [name for name in shares if table[name].kind == "text" or names.is_id_like(name)]
    if not found and len(keys) == 1 and role == "nodes" and table[keys[0]].kind == "text":
        return keys[0]  # the edges may hold the numbers of its rows
    if found := found or [name for name in shares if name in keys or shares[name] > 0.5]:
        raise table.ambiguous("the node id", found, "--id, or pass --id none to go by the order of the rows")
    return NONE


def _holds_names(table: Table, name: str) -> bool:
    """Whether most rows have a value of their own, in free text or under Gephi's `Id,Label`."""
    is_gephi = name == "Label" and "Id" in table.names
    is_long_text = table[name].kind == "text" and table.height > 30 and names.plain(name) not in names.LABEL
    return (is_gephi or is_long_text) and 3 * len(table[name].distinct) > 2 * table.height


def _label(table: Table, free: list[str], role: str) -> list[str] | str:
    def is_usual(name: str) -> bool:
        return names.plain(name) in names.LABEL and (role == "labels" or not is_coordinate(table, name))

    free = [
        name
        for name in free
        if (is_usual(name) or not names.is_id_like(name)) and not names.names_types(name)
    ]
    free = [name for name in free if table[name].kind != "empty" and not _holds_names(table, name)]
    usual = list(filter(is_usual, free))
    found = [name for name in usual if not table[name].is_constant]
    if role == "labels" and len(found) != 1 and all(table[name].is_flag for name in free):
        return free or NONE  # one column per class
    found = (
        [name for name in found if names.plain(name) == "label"]
        or found
        or (free if role == "labels" else [])
    )
    if not found and role == "nodes":
        flags = [name for name in free if table.has_header and not name[-1].isdigit() and table[name].is_flag]
        possible = {*flags} if len(flags) <= _MANY_FLAGS else set()
        possible.update(name for name in free if name not in usual and names.hints_at_label(name))
        found = [name for name in free if name in possible or is_category(table[name], 0.6)]
        if len(found) == 1 and names.plain(found[0]) not in names.LIKELY_LABEL:
            raise table.ambiguous("no column is named like a label, and the label", found, _LABEL_OPTIONS)
    if found[1:]:
        raise table.ambiguous("the label", found, _LABEL_OPTIONS)
    return found or usual[:1] or NONE


def _label_separator(table: Table, name: str) -> str | None:
    """The mark between several classes in one cell."""
    distinct = cells.categories(table[name].distinct).drop_null()
    values = set(distinct.to_pylist())
    if values and cells.all_match(distinct, r"\[.*\]|\(.*\)|\{.*\}"):
        return "," if any("," in value for value in values) else "' '" if "'" in max(values, key=len) else " "
    if table[name].kind == "number" and (table.separator != "," or table[name].decimal_marks != ","):
        return None
    for mark in "|;,":
        pieces = [piece.strip() for value in values if mark in value for piece in value.split(mark)]
        stands_alone = table[name].kind != "number" and values.intersection(pieces)
        if stands_alone or (mark == "|" and len(set(pieces)) < len(pieces)):
            return mark
        if pieces and (table[name].kind == "number" or 2 * len(set(pieces)) <= len(pieces)):
            raise DglsampError(
                f"{table.where}: the {mark!r} in the label column {name!r} may stand between several classes. "
                f"Pass --label-separator '{mark}' or --label-separator none."
            )
    return None


def _split(table: Table, free: list[str]) -> str | dict[str, str]:
    possible = [name for name in free if could_be_split(table, name)]
    found = [name for name in possible if names.plain(name) in names.SPLIT]
    found = found or [name for name in possible if cells.holds_splits(table[name])]
    masks = {split: name for name in possible if (split := names.mask_of(name))}
    are_masks = ("train" in masks and len(masks) > 1) or all("mask" in names.words(name) for name in possible)
    if len(found) == 1 or (not found and are_masks and len(masks) == len(possible)):
        return found[0] if found else masks or NONE
    raise table.ambiguous("the split", found or possible, "--split, or pass --split none for a random one")


def _assignment(table: Table, schema: TableSchema) -> None:
    """One partition per line, as METIS writes them, or a table of ids and partitions."""
    used = [name for name in table.names if table[name].kind != "empty"] or table.names
    parts = [schema.part] if schema.part else [name for name in used if names.plain(name) in names.PART]
    rest = [name for name in used if name not in (parts or used[-1:])]
    owners = [name for name in rest if names.plain(name) in names.ID or name == schema.id]
    owners = owners or [name for name in rest if not names.is_row_counter(name)] or rest
    if parts[1:] or owners[1:] or (len(used) > 2 and not parts):
        raise DglsampError(
            f"{table.where} must have one column of partitions, after an optional one of ids. Among more "
            "columns, call these two id and part."
        )
    schema.id, schema.part = schema.id or next(iter(owners), NONE), (parts or used)[-1]
    schema.label = schema.split = NONE


def long_form(table: Table, schema: TableSchema, named: pa.Array) -> list[str] | None:
    """The node, feature and value columns, if rows are of that form: so named, or with most nodes repeated."""
    keys = [name for name in table.names if names.plain(name) in names.FEATURE_KEY]
    order = sorted(table.names, key=lambda name: (names.plain(name) not in names.ID, name not in keys))
    order = order if keys and names.plain(order[0]) in names.ID else table.names
    if schema.form is None and len(order) in (2, 3) and not schema.columns:
        node, feature = table[order[0]], table[order[1]]
        if all(column.kind == "text" or column.is_whole for column in (node, feature)):
            pairs = len(
                pa.table([node.column, feature.column], ["a", "b"]).group_by(["a", "b"]).aggregate([])
            )
            is_keyed = names.is_id_like(order[0]) or (len(order) == 3 and pairs > 0.9 * table.height)
            is_keyed = is_keyed and 2 * int((ids.find(named, ids.of_column(node)) >= 0).sum()) > len(named)
            is_named = order[1] in keys and (len(order) == 3 or pairs > len(node.distinct))
            schema.form = "long" if is_named or (is_keyed and 2 * len(node.distinct) <= pairs) else None
    return order if schema.form == "long" else None


def node_columns(table: Table, schema: TableSchema, role: str, named: pa.Array) -> None:
    """Fills in the roles that `schema`, whose columns are the table's own names, leaves open."""

    def free() -> list[str]:
        taken = {*schema.roles(), *schema.columns}
        return [name for name in table.names if name not in taken]

    if role == "assignment":
        _assignment(table, schema)
    schema.id = schema.id or _id(table, free(), role, named)
    schema.split = schema.split or _split(table, free())
    if table.where.endswith(".content") and not table.has_header:  # LINQS's layout
        schema.label = schema.label or table.names[-1:]
    schema.label = schema.label or _label(table, free(), role)
    if len(set(schema.roles())) < len(schema.roles()):
        raise DglsampError(f"{table.where}: the id, the label and the split must be different columns.")
    if schema.label != NONE and not schema.label[1:] and cells.is_text(table[schema.label[0]].column):
        schema.label_separator = schema.label_separator or _label_separator(table, schema.label[0])

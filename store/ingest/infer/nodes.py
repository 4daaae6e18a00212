"""Which columns of a node table are its id, its label and its split."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import ids, names
from dglsamp.store.ingest.infer.columns import category_count, could_be_split, holds_splits, is_named_label
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import NONE, TableSchema

_MANY_FLAGS = 8  # more are a bag of words, not candidates for the label


def _match(table: InputTable, name: str, named: pa.Array) -> float | None:
    """How well a column's values and `named` hold each other, up to 1; None if it cannot be the id."""
    column, is_usual = table[name], names.plain(name) in names.ID
    is_narrow = column.range[1] - column.range[0] + 1 < min(0.9 * table.height, len(named) or 2)
    is_narrow = is_narrow or (column.is_flag and table.height > 2)
    if not is_usual and (not column.may_be_ids or (is_narrow and column.plain)):  # a range omits faulty cells
        return None
    with suppress(DglsampError):  # it has an empty cell, say
        values = ids.of_column(column)
        shared = int((ids.find(named, values) >= 0).sum())
        if is_usual and shared == len(named):
            return 1
        distinct = len(pc.unique(values))
        if is_usual or distinct >= table.height * (0.25 if 0 < shared == len(named) else 0.9):
            return shared / max(min(distinct, len(named)), 1)
    return None


def _id(table: InputTable, free: list[str], role: str, named: pa.Array) -> str:
    """`named` holds the ids that the edges name. Rows stand for nodes only where no column could be the id."""
    usual = names.among(free, names.ID)
    if len(table.names) == 1:
        return free[0] if usual or (free and role == "nodes") else NONE
    if len(usual) == 1 and _match(table, usual[0], named) in (1, None):
        return usual[0]
    free = [name for name in free if names.plain(name) not in names.LABEL]
    shares = {name: share for name in free if (share := _match(table, name, named)) is not None}
    rows_fit = ids.are_row_numbers(named, table.height)
    is_keyed = usual or any(shares[name] == 1 and names.is_key(name) for name in shares)
    for name in filter(names.is_row_counter, list(shares)):  # pandas' index may just count the rows
        if ids.of_column(table[name]).equals(ids.row_numbers(table.height)) and (is_keyed or not rows_fit):
            del shares[name]
    found = [name for name in shares if shares[name] == 1 or (name in usual and shares[name])]
    found = found or usual or [name for name in shares if shares[name] and not rows_fit]
    keys = [name for name in shares if table[name].kind == "text" or names.is_id_like(name)]
    if not found and len(keys) == 1 and role == "nodes" and table[keys[0]].kind == "text":
        return keys[0]  # the edges may hold the numbers of its rows
    if len(found) != 1 and (doubts := found or [n for n in shares if n in keys or shares[n] > 0.5]):
        raise table.ambiguous("the node id", doubts, "--id, or pass --id none to go by the order of the rows")
    return found[0] if found else NONE


def _could_be_label(table: InputTable, name: str) -> bool:
    """Not an id, a type, or names: most rows with a value of their own, in text or under Gephi's `Id,Label`."""
    column, is_usual = table[name], names.plain(name) in names.LABEL
    if column.kind == "empty" or names.names_types(name) or (names.is_id_like(name) and not is_usual):
        return False
    is_long_text = column.kind == "text" and table.height > 30 and not is_usual
    may_be_names = is_long_text or (name == "Label" and "Id" in table.names)
    return not may_be_names or 3 * len(column.distinct) <= 2 * table.height


def _label(table: InputTable, free: list[str], role: str) -> list[str] | str:
    free = [name for name in free if _could_be_label(table, name)]
    usual = [name for name in free if is_named_label(table, name) or (role, name.lower()) == ("labels", "y")]
    found = [name for name in usual if table[name].kind in ("vector", "other") or table[name].distinct[1:]]
    if role == "labels" and len(found) != 1 and all(table[name].is_flag for name in free):
        return free or NONE  # one column per class
    found = names.among(found, frozenset(["label"])) or found or (free if role == "labels" else [])
    is_certain = bool(found)
    if not found and role == "nodes":
        flags = [name for name in free if table.has_header and not name[-1].isdigit() and table[name].is_flag]
        likely, marks = names.among(free, names.LIKELY_LABEL), {"label", "labels", "class", "target"}
        hinted = [name for name in free if name not in usual and marks.intersection(names.words(name))]
        possible = {*likely, *hinted, *(flags if len(flags) <= _MANY_FLAGS else ())}
        found = [name for name in free if name in possible or category_count(table[name], 0.6)]
        is_certain = found == likely
    if found[1:] or (found and not is_certain):
        raise table.ambiguous("the label", found, "--label, or pass --label none")
    return found or usual[:1] or NONE


def label_separator(table: InputTable, name: str, schema: TableSchema) -> str | None:
    """The mark between several classes in one cell."""
    distinct, is_number = cells.categories(table[name].distinct).drop_null(), table[name].kind == "number"
    values = set(distinct.to_pylist())
    if values and cells.all_match(distinct, r"\[.*\]|\(.*\)|\{.*\}"):
        return "," if any("," in value for value in values) else "' '" if "'" in max(values, key=len) else " "
    for mark in "|;," if not is_number or schema.separator == table[name].decimal_marks == "," else "":
        pieces = [piece.strip() for value in values if mark in value for piece in value.split(mark)]
        stands_alone = not values.isdisjoint(pieces)
        if (stands_alone and not is_number) or (mark == "|" and len(set(pieces)) < len(pieces)):
            return mark
        if pieces and (is_number or 2 * len(set(pieces)) <= len(pieces)):
            raise table.fault(f"{name!r} may hold several classes. Pass --label-separator '{mark}', or none.")
    return None


def _split(table: InputTable, free: list[str]) -> str | dict[str, str]:
    possible = [name for name in free if could_be_split(table, name)]
    found = names.among(possible, names.SPLIT) or [name for name in possible if holds_splits(table[name])]
    masks = {split: name for name in possible if (split := names.mask_of(name))}
    are_masks = {"train"} < masks.keys() or all("mask" in names.words(name) for name in possible)
    if len(found) == 1 or (not found and are_masks and len(masks) == len(possible)):
        return found[0] if found else masks or NONE
    raise table.ambiguous("the split", found or possible, "--split, or pass --split none for a random one")


def _assignment(table: InputTable, schema: TableSchema) -> None:
    """One partition per line, as METIS writes them, or a table of ids and partitions."""
    used = [name for name in table.names if table[name].kind != "empty"] or table.names
    parts = [schema.part] if schema.part else names.among(used, names.PART) or used[1:] or used
    rest = [name for name in used if name not in parts]
    owners = [schema.id] if schema.id else names.among(rest, names.ID) or rest or [NONE]
    if parts[1:] or owners[1:]:
        raise table.fault("give one column of partitions, and any of ids. Among more, call them part and id.")
    schema.id, schema.part, schema.label, schema.split = owners[0], parts[0], NONE, NONE


def long_form(table: InputTable, schema: TableSchema, named: pa.Array) -> list[str] | None:
    """The node, feature and value columns, if rows are of that form."""
    usual = [*names.among(table.names, names.ID)[:1], *names.among(table.names, names.FEATURE_KEY)[:1]]
    order = list(dict.fromkeys([*usual, *table.names])) if usual[1:] else table.names
    is_open = schema.form is None and not schema.columns and len(order) in (2, 3)
    if is_open and (node := table[order[0]]).may_be_ids and table[order[1]].may_be_ids:
        repeats, is_named = table.height / len(node.distinct), names.plain(order[1]) in names.FEATURE_KEY
        is_keyed = False
        with suppress(DglsampError):  # it has an empty cell, say
            shared = int((ids.find(named, ids.of_column(node)) >= 0).sum())
            is_keyed = 2 * shared > len(named) and (len(order) == 3 or names.is_id_like(order[0]))
        if is_named and order[2:]:
            schema.form = "long"
        elif (is_named and repeats > 1) or (is_keyed and repeats >= 2):
            raise table.fault("its first column repeats the nodes. Pass --feature-form long, or rows.")
    return order if schema.form == "long" else None


def _own_id(table: InputTable, free: list[str], node_type: str, referring: list[str]) -> str | None:
    """The column called as the type's ids are, or else the only one called like an id whose values all differ."""
    distinct = [n for n in free if table[n].may_be_ids and len(table[n].distinct) == table.height]
    keys = [name for name in free if names.is_id_like(name) and not names.is_row_counter(name)]
    called = set(map(names.plain, referring))
    for found in (
        [name for name in free if names.plain(name) == "id"],
        [name for name in keys if names.refers_to(name, node_type)],
        [name for name in distinct if names.plain(name) in called],
        [] if referring else [name for name in keys if name in distinct],
    ):
        if len(found) == 1:
            return found[0]
    return None


def database_columns(
    table: InputTable,
    schema: TableSchema,
    node_type: str,
    referring: list[str],
    may_be_labelled: bool,
    has_labels: bool,
) -> None:
    """Among several tables, most have no label and no split, whatever their columns look like.

    `referring` names the columns that hold this type's ids. `has_labels` says that another file has its labels.
    """
    free = [name for name in table.names if name not in (*schema.roles(), *schema.columns)]
    if schema.id is None and table.has_header:
        schema.id = _own_id(table, free, node_type, referring) or (
            NONE if schema.keys and not referring else None
        )
    if schema.id is None and table.has_header and referring:  # a row may extend another's, and share its id
        shared = [name for name in schema.keys or () if len(table[name].distinct) == table.height]
        schema.id = next((name for name in shared if name in referring), None)
    if schema.label is None:
        found = [
            name for name in free if name.lower() in ("label", "labels") and _could_be_label(table, name)
        ]
        schema.label = found if may_be_labelled and len(found) == 1 else NONE
    if schema.split is None and schema.label == NONE and not has_labels:
        schema.split = NONE


def node_columns(table: InputTable, schema: TableSchema, role: str, named: pa.Array) -> None:
    """Fills in the roles that `schema`, whose columns are the table's own names, leaves open."""

    def free() -> list[str]:
        taken = {*schema.roles(), *schema.columns}
        return [name for name in table.names if name not in taken]

    if role == "assignment":
        _assignment(table, schema)
    schema.id = schema.id or _id(table, free(), role, named)
    schema.split = schema.split or _split(table, free())
    is_linqs = table.where.endswith(".content") and not table.has_header  # its label is the last column
    schema.label = schema.label or (table.names[-1:] if is_linqs else _label(table, free(), role))
    if len(set(schema.roles())) < len(schema.roles()):
        raise table.fault("the id, the label, the split, the time and the keys must be different columns.")
    if schema.label != NONE and not schema.label[1:] and cells.is_text(table[schema.label[0]].column):
        schema.label_separator = schema.label_separator or label_separator(table, schema.label[0], schema)

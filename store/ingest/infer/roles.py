"""Which columns of a node table are its id, its label and its split."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import ids, names
from dglsamp.store.ingest.infer.columns import is_category
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import Table
from dglsamp.store.ingest.schema import NONE, TableSchema

_MANY_CLASSES = 30


def _id_candidates(table: Table, free: list[str], named: pa.Array) -> dict[str, tuple[float, pa.Array]]:
    """The columns that could be the id, each with its values and the share of them, or of `named`, that match."""
    found = {}
    for name in free:
        column, is_usual = table[name], names.plain(name) in names.ID
        if not is_usual:
            too_narrow = column.range[1] - column.range[0] + 1 < min(table.height * 0.9, len(named) or 2) or (
                column.is_flag and table.height > 2
            )
            if (
                too_narrow
                or (table.has_header and names.is_numbered(name))
                or not (column.kind == "text" or column.is_whole)
            ):
                continue
        with suppress(DglsampError):  # it has an empty cell, say
            values = ids.of_column(column)
            distinct = pc.unique(values)
            shared = int(np.count_nonzero(ids.find(distinct, named) >= 0))
            if is_usual or len(distinct) >= table.height * (0.25 if 0 < shared == len(named) else 0.9):
                found[name] = shared / max(min(len(distinct), len(named)), 1), values
    return found


def find_id(table: Table, free: list[str], role: str, named: pa.Array) -> str:
    """`named` holds the ids that the edges name. Rows stand for nodes only where no column could be the id."""
    usual = [name for name in free if names.plain(name) in names.ID]
    if not usual and role != "nodes" and len(table.names) == 1:
        return NONE
    if len(usual) == 1 and (ids.find(named, ids.of_column(table[usual[0]])) >= 0).all():
        return usual[0]
    found = _id_candidates(table, free, named)
    rows = ids.row_numbers(table.height)
    counters = [name for name in found if names.is_row_counter(name) and ids.counts_rows(found[name][1])]
    share = {name: share for name, (share, _) in found.items() if name not in counters or not usual}
    rows_fit = bool((ids.find(named, rows) >= 0).all())
    matching = [name for name in share if share[name] == 1] or [
        name for name in share if share[name] > rows_fit / 2
    ]
    matching = [name for name in matching if name not in counters] or matching
    if role == "labels" and any(share.get(name) == 1 for name in usual):
        matching = [name for name in matching if name in usual]
    matching = [name for name in usual if share.get(name)] + matching
    if any(not found[name][1].equals(found[matching[0]][1]) for name in matching):
        raise table.ambiguous("the node id", list(dict.fromkeys(matching)), "--id")
    if matching and share[matching[0]] < 1 and rows_fit and not names.is_id_like(matching[0]):
        raise table.ambiguous("the node id", matching, "--id, or pass --id none if row i is the node i")
    if role == "labels" and not matching and len(free) == 2 and not table[free[0]].is_flag:
        matching = free[:1] * bool(np.mean(ids.find(ids.of_column(table[free[0]]), named) >= 0) > 0.5)
    unmatched = [
        name for name in found if table[name].kind == "text" or (names.is_id_like(name) and not rows_fit)
    ]
    is_roster = role == "nodes" and (len(table.names) == 1 or not len(named))
    return next(iter(matching + usual + unmatched * (role == "nodes") + [*found] * is_roster), NONE)


def holds_names(table: Table, name: str) -> bool:
    """Whether nearly every row has a text of its own, as under Gephi's `Id,Label`."""
    if table[name].kind != "text":
        return False
    count = len(table[name].distinct)
    if name == "Label" and "Id" in table.names and count == table.height:
        return True
    given = cells.categories(table[name].column)
    return count > _MANY_CLASSES and 2 * count > len(given) - given.null_count and not separator(given)


def is_coordinate(table: Table, name: str) -> bool:
    return name.lower() == "y" and table.find("x") is not None


def find_label(table: Table, free: list[str], role: str) -> list[str] | str:
    free = [name for name in free if table[name].kind != "empty" and not names.names_types(name)]
    free = [name for name in free if names.plain(name) in names.LABEL or not names.is_id_like(name)]
    usual = [name for name in free if names.plain(name) in names.LABEL and not holds_names(table, name)]
    if len(usual) > 1 or (
        role != "labels" and not all(table[name].kind == "text" or table[name].is_whole for name in usual)
    ):
        usual = [name for name in usual if not is_coordinate(table, name)]
    varied = [
        name for name in usual if table[name].kind in ("vector", "other") or len(table[name].distinct) > 1
    ]
    series = [name for name in free if names.LABEL_WORDS.intersection(names.words(name)[:1])]
    if role == "labels" and not varied[:1] * (len(varied) == 1) and all(table[name].is_flag for name in free):
        return free or NONE
    if len(series) > 1 and not usual and all(table[name].is_flag for name in series):
        return series
    found = [name for name in varied if names.plain(name) == "label"] or varied
    if not found and role == "labels":
        found = [name for name in free if name in usual or not holds_names(table, name)] or free
    if len(found) > 1:
        raise table.ambiguous("the label", found, "--label, or pass --label none")
    if found or role == "features":
        return found or usual[:1] or NONE
    flags = [
        name for name in free if table.has_header and not names.is_numbered(name) and table[name].is_flag
    ]
    possible = [
        name for name in free if name in flags[: 9 * (len(flags) < 9)] or is_category(table[name], 0.6)
    ]
    likely = [name for name in free if names.plain(name) in names.LIKELY_LABEL]
    if len(likely) == 1 and set(possible) <= set(likely) and not holds_names(table, likely[0]):
        return likely
    if possible := [*dict.fromkeys(likely + possible)]:
        raise table.ambiguous(
            "no column has a label's usual name, and the label", possible, "--label, or pass --label none"
        )
    return usual[:1] or NONE


def separator(column: cells.Column) -> str | None:
    """The mark between several classes in one cell: one whose pieces also stand alone, or recur."""
    distinct = set(pc.unique(column).drop_null().to_pylist())
    if distinct and all(value.startswith("[") and value.endswith("]") for value in distinct):
        return ","
    if cells.all_match(pa.array(distinct, pa.string()), cells.NUMBER):
        return None
    for mark in "|;,":
        pieces = [piece.strip() for value in distinct if mark in value for piece in value.split(mark)]
        alone = sum(piece in distinct for piece in pieces)
        if pieces and (3 * alone >= len(pieces) or 2 * len(set(pieces)) <= len(pieces)):
            return mark
    return None


def find_split(table: Table, free: list[str]) -> str | dict[str, str]:
    found = [
        name for name in free if names.plain(name) in ("split", "splits") or cells.holds_splits(table[name])
    ]
    found = [name for name in found if names.plain(name) in names.SPLIT] or found
    flags = [name for name in free if names.mask_of(name) and table[name].is_flag]
    masks = {names.mask_of(name) or "": name for name in flags}
    if found[1:] or (not found and len(masks) < len(flags)):
        raise table.ambiguous("the split", found or flags, "--split")
    is_certain = ("train" in masks and len(masks) > 1) or all("mask" in names.words(name) for name in flags)
    if not found and not is_certain:
        raise table.ambiguous("the split", flags, "--split, or pass --split none for a random one")
    return found[0] if found else masks or NONE


def told_columns(table: Table, schema: TableSchema) -> None:
    """Turn what the user said into the table's own names."""
    for name in table.repeated_names:
        raise DglsampError(f"{table.where} has two columns called {name!r}. Rename or remove one.")
    for key, option in (("id", "--id"), ("part", "--assignment")):
        if getattr(schema, key) not in (None, NONE):
            setattr(schema, key, table.column(getattr(schema, key), option))
    if schema.label not in (None, NONE):
        schema.label = table.columns(schema.label, "--label")
    if isinstance(schema.split, dict):
        if not set(schema.split) <= {"train", "val", "test"}:
            raise DglsampError(f"{table.where}: a split's masks are named train, val and test.")
        schema.split = {split: table.column(key, "--split") for split, key in schema.split.items()}
    elif schema.split not in (None, NONE):
        columns = table.columns(schema.split, "--split")
        masks = {names.mask_of(name): name for name in columns if table[name].is_flag}
        if columns[1:] and (None in masks or len(masks) < len(columns)):
            raise DglsampError(
                f"{table.where}: --split takes one column, or masks named like is_val and is_test."
            )
        schema.split = masks if masks and None not in masks else columns[0]
    schema.columns = {table.column(key, "the schema"): column for key, column in schema.columns.items()}


def of_assignment(table: Table, schema: TableSchema) -> None:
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
    schema.label = schema.split = schema.feature_columns = NONE


def is_long_form(table: Table, named: pa.Array) -> bool:
    """Rows of node, feature and value, or of node and feature: so named, or with most nodes repeated."""
    if len(table.names) not in (2, 3) or not table.height:
        return False
    node, feature = table.names[:2]
    if not all(table[name].kind == "text" or table[name].is_whole for name in (node, feature)):
        return False
    pairs = len(
        pa.table([table[node].column, table[feature].column], ["a", "b"]).group_by(["a", "b"]).aggregate([])
    )
    repeats = 2 * len(table[node].distinct) <= pairs
    if names.plain(feature) in names.FEATURE_KEY and (repeats or len(table.names) == 3):
        return True
    is_keyed = names.is_id_like(node) or (len(table.names) == 3 and pairs > 0.9 * table.height)
    return repeats and is_keyed and bool(np.mean(ids.find(named, ids.of_column(table[node])) >= 0) > 0.5)


def roles(table: Table, schema: TableSchema, role: str, named: pa.Array) -> None:
    """`role` is "nodes", "features" or "labels"."""
    chosen = (
        []
        if schema.feature_columns in (None, NONE)
        else table.columns(schema.feature_columns, "--feature-columns")
    )

    def free() -> list[str]:
        used = [name for name, column in schema.columns.items() if column.kind != "ignore"]
        taken = {*schema.roles(), *chosen, *used}
        return [name for name in table.names if name not in taken]

    if schema.id is None:
        surely = [name for name in chosen if names.plain(name) in names.ID]
        schema.id = find_id(table, surely + free(), role, named)
    schema.split = (
        find_split(table, [name for name in free() if name not in schema.columns])
        if schema.split is None
        else schema.split
    )
    if schema.label is None and table.where.endswith(".content") and not table.has_header:
        schema.label = table.names[-1:]  # LINQS's layout
    if schema.label is None:
        schema.label = find_label(table, [name for name in free() if name not in schema.columns], role)
    if len(set(schema.roles())) < len(schema.roles()):
        raise DglsampError(f"{table.where}: the id, the label and the split must be different columns.")
    if (
        schema.label != NONE
        and not schema.label[1:]
        and cells.is_text(column := table[schema.label[0]].column)
    ):
        schema.label_separator = schema.label_separator or separator(cells.categories(column))

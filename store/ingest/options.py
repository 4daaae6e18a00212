"""Lays the user's options over a schema. `told` holds those that apply to whichever table suits them."""

from dataclasses import replace
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import names
from dglsamp.store.ingest.infer.columns import CHOSEN
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import NONE, TEXT_KEYS, USED_KINDS, ColumnSchema, Schema, TableSchema

# Each column option's flag, and the tables in which its column is looked for, in order.
_HOMES = {
    "label": ("--label", "labels", "nodes", "features"),
    "split": ("--split", "nodes", "labels", "features"),
    "feature_columns": ("--feature-columns", "features", "nodes"),
    "part": ("--assignment", "nodes", "labels", "features"),
}


def _with_file(table: TableSchema, file: Any) -> TableSchema:
    """Another file keeps a table's columns, but may be written in another way."""
    columns = {name: replace(column, decimal=None) for name, column in table.columns.items()}
    return replace(table, file=file, columns=columns, **dict.fromkeys(TEXT_KEYS))


def give_files(schema: Schema, edges: list[Any], files: dict[str, Any], told: TableSchema) -> None:
    first = next(iter(schema.edges), TableSchema())
    schema.edges = [_with_file(first, file) for file in edges] or schema.edges
    if told.label is not None or "labels" in files:  # what the schema says of another label no longer holds
        schema.label_kind = schema.classes = schema.unlabelled = None
        for role, table in schema.nodes.items():
            table.label, table.label_separator = None if role == "labels" else table.label and NONE, None
    schema.nodes |= {role: _with_file(schema.nodes.get(role, TableSchema()), files[role]) for role in files}


def give_formats(schema: Schema, told: TableSchema) -> None:
    """Every table gets the options that say how it is written, and an edge table its columns."""
    own = {"edges": ("src", "dst", "weight"), "features": ("label_separator", "form")}
    for role, table in schema.tables():
        keys = (*TEXT_KEYS, *own.get(role, ["label_separator"]))
        vars(table).update({key: getattr(told, key) for key in keys if getattr(told, key) is not None})
        for column in table.columns.values() if told.decimal else ():
            column.decimal = None


def give_columns(schema: Schema, told: TableSchema, tables: dict[str, InputTable]) -> None:
    """Give each column option to the first table that has the column, or else to the first that could."""
    for option, (flag, *usual_homes) in _HOMES.items():
        key, homes = getattr(told, option), [role for role in usual_homes if role in tables]
        if key not in (None, NONE) and not homes:
            raise DglsampError(f"{flag} names a column of a node table. Pass one with --nodes.")
        holders = (role for role in homes if all(map(tables[role].find, tables[role].find_all(key))))
        home = None if key in (None, NONE) else next(holders, homes[0])
        for role in homes if key is not None else ():
            setattr(schema.nodes[role], option, key if role == home else NONE)
            if option == "feature_columns" and role != home:
                schema.nodes[role].columns = {}
    own = [role for role in tables if role != "assignment"]
    by_name = [role for role in own if told.id in told.mentioned() and tables[role].find(told.id)]
    for role in own if told.id == NONE else () if told.id is None else by_name or own[:1]:
        schema.nodes[role].id = told.id


def resolve(table: InputTable, schema: TableSchema, told: TableSchema) -> None:
    """Turn what the user said into the table's own names. An option takes its column from the features."""
    for name in table.repeated_names:
        raise table.fault(f"it has two columns called {name!r}. Rename or remove one.")
    said = [key for key, columns in schema.uses().items() if columns == told.uses().get(key)]
    for key, option in (("id", "--id"), ("part", "--assignment")):
        if key in schema.uses():
            setattr(schema, key, table.column(getattr(schema, key), option))
    if "label" in schema.uses():
        schema.label = table.columns(schema.label, "--label")
    if isinstance(schema.split, dict):
        schema.split = {split: table.column(key, "--split") for split, key in schema.split.items()}
    elif "split" in schema.uses():
        columns = table.columns(schema.split, "--split")
        masks = {split: name for name in columns if (split := names.mask_of(name)) and table[name].is_flag}
        if columns[1:] and len(masks) < len(columns):
            raise table.fault("--split takes one column, or masks named like is_val and is_test.")
        schema.split = masks or columns[0]
    claimed = [name for key in said for name in schema.uses()[key]]
    known = {table.column(key, "the schema"): column for key, column in schema.columns.items()}
    schema.columns = {name: column for name, column in known.items() if name not in claimed}
    if schema.feature_columns not in (None, NONE):
        used = {name: column for name, column in schema.columns.items() if column.kind in USED_KINDS}
        chosen = table.columns(schema.feature_columns, "--feature-columns")
        schema.columns = {name: used.get(name, ColumnSchema(CHOSEN)) for name in chosen}
    for name in [*schema.roles(), *(names.among(table.names, names.ID) if schema.id is None else ())]:
        if name in schema.columns and schema.columns.pop(name).kind in (*USED_KINDS, CHOSEN):
            raise table.fault(f"{name!r} is the id, the label or the split, so it cannot be a feature.")

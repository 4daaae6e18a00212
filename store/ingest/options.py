"""Lays the user's options over a schema. `told` holds those that apply to whichever table suits them."""

from dataclasses import replace
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import names
from dglsamp.store.ingest.infer.columns import CHOSEN
from dglsamp.store.ingest.readers.table import Table
from dglsamp.store.ingest.schema import NONE, TEXT_KEYS, USED_KINDS, ColumnSchema, Schema, TableSchema

# The tables in which each column option is looked for, in order.
_HOMES = {
    "label": ("labels", "nodes", "features"),
    "split": ("nodes", "labels", "features"),
    "feature_columns": ("features", "nodes"),
    "part": ("nodes", "labels", "features"),
}


def _with_file(table: TableSchema | None, file: Any) -> TableSchema:
    """Another file keeps a table's columns, but may be written in another way."""
    table = table or TableSchema()
    columns = {name: replace(column, decimal=None) for name, column in table.columns.items()}
    return replace(table, file=file, columns=columns, **dict.fromkeys(TEXT_KEYS))


def give_files(schema: Schema, edges: list[Any], files: dict[str, Any], told: TableSchema) -> None:
    if edges:
        schema.edges = [_with_file(next(iter(schema.edges), None), file) for file in edges]
    if told.label is not None or "labels" in files:  # what the schema says of another label no longer holds
        schema.label_kind = schema.classes = schema.unlabelled = None
        for role, table in schema.nodes.items():
            table.label, table.label_separator = None if role == "labels" else table.label and NONE, None
    schema.nodes |= {role: _with_file(schema.nodes.get(role), file) for role, file in files.items()}


def give_formats(schema: Schema, told: TableSchema) -> None:
    """Every table gets the options that say how it is written, and an edge table its columns."""
    for role, table in schema.tables():
        keys = [*TEXT_KEYS, *(("src", "dst", "weight") if role == "edges" else ("label_separator",))]
        keys += ["form"] if role == "features" else []
        vars(table).update({key: getattr(told, key) for key in keys if getattr(told, key) is not None})
        for column in table.columns.values() if told.decimal else ():
            column.decimal = None


def give_columns(schema: Schema, told: TableSchema, tables: dict[str, Table]) -> None:
    """Give each column option to the first table that has the column, or else to the first that could."""
    for option, usual_homes in _HOMES.items():
        key, homes = getattr(told, option), [role for role in usual_homes if role in tables]
        if key not in (None, NONE) and not homes:
            flag = "assignment" if option == "part" else option.replace("_", "-")
            raise DglsampError(
                f"--{flag} names a column, and there is no table of nodes. Pass one with --nodes."
            )
        holders = (role for role in homes if all(map(tables[role].find, tables[role].find_all(key))))
        home = None if key in (None, NONE) else next(holders, homes[0])
        for role in homes if key is not None else ():
            table = schema.nodes[role]
            setattr(table, option, key if role == home else NONE)
            if option == "feature_columns" and role != home:
                table.columns = {}
            for name in tables[role].find_all(key) if option != "feature_columns" and role == home else ():
                table.columns.pop(tables[role].find(name) or "", None)
    own = [role for role in tables if role != "assignment"]
    by_name = [
        role
        for role in own
        if told.id == NONE or (told.id in told.mentioned() and tables[role].find(told.id))
    ]
    for role in (by_name or own[:1]) if told.id is not None else ():
        schema.nodes[role].id = told.id
        schema.nodes[role].columns.pop(tables[role].find(told.id) or "", None)


def resolve(table: Table, schema: TableSchema) -> None:
    """Turn what the user said into the table's own names."""
    for name in table.repeated_names:
        raise DglsampError(f"{table.where} has two columns called {name!r}. Rename or remove one.")
    for key, option in (("id", "--id"), ("part", "--assignment")):
        if getattr(schema, key) not in (None, NONE):
            setattr(schema, key, table.column(getattr(schema, key), option))
    if schema.label not in (None, NONE):
        schema.label = table.columns(schema.label, "--label")
    if isinstance(schema.split, dict):
        schema.split = {split: table.column(key, "--split") for split, key in schema.split.items()}
    elif schema.split not in (None, NONE):
        columns = table.columns(schema.split, "--split")
        masks = {names.mask_of(name): name for name in columns if table[name].is_flag}
        schema.split = masks if len(masks) == len(columns) and None not in masks else columns[0]
        if columns[1:] and schema.split is not masks:
            raise DglsampError(
                f"{table.where}: --split takes one column, or masks named like is_val and is_test."
            )
    schema.columns = {table.column(key, "the schema"): column for key, column in schema.columns.items()}
    if schema.feature_columns not in (None, NONE):
        used = {name: column for name, column in schema.columns.items() if column.kind in USED_KINDS}
        chosen = table.columns(schema.feature_columns, "--feature-columns")
        schema.columns = {name: used.get(name, ColumnSchema(CHOSEN)) for name in chosen}
    taken = [
        *schema.roles(),
        *(name for name in table.names if schema.id is None and names.plain(name) in names.ID),
    ]
    for name in schema.columns.keys() & taken:
        if schema.columns.pop(name).kind in (*USED_KINDS, CHOSEN):
            raise DglsampError(
                f"{table.where}: {name!r} is the id, the label or the split, so it cannot be a feature. Take it "
                "out of --feature-columns, or out of the schema's columns."
            )

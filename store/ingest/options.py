"""Lays the user's options over a schema. `told` holds those that apply to whichever table suits them."""

from dataclasses import replace
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import EDGE, NODE
from dglsamp.store.ingest import names
from dglsamp.store.ingest.infer.columns import CHOSEN
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import (
    NONE,
    TEXT_KEYS,
    USED_KINDS,
    ColumnSchema,
    EdgeSchema,
    NodeSchema,
    Schema,
    TableSchema,
)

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
    return replace(table, file=file, columns=columns, file_split=None, **dict.fromkeys(TEXT_KEYS))


def give_files(schema: Schema, edges: list[Any], files: dict[str, Any], told: TableSchema) -> None:
    if edges and len(schema.edge_types) > 1 or files and len(schema.node_types) > 1:
        option = "edges" if edges and len(schema.edge_types) > 1 else next(iter(files))
        raise DglsampError(
            f"--{option} does not say which of several types it is for. Name its file in a schema."
        )
    if edges:
        first = next(iter(schema.edges), TableSchema())
        schema.edges = [_with_file(first, file) for file in edges]
    if told.label is not None or "labels" in files:  # what the schema says of another label no longer holds
        for own in schema.node_types.values():
            own.label_kind = own.classes = own.unlabelled = None
            for role, table in own.tables.items():
                table.label, table.label_separator = None if role == "labels" else table.label and NONE, None
    schema.nodes.update(
        {role: _with_file(schema.nodes.get(role, TableSchema()), files[role]) for role in files}
    )


def give_types(schema: Schema, source: str | None, target: str | None) -> None:
    """The types of the ends of the only edge type."""
    if source is None and target is None:
        return
    if source is None or target is None or len(schema.edge_types) > 1:
        raise DglsampError("--src-type and --dst-type go together, and are for a graph with one edge type.")
    one = schema.edge_types.setdefault(next(iter(schema.edge_types), EDGE), EdgeSchema())
    one.src_type, one.dst_type = source, target
    if list(schema.node_types) == [NODE]:
        if source != target and schema.nodes:
            raise DglsampError(
                f"A node file could be for {source} or for {target}. Write a schema with --draft, leaving those "
                "files out, and add each under its type."
            )
        schema.node_types = {source: schema.node_types[NODE]} | (
            {} if source == target else {target: NodeSchema()}
        )


def give_formats(schema: Schema, told: TableSchema) -> None:
    """Every table gets the options that say how it is written, and an edge table its columns."""
    own = {"edges": ("src", "dst", "weight"), "features": ("label_separator", "form")}
    for role, table in schema.tables():
        if told.weight is not None:  # the entry said how the weights were written, and asked for no feature
            table.columns.pop(table.weight, None)
        table.time = NONE if told.time == NONE and table.time is not None else table.time
        keys = (*TEXT_KEYS, *own.get(role, ["label_separator"]))
        vars(table).update({key: getattr(told, key) for key in keys if getattr(told, key) is not None})
        for column in table.columns.values() if told.decimal else ():
            column.decimal = None


def give_time(table: InputTable, schema: TableSchema, told: TableSchema) -> None:
    """--time is for every table that has the column."""
    if "time" in told.uses() and table.find(told.time):
        schema.time = told.time


def take_time_order(schema: TableSchema) -> None:
    """A table's own time may be listed among its columns, for the sake of its order."""
    if schema.time in schema.columns and schema.columns[schema.time].kind in ("time", "ignore"):
        schema.time_order = schema.columns.pop(schema.time).order or schema.time_order


def share_columns(
    schema: Schema, told: TableSchema, tables: dict[str, dict[str, InputTable]]
) -> dict[str, TableSchema]:
    """Each node type's options. Among several types, one that names a column is for those that have it."""
    shares = {name: replace(told) for name in tables}
    for name in (name for name in tables if "nodes" in tables[name]) if told.time in told.mentioned() else ():
        give_time(tables[name]["nodes"], schema.node_types[name].tables["nodes"], told)
    if "time" in told.uses() and not any(
        one.time == told.time or (role == "edges" and one.time not in (None, NONE))
        for role, one in schema.tables()
    ):
        raise DglsampError(f"No table has the column {told.time!r} for --time.")
    for option in (*_HOMES, "id") if len(tables) > 1 else ():
        if (key := getattr(told, option)) not in (None, NONE):
            lacking = [
                name
                for name, own in tables.items()
                if not any(all(map(table.find, table.find_all(key))) for table in own.values())
            ]
            if len(lacking) == len(tables):
                raise DglsampError(
                    f"No node table has the column {key!r} for {_HOMES.get(option, ['--id'])[0]}."
                )
            for name in lacking:
                setattr(shares[name], option, None)
    return shares


def give_columns(schema: NodeSchema, told: TableSchema, tables: dict[str, InputTable]) -> None:
    """Give each column option to the first table that has the column, or else to the first that could."""
    for option, (flag, *usual_homes) in _HOMES.items():
        key, homes = getattr(told, option), [role for role in usual_homes if role in tables]
        if key not in (None, NONE) and not homes:
            other = " For links, use --edge-split." if option == "split" else ""
            raise DglsampError(f"{flag} names a column of a node table. Pass one with --nodes.{other}")
        holders = (role for role in homes if all(map(tables[role].find, tables[role].find_all(key))))
        home = None if key in (None, NONE) else next(holders, homes[0])
        for role in homes if key is not None else ():
            setattr(schema.tables[role], option, key if role == home else NONE)
            if option == "feature_columns" and role != home:
                schema.tables[role].columns = {}
    own = [role for role in tables if role != "assignment"]
    by_name = [role for role in own if told.id in told.mentioned() and tables[role].find(told.id)]
    for role in own if told.id == NONE else () if told.id is None else by_name or own[:1]:
        schema.tables[role].id = told.id


def resolve(table: InputTable, schema: TableSchema, told: TableSchema) -> None:
    """Turn what the user said into the table's own names. An option takes its column from the features."""
    table.refuse_repeated_names()
    said = [key for key, columns in schema.uses().items() if columns == told.uses().get(key)]
    for key, option in (("id", "--id"), ("part", "--assignment"), ("time", "its time")):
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
    take_time_order(schema)
    if schema.feature_columns not in (None, NONE):
        used = {name: column for name, column in schema.columns.items() if column.kind in USED_KINDS}
        chosen = table.columns(schema.feature_columns, "--feature-columns")
        schema.columns = {name: used.get(name, ColumnSchema(CHOSEN)) for name in chosen}
    for name in [*schema.roles(), *(names.among(table.names, names.ID) if schema.id is None else ())]:
        if name in schema.columns and schema.columns.pop(name).kind in (*USED_KINDS, CHOSEN):
            raise table.fault(
                f"{name!r} is the id, a key, the label, the split or the time, so it cannot be a feature."
            )

"""A schema as plain lists and dictionaries, and as YAML. docs/schema.md is the specification."""

import os
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import NODE
from dglsamp.store.ingest.encoders.instants import ORDERS
from dglsamp.store.ingest.names import SPLIT_WORDS
from dglsamp.store.ingest.schema import (
    NODE_FILES,
    TEXT_KEYS,
    USED_KINDS,
    ColumnSchema,
    EdgeSchema,
    NodeSchema,
    Schema,
    TableSchema,
)

_CHOICES = {
    "kind": (*USED_KINDS, "ignore"),
    **dict.fromkeys(("order", "date_order", "time_order"), ORDERS),
    "time_scale": ("dates", "numbers"),
    "decimal": (".", ","),
    "form": ("rows", "long", "vectors", "indices"),
    "edge_form": ("adjlist", "ids", "positions"),
    "label_kind": ("class", "classes", "number"),
    "missing_nodes": ("error", "drop", "add"),
    "without": ("label", "split", "features", "weight", "edge_split"),
}
_TYPES: dict[str, Any] = {
    **dict.fromkeys(
        ("header", "quotes", "comments", "directed", "float16", "same_ids", "text_ids", "flag", "skip_words"),
        bool,
    ),
    **dict.fromkeys(("values", "classes", "unlabelled", "without"), list),
    **dict.fromkeys(("offset", "fill", "fill_missing"), int | float),
    **dict.fromkeys(("file", "source", "encoding", "separator", "label_separator", "text_model"), str),
    **dict.fromkeys(
        ("id", "src", "dst", "weight", "part", "time", "is_link", "src_type", "dst_type"), str | int
    ),
    **dict.fromkeys(("label", "feature_columns"), str | int | list),
    **{"split": str | int | list | dict, "columns": dict, "keys": dict, "parts": int, "seed": int},
}
_LABEL_KEYS = ("label_kind", "classes", "unlabelled")
_EDGE_KEYS = ("file", *TEXT_KEYS, "src", "dst", "weight", "time", "time_order", "split", "is_link", "columns")
_EDGE_TYPE_KEYS = ("src_type", "dst_type", "directed")
_OF_EDGES = ("src", "dst", "weight", "file_split", "edge_split", "is_link")
_NODE_KEYS = tuple(one.name for one in fields(TableSchema) if one.name not in _OF_EDGES)
_SEPARATORS = {"tab": "\t", r"\t": "\t", "space": " "}


def checked(values: dict[str, Any], where: str) -> dict[str, Any]:
    """The values that are given. Those with a few possible values must have one of them."""
    values = {key: value for key, value in values.items() if value is not None}
    for key in _CHOICES.keys() & values:
        for value in values[key] if key == "without" else [values[key]]:
            if value not in _CHOICES[key]:
                raise DglsampError(f"{where}{key} is one of {', '.join(_CHOICES[key])}, not {value!r}.")
    if "separator" in values:
        mark = values["separator"] = _SEPARATORS.get(values["separator"], values["separator"])
        if len(mark.encode()) != 1 or mark in '"\r\n':
            raise DglsampError(f"{where}separator is one plain character, tab or space, not {mark!r}.")
    return values


def _settings(record: Any, blank: Any) -> dict[str, Any]:
    """The fields of a dataclass that differ from those of `blank`, without its paths and tables."""
    given = {key: value for key, value in vars(record).items() if key not in ("file", "source", "tables")}
    return {key: value for key, value in given.items() if value != getattr(blank, key)}


def to_plain(schema: Schema, folder: Path | None = None) -> dict[str, Any]:
    """Paths are relative to `folder`, or else absolute. Data in memory has none."""

    def located(key: str, path: Any) -> dict[str, str]:
        if not isinstance(path, Path):
            return {}
        path = path.parent.resolve() / path.name
        return {key: os.path.relpath(path, folder.resolve()) if folder else str(path)}

    def table(one: TableSchema) -> dict[str, Any]:
        entry = located("file", one.file) | _settings(one, TableSchema())
        if len(one.uses().get("label", [])) == 1:
            entry["label"] = one.uses()["label"][0]
        if one.file_split:
            entry["split"] = entry.pop("file_split")
        if one.columns:
            columns = {name: _settings(column, ColumnSchema("")) for name, column in one.columns.items()}
            entry["columns"] = {
                name: keys if len(keys) > 1 else keys["kind"] for name, keys in columns.items()
            }
        return entry

    def node_type(one: NodeSchema) -> dict[str, Any]:
        files = {role: table(own) for role, own in one.tables.items()}
        return files.pop("nodes", {}) | files | _settings(one, NodeSchema())

    def edge_type(one: EdgeSchema) -> Any:
        entries = [table(own) | _settings(one, EdgeSchema()) for own in one.tables]
        return entries if entries[1:] else entries[0]

    nodes = {name: node_type(one) for name, one in schema.node_types.items()}
    edges = {name: edge_type(one) for name, one in schema.edge_types.items() if one.tables}
    types = {"nodes": {} if nodes == {NODE: {}} else nodes, "edges": edges}
    rest = _settings(schema, Schema(node_types=schema.node_types, edge_types=schema.edge_types))
    return located("source", schema.source) | {key: one for key, one in types.items() if one} | rest


def _entry(entry: Any, known: Any, where: str) -> dict[str, Any]:
    """A mapping that has only the `known` keys, each with a value of its type."""
    if not isinstance(entry, dict):
        raise DglsampError(f"{where} must be a mapping of keys to values, not {entry!r}.")
    for key, value in entry.items():
        if key not in known:
            raise DglsampError(f"{where} has the unknown key {key!r}. The keys are {', '.join(known)}.")
        if value is not None and not isinstance(value, _TYPES.get(key, object)):
            raise DglsampError(f"{where}: {key} cannot be {value!r}.")
    return checked(entry, f"{where}: ")


def _text(value: Any, where: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise DglsampError(f"{where}: YAML does not read {value!r} as text. Put it in quotes.")
    return str(value)


def _column(entry: Any, where: str) -> ColumnSchema:
    entry = _entry({"kind": entry} if isinstance(entry, str) else entry, vars(ColumnSchema("")), where)
    if "kind" not in entry:
        raise DglsampError(f"{where} needs a kind: {', '.join(_CHOICES['kind'])}.")
    if not abs(entry.get("fill", 0)) < 3e38:
        raise DglsampError(f"{where}: fill must be a finite float32.")
    values = list(dict.fromkeys(_text(value, where) for value in entry.get("values", [])))
    return ColumnSchema(**entry | {"values": values or None})


def _table(entry: Any, known: tuple[str, ...], folder: Path, where: str) -> TableSchema:
    table = TableSchema(**_entry({"file": entry} if isinstance(entry, str) else entry, known, where))
    table.file = table.file and folder / Path(table.file).expanduser()
    if isinstance(table.split, dict):
        _entry(table.split, ("train", "val", "test"), f"{where}, split")
    for column, name in (table.keys or {}).items():
        if not isinstance(name, str):
            raise DglsampError(f"{where}: the key {column!r} must name a node type, not {name!r}.")
    table.columns = {
        _text(name, where): _column(one, f"{where}, column {name!r}") for name, one in table.columns.items()
    }
    return table


def located_model(name: Any, folder: Path) -> str | None:
    """A text model's folder as an absolute path, or else its name on the hub."""
    path = folder / Path(name or "").expanduser()
    return name and str(path.resolve() if path.is_dir() else name)


def _types(types: Any, forms: Any, where: str) -> dict[str, Any]:
    if not isinstance(types, dict) or not all(isinstance(one, forms | None) for one in types.values()):
        raise DglsampError(
            f"{where} must name a type and then its table, as in `paper: {{file: papers.csv}}`."
        )
    return {_text(name, where): one or {} for name, one in types.items()}


def _node_type(entry: dict[str, Any], folder: Path, where: str) -> NodeSchema:
    entry = dict(entry)
    one = NodeSchema(**_entry({key: entry.pop(key, None) for key in _LABEL_KEYS}, _LABEL_KEYS, where))
    one.unlabelled = one.unlabelled and [_text(value, where) for value in one.unlabelled]
    files = {role: entry.pop(role) for role in NODE_FILES[1:] if role in entry}
    if entry:
        one.tables["nodes"] = _table(entry, _NODE_KEYS, folder, where)
    known = tuple(key for key in _NODE_KEYS if key not in ("keys", "time", "time_order"))
    one.tables |= {role: _table(files[role], known, folder, f"{where}, {role}") for role in files}
    return one


def _edge_type(entries: Any, folder: Path, where: str) -> EdgeSchema:
    tables, shared = [], dict[str, Any]()
    for entry in filter(None, entries if isinstance(entries, list) else [entries]):
        entry = dict(entry) if isinstance(entry, dict) else {"file": entry}
        own = _entry({key: entry.pop(key, None) for key in _EDGE_TYPE_KEYS}, _EDGE_TYPE_KEYS, where)
        for key, value in own.items():
            value = value if key == "directed" else str(value)
            if shared.setdefault(key, value) != value:
                raise DglsampError(f"{where}: its tables differ in {key}. Give each an edge type of its own.")
        for path in entry["file"] if isinstance(entry.get("file"), list) else [entry.get("file")]:
            tables.append(_table(entry | {"file": path}, (*_EDGE_KEYS, *_EDGE_TYPE_KEYS), folder, where))
    for table in tables:
        if isinstance(table.split, list | dict):
            raise DglsampError(f"{where}: split is one column, or else train, val or test for a whole file.")
        if table.split in SPLIT_WORDS:
            table.split, table.file_split = None, SPLIT_WORDS[table.split]
    return EdgeSchema(tables, **shared)


def from_plain(plain: Any, folder: Path, where: str) -> Schema:
    settings = [key for key in vars(Schema()) if not key.endswith("_types")]
    top = _entry(plain, ["nodes", "edges", *settings], where)
    nodes = _types(top.pop("nodes", {}), dict, f"{where}, nodes")
    edges = _types(top.pop("edges", {}), dict | list, f"{where}, edges")
    schema = Schema(**top)
    schema.source = schema.source and folder / Path(schema.source).expanduser()
    schema.text_model = located_model(schema.text_model, folder)
    edge_types = {name: _edge_type(one, folder, f"{where}, edges, {name}") for name, one in edges.items()}
    node_types = {name: _node_type(one, folder, f"{where}, nodes, {name}") for name, one in nodes.items()}
    ends = (end for one in edge_types.values() for end in (one.src_type, one.dst_type) if end)
    schema.node_types = node_types or {end: NodeSchema() for end in ends} or schema.node_types
    schema.edge_types = edge_types if edge_types or schema.has_keys else schema.edge_types
    return schema


def load(path: Path) -> Schema:
    import yaml

    class Loader(yaml.SafeLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            keys = [key.value for key, _ in node.value if isinstance(key.value, str)]
            if len(set(keys)) < len(keys):  # YAML would keep the last alone
                raise DglsampError(f"{path} has the key {max(keys, key=keys.count)!r} twice. Keep one.")
            return super().construct_mapping(node, deep)

    def integer(loader: Loader, node: Any) -> Any:  # YAML would read the code 02134 as octal
        return int(node.value) if re.fullmatch(r"0|-?[1-9]\d*", node.value) else node.value

    Loader.add_constructor("tag:yaml.org,2002:int", integer)
    if not path.is_file():
        raise DglsampError(f"{path} does not exist. Check the path.")
    try:
        return from_plain(yaml.load(path.read_bytes(), Loader), path.parent, str(path))
    except yaml.YAMLError as error:
        raise DglsampError(f"{path} is not valid YAML: {error}") from error


def dump(schema: Schema, folder: Path) -> str:
    import yaml

    return yaml.safe_dump(to_plain(schema, folder), sort_keys=False, allow_unicode=True, width=110)

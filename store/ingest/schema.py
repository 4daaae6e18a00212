"""The schema: plain data that says what every table and column is. None means "infer it"."""

import os
from dataclasses import MISSING, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from dglsamp.store.errors import DglsampError

NONE = "none"  # there is no such column
NODE_FILES = ("nodes", "features", "labels", "assignment")
COUNTER = "a row counter"
USED_KINDS = ("number", "vector", "category")
_CHOICES = {
    "kind": (*USED_KINDS, "text", "time", "ignore"),
    "decimal": (".", ","),
    "form": ("rows", "long", "vectors", "indices", "adjlist", "ids", "positions"),
    "label_kind": ("class", "number"),
    "missing_nodes": ("error", "drop", "add"),
}
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("header", "quotes", "comments", "directed", "float16", "same_ids", "text_ids"), bool),
    **dict.fromkeys(("values", "classes", "unlabelled", "without"), list),
    **dict.fromkeys(("offset", "fill_missing"), int | float),
    **dict.fromkeys(("encoding", "separator", "label_separator"), str),
    **dict.fromkeys(("id", "src", "dst", "weight", "part"), str | int),
    **dict.fromkeys(("parts", "seed"), int),
}
_LABEL_KEYS = ("label_kind", "classes", "unlabelled")


@dataclass
class ColumnSchema:
    kind: str
    decimal: str | None = None  # a number's decimal mark
    offset: float | None = None  # subtracted from a number
    values: list[str] | None = None  # a category's
    why: str | None = None  # it is left out


@dataclass
class TableSchema:
    """One file. A column is a name, a position or NONE; inference leaves only names and NONE."""

    file: Any = None  # a Path, or data in memory
    form: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    quotes: bool | None = None
    comments: bool | None = None
    decimal: str | None = None
    src: Any = None
    dst: Any = None
    weight: Any = None
    id: Any = None
    label: Any = None
    label_separator: str | None = None
    split: Any = None  # a column, or a mask column for each of train, val and test
    part: Any = None
    feature_columns: Any = None
    columns: dict[str, ColumnSchema] = field(default_factory=dict)

    def uses(self) -> dict[str, list[Any]]:
        """The columns that have each role."""
        keys = {key: getattr(self, key) for key in ("src", "dst", "weight", "id", "label", "split", "part")}
        keys = {key: list(one.values()) if isinstance(one, dict) else one for key, one in keys.items()}
        return {
            key: one if isinstance(one, list) else [one]
            for key, one in keys.items()
            if one not in (None, NONE)
        }

    def roles(self) -> list[Any]:
        return [name for columns in self.uses().values() for name in columns]

    def mentioned(self) -> set[str]:
        """The column names that it mentions: a first row that holds one is a header."""
        return {
            name
            for name in (*self.roles(), *self.columns)
            if isinstance(name, str) and not name.lstrip("-").isdigit()
        }

    def of_kind(self, kind: str) -> list[str]:
        return [name for name, column in self.columns.items() if column.kind == kind]

    def left_out(self) -> list[str]:
        return [
            name for name, one in self.columns.items() if one.kind not in USED_KINDS and one.why != COUNTER
        ]


@dataclass
class Schema:
    source: Any = None  # a known layout, which then stands for the edges and the node table
    form: str | None = None  # of the source's edges
    without: list[str] = field(default_factory=list)  # the source's label, split, features or weight
    edges: list[TableSchema] = field(default_factory=list)
    nodes: dict[str, TableSchema] = field(default_factory=dict)  # by their names in NODE_FILES
    label_kind: str | None = None
    classes: list[Any] | None = None
    unlabelled: list[Any] | None = None  # the values that mean no label
    directed: bool = False
    missing_nodes: str = "error"
    fill_missing: float | None = None
    float16: bool = False
    same_ids: bool = False
    text_ids: bool = False
    parts: int | None = None
    seed: int = 0

    def update(self, **options: Any) -> None:
        check_choices(options, "--")
        vars(self).update({key: value for key, value in options.items() if value is not None})

    def provide(self, role: str, table: TableSchema) -> None:
        """A source's own table, unless the user gave one. What the schema says of a table without a file stays."""
        known = next(iter(self.edges), None) if role == "edges" else self.nodes.get(role)
        if known is None:
            self.edges += [table] * (role == "edges")
            self.nodes |= {} if role == "edges" else {role: table}
        elif known.file is None:
            vars(known).update({key: one for key, one in vars(table).items() if getattr(known, key) is None})

    def apply(self, told: TableSchema) -> None:
        """Give every table the options that say how text is written, and the edge tables theirs."""
        keys = ("encoding", "separator", "header", "quotes", "comments", "decimal")
        for role, table in (*(("edges", one) for one in self.edges), *self.nodes.items()):
            own = {"edges": ("src", "dst", "weight"), "features": ("form", "label_separator")}.get(
                role, ("label_separator",)
            )
            vars(table).update(
                {key: getattr(told, key) for key in keys + own if getattr(told, key) is not None}
            )


def typed_graph(where: Any, remedy: str = "") -> DglsampError:
    return DglsampError(
        f"{where} has several node or edge types, and a store holds one of each. Ingest one type, or give "
        f"every node an id of its own{remedy or ' and pass plain tables'}."
    )


def check_choices(values: dict[str, Any], where: str) -> None:
    for key, value in values.items():
        if key == "separator" and value is not None and (len(value.encode()) != 1 or value in '"\r\n'):
            raise DglsampError(f"{where}separator is one plain character, not {value!r}.")
        if key in _CHOICES and value not in (None, *_CHOICES[key]):
            name = key.replace("_", "-") if where == "--" else key
            raise DglsampError(f"{where}{name} is one of {', '.join(_CHOICES[key])}, not {value!r}.")


def _settings(record: Any) -> dict[str, Any]:
    """A dataclass's fields that differ from their defaults."""
    defaults = {
        f.name: f.default if f.default_factory is MISSING else f.default_factory() for f in fields(record)
    }
    given = {key: value for key, value in vars(record).items() if key not in ("file", "source")}
    return {key: value for key, value in given.items() if value is not None and value != defaults[key]}


def to_plain(schema: Schema, folder: Path | None = None) -> dict[str, Any]:
    """Paths are relative to `folder`, or else absolute. Data in memory has none."""

    def located(key: str, path: Any) -> dict[str, str]:
        if not isinstance(path, Path):
            return {}
        return {
            key: os.path.relpath(path.parent.resolve() / path.name, folder)
            if folder
            else str(path.absolute())
        }

    def table(one: TableSchema) -> dict[str, Any]:
        columns = {name: _settings(column) for name, column in one.columns.items()}
        columns = {name: entry if len(entry) > 1 else entry["kind"] for name, entry in columns.items()}
        label = {"label": one.label[0]} if isinstance(one.label, list) and len(one.label) == 1 else {}
        return located("file", one.file) | _settings(one) | label | ({"columns": columns} if columns else {})

    rest = _settings(replace(schema, edges=[], nodes={}))
    files = {role: table(one) for role, one in schema.nodes.items()}
    node = files.pop("nodes", {}) | files | {key: rest.pop(key) for key in _LABEL_KEYS if key in rest}
    edges = [table(one) for one in schema.edges]
    plain = located("source", schema.source) | ({"nodes": {"node": node}} if node else {})
    return plain | ({"edges": {"edge": edges if edges[1:] else edges[0]}} if edges else {}) | rest


def _record(kind: Any, entry: Any, where: str) -> Any:
    if not isinstance(entry, dict):
        raise DglsampError(f"{where} must be a mapping of keys to values, not {entry!r}.")
    known = [f.name for f in fields(kind)]
    for key, value in entry.items():
        if key in ("keys", "time"):
            raise DglsampError(
                f"{where}: `{key}` is not supported: a store holds one node type, and no times."
            )
        if key not in known:
            raise DglsampError(f"{where} has the unknown key {key!r}. The keys are {', '.join(known)}.")
        if value is not None and not isinstance(value, _TYPES.get(key, object)):
            raise DglsampError(f"{where}: {key} cannot be {value!r}.")
    check_choices(entry, f"{where}: ")
    return kind(**{key: value for key, value in entry.items() if value is not None})


def _text(value: Any, where: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise DglsampError(f"{where}: YAML does not read {value!r} as text. Put it in quotes.")
    return str(value)


def _table(entry: Any, folder: Path, where: str) -> TableSchema:
    entry = {"file": entry} if isinstance(entry, str) else entry
    table = _record(TableSchema, entry, where)
    table.file = table.file and folder / Path(_text(table.file, where)).expanduser()
    if not isinstance(given := table.columns, dict):
        raise DglsampError(f"{where}: columns must map each name to its kind, such as {{age: number}}.")
    table.columns = {}
    for name, column in given.items():
        column = {"kind": column} if isinstance(column, str) else column
        if not isinstance(column, dict) or "kind" not in column:
            raise DglsampError(f"{where}: the column {name!r} needs a kind: {', '.join(_CHOICES['kind'])}.")
        column = table.columns[_text(name, where)] = _record(
            ColumnSchema, column, f"{where}, column {name!r}"
        )
        column.values = column.values and list(dict.fromkeys(_text(value, where) for value in column.values))
    return table


def _only_type(types: Any, where: str) -> Any:
    if not isinstance(types, dict) or not all(isinstance(one, dict | list) for one in types.values()):
        raise DglsampError(
            f"{where} must name a type and then its table, as in `paper: {{file: papers.csv}}`."
        )
    if len(types) > 1:
        raise typed_graph(where)
    return next(iter(types.values()), {})


def from_plain(plain: Any, folder: Path, where: str) -> Schema:
    if not isinstance(plain, dict):
        raise DglsampError(f"{where} must be a mapping with the keys nodes and edges. --draft writes one.")
    node, edges = (_only_type(plain.get(key) or {}, f"{where}, {key}") for key in ("nodes", "edges"))
    if not isinstance(node, dict):
        raise DglsampError(f"{where}: a node type has one table, with others under features and labels.")
    schema = _record(Schema, plain | {key: node.pop(key) for key in _LABEL_KEYS if key in node}, where)
    schema.source = schema.source and folder / Path(_text(schema.source, where)).expanduser()
    files = {role: node.pop(role) for role in NODE_FILES[1:] if node.get(role)}
    files = ({"nodes": node} if node else {}) | files
    schema.nodes = {role: _table(entry, folder, f"{where}, {role}") for role, entry in files.items()}
    schema.edges = []
    for entry in edges if isinstance(edges, list) else [edges] * bool(edges):
        entry = dict(entry) if isinstance(entry, dict) else {"file": entry}
        if (
            len(
                {entry.pop(key) for key in ("src_type", "dst_type") if key in entry}
                | {*plain.get("nodes", ())}
            )
            > 1
        ):
            raise typed_graph(where)
        paths = entry["file"] if isinstance(entry.get("file"), list) else [entry.get("file")]
        schema.edges += [_table(entry | {"file": path}, folder, f"{where}, edges") for path in paths]
    return schema


def load(path: Path) -> Schema:
    import yaml

    try:
        return from_plain(yaml.safe_load(path.read_bytes()), path.parent, str(path))
    except yaml.YAMLError as error:
        raise DglsampError(f"{path} is not valid YAML: {error}") from error


def dump(schema: Schema, folder: Path) -> str:
    import yaml

    plain = to_plain(schema, folder.resolve())
    return yaml.safe_dump(plain, sort_keys=False, allow_unicode=True, default_flow_style=False, width=110)

"""`--like`: an earlier store's or run's columns, classes and encoding, for tomorrow's tables."""

import json
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import Description
from dglsamp.store.format.manifest import REVERSE, format_1_encoding, is_store
from dglsamp.store.graph import EDGE, NODE, SourceGraph
from dglsamp.store.ingest.readers.cells import NO_CATEGORY
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import (
    ENCODED_KINDS,
    NONE,
    ColumnSchema,
    EdgeSchema,
    NodeSchema,
    Schema,
    TableSchema,
    named_or_only,
)
from dglsamp.store.ingest.schema_file import from_plain
from dglsamp.store.reader import Store

_RUN_SETTINGS = "settings.json"


@dataclass
class LikeType:
    """An earlier node type, or an earlier relation."""

    encoding: list[Description]
    schema: NodeSchema  # without tables for format 1, which kept none
    date_names: list[str] = field(default_factory=list)
    weighted: bool = False

    def suggest_nodes(self, table: InputTable, schema: TableSchema, role: str) -> None:
        """What the user left open, where the table has those columns. It may lack labels."""
        earlier = self.schema.tables.get(role)
        for other in filter(None, [earlier, *self.schema.tables.values()]):
            schema.borrow(
                other, table.find if table.has_header == (other.header is not False) else lambda _: None
            )
        if not self.schema.label_kind or (self.schema.tables and role != "labels"):
            schema.label = NONE if schema.label is None else schema.label
        self.suggest_columns(table, schema, role)

    def suggest_columns(self, table: InputTable, schema: TableSchema, role: str) -> None:
        earlier = self.schema.tables.get(role)
        if schema.feature_columns is None:
            is_positional = earlier is not None and earlier.header is False and not table.has_header
            known = {name: one for name, one in self.named_columns(table).items() if table.find(name)}
            for name, one in earlier.columns.items() if earlier else ():
                if name in known:
                    known[name].skip_words = one.skip_words
            if earlier and is_positional:  # before there were encoders, a time or a text gave no feature
                known |= {name: one for name, one in earlier.columns.items() if one.kind not in ENCODED_KINDS}
            if known or all(block.keys() & {"names", "column", "encoder"} for block in self.encoding):
                schema.columns = {
                    name: replace(one, decimal=None) for name, one in known.items()
                } | schema.columns
                schema.feature_columns = NONE

    def named_columns(self, table: InputTable) -> dict[str, ColumnSchema]:
        """The columns that the features and dates are made from. `table` tells what a name like `a=b` is."""
        found = {name: ColumnSchema("time") for name in self.date_names}
        for block in self.encoding:
            if encoder := block.get("encoder"):
                if "column" in encoder:
                    found[encoder["column"]] = ColumnSchema("time" if encoder["kind"] == "time" else "text")
                continue
            if block["kind"] == "category":
                found[block["column"]] = ColumnSchema("category", values=block["categories"])
            for name, offset in zip(block.get("names") or (), block.get("offsets") or [0.0] * block["width"]):
                column = next(
                    (one for one in table.names if "=" in name and name.startswith(f"{one}=")), None
                )
                if table.find(name):
                    found[name] = ColumnSchema("number", offset=offset)
                elif column:  # format 1 kept a category as columns named `city=Oslo`
                    category = found.setdefault(column, ColumnSchema("category"))
                    category.values = [*(category.values or []), name[len(column) + 1 :]]
                else:
                    found[re.sub(r"\[\d+\]$", "", name)] = ColumnSchema("vector")
        return found


def _node_type(kept: dict[str, Any], schema: NodeSchema) -> LikeType:
    schema.classes = kept["classes"] or schema.classes
    if schema.classes:
        schema.label_kind = "classes" if kept["multilabel"] else "class"
        usual = {*NO_CATEGORY, "-1"}.difference(map(str, schema.classes))
        schema.unlabelled = sorted(usual.union(map(str, schema.unlabelled or [])))
    elif schema.label_kind:
        schema.unlabelled = [*NO_CATEGORY, *(schema.unlabelled or [])]
    return LikeType(kept["encoding"], schema, kept.get("date_names", []))


def _fill(record: Any, earlier: Any, *keys: str) -> None:
    """What `record` leaves at its default is as in `earlier`."""
    for key in keys:
        if getattr(record, key) is getattr(type(record), key):
            setattr(record, key, getattr(earlier, key))


@dataclass
class Like:
    schema: Schema
    node_types: dict[str, LikeType]
    relations: dict[str, LikeType]

    @staticmethod
    def of(source: Any) -> "Like":
        """From a store, open or not, or from a run's folder."""
        path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
        if path is None or is_store(path):
            kept = (Store(path) if path else getattr(source, "store", source)).description()
        else:
            try:
                kept = json.loads((path / _RUN_SETTINGS).read_bytes())["store"]
            except (OSError, ValueError, KeyError, TypeError) as error:
                raise DglsampError(f"--like takes a store or a run, and {path} is neither.") from error
        return Like.described(kept, str(path))

    @staticmethod
    def described(kept: dict[str, Any], where: str) -> "Like":
        """From `Store.description`, or a run's copy of it."""
        if "encoding" not in kept and "node_types" not in kept:  # a run of format 1
            kept = kept | {"encoding": format_1_encoding(kept)}
        schema = from_plain(kept.get("schema") or {}, Path(), where)
        types = kept.get("node_types", [{"name": NODE}])
        relations = kept.get("relations", [{"name": EDGE, "encoding": [], "weighted": kept["weighted"]}])
        if not types[1:]:
            types = [
                types[0] | {key: kept[key] for key in ("encoding", "classes", "multilabel") if key in kept}
            ]
        if not relations[1:]:
            schema.directed = kept["directed"]
        schema.time_scale = kept.get("time_scale")
        return Like(
            schema,
            {one["name"]: _node_type(one, schema.node_type(one["name"])) for one in types},
            {
                one["name"]: LikeType(
                    one["encoding"], schema.edge_type(one["name"]).as_rows(), [], one["weighted"]
                )
                for one in relations
            },
        )

    def node_type(self, name: str) -> LikeType:
        if found := named_or_only(self.node_types, name):
            return found
        raise DglsampError(f"--like has no node type {name!r}. It has: {', '.join(self.node_types)}.")

    def relation(self, name: str) -> LikeType:
        if found := named_or_only(self.relations, name):
            return found
        raise DglsampError(f"--like has no relation {name!r}. It has: {', '.join(self.relations)}.")

    def apply(self, schema: Schema) -> None:
        """The settings that need no look at a table."""
        _fill(schema, self.schema, "directed", "missing_nodes", "fill_missing", "float16", "time_scale")
        _fill(schema, self.schema, "same_ids", "text_ids", "text_model")
        if schema.node_types == {NODE: NodeSchema()} and len(self.node_types) > 1:
            schema.node_types = {name: NodeSchema() for name in self.node_types}
        for name, own in schema.node_types.items():
            earlier = self.node_type(name).schema
            _fill(own, earlier, "label_kind", "classes", "unlabelled")
            for role in own.tables.keys() & earlier.tables:
                _fill(own.tables[role], earlier.tables[role], "form", "time", "keys")
        if schema.has_keys and schema.edge_types == {EDGE: EdgeSchema()}:
            schema.edge_types = {}  # the keys stand in for the edge table that it would otherwise need
        if len(schema.edge_types) == len(self.schema.edge_types) == 1 and len(self.relations) > 1:
            schema.edge_types = dict(zip(self.schema.edge_types, schema.edge_types.values()))
        for name, one in schema.edge_types.items():
            before = self.schema.edge_type(name)
            _fill(one, before, "directed", *(("src_type", "dst_type") if len(self.node_types) > 1 else ()))
            for table in one.tables:
                _fill(table, first := next(iter(before.tables), TableSchema()), "time")
                _fill(table, first, *(role for role in ("split", "is_link") if getattr(first, role) == NONE))
                table.weight = (
                    NONE if table.weight is None and not self.relation(name).weighted else table.weight
                )

    def check(self, graph: SourceGraph) -> None:
        """A model has weights for each type and relation, so none may be lacking."""
        names = {*graph.edge_types, *(REVERSE + name for name in graph.edge_types)}
        for kind, earlier, own in (
            ("node type", self.node_types, graph.node_types),
            ("relation", self.relations, names),
        ):
            for name in (name for name in earlier if name not in own and len(earlier) > 1):
                raise DglsampError(f"--like has the {kind} {name!r}, and the input lacks it.")
        if len(self.node_types) < len(graph.node_types) or len(self.relations) < len(graph.edge_types):
            raise DglsampError("The input has more node types or relations than --like has.")

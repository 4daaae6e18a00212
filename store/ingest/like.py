"""`--like`: an earlier store's or run's columns, classes and encoding, for tomorrow's tables."""

import json
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import Description
from dglsamp.store.format.manifest import format_1_encoding, is_store
from dglsamp.store.ingest.readers.cells import NO_CATEGORY
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import ENCODED_KINDS, NONE, ColumnSchema, Schema, TableSchema
from dglsamp.store.ingest.schema_file import from_plain
from dglsamp.store.reader import Store

_RUN_SETTINGS = "settings.json"


@dataclass
class Like:
    encoding: list[Description]
    weighted: bool
    schema: Schema  # without tables for format 1, which kept none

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
        if "encoding" not in kept:  # a run of format 1
            kept["encoding"] = format_1_encoding(kept)
        schema = from_plain(kept.get("schema") or {}, Path(), str(path))
        schema.directed, schema.classes = kept["directed"], kept["classes"] or schema.classes
        if schema.classes:
            schema.label_kind = "classes" if kept["multilabel"] else "class"
            usual = {*NO_CATEGORY, "-1"}.difference(map(str, schema.classes))
            schema.unlabelled = sorted(usual.union(map(str, schema.unlabelled or [])))
        elif schema.label_kind:
            schema.unlabelled = [*NO_CATEGORY, *(schema.unlabelled or [])]
        return Like(kept["encoding"], kept["weighted"], schema)

    def apply(self, schema: Schema) -> None:
        """The settings that belong to no one table."""
        keys = ("label_kind", "classes", "unlabelled", "directed", "missing_nodes", "fill_missing", "float16")
        for key in (*keys, "same_ids", "text_ids", "text_model"):
            if getattr(schema, key) is getattr(Schema, key):
                setattr(schema, key, getattr(self.schema, key))
        if "features" in schema.nodes and "features" in self.schema.nodes:
            schema.nodes["features"].form = (
                schema.nodes["features"].form or self.schema.nodes["features"].form
            )
        for table in () if self.weighted else schema.edges:
            table.weight = NONE if table.weight is None else table.weight

    def suggest_nodes(self, table: InputTable, schema: TableSchema, role: str) -> None:
        """What the user left open, where the table has those columns. It may lack labels."""
        earlier = self.schema.nodes.get(role)
        for other in filter(None, [earlier, *self.schema.nodes.values()]):
            schema.borrow(
                other, table.find if table.has_header == (other.header is not False) else lambda _: None
            )
        if not self.schema.label_kind or (self.schema.nodes and role != "labels"):
            schema.label = NONE if schema.label is None else schema.label
        if schema.feature_columns is None:
            is_positional = earlier is not None and earlier.header is False and not table.has_header
            known = self._named_columns(table)
            if earlier and is_positional:  # before there were encoders, a time or a text gave no feature
                known |= {name: one for name, one in earlier.columns.items() if one.kind not in ENCODED_KINDS}
            if known or all(block.keys() & {"names", "column", "encoder"} for block in self.encoding):
                schema.columns = {
                    name: replace(one, decimal=None) for name, one in known.items()
                } | schema.columns
                schema.feature_columns = NONE

    def _named_columns(self, table: InputTable) -> dict[str, ColumnSchema]:
        found = {}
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
        return {name: column for name, column in found.items() if table.find(name)}

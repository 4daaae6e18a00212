"""`--like`: an earlier store's or run's columns, classes and encoding, for tomorrow's tables."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import Description, feature_names
from dglsamp.store.format.manifest import is_store
from dglsamp.store.ingest.readers.table import Table
from dglsamp.store.ingest.schema import NONE, ColumnSchema, Schema, TableSchema, from_plain
from dglsamp.store.reader import Store

_RUN_SETTINGS = "settings.json"


@dataclass
class Like:
    encoding: list[Description]
    classes: list[Any]
    directed: bool
    weighted: bool
    schema: Schema  # empty for format 1, which kept none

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
            names = {"names": kept["feature_names"]} if kept["feature_names"] else {}
            kept["encoding"] = [{"kind": "dense", "width": kept["features"], **names}] * (
                not kept["structure_features"]
            )
        schema = from_plain(kept.get("schema") or {}, Path(), str(path))
        return Like(kept["encoding"], kept["classes"], kept["directed"], kept["weighted"], schema)

    def apply(self, schema: Schema, told: TableSchema) -> None:
        """The settings that belong to no one table."""
        schema.directed, schema.classes = (
            schema.directed or self.directed,
            schema.classes or self.classes or None,
        )
        for key in ("label_kind", "fill_missing", "float16", "same_ids", "text_ids"):
            if getattr(schema, key) is None or getattr(schema, key) is False:
                setattr(schema, key, getattr(self.schema, key))
        if told.weight is None and not self.weighted:
            told.weight = NONE
        if "features" in self.schema.nodes:
            told.form = told.form or self.schema.nodes["features"].form

    def suggest(self, table: Table, schema: TableSchema, role: str) -> None:
        """The roles that the user left open, where the table has their columns. It may lack labels."""
        earlier = (
            self.schema.edges[0] if role == "edges" and self.schema.edges else self.schema.nodes.get(role)
        )
        if earlier is None or earlier.header is (not table.has_header):
            if role != "edges" and not self.classes and self.schema.label_kind is None:
                schema.label = schema.label or NONE
            return
        schema.decimal = schema.decimal or next(
            (one.decimal for one in earlier.columns.values() if one.decimal), None
        )
        schema.label_separator = schema.label_separator or earlier.label_separator
        for key in ("src", "dst", "weight", "id", "label", "split"):
            columns = TableSchema(**{key: getattr(earlier, key)}).roles()
            if getattr(schema, key) is None and (key != "id" or columns):
                is_here = all(map(table.find, columns))
                setattr(schema, key, getattr(earlier, key) if is_here else NONE if key == "label" else None)

    def columns(self, table: Table) -> dict[str, ColumnSchema] | None:
        """The feature columns by name; None where features go by position."""
        if self.encoding and not (table.has_header and feature_names(self.encoding)):
            return next(
                (
                    one.columns
                    for one in self.schema.nodes.values()
                    if one.header is False and not table.has_header
                ),
                None,
            )
        found = {}
        for block in self.encoding:
            if block["kind"] == "category":
                found[block["column"]] = ColumnSchema("category", values=block["categories"])
            for name, offset in zip(block.get("names", ()), block.get("offsets") or [0.0] * block["width"]):
                column, _, value = name.partition("=")
                if table.find(name):
                    found[name] = ColumnSchema("number", offset=offset)
                elif value:  # format 1 kept a category as columns named `city=Oslo`
                    found[column] = ColumnSchema(
                        "category", values=[*(column in found and found[column].values or []), value]
                    )
                else:
                    found[re.sub(r"\[\d+\]$", "", name)] = ColumnSchema("vector")
        return found

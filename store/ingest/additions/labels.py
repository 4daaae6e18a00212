"""New labels, of the store's kind and with its classes. A few rows prove nothing, so nothing is guessed from them."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Labels, Nodes
from dglsamp.store.ingest import classes, labels
from dglsamp.store.ingest.infer.nodes import label_separator
from dglsamp.store.ingest.node_tables import numbers, read_labels
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import NONE, NodeSchema, TableSchema
from dglsamp.store.types import NodeType
from dglsamp.store.workspace import Workspace


class LabelReader:
    def __init__(self, one: NodeType, own: NodeSchema) -> None:
        self._type = one
        self.schema = NodeSchema({}, one.label_kind, one.classes or None, own.unlabelled)
        self._has_unknown_cells = one.multilabel and one.labels is not None and one.labels.min(initial=0) < 0

    def _indicators(self, table: InputTable, given: TableSchema) -> Labels:
        matrix = numbers(table, given, given.label)
        names = given.label if table.has_header else list(range(len(given.label)))
        if not self._type.multilabel or not (self._has_unknown_cells or (matrix == 0).any()):
            return labels.from_indicators(matrix, names, table.where)
        # A row of zeros shows what the store's rows did: empty cells are unknown, and classes may be several.
        found = labels.from_indicators(np.vstack([matrix, np.zeros_like(matrix[:1])]), names, table.where)
        return found.reordered(np.arange(table.height))

    def _separator(self, table: InputTable, name: str, given: TableSchema) -> str | None:
        if given.label_separator or self._type.label_kind in ("class", "number") or not table[name].is_text:
            return given.label_separator
        values = table[name].distinct
        is_joined = set(values.filter(pc.match_substring(values, "|")).to_pylist()).difference(
            self._type.classes
        )
        return label_separator(table, name, given) or ("|" if is_joined and self._type.multilabel else None)

    def read(self, table: InputTable, given: TableSchema) -> Labels | None:
        name, *others = given.label
        if others:
            return self._indicators(table, given)
        if table[name].kind == "empty" and not table[name].is_text:
            return None
        given.label_separator, known = self._separator(table, name, given), self._type.classes
        is_one = given.label_separator in (None, NONE) and not cells.is_list(table[name].column)
        if is_one and known and isinstance(known[0], str) and table[name].kind != "other":
            codes, distinct = labels.encode(cells.categories(table[name].column, self.schema.unlabelled))
            return Labels(codes, codes >= 0, distinct.to_pylist())
        return read_labels(table, given, self.schema, len(known) if self._type.multilabel else None)

    def settle(self, nodes: Nodes, where: str, work: Workspace) -> Labels | None:
        """With the store's classes first, and then any new ones."""
        found, known = nodes.labels, self._type.classes
        if found and found.kind == "number" and known and not isinstance(known[0], float):
            fraction = next(
                value for value in found.values[found.labelled] if value % 1 or abs(value) > 2**53
            )
            raise DglsampError(
                f"{where}: the label {fraction:g} is no class, and the store's labels are classes."
            )
        settled = classes.settle(nodes, replace(self.schema, classes=None), work)
        work.summary.pop("unlabelled", None)
        return classes.after(known, settled, work) if settled and known else settled

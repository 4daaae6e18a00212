"""The schema: plain data that says what every table and column is. None means "infer it"."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dglsamp.store.errors import DglsampError

NONE = "none"  # there is no such column
COUNTER = "a row counter"
NODE_FILES = ("nodes", "features", "labels", "assignment")
ENCODED_KINDS = ("time", "text")  # encoded once the tables are joined
USED_KINDS = ("number", "vector", "category", *ENCODED_KINDS)
TEXT_KEYS = ("encoding", "separator", "header", "quotes", "comments", "decimal")
ROLES = ("src", "dst", "weight", "id", "label", "split", "part")


@dataclass
class ColumnSchema:
    kind: str
    decimal: str | None = None  # a number's decimal mark
    offset: float | None = None  # subtracted from a number
    fill: float | None = None  # stands for an empty cell among numbers
    flag: bool | None = None  # whether a feature marks those cells
    values: list[str] | None = None  # a category's
    order: str | None = None  # of day, month and year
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

    def where(self, role: str) -> str:
        return str(self.file) if isinstance(self.file, Path) else f"the {role}"

    def uses(self) -> dict[str, list[Any]]:
        """The columns that have each role."""
        uses = {}
        for key in ROLES:
            given = getattr(self, key)
            if given not in (None, NONE):
                given = list(given.values()) if isinstance(given, dict) else given
                uses[key] = list(given) if isinstance(given, list | tuple) else [given]
        return uses

    def borrow(self, other: "TableSchema", find: Callable[[Any], Any]) -> None:
        """Fill the open roles from another table's, where `find` finds all their columns."""
        for key, columns in other.uses().items():
            if getattr(self, key) is None and all(map(find, columns)):
                setattr(self, key, getattr(other, key))
                self.label_separator = self.label_separator or (
                    other.label_separator if key == "label" else None
                )

    def roles(self) -> list[Any]:
        return [name for columns in self.uses().values() for name in columns]

    def mentioned(self) -> set[str]:
        """The column names that it mentions: a first row that holds one is a header."""
        return {
            name
            for name in (*self.roles(), *self.columns)
            if isinstance(name, str) and not name.lstrip("-").isdigit()
        }

    def of_kind(self, *kinds: str) -> list[str]:
        return [name for name, column in self.columns.items() if column.kind in kinds]

    def left_out(self) -> list[str]:
        return [
            name for name, one in self.columns.items() if one.kind not in USED_KINDS and one.why != COUNTER
        ]


@dataclass
class Schema:
    source: Any = None  # a known layout, which then stands for the edges and the node table
    edge_form: str | None = None  # of the source
    without: list[str] = field(default_factory=list)  # the source's label, split, features or weight
    edges: list[TableSchema] = field(default_factory=list)
    nodes: dict[str, TableSchema] = field(default_factory=dict)  # by their names in NODE_FILES
    label_kind: str | None = None
    classes: list[Any] | None = None
    unlabelled: list[Any] | None = None  # the values that mean no label
    directed: bool = False
    missing_nodes: str = "error"
    fill_missing: float | None = None
    date_order: str | None = None
    text_model: str | None = None
    float16: bool = False
    same_ids: bool = False
    text_ids: bool = False
    parts: int | None = None
    seed: int = 0

    def tables(self) -> list[tuple[str, TableSchema]]:
        return [*(("edges", table) for table in self.edges), *self.nodes.items()]

    def time_columns(self) -> dict[str, ColumnSchema]:
        return {name: table.columns[name] for table in self.nodes.values() for name in table.of_kind("time")}

    def provide(self, role: str, table: TableSchema) -> None:
        """A source's own table, unless the user gave one. What the schema says of a table without a file stays."""
        known = dict(self.tables()).get(role)
        if known is None and role == "edges":
            self.edges = [table]
        elif known is None:
            self.nodes[role] = table
        elif known.file is None:
            vars(known).update({key: one for key, one in vars(table).items() if getattr(known, key) is None})


def typed_graph(where: Any, remedy: str = "") -> DglsampError:
    return DglsampError(
        f"{where} has several node or edge types, and a store holds one of each. Ingest one type, or give "
        f"every node an id of its own{remedy or ' and pass plain tables'}."
    )

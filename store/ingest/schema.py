"""The schema: plain data that says what every table and column is. None means "infer it"."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import REVERSE
from dglsamp.store.graph import EDGE, NODE

NONE = "none"  # there is no such column
COUNTER = "a row counter"
# Reasons to leave a date out
EDGE_DATE, OFF_SCALE = "a date of an edge", "not on the scale of the store's times"
NODE_FILES = ("nodes", "features", "labels", "assignment")
ENCODED_KINDS = ("time", "text")  # encoded once the tables are joined
USED_KINDS = ("number", "vector", "category", *ENCODED_KINDS)
TEXT_KEYS = ("encoding", "separator", "header", "quotes", "comments", "decimal")
ROLES = ("src", "dst", "weight", "id", "label", "split", "part", "time", "edge_split", "is_link")


@dataclass
class ColumnSchema:
    kind: str
    decimal: str | None = None  # a number's decimal mark
    offset: float | None = None  # subtracted from a number
    fill: float | None = None  # stands for an empty cell among numbers
    flag: bool | None = None  # whether a feature marks those cells
    skip_words: bool | None = None  # whether a word among numbers is an empty cell, and no error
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
    file_split: str | None = None  # of all the rows of an edge table, in place of a column
    edge_split: Any = None  # only among the options, whose `split` is for nodes
    is_link: Any = None  # a column whose 0 says that a row of an edge table is no link
    part: Any = None
    time: Any = None
    time_order: str | None = None  # of day, month and year in that column
    keys: dict[Any, str] | None = None  # column: the node type whose ids it holds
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
        """The columns that have a role. A key may be the id too."""
        keys = [name for name in self.keys or () if name != self.id]
        return [name for columns in self.uses().values() for name in columns] + keys

    def mentioned(self) -> set[str]:
        """The column names that it mentions: a first row that holds one is a header."""
        return {
            name
            for name in (*self.roles(), *self.columns)
            if isinstance(name, str) and not name.lstrip("-").isdigit()
        }

    def of_kind(self, *kinds: str) -> list[str]:
        roles = self.roles()  # a weight's entry only says how it is written
        return [name for name, column in self.columns.items() if column.kind in kinds and name not in roles]

    def left_out(self) -> list[str]:
        return [
            name for name, one in self.columns.items() if one.kind not in USED_KINDS and one.why != COUNTER
        ]


@dataclass
class NodeSchema:
    """One node type. It may have no table."""

    tables: dict[str, TableSchema] = field(default_factory=dict)  # by their names in NODE_FILES
    label_kind: str | None = None
    classes: list[Any] | None = None
    unlabelled: list[Any] | None = None  # the values that mean no label

    @property
    def keys(self) -> dict[Any, str]:
        return self.tables.get("nodes", TableSchema()).keys or {}

    def time_columns(self) -> dict[str, ColumnSchema]:
        return {name: table.columns[name] for table in self.tables.values() for name in table.of_kind("time")}


@dataclass
class EdgeSchema:
    """One edge type. The types of its ends may be left out where there is only one."""

    tables: list[TableSchema] = field(default_factory=list)
    src_type: str | None = None
    dst_type: str | None = None
    directed: bool | None = None  # in place of the schema's

    def as_rows(self) -> NodeSchema:
        """Its columns become features as a node table's do. The first table speaks for all."""
        return NodeSchema({"edges": self.tables[0]} if self.tables else {})


@dataclass
class Schema:
    source: Any = None  # a known layout, which then stands for the edges and the node tables
    edge_form: str | None = None  # of the source
    without: list[str] = field(default_factory=list)  # the source's label, split, features or weight
    node_types: dict[str, NodeSchema] = field(default_factory=lambda: {NODE: NodeSchema()})
    edge_types: dict[str, EdgeSchema] = field(default_factory=lambda: {EDGE: EdgeSchema()})
    directed: bool = False
    missing_nodes: str = "error"
    fill_missing: float | None = None
    date_order: str | None = None
    time_scale: str | None = None
    text_model: str | None = None
    float16: bool = False
    same_ids: bool = False
    text_ids: bool = False
    parts: int | None = None
    seed: int = 0

    @staticmethod
    def of_edges(table: TableSchema) -> "Schema":
        return Schema(edge_types={EDGE: EdgeSchema([table])})

    @property
    def nodes(self) -> dict[str, TableSchema]:
        """The tables of the first node type: the only one, for options and layouts that know no types."""
        return next(iter(self.node_types.values())).tables

    @property
    def edges(self) -> list[TableSchema]:
        """Likewise, those of the first edge type."""
        return next(iter(self.edge_types.values()), EdgeSchema()).tables

    @edges.setter
    def edges(self, tables: list[TableSchema]) -> None:
        self.edge_types.setdefault(next(iter(self.edge_types), EDGE), EdgeSchema()).tables = tables

    @property
    def has_keys(self) -> bool:
        return any(one.keys for one in self.node_types.values())

    @property
    def is_relational(self) -> bool:
        """Whether it has several types or relations, so that no one table is what the graph is about."""
        return len(self.node_types) > 1 or len(self.edge_types) > 1 or self.has_keys

    @property
    def is_timed(self) -> bool:
        return any("time" in table.uses() for _, table in self.tables())

    def tables(self) -> list[tuple[str, TableSchema]]:
        edges = [("edges", table) for one in self.edge_types.values() for table in one.tables]
        return edges + [item for one in self.node_types.values() for item in one.tables.items()]

    def node_type(self, name: str) -> NodeSchema:
        """What it says of a store's node type, which is nothing for one from a known layout."""
        return named_or_only(self.node_types, name) or NodeSchema()

    def edge_type(self, name: str) -> EdgeSchema:
        """Likewise for a relation, or its reverse."""
        found = self.edge_types.get(name) or self.edge_types.get(name.removeprefix(REVERSE))
        return found or (None if self.is_relational else named_or_only(self.edge_types, name)) or EdgeSchema()

    def ends(self, name: str) -> tuple[str, str]:
        """The node types that an edge type joins."""
        one, only = self.edge_types[name], None if len(self.node_types) > 1 else next(iter(self.node_types))
        source, target = one.src_type or only, one.dst_type or only
        if source is None or target is None:
            raise DglsampError(
                f"The edge type {name!r} needs src_type and dst_type, as there are several node types."
            )
        return self.known_type(source, f"The edge type {name!r}"), self.known_type(
            target, f"The edge type {name!r}"
        )

    def known_type(self, name: str, user: str) -> str:
        if name not in self.node_types:
            raise DglsampError(
                f"{user} names the node type {name!r}, and the types are {', '.join(self.node_types)}. Correct "
                f"it, or add `{name}: {{}}` under nodes for a type without a table."
            )
        return name

    def provide(self, role: str, table: TableSchema) -> None:
        """A source's own table, unless the user gave one. What the schema says of a table without a file stays."""
        known = dict(self.tables()).get(role)
        if known is None and role == "edges":
            self.edges = [table]
        elif known is None:
            self.nodes[role] = table
        elif known.file is None:
            vars(known).update({key: one for key, one in vars(table).items() if getattr(known, key) is None})


def named_or_only[T](types: dict[str, T], name: str) -> T | None:
    """The name of a graph's only type does not matter."""
    return types.get(name) if len(types) != 1 else next(iter(types.values()))


def typed_graph(where: Any, remedy: str = "") -> DglsampError:
    return DglsampError(
        f"{where} has several node or edge types. Give each type a table of its own, and name them in a "
        f"schema{remedy}."
    )

"""A database's tables while its schema is proposed."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Edges
from dglsamp.store.ingest import ids
from dglsamp.store.ingest.database.review import Review
from dglsamp.store.ingest.keys import KeyColumn
from dglsamp.store.ingest.readers import files, sqlite
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import TEXT_KEYS, ColumnSchema, TableSchema

type Listing = dict[str, tuple[Path, sqlite.DeclaredKeys]]  # by the tables' names

_ENDING = re.compile(
    r"(\.(csv|tsv|txt|tab|dat|parquet|pq|arrow|feather|gz|gzip|bz2|xz|zst|lz4|zip|xlsx))+$", re.I
)


@dataclass(eq=False)
class DatabaseTable:
    name: str
    rows: InputTable
    schema: TableSchema
    declared: sqlite.DeclaredKeys
    id: str | None = None
    keys: dict[str, str] = field(default_factory=dict)  # column: the type whose ids it holds

    def values(self, column: str) -> pa.Array | None:
        """The distinct ids in a column, as ingest would read them; None if it holds something else."""
        with suppress(DglsampError):
            return KeyColumn(self.rows[column], column).mention.named
        return None

    @cached_property
    def own_ids(self) -> pa.Array:
        """The distinct values of its id column, once that is chosen."""
        return self.values(str(self.id)) or ids.row_numbers(0)

    def links(self, column: str, targets: pa.Array) -> Edges:
        """From each row whose cell is not empty to that cell's place in `targets`, or -1."""
        key = KeyColumn(self.rows[column], f"{self.rows.where}, key {column!r},")
        return key.edges(key.codes, targets)

    def has_gaps(self, column: str) -> bool:
        return sum(len(rows) for rows, *_ in self.links(column, ids.row_numbers(0))) < self.rows.height

    def is_unique(self, column: str) -> bool:
        """Whether every row has an id of its own there."""
        cells = self.rows[column]
        with suppress(DglsampError):
            return len(cells.distinct) == self.rows.height == len(ids.of_column(cells).unique())
        return False

    def ignore(self, column: str, why: str) -> None:
        self.schema.columns[column] = ColumnSchema("ignore", why=why)

    @property
    def free(self) -> list[str]:
        """The columns of which nothing is decided yet."""
        taken = {self.id, *self.keys, *self.schema.columns}
        return [name for name in self.rows.names if name not in taken]


def table_name(path: Path) -> str:
    return _ENDING.sub("", path.name)


def list_tables(paths: list[Path], inputs: InputFiles, review: Review) -> Listing:
    """`paths` are table files and SQLite files, on disk."""
    listing: Listing = {}

    def add(name: str, file: Path, declared: sqlite.DeclaredKeys) -> None:
        if name in listing:
            raise DglsampError(f"{listing[name][0]} and {file} would both be {name!r}. Remove or rename one.")
        listing[name] = file, declared

    for path in paths:
        file = inputs.shown(path)
        if sqlite.is_database(path):
            for name, declared in sqlite.catalogue(path, file).items():
                if declared:
                    add(name, file / sqlite.path_name(name), declared)
                else:
                    review.leave_out(name, "It is a view or a virtual table. A schema may name it.", False)
        elif files.is_json(path) or not (path.is_dir() or _ENDING.search(path.name)):
            review.leave_out(path.name, "It is not named like a table.")
        else:
            add(table_name(path), file, sqlite.DeclaredKeys())
    return listing


def open_tables(listing: Listing, inputs: InputFiles, review: Review) -> list[DatabaseTable]:
    tables, formats = [], {key: getattr(inputs.told, key) for key in TEXT_KEYS}
    formats["header"] = inputs.told.header is not False  # only names can match
    for name, (file, declared) in listing.items():
        if (rows := inputs.table(TableSchema(file, **formats), "nodes")).height:
            rows.load(rows.names)
            tables.append(DatabaseTable(name, rows, TableSchema(file), declared))
        else:
            review.leave_out(name, "It has no rows.", is_guess=False)
    return tables

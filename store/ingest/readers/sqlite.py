"""The tables of a SQLite file, and the keys that it declares. The path `shop.sqlite/orders` names one."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.readers import typed
from dglsamp.store.ingest.readers.files import reading
from dglsamp.store.ingest.readers.table import InputTable, listed
from dglsamp.store.workspace import Workspace

_HEADER = b"SQLite format 3\0"
_MOST_BATCH_ROWS = 1 << 14


@dataclass(frozen=True)
class ForeignKey:
    """Its names are as the declaration spells them, so they may be in another case, or name nothing."""

    columns: list[str]
    table: str
    targets: list[str]  # empty for that table's primary key


@dataclass(frozen=True)
class DeclaredKeys:
    primary: list[str] = field(default_factory=list)
    foreign: list[ForeignKey] = field(default_factory=list)


def is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return file.read(len(_HEADER)) == _HEADER


def path_name(table: str) -> str:
    """A table's name as one part of a path."""
    escaped = table.replace("%", "%25").replace("/", "%2F")
    return escaped if escaped.strip(".") else "%2E" + escaped


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def _connect(path: Path, where: object) -> Iterator[sqlite3.Connection]:
    """Read-only, and in one transaction, so that a writer changes nothing between two queries."""
    path = path.resolve()
    # In write-ahead mode, even a reader would have to create files beside the database.
    is_sealed = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    uri = f"{path.as_uri()}?mode=ro&immutable={int(is_sealed)}"
    with reading(where, sqlite3.Error, LookupError), closing(sqlite3.connect(uri, uri=True)) as connection:
        connection.execute("BEGIN")
        yield connection


def _kinds(connection: sqlite3.Connection) -> dict[str, str]:
    """Whether each is a "table", a "view" or "virtual". The tables behind a virtual one are left out."""
    if sqlite3.sqlite_version_info < (3, 37):
        raise DglsampError(f"Reading a database needs SQLite 3.37, and Python has {sqlite3.sqlite_version}.")
    rows = connection.execute("SELECT name, type FROM pragma_table_list WHERE type != 'shadow' ORDER BY name")
    return {name: kind for name, kind in rows if not name.startswith("sqlite_")}


def _declared(connection: sqlite3.Connection, table: str) -> DeclaredKeys:
    primary = connection.execute("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", [table])
    query = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq'
    foreign = []
    for (_, target), group in groupby(connection.execute(query, [table]), lambda row: row[:2]):
        rows = list(group)
        foreign.append(ForeignKey([row[2] for row in rows], target, [row[3] for row in rows if row[3]]))
    return DeclaredKeys([name for (name,) in primary], foreign)


def catalogue(path: Path, where: object) -> dict[str, DeclaredKeys | None]:
    """Each table's keys, and None for a view or a virtual table."""
    with _connect(path, where) as connection:
        kinds = _kinds(connection)
        return {name: _declared(connection, name) if kinds[name] == "table" else None for name in kinds}


def _find(connection: sqlite3.Connection, wanted: str | None, where: str) -> str:
    tables = {path_name(name): name for name in _kinds(connection)}
    if wanted is None and len(tables) == 1:
        return next(iter(tables.values()))
    for found in (
        [wanted] if wanted in tables else [],
        [n for n in tables if n.lower() == str(wanted).lower()],
    ):
        if wanted and found:
            return tables[found[0]]
    remedy = "Correct the name" if wanted else f"Name one, as in {where}/{next(iter(tables), 'TABLE')}"
    raise DglsampError(f"{where} is no table: the database has {listed([*tables], 30) or 'none'}. {remedy}.")


def _typed(cell: str, classes: set[str], is_key: bool) -> tuple[str, pa.DataType]:
    """The SQL and the type that hold all of a column's cells, whose storage `classes` may differ."""
    if "blob" in classes and not is_key:
        return f"CAST({cell} AS BLOB)", pa.large_binary()
    if classes & {"text", "blob"}:  # SQLite's own cast would round a real to 15 digits
        other = f"WHEN 'blob' THEN lower(hex({cell})) WHEN 'real' THEN quote({cell})"
        return f"CASE typeof({cell}) {other} ELSE CAST({cell} AS TEXT) END", pa.string()
    return (f"CAST({cell} AS REAL)", pa.float64()) if "real" in classes else (cell, pa.int64())


def read_table(path: Path, name: str | None, where: str, encoding: str | None, work: Workspace) -> InputTable:
    """All columns are read together: SQLite may answer for some from an index, in another order of rows."""
    work.report(f"Reading {Path(where).name}")
    with _connect(path, where) as connection:
        table = _find(connection, name, where)
        source, declared = _quoted(table), _declared(connection, table)
        keys = {*declared.primary, *(column for key in declared.foreign for column in key.columns)}
        names = [one[0] for one in connection.execute(f"SELECT * FROM {source} LIMIT 0").description]
        cells = [
            f"nullif({_quoted(name)} COLLATE BINARY, '')" for name in names
        ]  # .import leaves '' for NULL
        scans = ", ".join(f"group_concat(DISTINCT typeof({cell}))" for cell in cells)
        classes = connection.execute(f"SELECT {scans} FROM {source}").fetchone()
        columns = [
            _typed(cell, set((own or "").split(",")), name in keys)
            for name, cell, own in zip(names, cells, classes)
        ]
        schema = pa.schema(zip(names, (kind for _, kind in columns)))
        if encoding:
            connection.text_factory = lambda text: text.decode(encoding)
        selected = ", ".join(f"{sql} AS {_quoted(name)}" for name, (sql, _) in zip(names, columns))
        cursor = connection.execute(f"SELECT {selected} FROM {source}")
        batches, size = [], 16  # few at first, as a row may hold a picture
        while rows := cursor.fetchmany(size):
            batch = pa.table(
                [pa.array(own, kind) for own, kind in zip(zip(*rows), schema.types)], schema=schema
            )
            size = min(max(work.block_bytes * len(rows) // batch.nbytes, 1), _MOST_BATCH_ROWS)
            batches.append(work.keep(batch))
    return typed.from_memory(pa.concat_tables(batches or [schema.empty_table()]), where, work)

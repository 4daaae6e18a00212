"""Opens new tables, finds the store's columns in them, and tells which type or relation each is for."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.edges import open_edges
from dglsamp.store.ingest.readers.inputs import InputFiles, Judge
from dglsamp.store.ingest.readers.table import InputTable, listed
from dglsamp.store.ingest.readers.typed import from_arrays, is_rows
from dglsamp.store.ingest.requests import located
from dglsamp.store.ingest.schema import ColumnSchema, TableSchema

_USUAL = ("id", "src", "dst", "features")


def column_called(table: InputTable, name: Any) -> str | None:
    """A position in one of the store's tables says nothing of a table with a header."""
    if (name := str(name)) in table:
        return name
    return None if name.isdigit() else table.find(name)


def lacking(table: InputTable, columns: Sequence[str], what: str) -> DglsampError:
    has = f"It has {listed(table.names, 8)}." if table.has_header else "Give it a header."
    return table.fault(
        f"it lacks the column{'s' * (len(columns) > 1)} {listed(columns, 8)}, for {what}. {has}"
    )


def _open(given: TableSchema, role: str, inputs: InputFiles, judge: Judge) -> InputTable:
    if role == "edges":
        table = open_edges(given, inputs, judge)
    elif (matrix := inputs.matrix(given.file)) is not None:
        table = from_arrays([matrix], given.where(role), inputs.work) if matrix.ndim == 1 else None
    else:
        table = inputs.table(given, role, judge)
    if not isinstance(table, InputTable):
        raise DglsampError(f"{given.where(role)} must be a table with a row for each of the new {role}.")
    return table


def open_table(
    given: TableSchema, role: str, stored: Iterable[TableSchema], inputs: InputFiles
) -> InputTable:
    """A text file has a header if the `stored` tables had one, or if it names its ids."""
    is_open, headers = given.header is None, [one.header for one in stored]
    had_none = bool(headers) and all(header is False for header in headers)
    table = _open(given, role, inputs, lambda row: False if had_none else None)
    if is_open and had_none and given.header and not any(map(table.find, [*_USUAL, *given.mentioned()])):
        given.header = False
        table = inputs.table(given, role)
    if not table.names and isinstance(given.file, Path):
        raise table.fault("it is empty. For a table without rows, give it a header.")
    table.refuse_repeated_names()
    inputs.tables[id(given)] = table
    return table


def take_roles(
    table: InputTable, given: TableSchema, stored: Sequence[TableSchema], reads_labels: bool = False
) -> None:
    """The roles that `given` leaves open are as in the `stored` tables, of which the first is most like it."""
    for other in stored:
        for role, columns in other.uses().items():
            found = [column_called(table, name) for name in columns]
            if (
                getattr(given, role) is None
                and role == "label"
                and any(found)
                and not all(found)
                and reads_labels
            ):
                raise lacking(
                    table, [str(name) for name, own in zip(columns, found) if not own], "the labels"
                )
            if getattr(given, role) is not None or not all(found):
                continue
            if str(columns[0]).isdigit() and other is not stored[0]:
                continue
            form = getattr(other, role)
            setattr(
                given,
                role,
                dict(zip(form, found)) if isinstance(form, dict) else found if role == "label" else found[0],
            )
            given.label_separator = given.label_separator or (
                other.label_separator if role == "label" else None
            )
            given.time_order = given.time_order or (other.time_order if role == "time" else None)
    if stored and stored[0].header is False and not table.has_header:
        width = len({*map(str, stored[0].roles()), *stored[0].columns})
        if width != len(table.names):
            raise table.fault(
                f"it has no header and {len(table.names)} columns, and the store's table had {width}. Give it "
                "the same columns."
            )


def number_entry(
    table: InputTable, name: str, stored: ColumnSchema | None, told: str | None, usual: str | None
) -> ColumnSchema:
    """A column that does not prove its decimal mark has the `told` one, the `stored` one, or the `usual` one."""
    if stored and stored.skip_words and table[name].is_text:
        table.replace(name, table[name].without_words())
    is_proved = len(table[name].decimal_marks) == 1
    return ColumnSchema("number", None if is_proved else told or (stored and stored.decimal) or usual)


def require_in_each_row(
    table: InputTable, source: Any, needs: Callable[[InputTable], list[list[str]]]
) -> None:
    """In a list of rows, a key that is misspelt in one would otherwise be a gap."""
    if not is_rows(source) or all(len(row) == len(table.names) for row in source):
        return
    needed = {own for name in chain(*needs(table)) if (own := column_called(table, name))}
    for number, row in enumerate(source, 1):
        if absent := sorted(needed - row.keys()):
            raise table.fault(f"row {number:,} lacks {listed(absent, 8)}. Give it null for an empty cell.")


def _is_nothing(value: Any) -> bool:
    return value is None or (isinstance(value, list | dict) and not value)


def _is_table(value: Any) -> bool:
    return (
        isinstance(value, dict) or is_rows(value) or isinstance(value, pa.Table) or hasattr(value, "columns")
    )


def by_name(given: Any, known: Collection[str], kind: str) -> dict[str | None, Any]:
    """The tables under the names of their types, and a bare table under None. What is empty is left out."""
    values = (
        [value for value in given.values() if not _is_nothing(value)] if isinstance(given, dict) else [given]
    )
    if all(map(_is_nothing, values)):
        return {}
    if not isinstance(given, dict):
        return {None: located(given)}
    is_named = not given.keys().isdisjoint(known)  # only then is text a path, and no cell
    if all(_is_table(value) or (is_named and isinstance(value, str | os.PathLike)) for value in values):
        for name in given.keys() - known:
            raise DglsampError(f"The store has no {kind} {name!r}. It has: {', '.join(known)}.")
        return {name: located(table) for name, table in given.items() if not _is_nothing(table)}
    if is_named and given.keys() <= set(known) and all(isinstance(value, tuple) for value in values):
        return dict(given)  # pairs of arrays
    return {None: [given] if any(isinstance(value, str | int | float) for value in values) else given}


def choose[T](
    table: InputTable, readers: dict[str, T], needs: Callable[[T], list[list[str]]], kind: str
) -> T:
    """The one reader that explains the table's columns. `needs` gives those that name nodes, and the others."""
    if len(readers) == 1:
        return next(iter(readers.values()))
    present = {}
    for name, (ids, others) in ((name, needs(reader)) for name, reader in readers.items()):
        if all(column_called(table, one) for one in ids):
            present[name] = {own for one in (*ids, *others) if (own := column_called(table, one))}
    best = [
        name for name, own in present.items() if own and not any(own < other for other in present.values())
    ]
    if len(best) == 1:
        return readers[best[0]]
    candidates = best or list(readers)
    raise table.fault(
        f"its columns do not tell which {kind} it is for: {listed(candidates)}. Give it under that name, as in "
        f"{{{next(iter(candidates), 'name')!r}: table}}."
    )

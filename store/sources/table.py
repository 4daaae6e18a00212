"""A table that is read a batch at a time, whatever holds it."""

import fnmatch
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.sources import cells
from dglsamp.store.sources.options import Key


def listed(items: Sequence[Any], most: int = 12) -> str:
    return ", ".join(map(repr, items[:most])) + (
        f" and {len(items) - most:,} more" if len(items) > most else ""
    )


class Table(ABC):
    decimal_mark = ""

    def __init__(self, where: Any, header: list[str] | None, width: int) -> None:
        """Without a header, a column's name is its position."""
        self.where, self.has_header = str(where), header is not None
        given = [name or f"Unnamed: {place}" for place, name in enumerate(header or [])]
        self.names = given or [str(place) for place in range(width)]
        self._repeated = [name for name, count in Counter(self.names).items() if count > 1]
        for name in self._repeated:
            for place in [place for place, other in enumerate(self.names) if other == name][1:]:
                self.names[place] = f"{name}.{place}"
        self._known = set(self.names)
        self._kinds: dict[str, str] = {}

    @abstractmethod
    def batches(self, columns: list[str]) -> Iterator[pa.Table]:
        """These columns, in the order of the rows. Cells of a text file are text."""

    def id_batches(self, columns: list[str]) -> Iterator[pa.Table]:
        """Like `batches`, but text that is certainly integers may come as integers."""
        return self.batches(columns)

    @abstractmethod
    def sample(self, name: str) -> list[str]:
        """The column's first cells, as text."""

    def refuse_repeated_names(self) -> None:
        for name in self._repeated:
            raise DglsampError(f"{self.where} has two columns called {name!r}. Rename or remove one.")

    def kind(self, name: str) -> str:
        if name not in self._kinds:
            self._kinds[name] = cells.kind_of(self.sample(name))
        return self._kinds[name]

    def find(self, key: Key) -> str | None:
        """The column with this name, else with this name in another case, else at this position."""
        if isinstance(key, str):
            if key in self._known:
                return key
            alike = [name for name in self.names if name.lower() == key.strip().lower()]
            if len(alike) == 1 or not re.fullmatch(r"-?\d+", key):
                return alike[0] if len(alike) == 1 else None
        return self.names[int(key)] if -len(self.names) <= int(key) < len(self.names) else None

    def column(self, key: Key, option: str) -> str:
        if (name := self.find(key)) is not None:
            return name
        has = f"Its columns are {listed(self.names)}."
        if not self.has_header:
            has = f"It has no header: give a position from 0 to {len(self.names) - 1}."
        raise DglsampError(f"{self.where} has no column {key!r} for {option}. {has}")

    def find_all(self, keys: Key | Sequence[Key]) -> list[Key]:
        """Expand a list, or text with commas, of names, positions, slices (1:-1), ranges (1-5) and globs."""
        if isinstance(keys, int) or (isinstance(keys, str) and keys in self._known):
            return [keys]
        found: list[Key] = []
        for key in keys.split(",") if isinstance(keys, str) else keys:
            if isinstance(key, int) or self.find(key):
                found.append(key)
            elif ends := re.fullmatch(r"(-?\d+)?:(-?\d+)?", key):
                found += self.names[slice(*(int(end) if end else None for end in ends.groups()))] or [key]
            elif (ends := re.fullmatch(r"(\d+)-(\d+)", key)) and int(ends[2]) < len(self.names):
                found += self.names[int(ends[1]) : int(ends[2]) + 1] or [key]
            else:
                found += fnmatch.filter(self.names, key.strip()) or [key]
        return found

    def columns(self, keys: Key | Sequence[Key], option: str) -> list[str]:
        return list(dict.fromkeys(self.column(key, option) for key in self.find_all(keys)))

    def ambiguous(self, what: str, candidates: list[str], remedy: str) -> DglsampError:
        return DglsampError(f"{self.where}: {what} could be {listed(candidates)}. Choose with {remedy}.")

    def cell(self, name: str, row: int, first_row: int = 0) -> str:
        return f"{self.where}, data row {first_row + row + 1:,}, column {name!r}"

    def numbers(self, batch: pa.Table, columns: list[str], first_row: int, dtype: Any = np.float32) -> Any:
        """[rows, columns] of floats, with NaN for an empty cell."""
        pieces = [batch[name] for name in columns]
        if not all(map(cells.is_text, pieces)):
            if len(columns) > 1:
                return np.hstack([self.numbers(batch, [name], first_row, dtype) for name in columns])
            stacked = pieces[0]
        else:
            chunks = [chunk for piece in pieces for chunk in piece.chunks]
            if len({piece.type for piece in pieces}) > 1:
                chunks = [chunk.cast(pa.large_string()) for chunk in chunks]
            stacked = pa.concat_arrays(chunks or [pa.array([], pa.string())])  # one cast, however wide

        def locate(place: int) -> str:
            return self.cell(columns[place // len(batch)], first_row + place % len(batch))

        return cells.numbers(stacked, dtype, locate, self.decimal_mark).reshape(len(columns), len(batch)).T

    def vectors(self, batch: pa.Table, name: str, first_row: int) -> np.ndarray:
        """float32 [rows, length] from a column of lists. A null list is a row of NaN."""
        lists = cells.lists(batch[name])
        present, lengths = np.asarray(lists.is_valid()), np.asarray(lists.value_lengths().fill_null(0))
        width = self.vector_length(name)
        for row in np.flatnonzero(present & (lengths != width))[:1]:
            raise DglsampError(
                f"{self.cell(name, first_row + row)}: the list has {lengths[row]} values, and the first has "
                f"{width}. Give every node as many, or leave the column out with --feature-columns."
            )
        rows = first_row + np.flatnonzero(present)
        values = cells.numbers(
            lists.flatten(), np.float32, lambda place: self.cell(name, rows[place // width])
        )
        matrix = np.full((len(lists), width), np.nan, np.float32)
        matrix[present] = values.reshape(len(rows), width)
        return matrix

    def first_list(self, name: str) -> list[str]:
        first = next((cell for cell in self.sample(name) if not cells.is_missing(cell)), "[]")
        return [item or "nan" for item in cells.lists(pa.array([first]))[0].as_py()]

    def vector_length(self, name: str) -> int:
        return len(self.first_list(name))

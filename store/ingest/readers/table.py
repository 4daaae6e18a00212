"""A table's columns by name, whatever file they came from."""

import fnmatch
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.readers.cells import Cells, is_text
from dglsamp.store.workspace import Workspace

Key = str | int
Read = Callable[[list[int]], Iterable[pa.ChunkedArray]]  # gives the columns at some positions
_FEW_ROWS = 4096


def listed(items: Sequence[Any], most: int = 12) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest


class InputTable:
    """`header` holds the names, or else the number of columns, which are then called by their positions."""

    def __init__(self, where: str, header: list[str] | int, height: int, read: Read, work: Workspace) -> None:
        self.where, self.height, self._read, self.work = where, height, read, work
        self.has_header = not isinstance(header, int)
        given = list(map(str, range(header))) if isinstance(header, int) else header
        self._places, self.repeated_names = dict(zip(given, range(len(given)))), list[str]()
        if len(self._places) < len(given) or "" in self._places:
            self._places = {}
            self.repeated_names = [name for name, count in Counter(given).items() if name and count > 1]
            for place, name in enumerate(given):
                self._places[f"{name}.{place}" if name in self._places else name or f"Unnamed: {place}"] = (
                    place
                )
        self.names = list(self._places)
        self._cells: dict[str, Cells] = {}
        self.in_memory: pa.Table | None = None  # the same columns, if they came as Arrow's
        # Of a text file:
        self.skipped: Counter[str] = Counter()  # the lines that are no rows, by their kind
        self.above: list[tuple[str, str]] = []  # the kind and text of those above the first row
        self.doubt: str | None = None  # why its rows may be shifted, and the remedy
        self.declared_nodes: int | None = None  # by a first line of sizes

    @staticmethod
    def of_header(header: list[str], where: str = "") -> "InputTable":
        """One without rows, to look up names in."""
        return InputTable(where, header, 0, lambda places: (), Workspace(Path(), 0))

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def refuse_repeated_names(self) -> None:
        for name in self.repeated_names:
            raise self.fault(f"it has two columns called {name!r}. Rename or remove one.")

    def load(self, names: Sequence[str]) -> None:
        """Read these columns in one pass."""
        if absent := [name for name in dict.fromkeys(names) if name not in self._cells]:
            for name, column in zip(absent, self._read([self._places[name] for name in absent])):
                self.replace(name, column)

    def replace(self, name: str, column: pa.ChunkedArray) -> None:
        self._cells[name] = Cells(column, partial(self.cell, name), self.work)

    def release(self) -> None:
        """Free the cells. What is known about the table stays."""
        del self._read, self._cells
        self.in_memory = None

    def alias(self, name: str, own: str) -> None:
        """Let the column `own` answer to `name` too."""
        self._places[name] = self._places[own]

    def small_matrix(self, names: Sequence[str]) -> np.ndarray | None:
        """[rows, names] with NaN for null, if these are a few rows of typed numbers. It takes no step per column."""
        if self.in_memory is None or not 0 < self.height <= _FEW_ROWS:
            return None
        chosen = self.in_memory.select(list(map(self._places.__getitem__, names)))
        try:
            batches = filter(len, chosen.to_batches())
            return np.concatenate([batch.to_tensor(null_to_nan=True).to_numpy() for batch in batches])
        except (pa.ArrowTypeError, pa.ArrowNotImplementedError):
            return None

    def __getitem__(self, name: str) -> Cells:
        if name not in self._cells:
            self.load([name])
        return self._cells[name]

    def occurring(self, values: list[str]) -> set[str]:
        """Those of `values` that its text columns hold."""
        texts = filter(is_text, (self[name].column for name in self.names))
        found = (pc.unique(text.filter(pc.is_in(text, pa.array(values, pa.string())))) for text in texts)
        return {value.as_py() for distinct in found for value in distinct}

    @cached_property
    def _lowered(self) -> list[str]:
        return list(map(str.lower, self.names))

    def _in_any_case(self, key: str) -> list[str]:
        return (
            [name for name, own in zip(self.names, self._lowered) if own == key]
            if key in self._lowered
            else []
        )

    def find(self, key: Key) -> str | None:
        """The column with this name, else with this name in another case, else at this position."""
        if isinstance(key, str):
            if key in self._places:
                return key
            alike = self._in_any_case(key.strip().lower())
            if len(alike) == 1 or not re.fullmatch(r"-?\d+", key):
                return alike[0] if len(alike) == 1 else None
        return self.names[int(key)] if -len(self.names) <= int(key) < len(self.names) else None

    def column(self, key: Key, option: str) -> str:
        if (name := self.find(key)) is None:
            has = f"Its columns are {listed(self.names)}{'' if self.has_header else ', as it has no header'}."
            raise DglsampError(f"{self.where} has no column {key!r} for {option}. {has}")
        return name

    def find_all(self, keys: Any) -> list[Key]:
        """Expand a list, or text with commas, of names, positions, slices (1:-1), ranges (1-5) and globs."""
        if not isinstance(keys, str | int | np.integer | Sequence):
            raise DglsampError(f"{self.where}: {keys!r} is neither a column's name nor its position.")
        if isinstance(keys, int | np.integer) or (isinstance(keys, str) and self.find(keys)):
            return [keys if isinstance(keys, str) else int(keys)]
        if not isinstance(keys, str) or "," in keys:
            several = keys.split(",") if isinstance(keys, str) else keys
            return [one for key in several for one in self.find_all(key)]
        if ends := re.fullmatch(r"(-?\d+)?:(-?\d+)?", keys):
            return [*self.names[slice(*(int(end) if end else None for end in ends.groups()))]] or [keys]
        if (ends := re.fullmatch(r"(\d+)-(\d+)", keys)) and int(ends[2]) < len(self.names):
            return [*self.names[int(ends[1]) : int(ends[2]) + 1]] or [keys]
        return [*fnmatch.filter(self.names, keys.strip())] or [keys]

    def columns(self, keys: Any, option: str) -> list[str]:
        return list(dict.fromkeys(self.column(key, option) for key in self.find_all(keys)))

    def fault(self, text: str) -> DglsampError:
        return DglsampError(f"{self.where}: {text}")

    def ambiguous(self, what: str, candidates: list[str], remedy: str) -> DglsampError:
        return self.fault(f"{what} could be {listed(candidates)}. Choose with {remedy}.")

    def cell(self, name: str, row: int, first_row: int = 0) -> str:
        return f"{self.where}, data row {first_row + row + 1:,}, column {name!r}"

"""The times of rows, edges and examples, as int64 on a store's one scale.

On the scale "dates" a time is microseconds since 1970 in UTC. On the scale "numbers", which is that of years and
steps, it is the number times a million.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import ALWAYS, NEVER
from dglsamp.store.ingest.encoders import instants
from dglsamp.store.ingest.encoders.instants import DAY, NO_TIME, SECOND, Locate
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import Schema, TableSchema

DATES, NUMBERS = "dates", "numbers"
_IN_WORDS = {DATES: "dates or Unix times", NUMBERS: "plain numbers"}
_PLACEHOLDER = r"\D*|(0+|-1|99991231)(\.0*)?"


def as_numbers(column: cells.Column) -> np.ndarray | None:
    """float64 with NaN for an empty cell, if it holds nothing but numbers."""
    if cells.is_text(column):
        column = cells.cast_or_none(instants.given_text(column), pa.float64()) or column
    is_number = any(
        test(column.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    )
    return np.asarray(cells.floats(column)) if is_number else None


def without_placeholders(column: cells.Column) -> cells.Column:
    """Null for what stands for "not yet" among dates: a word, 0, -1 or 99991231."""
    if pa.types.is_nested(column.type) or pa.types.is_temporal(column.type) or "binary" in str(column.type):
        return column
    is_placeholder = cells.matches(cells.text(column), _PLACEHOLDER).fill_null(False)
    return pc.if_else(is_placeholder, None, column)


def has_one_unit(column: cells.Column) -> bool:
    """A huge number among Unix times would pass for their unit, and move all the others to 1970."""
    if (numbers := as_numbers(column)) is None or not len(numbers := numbers[~np.isnan(numbers)]):
        return True
    usual = instants.unix_unit(0, np.median(numbers))
    return usual in (None, instants.unix_unit(0, numbers.max()))


def _scaled(numbers: np.ndarray, factor: float, locate: Locate) -> np.ndarray:
    for row in np.flatnonzero(abs(numbers) * factor >= 2.0**62)[:1]:
        raise DglsampError(f"{locate(row)}: {numbers[row]:g} is too large for a time. Use a coarser unit.")
    return np.where(np.isnan(numbers), NEVER, np.rint(np.nan_to_num(numbers) * factor).astype(np.int64))


def are_clocks(times: np.ndarray) -> bool:
    """Whether they are times of day, without a date."""
    known = times[times != NEVER]
    return bool(len(known) and abs(known).max() < DAY and known.any())


def read(
    column: cells.Column, locate: Locate, are_plain: bool, order: str | None = None, hint: str | None = None
) -> tuple[np.ndarray, str | None, str | None]:
    """The times, with NEVER for an empty cell; their scale, unless all are empty; and the order as in `instants`.

    With `are_plain`, numbers are never Unix times, or dates like 20240131.
    """
    if column.null_count == len(column):
        return np.full(len(column), NEVER), None, order
    if pa.types.is_nested(column.type) or pa.types.is_duration(column.type) or "binary" in str(column.type):
        raise DglsampError(f"{locate(0)}: {column.type} is no time. Give dates or numbers.")
    if (numbers := as_numbers(column)) is not None:
        low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
        if per_second := None if are_plain else instants.unix_unit(low, high):
            return _scaled(numbers, SECOND / per_second, locate), DATES, None
        if are_plain or not 1800_01_01 <= low <= high <= 2200_12_31:
            return _scaled(numbers, SECOND, locate), None if np.isnan(low) else NUMBERS, None
    found, order = instants.read(column, locate, order, hint)
    return np.where(found == NO_TIME, NEVER, found), DATES, order


@dataclass
class Clock:
    """Reads all the time columns of one store, and sees that they have one scale."""

    schema: Schema
    scale: str | None
    set_by: str = "the schema's time_scale says"
    first: int = NEVER  # of all the times seen
    last: int = ALWAYS

    def see(self, times: np.ndarray) -> None:
        is_known = (times != NEVER) & (times != ALWAYS)
        self.first = int(times.min(initial=self.first, where=is_known))
        self.last = int(times.max(initial=self.last, where=is_known))

    def overlaps(self, times: np.ndarray) -> bool:
        return bool(times.min() <= self.last and self.first <= times.max())

    def read(self, table: InputTable, own: TableSchema) -> np.ndarray:
        """The table's own times. Completes its `time_order`."""
        column, where = table[own.time], f"{table.where}, column {own.time!r},"
        are_plain = self.schema.time_scale == NUMBERS
        found, scale, own.time_order = read(
            column.column, column.locate, are_plain, own.time_order, self.schema.date_order
        )
        if scale == DATES and are_clocks(found):
            raise DglsampError(f"{where} holds times of day without dates. Name a column of dates.")
        if scale and self.scale and scale != self.scale:
            raise DglsampError(
                f"{where} holds {_IN_WORDS[scale]}, and {self.set_by} {_IN_WORDS[self.scale]}. Write all times "
                "in one way. If large numbers are no Unix times, put `time_scale: numbers` in the schema."
            )
        if scale and not self.scale:
            self.scale, self.set_by = scale, f"{where} holds"
        self.see(found)
        return found


def on_scale(column: cells.Column, locate: Locate, store: Any) -> np.ndarray:
    """Times to compare with those of `store`. None may be empty."""
    if store.time_scale is None:
        raise DglsampError(
            f"{locate(0)}: {store.path} has no times. Leave them out, or ingest it with a `time`."
        )
    try:
        found, scale, _ = read(
            column, locate, store.time_scale == NUMBERS, hint=(store.schema or {}).get("date_order")
        )
    except DglsampError as error:  # only ingest has that option
        raise DglsampError(str(error).replace("Pass --date-order.", "Write it like 2024-01-31.")) from None
    for row in np.flatnonzero(found == NEVER)[:1]:
        raise DglsampError(f"{locate(row)}: the time is empty. Fill it in, or remove the row.")
    if scale and (scale != store.time_scale or (scale == DATES and are_clocks(found))):
        raise DglsampError(
            f"{locate(0)}: the times of {store.path} are {_IN_WORDS[store.time_scale]}, and {column[0]} is not "
            "one. Write it as the store's tables do."
        )
    return found


def store_times(values: Any, store: Any) -> np.ndarray:
    """int64 [n] on the scale of `store`, from one or many datetimes, dates, NumPy datetimes, strings or numbers."""
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        given = values.tolist() if hasattr(values, "numpy") else values  # a tensor
        given = np.atleast_1d(given if hasattr(given, "dtype") else np.array(given, object))
        if given.dtype == object and all(isinstance(one, np.generic) for one in given):
            given = np.array(given.tolist())
        try:
            values = pa.array(given.astype("M8[us]") if given.dtype.kind == "M" else given, from_pandas=True)
        except (pa.ArrowException, TypeError) as error:
            raise DglsampError(f"Times must be all dates, all text or all numbers ({error}).") from error
    return on_scale(values, lambda row: f"Time {row + 1:,}", store)

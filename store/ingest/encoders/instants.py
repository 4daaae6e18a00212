"""A column of dates and times, however it is written, as microseconds since 1970."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.readers import cells

type Locate = Callable[[int], str]  # names a row's cell for a message

NO_TIME = np.iinfo(np.int64).min  # an empty cell
SECOND, DAY = 10**6, 86_400 * 10**6

_EMPTY = "|".join(["nat", "unknown", "000[01]-0[01]-0[01].*"])  # the last is how databases say so
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|ust|t?ember|ober|e|y|t)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_NTH = r"\d\d?(?:st|nd|rd|th|\.)?"
_DATE = rf"{cells.DATE}|[0-3]\d-[0-3]\d-\d\d|[0-3]\d\.[0-3]\d\.\d\d|\d{{4}}-{_MONTH}-\d\d?"
_DATE += rf"|({_NTH}[- /]{_MONTH}\.?|{_MONTH}\.? {_NTH}),?[- /](\d\d)?\d\d|{_MONTH}\.?[- ]\d{{4}}"
_PATTERN = rf"{_WEEKDAY}({_DATE})((t|,? +){cells.CLOCK})?|([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_PARTS = (
    rf"^{_WEEKDAY}(?P<date>[^:]*?)(?:(?:^|t|,? +)(?P<clock>\d\d?:[\d:.,]+(?: ?[ap]m)?) ?"
    r"(?P<zone>z|utc|gmt)?(?P<sign>[+-]?)(?P<offset>[\d:]*))?$"
)
LEAST_SHARE = 0.9  # of a column's cells. The others are then faults.

# Formats for strptime. %y comes before %Y, which would read 24 as the year 24.
_ORDERED = {"dmy": ["%d-%m-%y", "%d-%m-%Y"], "mdy": ["%m-%d-%y", "%m-%d-%Y"], "ymd": ["%y-%m-%d"]}
_CERTAIN = ["%d-%b-%y", "%d-%b-%Y", "%b-%d-%y", "%b-%d-%Y", "%b-%Y", "%Y-%m-%d", "%Y-%b-%d", "%Y-%m"]
_CLOCKS = ["%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S%p", "%I:%M%p", "%I:%M:%S.%f%p"]
_YEAR_100, _YEAR_1900 = np.array(["0100", "1900"], "M8[us]").view(np.int64)
ORDERS = tuple(_ORDERED)


def given_text(column: cells.Column) -> cells.Column:
    text = cells.text(column)
    return pc.if_else(cells.matches(text, _EMPTY), None, text)


def _has_time_type(column: cells.Column) -> bool:
    return any(
        is_type(column.type) for is_type in (pa.types.is_timestamp, pa.types.is_date, pa.types.is_time)
    )


def written_as_times(text: cells.Column) -> cells.Column:
    return cells.matches(given_text(text), _PATTERN)


def are_times(column: cells.Column) -> bool:
    if not cells.is_text(column):
        return _has_time_type(column)
    return (pc.mean(written_as_times(column)).as_py() or 0) >= LEAST_SHARE


def _microseconds(times: cells.Column) -> np.ndarray:
    if pa.types.is_time(times.type):
        times = times.cast(pa.time64("us"), safe=False)
    else:
        times = times.cast(pa.timestamp("us"), safe=False)
    return np.asarray(times.cast(pa.int64()).fill_null(NO_TIME))


def _parsed(text: cells.Column, formats: list[str]) -> np.ndarray:
    """By the first format that fits, or else NO_TIME. Arrow's own strptime would accept 31 February."""
    import duckdb

    distinct = pc.unique(text)
    if distinct[:2].to_pylist() == [""]:  # no cell has this part, so spare the connection
        return np.full(len(text), NO_TIME)
    with duckdb.connect(config={"threads": 1}) as database:
        rows = database.from_arrow(pa.table({"cell": distinct}))
        found = pa.table(rows.project(f"try_strptime(cell, {formats})::timestamp").arrow())[0]
    return _microseconds(found.take(pc.index_in(text, distinct)))


def unix_unit(low: float, high: float) -> int | None:
    """How many of these numbers make a second, if their range is that of Unix times."""
    units = (1, 10**3, 10**6, 10**9)
    return next(
        (unit for unit in units if 10**8 * unit <= high < 10**10 * unit and low > -(10**10) * unit), None
    )


def _from_numbers(numbers: cells.Column) -> cells.Column:
    """Unix times in any unit as timestamps, 20240131 as a date's text, and other numbers as they are."""
    low, high = cells.extremes(pa.chunked_array([cells.whole(numbers := cells.floats(numbers))]))
    numbers = pc.if_else(pc.is_nan(numbers), None, numbers)
    if per_second := unix_unit(low, high):
        return pc.round(pc.multiply(numbers, SECOND / per_second)).cast(pa.int64()).cast(pa.timestamp("us"))
    return pc.replace_substring_regex(numbers.cast(pa.string()), r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")


def _from_text(
    text: cells.Column, locate: Locate, order: str | None, hint: str | None
) -> tuple[np.ndarray, str | None]:
    distinct = pc.unique(text).drop_null()
    places = np.asarray(pc.index_in(text, distinct).fill_null(-1))

    def refuse(is_faulty: np.ndarray, fault: str) -> None:
        for row in np.flatnonzero(np.append(is_faulty, False)[places])[:1]:
            raise DglsampError(f"{locate(row)}: {text[row].as_py()!r} {fault}")

    parts = pc.extract_regex(pc.utf8_lower(distinct), _PARTS)
    is_time = pc.and_(cells.matches(distinct, _PATTERN), parts.is_valid())
    refuse(~np.asarray(is_time), no_time := "is no date or time. Correct or empty it.")
    date, clock, zone, sign, offset = parts.flatten()
    has_date, has_clock, has_name, has_offset = (
        np.asarray(pc.not_equal(part, "")) for part in (date, clock, zone, sign)
    )
    if (has_zone := has_name | has_offset).any():
        refuse(has_clock & ~has_zone, "has no offset from UTC, and other cells have. Write one.")
    for pattern, plain in ((_MONTH, r"\1"), (r"(\d)(st|nd|rd|th)", r"\1"), ("[-/., ]+", "-")):
        date = pc.replace_substring_regex(date, pattern, plain)
    refuse(
        np.asarray(cells.matches(date, r".*\b([45]\d|6[0-8])\b.*")), "could be in either century. Write it."
    )

    # An order is proved if no other fits every cell, or if all that fit give the same days.
    days = {one: _parsed(date, _ORDERED[one] + _CERTAIN) for one in ([order] if order else ORDERS)}
    faults = {one: has_date & (days[one] < _YEAR_100) for one in days}
    best = min(days, key=lambda one: (faults[one].sum(), one != hint))
    refuse(faults[best], f"is no date in the order {best}. Correct or empty it.")
    fitting = [one for one in days if not faults[one].any()]
    differs = np.any([days[one] != days[best] for one in fitting], 0)
    if best != hint:
        refuse(differs, f"could be in the order {' or '.join(fitting)}. Pass --date-order.")

    # DuckDB 1.1 reads a fraction of a second rightly only if it has six digits.
    for pattern, plain in ((" ", ""), (r"[.,](\d+)", r".\100000"), (r"(\.\d{6})\d*", r"\1")):
        clock = pc.replace_substring_regex(clock, pattern, plain)
    clocks = _parsed(clock, _CLOCKS)
    offsets = _parsed(offset, ["%H:%M", "%H%M", "%H"])
    refuse((has_clock & (clocks == NO_TIME)) | (has_offset & (offsets == NO_TIME)), no_time)
    instants = np.where(has_date, days[best], 0) + np.where(has_clock, clocks - _YEAR_1900, 0)
    instants -= np.where(has_offset, offsets - _YEAR_1900, 0) * np.where(pc.equal(sign, "-"), -1, 1)
    is_moot = len(fitting) == len(ORDERS) and not differs.any()
    return np.append(instants, NO_TIME)[places], None if is_moot else best


def read(
    column: cells.Column, locate: Locate, order: str | None = None, hint: str | None = None
) -> tuple[np.ndarray, str | None]:
    """int64 [rows] with NO_TIME for an empty cell, and the order of day, month and year if it mattered.

    `order` must fit every cell, whereas `hint` only chooses among several that do. A time with an offset is in UTC.
    """
    if not _has_time_type(column):
        column = given_text(column)
        if column.null_count == len(column):
            return np.full(len(column), NO_TIME), None
        column = _from_numbers(numbers) if (numbers := cells.cast_or_none(column, pa.float64())) else column
    if not cells.is_text(column):
        return _microseconds(column), None
    for iso in (pa.timestamp("us"), pa.timestamp("us", "UTC")):  # many times faster
        if times := cells.cast_or_none(column, iso):
            return _microseconds(times), None
    return _from_text(column, locate, order, hint)

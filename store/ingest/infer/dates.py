"""Which columns of a store with times are dates. As a plain feature, a later date would show the future."""

import numpy as np
import pyarrow.compute as pc

from dglsamp.store.ingest import names
from dglsamp.store.ingest.encoders import instants
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.times import NUMBERS, Clock, as_numbers, without_placeholders

_FIRST_DAY = 1800_01_01


def _as_instants(numbers: np.ndarray) -> np.ndarray:
    """Microseconds, if nearly all are Unix times or like 20240131; else nothing."""
    for start, end in cells.UNIX_PERIODS:
        if (fits := (start <= numbers) & (numbers <= end)).mean() >= instants.LEAST_SHARE:
            return numbers[fits] * instants.SECOND / (instants.unix_unit(start, end) or 1)
    year, month, day = numbers // 10_000, numbers // 100 % 100, numbers % 100
    fits = np.isin(year, range(1800, 2201)) & np.isin(month, range(1, 13)) & np.isin(day, range(1, 32))
    if fits.mean() < instants.LEAST_SHARE:
        return numbers[:0]
    months = ((year - 1970) * 12 + month - 1)[fits].astype(np.int64).astype("M8[M]")
    return months.astype("M8[us]").view(np.int64) + (day[fits] - 1) * instants.DAY


def _are_dates(name: str, numbers: np.ndarray, clock: Clock) -> bool:
    moments = _as_instants(numbers)
    if clock.scale == NUMBERS:
        return bool(len(moments) or names.may_name_a_time(name)) and clock.overlaps(numbers * instants.SECOND)
    return len(moments) > 0 and (names.speaks_of_time(name) or clock.overlaps(moments))


def is_date(name: str, column: cells.Cells, clock: Clock) -> bool:
    """It may yet prove unreadable on the store's scale, and is then left out."""
    if column.kind not in ("number", "text") or column.is_flag:
        return False
    if column.range[1] < _FIRST_DAY and not names.may_name_a_time(name):
        return False
    values = pc.unique(cells.text(column.distinct)).drop_null()
    given = without_placeholders(values).drop_null()
    if not len(given):
        return False
    # Few different words stand for "not yet". Among many, a date or a number is a chance.
    least = 1 if names.names_an_instant(name) else len(values) / 2
    if (numbers := as_numbers(given)) is None:
        return instants.written_as_times(given).true_count >= least
    return len(given) >= least and (names.names_an_instant(name) or _are_dates(name, numbers, clock))

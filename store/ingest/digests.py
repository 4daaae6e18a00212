"""A hash of each row's content, which orders rows without regard to their order in the file."""

import zlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.arrays import spans
from dglsamp.store.ingest import names
from dglsamp.store.ingest.encoders.instants import are_times
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import EDGE_DATE, OFF_SCALE, TableSchema

_PIECE_ROWS = 1 << 14
_PLAIN_NUMBER = r"-?\d+(\.\d+)?(e[+-]?\d+)?"


def _mixed(words: np.ndarray) -> np.ndarray:
    words = (words + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    words = (words ^ (words >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return words ^ (words >> np.uint64(32))


def _of_runs(words: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """One hash per run of words."""
    ends = lengths.cumsum()
    places = np.arange(len(words)) - (ends - lengths).repeat(lengths)
    sums = np.append(np.uint64(0), _mixed(_mixed(words) + places.view(np.uint64)).cumsum())
    return sums[ends] - sums[ends - lengths]


def _of_cells(column: pa.Array) -> np.ndarray:
    """Numbers count by their values, whatever their type."""
    if cells.is_list(column):
        return _of_runs(
            _of_cells(column.flatten()), np.asarray(column.value_lengths().fill_null(0), np.int64)
        )
    if (
        pa.types.is_floating(column.type)
        or pa.types.is_integer(column.type)
        or pa.types.is_boolean(column.type)
    ):
        values = np.asarray(cells.floats(column)) + 0.0
        return np.where(np.isnan(values), np.nan, values).view(np.uint64)
    text = column if column.type == pa.large_string() else column.cast(pa.large_string())
    offsets, letters = cells.bytes_of(text.fill_null("") if text.null_count else text)
    return _of_runs(letters.astype(np.uint64), np.diff(offsets))


def _of_written(column: pa.Array) -> np.ndarray:
    """Text that is empty or a number counts as it would in a column of numbers."""
    text = cells.text(column)
    numbers = pc.if_else(cells.matches(text, _PLAIN_NUMBER), text, None).cast(pa.float64())
    is_word = np.asarray(pc.and_(text.is_valid(), numbers.is_null()))
    return np.where(is_word, _of_cells(column), _of_cells(numbers))


def digest(table: InputTable, columns: Iterable[str], is_timed: bool = False) -> np.ndarray:
    """int64 [rows]. The order of the columns does not matter. With times, neither do a cell's fellows."""
    total = table.work.empty((table.height,), np.uint64)
    for name in columns:
        if (given := table[name]).kind == "other":
            continue
        is_written = is_timed and cells.is_text(given.column) and given.plain is None
        column = given.likely_numbers if given.kind == "number" and not is_written else given.column
        hashed, salt = _of_written if is_written else _of_cells, zlib.crc32(name.encode())
        for span in spans(table.height, _PIECE_ROWS):
            total[span] += _mixed(_mixed(hashed(cells.whole(column[span]))) + np.uint64(salt))
    return total.view(np.int64)


def lasting_columns(table: InputTable, schema: TableSchema) -> list[str]:
    """Those without a role, and without dates: a date may be filled in after its row's time."""
    free = [name for name in table.names if name not in schema.roles() and not names.is_row_counter(name)]
    dates = schema.of_kind("time")
    dates += [name for name, one in schema.columns.items() if one.why in (EDGE_DATE, OFF_SCALE)]
    return [
        n
        for n in free
        if n not in dates and not (table[n].kind in ("time", "text") and are_times(table[n].column))
    ]


def row_ids(table: InputTable, schema: TableSchema, is_timed: bool) -> pa.Array:
    """Distinct ids for a table that has keys and no ids: a hash of a row's keys and time, and its rank among such."""
    named = digest(table, [*(schema.keys or ()), *schema.uses().get("time", ())], is_timed).view(np.uint64)
    everything = digest(table, [name for name in table.names if not names.is_row_counter(name)], is_timed)
    starts = (named >> np.uint64(12)).view(np.int64)  # exact as a float, and with room to count on
    order = np.lexsort((everything, digest(table, lasting_columns(table, schema), is_timed), starts))
    counted, found = np.arange(len(order)), np.empty(len(order), np.int64)
    found[order] = np.maximum.accumulate(starts[order] - counted) + counted
    return pa.array(found)

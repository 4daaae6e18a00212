"""From a table's cells to numbers, booleans and lists."""

import re
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError

MISSING = ["", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "<na>", "?", "-", "\\n"]
TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
# Each pattern matches a text in one way only, or a near miss would take exponential time.
_NUMBER = r"[+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d+)?"
_ITEM = _NUMBER.replace("[.,]", r"\.")
_GROUP_MARKS = "'\u2019\u00a0\u202f"
_GROUPED = rf"[+-]?\d{{1,3}}(?:[,. {_GROUP_MARKS}]\d{{3}})+(?:[.,]\d+)?"
_IS_NUMBER = re.compile(rf"{_NUMBER}|[+-]?inf(?:inity)?|{_GROUPED}", re.I)
_NEGATED = r"^(?:\((\d[\d.,]*)\)|(\d[\d.,]*)-)$"  # as accountants write it: (1.5) or 1.5-
_IS_WHOLE = re.compile(r"[+-]?\d+(?:[.,]0*)?")
_IS_LIST = re.compile(rf"\[.*\]|\(?{_ITEM}(?:[,;\s]+{_ITEM})+,?\)?", re.S)

Column: TypeAlias = pa.Array | pa.ChunkedArray


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    return _IS_NUMBER.fullmatch(cell.replace("\u2212", "-")) is not None


def _is_whole(cell: str) -> bool:
    if re.fullmatch(r"[+-]?[\d.]+[eE]\+\d+", cell):
        return float(cell).is_integer()
    return _IS_WHOLE.fullmatch(cell) is not None


def kind_of(sample: list[str]) -> str:
    """One of "empty", "whole", "fraction", "list" or "text". A few words among numbers are faults."""
    given = [cell for cell in sample if not is_missing(cell)]
    distinct = set(given)
    if not distinct:
        return "empty"
    if all(cell.lower() in TRUTHS for cell in distinct):
        return "whole"
    numbers = set(filter(is_number, distinct))
    # With no plain number beside it, (1,2) is a pair.
    numbers |= {cell for cell in distinct if (numbers or "," not in cell) and re.match(_NEGATED, cell)}
    if len(numbers) == len(distinct) or 3 * sum(cell in numbers for cell in given) >= 2 * len(given):
        return "whole" if all(map(_is_whole, numbers)) else "fraction"
    return "list" if all(map(_IS_LIST.fullmatch, distinct - numbers)) else "text"


def is_text(column: Any) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def is_list(column: Any) -> bool:
    return isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def whole(column: Column) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def trimmed(column: Column) -> Column:
    """Large strings stay large: Arrow cannot narrow even a slice that lies past 2 GB."""
    return pc.utf8_trim_whitespace(column if is_text(column) else column.cast(pa.string()))


def text(column: Column) -> Column:
    """Trimmed, with null for a cell that is empty or says so."""
    column = trimmed(column)
    return pc.if_else(pc.is_in(pc.utf8_lower(column), pa.array(MISSING)), None, column)


def is_blank(column: Column) -> bool:
    return (text(column) if is_text(column) else column).null_count == len(column)


def _tidy_numbers(column: Column, decimal_mark: str) -> Column:
    column = pc.utf8_lower(text(column))
    truth = pa.array(TRUTHS.values(), column.type).take(pc.index_in(column, pa.array(TRUTHS.keys())))
    column = pc.replace_substring(pc.coalesce(truth, column), "\u2212", "-")
    column = pc.replace_substring_regex(column, r"^\+", "")
    column = pc.replace_substring_regex(column, _NEGATED, r"-\1\2")
    others = {".": ",", ",": ". ", "": ""}[decimal_mark] + _GROUP_MARKS
    grouped = pc.match_substring_regex(
        column, rf"^-?[1-9]\d{{0,2}}([{others}]\d{{3}})+([{decimal_mark or '.'}]\d+)?$"
    )
    column = pc.if_else(grouped, pc.replace_substring_regex(column, f"[{others}]", ""), column)
    return pc.replace_substring(column, ",", ".") if decimal_mark == "," else column


def numbers(column: Column, dtype: Any, locate: Callable[[int], str], decimal_mark: str = "") -> Any:
    """A NumPy array of floats, with NaN for an empty cell. `locate` names the place of a faulty cell."""
    target = pa.from_numpy_dtype(dtype)
    if not is_text(column):
        try:
            return np.asarray(column.cast(target, safe=False))
        except pa.ArrowException as error:
            raise DglsampError(
                f"{locate(0)}: {column.type} is not a number. Leave the column out."
            ) from error
    if decimal_mark != ",":
        try:
            return np.asarray(column.cast(target))
        except pa.ArrowInvalid:
            pass
    tidy = _tidy_numbers(column, decimal_mark)
    valid = pc.match_substring_regex(tidy, r"^-?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$")
    if (bad := pc.index(valid, False).as_py()) >= 0:
        raise DglsampError(
            f"{locate(bad)}: {column[bad].as_py()!r} is not a plain number. Write it with a decimal point "
            "and no unit or thousands separator, or leave the column out."
        )
    return np.asarray(tidy.cast(target))


def lists(column: Column, separators: str = r"[,;\s]+") -> pa.Array:
    """A list column as it is; or text such as "[1, 2]", "1 2" or "['a', 'b']" as lists of text."""
    if is_list(column):
        return whole(column)
    inside = pc.utf8_trim(text(column), "[]() \n,")
    items = whole(pc.split_pattern_regex(inside, separators))
    flat = text(pc.utf8_trim(items.flatten(), "'\" "))
    offsets = pc.subtract(items.offsets, items.offsets[0]).cast(pa.int32())
    return pa.ListArray.from_arrays(offsets, flat, mask=items.is_null())

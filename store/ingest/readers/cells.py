"""One column's cells as numbers, lists or categories. Whatever is said of a column holds for all its rows."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.arrays import spans
from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.names import SPLIT_WORDS
from dglsamp.store.workspace import Workspace, in_threads

Column: TypeAlias = pa.Array | pa.ChunkedArray

MISSING = ["", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "<na>", "?", "-", "\\n"]
NO_CATEGORY = ["?", "\\N", "<NA>", "#N/A", "N/A", "n/a", "NA", "NaN", "nan", "None", "NULL", "null"]
NO_CATEGORY += ["unknown", "Unknown", "unlabeled", "unlabelled"]
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_GROUP_MARKS = " '\u2019\u00a0\u202f"
_PIECE_ROWS = 1 << 18


def _number(decimal: str) -> str:
    """The pattern of a number with this decimal mark."""
    groups = _GROUP_MARKS + ".,".replace(decimal, "")
    body = rf"(\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)([{decimal}]\d*)?|[{decimal}]\d+"
    return (
        rf"[+\-−]?(({body})(e[+-]?\d+)?|inf|infinity)|\(({body})\)|({body})-"  # (1.5) and 1.5- are negative
    )


DIGITS, _TRUTH = f"{_number('.')}|{_number(',')}", "|".join(_TRUTHS)
NUMBER = f"{DIGITS}|{_TRUTH}"
_ITEM = r"([+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|none|null)"
_VECTOR = rf"[\[(]\s*({_ITEM}[,;\s]+)*{_ITEM},?\s*[\])]|{_ITEM}([,;\s]+{_ITEM})+,?"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m|z|utc|[+-]\d\d(:?\d\d)?)?"
_TIME = rf"(19|20)\d\d-[01]\d|(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d)([ t]{_CLOCK})?"


def is_text(column: Any) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def is_list(column: Any) -> bool:
    return isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def whole(column: Column) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def matches(text: Column, pattern: str) -> Column:
    return pc.match_substring_regex(text, rf"(?is)\A(?:{pattern})\z")


def _refutes(first: list[Any], pattern: str) -> bool:
    """Whether a short one of some cells fails to match. Arrow would compile the pattern for every column."""
    given = (cell.strip() for cell in first if isinstance(cell, str) and len(cell) < 24)
    return any(cell.lower() not in MISSING and not re.fullmatch(f"(?is){pattern}", cell) for cell in given)


def all_match(text: Column, pattern: str) -> bool:
    """Whether all but the nulls match. A few cells can refute it quickly; only all can prove it."""
    return not _refutes(text[:8].to_pylist(), pattern) and pc.all(matches(text, pattern), min_count=0).as_py()


def trimmed(column: Column) -> Column:
    return pc.utf8_trim_whitespace(column if is_text(column) else column.cast(pa.string()))


def text(column: Column) -> Column:
    """Trimmed, with null for a cell that is empty or says so."""
    column = trimmed(column)
    return pc.if_else(pc.is_in(pc.utf8_lower(column), pa.array(MISSING)), None, column)


def categories(column: Column, absent: list[str] | None = None) -> Column:
    """Text, with null for the words in `absent`. By default NA is one of them, except among two-letter codes."""
    column = trimmed(column)
    if absent is None:
        others = pc.unique(text(pc.unique(column))).drop_null()
        are_codes = len(others) and all_match(others, "(?-i:[A-Z]{2})")
        absent = [word for word in NO_CATEGORY if word != "NA" or not are_codes]
    return pc.if_else(pc.is_in(column, pa.array(["", *absent])), None, column)


def cast_or_none(column: Column, target: pa.DataType) -> Column | None:
    try:
        column[:8].cast(target)  # a failing cast is slow, so let it fail on a few
        return column.cast(target)
    except pa.ArrowInvalid:
        return None


def exact_integers(column: pa.Array) -> pa.Array | None:
    """Text as integers, if writing those gives the same text: `7`, but neither `007` nor `0x7`."""
    if not is_text(column) or not len(column) or not str(column[0].as_py()).lstrip("-").isdecimal():
        return None
    if (integers := cast_or_none(column, pa.int32())) is None:
        integers = cast_or_none(column, pa.int64())
    if integers is None or column.null_count:
        return None
    _, offsets, data = column.buffers()
    offsets = np.frombuffer(offsets, np.int32 if column.type == pa.string() else np.int64)
    starts = offsets[column.offset : column.offset + len(column)]
    doubtful = np.flatnonzero(np.frombuffer(data, np.uint8).take(starts) <= ord("0"))  # a sign or a zero
    doubtful = doubtful[offsets[column.offset + doubtful + 1] - starts[doubtful] > 1]
    is_exact = not len(doubtful) or integers.take(doubtful).cast(column.type).equals(column.take(doubtful))
    return integers if is_exact else None


def lists(column: Column, separators: str = r"[,;\s]+") -> pa.Array:
    """A list column as it is; or text such as "[1, 2]", "1 2" or "['a', 'b']" as lists of text."""
    if is_list(column):
        return whole(column)
    inside = pc.replace_substring_regex(column, r"(?s)\A[\[({]\s*(.*?)[\s,]*[\])}]\z", r"\1")
    items = whole(pc.split_pattern_regex(pc.utf8_rtrim(inside, ", "), separators))
    offsets = pc.subtract(items.offsets, items.offsets[0]).cast(pa.int32())
    return pa.ListArray.from_arrays(offsets, pc.utf8_trim(items.flatten(), "'\" "), mask=items.is_null())


def _plain_spelling(numbers: Column, decimal: str) -> Column:
    numbers = pc.utf8_lower(numbers)
    truths = pa.array(_TRUTHS.values(), numbers.type).take(pc.index_in(numbers, pa.array(_TRUTHS.keys())))
    numbers = pc.replace_substring_regex(
        pc.coalesce(truths, numbers), r"^(?:\((.*)\)|(.*)-|−(.*))$", r"-\1\2\3"
    )
    numbers = pc.replace_substring_regex(numbers, f"[{_GROUP_MARKS}{'.,'.replace(decimal, '')}]", "")
    return pc.replace_substring(numbers, ",", ".")


def _extremes(numbers: Column) -> tuple[float, float]:
    low, high = pc.min_max(numbers if pa.types.is_integer(numbers.type) else floats(numbers)).as_py().values()
    return (np.nan, np.nan) if low is None else (float(low), float(high))


class Cells:
    """A whole column. `locate(row)` names a cell's place for a message."""

    def __init__(self, column: pa.ChunkedArray, locate: Callable[[int], str], work: Workspace) -> None:
        self.column, self.locate, self.work = column, locate, work
        self._numbers: dict[str | None, pa.ChunkedArray] = {}

    def pieces(self) -> Iterator[tuple[int, Column]]:
        """Runs of rows, and the first row of each, so that a mapped column is never copied whole."""
        return ((span.start, self.column[span]) for span in spans(len(self.column), _PIECE_ROWS))

    def all_match(self, pattern: str) -> bool:
        if _refutes(self.column[:8].to_pylist(), pattern):
            return False
        return all(all_match(text(piece), pattern) for _, piece in self.pieces())

    def _convert(self, convert: Callable[[int, Column], Column | None]) -> pa.ChunkedArray | None:
        chunks, each = [], in_threads if len(self.column) > _PIECE_ROWS else map
        for converted in each(lambda piece: convert(*piece), self.pieces()):
            if converted is None:
                return None
            chunks += self.work.keep_column(converted).chunks
        return pa.chunked_array(chunks, None if chunks else pa.float64())

    @cached_property
    def _plain_numbers(self) -> pa.ChunkedArray | None:
        """The numbers, where the column has their type or Arrow reads its text as it stands."""
        if not is_text(self.column):
            return self.column

        def cast(first: int, piece: Column) -> Column | None:
            numbers = cast_or_none(piece, pa.float64())
            if numbers is None and cast_or_none(text(piece[:8]), pa.float64()) is not None:
                return cast_or_none(text(piece), pa.float64())
            return numbers

        return self._convert(cast)

    @property
    def is_plain(self) -> bool:
        return self._plain_numbers is not None

    @cached_property
    def kind(self) -> str:
        """One of "empty", "number", "vector", "time", "text" and "other". A few words among numbers are faults."""
        type = self.column.type
        if self.column.null_count == len(self.column):
            return "empty"
        if not is_text(self.column):
            element = type.value_type if is_list(self.column) else type
            if pa.types.is_temporal(type):
                return "time"
            if (pa.types.is_primitive(element) and not pa.types.is_temporal(element)) or pa.types.is_decimal(
                type
            ):
                return "number" if element is type else "vector"
            return "other"
        if (numbers := self._plain_numbers) is not None:
            return "number" if numbers.null_count < len(numbers) else "empty"
        if self.all_match(_TIME):
            return "time"
        if self.all_match(r"\(\d+,\d+\)"):  # with no plain number beside them, these are pairs
            return "vector"
        if self.all_match(NUMBER):
            return "number"
        if self.all_match(_VECTOR):
            return "vector"
        found = matches(text(self.column), DIGITS)
        given, numeric = len(found) - found.null_count, pc.sum(found).as_py()
        are_few = given - numeric <= max(1, given // 20) or len(self.distinct) > 100
        return "number" if 3 * numeric >= 2 * given and are_few else "text"

    @cached_property
    def decimal_marks(self) -> str:
        """The marks that could be the decimal one. Both, as for 1.500, if each gives other numbers."""
        if not is_text(self.column) or self.all_match(r"[^.,]*"):
            return ""
        return "".join(
            mark for mark in ".," if (self.is_plain and mark == ".") or self.all_match(_number(mark))
        )

    def numbers(self, decimal: str | None = None) -> pa.ChunkedArray:
        """The column in a numeric type, with null or NaN for an empty cell."""
        if self.kind in ("vector", "time", "other") and not is_text(self.column):
            raise DglsampError(f"{self.locate(0)}: {self.column.type} is not a number. Leave the column out.")
        if self._plain_numbers is not None and (decimal != "," or not is_text(self.column)):
            return self._plain_numbers

        def convert(first: int, piece: Column) -> Column:
            given = text(piece)
            if (bad := pc.index(matches(given, f"{_number(decimal or '.')}|{_TRUTH}"), False).as_py()) >= 0:
                raise DglsampError(
                    f"{self.locate(first + bad)}: {piece[bad].as_py()!r} is not a plain number. Write all the "
                    "column's numbers alike, with no unit, or leave the column out."
                )
            return _plain_spelling(given, decimal or ".").cast(pa.float64())

        if decimal not in self._numbers:
            self._numbers[decimal] = self._convert(convert)
        return self._numbers[decimal]

    def extremes(self, decimal: str | None) -> tuple[float, float]:
        return self.range if self.is_plain and decimal != "," else _extremes(self.numbers(decimal))

    @cached_property
    def range(self) -> tuple[float, float]:
        """Of a column of numbers that Arrow reads as it stands; NaN for any other."""
        return _extremes(self.numbers()) if self.kind == "number" and self.is_plain else (np.nan, np.nan)

    @cached_property
    def is_whole(self) -> bool:
        """Whether it holds whole numbers, however they are written."""
        if self.kind != "number" or self._plain_numbers is None:
            return self.kind == "number" and self.all_match(r"[^.,]*([.,]0+)?|\d+([.,]\d{3})+")
        if pa.types.is_integer(self.column.type):
            return True
        parts = (self._plain_numbers[:32], *self._plain_numbers.chunks)
        return not any((abs(np.modf(floats(part))[0]) > 0).any() for part in parts)

    @cached_property
    def is_flag(self) -> bool:
        """Whether it holds nothing but 0, 1 and -1, or true and false."""
        if np.isnan(self.range[0]):
            return self.kind == "number" and self.all_match(rf"-?[01]([.,]0+)?|{_TRUTH}")
        return self.range[0] >= -1 and self.range[1] <= 1 and self.is_whole

    @property
    def may_be_time(self) -> bool:
        """Whether its numbers are all years, or all Unix times in seconds or a finer unit."""
        low, high = self.range
        periods = [(1800, 2200), *((5e8 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9))]
        return any(start <= low and high <= end for start, end in periods)

    @property
    def is_constant(self) -> bool:
        return self.kind not in ("vector", "other") and len(self.distinct) < 2

    @cached_property
    def words(self) -> Column:
        """The cells as trimmed text, with numbers and truths in one spelling whatever program wrote them."""
        if self.kind == "other" or is_list(self.column):
            raise DglsampError(f"{self.locate(0)}: {self.column.type} is no category. Leave the column out.")
        words = trimmed(self.column)
        if self.kind != "number":
            return words
        words = pc.replace_substring(words, ",", ".") if self.decimal_marks == "," else words
        return pc.replace_substring_regex(pc.utf8_lower(words) if self.is_flag else words, r"\.0$", "")

    @cached_property
    def categories(self) -> Column:
        return categories(self.words)

    @cached_property
    def distinct(self) -> pa.Array:
        """The values that occur, without null."""
        return pc.unique(
            floats(self.column) if pa.types.is_float16(self.column.type) else self.column
        ).drop_null()


def holds_splits(cells: Cells) -> bool:
    """Whether a column's few values are all words such as `test`, or include `train` and another of them."""
    if cells.kind != "text" or len(pc.unique(cells.column[:64])) > 8 or len(cells.distinct) > 8:
        return False
    values = {value.lower() for value in text(cells.distinct).drop_null().to_pylist()}
    found = {SPLIT_WORDS[value] for value in values if value in SPLIT_WORDS and len(value) > 2}
    return ("train" in found and len(found) > 1) or (
        values <= SPLIT_WORDS.keys() and max(map(len, values)) > 3
    )


def floats(numbers: Column) -> Column:
    return numbers if numbers.type == pa.float64() else numbers.cast(pa.float64(), safe=False)


def is_number(cell: str) -> bool:
    return len(cell) < 100 and re.fullmatch(NUMBER, cell, re.IGNORECASE) is not None


def is_word(cell: str) -> bool:
    """Whether one cell is text, as opposed to nothing, a number, a vector or a time."""
    if cell.lower() in MISSING or is_number(cell):
        return False
    return _refutes([cell], f"{_VECTOR}|{_TIME}") or not all_match(pa.array([cell]), f"{_VECTOR}|{_TIME}")

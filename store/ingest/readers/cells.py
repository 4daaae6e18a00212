"""One column's cells as numbers, lists or categories. Whatever is said of a column holds for all its rows."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.arrays import spans
from dglsamp.store.errors import DglsampError
from dglsamp.store.workspace import Workspace, in_threads

type Column = pa.Array | pa.ChunkedArray

MISSING = ["", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "<na>", "?", "-", "\\n"]
NO_CATEGORY = ["?", "\\N", "<NA>", "#N/A", "N/A", "n/a", "NA", "NaN", "nan", "None", "NULL", "null"]
NO_CATEGORY += ["unknown", "Unknown", "unlabeled", "unlabelled"]
UNIX_PERIODS = [(5e8 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]  # 1985 to 2039
_PIECE_ROWS = 1 << 18

_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_GROUP_MARKS = {".": ", '\u2019\u00a0\u202f", ",": ". '\u2019\u00a0\u202f"}  # beside each decimal mark
_UNSIGNED = {
    mark: rf"((\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    for mark, groups in _GROUP_MARKS.items()
}
# (1.5) and 1.5- are negative.
_SIGNED = {mark: rf"[+\-−]?({n}(e[+-]?\d+)?|inf|infinity)|\({n}\)|{n}-" for mark, n in _UNSIGNED.items()}
DIGITS = "|".join(_SIGNED.values())
NUMBER = "|".join([DIGITS, *_TRUTHS])
_ITEM = r"([+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|none|null)"
_VECTOR = rf"[\[(]\s*({_ITEM}[,;\s]+)*{_ITEM},?\s*[\])]|{_ITEM}([,;\s]+{_ITEM})+,?"
CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)? ?(z|(utc|gmt)?([+-]\d\d?(:?\d\d)?)?)"
DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|(19|20)\d\d-[01]\d"
_TIME = rf"({DATE})([ t]{CLOCK})?"


def is_text(column: Any) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def is_list(column: Any) -> bool:
    return isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def whole(column: Column) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def bytes_of(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Where each cell starts and the last ends, and the cells' bytes from the first on. Neither is a copy."""
    if not len(text):
        return np.zeros(1, np.int64), np.empty(0, np.uint8)
    _, offsets, data = text.buffers()
    offsets = np.frombuffer(offsets, "i4" if text.type == pa.string() else "i8")[text.offset :][
        : len(text) + 1
    ]
    return offsets, np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]


def floats(numbers: Column) -> Column:
    return numbers if numbers.type == pa.float64() else numbers.cast(pa.float64(), safe=False)


def matches(text: Column, pattern: str) -> Column:
    return pc.match_substring_regex(text, rf"(?is)\A(?:{pattern})\z")


def _refutes(first: list[Any], pattern: str) -> bool:
    """Whether a short one of some cells fails to match. Arrow would compile the pattern for every column."""
    given = (cell.strip() for cell in first if isinstance(cell, str) and len(cell) < 24)
    return any(cell.lower() not in MISSING and not re.fullmatch(f"(?is){pattern}", cell) for cell in given)


def all_match(text: Column, pattern: str) -> bool:
    """Whether all but the nulls match. A few cells can refute it quickly; only all can prove it."""
    return not _refutes(text[:8].to_pylist(), pattern) and pc.all(matches(text, pattern), min_count=0).as_py()


def is_number(cell: str) -> bool:
    return len(cell) < 100 and re.fullmatch(NUMBER, cell, re.IGNORECASE) is not None


def is_word(cell: str) -> bool:
    """Whether one cell is text, as opposed to nothing, a number, a vector or a time."""
    return cell.lower() not in MISSING and not all_match(pa.array([cell]), f"{NUMBER}|{_VECTOR}|{_TIME}")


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


def number_words(words: Column, has_comma: bool, are_flags: bool) -> Column:
    """Numbers and truths in one spelling."""
    words = pc.replace_substring(words, ",", ".") if has_comma else words
    return pc.replace_substring_regex(pc.utf8_lower(words) if are_flags else words, r"\.0$", "")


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
    integers = cast_or_none(column, pa.int32()) or cast_or_none(column, pa.int64())
    if integers is None or column.null_count:
        return None
    offsets, letters = bytes_of(column)
    doubtful = np.flatnonzero(letters.take(offsets[:-1] - offsets[0]) <= ord("0"))
    doubtful = doubtful[offsets[doubtful + 1] - offsets[doubtful] > 1]  # a sign or a zero, and then more
    is_exact = not len(doubtful) or integers.take(doubtful).cast(column.type).equals(column.take(doubtful))
    return integers if is_exact else None


def lists(column: Column, separators: str = r"[,;\s]+") -> pa.Array:
    """Text such as "[1, 2]", "1 2" or "['a', 'b']" as lists of text."""
    inside = pc.replace_substring_regex(column, r"(?s)\A[\[({]\s*(.*?)[\s,]*[\])}]\z", r"\1")
    items = whole(pc.split_pattern_regex(pc.utf8_rtrim(inside, ", "), separators))
    offsets = pc.subtract(items.offsets, items.offsets[0]).cast(pa.int32())
    return pa.ListArray.from_arrays(offsets, pc.utf8_trim(items.flatten(), "'\" "), mask=items.is_null())


def _parsed(column: Column, decimal: str) -> Column:
    """Text as the numbers that it spells with this decimal mark, and null where it spells none."""
    given = pc.utf8_lower(text(column))
    truths = pa.array(_TRUTHS.values(), given.type).take(pc.index_in(given, pa.array(_TRUTHS.keys())))
    given = pc.if_else(matches(given, _SIGNED[decimal]), given, truths)
    given = pc.replace_substring_regex(given, r"^(?:\((.*)\)|(.*)-|−(.*))$", r"-\1\2\3")
    given = pc.replace_substring_regex(given, f"[{_GROUP_MARKS[decimal]}]", "")
    return pc.replace_substring(given, ",", ".").cast(pa.float64())


def extremes(numbers: pa.ChunkedArray) -> tuple[float, float]:
    """NaN if there are no numbers. NumPy finds them several times faster than Arrow."""
    is_native = pa.types.is_integer(numbers.type)
    parts = (np.asarray(chunk if is_native else floats(chunk)) for chunk in numbers.chunks if len(chunk))
    ends = np.array([np.nan, *(pick.reduce(part) for part in parts for pick in (np.fmin, np.fmax))], float)
    return float(np.fmin.reduce(ends)), float(np.fmax.reduce(ends))


class Cells:
    """A whole column. `locate(row)` names a cell's place for a message."""

    def __init__(self, column: pa.ChunkedArray, locate: Callable[[int], str], work: Workspace) -> None:
        self.column, self.locate, self.work = column, locate, work
        self._pieces = [column[span] for span in spans(len(column), _PIECE_ROWS)]  # never copied all at once
        self._numbers: dict[str, pa.ChunkedArray] = {}

    @property
    def is_text(self) -> bool:
        return is_text(self.column)

    def all_match(self, pattern: str) -> bool:
        is_refuted = _refutes(self.column[:8].to_pylist(), pattern)
        return not is_refuted and all(all_match(text(piece), pattern) for piece in self._pieces)

    def _converted(self, convert: Callable[[Column], Column | None]) -> pa.ChunkedArray | None:
        chunks = []
        for numbers in (in_threads if self._pieces[1:] else map)(convert, self._pieces):
            if numbers is None:
                return None
            chunks += self.work.keep_column(numbers).chunks
        return pa.chunked_array(chunks, pa.float64())

    @cached_property
    def plain(self) -> pa.ChunkedArray | None:
        """The numbers, where the column has their type or Arrow reads its text as it stands."""

        def cast(piece: Column) -> Column | None:
            if cast_or_none(text(piece[:8]), pa.float64()) is None:
                return None
            return cast_or_none(piece, pa.float64()) or cast_or_none(text(piece), pa.float64())

        return self._converted(cast) if is_text(self.column) else self.column

    @cached_property
    def kind(self) -> str:
        """One of "empty", "number", "vector", "time", "text" and "other". A few words among numbers are faults."""
        if (typed := self.plain) is not None:
            element = typed.type.value_type if is_list(typed) else typed.type
            if typed.null_count == len(typed):
                return "empty"
            if pa.types.is_temporal(element):
                return "time" if str(typed.type).startswith(("date", "time")) else "other"
            if pa.types.is_primitive(element) or pa.types.is_decimal(typed.type):
                return "vector" if is_list(typed) else "number"
            return "other"
        # With no plain number beside it, (1,5) is a pair.
        patterns = {_TIME: "time", r"\(\d+,\d+\)": "vector", NUMBER: "number", _VECTOR: "vector"}
        if pattern := next(filter(self.all_match, patterns), None):
            return patterns[pattern]
        found = matches(text(self.column), DIGITS)
        given, numeric = len(found) - found.null_count, pc.sum(found).as_py()
        are_few = given - numeric <= max(1, given // 20) or len(self.distinct) > 100
        return "number" if 3 * numeric >= 2 * given and are_few else "text"

    @cached_property
    def decimal_marks(self) -> str:
        """The marks that could be the decimal one. Both, as for 1.500, if each gives other numbers."""
        if not is_text(self.column) or self.all_match(r"[^.,]*"):
            return ""
        return "".join(mark for mark in ".," if (self.plain and mark == ".") or self.all_match(_SIGNED[mark]))

    def _read(self, decimal: str) -> pa.ChunkedArray:
        if self.plain is not None and (decimal != "," or not is_text(self.column)):
            return self.plain
        if decimal not in self._numbers:
            self._numbers[decimal] = self._converted(lambda piece: _parsed(piece, decimal))
        return self._numbers[decimal]

    def numbers(self, decimal: str | None = None) -> pa.ChunkedArray:
        """The column in a numeric type, with null or NaN for an empty cell."""
        if self.kind in ("vector", "time", "other") and not is_text(self.column):
            raise DglsampError(f"{self.locate(0)}: {self.column.type} is not a number. Leave the column out.")
        numbers = self._read(decimal or ".")
        if numbers.null_count and numbers is not self.plain:
            row = pc.index(pc.and_(numbers.is_null(), text(self.column).is_valid()), True).as_py()
            if row >= 0:
                fault = f"{self.column[row].as_py()!r} is not a plain number"
                raise DglsampError(f"{self.locate(row)}: {fault}. Correct it, or leave the column out.")
        return numbers

    @cached_property
    def likely_numbers(self) -> pa.ChunkedArray:
        """Enough to judge a column of numbers by: under its first possible mark, and without its faulty cells."""
        return self._read("." if self.plain else self.decimal_marks[:1] or ".")

    @property
    def first_word(self) -> str | None:
        """The first cell of a column of numbers that holds something else."""
        if self.plain is not None:
            return None
        given = text(self.column)
        return next(iter(given.filter(pc.invert(matches(given, NUMBER)))[:1].to_pylist()), None)

    def without_words(self) -> pa.ChunkedArray:
        return pc.if_else(matches(given := text(self.column), NUMBER), given, None)

    @cached_property
    def range(self) -> tuple[float, float]:
        """NaN for a column that holds no numbers."""
        return extremes(self.likely_numbers) if self.kind == "number" else (np.nan, np.nan)

    @cached_property
    def is_whole(self) -> bool:
        """Whether it holds whole numbers, however they are written."""
        if self.kind != "number" or pa.types.is_integer(self.column.type):
            return self.kind == "number"
        parts = (self.likely_numbers[:32], *self.likely_numbers.chunks)
        return not any((abs(np.modf(floats(part))[0]) > 0).any() for part in parts)

    @property
    def is_flag(self) -> bool:
        """Whether it holds nothing but 0, 1 and -1, or true and false."""
        return self.range[0] >= -1 and self.range[1] <= 1 and self.is_whole

    @property
    def may_be_ids(self) -> bool:
        """Whether it holds neither measures nor dates. A faulty cell among ids is reported later."""
        return self.kind == "text" or self.is_whole

    @property
    def may_be_time(self) -> bool:
        """Whether its numbers are all years, or all Unix times in seconds or a finer unit."""
        periods = [(1800, 2200), *UNIX_PERIODS]
        return any(start <= self.range[0] and self.range[1] <= end for start, end in periods)

    @cached_property
    def words(self) -> Column:
        """The cells as trimmed text, with numbers and truths in one spelling whatever program wrote them."""
        if self.kind == "other" or is_list(self.column):
            raise DglsampError(f"{self.locate(0)}: {self.column.type} is no category. Use another column.")
        words = trimmed(self.column)
        return (
            number_words(words, self.decimal_marks == ",", self.is_flag) if self.kind == "number" else words
        )

    @cached_property
    def categories(self) -> Column:
        return categories(self.words)

    @cached_property
    def distinct(self) -> pa.Array:
        """The values that occur, without null."""
        return pc.unique(floats(self.column) if self.column.type == pa.float16() else self.column).drop_null()

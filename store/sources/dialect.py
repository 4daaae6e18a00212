"""How a text table is laid out, judged from its first lines: separator, titles, comments and header."""

import codecs
import csv
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dglsamp.store.errors import DglsampError
from dglsamp.store.sources import names
from dglsamp.store.sources.cells import is_missing, is_number
from dglsamp.store.sources.files import LONGEST_LINE, open_bytes, read_line

SAMPLE_ROWS = 500
MOST_COLUMNS = 100_000
_SAMPLE_BYTES = 1 << 20
_MOST_TITLE_ROWS = 12
_SEPARATORS = "\t;,|"  # in order of preference
_SURE_COMMENT = r"(?:#+|%+|//)(?:[ \t][^\r\n]*)?|```[a-z]*"
# Only where no id can be a #hashtag. A spreadsheet's #N/A or #REF! is a faulty cell, not a comment.
_ANY_COMMENT = r"(?!#N/A|#[A-Z/0]+[!?])(?:#|%|//|```)[^\r\n]*"


class _Row(NamedTuple):
    line: int
    end: int  # the line after it
    cells: list[str]

    @property
    def filled(self) -> int:
        return max((place + 1 for place, cell in enumerate(self.cells) if cell), default=0)


@dataclass
class Dialect:
    separator: str = ","  # " " is any run of spaces and tabs
    width: int = 0
    header: list[str] | None = None
    header_line: bytes = b""
    offset: int = 0  # of the first data row, in bytes
    comment: str = _SURE_COMMENT
    decimal_mark: str = ""  # "." or ",", where the first rows show it
    titles: list[str] = field(default_factory=list)
    sample: list[list[str]] = field(default_factory=list)


class UnclearHeader(DglsampError):
    cells: list[str]  # of the row in question


def not_utf8(path: Path) -> DglsampError:
    return DglsampError(f"{path} is not UTF-8 text, Parquet or Arrow. Save it as UTF-8 (Excel: CSV UTF-8).")


def _head(path: Path) -> list[bytes]:
    with open_bytes(path) as file:
        head = file.read(_SAMPLE_BYTES) + read_line(file, path)
    if b"\0" in head[:16]:
        raise not_utf8(path)
    return head.splitlines(keepends=True)


def _split(lines: list[str], separator: str) -> list[_Row]:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, start = [], 0
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                rows.append(_Row(start, reader.line_num, cells))
            start = reader.line_num
            if len(rows) >= SAMPLE_ROWS:
                break
    except csv.Error:
        pass  # judge by the rows so far
    return rows


def _usual_width(rows: list[_Row]) -> tuple[int, float]:
    """The commonest number of cells, and the share of rows that have it."""
    counts = Counter(len(row.cells) for row in reversed(rows)).most_common(1)
    return (counts[0][0], counts[0][1] / len(rows)) if rows else (0, 0.0)


def _find_separator(lines: list[str]) -> str:
    def regularity(separator: str) -> float:
        width, share = _usual_width(_split(lines, separator)[:64])
        return share if width > 1 else 0.0

    lines = lines[:256]
    best = max(_SEPARATORS, key=regularity)
    mixed = best == "\t" and regularity(best) < regularity(" ") == 1
    if mixed and all(is_number(cell) for row in _split(lines, " ")[1:] for cell in row.cells):
        return " "
    return best if regularity(best) >= 0.5 or regularity(" ") < 0.6 else " "


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "9", cell)


def _heads_numbers(cells: list[str], body: list[list[str]]) -> bool:
    """Whether some word stands over a column of numbers."""
    for cell, column in zip(cells, zip(*body)):
        if not is_number(cell) and not is_missing(cell):
            given = [value for value in set(column) if not is_missing(value)]
            if given and all(map(is_number, given)):
                return True
    return False


def _headings(cells: list[str], body: list[list[str]]) -> int:
    known = set(filter(names.is_heading, cells))
    return len(known.difference(*body)) if known else 0


def _are_never_counts(body: list[list[str]]) -> bool:
    """Whether no row could be 0, 1, 2, ...: all cells have a point, or many columns hold only 0 and 1."""
    cells = set().union(*body)
    return all("." in cell or "e-" in cell for cell in cells) or (len(body[0]) > 3 and cells <= {"0", "1"})


def _is_header(cells: list[str], body: list[list[str]], told: bool | None, named: set[str]) -> bool | None:
    """None where nothing tells. What the user `told` settles everything but the plainest cases."""
    body = [row for row in body if row != cells]
    numeric = [cell for cell in cells if is_number(cell)]
    counts_up = bool(numeric) and numeric == [str(number) for number in range(len(numeric))]
    if named.intersection(cells) or _headings(cells, body) or (not numeric and _heads_numbers(cells, body)):
        return True
    if counts_up and ((len(numeric) > 1 and _heads_numbers(cells, body)) or not cells[0]):
        return True
    if told is not None:
        return told
    if counts_up and numeric == cells and body and _are_never_counts(body):
        return True  # pandas' names for unnamed columns
    if numeric or any(len(re.findall(r"\d", cell)) > 2 for cell in cells):
        return False
    shapes = {_shape(cell) for row in body for cell in row}
    if any(_shape(cell) in shapes for cell in cells if cell):
        return False
    if any(all(re.search(r"[\d@/]", value) for value in column) for column in zip(*body)):
        return True
    return True if len(cells) > 1 and len({cell[:-1] for cell in cells}) == 1 and len(cells[0]) > 2 else None


def _first_full_row(rows: list[_Row], width: int) -> int:
    """The row that may be the header: the first that fills the columns, unless one below has better names."""
    used = max(row.filled for row in rows if len(row.cells) == width)
    top = [place for place, row in enumerate(rows[:_MOST_TITLE_ROWS]) if row.filled >= used] or [0]

    def score(place: int) -> int:
        cells = rows[place].cells
        if any(map(is_number, cells)) or not any(map(names.is_heading, cells)):
            return 0
        body = [row.cells for row in rows[place + 1 :] if row.cells != cells]
        points = _headings(cells, body) + _heads_numbers(cells, body)
        return points if points > 1 or place == top[0] else 0

    return max(top, key=score)


def _is_title(row: _Row, width: int) -> bool:
    is_phrase = row.filled == 1 < width and " " in row.cells[0]
    return not is_number(row.cells[0]) and (len(row.cells) != width or is_phrase)


def _commented_header(comments: list[str], dialect: Dialect) -> list[str] | None:
    """The names in a last comment such as `# FromNodeId ToNodeId`."""
    for row in _split([line.lstrip("#%/ \t") for line in comments if line.strip()][-1:], dialect.separator):
        if len(row.cells) == dialect.width and any(map(names.is_heading, row.cells)):
            return row.cells
    return None


def _decimal_mark(sample: set[str], separator: str) -> str:
    """A mark counts where it cannot be grouping thousands: 0,5 and 1.234,5 but not 1,234."""
    last_marks = (re.search(r"([.,])\d*(?:[eE].*)?$", cell) for cell in sample if is_number(cell))
    grouped = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*")
    marks = {mark[1] for mark in last_marks if mark and not grouped.fullmatch(mark.string)}
    return "," if marks == {","} or ("," in marks and separator != ",") else "." if marks else ""


def sniff(path: Path, told: bool | None = None, named: frozenset[str] = frozenset()) -> Dialect:
    """`told` says whether there is a header; `named` holds the column names that the user has mentioned."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    raw = _head(path)
    try:
        original = [codecs.decode(line, "utf-8-sig") for line in raw[: 4 * SAMPLE_ROWS]]
    except UnicodeDecodeError as fault:
        raise not_utf8(path) from fault
    dialect = Dialect()
    starts = [
        re.split(r"[\s,;|]", line.strip())[0] for line in original if not re.match(r"\s*([#%/`]|$)", line)
    ]
    if starts[1:] and all(map(is_number, starts[1:])):
        dialect.comment = _ANY_COMMENT
    lines = ["\n" if re.fullmatch(f"{dialect.comment}|sep=.", line.strip()) else line for line in original]
    dialect.separator = _find_separator(lines)
    rows = _split(lines, dialect.separator)
    if original and original[0].startswith("%%MatrixMarket"):
        rows = rows[1:]  # the matrix's size
    if not rows:
        dialect.offset = sum(map(len, raw))
        return dialect
    width = dialect.width = _usual_width(rows)[0]
    if width > MOST_COLUMNS:
        raise DglsampError(
            f"{path} has {width:,} columns, and a text table may have {MOST_COLUMNS:,}. Give one row a line, "
            "or save wide features as .npy or .npz."
        )

    first = _first_full_row(rows, width)
    body = [row.cells for row in rows[first + 1 :] if len(row.cells) == width]
    has_header = _is_header(rows[first].cells, body, told, set(named))
    above = rows[first - 1] if first else None
    if not has_header and above and len(above.cells) == width - 1 and lines[above.line].startswith('"'):
        first, has_header = first - 1, True
        above.cells.insert(0, "")  # R names every column but that of the row names
    if has_header:
        dialect.header = (rows[first].cells + [""] * width)[: max(width, rows[first].filled)]
        dialect.width = len(dialect.header)
        start = rows[first].end
        if not all(map(is_number, rows[first].cells)):  # below pandas' 0,1 the same line again is data
            dialect.header_line = raw[rows[first].line].removeprefix(codecs.BOM_UTF8).strip()
    else:
        first = next(place for place, row in enumerate(rows) if place == first or not _is_title(row, width))
        start = rows[first].line
        dialect.header = _commented_header(original[:start], dialect)
        if has_header is None and dialect.header is None:
            error = UnclearHeader(
                f"{path}: cannot tell whether line {start + 1}, {lines[start].strip()[:80]!r}, is a header "
                "or data. Pass --header or --no-header."
            )
            error.cells = rows[first].cells
            raise error
    dialect.titles = [lines[row.line].strip() for row in rows[:first]]
    dialect.offset = sum(map(len, raw[:start]))
    repeated = dialect.header if dialect.header_line else None
    data = [row.cells for row in rows if row.line >= start and row.cells != repeated]
    dialect.sample = [cells for cells in data if len(cells) == dialect.width]
    dialect.decimal_mark = _decimal_mark(set().union(*dialect.sample), dialect.separator)
    return dialect

"""What a text table's first lines suggest: its separator, width and first row. Every later row must then fit."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from dglsamp.store.ingest import names
from dglsamp.store.ingest.readers.cells import is_number

COMMENT = r"(?!#N/A|#[A-Z/0]+[!?])(#|%|//|```)"  # a spreadsheet's #N/A or #REF! is a faulty cell
REMARK = r"(#+|%+|//)(\s.*)?|```\w*|sep=."  # a comment that is no #hashtag
_SEPARATORS = "\t;|, "  # in order of preference; a space stands for any run of spaces and tabs
_LONG_CELL = r'"[^"]{999,}"|(?<![^\t;|,\n])[^\t;|,"\n]{100000,}'  # past the csv module's limit
_SAMPLE_ROWS = 32
_MOST_TITLES = 12


class Row(NamedTuple):
    start: int  # its first line
    end: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    width: int
    first: Row  # the header, or the first row of data
    titles: list[int]  # their lines


def _rows(lines: list[str], separator: str, quotes: bool) -> list[Row]:
    """The first rows that are neither blank nor remarks."""
    shown = ("" if re.fullmatch(REMARK, line.strip(f" \r\n{separator}")) else line for line in lines)
    shown = (" ".join(line.split()) if separator == " " else line for line in shown)
    shown = (re.sub(_LONG_CELL, "0 0", line) if len(line) > 99_999 else line for line in shown)
    reader = csv.reader(shown, delimiter=separator, skipinitialspace=True, quotechar='"' if quotes else None)
    rows, start = list[Row](), 0
    with suppress(csv.Error):  # a stray quote has swallowed the rest
        while len(rows) < _SAMPLE_ROWS and (cells := next(reader, None)) is not None:
            if any(cells := [cell.strip() for cell in cells]):
                rows.append(Row(start, reader.line_num, cells))
            start = reader.line_num
    return rows


def _usual_names(row: Row) -> int:
    return sum(map(names.is_usual, row.cells[:64]))


def _width(rows: list[Row]) -> int:
    widths = [len(row.cells) for row in reversed(rows)]
    return max(widths, key=widths.count, default=0)


def _fit(rows: list[Row]) -> tuple[bool, int, float, bool]:
    """How well a separator suits the rows that it gave: several columns, usual names, one width, numbers."""
    rows = [row for row in rows if not re.match(COMMENT, row.cells[0])] or rows
    width = _width(rows)
    body = rows[next((place for place, row in enumerate(rows) if len(row.cells) == width), 0) :]
    regular = sum(len(row.cells) == width for row in body) / max(len(body), 1)
    is_named = bool(rows) and len(rows[0].cells) == _usual_names(rows[0]) == 1  # so it is one column
    are_numbers = all(is_number(cell) for row in body[1:] or body for cell in row.cells[:8] if cell)
    usual = max(map(_usual_names, rows[:_MOST_TITLES]), default=0)
    return width > 1 and regular >= 0.5 and not is_named, usual, regular, are_numbers


def _is_title(row: Row, below: list[Row], width: int) -> bool:
    """A phrase or a word that does not fill the columns, or a phrase above a row of usual names."""
    words = [cell for cell in row.cells if cell]
    if is_number(words[0]) or _usual_names(row) >= min(len(words), 2):
        return False
    is_phrase = len(words) > width or " " in "".join(words)
    if any(_usual_names(other) >= min(width, 2) for other in below if other.cells != row.cells):
        return is_phrase or len(words) < width
    is_short = len(row.cells) < width - 1 or len(words) == 1 < width
    return len(words) > width or (is_short and (is_phrase or not any(map(is_number, below[0].cells))))


def sniff(lines: list[str], separator: str | None, quotes: bool) -> Dialect:
    tried = {mark: _rows(lines, mark, quotes) for mark in separator or _SEPARATORS}
    best = max(tried, key=lambda mark: _fit(tried[mark]))
    best = separator or (best if _fit(tried[best])[0] else ",")
    width = _width([row for row in tried[best] if not re.match(COMMENT, row.cells[0])] or tried[best])
    rows = [row for row in tried[best] if len(row.cells) == width or not re.match(COMMENT, row.cells[0])]
    if not rows:
        return Dialect(best, 0, Row(len(lines), len(lines), []), [])
    top = rows[: _MOST_TITLES + 1]
    place = next(
        (k for k, row in enumerate(top[:-1]) if not _is_title(row, top[k + 1 :], width)), len(top) - 1
    )
    first = rows[place]
    if first.start and not _usual_names(first) and re.match(COMMENT, above := lines[first.start - 1]):
        for row in _rows([above.lstrip("#%/ \t")], best, quotes):  # a header, as in `# FromNodeId ToNodeId`
            if len(row.cells) == width and _usual_names(row) >= min(width, 2):
                first = Row(first.start - 1, first.start, row.cells)
    return Dialect(best, width, first, [row.start for row in rows[:place]])

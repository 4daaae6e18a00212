"""What a text table's first lines suggest: its separator, width and first row. Every later row must then fit."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import names
from dglsamp.store.ingest.readers.cells import is_number
from dglsamp.store.ingest.schema import TableSchema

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


def _rows(lines: list[str], separator: str, schema: TableSchema) -> list[Row]:
    """The first rows that are neither blank nor remarks."""
    remark, quotes = "sep=." if schema.comments is False else REMARK, schema.quotes is not False
    shown = ("" if re.fullmatch(remark, line.strip(f" \r\n{separator}")) else line for line in lines)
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


def _is_title(row: Row, below: list[Row], width: int, header: bool | None) -> bool:
    """A phrase or a word that does not fill the columns, or a phrase above a row of usual names."""
    words = [cell for cell in row.cells if cell]
    if is_number(words[0]) or _usual_names(row) >= min(len(words), 2):
        return False
    is_phrase = len(words) > width or " " in "".join(words)
    if header is not False and any(
        _usual_names(other) >= min(width, 2) for other in below if other.cells != row.cells
    ):
        return is_phrase or len(words) < width or any(map(is_number, words))
    is_short = len(row.cells) < width - 1 or len(words) == 1 < width
    return len(words) > width or (is_short and (is_phrase or not any(map(is_number, below[0].cells))))


def _hides_empty_cells(lines: list[str], width: int) -> bool:
    """Whether the header and the rows have their empty cells in different places, so that runs of spaces shift them."""
    cells = [line.rstrip("\r\n").split(" ") for line in lines]
    is_regular = len(cells) > 2 and len(set(map(len, cells))) == 1 and len(cells[0]) > width
    return is_regular and not cells[0][0] and all(row[0] for row in cells[1:])


def _separator(tried: dict[str, list[Row]], where: str) -> str:
    """Of separators that fit equally, a tab or a semicolon wins. Among the others there is no telling."""
    if any(cell[-1:] in tuple(";|,") for row in tried[" "][:4] for cell in row.cells):
        tried = tried | {" ": []}  # the spaces only pad another separator
    fits = {mark: _fit(rows) for mark, rows in tried.items()}
    best = [mark for mark in fits if fits[mark] == max(fits.values()) and fits[mark][0]] or [","]
    if best[1:] and best[0] not in "\t;":
        raise DglsampError(
            f"{where}: its cells could be separated by {best[0]!r} or {best[1]!r}. Pass --separator."
        )
    return best[0]


def sniff(lines: list[str], where: str, schema: TableSchema) -> Dialect:
    tried = {mark: _rows(lines, mark, schema) for mark in schema.separator or _SEPARATORS}
    best = schema.separator or _separator(tried, where)
    width = _width([row for row in tried[best] if not re.match(COMMENT, row.cells[0])] or tried[best])
    rows = [row for row in tried[best] if len(row.cells) == width or not re.match(COMMENT, row.cells[0])]
    if not rows:
        return Dialect(best, 0, Row(len(lines), len(lines), []), [])
    top = rows[: _MOST_TITLES + 1]
    place = next(
        (k for k, row in enumerate(top[:-1]) if not _is_title(row, top[k + 1 :], width, schema.header)),
        len(top) - 1,
    )
    first = rows[place]
    if best == " " and _hides_empty_cells([lines[row.start] for row in rows[place:]], width):
        raise DglsampError(f"{where} has empty cells between its spaces. Save it with commas or tabs.")
    if (
        first.start
        and schema.header is not False
        and not _usual_names(first)
        and re.match(COMMENT, above := lines[first.start - 1])
    ):
        for row in _rows([above.lstrip("#%/ \t")], best, schema):  # a header, as in `# FromNodeId ToNodeId`
            if len(row.cells) == width and _usual_names(row) >= min(width, 2):
                first = Row(first.start - 1, first.start, row.cells)
    return Dialect(best, width, first, [row.start for row in rows[:place]])

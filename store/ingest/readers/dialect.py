"""How a text table begins: its separator, titles, comments and first row. Every later row must then fit."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from dglsamp.store.ingest import names
from dglsamp.store.ingest.readers.cells import NUMBER

COMMENT = r"(?!#N/A|#[A-Z/0]+[!?])(?:#|%|//|```)"  # a spreadsheet's #N/A or #REF! is a faulty cell
_SURE_COMMENT = re.compile(r"(?:#+|%+|//)(?:\s.*)?|```\w*|sep=.", re.S)
_SEPARATORS = "\t;|, "  # in order of preference; a space stands for any run of spaces and tabs
_SAMPLE_ROWS = 32
_MOST_TITLES = 12
_IS_NUMBER = re.compile(NUMBER, re.I)


class Row(NamedTuple):
    start: int  # in characters
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass
class Dialect:
    separator: str
    width: int = 0
    first: Row = Row(0, 0, [])  # the header, or the first row of data
    is_commented_header: bool = False
    titles: list[str] = field(default_factory=list)
    comments: list[str] = field(default_factory=list)  # above the first row


def is_number(cell: str) -> bool:
    return len(cell) < 100 and _IS_NUMBER.fullmatch(cell) is not None


def _rows(head: str, separator: str, quotes: bool) -> list[Row]:
    """The first rows that are not blank. A plain comment is a row without cells."""
    marks, gap = (" \t", r"[ \t]+(?=[^ \t\r\n])") if separator == " " else (separator, re.escape(separator))
    quoted = r' *"([^"]*(?:""[^"]*)*)" *?' if quotes else r"(?!)()"
    last = r"[ \t]*" * (separator == " ") + r"(?:\r\n?|\n|\Z)"
    token = re.compile(rf"(?:{quoted}|([^{marks}\r\n]*))(?:({gap})|{last})")
    line, rows, place, count = re.compile(r"([ \t]*)([^\r\n]*)(?:\r\n?|\n|\Z)"), [], 0, 0
    while place < len(head) and count < _SAMPLE_ROWS and (whole := line.match(head, place)):
        start, cells = place, []
        if _SURE_COMMENT.fullmatch(whole[2].rstrip(separator)) or not whole[2]:
            place = whole.end()
        else:
            place = whole.end(1) if separator == " " else place
            while found := token.match(head, place):
                place = found.end()
                cells.append((found[2] if found[1] is None else found[1].replace('""', '"')).strip())
                if not found[3]:
                    break
        if any(cells) or (whole[2] and not cells):
            rows.append(Row(start, place, cells))
            count += 1 + len(cells) // 256 if cells else 0
    return rows


def _is_remark(row: Row, width: int) -> bool:
    """A comment, as opposed to a row whose first cell is a #hashtag."""
    return not row.cells or (len(row.cells) != width and bool(re.match(COMMENT, row.cells[0])))


def _shape(rows: list[Row]) -> tuple[int, tuple[bool, int, float, float]]:
    """The commonest number of cells, and how well the separator that gave these rows suits them."""
    rows = [row for row in rows if row.cells and not re.match(COMMENT, row.cells[0])] or rows
    widths = [len(row.cells) for row in reversed(rows)]
    width = max(widths, key=widths.count, default=0)
    body = rows[len(widths) - 1 - max((k for k, one in enumerate(widths) if one == width), default=0) :]
    regular = widths.count(width) / max(len(body), 1)
    cells = [cell for row in body for cell in row.cells[:8] if cell]
    usual = max((sum(map(names.is_usual, row.cells[:32])) for row in rows[:_MOST_TITLES]), default=0)
    return width, (
        width > 1 and regular >= 0.5,
        usual,
        regular,
        float(all(map(is_number, cells[8:] or cells))),
    )


def _first_row(rows: list[Row], width: int) -> int:
    """The position of the first row that is no title."""

    def is_title(row: Row, below: list[Row]) -> bool:
        words = [cell for cell in row.cells if cell]
        if is_number(words[0]) or all(map(names.is_usual, words)):
            return False
        above_header = any(
            sum(map(names.is_usual, other.cells)) > 1 for other in below if other.cells != row.cells
        )
        if len(row.cells) < width - 1 or len(words) == 1 < width:
            return above_header or " " in " ".join(words) or not any(map(is_number, below[0].cells))
        is_phrase = len(row.cells) > width or " " in words[0] or words[0].endswith(":")
        return is_phrase and sum(map(names.is_usual, words)) < 2 and (above_header or len(row.cells) > width)

    top = rows[: _MOST_TITLES + 1]
    return next((k for k, row in enumerate(top[:-1]) if not is_title(row, top[k + 1 :])), len(top) - 1)


def sniff(head: str, separator: str | None, quotes: bool) -> Dialect:
    """`head` is the start of the file."""
    tried = {mark: _rows(head, mark, quotes) for mark in separator or _SEPARATORS}
    shapes = {mark: _shape(rows) for mark, rows in tried.items()}
    best = max(shapes, key=lambda mark: shapes[mark][1])
    is_one_column = not shapes[best][1][0] or (
        best == " " and shapes.get(",", (0, (0, 0)))[1][1] > shapes[best][1][1]
    )
    best = separator or ("," if is_one_column else best)
    width = shapes[best][0]
    rows = [row for row in tried[best] if not _is_remark(row, width)]
    if not rows:
        return Dialect(best, first=Row(len(head), len(head), []))
    place = _first_row(rows, width)
    first = rows[place]

    def line(row: Row) -> str:
        return head[row.start : row.end].strip()

    remarks = [row for row in tried[best] if row.start < first.start and _is_remark(row, width)]
    dialect = Dialect(best, width, first, False, [*map(line, rows[:place])], [*map(line, remarks)])
    if remarks and not any(map(names.is_usual, first.cells)):  # as in `# FromNodeId ToNodeId`
        for row in _rows(line(remarks[-1]).lstrip("#%/ \t"), best, quotes):
            if len(row.cells) == width and 2 * sum(map(names.is_usual, row.cells)) >= min(width, 3):
                dialect.first, dialect.is_commented_header = Row(first.start, first.start, row.cells), True
                dialect.comments.pop()
    return dialect

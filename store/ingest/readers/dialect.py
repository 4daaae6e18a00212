"""What a text table's lines are: its separator, titles, header and comments.

The first lines suggest the separator and the titles, and every later row must then fit. A header or a comment is
judged against all the rows.
"""

import csv
import re
from contextlib import suppress
from typing import NamedTuple

import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import names
from dglsamp.store.ingest.readers.cells import NUMBER, Column, all_match, is_number, is_word, matches
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import TableSchema

COMMENT = r"(?!#N/A|#[A-Z/0]+[!?])(#|%|//|```|sep=)"  # a spreadsheet's #N/A or #REF! is a faulty cell
REMARK = r"(#+|%+|//)(\s.*)?|```\w*|sep=.?"  # a comment that is no #hashtag
_SEPARATORS = "\t;|, "  # in order of preference; a space stands for any run of spaces and tabs
_LONG_CELL = r'"[^"]{999,}"|(?<![^\t;|,\n])[^\t;|,"\n]{100000,}'  # past the csv module's limit
_SAMPLE_ROWS = 32
_MOST_TITLES = 12
MARKED = r"(?-i:#($|[^A-Z]|[A-Z][a-z])|%|//|```).*"  # not a spreadsheet's #N/A or #REF!


class Row(NamedTuple):
    start: int  # its first line
    end: int
    cells: list[str]

    @property
    def usual_names(self) -> int:
        return sum(map(names.is_usual, self.cells[:64]))


def _rows(lines: list[str], separator: str, schema: TableSchema) -> list[Row]:
    """The first rows that are neither blank nor remarks."""
    remark, quotes = "sep=.?" if schema.comments is False else REMARK, schema.quotes is not False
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


def _unmarked(rows: list[Row]) -> tuple[list[Row], int]:
    """The rows that cannot be comments, if there are any, and their commonest width."""
    rows = [row for row in rows if not re.match(COMMENT, row.cells[0])] or rows
    widths = [len(row.cells) for row in reversed(rows)]
    return rows, max(widths, key=widths.count, default=0)


def _fit(rows: list[Row], width: int) -> tuple[bool, int, float, bool]:
    """How well a separator suits the rows that it gave: several columns, usual names, one width, numbers."""
    body = rows[next((place for place, row in enumerate(rows) if len(row.cells) == width), 0) :]
    regular = sum(len(row.cells) == width for row in body) / max(len(body), 1)
    is_named = bool(rows) and len(rows[0].cells) == rows[0].usual_names == 1  # so it is one column
    are_numbers = all(is_number(cell) for row in body[1:] or body for cell in row.cells[:8] if cell)
    usual = max((row.usual_names for row in rows[:_MOST_TITLES]), default=0)
    return width > 1 and regular >= 0.5 and not is_named, usual, regular, are_numbers


def _has_header(rows: list[Row]) -> bool:
    """Whether the first row has a usual name, and all have its several columns."""
    widths = {len(row.cells) for row in rows}
    return len(rows) > 1 and len(widths) == 1 and widths != {1} and rows[0].usual_names > 0


def _separator(lines: list[str], schema: TableSchema) -> str:
    """Of separators that fit equally, a tab or a semicolon wins. Among the others there is no telling."""
    tried = {mark: _rows(lines, mark, schema) for mark in _SEPARATORS}
    if any(cell.endswith(tuple(";|,")) for row in tried[" "][:4] for cell in row.cells):
        del tried[" "]  # the spaces only pad another separator
    elif len({len(row.cells) for row in tried[" "]}) > 1 and any(map(_has_header, tried.values())):
        del tried[" "]  # they stand between the words of a cell
    fits = {mark: _fit(*_unmarked(rows)) for mark, rows in tried.items()}
    best, *others = [mark for mark in fits if fits[mark] == max(fits.values()) and fits[mark][0]] or [","]
    if others == [" "] and all(re.match(r"\d\d?:\d\d", row.cells[1]) for row in tried[" "] if row.cells[1:]):
        return best  # the spaces stand between dates and their times
    if others and best not in "\t;":
        raise DglsampError(f"{schema.file}: {best!r} or {others[0]!r} could separate it. Pass --separator.")
    return best


def _is_title(row: Row, below: list[Row], width: int, header: bool | None) -> bool:
    """A phrase or a word that does not fill the columns, or a phrase above a row of usual names."""
    words = [cell for cell in row.cells if cell]
    if not below or is_number(words[0]) or row.usual_names >= min(len(words), 2):
        return False
    is_phrase = len(words) > width or " " in "".join(words)
    if header is not False and any(one.usual_names >= min(width, 2) for one in below):
        return is_phrase or len(words) < width or any(map(is_number, words))
    is_short = len(row.cells) < width - 1 or len(words) == 1 < width
    return len(words) > width or (is_short and (is_phrase or not any(map(is_number, below[0].cells))))


def sniff(lines: list[str], schema: TableSchema) -> tuple[int, Row]:
    """The table's width, and its header or else its first row. Fills in the schema's separator."""
    separator = schema.separator = schema.separator or _separator(lines, schema)
    rows = _rows(lines, separator, schema)
    unmarked, width = _unmarked(rows)
    top = [row for row in rows if len(row.cells) == width or row in unmarked][: _MOST_TITLES + 1]
    if not top:
        return 0, Row(len(lines), len(lines), [])
    first = next(row for k, row in enumerate(top) if not _is_title(row, top[k + 1 :], width, schema.header))
    header, *body = (lines[row.start].split(" ") for row in rows[rows.index(first) :])
    is_regular = separator == " " and all(row[0] and len(row) == len(header) > width for row in body)
    if is_regular and body[1:] and not header[0]:  # runs of spaces would shift the rows against the header
        raise DglsampError(f"{schema.file} has empty cells between its spaces. Save it with commas or tabs.")
    above = lines[first.start - 1] if first.start else ""
    if schema.header is not False and not first.usual_names and re.match(COMMENT, above):
        for row in _rows([above.lstrip("#%/ \t")], separator, schema):  # as in `# FromNodeId ToNodeId`
            if len(row.cells) == width and row.usual_names >= min(width, 2):
                return width, Row(first.start - 1, first.start, row.cells)
    return width, first


def counts_up(row: list[str]) -> bool:
    """Whether the row's numbers are 0, 1, 2, ..., as pandas names unnamed columns."""
    numbers = list(filter(is_number, row))
    return bool(numbers) and numbers == list(map(str, range(len(numbers))))


def is_header(row: list[str], body: InputTable) -> bool | None:
    """None where nothing tells."""
    columns = [body[name] for name in body.names]
    words = {cell: column for cell, column in zip(row, columns) if not is_number(cell) and is_word(cell)}
    usual, numbers = list(filter(names.is_usual, words)), list(filter(is_number, row))
    if usual[1:] or "id" in map(names.plain, usual):
        return True
    recurs = bool(words and body.occurring(list(words)))
    if usual:
        return None if recurs else True
    if not words and counts_up(row) and body.height:  # are the rows below unlike 0, 1, 2?
        are_flags = len(row) > 3 and all(column.is_flag for column in columns)
        are_fractions = all(column.all_match(r".*(\.|e-).*") for column in columns)
        if not row[0] or are_flags or are_fractions or all(column.kind == "text" for column in columns):
            return True
        return None if row[1:] and all(column.range[0] > 2 * len(row) for column in columns[:2]) else False
    if not words or (numbers and not (counts_up(row) and row[2:])):
        are_years = numbers[1:] and all(re.fullmatch(r"(19|20)\d\d", number) for number in numbers)
        return None if words and are_years and not recurs else False
    if any(column.kind in ("number", "vector", "time") for column in words.values()):
        return None if recurs or row[-1].startswith(("#", "@")) else True
    shapes = {re.sub(r"\d+", r"\\d+", re.escape(word[:100])): column for word, column in words.items()}
    if recurs or any(r"\d" in shape and column.all_match(shape) for shape, column in shapes.items()):
        return False  # n1 above n7 and n12 is one of them
    over_codes = (r"\d" not in shape and column.all_match(r".*[\d@].*") for shape, column in shapes.items())
    return names.numbered_pair(row) or (body.height >= 10 and any(over_codes)) or None


def gives_sizes(row: list[str], body: InputTable) -> bool:
    """Whether a row is `nodes edges` or `rows columns edges` for the edges below it."""
    sizes = [int(cell) for cell in row if cell.isdecimal()]
    if not len(sizes) == len(row) in (2, 3) or sizes[-1] != body.height or not body.names[1:]:
        return False
    return all(body[name].range[0] >= 0 and body[name].range[1] <= max(sizes[:-1]) for name in body.names[:2])


def comment_pattern(firsts: Column, lasts: Column, header: list[str], where: str) -> str:
    """What the first cell of a comment matches, among rows with these first and last cells.

    `# a, b` is a comment, and so is `#7,8` among numbers, but not `#cats,#pets`.
    """
    marked, remarks = matches(firsts, MARKED), matches(firsts, REMARK)
    other_firsts, other_lasts = (column.filter(pc.invert(marked)) for column in (firsts, lasts))
    tagged, number = pc.and_not(marked, remarks), "|".join([NUMBER, *map(re.escape, header)])
    like_rows = firsts.filter(pc.and_(tagged, matches(lasts, f"{number}|{MARKED}")))
    are_numbers = all_match(other_firsts, number) and all_match(other_lasts, number)
    if are_numbers and all_match(like_rows, f"(#|%|//)({NUMBER})") and not re.fullmatch(MARKED, header[-1]):
        pattern, is_unclear = MARKED, pc.sum(tagged).as_py() > max(1, len(other_firsts) // 10)  # ids like #7
    else:  # among phrases, `# 1 fan` may be a cell
        recurs = pc.is_in(lasts.filter(remarks), other_lasts.filter(pc.not_equal(other_lasts, "")))
        pattern = REMARK
        is_unclear = len(recurs) and (pc.any(recurs).as_py() or not all_match(other_firsts, r"\S*"))
    if is_unclear:
        start = firsts.filter(matches(firsts, pattern))[0].as_py()[:60]
        raise DglsampError(f"{where}: is {start!r} a comment? Pass --comments or --no-comments.")
    return pattern

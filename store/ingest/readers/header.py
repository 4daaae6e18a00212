"""Whether a text table's first row is its header, judged against all the rows below it."""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import names
from dglsamp.store.ingest.readers import blocks, cells
from dglsamp.store.ingest.readers.cells import is_number
from dglsamp.store.ingest.readers.table import Table
from dglsamp.store.ingest.readers.text import TextFile

Judge = Callable[[list[str]], bool | None]  # says from another table whether a row is a header
_MANY_ROWS = 10


def _counts_up(row: list[str]) -> bool:
    """Whether the row's numbers are 0, 1, 2, ..., as pandas names unnamed columns."""
    numbers = list(filter(is_number, row))
    return bool(numbers) and numbers == list(map(str, range(len(numbers))))


def occurs(values: list[str], table: Table) -> set[str]:
    """Those of `values` that the table's text columns hold."""
    texts = [table[name].column for name in table.names if cells.is_text(table[name].column)]
    found = (pc.unique(text.filter(pc.is_in(text, pa.array(values, pa.string())))) for text in texts)
    return {value.as_py() for distinct in found for value in distinct}


def _is_header(row: list[str], body: Table) -> bool | None:
    """None where nothing tells."""
    columns = [body[name] for name in body.names]
    words = {cell: column for cell, column in zip(row, columns) if cells.is_word(cell)}
    usual = list(filter(names.is_usual, words))
    if usual[1:] or "id" in map(names.plain, usual):
        return True
    recurs = occurs(list(words), body) if words else set()
    if usual:
        return None if recurs else True
    numbers = list(filter(is_number, row))
    if numbers and not (_counts_up(row) and (len(row) > 2 or not words)):
        are_years = len(numbers) > 1 and all(re.fullmatch(r"(19|20)\d\d", number) for number in numbers)
        return None if words and are_years and not recurs else False
    if not words:  # are the rows below unlike 0, 1, 2?
        if not _counts_up(row) or not body.height:
            return False
        are_flags = len(row) > 3 and all(column.is_flag for column in columns)
        are_fractions = all(column.all_match(r".*(\.|e-).*") for column in columns)
        if not row[0] or are_flags or are_fractions or all(column.kind == "text" for column in columns):
            return True
        return (
            None if len(row) > 1 and all(column.range[0] > 2 * len(row) for column in columns[:2]) else False
        )
    if any(column.kind in ("number", "vector", "time") for column in words.values()):
        return None if recurs or row[-1].startswith(("#", "@")) else True
    shapes = {re.sub(r"\d+", r"\\d+", re.escape(word[:100])): column for word, column in words.items()}
    if recurs or any(r"\d" in shape and column.all_match(shape) for shape, column in shapes.items()):
        return False  # n1 above n7 and n12 is one of them
    over_codes = any(
        r"\d" not in shape and column.all_match(r".*[\d@].*") for shape, column in shapes.items()
    )
    return True if names.numbered_pair(row) or (over_codes and body.height >= _MANY_ROWS) else None


def _gives_sizes(row: list[str], body: Table) -> bool:
    """Whether a row is `nodes edges` or `rows columns edges` for the edges below it."""
    sizes = [int(cell) for cell in row if cell.isdecimal()]
    if not len(sizes) == len(row) in (2, 3) or sizes[-1] != body.height or not body.names[1:]:
        return False
    return all(body[name].range[0] >= 0 and body[name].range[1] <= max(sizes[:-1]) for name in body.names[:2])


def text_table(file: TextFile, named: set[str], judge: Judge | None, is_edges: bool) -> Table:
    """`named` holds the column names that the user has mentioned. Fills in `header` of the file's schema."""
    schema, row, all_rows = file.schema, file.first, file.body.copy()
    if not any(map(is_number, row[1:])) and row:
        file.drop("repeated_headers", lambda block: blocks.equal_to(block, row))
    columns, told = file.columns(), schema.header
    body = Table.of(file.where, columns, file.work)
    has_sizes = is_edges and told is not False and _gives_sizes(row, body)
    is_square = has_sizes and len(row) == 3 and row[0] == row[1]  # as an edge, it would be a self-loop
    is_short = len(row) == file.width - 1 and not any(map(is_number, row))
    if told is None and (is_square or is_short or named.intersection(row)):
        schema.header = True
    elif told is None and not has_sizes:
        schema.header = bool(row) and _is_header(row, body)
        schema.header = judge(row) if schema.header is None and judge else schema.header
    if schema.header is None:
        raise DglsampError(
            f"{file.where}: cannot tell whether {file.first_line.strip()[:80]!r} is data, or "
            f"{'the size of the graph' if has_sizes else 'a header'}. Pass --header or --no-header, "
            "which apply to every file; a schema can say it of one."
        )
    if not schema.header and row:
        first, skipped = file.parse(file.first_line.encode())
        file.body, file.skipped["repeated_headers"] = [first, *all_rows], 0
        file.skipped.update(skipped)
        body = Table.of(file.where, file.columns(), file.work)
    elif row and not has_sizes:
        ends_empty = is_short and body[body.names[-1]].kind == "empty"
        # R leaves the row names out of its quoted header, and with spaces so does pandas.
        is_r = is_short and file.first_line.startswith(('"', " ")) and len(body["0"].distinct) == body.height
        if any(row[file.width :]) or (len(row) < file.width and not (ends_empty or is_r)):
            raise file.misfit(file.first_line, len(row))
        header = ["", *row] if is_r and not ends_empty else [*row, ""][: file.width]
        body = Table.of(file.where, columns, file.work, header)
    body.separator, body.skipped, body.titles, body.comments = (
        file.separator,
        +file.skipped,
        file.titles,
        file.comments,
    )
    body.may_have_header = told is None and not schema.header and _counts_up(row)
    body.declared_nodes = int(row[0]) if is_square else None
    return body

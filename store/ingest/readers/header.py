"""Whether a text table's first row is its header, judged against all the rows below it."""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import names
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.dialect import is_number
from dglsamp.store.ingest.readers.table import Table
from dglsamp.store.ingest.readers.text import TextFile

Judge = Callable[[list[str]], bool | None]  # says from another table whether a row is a header
_MANY_ROWS = 10


class UnclearHeader(DglsampError):
    pass


def counts_up(row: list[str]) -> bool:
    """Whether the row's numbers are 0, 1, 2, ..., as pandas names unnamed columns."""
    numbers = list(filter(is_number, row))
    return bool(numbers) and numbers == list(map(str, range(len(numbers))))


def occurs(values: list[str], table: Table) -> set[str]:
    """Those of `values` that the table's text columns hold."""
    table.load(table.names)
    columns = [table[name].column for name in table.names if cells.is_text(table[name].column)]
    wanted = pa.array(values, pa.string())
    return {
        one for column in columns for one in pc.unique(column.filter(pc.is_in(column, wanted))).to_pylist()
    }


def _is_header(row: list[str], body: Table) -> bool | None:
    """None where nothing tells."""
    pairs = [(cell, body[name]) for cell, name in zip(row, body.names)]
    words = [
        (cell, column) for cell, column in pairs if cell.lower() not in cells.MISSING and not is_number(cell)
    ]
    has_numbers = any(map(is_number, row))
    usual = [cell for cell, _ in words if names.is_usual(cell)]
    if len(usual) > 1 or (usual and not occurs(usual, body)):
        return True
    if (not has_numbers or (counts_up(row) and len(row) > 2)) and any(
        column.kind in ("number", "vector", "time") and cells.is_word(cell) for cell, column in words
    ):
        is_doubtful = occurs([cell for cell, _ in words], body) or row[-1].startswith(("#", "@"))
        return None if is_doubtful else True
    if counts_up(row) and body.height:
        never_counts = all(column.is_flag for _, column in pairs) and len(row) > 3
        never_counts = never_counts or all(column.all_match(r".*(\.|e-).*") for _, column in pairs)
        return not row[0] or never_counts
    if has_numbers or not words or occurs([cell for cell, _ in words], body):
        return False
    for cell, column in words:  # n1 above n7 and n12 is one of them
        alike = re.sub(r"\d+", r"\\d+", re.escape(cell[:100]))
        if not cells.is_word(cell) or (re.search(r"\d", cell) and body.height and column.all_match(alike)):
            return False
    if names.numbered_pair(row) or (
        body.height >= _MANY_ROWS
        and any(not re.search(r"[\d@]", cell) and column.all_match(r".*[\d@].*") for cell, column in words)
    ):
        return True
    return None


def _body(file: TextFile, header: list[str] | None = None) -> Table:
    return Table.of(file.where, [file.column(place) for place in range(file.width)], file.work, header)


def _gives_sizes(row: list[str], body: Table) -> bool:
    """Whether a row is `nodes edges` or `rows columns edges` for the edges below it."""
    if (
        len(row) not in (2, 3)
        or not all(map(str.isdecimal, row))
        or int(row[-1]) != body.height
        or not body.names[1:]
    ):
        return False
    return all(
        body[name].range[0] >= 0 and body[name].range[1] <= max(map(int, row[:-1])) for name in body.names[:2]
    )


def text_table(file: TextFile, named: set[str], judge: Judge | None, is_edges: bool) -> Table:
    """`named` holds the column names that the user has mentioned. Fills in `header` of the file's schema."""
    schema, row = file.schema, file.first
    blocks, skipped = file.blocks.copy(), file.skipped.copy()
    if not any(map(is_number, row)):
        file.drop_repeats_of(row)
    may_have_header = schema.header is None and counts_up(row)
    has_sizes = is_edges and schema.header is not False and _gives_sizes(row, _body(file))
    if has_sizes and schema.header is None and (len(row) == 2 or row[0] != row[1]):
        raise DglsampError(
            f"{file.where}: its first line, {' '.join(row)}, could be an edge or give the graph's size. Pass "
            "--header to skip it, or --no-header."
        )
    if has_sizes:
        schema.header = True
    elif file.dialect.is_commented_header:
        schema.header = schema.header is not False
    elif schema.header is None and row:
        body = _body(file)
        ends_short = len(row) == file.width - 1 and not any(map(is_number, row))
        schema.header = True if ends_short or named.intersection(row) else _is_header(row, body)
        schema.header = judge(row) if schema.header is None and judge else schema.header
        if schema.header is None:
            raise UnclearHeader(
                f"{file.where}: cannot tell whether {file.first_line.decode().strip()[:80]!r} is a header or "
                "data. Pass --header or --no-header."
            )
    header = None
    if not schema.header:
        first = file.parse(file.first_line)[0] if file.first_line else []
        file.blocks, file.skipped = [first] * bool(first) + blocks, skipped
    elif has_sizes:
        file.skipped["sizes"] = 1
    elif len(row) == file.width - 1 and cells.Cells(file.column(-1), str, file.work).kind != "empty":
        header = ["", *row]  # R names every column but that of the row names
    elif len(row) < file.width - 1 or any(row[file.width :]):
        raise file.misfit(file.first_line.decode().strip(), len(row))
    else:
        header = [*row, ""][: file.width]
    table = _body(file, header)
    table.separator, table.skipped, table.has_gaps = schema.separator, +file.skipped, file.has_gaps
    table.may_have_header = may_have_header and not schema.header
    table.declared_nodes = int(row[0]) if has_sizes and len(row) == 3 and row[0] == row[1] else None
    table.titles, table.comments = file.dialect.titles, file.dialect.comments
    return table

"""Whole lines of a text file as columns. Arrow parses the bytes as they are."""

import csv as python_csv
import io
import re

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from dglsamp.store.ingest.readers import cells

Block = list[pa.Array]  # one array per column: text, or integers where that loses nothing
OddLines = list[tuple[str, int]]  # those without the table's number of cells, and their own


def has_valid_quotes(lines: bytes, separator: str, last_is_open: bool = False) -> bool:
    """Whether every cell that starts with a quote ends with one. Arrow would swallow rows instead."""
    ends = rf"\x{ord(separator):02x}\r\n" + (r"\t" if separator == " " else "")
    padding = "" if separator == " " else " *"
    opened = f'{padding}"(?:[^"]|"")*'
    cell = rf'(?:{opened}" *|{padding}(?:[^" {ends}][^{ends}]*)?)'
    pattern = rf"\A(?:{cell}[{ends}])*{opened if last_is_open else cell}\z"
    return pc.match_substring_regex(pa.array([lines]), pattern)[0].as_py()


def _by_arrow(lines: bytes, separator: str, width: int, quotes: bool) -> tuple[Block, OddLines]:
    columns, odd_lines = list(map(str, range(width))), OddLines()

    def set_aside(row: csv.InvalidRow) -> str:
        odd_lines.append((row.text, row.actual_columns))
        return "skip"

    reading = csv.ReadOptions(use_threads=False, block_size=len(lines) + 1, column_names=columns)
    quoting = {"quote_char": '"' if quotes else False, "newlines_in_values": quotes}
    parsing = csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, **quoting)
    parsing.invalid_row_handler = set_aside
    as_text = csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(columns, pa.string()))
    table = csv.read_csv(pa.py_buffer(lines), reading, parsing, as_text)
    return list(map(cells.whole, table.columns)), odd_lines


def _from_lists(rows: pa.Array, separator: str, width: int) -> tuple[Block, OddLines]:
    fits = pc.equal(rows.value_lengths(), width)
    odd_lines = [(separator.join(row), len(row)) for row in rows.filter(pc.invert(fits)).to_pylist()]
    rows = rows.filter(fits)
    return [pc.list_element(rows, place) for place in range(width)], odd_lines


def split(lines: bytes, separator: str, width: int, quotes: bool) -> tuple[Block, OddLines]:
    """The rows of `width` cells, and the other lines. Arrow knows neither runs of spaces nor a quote after one."""
    runs = (b"  ", b"\t", b"\n ", b" \n", b" \r")
    is_aligned = separator == " " and (lines != lines.strip(b" ") or any(run in lines for run in runs))
    is_padded = quotes and b' "' in lines and re.search(b'%s +"[^"]' % re.escape(separator).encode(), lines)
    if is_padded or (is_aligned and quotes):
        text = (line.strip() + "\n" if is_aligned else line for line in io.StringIO(lines.decode(), ""))
        rows = python_csv.reader(text, delimiter=separator, skipinitialspace=True)
        return _from_lists(pa.array(rows, pa.list_(pa.string())), separator, width)
    if is_aligned:
        whole_lines = pc.ascii_trim_whitespace(_by_arrow(lines, "\x1f", 1, False)[0][0])
        return _from_lists(pc.ascii_split_whitespace(whole_lines), separator, width)
    return _by_arrow(lines, separator, width, quotes)


def swallows_rows(block: Block, separator: str) -> bool:
    """Whether most cells of several lines hold a row's separators per line, as between two stray quotes.

    A cell with a doubled quote in it was quoted on purpose.
    """
    long = pa.concat_arrays([array.filter(cells.matches(array, r'[^"]*\n[^"]*')) for array in block])
    lines, marks = (pc.count_substring(long, mark).to_numpy() for mark in ("\n", separator))
    return 2 * (marks >= 0.9 * lines * (len(block) - 1)).sum() > len(long) and len(block) > 1


def equal_to(block: Block, row: list[str]) -> pa.Array:
    """Which of the block's rows have these cells."""
    mask = pc.equal(block[0], row[0])
    for array, cell in zip(block[1:], row[1:]) if mask.true_count else ():
        mask = pc.and_(mask, pc.equal(array.cast(pa.string()), cell))
    return mask

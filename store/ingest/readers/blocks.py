"""Whole lines of a text file as columns. Arrow parses the bytes as they are."""

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from dglsamp.store.ingest.readers import cells

Block = list[pa.Array]  # one array per column: text, or integers where that loses nothing
OddLine = tuple[str, int]  # a line without the table's number of cells, and its number


def has_valid_quotes(lines: bytes, separator: str, last_is_open: bool = False) -> bool:
    """Whether every cell that starts with a quote ends with one. Arrow would swallow rows instead."""
    ends = rf"\x{ord(separator):02x}\r\n" + (r"\t" if separator == " " else "")
    opened = '"(?:[^"]|"")*'
    cell = rf'(?:{opened}" *|[^"{ends}][^{ends}]*|)'
    pattern = rf"\A(?:{cell}[{ends}])*{opened if last_is_open else cell}\z"
    return pc.match_substring_regex(pa.array([lines]), pattern)[0].as_py()


def split(lines: bytes, separator: str, width: int, quotes: bool) -> tuple[Block, list[OddLine]]:
    """The rows of `width` cells as trimmed text, and the other lines. An empty line is a row of empty cells."""
    runs = (b"  ", b"\t", b"\n ", b" \n", b" \r")
    is_aligned = separator == " " and (lines != lines.strip(b" ") or any(run in lines for run in runs))
    columns, odd_lines = list(map(str, range(1 if is_aligned else width))), list[OddLine]()

    def set_aside(row: csv.InvalidRow) -> str:
        odd_lines.append((row.text, row.actual_columns))
        return "skip"

    table = csv.read_csv(
        pa.py_buffer(lines),
        csv.ReadOptions(use_threads=False, block_size=len(lines) + 1, column_names=columns),
        csv.ParseOptions(
            delimiter="\x1f" if is_aligned else separator,
            quote_char='"' if quotes and not is_aligned else False,
            newlines_in_values=quotes,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(columns, pa.string())),
    )
    block = list(map(cells.whole, table.columns))
    if is_aligned:  # each line came as one cell
        words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(block[0]))
        odd = pc.not_equal(words.value_lengths(), width)
        odd_lines += zip(block[0].filter(odd).to_pylist(), words.value_lengths().filter(odd).to_pylist())
        block = [pc.list_element(words.filter(pc.invert(odd)), place) for place in range(width)]
    if quotes and (is_aligned or b' "' in lines):  # Arrow takes a quote after a space for text
        quoted = r'\A"([^"]*)"\z' if is_aligned else r'\A +"([^"]*)" *\z'
        block = [pc.replace_substring_regex(array, quoted, r"\1") for array in block]
    if not lines.isascii() or b"\x1a" in lines or (separator != " " and b" " in lines):
        block = [pc.utf8_trim(array, " \t\ufeff\x1a") for array in block]
    return block, odd_lines


def narrowed(block: Block) -> Block:
    return [cells.exact_integers(array) or array for array in block]


def equal_to(block: Block, row: list[str]) -> pa.Array:
    """Which of the block's rows have these cells."""
    mask = pc.equal(block[0], row[0])
    for array, cell in zip(block[1:], row[1:]) if mask.true_count else ():
        mask = pc.and_(mask, pc.equal(array.cast(pa.string()), cell))
    return mask

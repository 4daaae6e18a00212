"""CSV and its relatives: a file's rows, read a block at a time on threads, without the lines that are no data."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.readers import blocks, cells, dialect
from dglsamp.store.ingest.readers.blocks import Block
from dglsamp.store.ingest.readers.files import open_bytes, reading
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import TableSchema
from dglsamp.store.workspace import Workspace, in_threads

Judge = Callable[[list[str]], bool | None]  # says from another table whether a row is a header
LONGEST_LINE = 16 * 10**6
MOST_COLUMNS = 100_000
_HEAD_BYTES = 1 << 18


class UnclearQuotes(DglsampError):
    pass


class TextFile:
    """`first` may be a header, and `body` holds the rows below it. With `keep_blank`, every line is in `body`."""

    def __init__(self, path: Path, schema: TableSchema, work: Workspace, keep_blank: bool) -> None:
        self.path, self.where, self.schema, self.work = path, str(schema.file), schema, work
        with open_bytes(path, self.where, schema.encoding) as file:
            head = (file.read(_HEAD_BYTES) + self._line(file) + self._line(file)).splitlines(keepends=True)
        lines = [self._decode(line).removeprefix("\ufeff") for line in head[:4096]]
        self.width, first = dialect.sniff(lines, schema)
        if self.width > MOST_COLUMNS:
            raise DglsampError(
                f"{self.where} has {self.width:,} columns, and a text table may have {MOST_COLUMNS:,}. Give one "
                "row per line, or save wide features as .npy or .npz."
            )
        first, self.separator = dialect.Row(0, 0, []) if keep_blank else first, str(schema.separator)
        self.first, self.first_line = first.cells, "".join(lines[first.start : first.end])
        self.above = [(self._kind(line), line.strip()) for line in lines[: first.start]]
        parsed = list(in_threads(self._parse, self._runs_of_lines(sum(map(len, head[: first.end])))))
        self.body = [block for block, _ in parsed if len(block[0])]
        self.skipped = Counter([kind for kind, _ in self.above] + [kind for _, odd in parsed for kind in odd])
        if not keep_blank:
            self._drop("blank", lambda block: blocks.equal_to(block, [""] * self.width))
            self._drop_comments()

    def _kind(self, line: str) -> str:
        """What a line is that is no row."""
        if self.schema.comments is not False and re.match(dialect.COMMENT, line.lstrip()):
            return "comments"
        return "titles" if line.strip(f' \t\r\n"\x1a{self.separator}') else "blank"

    def _decode(self, lines: bytes) -> str:
        with suppress(UnicodeDecodeError):
            if b"\0" not in lines[:8]:
                return lines.decode()
        raise DglsampError(
            f"{self.where} is neither UTF-8 text nor a format that dglsamp reads. If it is text, name its "
            "encoding, such as --encoding cp1252."
        )

    def _line(self, file: IO[bytes]) -> bytes:
        """The rest of the line, or of the file where lines end in a bare carriage return."""
        line = file.readline(LONGEST_LINE + 1)
        if len(line) > LONGEST_LINE and b"\r" not in line:
            raise DglsampError(f"{self.where} has a line of more than 16 MB. Give it one row per line.")
        return line if line.endswith(b"\n") else line + file.readline()

    def _runs_of_lines(self, offset: int) -> Iterator[bytes]:
        with open_bytes(self.path, self.where, self.schema.encoding) as file:
            size, done = self.path.stat().st_size, len(file.read(offset))
            while self.width and (run := file.read(self.work.block_bytes)):
                run += self._line(file)
                quotes = run.count(b'"') if self.schema.quotes is not False and b'"' in run else 0
                if quotes % 2 and blocks.has_valid_quotes(run, self.separator, last_is_open=True):
                    rest = bytearray()  # of a cell of several lines
                    while quotes % 2 and len(rest) < LONGEST_LINE and (line := self._line(file)):
                        rest += line
                        quotes += line.count(b'"')
                    run += rest
                done += len(run)
                self.work.report(f"Reading {Path(self.where).name}", min(done / size, 1.0))
                yield run

    def _quote(self, line: bytes) -> str:
        """A line and its place, for a message."""
        with open_bytes(self.path, self.where, self.schema.encoding) as file:
            numbers = (number for number, text in enumerate(file, 1) if text.split() == line.split())
            return f"{self.where}, line {next(numbers, '?')}: {line.decode().strip()[:60]!r}"

    def _misfit(self, line: str, width: int) -> DglsampError:
        return DglsampError(
            f"{self._quote(line.encode().splitlines()[0])} has {width} cells, and the table has {self.width} "
            "columns. Correct that line, or name the --separator; for adjacency lists, pass --edge-form adjlist."
        )

    def _unclear_quotes(self, run: bytes, fault: str) -> UnclearQuotes:
        line = next(line for line in run.splitlines() if not blocks.has_valid_quotes(line, self.separator))
        return UnclearQuotes(f"{self._quote(line)} {fault} Pass --no-quotes if its quotes are plain text.")

    def _parse(self, run: bytes) -> tuple[Block, list[str]]:
        """The rows of some whole lines, and the kind of each other line."""
        quotes, is_ascii = self.schema.quotes is not False and b'"' in run, run.isascii()
        if not is_ascii:
            self._decode(run)
        if quotes and not blocks.has_valid_quotes(run, self.separator):
            raise self._unclear_quotes(run, "has a quote that is never closed.")
        with reading(self.where, csv.Error):
            block, odd_lines = blocks.split(run, self.separator, self.width, quotes)
        joins_lines = quotes and len(block[0]) + len(odd_lines) < run.count(b"\n")
        if joins_lines and not self.schema.quotes and blocks.swallows_rows(block, self.separator):
            raise self._unclear_quotes(run, "may start a cell of several lines. Pass --quotes if it does.")
        skipped = [self._kind(line) for line, _ in odd_lines]
        if "titles" in skipped:
            raise self._misfit(*odd_lines[skipped.index("titles")])
        if not is_ascii or b"\x1a" in run or (self.separator != " " and b" " in run):
            block = [pc.utf8_trim(array, " \t\ufeff\x1a") for array in block]
        return self._kept(block), skipped

    def _kept(self, block: Block) -> Block:
        narrowed = pa.table([cells.exact_integers(array) or array for array in block], [""] * self.width)
        return list(map(cells.whole, self.work.keep(narrowed).columns))

    def _drop(self, kind: str, chosen: Callable[[Block], pa.Array]) -> None:
        """Skip some rows. One that starts with an integer is never among them."""
        for place, block in enumerate(self.body):
            if cells.is_text(block[0]) and (mask := chosen(block)).true_count:
                self.body[place] = self._kept([array.filter(pc.invert(mask)) for array in block])
                self.skipped[kind] += mask.true_count

    def _drop_comments(self) -> None:
        """Those that happen to have a row's number of cells."""
        texts, told = [block for block in self.body if cells.is_text(block[0])], self.schema.comments
        if told is not False and any(cells.matches(block[0], dialect.MARKED).true_count for block in texts):
            firsts, lasts = (pa.chunked_array(block[k].cast(pa.string()) for block in texts) for k in (0, -1))
            pattern = dialect.MARKED
            if not told:
                pattern = dialect.comment_pattern(firsts, lasts, self.first, self.where)
            self._drop("comments", lambda block: cells.matches(block[0], pattern))

    def _table(self, header: list[str] | None = None) -> InputTable:
        """Each column holds integers if every block has them, and else text."""
        columns = []
        for place in range(self.width):
            chunks = [block[place] for block in self.body if len(block[place])]
            types = {chunk.type for chunk in chunks}
            common = next((one for one in (pa.string(), pa.int64()) if one in types), pa.int32())
            alike = (one if one.type == common else self.work.keep_column(one.cast(common)) for one in chunks)
            columns.append(pa.chunked_array(map(cells.whole, alike), common))
        height, read = max(map(len, columns), default=0), lambda places: (columns[k] for k in places)
        return InputTable(self.where, header or self.width, height, read, self.work)

    def _names(self, body: InputTable) -> list[str]:
        """The header, which may lack a name for the rows' last separator, or for the row names of R and pandas."""
        row, is_short = self.first, len(self.first) == self.width - 1
        if len(row) >= self.width and not any(row[self.width :]):
            return row[: self.width]
        if is_short and body[body.names[-1]].kind == "empty":
            return [*row, ""]
        if is_short and self.first_line.startswith(('"', " ")) and len(body["0"].distinct) == body.height:
            return ["", *row]
        raise self._misfit(self.first_line, len(row))

    def table(self, mentioned: set[str], judge: Judge | None, is_edges: bool) -> InputTable:
        """`mentioned` holds the column names that the user has used. Fills in the schema's `header`."""
        schema, row, told, all_rows = self.schema, self.first, self.schema.header, self.body.copy()
        if row and not any(map(cells.is_number, row[1:])):
            self._drop("repeated_headers", lambda block: blocks.equal_to(block, row))
        table = self._table()
        has_sizes = is_edges and told is not False and dialect.gives_sizes(row, table)
        is_square = has_sizes and len(row) == 3 and row[0] == row[1]  # as an edge, it would be a self-loop
        is_short = len(row) == self.width - 1 and not any(map(cells.is_number, row))
        if told is None and (is_square or is_short or mentioned.intersection(row)):
            schema.header = True
        elif told is None and not has_sizes:
            found = dialect.is_header(row, table)
            schema.header = judge(row) if found is None and judge else found
        if schema.header is None:
            line, other = self.first_line.strip()[:80], "the size of the graph" if has_sizes else "a header"
            raise table.fault(
                f"cannot tell whether {line!r} is data, or {other}. Pass --header or --no-header, which apply to "
                "every file; a schema can say it of one."
            )
        if row and not schema.header:
            first, skipped = self._parse(self.first_line.encode())
            self.body, self.skipped["repeated_headers"] = [first, *all_rows], 0
            self.skipped.update(skipped)
            table = self._table()
        elif row and not has_sizes:
            table = self._table(self._names(table))
        table.skipped, table.above = +self.skipped, self.above
        if told is None and not schema.header and dialect.counts_up(row):
            table.doubt = "Its first line counts from 0: pass --header or --no-header."
        elif self.skipped["blank"]:
            table.doubt = "It has blank rows: remove them, or fill them in."
        table.declared_nodes = int(row[0]) if is_square else None
        return table

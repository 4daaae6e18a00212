"""CSV and its relatives: a file's rows, read a block at a time on threads, without its blank lines and comments."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.readers import blocks, cells
from dglsamp.store.ingest.readers.blocks import Block
from dglsamp.store.ingest.readers.comments import comment_pattern
from dglsamp.store.ingest.readers.dialect import COMMENT, Row, sniff
from dglsamp.store.ingest.readers.files import open_bytes, reading
from dglsamp.store.ingest.schema import TableSchema
from dglsamp.store.workspace import Workspace, in_threads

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
        dialect = sniff(lines, self.where, schema)
        self.separator = schema.separator = dialect.separator
        first = Row(0, 0, []) if keep_blank else dialect.first
        self.width, self.first = dialect.width, first.cells
        self.first_line = "".join(lines[first.start : first.end])
        self.titles = [lines[place].strip() for place in dialect.titles]
        above = [line.strip() for line in lines[: first.start] if line.strip() not in self.titles]
        self.comments = [line for line in above if line.strip(f'"{self.separator}')]
        self.skipped = Counter(titles=len(self.titles), comments=len(self.comments))
        self.skipped["blank"] = len(above) - len(self.comments)
        if self.width > MOST_COLUMNS:
            raise DglsampError(
                f"{self.where} has {self.width:,} columns, and a text table may have {MOST_COLUMNS:,}. Give one "
                "row per line, or save wide features as .npy or .npz."
            )
        self.body: list[Block] = []
        for block, skipped in in_threads(self.parse, self._runs_of_lines(sum(map(len, head[: first.end])))):
            self.body.append(block)
            self.skipped.update(skipped)
        if not keep_blank:
            self.drop("blank", lambda block: blocks.equal_to(block, [""] * self.width))
            if pattern := comment_pattern(self.body, self.first, schema.comments, self.where):
                self.drop("comments", lambda block: cells.matches(block[0], pattern))

    def _decode(self, lines: bytes) -> str:
        try:
            if b"\0" not in lines[:8]:
                return lines.decode()
        except UnicodeDecodeError:
            pass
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

    def misfit(self, line: str, width: int) -> DglsampError:
        return DglsampError(
            f"{self._quote(line.encode().splitlines()[0])} has {width} cells, and the table has {self.width} "
            "columns. Correct that line, or name the --separator; for adjacency lists, pass --edge-form adjlist."
        )

    def _unclear_quotes(self, run: bytes, fault: str) -> UnclearQuotes:
        line = next(line for line in run.splitlines() if not blocks.has_valid_quotes(line, self.separator))
        return UnclearQuotes(f"{self._quote(line)} {fault}")

    def parse(self, run: bytes) -> tuple[Block, list[str]]:
        """The rows of some whole lines, and the kind of each other line."""
        quotes = self.schema.quotes is not False and b'"' in run
        if not run.isascii():
            self._decode(run)
        if quotes and not blocks.has_valid_quotes(run, self.separator):
            raise self._unclear_quotes(
                run, "has a quote that is never closed. Correct it, or pass --no-quotes."
            )
        with reading(self.where, csv.Error):
            block, odd_lines = blocks.split(run, self.separator, self.width, quotes)
        joins_lines = quotes and len(block[0]) + len(odd_lines) < run.count(b"\n")
        if joins_lines and not self.schema.quotes and blocks.swallows_rows(block, self.separator):
            raise self._unclear_quotes(
                run, "may start a cell of several lines. Pass --quotes or --no-quotes."
            )
        skipped = []
        for line, width in odd_lines:
            is_comment = self.schema.comments is not False and re.match(COMMENT, line.lstrip())
            if not is_comment and line.strip(f' \t"\x1a{self.separator}'):
                raise self.misfit(line, width)
            skipped.append("comments" if is_comment else "blank")
        kept = self.work.keep(pa.table(blocks.narrowed(block), [""] * self.width))
        return list(map(cells.whole, kept.columns)), skipped

    def drop(self, kind: str, chosen: Callable[[Block], pa.Array]) -> None:
        """Skip some rows. One that starts with an integer is never among them."""
        self.body = [block for block in self.body if len(block[0])]
        for place, block in enumerate(self.body):
            if cells.is_text(block[0]) and (mask := chosen(block)).true_count:
                self.body[place] = blocks.narrowed([array.filter(pc.invert(mask)) for array in block])
                self.skipped[kind] += mask.true_count

    def columns(self) -> list[pa.ChunkedArray]:
        """Each as integers if every block has them, and else as text."""
        columns = []
        for place in range(self.width):
            chunks = [block[place] for block in self.body if len(block[place])]
            types = {chunk.type for chunk in chunks}
            common = next((one for one in (pa.string(), pa.int64()) if one in types), pa.int32())
            alike = (
                one if one.type == common else self.work.keep_column(one.cast(common)).chunk(0)
                for one in chunks
            )
            columns.append(pa.chunked_array(alike, common))
        return columns

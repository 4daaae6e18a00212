"""CSV and its relatives, parsed a block of lines at a time on threads."""

import codecs
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from dglsamp.store.errors import DglsampError
from dglsamp.store.sources.dialect import not_utf8, sniff
from dglsamp.store.sources.files import open_bytes, read_line
from dglsamp.store.sources.integer_pairs import parse_pairs
from dglsamp.store.sources.table import Table
from dglsamp.store.workspace import Workspace, in_threads

_MOST_LINES_IN_A_CELL = 1000


class TextTable(Table):
    def __init__(
        self, path: Path, work: Workspace, header: bool | None = None, named: frozenset[str] = frozenset()
    ) -> None:
        self.path, self.work, self.dialect = path, work, sniff(path, header, named)
        super().__init__(path, self.dialect.header, self.dialect.width)
        self.decimal_mark = self.dialect.decimal_mark
        self._sample = dict(zip(self.names, map(list, zip(*self.dialect.sample))))
        for title in self.dialect.titles:
            work.note(f"{path.name}: skipped the title line {title[:60]!r}.")

    def sample(self, name: str) -> list[str]:
        return self._sample.get(name, [])

    def _blocks(self) -> Iterator[bytes]:
        with open_bytes(self.path) as file:
            file.read(self.dialect.offset)
            size, done = self.path.stat().st_size, 0
            while block := file.read(self.work.block_bytes):
                lines = [block, read_line(file, self.path)]
                quotes = sum(line.count(b'"') for line in lines if b'"' in line)
                while quotes % 2 and len(lines) < _MOST_LINES_IN_A_CELL:
                    lines.append(read_line(file, self.path))
                    quotes += lines[-1].count(b'"')
                done += len(block)
                self.work.report(f"Reading {self.path.name}", min(done / size, 1.0))
                yield b"".join(lines)

    def _clean(self, block: bytes) -> bytes:
        """Without comments, repeated headers and rows of bare separators."""
        block = block.removeprefix(codecs.BOM_UTF8).rstrip(b"\x1a")
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        separator = self.dialect.separator.encode()
        noise = [self.dialect.comment.encode(), rb'["\t %s]+' % re.escape(separator)]
        if self.dialect.header_line:
            noise.append(b"(?:%s)?%s" % (codecs.BOM_UTF8, re.escape(self.dialect.header_line)))
        starts = re.escape(b'`#%/\t \xef"' + separator + self.dialect.header_line[:1])
        block = re.sub(
            rb"\n(?=[%s])[ \t]*(?:%s)[ \t]*(?=\n)" % (starts, b"|".join(noise)), b"", b"\n%s\n" % block
        )
        if separator == b" ":
            block = block.replace(b"\t", b" ")
            while b"  " in block:
                block = block.replace(b"  ", b" ")
            return block.replace(b"\n ", b"\n").replace(b" \n", b"\n")
        return block.replace(separator + b' "', separator + b'"') if b' "' in block else block

    def _fault(self, line: str, fault: str) -> DglsampError:
        wanted = line.encode().splitlines()[0].split()
        with open_bytes(self.path) as file:
            number = next((number for number, text in enumerate(file, 1) if text.split() == wanted), None)
        where = f"{self.path}, line {number:,}" if number else str(self.path)
        return DglsampError(f"{where}: {line[:60]!r} {fault}. Correct or remove that line.")

    def _parse(self, block: bytes, columns: list[str]) -> pa.Table:
        block, faulty = self._clean(block), []
        try:
            block.decode()
        except UnicodeDecodeError as error:
            raise not_utf8(self.path) from error

        def skip(row: csv.InvalidRow) -> str:
            if not row.text.startswith(("#", "%")):
                faulty.append(row)
            return "error" if faulty else "skip"

        try:
            table = csv.read_csv(
                pa.py_buffer(block),
                csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=self.names),
                csv.ParseOptions(
                    delimiter=self.dialect.separator, newlines_in_values=True, invalid_row_handler=skip
                ),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types=dict.fromkeys(columns, pa.string()),
                    include_columns=columns,
                ),
            )
        except pa.ArrowInvalid as error:
            if not faulty:
                raise DglsampError(f"{self.path} cannot be read as a table: {error}") from error
            cells = f"has {faulty[0].actual_columns} cells, and the table has {len(self.names)} columns"
            raise self._fault(faulty[0].text, cells) from error
        if block.count(b'"') % 2 and len(table) < len(re.findall(rb"[^\n]\n", block)):
            odd = next(line for line in block.split(b"\n") if line.count(b'"') % 2)
            raise self._fault(odd.decode(), "opens a quote that is never closed")
        return table

    def _read(self, parse: Callable[[bytes], pa.Table]) -> Iterator[pa.Table]:
        return (table for table in in_threads(parse, self._blocks()) if len(table))

    def batches(self, columns: list[str]) -> Iterator[pa.Table]:
        return self._read(lambda block: self._parse(block, columns))

    def id_batches(self, columns: list[str]) -> Iterator[pa.Table]:
        def parse(block: bytes) -> pa.Table:
            pairs = parse_pairs(block, self.dialect.separator, len(self.names))
            return self._parse(block, columns) if pairs is None else pa.table(dict(zip(self.names, pairs)))

        return self._read(parse) if set(columns) == set(self.names[:2]) else self.batches(columns)

"""CSV and its relatives. Arrow parses the bytes as they are, a block of lines at a time, on threads."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.dialect import COMMENT, Dialect, sniff
from dglsamp.store.ingest.readers.files import open_bytes
from dglsamp.store.ingest.schema import TableSchema
from dglsamp.store.workspace import Workspace, in_threads

LONGEST_LINE = 16 * 10**6
MOST_COLUMNS = 100_000
_HEAD_BYTES = 1 << 18
_MARKED = r"(#|%|//)"

Block = list[pa.Array]  # one array per column: text, or integers where that loses nothing


class _UnclearQuotes(DglsampError):
    pass


class TextFile:
    """A text file's rows below its `first`, which may be a header. Fills in the dialect of `schema`."""

    def __init__(
        self, path: Path, where: str, schema: TableSchema, work: Workspace, keep_blank: bool
    ) -> None:
        self.path, self.where, self.schema, self.work, self.keep_blank = path, where, schema, work, keep_blank
        with self._open() as file:
            head = self._decode(file.read(_HEAD_BYTES) + self._line(file) + self._line(file))
        text = head.removeprefix("\ufeff")
        self.dialect = sniff(text, schema.separator, schema.quotes is not False)
        if keep_blank:  # every line is a row
            self.dialect = Dialect(self.dialect.separator, self.dialect.width)
        schema.separator, self.width, first = self.dialect.separator, self.dialect.width, self.dialect.first
        self.first, self.first_line = first.cells, text[first.start : first.end].encode()
        self._offset = len(head[: len(head) - len(text) + first.end].encode())
        if self.width > MOST_COLUMNS:
            raise DglsampError(
                f"{where} has {self.width:,} columns, and a text table may have {MOST_COLUMNS:,}. Give one row "
                "per line, or save wide features as .npy or .npz."
            )
        try:
            self._read_body()
        except _UnclearQuotes:
            if schema.quotes or schema.separator != "\t":
                raise
            schema.quotes = False  # programs that write tabs often quote nothing
            self._read_body()

    def _open(self) -> IO[bytes]:
        return open_bytes(self.path, self.where, self.schema.encoding)  # type: ignore[return-value]

    def _decode(self, block: bytes) -> str:
        try:
            if b"\0" not in block[:64]:
                return block.decode()
        except UnicodeDecodeError:
            pass
        raise DglsampError(
            f"{self.where} is neither UTF-8 text nor a format that dglsamp reads. If it is text, name its "
            "encoding, such as --encoding cp1252."
        )

    def _line(self, file: IO[bytes]) -> bytes:
        """The rest of the line, or of the file where lines end in a bare carriage return."""
        line = file.readline(LONGEST_LINE + 1)
        if len(line) <= LONGEST_LINE or line.endswith(b"\n"):
            return line
        if b"\r" in line:
            return line + file.readline()
        raise DglsampError(f"{self.where} has a line of more than 16 MB. Give a table with one row per line.")

    def _has_valid_quotes(self, block: bytes, ending: str = "") -> bool:
        """Whether every cell that starts with a quote ends with one. Arrow would swallow rows instead."""
        ends = rf"\x{ord(self.dialect.separator):02x}\r\n" + r"\t" * (self.dialect.separator == " ")
        cell = rf'(?:"(?:[^"]|"")*" *|[^"{ends}][^{ends}]*|)'
        return pc.match_substring_regex(pa.array([block]), rf"\A(?:{cell}[{ends}])*{ending or cell}\z")[
            0
        ].as_py()

    def _blocks(self) -> Iterator[bytes]:
        with self._open() as file:
            file.read(self._offset)
            size, done = self.path.stat().st_size, 0
            while block := file.read(self.work.block_bytes):
                block += self._line(file)
                is_odd = self.schema.quotes is not False and b'"' in block and block.count(b'"') % 2
                if is_odd and self._has_valid_quotes(
                    block, ending='"(?:[^"]|"")*'
                ):  # the cut is inside a cell
                    rest = bytearray()
                    while is_odd and len(rest) < LONGEST_LINE and (line := self._line(file)):
                        rest, is_odd = rest + line, (is_odd + line.count(b'"')) % 2
                    block += rest
                done += len(block)
                self.work.report(f"Reading {Path(self.where).name}", min(done / size, 1.0))
                yield block

    def _fault(self, line: str, fault: str, kind: type[DglsampError] = DglsampError) -> DglsampError:
        wanted = line.encode().splitlines()[0].split()
        with self._open() as file:
            number = next((number for number, text in enumerate(file, 1) if text.split() == wanted), None)
        return kind(f"{self.where}{f', line {number:,}' if number else ''}: {line[:60]!r} {fault}")

    def _cells(self, block: bytes, quotes: bool, odd_lines: list[tuple[str, int]]) -> Block:
        """The block's rows of the usual width. The other lines go to `odd_lines`, with their widths."""
        separator = self.dialect.separator
        irregular = (b"  ", b"\t", b"\n ", b" \n", b" \r")
        is_aligned = separator == " " and (
            block != block.strip(b" ") or any(run in block for run in irregular)
        )
        columns = list(map(str, range(1 if is_aligned else self.width)))

        def set_aside(row: csv.InvalidRow) -> str:
            odd_lines.append((row.text, row.actual_columns))
            return "skip"

        table = csv.read_csv(
            pa.py_buffer(block),
            csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=columns),
            csv.ParseOptions(
                delimiter="\x1f" if is_aligned else separator,
                quote_char='"' if quotes and not is_aligned else False,
                newlines_in_values=quotes,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(columns, pa.string())),
        )
        arrays = [
            column.chunk(0) if column.num_chunks == 1 else cells.whole(column) for column in table.columns
        ]
        if is_aligned:
            words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(arrays[0]))
            odd = pc.not_equal(words.value_lengths(), self.width)
            odd_lines += zip(arrays[0].filter(odd).to_pylist(), words.value_lengths().filter(odd).to_pylist())
            arrays = [pc.list_element(words.filter(pc.invert(odd)), place) for place in range(self.width)]
        if quotes and (is_aligned or b' "' in block):  # Arrow takes a quote after a space for text
            quoted = rf'\A {"*" if is_aligned else "+"}"([^"]*)" *\z'
            arrays = [pc.replace_substring_regex(array, quoted, r"\1") for array in arrays]
        return arrays

    def parse(self, block: bytes) -> tuple[Block, Counter[str]]:
        """The block's rows, and how many of its lines are something else."""
        quotes, odd_lines = self.schema.quotes is not False and b'"' in block, list[tuple[str, int]]()
        is_bare = block.isascii() and b" " not in block and b"\x1a" not in block
        if not is_bare:
            self._decode(block)
        if quotes and not self._has_valid_quotes(block):
            lines = (line for line in block.splitlines() if b'"' in line and not self._has_valid_quotes(line))
            fault = "has a quote that is never closed, or closed too early. Correct it, or pass --no-quotes."
            raise self._fault(next(lines).decode(), fault, _UnclearQuotes)
        arrays, skipped = self._cells(block, quotes, odd_lines), Counter[str]()
        if quotes and self.schema.quotes is None and len(arrays[0]) + len(odd_lines) < block.count(b"\n"):
            self._refuse_swallowed_rows(block)
        for line, width in odd_lines:
            if not line.strip(f' \t"\x1a{self.dialect.separator}'):
                skipped["blank"] += 1
            elif self.schema.comments is not False and re.match(COMMENT, line.lstrip()):
                skipped["comments"] += 1
            else:
                raise self.misfit(line, width)
        narrowed = [cells.exact_integers(array) for array in arrays]
        arrays = [
            integers if integers is not None else array if is_bare else pc.utf8_trim(array, " \t\ufeff\x1a")
            for integers, array in zip(narrowed, arrays)
        ]
        return self.work.keep(pa.table(arrays, [""] * self.width)).to_batches()[0].columns if len(
            arrays[0]
        ) else [], skipped

    def misfit(self, line: str, width: int) -> DglsampError:
        return self._fault(
            line,
            f"has {width} cells, and the table has {self.width} columns. Correct that line, or name the "
            "--separator; for adjacency lists, pass --edge-form adjlist.",
        )

    def _refuse_swallowed_rows(self, block: bytes) -> None:
        """Two stray quotes can look like one cell of many lines. Then each line is a whole row as well."""
        odd_lines: list[tuple[str, int]] = []
        self._cells(block, False, odd_lines)
        if not odd_lines:
            line = next(line for line in block.splitlines() if line.count(b'"') % 2)
            fault = (
                "either starts a cell of several lines, or holds a stray quote. Pass --quotes or --no-quotes."
            )
            raise self._fault(line.decode(), fault, _UnclearQuotes)

    def _read_body(self) -> None:
        self.blocks: list[Block] = []
        self.skipped = Counter(titles=len(self.dialect.titles), comments=len(self.dialect.comments))
        for block, skipped in in_threads(self.parse, self._blocks()) if self.width else ():
            self.blocks += [block] * bool(block)
            self.skipped += skipped
        self.has_gaps = False
        if not self.keep_blank:
            masks = self._rows_equal_to([""] * self.width)
            self.drop(masks, "blank")
            if self.skipped["blank"] and len(masks) and any(mask.any() for mask in masks):
                self.has_gaps = bool((np.diff(np.concatenate(masks).view(np.int8)) < 0).any())
        if self.schema.comments is not False:
            self._drop_comments()

    def _rows_equal_to(self, row: list[str]) -> list[np.ndarray]:
        masks = []
        for block in self.blocks:
            mask = np.broadcast_to(all(map(cells.is_text, block)), len(block[0]))
            for array, cell in zip(block, row):
                if not mask[0] and (not mask.strides[0] or not mask.any()):
                    break
                mask = mask & np.asarray(pc.equal(array, cell))
            masks.append(mask)
        return masks

    def drop(self, masks: list[np.ndarray], kind: str) -> None:
        for place, mask in enumerate(masks):
            if cells.is_text(self.blocks[place][0]) and mask.any():
                self.skipped[kind] += int(mask.sum())
                kept = [array.filter(~mask) for array in self.blocks[place]]
                self.blocks[place] = [cells.exact_integers(array) or array for array in kept]
        self.blocks = [block for block in self.blocks if len(block[0])]

    def drop_repeats_of(self, header: list[str]) -> None:
        self.drop(self._rows_equal_to(header), "repeated_headers")

    def _drop_comments(self) -> None:
        """Marked lines with a row's number of cells. `#cats,#pets` is a row; `# a, b` and `#7,8` among ids are not."""

        def first_cells(pattern: str) -> list[np.ndarray]:
            starts = (block[0] for block in self.blocks)
            return [
                np.asarray(cells.matches(one, pattern))
                if cells.is_text(one)
                else np.broadcast_to(False, len(one))
                for one in starts
            ]

        starts = [block[0] for block in self.blocks if cells.is_text(block[0])]
        if all(cells.all_match(array, r"([^#%/`].*)?") for array in starts):
            return
        remark, struck = r"(#+|%+|//)(\s.*)?|```\w*", rf"{_MARKED}({cells.NUMBER})"
        others = [array for block in self.blocks for array in block[1:] if cells.is_text(array)]
        if all(
            cells.all_match(array, f"{remark}|{struck}|{cells.NUMBER}|{re.escape(self.first[0])}")
            for array in starts
        ):
            has_tags = any(pc.any(cells.matches(array, struck)).as_py() for array in others)
            self.drop(first_cells(remark if has_tags else f"{remark}|{struck}"), "comments")
            return
        masks = first_cells(remark)
        if not all(cells.all_match(array, rf"{remark}|\S*") for array in starts):
            for block, mask in zip(self.blocks, masks):  # among phrases, `# 1 fan` may be a cell
                rows = zip(*(array.filter(mask).to_pylist() for array in block)) if mask.any() else ()
                for row in (
                    row for row in rows if all(cell != "" for cell in row[1:]) and not self.schema.comments
                ):
                    raise DglsampError(
                        f"{self.where}: the line that starts with {row[0][:60]!r} could be a comment or a row. "
                        "Pass --comments or --no-comments."
                    )
        self.drop(masks, "comments")

    def column(self, place: int) -> pa.ChunkedArray:
        """Integers if every block has them, and else text."""
        chunks = [block[place] for block in self.blocks]
        common = next(
            (one for one in (pa.string(), pa.int64()) if any(c.type == one for c in chunks)), pa.int32()
        )
        cast = (c if c.type == common else self.work.keep_column(c.cast(common)).chunk(0) for c in chunks)
        return pa.chunked_array(cast, common)

"""What one ingest may use: a memory budget, a scratch folder for what exceeds it, and threads."""

import math
import mmap
import os
import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from dglsamp.store import machine
from dglsamp.store.arrays import map_file
from dglsamp.store.errors import DglsampError
from dglsamp.store.progress import Report, silent

LEAST_MEMORY = 16 * 10**6
THREADS = min(8, pa.cpu_count(), machine.cores())


def parse_memory(memory: int | str | None) -> int:
    """Bytes from a number or from text such as "4GB". None is half of what is free."""
    if memory is None:
        return max(machine.free_memory() // 2, LEAST_MEMORY)
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?b?", str(memory).strip().lower())
    if not match:
        raise DglsampError(f"--memory {memory} is not a size. Write it like 4GB or 500MB.")
    size = float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
    if size < LEAST_MEMORY:
        raise DglsampError(f"--memory {memory} is too little. Give at least 16MB, with its unit.")
    return int(min(size, 2**60))  # DuckDB's limit is a 64-bit number


def require_memory(size: int, what: str, remedy: str, limit: int | None = None) -> None:
    """Refuse what cannot fit before allocating it, since the system may kill the process instead."""
    if size > (total := limit or machine.total_memory()):
        raise DglsampError(
            f"{what} need {size / 1e9:,.1f} GB of memory, and there are {total / 1e9:,.1f} GB. {remedy}"
        )


def in_threads[T, R](
    function: Callable[[T], R],
    items: Iterable[T],
    threads: int = THREADS,
    spare: int = 0,
    pays: Callable[[], bool] = lambda: True,
) -> Iterator[R]:
    """`map` on threads, in order. Unlike `Executor.map` it keeps only `threads + spare` items ahead of the caller.

    With no threads, or while `pays()` is false, the caller computes each item itself.
    """
    pending: deque[Future[R]] = deque()

    def finished(keep: int) -> Iterator[R]:
        while len(pending) > keep:
            yield pending.popleft().result()

    pool = ThreadPoolExecutor(max(threads, 1), "dglsamp")
    try:
        for item in items:
            if threads and pays():
                pending.append(pool.submit(function, item))
                yield from finished(keep=threads + spare)
            else:
                yield from finished(keep=0)
                yield function(item)
        yield from finished(keep=0)
    finally:
        pool.shutdown(cancel_futures=True)


def each[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """On threads if there are several items. Starting one takes longer than a few rows do."""
    items = list(items)
    return list((in_threads if items[1:] else map)(function, items))


def mapped_zeros(file: IO[bytes], shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """A writable array of zeros that lies in the empty `file`, and outlives it. The system can page it out."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    file.truncate(size)
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size)  # a full disk is an error now, not a SIGBUS later
    return np.frombuffer(mmap.mmap(file.fileno(), size), dtype).reshape(shape)


class Workspace:
    """Hands out arrays and tables in memory while they fit the budget, and in mapped files beyond it."""

    def __init__(self, folder: Path, memory: int, progress: Report | None = None) -> None:
        self.folder, self.memory = folder, memory
        self.report = progress or silent
        self.block_bytes = min(max(memory // (64 * THREADS), 1 << 18), 1 << 23)
        self.summary: dict[str, Any] = {}
        self._room = memory // 8
        self._names = count()
        self._tallies: dict[str, dict[str, int]] = {}

    def note(self, text: str) -> None:
        """Tell the user, in the summary, of something decided for them."""
        if text not in (notes := self.summary.setdefault("notes", [])):
            notes.append(text)

    def tally(self, key: str, owner: str, count: int) -> None:
        """The summary's `key` is the sum of each owner's latest count."""
        self._tallies.setdefault(key, {})[owner] = count
        self.summary[key] = sum(self._tallies[key].values())

    def new_file(self) -> Path:
        return self.folder / f"spill-{next(self._names)}"

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """A writable array of zeros."""
        if math.prod(shape) * np.dtype(dtype).itemsize <= self.memory // 8:
            return np.zeros(shape, dtype)
        with tempfile.TemporaryFile(dir=self.folder) as file:
            return mapped_zeros(file, shape, dtype)

    def keep(self, table: pa.Table) -> pa.Table:
        """The table itself, or a mapped copy once the tables kept so far have used up their share."""
        self._room -= table.get_total_buffer_size()
        if self._room >= 0:
            return table
        path = self.new_file()
        with pa.ipc.new_file(str(path), table.schema) as writer:
            writer.write_table(table)
        spilled = pa.ipc.open_file(map_file(path)).read_all()
        path.unlink()
        return spilled

    def keep_column(self, column: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
        return self.keep(pa.table({"": column}))[0]

"""One array as one Arrow IPC file: a single column in a single batch, so that it maps as one NumPy array."""

import hashlib
import io
import math
import mmap
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

CHUNK_BYTES = 1 << 22
_HUGE_PAGE = 1 << 21


def spans(stop: int, step: int, first: int = 0) -> Iterator[slice]:
    step = max(step, 1)
    return (slice(start, min(start + step, stop)) for start in range(first, stop, step))


def row_runs(count: int, row_bytes: int) -> Iterator[slice]:
    """Cut `count` rows into runs of about CHUNK_BYTES."""
    return spans(count, CHUNK_BYTES // max(row_bytes, 1))


def runs(array: Any) -> Iterator[slice]:
    return row_runs(len(array), array[:1].nbytes)


def row_spans(indptr: np.ndarray, entries: int) -> Iterator[slice]:
    """Cut a CSC's rows into runs of about `entries` entries, and at least one row."""
    start, count = 0, len(indptr) - 1
    while start < count:
        stop = int(np.searchsorted(indptr, indptr[start] + entries, side="right")) - 1
        stop = min(max(stop, start + 1), start + entries)
        yield slice(start, stop)
        start = stop


def map_file(path: Path) -> pa.Buffer:
    """A read-only map that holds no descriptor and outlives the file's name."""
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()


def wrap(values: Any, dtype: np.dtype, shape: tuple[int, ...]) -> pa.Array:
    """A buffer as an Arrow array, without a copy. A matrix becomes fixed-size lists."""
    flat = pa.Array.from_buffers(pa.from_numpy_dtype(dtype), math.prod(shape), [None, pa.py_buffer(values)])
    if len(shape) == 1:
        return flat
    return pa.Array.from_buffers(pa.list_(flat.type, shape[1]), shape[0], [None], children=[flat])


def read_column(file: pa.Buffer) -> pa.Array:
    column = pa.ipc.open_file(file).get_batch(0).column(0)
    column.validate()
    return column


def read_array(file: pa.Buffer, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    """A read-only view of the file's values. Raises ValueError unless they have this type and shape."""
    column = read_column(file)
    flat = column.values if pa.types.is_fixed_size_list(column.type) else column
    if (flat.type, len(flat), len(column)) != (pa.from_numpy_dtype(dtype), math.prod(shape), shape[0]):
        raise ValueError(f"expected {dtype} {list(shape)}")
    array = np.frombuffer(flat.buffers()[1] or b"", dtype, len(flat)).reshape(shape)
    array.flags.writeable = False
    return array


class PagedFile(io.BufferedWriter):
    """Writes whole, aligned huge pages. Linux then caches the file in such pages, and maps it in few faults."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path, "wb"), _HUGE_PAGE)

    def write(self, data: Any) -> int:
        rest = whole = memoryview(pa.py_buffer(data))
        while rest:
            rest = rest[super().write(rest[: _HUGE_PAGE - self.tell() % _HUGE_PAGE]) :]
        return len(whole)


class _Sink:
    """Hashes what it writes, and writes `chunks` where Arrow would write the buffer at `address`."""

    closed = False

    def __init__(self, file: BinaryIO, address: int | None, chunks: Iterable[np.ndarray]) -> None:
        self.file, self.address = file, address
        self.chunks: Iterable[Any] = chunks
        self.digest = hashlib.sha256()

    def write(self, data: Any) -> None:
        stands_in = isinstance(data, pa.Buffer) and data.address == self.address
        start = self.file.tell()
        if stands_in:
            with ThreadPoolExecutor(1) as hasher:
                for piece in self.chunks:
                    hashed = hasher.submit(self.digest.update, piece)
                    self.file.write(piece)
                    hashed.result()
        else:
            self.digest.update(data)
            self.file.write(data)
        if self.file.tell() - start != len(data):
            raise RuntimeError("the chunks do not add up to the array's shape")


def write_column(
    path: Path, column: pa.Array, address: int | None = None, chunks: Iterable[np.ndarray] = ()
) -> str:
    """Write the file and return its SHA-256."""
    batch = pa.RecordBatch.from_arrays([column], [path.stem])
    with PagedFile(path) as file:
        sink = _Sink(file, address, chunks)
        with pa.ipc.new_file(sink, batch.schema, options=pa.ipc.IpcWriteOptions(allow_64bit=True)) as writer:
            writer.write_batch(batch)
    return sink.digest.hexdigest()


def write_chunks(path: Path, dtype: np.dtype, shape: tuple[int, ...], chunks: Iterable[np.ndarray]) -> str:
    """Write an array that never exists in one piece, and return the file's SHA-256.

    Arrow writes a batch only from whole buffers, so it gets the map of an empty sparse file, which nothing
    reads, and the sink puts the chunks in its place.
    """
    size = math.prod(shape) * dtype.itemsize
    if not size:
        return write_column(path, wrap(b"", dtype, shape))
    with tempfile.TemporaryFile(dir=path.parent) as hole:
        hole.truncate(size)
        stand_in = pa.py_buffer(mmap.mmap(hole.fileno(), size, access=mmap.ACCESS_READ))
        pieces = (np.ascontiguousarray(chunk, dtype) for chunk in chunks)
        return write_column(path, wrap(stand_in, dtype, shape), stand_in.address, pieces)


def write_array(path: Path, array: np.ndarray) -> str:
    if array.nbytes <= CHUNK_BYTES:
        return write_column(path, wrap(np.ascontiguousarray(array), array.dtype, array.shape))
    return write_chunks(path, array.dtype, array.shape, (array[run] for run in runs(array)))

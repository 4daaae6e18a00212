"""A disk cache for large tables computed from a store. It lies outside the store, which may be read-only."""

import hashlib
import mmap
import os
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Literal

import numpy as np
import scipy.sparse as sp
from filelock import FileLock, Timeout
from numpy.typing import DTypeLike
from platformdirs import user_cache_path

from dglsamp.runtime.folders import temporary_folders, writable_folder, writing_to
from dglsamp.runtime.progress import announce
from dglsamp.store.arrays import PagedFile
from dglsamp.store.atomic import remove, staged
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import index_dtype
from dglsamp.store.workspace import mapped_zeros

IN_MEMORY_BYTES = 64 << 20  # a smaller table is quicker to make again than to keep
_LAYOUT = 1  # raise when the meaning of a key changes
_NAME_LENGTH = 32
_KEPT_SECONDS = 30 * 24 * 3600
_QUIET_SECONDS = 1.0
_NO_RESERVE = 0x4000  # Linux's MAP_NORESERVE, without which a private map must fit in memory
_CSR_FILES = {"values": np.float32, "columns": np.int32, "lengths": np.int32}
_MOVE_CACHE = "set DGLSAMP_CACHE to another folder for the cache"


def folder() -> Path:
    path = Path(os.environ.get("DGLSAMP_CACHE") or user_cache_path("dglsamp"))
    return writable_folder(path.expanduser(), _MOVE_CACHE)


def _path_of(key: tuple, suffix: str) -> Path:
    return folder() / (hashlib.sha256(repr((_LAYOUT, key)).encode()).hexdigest()[:_NAME_LENGTH] + suffix)


def mark(key: tuple) -> None:
    """Note that something has been done. Without a cache to write to, it is done again next time."""
    with suppress(DglsampError, OSError):
        _path_of(key, ".done").touch()


def is_marked(key: tuple) -> bool:
    with suppress(DglsampError):
        return _path_of(key, ".done").exists()
    return False


def cached_path(key: tuple, suffix: str, write: Callable[[Path], object]) -> Path:
    """The cached file or folder for `key`. If there is none, one process calls `write(path)` and the rest wait."""
    path = _path_of(key, suffix)
    lock = FileLock(path.with_suffix(".lock"))
    with writing_to(path.parent, _MOVE_CACHE):
        try:
            held = lock.acquire(timeout=_QUIET_SECONDS)
        except Timeout:
            announce(f"Waiting for another process to write {path}")
            held = lock.acquire()
        with held:
            if not path.exists():
                _expire()
                with staged(path, partial := path.with_suffix(".partial")):
                    write(partial)
            os.utime(path)
    return path


def _expire() -> None:
    """Delete what has long gone unused. The folder may hold others' files too, so only our names count."""
    for path in folder().glob("[0-9a-f]" * _NAME_LENGTH + ".*"):
        if path.suffix in (".f32", ".csr", ".store", ".arrays", ".partial"):
            _delete(path, _KEPT_SECONDS)


def _delete(path: Path, unused_seconds: float = 0) -> None:
    with suppress(OSError), FileLock(path.with_suffix(".lock"), timeout=0):  # in use, or just deleted
        if time.time() - path.stat().st_mtime >= unused_seconds:
            remove(path.rename(path.with_suffix(".partial")))  # half a store must not pass for one


def cached_rows(key: tuple, shape: tuple[int, int], chunks: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
    """The float32 table whose rows `chunks` yields in order. `key` must name its content and options."""
    if 4 * shape[0] * shape[1] <= IN_MEMORY_BYTES:
        return np.concatenate(list(chunks()), dtype=np.float32)

    def write(path: Path) -> None:
        announce(f"Preparing {4e-6 * shape[0] * shape[1]:,.0f} MB of features in {path.parent}")
        with PagedFile(path) as file:
            for chunk in chunks():
                file.write(np.ascontiguousarray(chunk, np.float32))

    return np.asarray(np.memmap(cached_path(key, ".f32", write), np.float32, "r", shape=shape))


def cached_sparse(
    key: tuple, shape: tuple[int, int], size: float, chunks: Callable[[], Iterable[sp.csr_array]]
) -> sp.csr_array:
    """As `cached_rows`, for a float32 CSR matrix with about `size` non-zeros."""
    if 8 * size <= IN_MEMORY_BYTES:
        return _csr(shape, *map(np.concatenate, zip(*map(_csr_parts, chunks()))))

    def write(path: Path) -> None:
        announce(f"Preparing sparse features in {path.parent}")
        path.mkdir()
        with ExitStack() as stack:
            files = [stack.enter_context(PagedFile(path / name)) for name in _CSR_FILES]
            for chunk in chunks():
                for file, part in zip(files, _csr_parts(chunk)):
                    file.write(part)
            for file in files:
                file.write(bytes(4))  # padding, since an empty file cannot be mapped

    path = cached_path(key, ".csr", write)
    parts = (np.asarray(np.memmap(path / name, dtype, "r"))[:-1] for name, dtype in _CSR_FILES.items())
    return _csr(shape, *parts)


def _csr_parts(rows: sp.csr_array) -> tuple[np.ndarray, ...]:
    return rows.data.astype(np.float32), rows.indices.astype(np.int32), np.diff(rows.indptr).astype(np.int32)


def _csr(shape: tuple[int, int], values: np.ndarray, columns: np.ndarray, sizes: np.ndarray) -> sp.csr_array:
    """Read-only, and with int32 indices wherever they suffice, so that kernels compile once."""
    offsets = np.append(0, sizes.cumsum(dtype=np.int64)).astype(index_dtype(len(values)))
    matrix = sp.csr_array((values, columns, offsets), shape)
    for part in (matrix.data, matrix.indices, matrix.indptr):
        part.flags.writeable = False
    return matrix


def writable(table: np.ndarray) -> np.ndarray:
    """A copy-on-write view of a table from `cached_rows`. The cached file does not change."""
    if not isinstance(table.base, np.memmap):
        return table
    with open(str(table.base.filename), "rb") as file:
        if sys.platform == "linux":
            pages = mmap.mmap(file.fileno(), 0, flags=mmap.MAP_PRIVATE | _NO_RESERVE)
        else:
            pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    return np.ndarray(table.shape, table.dtype, pages)


@contextmanager
def table_file(place: Path, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Iterator[PagedFile]:
    """For the bytes of one of `cached_tables`."""
    with PagedFile(place / f"{name}.npy") as file:
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        yield file


def cached_tables(
    key: tuple, write: Callable[[Path], object], replaces: tuple | None = None, mode: Literal["r", "c"] = "r"
) -> dict[str, np.ndarray]:
    """The .npy files that `write` puts into a folder, mapped. Without a cache to write to, each process has its own.

    The tables that were last cached with the same `replaces` are deleted.
    """

    def filled(place: Path) -> Path:
        place.mkdir(exist_ok=True)
        write(place)
        return place

    def mapped(place: Path) -> dict[str, np.ndarray]:
        return {file.stem: np.asarray(np.load(file, mode)) for file in sorted(place.iterdir())}

    try:
        path = cached_path(key, ".arrays", filled)
    except DglsampError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        with tempfile.TemporaryDirectory() as scratch, writing_to(Path(scratch), _MOVE_CACHE):
            return mapped(filled(Path(scratch)))
    tables = mapped(path)
    if replaces:
        _succeed(_path_of(replaces, ".latest"), path)
    return tables


def _succeed(link: Path, path: Path) -> None:
    """Point the link at `path`, and delete what it pointed at. Processes that have mapped those files go on."""
    with suppress(OSError):
        if link.is_symlink() and (earlier := link.with_name(link.readlink().name)) != path:
            _delete(earlier)
        link.unlink(missing_ok=True)
        link.symlink_to(path.name)


def cached_arrays(key: tuple, make: Callable[[], Sequence[np.ndarray]]) -> Sequence[np.ndarray]:
    """The arrays that `make` returns."""

    def write(place: Path) -> None:
        for number, array in enumerate(make()):
            np.save(place / f"{number}.npy", array)

    return list(cached_tables(key, write, mode="c").values())


class Scratch:
    """A float32 `table` of zeros. A large one is backed by a temporary file, so the system can page it out."""

    def __init__(self, rows: int, width: int) -> None:
        self._file: IO[bytes] | None = None
        if 4 * rows * width <= IN_MEMORY_BYTES // 4:  # inference holds several at once
            self.table = np.zeros((rows, width), np.float32)
            return
        for place in temporary_folders():  # the cache is often on a network drive
            with suppress(OSError):
                self._map(place, rows, width)
                return
        with writing_to(place := folder(), _MOVE_CACHE):
            self._map(place, rows, width)

    def _map(self, place: Path, rows: int, width: int) -> None:
        with ExitStack() as stack:
            file = stack.enter_context(tempfile.TemporaryFile(dir=place))
            self.table, self._file = mapped_zeros(file, (rows, width), np.float32), file
            weakref.finalize(self, stack.pop_all().close)

    def write(self, ids: np.ndarray, rows: np.ndarray) -> None:
        """table[ids] = rows. Writing consecutive rows to the file is three times as fast as faulting them in."""
        span = as_run(ids)
        if span is None or self._file is None:
            self.table[span or ids] = rows
        else:
            self._file.seek(span.start * self.table.strides[0])
            self._file.write(np.ascontiguousarray(rows).data)
            self._file.flush()


def scratch_rows(shape: tuple[int, int], chunks: Iterable[np.ndarray]) -> np.ndarray:
    """The table of a `Scratch` whose rows `chunks` yields in order."""
    scratch, start = Scratch(*shape), 0
    for chunk in chunks:
        scratch.write(np.arange(start, start + len(chunk)), chunk)
        start += len(chunk)
    return scratch.table


def as_run(ids: np.ndarray) -> slice | None:
    """`ids` as a slice, if they are consecutive."""
    if len(ids) and ids[-1] - ids[0] == len(ids) - 1 and (np.diff(ids) == 1).all():
        return slice(int(ids[0]), int(ids[-1]) + 1)
    return None

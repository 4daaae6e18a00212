"""Large tables made from a store. They lie outside it, so a store never changes and may be read-only."""

import hashlib
import mmap
import os
import shutil
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from dglsamp.folders import writable_folder, writing_to
from dglsamp.store.arrays import PagedFile
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import index_dtype
from dglsamp.waits import announce

IN_MEMORY_BYTES = 64 << 20  # a smaller table is quicker to make again than to keep
_LAYOUT = 1  # raise when the meaning of a key changes
_NAME_LENGTH = 32
_KEPT_SECONDS = 30 * 24 * 3600
_QUIET_SECONDS = 1.0
_NO_RESERVE = 0x4000  # Linux's MAP_NORESERVE, without which a private map must fit in memory
_MOVE_CACHE = "set DGLSAMP_CACHE to another folder for the cache"


def folder() -> Path:
    path = Path(os.environ.get("DGLSAMP_CACHE") or user_cache_path("dglsamp"))
    return writable_folder(path.expanduser(), _MOVE_CACHE)


def cached_path(key: tuple, suffix: str, write: Callable[[Path], object]) -> Path:
    """The file or folder that `write` makes for `key`. Of several processes, one writes and the rest wait."""
    path = folder() / (hashlib.sha256(repr((_LAYOUT, key)).encode()).hexdigest()[:_NAME_LENGTH] + suffix)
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
                write(path)
            os.utime(path)
    return path


def _expire() -> None:
    """Delete what has long gone unused. The folder may hold others' files too, so only our names count."""
    for path in folder().glob("[0-9a-f]" * _NAME_LENGTH + ".*"):
        if path.suffix in (".f32", ".csr", ".store", ".arrays", ".partial"):
            with suppress(OSError), FileLock(path.with_suffix(".lock"), timeout=0):  # in use, or just deleted
                if time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                    stale = path.rename(path.with_suffix(".partial"))  # half a store must not pass for one
                    (shutil.rmtree if stale.is_dir() else os.unlink)(stale)


def cached_rows(key: tuple, shape: tuple[int, int], chunks: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
    """The float32 table whose rows `chunks` yields in order. `key` must name its content and options."""
    if 4 * shape[0] * shape[1] <= IN_MEMORY_BYTES:
        return np.concatenate(list(chunks()), dtype=np.float32)

    def write(path: Path) -> None:
        announce(f"Preparing {4e-6 * shape[0] * shape[1]:,.0f} MB of features in {path.parent}")
        partial = path.with_suffix(".partial")
        try:
            with PagedFile(partial) as file:
                for chunk in chunks():
                    file.write(np.ascontiguousarray(chunk, np.float32))
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    return np.asarray(np.memmap(cached_path(key, ".f32", write), np.float32, "r", shape=shape))


def cached_sparse(
    key: tuple, shape: tuple[int, int], size: float, chunks: Callable[[], Iterable[Any]]
) -> Any:
    """As `cached_rows`, for float32 CSR with about `size` non-zeros."""
    if 8 * size <= IN_MEMORY_BYTES:
        parts = list(map(np.concatenate, zip(*map(_sparse_parts, chunks()))))
        return _joined(shape, *parts)
    types = {"values": np.float32, "columns": np.int32, "lengths": np.int32}

    def write(path: Path) -> None:
        announce(f"Preparing sparse features in {path.parent}")
        partial = path.with_suffix(".partial")
        partial.mkdir(exist_ok=True)
        try:
            with ExitStack() as stack:
                files = [stack.enter_context(PagedFile(partial / name)) for name in types]
                for chunk in chunks():
                    for file, part in zip(files, _sparse_parts(chunk)):
                        file.write(part)
                for file in files:
                    file.write(bytes(4))  # an empty file cannot be mapped
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    path = cached_path(key, ".csr", write)
    return _joined(
        shape, *(np.asarray(np.memmap(path / name, kind, "r"))[:-1] for name, kind in types.items())
    )


def _sparse_parts(rows: Any) -> tuple[np.ndarray, ...]:
    return rows.data.astype(np.float32), rows.indices.astype(np.int32), np.diff(rows.indptr).astype(np.int32)


def _joined(shape: tuple[int, int], values: np.ndarray, columns: np.ndarray, lengths: np.ndarray) -> Any:
    """Read-only, and with int32 indices wherever they suffice, so that kernels compile once."""
    offsets = np.append(0, lengths.cumsum(dtype=np.int64)).astype(index_dtype(len(values)))
    matrix = sp.csr_array((values, columns, offsets), shape)
    for part in (matrix.data, matrix.indices, matrix.indptr):
        part.flags.writeable = False
    return matrix


def writable(table: np.ndarray) -> np.ndarray:
    """What `cached_rows` gave, for a caller to change. A page is copied when written to, and the file stays."""
    if not isinstance(table.base, np.memmap):
        return table
    with open(str(table.base.filename), "rb") as file:
        if sys.platform == "linux":
            pages = mmap.mmap(file.fileno(), 0, flags=mmap.MAP_PRIVATE | _NO_RESERVE)
        else:
            pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    return np.ndarray(table.shape, table.dtype, pages)


def cached_arrays(key: tuple, make: Callable[[], Sequence[np.ndarray]]) -> Sequence[np.ndarray]:
    """The arrays that `make` gives, made by one process for all; by each, where there is no cache to write to."""

    def write(path: Path) -> None:
        partial = path.with_suffix(".partial")
        partial.mkdir(exist_ok=True)
        for number, array in enumerate(make()):
            np.save(partial / f"{number}.npy", array)
        partial.replace(path)

    try:
        path = cached_path(key, ".arrays", write)
    except DglsampError:
        return make()
    return [np.asarray(np.load(file, "c")) for file in sorted(path.iterdir())]


class Scratch:
    """A float32 `table` of zeros. A large one is backed by a nameless file, so the system can page it out."""

    def __init__(self, rows: int, width: int) -> None:
        size, self._file = 4 * rows * width, None
        if size <= IN_MEMORY_BYTES // 4:  # inference holds several at once
            self.table = np.zeros((rows, width), np.float32)
            return
        self._file = tempfile.TemporaryFile(dir=(place := folder()))  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        if hasattr(os, "posix_fallocate"):  # a full disk is then an error here, not a signal later
            with writing_to(place, _MOVE_CACHE):
                os.posix_fallocate(self._file.fileno(), 0, size)
        self.table = np.asarray(np.memmap(self._file, np.float32, "w+", shape=(rows, width)))

    def write(self, places: np.ndarray, rows: np.ndarray) -> None:
        run = as_run(places)
        if run is None or self._file is None:
            self.table[places if run is None else run] = rows
            return
        self._file.seek(
            run.start * self.table.strides[0]
        )  # three times as fast as faulting the map's pages in
        self._file.write(np.ascontiguousarray(rows).data)
        self._file.flush()


def as_run(places: np.ndarray) -> slice | None:
    """The slice that `places` spell, if they count up by one."""
    if len(places) and places[-1] - places[0] == len(places) - 1 and (np.diff(places) == 1).all():
        return slice(int(places[0]), int(places[-1]) + 1)
    return None

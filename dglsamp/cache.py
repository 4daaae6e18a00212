"""Large tables made from a store. They lie outside it, so a store never changes and may be read-only."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

IN_MEMORY_BYTES = 64 << 20  # a smaller table is quicker to make again than to keep
_LAYOUT = 1  # raise when the meaning of a key changes


def folder() -> Path:
    path = Path(os.environ.get("DGLSAMP_CACHE") or user_cache_path("dglsamp"))
    path.mkdir(parents=True, exist_ok=True)
    return path


def cached_path(key: tuple, suffix: str, write: Callable[[Path], object]) -> Path:
    """The file or folder that `write` makes for `key`. Of several processes, one writes and the rest wait."""
    path = folder() / (hashlib.sha256(repr((_LAYOUT, key)).encode()).hexdigest()[:32] + suffix)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            write(path)
    return path


def cached_rows(key: tuple, shape: tuple[int, int], chunks: Callable[[], Iterable[np.ndarray]]) -> np.ndarray:
    """The float32 table whose rows `chunks` yields in order. `key` must name its content and options."""
    if 4 * shape[0] * shape[1] <= IN_MEMORY_BYTES:
        return np.concatenate(list(chunks()), dtype=np.float32)

    def write(path: Path) -> None:
        partial = path.with_suffix(".partial")
        try:
            with partial.open("wb") as file:
                for chunk in chunks():
                    file.write(np.ascontiguousarray(chunk, np.float32).data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    return np.asarray(np.memmap(cached_path(key, ".f32", write), np.float32, "r", shape=shape))


def scratch_rows(rows: int, width: int) -> np.ndarray:
    """A float32 table of zeros. A large one is backed by a nameless file, so the system can page it out."""
    size = 4 * rows * width
    if size <= IN_MEMORY_BYTES:
        return np.zeros((rows, width), np.float32)
    with tempfile.TemporaryFile(dir=folder()) as file:
        if hasattr(os, "posix_fallocate"):  # a full disk is then an error here, not a signal later
            os.posix_fallocate(file.fileno(), 0, size)
        return np.asarray(np.memmap(file, np.float32, "w+", shape=(rows, width)))

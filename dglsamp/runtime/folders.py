"""Folders to write to, and errors with advice where that fails."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from dglsamp.store.errors import DglsampError


@contextmanager
def writing_to(path: Path, advice: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DglsampError(
            f"cannot write to the folder {path} ({error.strerror or error}): {advice}"
        ) from error


def writable_folder(path: Path, advice: str = "choose another -o") -> Path:
    """Make the folder, and fail now rather than after the work if it is not writable."""
    with writing_to(path, advice):
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    return path


def temporary_folders() -> list[Path]:
    """The system's, less those held in memory, whose files cannot be paged out."""
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}

    def kind_of(path: Path) -> str | None:
        return next((kinds[above] for above in (path, *path.parents) if above in kinds), None)

    folders = (Path(name).resolve() for name in (tempfile.gettempdir(), "/var/tmp"))
    return [path for path in folders if kind_of(path) not in ("tmpfs", "ramfs")]

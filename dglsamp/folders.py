"""Folders that take no files, reported with the way out."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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
    """Make the folder, and fail now rather than after the work if it takes no files."""
    with writing_to(path, advice):
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    return path

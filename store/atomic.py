"""Writing a file or folder aside and renaming it, so that no reader finds half of it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def flush(*paths: Path) -> None:
    """Wait until these files or folders are on the disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def staged(path: Path, partial: Path) -> Iterator[None]:
    """The block makes the file or folder `partial`. It becomes `path` if the block succeeds, and else is deleted."""
    remove(partial)  # a killed writer may have left one
    try:
        yield
        flush(*filter(Path.is_file, [partial, *partial.rglob("*")]))
        partial.replace(path)
    finally:
        remove(partial)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole."""
    partial = path.with_name(f".{path.name}.partial")
    with staged(path, partial), partial.open("wb") as file:
        yield file

"""Writing aside and publishing by one rename, so that a reader finds the old store or the new one, whole."""

import errno
import glob
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from dglsamp.store import format as fmt
from dglsamp.store.errors import DglsampError

FIRST_FOLDER = "data-1"
_LOCK = ".lock"


def is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def check_output(output: Path, overwrite: bool) -> None:
    if is_vacant(output):
        return
    if not fmt.is_store(output):
        raise DglsampError(f"{output} exists and is not a store, so it is never replaced. Choose another -o.")
    if not overwrite:
        raise DglsampError(f"The store {output} already exists. Pass --overwrite, or choose another -o.")


@contextmanager
def staging(output: Path) -> Iterator[Path]:
    """A hidden folder beside `output` that holds `draft/` and `scratch/`, and is gone afterwards."""
    output.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{output.name}.writing-"
    for scratch in output.parent.glob(f"{glob.escape(prefix)}*/scratch"):
        # A live writer takes its lock before it makes scratch/, so a free lock means that it was killed.
        with suppress(OSError), FileLock(scratch.parent / _LOCK, timeout=0):
            shutil.rmtree(scratch.parent)
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=output.parent))
    try:
        with FileLock(folder / _LOCK):
            (folder / "scratch").mkdir()
            (folder / "draft").mkdir()
            yield folder
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise DglsampError(
            f"There is no room to write {output} ({error.strerror}), and nothing was changed. "
            "Free some space, or choose another -o."
        ) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _flush(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def publish(draft: Path, output: Path, overwrite: bool) -> None:
    """Make `draft`, whose files lie in FIRST_FOLDER, the store at `output`."""
    try:
        draft.rename(output)
        return
    except OSError:
        if is_vacant(output):
            raise
    check_output(output, overwrite)
    # A folder cannot be renamed over another. The new data moves in beside the old, and the manifest flips.
    with FileLock(output / _LOCK):
        old = [path for path in output.iterdir() if re.fullmatch(r"data-\d+", path.name)]
        folder = f"data-{1 + max((int(path.name[5:]) for path in old), default=0)}"
        fmt.write_manifest(draft / fmt.MANIFEST, {**fmt.read_manifest(draft), "folder": folder})
        _flush(*draft.rglob("*"))  # the old data is about to go, so the new must survive a power cut
        (draft / FIRST_FOLDER).rename(output / folder)
        (draft / fmt.MANIFEST).replace(output / fmt.MANIFEST)
        _flush(output)
        for path in old:
            shutil.rmtree(path, ignore_errors=True)

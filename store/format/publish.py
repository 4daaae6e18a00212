"""Writing aside and publishing by one rename, so that a reader finds the old store or the new one, whole."""

import errno
import glob
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from dglsamp.store.atomic import flush
from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.progress import Report, silent

FIRST_FOLDER = "data-1"
_LOCK = ".lock"


def is_vacant(path: Path) -> bool:
    """Whether `path` is absent, or a folder with nothing but what a file system or a killed writer left."""
    if not path.is_dir():
        return not path.exists()
    litter = rf"lost\+found|{re.escape(_staging_prefix(path))}.*"
    litter += r"|\.lock|data-\d+" if (path / _LOCK).exists() else ""
    return all(re.fullmatch(litter, entry.name) for entry in path.iterdir())


def _staging_prefix(output: Path) -> str:
    return f".{output.name}.writing-"


def check_output(output: Path, overwrite: bool) -> None:
    if is_vacant(output):
        return
    if not fmt.is_store(output):
        raise DglsampError(f"{output} exists and is not a store, so it is never replaced. Choose another -o.")
    if not overwrite:
        raise DglsampError(f"The store {output} already exists. Pass --overwrite, or choose another -o.")


@contextmanager
def staging(output: Path) -> Iterator[Path]:
    """A hidden folder that holds `draft/` and `scratch/`, and is gone afterwards.

    It lies beside `output`, or inside it if that exists: a mount point has a file system of its own.
    """
    home, prefix = output if output.is_dir() else output.parent, _staging_prefix(output)
    home.mkdir(parents=True, exist_ok=True)
    pattern = f"{glob.escape(prefix)}*/scratch"
    for scratch in [*output.parent.glob(pattern), *output.glob(pattern)]:
        # A live writer takes its lock before it makes scratch/, so a free lock means that it was killed.
        with suppress(OSError), FileLock(scratch.parent / _LOCK, timeout=0):
            shutil.rmtree(scratch.parent)
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=home))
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


def publish(draft: Path, output: Path, overwrite: bool) -> None:
    """Make `draft`, whose files lie in FIRST_FOLDER, the store at `output`."""
    if not output.exists():
        with suppress(OSError):  # another ingest was quicker
            draft.rename(output)
            return
    with locked(output):
        check_output(output, overwrite)
        replace_data(draft, output)


@contextmanager
def locked(output: Path, progress: Report | None = None) -> Iterator[None]:
    """No other process publishes at `output` meanwhile."""
    lock = FileLock(output / _LOCK)
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        (progress or silent)("Waiting for another ingest of this store")
        held = lock.acquire()
    with held:
        yield


def _data_folders(output: Path) -> list[Path]:
    return [path for path in output.iterdir() if re.fullmatch(r"data-\d+", path.name)]


def remove_unused(output: Path) -> None:
    """Delete the data that the manifest does not name. The caller holds the lock."""
    used = fmt.read_manifest(output)["folder"]
    for path in (path for path in _data_folders(output) if path.name != used):
        shutil.rmtree(path, ignore_errors=True)


def replace_data(draft: Path, output: Path) -> None:
    """A folder cannot be renamed over another. The new data moves in beside the old, and the manifest flips.

    The caller holds the lock.
    """
    folder = f"data-{1 + max((int(path.name[5:]) for path in _data_folders(output)), default=0)}"
    fmt.write_manifest(draft / fmt.MANIFEST, {**fmt.read_manifest(draft), "folder": folder})
    # The old data is about to go, so the new must survive a power cut. A file that both have does not go.
    flush(*(path for path in draft.rglob("*") if path.is_dir() or path.stat().st_nlink == 1))
    (draft / FIRST_FOLDER).rename(output / folder)
    (draft / fmt.MANIFEST).replace(output / fmt.MANIFEST)
    flush(output)
    remove_unused(output)

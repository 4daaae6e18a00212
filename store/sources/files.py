"""Opening the user's files: compression, NumPy and JSON. Nothing here can run code."""

import io
import json
import lzma
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.workspace import Workspace

_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}
LONGEST_LINE = 16 * 10**6
_ZIP = b"PK\x03\x04"
_UNREADABLE = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, pa.ArrowException)


@contextmanager
def reading(path: Any, *faults: type[Exception]) -> Iterator[None]:
    """Report a library's failure to read `path` as the user's to mend."""
    try:
        yield
    except DglsampError:
        raise
    except (*_UNREADABLE, *faults) as error:
        if getattr(error, "errno", None):
            raise  # the system's own message, such as a full disk, says it better
        raise DglsampError(f"{path} cannot be read: {error}. Check that it is complete.") from error


def magic(path: Path) -> bytes:
    if not path.exists():
        raise DglsampError(f"{path} does not exist. Check the path.")
    if not path.is_file():
        if path.is_dir():
            return b""
        raise DglsampError(f"{path} is a pipe or a device, and can be read only once. Save it to a file.")
    with open(path, "rb") as file:
        return file.read(8)


def _only_member(archive: zipfile.ZipFile, path: Path) -> str:
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    if {"[Content_Types].xml", "mimetype"} & set(names):
        raise DglsampError(f"{path} is a spreadsheet. Save its sheet as CSV (UTF-8).")
    if len(names) != 1:
        raise DglsampError(f"{path} is an archive of {len(names)} files. Unpack it first.")
    return names[0]


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, decompressed according to its first bytes."""
    start = magic(path)
    codec = next((name for mark, name in _CODECS.items() if start.startswith(mark)), None)
    with reading(path), ExitStack() as stack:
        if codec:
            yield stack.enter_context(io.BufferedReader(pa.input_stream(str(path), compression=codec)))
        elif start.startswith(b"\xfd7zXZ"):
            yield stack.enter_context(lzma.open(path))
        elif start.startswith(_ZIP):
            archive = stack.enter_context(zipfile.ZipFile(path))
            yield stack.enter_context(archive.open(_only_member(archive, path)))
        else:
            yield stack.enter_context(open(path, "rb"))


def read_line(file: IO[bytes], path: Path) -> bytes:
    """The rest of the line, or of the file where lines end in a bare carriage return."""
    line = file.readline(LONGEST_LINE + 1)
    if len(line) <= LONGEST_LINE or line.endswith(b"\n"):
        return line
    if b"\r" in line:
        return line + file.readline()
    raise DglsampError(
        f"{path} has a line of more than {LONGEST_LINE // 10**6} MB. Give a table with one row a line."
    )


def is_json(path: Path) -> bool:
    return ".json" in [suffix.lower() for suffix in path.suffixes[-2:]]


def load_json(path: Path) -> Any:
    with open_bytes(path) as file, reading(path, ValueError, RecursionError):
        return json.load(file)


def is_npy(path: Path) -> bool:
    return magic(path).startswith(b"\x93NUMPY")


def load_npy(path: Path, where: Any = None) -> np.ndarray:
    """Mapped. An array of Python objects is a pickle, and is refused."""
    with reading(where or path, ValueError):
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


def npz_keys(path: Path) -> set[str]:
    """Empty unless `path` is an .npz file."""
    if not magic(path).startswith(_ZIP):
        return set()
    with reading(path), zipfile.ZipFile(path) as archive:
        return {name[:-4] for name in archive.namelist() if name.endswith(".npy")}


class Npz:
    """An .npz file whose arrays are unpacked to scratch files and mapped, so that size does not matter."""

    def __init__(self, path: Path, work: Workspace) -> None:
        self.path, self.work, self.keys = path, work, npz_keys(path)

    def get(self, *keys: str) -> Any:
        """The first of these arrays that the file has, or None."""
        return next((self[key] for key in keys if key in self.keys), None)

    def __getitem__(self, key: str) -> np.ndarray:
        if key not in self.keys:
            raise DglsampError(f"{self.path} has no array {key!r}. It has: {', '.join(sorted(self.keys))}.")
        unpacked = self.work.new_file()
        with reading(self.path), zipfile.ZipFile(self.path) as archive, open(unpacked, "wb") as file:
            shutil.copyfileobj(archive.open(f"{key}.npy"), file)
        return load_npy(unpacked, f"The array {key!r} of {self.path}")

    def sparse(self, prefix: str = "") -> Any:
        """A SciPy matrix from the parts that `scipy.sparse.save_npz` writes, their names after `prefix`."""
        from scipy import sparse

        form = self[f"{prefix}format"].astype(str).item() if f"{prefix}format" in self.keys else "csr"
        data, shape = self[f"{prefix}data"], tuple(self[f"{prefix}shape"])
        with reading(self.path, ValueError):
            if form == "coo":
                return sparse.coo_matrix((data, (self["row"], self["col"])), shape)
            if form not in ("csr", "csc"):
                raise DglsampError(f"{self.path} holds a {form} matrix. Save it as CSR, CSC or COO.")
            build = sparse.csr_matrix if form == "csr" else sparse.csc_matrix
            return build((data, self[f"{prefix}indices"], self[f"{prefix}indptr"]), shape)

    def only_matrix(self) -> Any:
        """The file's one array or sparse matrix."""
        if "format" in self.keys:
            return self.sparse()
        if len(self.keys) != 1:
            raise DglsampError(
                f"{self.path} holds several arrays ({', '.join(sorted(self.keys))}). Save the one that you "
                "mean with numpy.save."
            )
        return self[min(self.keys)]


def as_matrix(source: Any, work: Workspace) -> Any:
    """The NumPy array or SciPy matrix that `source` is or holds; None for anything else."""
    if isinstance(source, Path):
        if is_npy(source):
            return load_npy(source)
        return Npz(source, work).only_matrix() if npz_keys(source) else None
    if hasattr(source, "tocoo"):
        return source
    if hasattr(source, "detach"):
        source = source.detach().cpu()
        return (source.float() if "bfloat" in str(source.dtype) else source).numpy()
    return None if hasattr(source, "columns") or isinstance(source, dict) else np.asarray(source)

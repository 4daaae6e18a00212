"""Opening the user's files: compression, archives, NumPy and JSON. Nothing here can run code."""

import csv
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
_ZIP = b"PK\x03\x04"
_UNREADABLE = (
    OSError,
    EOFError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
    UnicodeError,
)


@contextmanager
def reading(path: Any, *faults: type[Exception]) -> Iterator[None]:
    """Report a library's failure to read `path` as the user's to mend."""
    try:
        yield
    except DglsampError:
        raise
    except (*_UNREADABLE, *faults) as error:
        if getattr(error, "errno", None) and not isinstance(error, pa.ArrowException):
            raise  # the system's own message, such as a full disk, says it better
        raise DglsampError(f"{path} cannot be read: {error}") from error


def magic(path: Path) -> bytes:
    if not path.exists():
        raise DglsampError(f"{path} does not exist. Check the path.")
    if not path.is_file():
        if path.is_dir():
            return b""
        raise DglsampError(f"{path} is a pipe or a device, and can be read only once. Save it to a file.")
    with open(path, "rb") as file:
        return file.read(8)


def is_archive(path: Path) -> bool:
    """A zip file or a workbook, which is one too."""
    return path.is_file() and magic(path).startswith(_ZIP) and not npz_keys(path)


def unpack(path: Path, folder: Path) -> bool:
    """Write an archive's files into `folder`, or a workbook's sheets as CSV files. True for a workbook."""
    with reading(path, RuntimeError, KeyError, ValueError), zipfile.ZipFile(path) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > shutil.disk_usage(folder).free:
            raise DglsampError(f"{path} unpacks to {size:,} bytes, and there is no room for them.")
        if "mimetype" in archive.namelist():
            raise DglsampError(f"{path} is an OpenDocument file. Save it as .xlsx or CSV.")
        if "xl/workbook.xml" not in archive.namelist():
            archive.extractall(folder, [name for name in archive.namelist() if "__MACOSX" not in name])
            return False
        import openpyxl

        with open(path, "rb") as content:
            for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs declare a wrong size
                rows = list(sheet.values)
                if any(cell is not None for row in rows for cell in row):
                    width = max(map(len, rows))
                    with open(folder / f"{sheet.title}.csv", "w", newline="", encoding="utf-8") as file:
                        csv.writer(file).writerows([*row, *[None] * (width - len(row))] for row in rows)
    return True


@contextmanager
def open_bytes(path: Path, where: Any, encoding: str | None = None) -> Iterator[IO[bytes]]:
    """The file's content as UTF-8, decompressed according to its first bytes."""
    start = magic(path)
    codec = next((name for mark, name in _CODECS.items() if start.startswith(mark)), None)
    encoding = encoding or (
        "utf-16" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else None
    )  # as the file declares
    with reading(where), ExitStack() as stack:
        file: Any = stack.enter_context((lzma.open if start.startswith(b"\xfd7zXZ") else open)(path, "rb"))
        if codec or encoding:
            stream = pa.input_stream(str(path) if codec else file, compression=codec)
            with reading(where, LookupError):
                "".encode(encoding or "utf8")  # fails unless that is an encoding of text
                file = io.BufferedReader(pa.transcoding_input_stream(stream, encoding or "utf8", "utf8"))
        yield stack.enter_context(file)


def is_json(path: Path) -> bool:
    return ".json" in [suffix.lower() for suffix in path.suffixes[-2:]]


def is_matrix_market(path: Path) -> bool:
    with open_bytes(path, path) if path.is_file() else io.BytesIO() as file:
        return file.read(14) == b"%%MatrixMarket"


def load_json(path: Path, encoding: str | None = None) -> Any:
    with open_bytes(path, path, encoding) as file, reading(path, ValueError, RecursionError):
        return json.load(file, object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    for key, value in pairs if len(content) < len(pairs) else ():
        if content[key] != value:
            raise ValueError(f"the key {key!r} is there twice, with different values")
    return content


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
        members = archive.namelist()
    return {name[:-4] for name in members} if all(name.endswith(".npy") for name in members) else set()


class Npz:
    """An .npz file whose arrays are unpacked to scratch files and mapped, so that size does not matter."""

    def __init__(self, path: Path, work: Workspace) -> None:
        self.path, self.work, self.keys = path, work, npz_keys(path)
        self.unread = set(self.keys)

    def get(self, *keys: str) -> Any:
        """The first of these arrays that the file has, or None."""
        return next((self[key] for key in keys if key in self.keys), None)

    def __getitem__(self, key: str) -> np.ndarray:
        if key not in self.keys:
            raise DglsampError(f"{self.path} has no array {key!r}. It has: {', '.join(sorted(self.keys))}.")
        unpacked = self.work.new_file()
        self.unread.discard(key)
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


def as_array(source: Any) -> Any:
    """The NumPy array or SciPy matrix that an object in memory is; None for a table."""
    if hasattr(source, "tocoo"):
        return source
    if hasattr(source, "detach"):
        source = source.detach().cpu()
        return (source.float() if "bfloat" in str(source.dtype) else source).numpy()
    if hasattr(source, "to_frame") and not np.array_equal(source.index, range(len(source))):
        return None  # a pandas Series whose index holds ids
    return None if hasattr(source, "columns") or isinstance(source, dict) else np.asarray(source)

"""Opening the user's files: compression, archives, NumPy and JSON. Nothing here can run code."""

import csv
import io
import json
import lzma
import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from dglsamp.store.errors import DglsampError

_CODECS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd", b"\x04\x22\x4d\x18": "lz4"}
_UNREADABLE = (OSError, EOFError, UnicodeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


@contextmanager
def reading(path: Any, *faults: type[Exception]) -> Iterator[None]:
    """Report a library's failure to read `path` as the user's to mend."""
    try:
        yield
    except DglsampError:
        raise
    except (*_UNREADABLE, pa.ArrowException, *faults) as error:
        if getattr(error, "errno", None) and not isinstance(error, pa.ArrowException):
            raise  # the system's own message, such as a full disk, says it better
        raise DglsampError(f"{path} cannot be read: {error}") from error


def magic(path: Path) -> bytes:
    """A file's first bytes; none for a folder. Fails if there is nothing to read."""
    if not path.exists():
        raise DglsampError(f"{path} does not exist. Check the path.")
    if not path.is_file() and not path.is_dir():
        raise DglsampError(f"{path} is a pipe or a device, and can be read only once. Save it to a file.")
    with open(path, "rb") if path.is_file() else io.BytesIO() as file:
        return file.read(8)


def is_zip(path: Path) -> bool:
    """Workbooks and .npz files are zip files too."""
    return magic(path).startswith(b"PK\x03\x04")


def npz_keys(path: Path) -> set[str]:
    """Empty unless `path` is an .npz file."""
    if not is_zip(path):
        return set()
    with reading(path), zipfile.ZipFile(path) as archive:
        members = archive.namelist()
    return {name[:-4] for name in members} if all(name.endswith(".npy") for name in members) else set()


def unpack(path: Path, folder: Path) -> bool:
    """Write an archive's files into `folder`, or a workbook's sheets as CSV files. True for a workbook."""
    folder.mkdir()
    with reading(path, RuntimeError, KeyError, ValueError), zipfile.ZipFile(path) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > shutil.disk_usage(folder).free:
            raise DglsampError(f"{path} unpacks to {size:,} bytes, and there is no room for them.")
        if "mimetype" in archive.namelist():
            raise DglsampError(f"{path} is an OpenDocument file. Save it as .xlsx or CSV.")
        if "xl/workbook.xml" not in archive.namelist():
            archive.extractall(folder, [name for name in archive.namelist() if "__MACOSX" not in name])
            return False
    import openpyxl

    with reading(path, KeyError, ValueError), open(path, "rb") as content:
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
    """The file's content as UTF-8. Its first bytes say whether it is compressed, or UTF-16."""
    start = magic(path)
    codec = next((name for mark, name in _CODECS.items() if start.startswith(mark)), None)
    encoding = encoding or ("utf-16" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else None)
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


def load_json(path: Path, encoding: str | None = None) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content = dict(pairs)
        for key, value in pairs if len(content) < len(pairs) else ():
            if content[key] != value:
                raise ValueError(f"the key {key!r} is there twice, with different values")
        return content

    with open_bytes(path, path, encoding) as file, reading(path, ValueError, RecursionError):
        return json.load(file, object_pairs_hook=without_repeats)


def load_npy(path: Path, where: Any) -> np.ndarray:
    """Mapped. An array of Python objects is a pickle, and is refused."""
    with reading(where, ValueError):
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


class NamedArrays:
    """Arrays as an .npz file, a MATLAB file or a DGLGraph holds them. It knows which nobody has read."""

    def __init__(self, where: Any, keys: Iterable[str], load: Callable[[str], Any]) -> None:
        self.where, self.keys, self.unread, self._load = where, sorted(keys), set(keys), load

    def __getitem__(self, key: str) -> Any:
        if key not in self.keys:
            raise DglsampError(f"{self.where} has no array {key!r}. It has: {', '.join(self.keys)}.")
        self.unread.discard(key)
        return self._load(key)

    def get(self, *usual: str) -> Any:
        """The array with the first of these names, or else the only one with any of them in any case, or None."""
        found = [usual[0]] if usual[0] in self.keys else [key for key in self.keys if key.lower() in usual]
        if found[1:]:
            raise DglsampError(f"{self.where} holds both {' and '.join(found)}. Keep the one that you mean.")
        return self[found[0]] if found else None

    def matrix(self, name: str = "") -> Any:
        """The array `name` or `name_matrix`, or None. It may be the parts of a SciPy matrix, as `name_indptr` is."""
        from scipy import sparse

        prefixes = [f"{name}_", f"{name}_matrix."] if name else [""]
        if (prefix := next((one for one in prefixes if f"{one}shape" in self.keys), None)) is None:
            return self.get(name, f"{name}_matrix")
        form = self[f"{prefix}format"].astype(str).item() if f"{prefix}format" in self.keys else "csr"
        if form not in ("coo", "csr", "csc"):
            raise DglsampError(f"{self.where} holds a {form} matrix. Save it as CSR, CSC or COO.")
        index = [self[prefix + key] for key in (("row", "col") if form == "coo" else ("indices", "indptr"))]
        parts = (self[f"{prefix}data"], index) if form == "coo" else (self[f"{prefix}data"], *index)
        with reading(self.where, ValueError):
            return getattr(sparse, f"{form}_matrix")(parts, tuple(self[f"{prefix}shape"]))


def as_array(source: Any) -> Any:
    """The NumPy array or SciPy matrix that an object in memory is; None for a table."""
    if isinstance(source, pa.Table) or (isinstance(source, list) and source and isinstance(source[0], dict)):
        return None
    if hasattr(source, "tocoo"):
        return source
    if hasattr(source, "detach"):
        source = source.detach().cpu()
        return (source.float() if "bfloat" in str(source.dtype) else source).numpy()
    if hasattr(source, "to_frame") and not np.array_equal(source.index, range(len(source))):
        return None  # a pandas Series whose index holds ids
    with reading("The list of rows", ValueError):
        return None if hasattr(source, "columns") or isinstance(source, dict) else np.asarray(source)

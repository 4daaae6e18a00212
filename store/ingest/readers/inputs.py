"""The user's inputs: chooses each one's reader, and remembers what was read."""

import io
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.readers import files, sqlite, typed
from dglsamp.store.ingest.readers.table import InputTable, listed
from dglsamp.store.ingest.readers.text import Judge, TextFile, UnclearQuotes
from dglsamp.store.ingest.schema import TableSchema
from dglsamp.store.workspace import Workspace

_NO_TABLES = (".jsonl", ".pkl", ".pickle", ".pt", ".xls", ".sqlite", ".tar", ".tgz")


class InputFiles:
    """A path may lead into an archive, a workbook or a database, as in `data.zip/edges.csv`."""

    def __init__(self, work: Workspace, told: TableSchema) -> None:
        self.work, self.told = work, told  # the options
        self.tables: dict[int, InputTable] = {}  # by the identity of their schemas
        self._read: set[Path] = set()
        self._unpacked: dict[Path, Path] = {}
        self._workbooks: set[Path] = set()
        self._arrays: list[files.NamedArrays] = []

    def use(self, path: Path) -> Path:
        """Count `path` as read."""
        self._read.add(path.resolve())
        return path

    def _unpack(self, archive: Path) -> Path:
        if archive not in self._unpacked:
            self._unpacked[archive] = self.work.new_file()
            if files.unpack(self.use(archive), self._unpacked[archive]):
                self._workbooks.add(self._unpacked[archive])
        return self._unpacked[archive]

    def locate(self, path: Path) -> Path:
        """Where `path` lies on disk. An archive is a folder."""
        archive = next(one for one in (path, *path.parents) if one.exists())
        is_archive = files.is_zip(archive) and not files.npz_keys(archive)
        return self._unpack(archive) / path.relative_to(archive) if is_archive else path

    def shown(self, path: Path) -> Path:
        """The reverse of `locate`."""
        homes = (a / path.relative_to(b) for a, b in self._unpacked.items() if path.is_relative_to(b))
        return next(homes, path)

    def file(self, source: Path) -> Path:
        """The file on disk that `source` names: an archive of one file stands for that file."""
        path = self.locate(source)
        if sqlite.is_database(path.parent):
            return self.use(path.parent)
        if path in self._unpacked.values():
            inside = [one for one in sorted(path.rglob("[!.]*")) if one.is_file()]
            if len(inside) != 1:
                members = listed([str(self.shown(one)) for one in inside]) or "nothing"
                raise DglsampError(f"{source} holds {members}. Name one of them, or give it as SOURCE.")
            path = inside[0]
        return self.use(path) if files.magic(path if path.exists() else source) else path

    def json(self, source: Path) -> Any:
        return files.load_json(self.file(source), self.told.encoding)

    def arrays(self, where: Any, keys: Iterable[str], load: Callable[[str], Any]) -> files.NamedArrays:
        self._arrays.append(files.NamedArrays(where, keys, load))
        return self._arrays[-1]

    def npz(self, source: Path) -> files.NamedArrays:
        """Its arrays are unpacked and mapped, so that their size does not matter."""
        keys, folder = files.npz_keys(path := self.file(source)), self._unpack(path)
        return self.arrays(source, keys, lambda key: files.load_npy(folder / f"{key}.npy", f"{source}/{key}"))

    def matrix(self, source: Any) -> Any:
        """The NumPy array or SciPy matrix that `source` is or holds; None for anything else."""
        if not isinstance(source, Path):
            return files.as_array(source)
        if keys := sorted(files.npz_keys(path := self.file(source))):
            if keys[1:] and "shape" not in keys:
                raise DglsampError(f"{source} holds {listed(keys)}. Save one of them with numpy.save.")
            return self.npz(source).matrix() if keys[1:] else self.npz(source)[keys[0]]
        if path.is_dir() or files.magic(path).startswith(b"\x93NUMPY"):
            return None if path.is_dir() else files.load_npy(path, source)
        with files.open_bytes(path, source) as file, files.reading(source, ValueError):
            if (banner := file.read(14)) != b"%%MatrixMarket":
                return None
            from scipy.io import mmread

            return mmread(io.BytesIO(banner + file.read()), spmatrix=False)

    def table(self, schema: TableSchema, role: str, judge: Judge | None = None) -> InputTable:
        """The table that `schema.file` is or names. In the role "array", even a blank line is a row."""
        where = schema.where(role)
        if not isinstance(schema.file, Path):
            return typed.from_memory(schema.file, where, self.work)
        start = files.magic(path := self.file(schema.file))
        if sqlite.is_database(path):
            name = schema.file.name if self.locate(schema.file).parent == path else None
            return sqlite.read_table(path, name, where, schema.encoding, self.work)
        if path.is_dir() or start.startswith(b"PAR1"):
            parts = typed.parquet_parts(path, where) if path.is_dir() else {str(path): {}}
            self._read.update(Path(part).resolve() for part in parts)
            return typed.from_parquet(parts, where, self.work)
        if start.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
            return typed.from_arrow(path, where, start.startswith(b"ARROW1"), self.work)
        if files.is_json(path) or path.suffix.lower() in _NO_TABLES:
            raise DglsampError(f"{where} is no table that dglsamp reads. Save it as CSV, .xlsx or Parquet.")
        if path.parent in self._workbooks:  # its cells have types, so no option about text applies
            schema.encoding, schema.separator, schema.decimal, schema.quotes = None, ",", ".", True
        try:
            file = TextFile(path, schema, self.work, keep_blank=role == "array")
            return file.table(schema.mentioned() | self.told.mentioned(), judge, role == "edges")
        except UnclearQuotes:
            if schema.quotes is not None or schema.separator != "\t":
                raise
        schema.quotes = False  # programs that write tabs often quote nothing
        return self.table(schema, role, judge)

    def _unread_in(self, folder: Path, opened: set[Path]) -> list[Path]:
        paths = [path for path in sorted(folder.glob("[!.]*")) if path.resolve() not in self._read]
        return [one for p in paths for one in (self._unread_in(p, opened) if p.resolve() in opened else [p])]

    def unread(self, source: Any) -> list[str]:
        """What nothing has read, in `source` and among arrays. A folder of which nothing was read is named as one."""
        found = [f"{Path(one.where).name}: {key}" for one in self._arrays for key in sorted(one.unread)]
        if not isinstance(source, Path) or (root := self.locate(source)).resolve() in self._read:
            return found
        paths = self._unread_in(root, {folder for path in self._read for folder in path.parents})
        return [str(path.relative_to(root)) for path in paths] + found

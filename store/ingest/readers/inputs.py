"""The user's inputs: chooses each one's reader, and remembers what was read."""

import io
from pathlib import Path
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.readers import files, typed
from dglsamp.store.ingest.readers.header import Judge, text_table
from dglsamp.store.ingest.readers.table import Table, listed
from dglsamp.store.ingest.readers.text import TextFile, UnclearQuotes
from dglsamp.store.ingest.schema import TableSchema
from dglsamp.store.workspace import Workspace


def visible(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]


class Inputs:
    """A path may lead into an archive or a workbook, as in `data.zip/edges.csv`. `told` has the options."""

    def __init__(self, work: Workspace, told: TableSchema) -> None:
        self.work, self.told = work, told
        self._workbooks: set[Path] = set()
        self.tables: dict[int, Table] = {}  # by the identity of their schemas
        self._read: set[Path] = set()
        self._unpacked: dict[Path, Path] = {}
        self._npz: list[files.Npz] = []

    def locate(self, path: Path) -> Path:
        """Where `path` lies on disk. An archive is a folder."""
        archive = next((one for one in (path, *path.parents) if one.exists()), path)
        if not files.is_archive(archive):
            return path
        if archive not in self._unpacked:
            folder = self._unpacked[archive] = self.work.new_file()
            folder.mkdir()
            self.use(archive)
            self._workbooks.update([folder] if files.unpack(archive, folder) else [])
        inner = self._unpacked[archive] / path.relative_to(archive)
        return inner if inner.exists() or inner.parent not in self._workbooks else Path(f"{inner}.csv")

    def shown(self, path: Path) -> Path:
        """The reverse of `locate`."""
        homes = (a / path.relative_to(b) for a, b in self._unpacked.items() if path.is_relative_to(b))
        return next(homes, path)

    def use(self, path: Path) -> Path:
        """Count `path` as read."""
        self._read.add(path.resolve())
        return path

    def file(self, source: Path) -> Path:
        """The file on disk that `source` names: an archive of one file stands for that file."""
        path = self.locate(source)
        if path in self._unpacked.values():
            inside = [one for one in sorted(path.rglob("[!.]*")) if one.is_file()]
            if len(inside) != 1:
                members = listed([str(self.shown(one)) for one in inside]) or "nothing"
                raise DglsampError(f"{source} holds {members}. Name one of them, or give it as SOURCE.")
            path = inside[0]
        files.magic(path if path.exists() else source)  # fails if there is nothing to read
        return self.use(path) if path.is_file() else path

    def require(self, source: Any) -> None:
        """Fail now, not after the other files are read."""
        if source is None:
            raise DglsampError("The schema has a table without a file. Give it one.")
        if isinstance(source, Path):
            self.file(source)

    def json(self, source: Path) -> Any:
        return files.load_json(self.file(source), self.told.encoding)

    def npz(self, source: Path) -> files.Npz:
        self._npz.append(files.Npz(self.file(source), self.work))
        return self._npz[-1]

    def matrix(self, source: Any) -> Any:
        """The NumPy array or SciPy matrix that `source` is or holds; None for anything else."""
        if not isinstance(source, Path):
            return files.as_array(source)
        if files.is_npy(path := self.file(source)):
            return files.load_npy(path)
        if not files.npz_keys(path) and files.is_matrix_market(path):
            from scipy.io import mmread

            with files.open_bytes(path, source) as file, files.reading(source, ValueError):
                return mmread(io.BytesIO(file.read()))
        return self.npz(source).only_matrix() if files.npz_keys(path) else None

    def table(
        self, schema: TableSchema, role: str, judge: Judge | None = None, keep_blank: bool = False
    ) -> Table:
        """The table that `schema.file` is or names."""
        where = schema.where(role)
        if not isinstance(schema.file, Path):
            return typed.from_memory(schema.file, where, self.work)
        path = self.file(schema.file)
        if path.parent in self._workbooks:  # its cells have types, so no option about text applies
            schema.encoding, schema.separator, schema.decimal, schema.quotes = None, ",", ".", True
        start = files.magic(path)
        if path.is_dir() or start.startswith(b"PAR1"):
            table, parts = typed.from_parquet(path, where, self.work)
            self._read.update(Path(part).resolve() for part in parts)
            return table
        if start.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
            return typed.from_arrow(path, where, start.startswith(b"ARROW1"), self.work)
        if files.is_json(path) or path.suffix.lower() in (
            ".jsonl",
            ".pkl",
            ".pickle",
            ".pt",
            ".xls",
            ".sqlite",
            ".tar",
            ".tgz",
        ):
            raise DglsampError(
                f"{where} is not a table that dglsamp reads. Save it as CSV, .xlsx or Parquet."
            )
        while True:
            try:
                file = TextFile(path, schema, self.work, keep_blank)
                return text_table(file, schema.mentioned() | self.told.mentioned(), judge, role == "edges")
            except UnclearQuotes:
                if schema.quotes is not None or schema.separator != "\t":
                    raise
                schema.quotes = False  # programs that write tabs often quote nothing

    def unread(self, source: Path) -> list[str]:
        """What `source` holds that nothing has read. A folder of which nothing was read is named as one."""
        holders = {folder for path in self._read for folder in path.parents}

        def inside(folder: Path) -> list[Path]:
            entries = [path for path in visible(folder) if path.resolve() not in self._read]
            return [
                one for path in entries for one in (inside(path) if path.resolve() in holders else [path])
            ]

        root = self.locate(source)
        is_open = root.is_dir() and root.resolve() not in self._read
        unread = [str(path.relative_to(root)) for path in inside(root)] if is_open else []
        return unread + [f"{file.path.name}: {key}" for file in self._npz for key in sorted(file.unread)]

"""The run folder. Every file in it is replaced atomically, and reading one executes no code."""

from __future__ import annotations

import json
import os
import pickle
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import torch
from filelock import FileLock, Timeout

from dglsamp.runtime.folders import writable_folder, writing_to
from dglsamp.runtime.run_formats import upgraded
from dglsamp.store.atomic import remove, replacing
from dglsamp.store.errors import DglsampError

FORMAT, VERSION = "dglsamp-run", 5
SETTINGS, METRICS, RESULT = "settings.json", "metrics.jsonl", "result.json"
BEST, CHECKPOINT, IDS, REPORT = "best.pt", "checkpoint.pt", "ids.arrow", "report.html"
UNAIDED, PARTNERS, EARLIER = "unaided.pt", "partners", "earlier.arrow"
# Safe to add in this order, and to remove in reverse.
_FILES = SETTINGS, IDS, EARLIER, METRICS, BEST, UNAIDED, PARTNERS, CHECKPOINT, REPORT, RESULT
_LOCK, _REPLACEMENT = ".lock", ".replacement"
_LOAD_ERRORS = ValueError, RuntimeError, EOFError, OSError, LookupError, pickle.UnpicklingError
_DISK_ADVICE = "if the disk is full, free some space or choose another -o"


class Diverged(DglsampError):
    """The loss is not finite, so resuming would not help."""


def default_folder(store: Path, method: str, resume: bool) -> Path:
    """The first free folder of runs/STORE-METHOD, runs/STORE-METHOD-2 and so on; to resume, the last one in use."""
    runs, name, last = writable_folder(Path("runs")), f"{store.name.removesuffix('.store')}-{method}", None
    for number in count(1):
        folder = runs / (name if number == 1 else f"{name}-{number}")
        if resume and not folder.exists():
            return last or folder
        try:
            folder.mkdir()  # claims the name against a run that starts at the same moment
            return folder
        except FileExistsError:
            last = folder
    raise AssertionError


class Run:
    def __init__(self, folder: str | os.PathLike) -> None:
        self.folder = Path(folder).expanduser()

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    @property
    def replacement(self) -> Run:
        """Where a run that is to overwrite this one trains until it has finished."""
        return Run(self.folder / _REPLACEMENT)

    def partner(self, number: int) -> Run:
        """A further model, whose predictions are averaged with this run's own."""
        return Run(self.folder / PARTNERS / str(number))

    def take(self, other: Run) -> None:
        """Move another run's files here, in place of this one's."""
        if other.has(SETTINGS):
            self._clear()
        for name in filter(other.has, _FILES):
            (other.folder / name).replace(self.folder / name)
        shutil.rmtree(other.folder)

    @contextmanager
    def claimed(self, resume: bool, overwrite: bool) -> Iterator[Run]:
        """Lock the folder for one training, and yield the run to write: this one, or its replacement."""
        if self.has(SETTINGS):
            self.description()
            if not (resume or overwrite):
                raise DglsampError(f"{self.folder} holds a run: pass --resume, --overwrite or another -o")
        elif self.folder.exists() and (
            not self.folder.is_dir() or any(not entry.name.startswith(".") for entry in self.folder.iterdir())
        ):
            raise DglsampError(f"{self.folder} exists and is not a run: choose another -o")
        lock = FileLock(writable_folder(self.folder) / _LOCK, thread_local=False)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise DglsampError(f"another training is writing to {self.folder}") from None
        try:
            self._settle_replacement()
            replaces = self.has(SETTINGS) and (overwrite or self.replacement.has(SETTINGS))
            try:
                yield self.replacement if replaces else self
            except Exception as error:
                if isinstance(error, Diverged) or not self.replacement.has(CHECKPOINT):  # it cannot resume
                    shutil.rmtree(self.replacement.folder, ignore_errors=True)
                raise
            self._settle_replacement()
        finally:
            lock.release()
            if not self.has(SETTINGS) and {entry.name for entry in self.folder.iterdir()} <= {_LOCK}:
                (self.folder / _LOCK).unlink(missing_ok=True)
                with suppress(OSError):  # the current folder, or a mount point
                    self.folder.rmdir()

    def _settle_replacement(self) -> None:
        """Move a finished replacement in. Two runs' files never mix, and a move that is cut short can go on."""
        if self.replacement.has(RESULT):
            self.take(self.replacement)

    def _clear(self) -> None:
        """Remove all but the settings, which mark the folder as a run."""
        for name in reversed(_FILES[1:]):
            remove(self.folder / name)

    def begin(self, description: dict[str, Any], resumed: bool, ids: pa.Table) -> None:
        """Write the settings. `ids` name the training nodes and, where inputs derive from ids, all the others."""
        writable_folder(self.folder)
        for name in (RESULT, REPORT):
            (self.folder / name).unlink(missing_ok=True)
        if not resumed:
            self._clear()
        self.write_json(SETTINGS, {"format": FORMAT, "version": VERSION, **description})
        self.write_ids(IDS, ids)

    def write_ids(self, name: str, ids: pa.Table) -> None:
        with self._writing(name) as file, pa.ipc.new_file(file, ids.schema) as writer:
            writer.write_table(ids)

    @contextmanager
    def _writing(self, name: str) -> Iterator[BinaryIO]:
        with writing_to(self.folder, _DISK_ADVICE), replacing(self.folder / name) as file:
            yield file

    def write_json(self, name: str, value: Any) -> None:
        lines = map(json.dumps, value) if name.endswith(".jsonl") else [json.dumps(value, indent=1)]
        self.write_text(name, "".join(line + "\n" for line in lines))

    def write_text(self, name: str, text: str) -> None:
        with self._writing(name) as file:
            file.write(text.encode())

    def write_tensors(self, name: str, value: Any) -> None:
        with self._writing(name) as file:
            try:
                torch.save(value, file)
            except RuntimeError as error:  # how torch reports a failed write
                raise DglsampError(f"cannot write {self.folder / name}: {_DISK_ADVICE}") from error

    def _read(self, name: str, load: Callable[[Path], Any]) -> Any:
        if not self.has(name):
            inner = f", but {self.folder / 'run'} is one" if Run(self.folder / "run").has(SETTINGS) else ""
            raise DglsampError(f"{self.folder} is not a trained run: it has no {name}{inner}")
        try:
            return load(self.folder / name)
        except _LOAD_ERRORS as error:
            raise DglsampError(f"{self.folder / name} is damaged, or holds more than plain data") from error

    def description(self) -> dict[str, Any]:
        described = self._read(SETTINGS, lambda path: json.loads(path.read_bytes()))
        if not isinstance(described, dict) or described.get("format") != FORMAT:
            raise DglsampError(f"{self.folder} exists and is not a run")
        if described["version"] > VERSION:
            raise DglsampError(
                f"{self.folder} has run format {described['version']}: upgrade dglsamp to read it"
            )
        return upgraded(described)

    def ids(self, name: str = IDS) -> pa.Table:
        return self._read(name, lambda path: pa.ipc.open_file(pa.memory_map(str(path))).read_all())

    def metrics(self) -> list[dict[str, Any]]:
        return self._read(METRICS, lambda path: list(map(json.loads, path.read_bytes().splitlines())))

    def tensors(self, name: str) -> Any:
        return self._read(name, lambda path: torch.load(path, "cpu", weights_only=True))

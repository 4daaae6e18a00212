"""The run folder. Every file in it is replaced atomically, and reading one executes no code."""

from __future__ import annotations

import json
import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import torch
from filelock import FileLock, Timeout

from dglsamp.folders import writable_folder
from dglsamp.store.errors import DglsampError

FORMAT, VERSION = "dglsamp-run", 1
SETTINGS, METRICS, RESULT = "settings.json", "metrics.jsonl", "result.json"
BEST, CHECKPOINT = "best.pt", "checkpoint.pt"
_FILES = (CHECKPOINT, BEST, RESULT, METRICS, SETTINGS)  # in the order in which it is safe to remove them
_LOCK = ".lock"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def default_folder(store: Path, method: str, resume: bool) -> Path:
    """runs/STORE-METHOD, numbered past those that exist; the last of those, to resume."""
    runs, last = writable_folder(Path("runs")), None
    for number in count(1):
        folder = runs / f"{store.name.removesuffix('.store')}-{method}{f'-{number}' * (number > 1)}"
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

    @contextmanager
    def claimed(self, resume: bool, overwrite: bool) -> Iterator[None]:
        """Hold the folder for one training. Nothing that is there is touched yet."""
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
            yield
        finally:
            lock.release()
            if not self.has(SETTINGS) and {entry.name for entry in self.folder.iterdir()} <= {_LOCK}:
                (self.folder / _LOCK).unlink(missing_ok=True)
                with suppress(OSError):  # the current folder, or a mount point
                    self.folder.rmdir()

    def begin(self, description: dict[str, Any], resumed: bool) -> None:
        for name in (RESULT,) if resumed else _FILES[:-1]:
            (self.folder / name).unlink(missing_ok=True)
        self.write_json(SETTINGS, {"format": FORMAT, "version": VERSION, **description})

    def write_json(self, name: str, value: Any) -> None:
        lines = map(json.dumps, value) if name.endswith(".jsonl") else [json.dumps(value, indent=1)]
        with replacing(self.folder / name) as file:
            file.write("".join(line + "\n" for line in lines).encode())

    def write_tensors(self, name: str, value: Any) -> None:
        with replacing(self.folder / name) as file:
            try:
                torch.save(value, file)
            except RuntimeError as error:  # how torch reports a failed write
                raise DglsampError(f"cannot write {self.folder / name}: is the disk full?") from error

    def _read(self, name: str, load: Callable[[Path], Any]) -> Any:
        if not self.has(name):
            raise DglsampError(f"{self.folder} is not a trained run: it has no {name}")
        try:
            return load(self.folder / name)
        except (
            ValueError,
            RuntimeError,
            EOFError,
            OSError,
            KeyError,
            IndexError,
            pickle.UnpicklingError,
        ) as error:
            raise DglsampError(f"{self.folder / name} is damaged, or holds more than plain data") from error

    def description(self) -> dict[str, Any]:
        described = self._read(SETTINGS, lambda path: json.loads(path.read_bytes()))
        if not isinstance(described, dict) or described.get("format") != FORMAT:
            raise DglsampError(f"{self.folder} exists and is not a run")
        if described["version"] > VERSION:
            raise DglsampError(
                f"{self.folder} has run format {described['version']}: upgrade dglsamp to read it"
            )
        return described

    def metrics(self) -> list[dict[str, Any]]:
        return self._read(METRICS, lambda path: list(map(json.loads, path.read_bytes().splitlines())))

    def tensors(self, name: str) -> Any:
        return self._read(name, lambda path: torch.load(path, "cpu", weights_only=True))

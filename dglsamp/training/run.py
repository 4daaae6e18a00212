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

from dglsamp.folders import writable_folder, writing_to
from dglsamp.store.errors import DglsampError

FORMAT, VERSION = "dglsamp-run", 2
SETTINGS, METRICS, RESULT = "settings.json", "metrics.jsonl", "result.json"
BEST, CHECKPOINT, IDS = "best.pt", "checkpoint.pt", "ids.arrow"
_FILES = (
    SETTINGS,
    IDS,
    METRICS,
    BEST,
    CHECKPOINT,
    RESULT,
)  # safe to add in this order, and remove in reverse
_LOCK, _REPLACEMENT = ".lock", ".replacement"
_DISK_ADVICE = "if the disk is full, free some space or choose another -o"


class Diverged(DglsampError):
    """The loss is not finite, so resuming would not help."""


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


def _migrated(described: dict[str, Any]) -> dict[str, Any]:
    """A description of format 1, with what that format took for granted written out."""
    settings, store = described["settings"], dict(described["store"])
    if "unsupervised" in settings:
        settings = settings | {"walk_loss": "sigmoid" if settings["unsupervised"] else None}
    names = store.pop("feature_names")
    block = {"kind": "dense", "width": store["features"]} | ({"names": names} if names else {})
    return described | {
        "version": 2,
        "settings": settings,
        "store": store | {"schema": None, "encoding": [] if store["structure_features"] else [block]},
        "reading": {
            "unit_loops": True,
            "known_nodes": False,
            "top_embeds": not settings.get("unsupervised") or settings["l2_norm"],
        },
    }


class Run:
    def __init__(self, folder: str | os.PathLike) -> None:
        self.folder = Path(folder).expanduser()

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    @property
    def replacement(self) -> Run:
        """Where a run that is to overwrite this one trains until it has finished."""
        return Run(self.folder / _REPLACEMENT)

    @contextmanager
    def claimed(self, resume: bool, overwrite: bool) -> Iterator[Run]:
        """Hold the folder for one training, and yield the run to write. Nothing that is there is touched yet."""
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
            except Diverged:
                shutil.rmtree(self.replacement.folder, ignore_errors=True)
                raise
            except Exception:
                if not self.replacement.has(CHECKPOINT):  # or it can be resumed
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
        new = self.replacement
        if not new.has(RESULT):
            return
        if new.has(SETTINGS):
            self._clear()
        for name in filter(new.has, _FILES):
            (new.folder / name).replace(self.folder / name)
        shutil.rmtree(new.folder)

    def _clear(self) -> None:
        """Remove all but the settings, which mark the folder as a run."""
        for name in reversed(_FILES[1:]):
            (self.folder / name).unlink(missing_ok=True)

    def begin(self, description: dict[str, Any], resumed: bool, ids: pa.Array | None) -> None:
        """`ids` are those of the graph that trains, where the features are made from them."""
        writable_folder(self.folder)
        (self.folder / RESULT).unlink(missing_ok=True)
        if not resumed:
            self._clear()
        self.write_json(SETTINGS, {"format": FORMAT, "version": VERSION, **description})
        if ids is not None:
            table = pa.table({"id": ids})
            with self._writing(IDS) as file, pa.ipc.new_file(file, table.schema) as writer:
                writer.write_table(table)

    @contextmanager
    def _writing(self, name: str) -> Iterator[BinaryIO]:
        with writing_to(self.folder, _DISK_ADVICE), replacing(self.folder / name) as file:
            yield file

    def write_json(self, name: str, value: Any) -> None:
        lines = map(json.dumps, value) if name.endswith(".jsonl") else [json.dumps(value, indent=1)]
        with self._writing(name) as file:
            file.write("".join(line + "\n" for line in lines).encode())

    def write_tensors(self, name: str, value: Any) -> None:
        with self._writing(name) as file:
            try:
                torch.save(value, file)
            except RuntimeError as error:  # how torch reports a failed write
                raise DglsampError(f"cannot write {self.folder / name}: {_DISK_ADVICE}") from error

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
        return _migrated(described) if described["version"] == 1 else described

    def ids(self) -> pa.ChunkedArray:
        return self._read(IDS, lambda path: pa.ipc.open_file(pa.memory_map(str(path))).read_all()["id"])

    def metrics(self) -> list[dict[str, Any]]:
        return self._read(METRICS, lambda path: list(map(json.loads, path.read_bytes().splitlines())))

    def tensors(self, name: str) -> Any:
        return self._read(name, lambda path: torch.load(path, "cpu", weights_only=True))

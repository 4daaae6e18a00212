"""A store's manifest and its mapped files."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.arrays import CHUNK_BYTES, map_file, read_array, spans
from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt

UNREADABLE = (pa.ArrowException, ValueError, IndexError, OSError)


class MappedFiles:
    """Every file is mapped at once, so a store that is replaced later goes on serving its old content."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest, self.files = self._map_files()

    def _map_files(self) -> tuple[fmt.Manifest, dict[str, pa.Buffer]]:
        while True:
            manifest = fmt.read_manifest(self.path)
            files = {}
            for name, entry in manifest["files"].items():
                try:
                    files[name] = map_file(self.path / manifest["folder"] / name)
                except FileNotFoundError:
                    if fmt.read_manifest(self.path) == manifest:
                        raise fmt.damaged(self.path, f"{name} is missing") from None
                    break  # replaced while we were opening it
                if files[name].size != entry["bytes"]:
                    sizes = f"{files[name].size:,} bytes instead of {entry['bytes']:,}"
                    raise fmt.damaged(self.path, f"{name} is truncated or changed ({sizes})")
            else:
                return manifest, files

    def __getstate__(self) -> tuple[str, str]:
        return str(self.path), self.manifest["fingerprint"]

    def __setstate__(self, state: tuple[str, str]) -> None:
        MappedFiles.__init__(self, Path(state[0]))
        if self.manifest["fingerprint"] != state[1]:
            raise DglsampError(f"The store {self.path} has changed since it was opened. Open it again.")

    def array(self, name: str, rows: int | None = None) -> np.ndarray:
        entry = self.manifest["files"][name]
        self.require(rows in (None, entry["shape"][0]), f"{name} has the wrong length")
        try:
            return read_array(self.files[name], np.dtype(entry["dtype"]), tuple(entry["shape"]))
        except UNREADABLE as error:
            raise fmt.damaged(self.path, f"{name} cannot be read ({error})") from error

    def require(self, holds: Any, fault: str) -> None:
        if not holds:
            raise fmt.damaged(self.path, fault)

    def offsets(self, offsets: np.ndarray, end: int, name: str) -> np.ndarray:
        before, after = offsets[:-1], offsets[1:]
        rising = all((before[span] <= after[span]).all() for span in spans(len(after), CHUNK_BYTES))
        self.require(rising and offsets[0] == 0 and offsets[-1] == end, f"{name} do not rise from 0 to {end}")
        return offsets

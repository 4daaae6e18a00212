"""A large matrix that an append did not write again: its old file, the rows added since, and each row's place."""

from types import SimpleNamespace
from typing import Any

import numpy as np


class PiecedRows:
    """It reads like the array whose row v is row `places[v]` of `first` followed by `added`.

    `file` is the name of `first` in its store.
    """

    ndim, flags = 2, SimpleNamespace(c_contiguous=False)

    def __init__(self, first: np.ndarray, added: np.ndarray, places: np.ndarray, file: str) -> None:
        self.first, self.added, self.places, self.file = first, added, places, file
        self.shape, self.dtype = (len(places), first.shape[1]), first.dtype

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: Any) -> np.ndarray:
        if isinstance(rows, tuple):
            return np.asarray(self)[rows]
        places, count = np.asarray(self.places[rows]), len(self.first)
        if not count:
            return self.added.take(places, 0)
        taken, is_added = self.first.take(places, 0, mode="clip"), places >= count
        taken[is_added] = self.added[places[is_added] - count]
        return taken

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

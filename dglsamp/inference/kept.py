"""What one pass over a whole graph computed, in the cache, for requests that touch only a few of its nodes."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from dglsamp.runtime.cache import table_file

OUTPUTS = "outputs"


def layer_name(index: int) -> str:
    return f"layer {index}"


class Keeper:
    """Writes named tables to the folder of `cached_tables`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __call__(self, name: str, table: np.ndarray) -> None:
        with table_file(self.folder, name, table.shape, table.dtype) as file:
            file.write(np.ascontiguousarray(table))

    def passing[T](
        self, name: str, count: int, pieces: Iterator[tuple[T, torch.Tensor]]
    ) -> Iterator[tuple[T, torch.Tensor]]:
        """The same pieces, whose `count` rows are kept as they go by."""
        if (first := next(pieces, None)) is None:
            return
        with table_file(self.folder, name, (count, first[1].shape[1]), np.float32) as file:
            for piece in chain([first], pieces):
                file.write(piece[1].contiguous().cpu().numpy())
                yield piece

"""A graph's blocks of features as one table, read some rows at a time in whichever form is asked for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from dglsamp.kernels.jit import halves_as_bits
from dglsamp.kernels.sparsify import nonzero_entries, nonzero_offsets
from dglsamp.store.arrays import spans
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.workspace import require_memory
from dglsamp.topology import frozen

CHUNK = 1 << 21  # numbers handled at a time
SPARSE_SHARE = 0.15  # of non-zeros, below which sparse products win
_WIDE_SHARE = 0.02
_WIDE_COLUMNS, _WIDE_NUMBERS = 4096, 1 << 24
_SAMPLED_ROWS = 256


def require_dense(rows: int, width: int) -> None:
    if rows * width <= _WIDE_NUMBERS:  # spares a usual batch the look at the machine
        return
    require_memory(
        4 * rows * width,
        f"As a dense array, {rows:,} rows of {width:,} features",
        "Read fewer rows at a time, or train a built-in model, which keeps sparse features sparse.",
    )


def sampled_nodes(count: int) -> np.ndarray:
    return np.arange(0, count, max(1, count // _SAMPLED_ROWS))


class RawFeatures:
    """Unscaled. What it gives depends on the values alone, however the blocks are stored."""

    def __init__(self, blocks: Sequence[FeatureBlock], count: int) -> None:
        self.blocks, self.shape = blocks, (count, sum(block.width for block in blocks))
        is_array = len(blocks) == 1 and blocks[0].kind == "dense" and blocks[0].values.flags.c_contiguous
        self.in_place: np.ndarray | None = blocks[0].values if is_array else None

    @staticmethod
    def of(table: np.ndarray) -> RawFeatures:
        return RawFeatures([FeatureBlock(table)], len(table))

    def dense(self, nodes: np.ndarray) -> np.ndarray:
        """float32."""
        parts = [block.dense(nodes) for block in self.blocks]
        whole = parts[0] if len(parts) == 1 else np.concatenate(parts, 1)
        return np.ascontiguousarray(whole, np.float32)

    def sparse(self, nodes: np.ndarray) -> Any:
        """float32 CSR, sorted and without stored zeros."""
        parts = [
            _sparsified(block.take(nodes)) if block.kind == "dense" else block.sparse(nodes)
            for block in self.blocks
        ]
        return parts[0] if len(parts) == 1 else sp.hstack(parts, "csr")

    @cached_property
    def nonzeros(self) -> float:
        """In an average row of a sample."""
        nodes = sampled_nodes(self.shape[0])
        return sum(self.sparse(chunk).nnz for chunk in self._runs(nodes, 0)) / len(nodes)

    @property
    def is_wide(self) -> bool:
        """Whether a dense table would be large, and nearly all zeros."""
        count, width = self.shape
        is_large = width > _WIDE_COLUMNS or count * width > _WIDE_NUMBERS
        return is_large and self.nonzeros <= _WIDE_SHARE * width

    def runs(self, nodes: np.ndarray, sparse: bool) -> Iterator[np.ndarray]:
        """`nodes` in pieces that are small enough to read in that form."""
        return self._runs(nodes, self.nonzeros if sparse else self.shape[1])

    def _runs(self, nodes: np.ndarray, row_size: float) -> Iterator[np.ndarray]:
        read = sum(block.width for block in self.blocks if block.kind == "dense")
        return (nodes[span] for span in spans(len(nodes), int(CHUNK // max(row_size, read, 1))))

    def sample(self, nodes: np.ndarray) -> Any:
        """Evenly spaced rows of `nodes`, as CSR."""
        chosen = nodes[:: max(1, int(len(nodes) * max(self.nonzeros, 8)) // CHUNK)]
        return sp.vstack([self.sparse(chunk) for chunk in self.runs(chosen, True)], "csr")


def _sparsified(rows: np.ndarray) -> Any:
    table = frozen(halves_as_bits(rows))
    offsets = nonzero_offsets(table)
    columns, values = nonzero_entries(table, offsets[-1])
    return sp.csr_array((values, columns, offsets), rows.shape)

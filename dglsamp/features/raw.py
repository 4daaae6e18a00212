"""A graph's feature blocks as one table, whose rows can be read dense or sparse."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from dglsamp.graph.topology import read_only
from dglsamp.kernels.cpu.jit import halves_as_bits
from dglsamp.kernels.cpu.sparsify import nonzero_entries, nonzero_offsets
from dglsamp.runtime.shards import Shards
from dglsamp.store.arrays import spans
from dglsamp.store.format.features import FeatureBlock

CHUNK = 1 << 21  # numbers handled at a time
SPARSE_SHARE = 0.15  # of non-zeros, below which sparse products win
_WIDE_SHARE = 0.02
_WIDE_COLUMNS, _WIDE_NUMBERS = 4096, 1 << 24
_SAMPLED_ROWS = 256


def sampled_nodes(count: int) -> np.ndarray:
    return np.arange(0, count, max(1, count // _SAMPLED_ROWS))


class RawFeatures:
    """The unscaled features. Results depend on the values alone, not on how the blocks are stored.

    With `shards`, each rank reads only its own rows for a statistic, so all ranks must ask for it together.
    """

    def __init__(self, blocks: Sequence[FeatureBlock], count: int, shards: Shards | None = None) -> None:
        self.shards = shards or Shards(np.array([0, count]))
        self.blocks, self.shape = blocks, (count, sum(block.width for block in blocks))
        is_dense = len(blocks) == 1 and blocks[0].kind == "dense" and blocks[0].rows is None
        is_array = is_dense and blocks[0].values.flags.c_contiguous
        self.in_place: np.ndarray | None = blocks[0].values if is_array else None

    @staticmethod
    def of(table: np.ndarray) -> RawFeatures:
        return RawFeatures([FeatureBlock(table)], len(table))

    def shard(self, shards: Shards) -> RawFeatures:
        return RawFeatures(self.blocks, self.shape[0], shards)

    def dense(self, nodes: np.ndarray) -> np.ndarray:
        """The rows of `nodes`, as a float32 array."""
        parts = [block.dense(nodes) for block in self.blocks]
        whole = parts[0] if len(parts) == 1 else np.concatenate(parts, 1)
        return np.ascontiguousarray(whole, np.float32)

    def sparse(self, nodes: np.ndarray) -> sp.csr_array:
        """The rows of `nodes`, as float32 CSR, sorted and without stored zeros."""
        parts = [
            _to_csr(block.take(nodes)) if block.kind == "dense" else block.sparse(nodes)
            for block in self.blocks
        ]
        return parts[0] if len(parts) == 1 else sp.hstack(parts, "csr")

    @cached_property
    def nonzeros(self) -> float:
        """The mean number of non-zeros per row, estimated from a sample."""
        nodes = sampled_nodes(self.shape[0])
        own = sum(self.sparse(chunk).nnz for chunk in self._chunks(nodes, 0))
        return self.shards.ranks.add(own)[0] / len(nodes)

    @property
    def is_wide(self) -> bool:
        """Whether a dense table would be large, and nearly all zeros."""
        count, width = self.shape
        is_large = width > _WIDE_COLUMNS or count * width > _WIDE_NUMBERS
        return is_large and self.nonzeros <= _WIDE_SHARE * width

    def runs(self, nodes: np.ndarray, sparse: bool) -> Iterator[np.ndarray]:
        """This rank's `nodes`, in chunks that are small enough to read at once, sparse or dense."""
        return self._chunks(nodes, self.nonzeros if sparse else self.shape[1])

    def _chunks(self, nodes: np.ndarray, row_size: float) -> Iterator[np.ndarray]:
        read = sum(block.width for block in self.blocks if block.kind == "dense")
        own = self.shards.own(nodes)
        return (own[span] for span in spans(len(own), int(CHUNK // max(row_size, read, 1))))

    def sample(self, nodes: np.ndarray) -> sp.csr_array:
        """Evenly spaced rows of `nodes`, as CSR."""
        chosen = nodes[:: max(1, int(len(nodes) * max(self.nonzeros, 8)) // CHUNK)]
        parts = [self.sparse(chunk) for chunk in self.runs(chosen, True)]
        rows = sp.vstack(parts or [sp.csr_array((0, self.shape[1]), dtype=np.float32)], "csr")
        if self.shards.ranks.size == 1:
            return rows
        shared = self.shards.gathered(rows.data, rows.indices.astype(np.int64), rows.indptr.astype(np.int64))
        return sp.vstack([sp.csr_array(part, (len(part[2]) - 1, self.shape[1])) for part in shared], "csr")

    def summed(self, own: np.ndarray) -> np.ndarray:
        """A vector's sum over all shards."""
        return np.sum([part for (part,) in self.shards.gathered(own)], 0)


def _to_csr(rows: np.ndarray) -> sp.csr_array:
    table = read_only(halves_as_bits(rows))
    offsets = nonzero_offsets(table)
    columns, values = nonzero_entries(table, offsets[-1])
    return sp.csr_array((values, columns, offsets), rows.shape)

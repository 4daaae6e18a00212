"""Node features as a model reads them: scaled, sparse where that is quicker, or propagated once."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from dglsamp import ops
from dglsamp.features.raw import CHUNK, SPARSE_SHARE, RawFeatures, sampled_nodes
from dglsamp.features.scaling import Scaler
from dglsamp.graph.block import NO_NODES
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.norm import Norm
from dglsamp.graph.topology import Topology
from dglsamp.ops.table import Matrix, Rows, Table
from dglsamp.runtime.cache import cached_rows, cached_sparse, scratch_rows
from dglsamp.runtime.transfer import CPU

_MOST_COPIED = 1 << 24  # non-zeros of a table that could be read in place instead


class Features:
    """One graph's features under one scaler. `key` names their content, for the cache."""

    def __init__(self, graph: Topology, raw: RawFeatures, key: object, scaler: Scaler) -> None:
        self.graph, self.raw, self.scaler = graph, raw, scaler
        self.key: tuple = (key, scaler)
        self.shape = raw.shards.span.stop - raw.shards.span.start, raw.shape[1]

    def _chunks(self, sparse: bool) -> Iterator[Matrix]:
        if not self.shape[0]:
            return iter([sp.csr_array(self.shape) if sparse else np.empty(self.shape)])
        read = self.raw.sparse if sparse else self.raw.dense
        return (self.scaler.apply(read(nodes)) for nodes in self.raw.runs(self.raw.shards.nodes, sparse))

    @cached_property
    def dense(self) -> np.ndarray:
        if self.scaler.kind == "none" and self.raw.in_place is not None:
            whole = self.raw.in_place
            return whole if whole.shape == self.shape else whole[self.raw.shards.span]
        return cached_rows(self.key, self.shape, lambda: self._chunks(False))

    @cached_property
    def _is_sparse(self) -> bool:
        width = self.shape[1]
        if self.scaler.centred > SPARSE_SHARE * width or self.raw.nonzeros > SPARSE_SHARE * width:
            return False
        return self.raw.in_place is None or self.raw.shape[0] * self.raw.nonzeros <= _MOST_COPIED

    @cached_property
    def sparse(self) -> Any:
        """CSR, where most of the scaled table is zeros."""
        if not self._is_sparse:
            return None
        size = self.shape[0] * (self.raw.nonzeros + self.scaler.centred)
        return cached_sparse(self.key, self.shape, size, lambda: self._chunks(True))

    @property
    def stays_sparse(self) -> bool:
        """Whether no table of all nodes may be dense, on any device."""
        return self.raw.in_place is None and self.raw.is_wide and self._is_sparse

    def most_bytes(self, allow_sparse: bool, norm: Norm | None, with_own: bool) -> float:
        """About what all nodes' rows of `plain` take, or with a `norm` those of `propagated` at most."""
        count, width = self.raw.shape
        is_stored = norm is None and self.scaler.kind == "none" and self.raw.in_place is not None
        size = count * width * (1 + with_own) * (self.raw.in_place.itemsize if is_stored else 4)  # type: ignore[union-attr]
        if not (allow_sparse and self._is_sparse):
            return size
        rows = count if norm is None else count * (1 + with_own) + len(self.graph.indices)
        return min(size, 8 * (count + rows * (self.raw.nonzeros + self.scaler.centred)))

    def plain(self, allow_sparse: bool) -> Matrix:
        return self.sparse if allow_sparse and self._is_sparse else self.dense

    def propagated(self, norm: Norm, with_own: bool, allow_sparse: bool) -> Matrix:
        """P X, or [X | P X]."""
        count, width = self.raw.shape
        size = self._product_size(norm) if allow_sparse and self._is_sparse else np.inf
        if size > 2 * SPARSE_SHARE * count * width or (self.raw.in_place is not None and size > _MOST_COPIED):
            return self._dense_product(norm, with_own)
        return self._sparse_product(norm, with_own, size)

    def _dense_product(self, norm: Norm, with_own: bool) -> np.ndarray:
        return propagate(self.graph, norm, self.dense, self.key, with_own)

    def _sparse_product(self, norm: Norm, with_own: bool, size: float) -> sp.csr_array:
        count, width = self.shape
        chunks = partial(self._products, np.arange(count), norm, with_own)
        return cached_sparse((self.key, norm, with_own), (count, width * (1 + with_own)), size, chunks)

    def _product_size(self, norm: Norm) -> float:
        """About how many non-zeros P X has. A wide table is sampled, since neighbours share its dense columns."""
        count, add = self.graph.num_nodes, self.raw.shards.ranks.add
        if not self.stays_sparse:
            return add(self.sparse.nnz)[0] * (1 + len(self.graph.indices) / count)
        nodes = sampled_nodes(count)
        return add(sum(rows.nnz for rows in self._products(nodes, norm, False)))[0] * count / len(nodes)

    def _products(self, nodes: np.ndarray, norm: Norm, with_own: bool) -> Iterator[sp.csr_array]:
        draw, shards = HostDraw(self.graph), self.raw.shards
        chunks = draw.chunks(shards.own(nodes), 1 + CHUNK // (1 + self.sparse.nnz // max(1, self.shape[0])))
        return (self._sparse_rows(draw, chunk, norm, with_own) for chunk in shards.in_turns(chunks, NO_NODES))

    def _sparse_rows(self, draw: HostDraw, nodes: np.ndarray, norm: Norm, with_own: bool) -> sp.csr_array:
        block = draw.whole_rows(nodes, norm).to(CPU)
        return ops.sparse_aggregate(block, self.sparse, self.sparse[nodes] if with_own else None)


def propagate(
    graph: Topology, norm: Norm, table: np.ndarray, key: object = None, with_own: bool = False
) -> np.ndarray:
    """P @ table, in bounded memory. With a `key` that names the table, a large product is cached."""
    draw, rows, width = HostDraw(graph), Table(table), table.shape[1] * (1 + with_own)

    def chunks() -> Iterator[np.ndarray]:
        for nodes in draw.chunks(np.arange(graph.num_nodes), CHUNK // 8, 1 + width // 8):
            yield ops.aggregate(draw.whole_rows(nodes, norm).to(CPU), Rows(rows), with_own).numpy()

    if key is None:
        return scratch_rows((graph.num_nodes, width), chunks())
    return cached_rows((key, norm, with_own), (graph.num_nodes, width), chunks)

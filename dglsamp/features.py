"""Node features as a model reads them: scaled, sparse where that is quicker, or propagated once."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp import ops
from dglsamp.cache import cached_rows, cached_sparse
from dglsamp.draw import Draw
from dglsamp.kernels.random import derive_key, uniforms
from dglsamp.kernels.scan import row_sums
from dglsamp.norm import ONES, Norm
from dglsamp.raw_features import CHUNK, SPARSE_SHARE, RawFeatures, sampled_nodes
from dglsamp.scaling import Scaler
from dglsamp.store.arrays import spans
from dglsamp.table import Rows, Table
from dglsamp.topology import Topology, frozen
from dglsamp.transfer import CPU

_MOST_COPIED = 1 << 24  # non-zeros of a table that could be read in place instead
_STRUCTURE_WIDTH = 64
_WALK_STEPS = 3
_UNKNOWN_WEIGHT = np.float32(1e-5)  # counts only where there is no known node


def _slices(count: int, width: int) -> Iterator[slice]:
    return spans(count, CHUNK // width)


class Features:
    """One graph's features under one scaler. `key` names their content, for the cache."""

    def __init__(self, graph: Topology, raw: RawFeatures, key: object, scaler: Scaler) -> None:
        self.graph, self.raw, self.scaler = graph, raw, scaler
        self.key = (key, scaler)

    def _chunks(self, sparse: bool) -> Iterator[Any]:
        read = self.raw.sparse if sparse else self.raw.dense
        return (
            self.scaler.apply(read(nodes)) for nodes in self.raw.runs(np.arange(self.raw.shape[0]), sparse)
        )

    @cached_property
    def dense(self) -> np.ndarray:
        if self.scaler.kind == "none" and self.raw.in_place is not None:
            return self.raw.in_place
        return cached_rows(self.key, self.raw.shape, lambda: self._chunks(False))

    @cached_property
    def sparse(self) -> Any:
        """CSR, where most of the scaled table is zeros."""
        (count, width), centred = self.raw.shape, self.scaler.centred
        if centred > SPARSE_SHARE * width or self.raw.nonzeros > SPARSE_SHARE * width:
            return None
        if self.raw.in_place is not None and count * self.raw.nonzeros > _MOST_COPIED:
            return None
        size = count * (self.raw.nonzeros + centred)
        return cached_sparse(self.key, self.raw.shape, size, lambda: self._chunks(True))

    @property
    def stays_sparse(self) -> bool:
        """Whether no table of all nodes may be dense, on any device."""
        return self.raw.in_place is None and self.raw.is_wide and self.sparse is not None

    def plain(self, allow_sparse: bool) -> Any:
        return self.sparse if allow_sparse and self.sparse is not None else self.dense

    def propagated(self, norm: Norm, with_own: bool, allow_sparse: bool) -> Any:
        """P X, or [X | P X]."""
        count, width = self.raw.shape
        size = self._product_size(norm) if allow_sparse and self.sparse is not None else np.inf
        if size > 2 * SPARSE_SHARE * count * width or (self.raw.in_place is not None and size > _MOST_COPIED):
            return propagate(self.graph, norm, self.dense, self.key, with_own)
        shape, chunks = (
            (count, width * (1 + with_own)),
            partial(self._products, np.arange(count), norm, with_own),
        )
        return cached_sparse((self.key, norm, with_own), shape, size, chunks)

    def _product_size(self, norm: Norm) -> float:
        """About how many non-zeros P X has. A wide table is sampled, since neighbours share its dense columns."""
        count = self.graph.num_nodes
        if not self.stays_sparse:
            return self.sparse.nnz * (1 + len(self.graph.indices) / count)
        nodes = sampled_nodes(count)
        return sum(rows.nnz for rows in self._products(nodes, norm, False)) * count / len(nodes)

    def _products(self, nodes: np.ndarray, norm: Norm, with_own: bool) -> Iterator[Any]:
        draw, table = Draw(self.graph), self.sparse
        for chunk in draw.chunks(nodes, 1 + CHUNK // (1 + table.nnz // table.shape[0])):
            matrix = draw.whole_rows(chunk, norm).matrix(CPU)
            yield ops.sparse_aggregate(matrix, table, table[chunk] if with_own else None)


def propagate(
    graph: Topology, norm: Norm, table: np.ndarray, key: object, with_own: bool = False
) -> np.ndarray:
    """P @ table, in bounded memory."""
    draw, rows, width = Draw(graph), Table(table), table.shape[1] * (1 + with_own)

    def chunks() -> Iterator[np.ndarray]:
        for nodes in draw.chunks(np.arange(graph.num_nodes), CHUNK // 8, 1 + width // 8):
            yield ops.aggregate(draw.whole_rows(nodes, norm).matrix(CPU), Rows(rows), with_own).numpy()

    return cached_rows((key, norm, with_own), (graph.num_nodes, width), chunks)


def structure_features(
    graph: Topology, ids: pa.Array, key: object, known: np.ndarray | None = None
) -> np.ndarray:
    """For a graph without features: each node's log degree, and a random projection of its surroundings.

    The projection is of the two- and three-step walk distributions (after FastRP, Chen et al. 2019). A node's
    random vector comes from its user's id, so it is the same in every graph that holds the node.

    `known` masks the nodes of the graph that a model trained on. Other nodes' vectors are noise to that model,
    so walks and degrees keep to the known nodes wherever one is in reach. A known node then has the features that
    it trained with, and a new one those that it would have had beside them.
    """
    count, width = graph.num_nodes, _STRUCTURE_WIDTH
    degrees, scales = np.diff(graph.indptr), [None] * _WALK_STEPS
    if known is not None and not known.all():
        key = key, derive_key(known)
        degrees, scales = _known_degrees(graph, known), _step_scales(graph, known, key)

    def signs() -> Iterator[np.ndarray]:
        for part in _slices(count, width):
            names = np.array([zlib.crc32(str(name).encode()) for name in ids[part].to_pylist()])
            draws = uniforms(derive_key("structure"), (names[:, None] * width + np.arange(width)).ravel())
            yield np.sign(draws - 0.5).reshape(-1, width)

    powers = [cached_rows((key, "signs"), (count, width), signs)]
    for power, scale in enumerate(scales, 1):
        table = powers[-1] if scale is None else _scaled(powers[-1], scale, (key, "scaled signs", power))
        powers.append(propagate(graph, Norm("row"), table, (key, "signs", power)))

    def chunks() -> Iterator[np.ndarray]:
        unit = Scaler("unit").apply
        for part in _slices(count, width):
            surroundings = unit(unit(powers[2][part]) + unit(powers[3][part])) * width**0.5
            yield np.column_stack([np.log1p(degrees[part]), surroundings])

    return cached_rows((key, "structure"), (count, width + 1), chunks)


def _scaled(table: np.ndarray, scale: np.ndarray, key: tuple) -> np.ndarray:
    return cached_rows(
        key, table.shape, lambda: (table[part] * scale[part] for part in _slices(*table.shape))
    )


def _step_scales(graph: Topology, known: np.ndarray, key: object) -> list[Any]:
    """What to multiply rows by before each product with P, so that walks enter, and end on, known nodes."""
    weight = np.where(known, np.float32(1), _UNKNOWN_WEIGHT)[:, None]
    total = propagate(graph, Norm("row"), weight, (key, "known weight")).clip(_UNKNOWN_WEIGHT)
    return [weight * weight] + [weight / total] * (_WALK_STEPS - 1)


def _known_degrees(graph: Topology, known: np.ndarray) -> np.ndarray:
    """The number of known neighbours; of all neighbours, where no walk reaches a known node."""

    def neighbours_in(mask: np.ndarray) -> np.ndarray:
        return row_sums(graph.indptr, graph.indices, ONES, frozen(mask, np.float32))

    reached = known
    for _ in range(_WALK_STEPS):
        reached = reached | (neighbours_in(reached) > 0)
    return np.where(reached, neighbours_in(known), np.diff(graph.indptr))

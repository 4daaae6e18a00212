"""Node features as a model reads them: scaled, sparse where that is quicker, or propagated once."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dglsamp import ops
from dglsamp.cache import cached_rows
from dglsamp.draw import Draw
from dglsamp.kernels.jit import halves_as_bits
from dglsamp.kernels.random import derive_key, uniforms
from dglsamp.kernels.scan import row_sums
from dglsamp.kernels.sparsify import nonzero_entries, nonzero_offsets
from dglsamp.norm import ONES, Norm
from dglsamp.store.arrays import spans
from dglsamp.table import Rows, Table
from dglsamp.topology import Topology, frozen
from dglsamp.transfer import CPU

_CHUNK = 1 << 21  # numbers handled at a time
_SPARSE_SHARE = 0.15  # of non-zeros, below which sparse products win
_MOST_NONZEROS = 1 << 24  # a sparse copy is private memory
_STRUCTURE_WIDTH = 64
_WALK_STEPS = 3
_UNKNOWN_WEIGHT = np.float32(1e-5)  # counts only where there is no known node


def _slices(count: int, width: int) -> Iterator[slice]:
    return spans(count, _CHUNK // width)


def _sample(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return table[rows[:: max(1, len(rows) * table.shape[1] // _CHUNK)]].astype(np.float32)


@dataclass(frozen=True)
class Scaler:
    """none; row (divide by the row's sum); unit (by its length); or standard (by column)."""

    kind: str = "none"
    mean: list[float] | None = None
    deviation: list[float] | None = None

    @staticmethod
    def fit(kind: str, table: np.ndarray, rows: np.ndarray) -> Scaler:
        """Reads only `rows`, the training nodes."""
        kind = _suitable_scaling(_sample(table, rows)) if kind == "auto" else kind
        if kind != "standard":
            return Scaler(kind)
        origin = table[rows[0]].astype(np.float64)  # keeps the variance exact where the mean dwarfs it
        total = squares = np.zeros(table.shape[1])
        for part in _slices(len(rows), table.shape[1]):
            chunk = table[rows[part]] - origin
            total, squares = total + chunk.sum(0), squares + np.einsum("ij,ij->j", chunk, chunk)
        deviation = np.sqrt((squares / len(rows) - (total / len(rows)) ** 2).clip(0))
        return Scaler(kind, (origin + total / len(rows)).tolist(), np.where(deviation, deviation, 1).tolist())

    def apply(self, rows: Any) -> Any:
        if self.kind == "standard":
            return (rows - np.array(self.mean, np.float32)) / np.array(self.deviation, np.float32)
        if self.kind == "none":
            return rows
        size = abs(rows).sum(1) if self.kind == "row" else np.sqrt((rows * rows).sum(1))
        scaled = rows * (1 / np.where(size, size, 1))[:, None].astype(np.float32)
        return scaled.tocsr() if sp.issparse(scaled) else scaled


def _suitable_scaling(sample: np.ndarray) -> str:
    energy = np.einsum("ij,ij->j", sample, sample, dtype=np.float64)
    if np.count_nonzero(sample) <= _SPARSE_SHARE * sample.size and energy.max() <= energy.sum() / 4:
        return "unit"  # a bag of words
    mean, deviation = sample.mean(0, np.float64), sample.std(0, np.float64)
    return (
        "none" if (abs(mean) <= 0.5).all() and ((deviation >= 0.5) & (deviation <= 2)).all() else "standard"
    )


class Features:
    """One graph's features under one scaler. `key` names their content, for the cache."""

    def __init__(self, graph: Topology, raw: np.ndarray, key: object, scaler: Scaler) -> None:
        self.graph, self.raw, self.scaler = graph, raw, scaler
        self.key = (key, scaler)

    @cached_property
    def dense(self) -> np.ndarray:
        if self.scaler.kind == "none":
            return self.raw

        def chunks() -> Iterator[np.ndarray]:
            return (self.scaler.apply(self.raw[part].astype(np.float32)) for part in _slices(*self.raw.shape))

        return cached_rows(self.key, self.raw.shape, chunks)

    @cached_property
    def sparse(self) -> Any:
        """A CSR copy, where most of the table is zeros."""
        if self.scaler.kind == "standard":
            return None
        sample = self.raw[:: max(1, len(self.raw) // 256)]
        if np.count_nonzero(sample) / sample.size > min(_SPARSE_SHARE, _MOST_NONZEROS / self.raw.size):
            return None
        table = frozen(halves_as_bits(self.raw))
        offsets = nonzero_offsets(table)
        columns, values = nonzero_entries(table, offsets[-1])
        return _compact(self.scaler.apply(sp.csr_array((values, columns, offsets), self.raw.shape)))

    def plain(self, allow_sparse: bool) -> Any:
        return self.sparse if allow_sparse and self.sparse is not None else self.dense

    def propagated(self, norm: Norm, with_own: bool, allow_sparse: bool) -> Any:
        """P X, or [X | P X]."""
        nodes, sparse = self.graph.num_nodes, self.sparse if allow_sparse else None
        most = min(2 * _SPARSE_SHARE * self.raw.size, _MOST_NONZEROS)
        if sparse is None or sparse.nnz * (1 + len(self.graph.indices) / nodes) > most:
            return propagate(self.graph, norm, self.dense, self.key, with_own)
        hop = Draw(self.graph).whole_rows(np.arange(nodes), norm)
        product = sp.csr_array((hop.weight, hop.columns, hop.offsets), (nodes, nodes)) @ sparse
        return _compact(sp.hstack([sparse, product], "csr") if with_own else product)


def _compact(matrix: Any) -> Any:
    """One index type, so that kernels compile once."""
    matrix.indptr, matrix.indices = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32)
    return matrix


def propagate(
    graph: Topology, norm: Norm, table: np.ndarray, key: object, with_own: bool = False
) -> np.ndarray:
    """P @ table, in bounded memory."""
    draw, rows, width = Draw(graph), Table(table), table.shape[1] * (1 + with_own)

    def chunks() -> Iterator[np.ndarray]:
        for nodes in draw.chunks(np.arange(graph.num_nodes), _CHUNK // 8, 1 + width // 8):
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

"""A graph as the kernels read it, whether it lies in a store or in a DGLGraph."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from dglsamp.graph.block import Block
from dglsamp.graph.norm import ONES, Factors, Norm
from dglsamp.graph.types import Types
from dglsamp.kernels.cpu.blocks import shifted
from dglsamp.kernels.cpu.pick import LOOP
from dglsamp.kernels.cpu.scan import incident_weights, row_sums, weight_range

_PLAIN_WEIGHT = 2.0**64  # within this factor of 1, float32 has room for sums, inverses and a sampler's scale
_WIDEST_WEIGHT = 2.0**93


def read_only(array: np.ndarray, dtype: DTypeLike | None = None) -> np.ndarray:
    """A read-only view like a store's arrays, so that one compiled kernel serves both."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def distinct(nodes: np.ndarray) -> np.ndarray:
    """np.unique, which is several times slower where it hashes."""
    nodes = np.sort(nodes)
    return nodes[np.diff(nodes, prepend=-1) > 0]


def mean_weights(incident: np.ndarray) -> np.ndarray:
    """From what `incident_weights` gives. A node without edges gets 1."""
    total, count = incident.T
    return np.where(count, total / count.clip(1), 1).astype(np.float32)


def _rescaled(weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Only the weights' ratios count, so equal ones become ones and extreme ones are centred on 1. Also the factor."""
    least, largest, zeros = weight_range(weights)
    if least >= largest and not zeros:
        return ONES, 1 / float(largest or 1)
    if least > 1 / _PLAIN_WEIGHT and largest < _PLAIN_WEIGHT:
        return weights, 1.0
    power = -round(np.log2(least * largest) / 2)
    with np.errstate(over="ignore"):
        centred = np.ldexp(weights, power)
    return read_only(
        np.clip(centred, 1 / _WIDEST_WEIGHT, _WIDEST_WEIGHT, out=centred, where=weights > 0)
    ), 2.0**power


class Topology:
    """CSC arrays, and the tables derived from them. Row v of `indices` lists the sources of edges u -> v.

    With `types`, the given `indptr` has a row per (node, relation) segment. A node's segments are adjacent, so what
    ignores relations sees one row per node. With `times`, one per edge, each segment is sorted by them. With
    `unit_loops`, a self-loop weighs 1 whatever the edges weigh.
    """

    def __init__(
        self,
        indptr: np.ndarray,
        indices: np.ndarray,
        weights: np.ndarray | None = None,
        edge_ids: np.ndarray | None = None,
        unit_loops: bool = False,
        types: Types | None = None,
        times: np.ndarray | None = None,
    ) -> None:
        self.types, self.segment_offsets = types, read_only(indptr, np.int64)
        self.times = read_only(np.empty(0) if times is None else times, np.int64)
        self.indices = read_only(indices)
        self.weighted, self.unit_loops = weights is not None, unit_loops
        self.weights = ONES if weights is None else read_only(weights, np.float32)
        self.weight_scale = 1.0  # by which `weights` differ from the store's
        if self.weighted and not unit_loops:
            self.weights, self.weight_scale = _rescaled(self.weights)
        # Empty where an edge's id is its position.
        self.edge_ids = read_only(np.empty(0) if edge_ids is None else edge_ids, np.int64)
        self.num_nodes = len(indptr) - 1 if types is None else types.bounds[-1]
        self._structure: Topology | None = None
        self._derived: dict[Hashable, Any] = {}
        self._idle_scratch: list[np.ndarray] = []

    @cached_property
    def indptr(self) -> np.ndarray:
        offsets = self.segment_offsets
        return offsets if self.types is None else read_only(self.types.segments.node_offsets(offsets))

    @property
    def edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.indptr, self.indices, self.weights

    @property
    def structure(self) -> Topology:
        """The topology that keeps the derived tables which do not depend on the weights."""
        return self._structure or self

    @cached_property
    def by_segment(self) -> Topology:
        """The same edges, with a row per segment."""
        graph = Topology(self.segment_offsets, self.indices, None, self.edge_ids, times=self.times)
        graph.num_nodes, graph.weighted, graph.weights = self.num_nodes, self.weighted, self.weights
        graph._idle_scratch = self._idle_scratch
        return graph

    def relation_extents(self, relation: int) -> tuple[np.ndarray, np.ndarray]:
        assert self.types is not None
        return self.types.segments.extents(self.segment_offsets, relation)

    def _id_shifts(self, relation: int) -> np.ndarray:
        """Per node of the relation's target type, what turns its edges' positions into their ranks in the relation."""

        def make() -> np.ndarray:
            starts, degrees = self.relation_extents(relation)
            return degrees.cumsum() - degrees - starts

        return self.derived(("id shifts", relation), make)

    def relation_edge_ids(self, relation: int, block: Block) -> np.ndarray:
        """The ids of a block's edges, which count within their relation."""
        assert self.types is not None
        if len(self.edge_ids) or not block.num_edges:
            return self.edge_ids.take(block.positions)
        rows = block.dst - self.types.bounds[self.types.relations[relation].target]
        return shifted(block.offsets, block.positions, self._id_shifts(relation), rows)

    def relation_positions(self, relation: int) -> np.ndarray:
        """The position of each edge of a relation, by its id."""

        def make() -> np.ndarray:
            degrees = self.relation_extents(relation)[1]
            positions = np.arange(degrees.sum()) - np.repeat(self._id_shifts(relation), degrees)
            return positions[self.edge_ids.take(positions).argsort()] if len(self.edge_ids) else positions

        return self.derived(("positions", relation), make)

    def weighted_by(self, weights: np.ndarray) -> Topology:
        graph = Topology(self.segment_offsets, self.indices, weights, self.edge_ids)
        graph._structure, graph._idle_scratch = self.structure, self._idle_scratch
        return graph

    def derived[T](self, name: Hashable, make: Callable[[], T]) -> T:
        if name not in self._derived:  # no lock, since a fork could inherit it held
            self._derived[name] = make()
        return self._derived[name]

    @contextmanager
    def scratch(self) -> Iterator[np.ndarray]:
        """An array of int32 zeros, one per node. The caller resets what it wrote, so no batch clears them all."""
        try:
            array = self._idle_scratch.pop()
        except IndexError:
            array = np.zeros(self.num_nodes, np.int32)
        yield array
        self._idle_scratch.append(array)

    def ids_at(self, positions: np.ndarray) -> np.ndarray:
        """The edge id of each position; a self-loop that a method added has the id -1."""
        if not len(self.edge_ids):
            return positions
        return np.where(positions == LOOP, LOOP, self.edge_ids.take(positions))

    def positions_of(self, edge_ids: np.ndarray) -> np.ndarray:
        """The positions of those `edge_ids` that are here, ascending and each once."""

        def invert() -> np.ndarray:
            positions = np.full(self.edge_ids.max() + 1, LOOP)
            positions[self.edge_ids] = np.arange(len(self.edge_ids))
            return positions

        if not len(self.edge_ids):
            return distinct(edge_ids[(edge_ids >= 0) & (edge_ids < len(self.indices))])
        positions = self.structure.derived("positions", invert)
        positions = positions.take(edge_ids[(edge_ids >= 0) & (edge_ids < len(positions))])
        return distinct(positions[positions != LOOP])

    def weights_at(self, positions: np.ndarray) -> np.ndarray:
        return read_only(self.weights.take(positions)) if len(self.weights) else ONES

    def without(self, positions: np.ndarray) -> Topology:
        """A copy in memory that lacks the edges at the ascending `positions`. The others keep their ids."""
        kept = np.delete(np.arange(len(self.indices)), positions)
        indptr = self.segment_offsets - np.searchsorted(positions, self.segment_offsets)
        weights = self.weights_at(kept) if self.weighted else None
        ids, times = self.all_edge_ids().take(kept), self.times.take(kept) if len(self.times) else None
        return self._alike(indptr, self.indices.take(kept), weights, ids, times)

    def _alike(
        self, indptr: np.ndarray, indices: np.ndarray, weights: Any, ids: np.ndarray, times: Any
    ) -> Topology:
        graph = Topology(indptr, indices, weights, ids, self.unit_loops, self.types, times)
        graph.weight_scale *= self.weight_scale
        return graph

    def all_edge_ids(self) -> np.ndarray:
        """By position. With types, they count within each relation."""

        def make() -> np.ndarray:
            assert self.types is not None
            ids = np.empty(len(self.indices), np.int64)
            for relation in range(len(self.types.relations)):
                positions = self.relation_positions(relation)
                ids[positions] = np.arange(len(positions))
            return ids

        if len(self.edge_ids):
            return self.edge_ids
        if self.types is None:
            return np.arange(len(self.indices))
        return self.derived("edge ids", make)

    def with_times(self, times: np.ndarray) -> Topology:
        weights = self.weights if self.weighted else None
        return self._alike(self.segment_offsets, self.indices, weights, self.edge_ids, times)

    def loop_weights(self) -> np.ndarray:
        """The mean weight of each node's edges, in and out; empty for all ones.

        It carries the weights' unit, and depends on nothing far from the node, so it means the same in a subgraph.
        """
        if self.unit_loops or not len(self.weights):
            return ONES
        return self.derived("loop weights", lambda: mean_weights(self.incident_weights()))

    def incident_weights(self) -> np.ndarray:
        """Per node, the total weight of its edges in and out, and how many of them weigh more than 0."""

        def make() -> np.ndarray:
            weights = self.weights if len(self.weights) else read_only(np.ones(len(self.indices), np.float32))
            return incident_weights(self.indptr, self.indices, weights)

        return self.derived("incident weights", make)

    def weighted_degrees(self) -> np.ndarray:
        return self.derived(
            "degrees", lambda: row_sums(*self.edges, ONES) if len(self.weights) else np.diff(self.indptr)
        )

    def factors(self, norm: Norm) -> Factors:
        def make() -> Factors:
            left, loop, right = norm.factors(
                self.weighted_degrees(), self.loop_weights() if norm.loops else ONES
            )
            return Factors(read_only(left), loop, read_only(right))  # like ONES, so that kernels compile once

        return self.derived(norm, make)

    def propagation(self, norm: Norm) -> tuple:
        """P, as the kernels take it."""
        return *self.edges, *self.factors(norm), norm.loops

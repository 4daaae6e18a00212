"""A graph as the kernels read it, whether it lies in a store or in a DGLGraph."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch

from dglsamp._dgl import dgl
from dglsamp.kernels.pick import LOOP
from dglsamp.kernels.scan import incident_weights, row_sums, weight_range
from dglsamp.norm import ONES, Factors, Norm
from dglsamp.store.errors import DglsampError
from dglsamp.watch import Watch

T = TypeVar("T")

ONE_TYPE = "dglsamp samples graphs with one node type and one edge type: dgl.to_homogeneous merges the types"
_PLAIN_WEIGHT = 2.0**64  # within this factor of 1, float32 has room for sums, inverses and a sampler's scale
_WIDEST_WEIGHT = 2.0**93


def frozen(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A read-only view like a store's arrays, so that one compiled kernel serves both."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def id_array(ids: Any, noun: str) -> np.ndarray:
    if isinstance(ids, Mapping):  # DGL's way to name the type
        if len(ids) != 1:
            raise DglsampError(f"the {noun} ids are of {len(ids)} types, but {ONE_TYPE}")
        (ids,) = ids.values()
    array = np.atleast_1d(ids.cpu().numpy() if isinstance(ids, torch.Tensor) else np.asarray(ids))
    is_mask = array.dtype in (np.bool_, np.uint8)  # as torch reads them in an index
    if array.ndim != 1 or (len(array) and (is_mask or array.dtype.kind not in "iu")):
        raise DglsampError(
            f"{noun} ids must be a flat list of integers, not {array.dtype} of shape {array.shape}"
            + ". For a mask, pass mask.nonzero()[:, 0]" * is_mask
        )
    return array


def checked_ids(ids: Any, limit: int, noun: str) -> np.ndarray:
    """A caller's ids as a fresh int64 array. Kernels check no bounds, so everything they index passes here."""
    array = id_array(ids, noun)
    if len(array) and not 0 <= array.min() <= array.max() < limit:
        wrong = array[(array < 0) | (array >= limit)][0]
        raise DglsampError(f"{noun} {wrong} is out of range: there are {limit}, numbered from 0")
    return array.astype(np.int64)


def distinct(nodes: np.ndarray) -> np.ndarray:
    """np.unique, which is several times slower where it hashes."""
    nodes = np.sort(nodes)
    return nodes[np.diff(nodes, prepend=-1) > 0]


def mean_weights(incident: np.ndarray) -> np.ndarray:
    """From what `incident_weights` gives. A node without edges gets 1."""
    total, count = incident.T
    return np.where(count, total / count.clip(1), 1).astype(np.float32)


def _in_a_safe_unit(weights: np.ndarray) -> np.ndarray:
    """Only the weights' ratios count, so equal ones become ones and extreme ones are centred on 1."""
    least, largest, zeros = weight_range(weights)
    if least >= largest and not zeros:
        return ONES
    if least > 1 / _PLAIN_WEIGHT and largest < _PLAIN_WEIGHT:
        return weights
    with np.errstate(over="ignore"):
        centred = np.ldexp(weights, -round(np.log2(least * largest) / 2))
    return frozen(np.clip(centred, 1 / _WIDEST_WEIGHT, _WIDEST_WEIGHT, out=centred, where=weights > 0))


class Topology:
    """CSC arrays, and the tables derived from them. Row v of `indices` lists the sources of edges u -> v.

    With `unit_loops`, a self-loop weighs 1 whatever the edges weigh.
    """

    def __init__(
        self,
        indptr: np.ndarray,
        indices: np.ndarray,
        weights: np.ndarray | None = None,
        edge_ids: np.ndarray | None = None,
        unit_loops: bool = False,
    ) -> None:
        self.indptr = frozen(indptr, np.int64)
        self.indices = frozen(indices)
        self.weighted, self.unit_loops = weights is not None, unit_loops
        self.weights = ONES if weights is None else frozen(weights, np.float32)
        if self.weighted and not unit_loops:
            self.weights = _in_a_safe_unit(self.weights)
        # Empty where an edge's id is its position.
        self.edge_ids = frozen(np.empty(0) if edge_ids is None else edge_ids, np.int64)
        self.num_nodes = len(indptr) - 1
        self._structure: Topology | None = None
        self._derived: dict[Hashable, Any] = {}
        self._idle_scratch: list[np.ndarray] = []

    @property
    def edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.indptr, self.indices, self.weights

    @property
    def structure(self) -> Topology:
        """The keeper of tables that hold whatever the weights."""
        return self._structure or self

    def weighted_by(self, weights: np.ndarray) -> Topology:
        graph = Topology(self.indptr, self.indices, weights, self.edge_ids)
        graph._structure, graph._idle_scratch = self.structure, self._idle_scratch
        return graph

    def derived(self, name: Hashable, make: Callable[[], T]) -> T:
        if name not in self._derived:  # no lock, since a fork could inherit it held
            self._derived[name] = make()
        return self._derived[name]

    @contextmanager
    def scratch(self) -> Iterator[np.ndarray]:
        """Lend an int32 zero a node. The borrower clears what it wrote, so a batch never passes over all."""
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
        return frozen(self.weights.take(positions)) if len(self.weights) else ONES

    def without(self, positions: np.ndarray) -> Topology:
        """A copy in memory that lacks the edges at the ascending `positions`. The others keep their ids."""
        kept = np.delete(np.arange(len(self.indices)), positions)
        indptr = self.indptr - np.searchsorted(positions, self.indptr)
        weights = self.weights_at(kept) if self.weighted else None
        return Topology(indptr, self.indices.take(kept), weights, self.ids_at(kept), self.unit_loops)

    def loop_weights(self) -> np.ndarray:
        """The mean weight of each node's edges, in and out; empty for all ones.

        It carries the weights' unit, and depends on nothing far from the node, so it means the same in a subgraph.
        """
        if self.unit_loops or not len(self.weights):
            return ONES
        return self.derived("loop weights", lambda: mean_weights(incident_weights(*self.edges)))

    def factors(self, norm: Norm) -> Factors:
        def make() -> Factors:
            if len(self.weights):
                degree = row_sums(*self.edges, ONES)
                return norm.factors(degree, self.loop_weights() if norm.loops else ONES)
            return norm.factors(np.diff(self.indptr))

        return self.derived(norm, make)

    def propagation(self, norm: Norm) -> tuple:
        """P, as the kernels take it."""
        return *self.edges, *self.factors(norm), norm.loops


class Converted:
    """The topologies of a DGLGraph, each made when first asked for."""

    def __init__(self, g: Any) -> None:
        if not g.is_homogeneous:
            raise DglsampError(f"the graph has several node or edge types, but {ONE_TYPE}")
        if g.device.type != "cpu":
            raise DglsampError(
                "dglsamp samples on the CPU: keep the graph there and give the loader a device"
            )
        self.source = g._graph
        by_target = g if any("csc" in formats for formats in g.formats().values()) else g.formats("csc")
        indptr, indices, edge_ids = (tensor.numpy() for tensor in by_target.adj_tensors("csc"))
        self.plain = Topology(indptr, indices, None, edge_ids)
        self._weighted: dict[Topology, tuple[Watch, Topology]] = {}

    @cached_property
    def without_loops(self) -> Topology:
        plain = self.plain
        targets = np.repeat(np.arange(plain.num_nodes, dtype=plain.indices.dtype), np.diff(plain.indptr))
        loops = np.flatnonzero(plain.indices == targets)
        return plain.without(loops) if len(loops) else plain

    def weighted(
        self, structure: Topology, weights: torch.Tensor | None, read: np.ndarray | slice | None = None
    ) -> Topology:
        """`structure` under `weights` as they are now. Those of the edge ids `read` are compared for certain."""
        if weights is None:
            return structure
        known = self._weighted.get(structure)
        if known is None or not known[0].holds(weights, read):
            values = weights.detach().float().numpy().reshape(-1)
            if len(values) != len(self.plain.indices) or not (np.isfinite(values) & (values >= 0)).all():
                raise DglsampError('edata["weight"] must hold one finite number of 0 or more per edge')
            values = values.take(structure.ids_at(np.arange(len(structure.indices))))
            known = self._weighted[structure] = Watch(weights), structure.weighted_by(values)
        return known[1]


_converted: weakref.WeakKeyDictionary[Any, Converted] = weakref.WeakKeyDictionary()


def converted(g: Any) -> Converted:
    known = _converted.get(g)
    if known is None or known.source is not g._graph:  # adding or removing edges replaces it
        known = _converted[g] = Converted(g)
    return known


def topology_of(g: Any, normalised: bool = True, read: np.ndarray | slice | None = None) -> Topology:
    """The topology of a store or of a homogeneous DGLGraph.

    For a method that is `normalised`, a DGLGraph's self-loops give way to the method's own, and
    `edata["weight"]` weighs its edges. Otherwise it is taken as it is, as DGL's samplers take it.
    """
    if not isinstance(g, dgl.DGLGraph):
        if not hasattr(g, "topology"):
            raise DglsampError(f"expected dglsamp.open(...) or a DGLGraph, not {type(g).__name__}")
        return g.topology
    known = converted(g)
    return known.weighted(known.without_loops, g.edata.get("weight"), read) if normalised else known.plain

"""A graph as the kernels read it, whether it lies in a store or in a DGLGraph."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch

from dglsamp._dgl import dgl
from dglsamp.kernels.pick import LOOP
from dglsamp.kernels.scan import incident_weights, row_sums, weight_range
from dglsamp.norm import ONES, Factors, Norm
from dglsamp.store.errors import DglsampError

T = TypeVar("T")

_PLAIN_WEIGHT = 2.0**64  # within this factor of 1, float32 has room for sums, inverses and a sampler's scale
_WIDEST_WEIGHT = 2.0**93


def frozen(array: np.ndarray, dtype: Any = None) -> np.ndarray:
    """A read-only view like a store's arrays, so that one compiled kernel serves both."""
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def checked_ids(ids: Any, limit: int, noun: str) -> np.ndarray:
    """A caller's ids as a fresh int64 array. Kernels check no bounds, so everything they index passes here."""
    if isinstance(ids, Mapping) and len(ids) == 1:  # DGL's way to name the only type
        (ids,) = ids.values()
    array = np.atleast_1d(ids.cpu().numpy() if isinstance(ids, torch.Tensor) else np.asarray(ids))
    if array.ndim != 1 or (len(array) and array.dtype.kind not in "iu"):
        raise DglsampError(
            f"{noun} ids must be a flat list of integers, not {array.dtype} of shape {array.shape}"
        )
    if len(array) and not 0 <= array.min() <= array.max() < limit:
        wrong = array[(array < 0) | (array >= limit)][0]
        raise DglsampError(f"{noun} {wrong} is out of range: there are {limit}, numbered from 0")
    return array.astype(np.int64)


def _in_a_safe_unit(weights: np.ndarray) -> np.ndarray:
    """Only the weights' ratios count, so equal ones become ones and extreme ones are centred on 1."""
    least, largest, zeros = weight_range(weights)
    if least == largest and not zeros:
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
        self._derived: dict[Hashable, Any] = {}
        self._idle_scratch: list[np.ndarray] = []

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

    def loop_weights(self) -> np.ndarray:
        """The mean weight of each node's edges, in and out; empty for all ones.

        It carries the weights' unit, and depends on nothing far from the node, so it means the same in a subgraph.
        """

        def make() -> np.ndarray:
            total, count = incident_weights(self.indptr, self.indices, self.weights).T
            return np.where(count, total / count.clip(1), 1).astype(np.float32)

        return ONES if self.unit_loops or not len(self.weights) else self.derived("loop weights", make)

    def factors(self, norm: Norm) -> Factors:
        def make() -> Factors:
            if len(self.weights):
                degree = row_sums(self.indptr, self.indices, self.weights, ONES)
                return norm.factors(degree, self.loop_weights() if norm.loops else ONES)
            return norm.factors(np.diff(self.indptr))

        return self.derived(norm, make)

    def propagation(self, norm: Norm) -> tuple:
        """P, as the kernels take it."""
        return self.indptr, self.indices, self.weights, *self.factors(norm), norm.loops

    def row_totals(self, norm: Norm) -> np.ndarray:
        """The sum of each row of P."""

        def make() -> np.ndarray:
            left, loop, right = self.factors(norm)
            own = loop * right if len(right) else loop
            return (left * (row_sums(self.indptr, self.indices, self.weights, right) + own)).astype(
                np.float32
            )

        return self.derived(("row totals", norm), make)


_converted: weakref.WeakKeyDictionary[Any, dict[str, Any]] = weakref.WeakKeyDictionary()


def topology_of(g: Any, normalised: bool = True) -> Topology:
    """The topology of a store or of a homogeneous DGLGraph.

    For a method that is `normalised`, a DGLGraph's self-loops give way to the method's own, and
    `edata["weight"]` weighs its edges. Otherwise it is taken as it is, as DGL's samplers take it.
    """
    if not isinstance(g, dgl.DGLGraph):
        if not hasattr(g, "topology"):
            raise DglsampError(f"expected dglsamp.open(...) or a DGLGraph, not {type(g).__name__}")
        return g.topology
    known = _converted.get(g)
    if known is None or known["structure"] is not g._graph:  # adding or removing edges replaces it
        known = _converted[g] = {"structure": g._graph, "plain": _convert(g)}
    if not normalised:
        return known["plain"]
    weights = g.edata.get("weight")
    version = None if weights is None else weights._version
    if "normalised" not in known or known["weights"] is not weights or known["version"] != version:
        known.update(normalised=_without_loops(known["plain"], weights), weights=weights, version=version)
    return known["normalised"]


def _convert(g: Any) -> Topology:
    if not g.is_homogeneous:
        raise DglsampError(
            "the graph has several node or edge types; dglsamp samples graphs with one of each"
        )
    if g.device.type != "cpu":
        raise DglsampError("dglsamp samples on the CPU: keep the graph there and give the loader a device")
    indptr, indices, edge_ids = (tensor.numpy() for tensor in g.adj_tensors("csc"))
    return Topology(indptr, indices, None, edge_ids)


def _without_loops(plain: Topology, weights: Any) -> Topology:
    indptr, indices = plain.indptr, plain.indices
    edge_ids = plain.ids_at(np.arange(len(indices)))
    keep = indices != np.repeat(np.arange(plain.num_nodes, dtype=indices.dtype), np.diff(indptr))
    if not keep.all():
        indptr = indptr - np.searchsorted(np.flatnonzero(~keep), indptr)
        indices, edge_ids = indices[keep], edge_ids[keep]
    if weights is not None:
        weights = weights.detach().float().numpy()
        if weights.size != len(keep) or not (np.isfinite(weights) & (weights >= 0)).all():
            raise DglsampError('edata["weight"] must hold one finite number of 0 or more an edge')
        weights = weights.reshape(-1)[edge_ids]
    return Topology(indptr, indices, weights, edge_ids)

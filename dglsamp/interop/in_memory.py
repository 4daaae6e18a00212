"""A DGLGraph as a topology, which follows edits to its edges and weights."""

from __future__ import annotations

import weakref
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
import torch

from dglsamp.graph.topology import Topology
from dglsamp.graph.types import RelationEnds, Types
from dglsamp.interop.backend import dgl
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import index_dtype

if TYPE_CHECKING:
    from dglsamp.interop.graph import AnyGraph

_WINDOW = 1 << 18  # weights compared at a time; comparing all would cost a large graph more than a batch does


def _version(tensor: torch.Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


def _numbers(tensor: torch.Tensor) -> np.ndarray:
    tensor = tensor.detach()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy().reshape(-1)


class _WeightCopy:
    """Torch counts its own writes to a tensor, but not those through NumPy or `.data`, so a copy is kept too."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor, self._version = tensor, _version(tensor)
        self._copy, self._turns = _numbers(tensor).copy(), count()

    def matches(self, tensor: torch.Tensor, places: np.ndarray | slice | None = None) -> bool:
        """Whether `tensor` is as it was, at `places` or else in the next of the windows that cover it."""
        if tensor is not self._tensor or _version(tensor) != self._version:
            return False
        if places is None:
            start = next(self._turns) % max(1, -(-len(self._copy) // _WINDOW)) * _WINDOW
            places = slice(None) if tensor.requires_grad else slice(start, start + _WINDOW)
        return np.array_equal(_numbers(tensor)[places], self._copy[places])


def _csc(g: dgl.DGLGraph, etype: tuple | None = None) -> list[np.ndarray]:
    return [tensor.numpy() for tensor in g.adj_tensors("csc", etype)]


def _one_relation(g: dgl.DGLGraph) -> Topology:
    indptr, indices, edge_ids = _csc(g)
    return Topology(indptr, indices, None, edge_ids)


def _interleaved(g: dgl.DGLGraph) -> Topology:
    """One CSC from those of a heterograph's relations. An edge keeps its id, which counts within its relation."""
    ends = (
        RelationEnds(name, g.ntypes.index(source), g.ntypes.index(target))
        for source, name, target in g.canonical_etypes
    )
    types = Types(g.ntypes, list(map(g.num_nodes, g.ntypes)), sorted(ends, key=lambda one: one.target))
    parts = [_csc(g, types.triple(number)) for number in range(len(types.relations))]
    offsets = np.zeros(types.segments.total + 1, np.int64)
    for number, (indptr, _, _) in enumerate(parts):
        own = types.segments.of(number)
        offsets[1:][own.start : own.stop : own.step] = np.diff(indptr)
    np.cumsum(offsets, out=offsets)
    indices, edge_ids = np.empty(offsets[-1], index_dtype(types.bounds[-1])), np.empty(offsets[-1], np.int64)
    for number, (indptr, sources, ids) in enumerate(parts):
        positions = np.repeat(types.segments.extents(offsets, number)[0] - indptr[:-1], np.diff(indptr))
        positions += np.arange(len(positions))
        indices[positions] = sources + np.int64(types.bounds[types.relations[number].source])
        edge_ids[positions] = ids if len(ids) else np.arange(len(positions))
    return Topology(offsets, indices, None, edge_ids, types=types)


class Converted:
    """The topologies of a DGLGraph, each made when first asked for."""

    def __init__(self, g: dgl.DGLGraph) -> None:
        if g.device.type != "cpu":
            raise DglsampError(
                "dglsamp samples on the CPU: keep the graph there and give the loader a device"
            )
        self.source = g._graph
        by_target = g if any("csc" in formats for formats in g.formats().values()) else g.formats("csc")
        self.plain = _one_relation(by_target) if g.is_homogeneous else _interleaved(by_target)
        self._weighted: dict[Topology, tuple[_WeightCopy, Topology]] = {}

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
        if known is None or not known[0].matches(weights, read):
            values = weights.detach().float().numpy().reshape(-1)
            if len(values) != len(self.plain.indices) or not (np.isfinite(values) & (values >= 0)).all():
                raise DglsampError('edata["weight"] must hold one finite number of 0 or more per edge')
            values = values.take(structure.ids_at(np.arange(len(structure.indices))))
            known = self._weighted[structure] = _WeightCopy(weights), structure.weighted_by(values)
        return known[1]


_converted: weakref.WeakKeyDictionary[dgl.DGLGraph, Converted] = weakref.WeakKeyDictionary()


def converted(g: dgl.DGLGraph) -> Converted:
    known = _converted.get(g)
    if known is None or known.source is not g._graph:  # adding or removing edges replaces it
        known = _converted[g] = Converted(g)
    return known


def topology_of(g: AnyGraph, normalised: bool = True, read: np.ndarray | slice | None = None) -> Topology:
    """The topology of a store or of a DGLGraph.

    For a method that is `normalised`, a homogeneous DGLGraph's self-loops give way to the method's own, and
    `edata["weight"]` weighs its edges. Otherwise it is taken as it is, as DGL's samplers take it.
    """
    if not isinstance(g, dgl.DGLGraph):
        if not hasattr(g, "topology"):
            raise DglsampError(f"expected dglsamp.open(...) or a DGLGraph, not {type(g).__name__}")
        return g.topology
    known = converted(g)
    if not normalised or known.plain.types:
        return known.plain
    return known.weighted(known.without_loops, g.edata.get("weight"), read)

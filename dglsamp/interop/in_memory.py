"""A DGLGraph as a topology, which follows edits to its edges and weights."""

from __future__ import annotations

import weakref
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
import torch

from dglsamp.graph.topology import Topology
from dglsamp.interop.arguments import ONE_TYPE
from dglsamp.interop.backend import dgl
from dglsamp.store.errors import DglsampError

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


class Converted:
    """The topologies of a DGLGraph, each made when first asked for."""

    def __init__(self, g: dgl.DGLGraph) -> None:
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

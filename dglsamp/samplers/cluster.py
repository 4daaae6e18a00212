"""Cluster-GCN (Chiang, Liu, Si, Li, Bengio and Hsieh 2019): a batch is the subgraph on a few partitions."""

from __future__ import annotations

import numbers
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
import torch

from dglsamp._dgl import dgl
from dglsamp.draw import NO_NODES, Draw
from dglsamp.hop import Hop
from dglsamp.kernels.link import coefficients
from dglsamp.kernels.pick import LOOP
from dglsamp.nn.model import GNN, shape_of
from dglsamp.norm import Norm
from dglsamp.samplers.base import Batches, SubgraphSampler, whole_number
from dglsamp.settings import Settings, sampled_layers
from dglsamp.store.errors import DglsampError
from dglsamp.topology import Topology, checked_ids
from dglsamp.waits import announce

if TYPE_CHECKING:
    from dglsamp.graph import Graph

_NODES_A_BATCH = 8192


class ClusterSampler(SubgraphSampler):
    """Items are partition numbers. Every block is the subgraph induced on the union of those partitions.

    It is normalised with its own degrees: (D + S)^-1 (A + S), plus `diagonal` times that matrix's diagonal.
    `output_nodes` are all its nodes, so mask the loss with `train_mask`.

    A store brings its partitions. `parts` replaces them, and is needed for a DGLGraph: a count for METIS (or
    for equal random parts, with `random_parts`), or each node's partition number.
    """

    item_name = "partition"

    def __init__(
        self,
        num_layers: int,
        *,
        diagonal: float = 0.0,
        parts: Any = None,
        random_parts: bool = False,
        **shared: Any,
    ) -> None:
        super().__init__(num_layers, **shared)
        self.norm, self.random_parts = Norm("row", diagonal), random_parts
        self._count, self._given = None, None
        if isinstance(parts, numbers.Number):
            self._count = whole_number(parts, "parts", 1)
        elif parts is not None:
            self._given = _grouped(checked_ids(_widened(parts), len(parts), "partition"))
            self._count = len(self._given[1]) - 1

    def num_items(self, g: Any) -> int:
        if self._count is None and isinstance(g, dgl.DGLGraph):
            raise DglsampError(
                "a DGLGraph has no partitions: give ClusterSampler parts=N, or ingest the graph"
            )
        if self._given is None and self._count and self._count > g.num_nodes():
            raise DglsampError(f"{g.num_nodes()} nodes cannot fill {self._count} partitions: ask for fewer")
        return self._count or len(g.store.part_bounds) - 1

    def _partitions(self, g: Any, graph: Topology) -> tuple[np.ndarray | None, np.ndarray]:
        """The nodes in partition order (None where they are in it already), and each partition's bounds."""
        count = self.num_items(g)
        if self._given is not None:
            if len(self._given[0]) != graph.num_nodes:
                raise DglsampError(
                    f"parts lists {len(self._given[0])} nodes; the graph has {graph.num_nodes}"
                )
            return self._given
        if self.random_parts:
            shuffled = lambda: np.random.default_rng(self.seed).permutation(graph.num_nodes)  # noqa: E731
            return graph.derived(("random parts", count, self.seed), lambda: _grouped(shuffled() % count))
        if self._count is None:
            return None, g.store.part_bounds
        return self.prepared(g, graph, ("METIS parts", count), lambda: _grouped(_metis(graph, count)))

    def row_shares(self, hop: Hop) -> np.ndarray:
        return hop.coefficients() / np.where(hop.positions == LOOP, 1 + self.norm.diagonal, 1)

    def subgraph(self, g: Any, draw: Draw, items: np.ndarray) -> Hop:
        order, bounds = self._partitions(g, draw.graph.structure)
        nodes = np.concatenate([NO_NODES, *(np.arange(bounds[p], bounds[p + 1]) for p in np.unique(items))])
        nodes = nodes if order is None else order[nodes]
        hop = draw.between(nodes, nodes, loops=True)
        weights, degree = draw.graph.weights, np.diff(hop.offsets) - 1
        if len(weights) and len(nodes):
            stored = np.where(hop.positions == LOOP, 0, weights.take(hop.positions))
            degree = np.add.reduceat(stored, hop.offsets[:-1])
        left, loop, right = self.norm.factors(degree, draw.loop_weights(nodes))
        edges = hop.offsets, hop.positions, hop.columns, weights
        hop.weight = coefficients(*edges, left.copy(), loop, right)
        if not isinstance(g, dgl.DGLGraph) and not g.store.directed and draw.excluded is None:
            hop.mirrored = partial(coefficients, *edges, np.ones_like(left), loop, left)
        return hop


def _widened(parts: Any) -> np.ndarray:
    """Partition numbers may well be bytes, which as ids would be taken for a mask."""
    parts = np.asarray(parts.cpu() if isinstance(parts, torch.Tensor) else parts)
    return parts.astype(np.int64) if parts.dtype == np.uint8 else parts


def _grouped(assignment: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.argsort(assignment, kind="stable"), np.concatenate([[0], np.cumsum(np.bincount(assignment))])


def _metis(graph: Topology, count: int) -> np.ndarray:
    from dglsamp.store.partition import partition

    announce(f"Cutting the graph into {count:,} partitions")
    edges = sp.csr_array(
        (np.ones(len(graph.indices), bool), graph.indices, graph.indptr), (graph.num_nodes,) * 2
    )
    symmetric = edges + edges.T.tocsr()
    symmetric.sum_duplicates()
    return partition(symmetric.indptr.astype(np.int64), symmetric.indices, count)


def defaults(s: Settings, g: Graph) -> dict[str, Any]:
    parts = s.parts or len(g.parts())
    return {"parts_per_batch": max(1, round(parts * min(1 / 2, _NODES_A_BATCH / g.num_nodes())))}


def model(s: Settings, features: int, outputs: int) -> GNN:
    return GNN(features, outputs, norm=Norm("row", s.diagonal), root=s.root, **shape_of(s))


def batches(s: Settings, g: Graph, model: GNN, ranks: int) -> Batches:
    sampler = ClusterSampler(
        sampled_layers(s), diagonal=s.diagonal, parts=s.parts, random_parts=s.random_parts, seed=s.seed
    )
    count = sampler.num_items(g)
    # Each rank takes whole batches: splitting one would cut the edges between its partitions.
    steps = -(-count // (s.parts_per_batch * ranks))
    return Batches(sampler, -(-count // steps) if ranks > 1 else s.parts_per_batch, np.arange(count))

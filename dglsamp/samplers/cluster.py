"""Cluster-GCN (Chiang, Liu, Si, Li, Bengio and Hsieh 2019): a batch is the subgraph on a few partitions."""

from __future__ import annotations

import numbers
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
import torch
from numpy.typing import ArrayLike

from dglsamp.graph.arrays import Array
from dglsamp.graph.block import Block
from dglsamp.graph.draw import Draw
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.norm import Norm
from dglsamp.graph.topology import Topology
from dglsamp.graph.typed_draw import TypedDraw
from dglsamp.interop.arguments import checked_ids, whole_number
from dglsamp.interop.backend import dgl
from dglsamp.kernels.cpu.pick import LOOP
from dglsamp.runtime.progress import announce
from dglsamp.samplers.base import SubgraphSampler
from dglsamp.store.errors import DglsampError
from dglsamp.store.reader import Store

if TYPE_CHECKING:
    from dglsamp.interop.graph import AnyGraph


class ClusterSampler(SubgraphSampler):
    """Items are partition numbers. Every block is the subgraph induced on the union of those partitions.

    It is normalised with its own degrees: (D + S)^-1 (A + S), plus `diagonal` times that matrix's diagonal.
    `output_nodes` are all its nodes, so mask the loss with `train_mask`.

    A store brings its partitions. `parts` replaces them, and is needed for a DGLGraph: a count for METIS (or
    for equal random parts, with `random_parts`), or each node's partition number.

    On a typed graph, a block has the subgraph's edges of each relation, and no self-loops.
    """

    item_name, needs_one_relation = "partition", None

    def __init__(
        self,
        num_layers: int,
        *,
        diagonal: float = 0.0,
        parts: int | ArrayLike | torch.Tensor | None = None,
        random_parts: bool = False,
        **shared: Any,
    ) -> None:
        super().__init__(num_layers, **shared)
        self.norm, self.random_parts = Norm("row", diagonal), random_parts
        self._count, self._given = None, None
        if isinstance(parts, numbers.Number):
            self._count = whole_number(parts, "parts", 1)
        elif parts is not None:
            assignment = _widened(parts)
            self._given = _grouped(checked_ids(assignment, len(assignment), "partition"))
            self._count = len(self._given[1]) - 1

    def num_items(self, g: AnyGraph) -> int:
        if self._count is None and isinstance(g, dgl.DGLGraph):
            raise DglsampError(
                "a DGLGraph has no partitions: give ClusterSampler parts=N, or ingest the graph"
            )
        if self._given is None and self._count and self._count > g.num_nodes():
            raise DglsampError(f"{g.num_nodes()} nodes cannot fill {self._count} partitions: ask for fewer")
        return self._count or len(g.parts())

    def _partitions(self, g: AnyGraph, graph: Topology) -> tuple:
        """The nodes in partition order (None where they are in it already), and each partition's bounds."""
        count = self.num_items(g)
        if self._given is not None:
            if len(self._given[0]) != graph.num_nodes:
                raise DglsampError(
                    f"parts lists {len(self._given[0])} nodes; the graph has {graph.num_nodes}"
                )
            return self._given
        if self.random_parts:
            return graph.derived(("random parts", count, self.seed), lambda: _random(graph, count, self.seed))
        if self._count is None and graph.types:
            return graph.derived("parts", lambda: _grouped(_stored_parts(g.store)))
        if self._count is None:
            return None, g.store.part_bounds
        return tuple(
            self.shared_tables(g, graph, ("METIS parts", count), lambda: _grouped(_metis(graph, count)))
        )

    def check_graph(self, graph: Topology) -> None:
        if graph.types and self.norm.diagonal:
            raise DglsampError("a typed graph's blocks have no self-loops for a diagonal to enhance")

    def row_shares(self, block: Block) -> np.ndarray:
        return block.coefficients() / np.where(block.positions == LOOP, 1 + self.norm.diagonal, 1)

    def subgraph(self, g: AnyGraph, draw: Draw, items: Array) -> Block:
        order, bounds = self._partitions(g, draw.graph.structure)
        if not isinstance(draw, HostDraw):
            name = "parts", self._count, self.random_parts, self.seed
            bounds = draw.table((*name, "bounds"), partial(np.array, bounds))
            order = None if order is None else draw.table((*name, "order"), partial(np.array, order))
        nodes = draw.members(items, bounds, order)
        if isinstance(draw, TypedDraw):
            return draw.subgraph(np.sort(nodes))  # type: ignore[return-value]
        block = draw.induced(nodes, nodes, loops=True)
        left, loop, right = self.norm.factors(draw.stored_degrees(block), draw.loop_weights(nodes))
        block.weights = draw.edge_values(block, left, loop, right)
        if not isinstance(g, dgl.DGLGraph) and not g.store.directed and draw.excluded is None:
            block.mirrored = partial(draw.edge_values, replace(block), left**0, loop, left)
        return block


def _widened(parts: ArrayLike | torch.Tensor) -> np.ndarray:
    """Partition numbers may well be bytes, which as ids would be taken for a mask."""
    array = np.asarray(parts.cpu() if isinstance(parts, torch.Tensor) else parts)
    return array.astype(np.int64) if array.dtype == np.uint8 else array


def _grouped(assignment: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.argsort(assignment, kind="stable"), np.concatenate([[0], np.cumsum(np.bincount(assignment))])


def _stored_parts(store: Store) -> np.ndarray:
    """Each node's partition. A typed store has a range of rows per type and partition."""
    sizes = np.array([np.diff(one.part_bounds) for one in store.node_types])
    return np.tile(np.arange(sizes.shape[1], dtype=np.int32), len(sizes)).repeat(sizes.ravel())


def _random(graph: Topology, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    return _grouped(np.random.default_rng(seed).permutation(graph.num_nodes) % count)


def _metis(graph: Topology, count: int) -> np.ndarray:
    from dglsamp.store.partition import partition

    announce(f"Cutting the graph into {count:,} partitions")
    edges = sp.csr_array(
        (np.ones(len(graph.indices), bool), graph.indices, graph.indptr), (graph.num_nodes,) * 2
    )
    symmetric = edges + edges.T.tocsr()
    symmetric.sum_duplicates()
    return partition(symmetric.indptr.astype(np.int64), symmetric.indices, count)

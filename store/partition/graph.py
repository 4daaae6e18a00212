"""What the stages of partitioning hand to each other."""

from typing import NamedTuple

import numpy as np


class WeightedGraph(NamedTuple):
    """A symmetric, loop-free CSC. In a coarse graph, weights count the input's nodes and edges."""

    indptr: np.ndarray  # int64 [n + 1]
    indices: np.ndarray  # int32 or int64 [edges]
    edge_weights: np.ndarray  # int64 [edges], or empty where all are 1
    node_weights: np.ndarray  # int32 [n]

    @property
    def nodes(self) -> int:
        return len(self.node_weights)

    @property
    def edges(self) -> int:
        return len(self.indices)

    def sizes(self, labels: np.ndarray, groups: int) -> np.ndarray:
        """The weight of the nodes under each label: int32 [groups]."""
        sizes = np.zeros(groups, np.int32)
        np.add.at(sizes, labels, self.node_weights)
        return sizes


class Labelling(NamedTuple):
    """Nodes in groups: clusters while coarsening, parts while refining. Kernels update it in place.

    The last three arrays tell what was found when each node was last visited.
    """

    labels: np.ndarray  # int32 [n]
    sizes: np.ndarray  # int32 [groups]
    hold: np.ndarray  # float32 [n], edges into its own group for each unit of its weight
    favourite: np.ndarray  # int32 [n], the other group it had most edges to, or -1
    restless: np.ndarray  # bool [n], whether that group came close enough to warrant another visit


def make_labelling(graph: WeightedGraph, labels: np.ndarray, groups: int) -> Labelling:
    notes = (np.zeros(graph.nodes, dtype) for dtype in (np.float32, np.int32, bool))
    return Labelling(labels, graph.sizes(labels, groups), *notes)


def make_graph(
    indptr: np.ndarray,
    indices: np.ndarray,
    edge_weights: np.ndarray | None = None,
    node_weights: np.ndarray | None = None,
) -> WeightedGraph:
    """Wrap arrays as read-only views, so that one compiled kernel serves maps and coarse graphs alike."""
    arrays = (
        np.ascontiguousarray(indptr, np.int64),
        np.ascontiguousarray(indices),
        np.empty(0, np.int64) if edge_weights is None else edge_weights.astype(np.int64, copy=False),
        np.ones(len(indptr) - 1, np.int32) if node_weights is None else node_weights,
    )
    views = [array.view() for array in arrays]
    for view in views:
        view.flags.writeable = False
    return WeightedGraph(*views)


def size_limit(nodes: int, parts: int) -> int:
    """The most nodes that a part may hold: 1.1 times the mean, or the mean rounded up if that is more."""
    return max(-(-nodes // parts), 11 * nodes // (10 * parts))


def even_ranges(nodes: int, parts: int) -> np.ndarray:
    """Parts that are consecutive runs of nodes and differ in size by at most one: int32 [nodes]."""
    return np.repeat(np.arange(parts, dtype=np.int32), np.diff(np.arange(parts + 1) * nodes // parts))


def nodes_where(mask: np.ndarray) -> np.ndarray:
    return np.flatnonzero(mask).astype(np.int32)


def sorted_by(nodes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """`nodes` by their keys, then by number: int32. Keys are int32, or float32 and not negative."""
    packed = keys.view(np.int32).astype(np.int64)  # several times faster than a stable argsort
    packed <<= 32
    packed |= nodes
    packed.sort()
    return packed.astype(np.int32)


def offsets_in_runs(keys: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each item, the weight that precedes it in its run of equal keys."""
    before = np.cumsum(weights, dtype=np.int32) - weights
    starts = np.r_[True, keys[1:] != keys[:-1]]
    return before - np.maximum.accumulate(before * starts)

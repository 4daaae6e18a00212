"""The weighted graph that the stages of partitioning hand to each other."""

from typing import NamedTuple

import numpy as np


class Graph(NamedTuple):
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
        return np.bincount(labels, self.node_weights, groups).astype(np.int32)


def make_graph(
    indptr: np.ndarray,
    indices: np.ndarray,
    edge_weights: np.ndarray | None = None,
    node_weights: np.ndarray | None = None,
) -> Graph:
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
    return Graph(*views)

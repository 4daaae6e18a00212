"""Split a graph into parts of nearly equal size with few edges between them."""

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.store.partition_graph import make_graph
from dglsamp.store.partition_metis import metis


def size_limit(nodes: int, parts: int) -> int:
    """The most nodes that a part may hold: 1.1 times the mean, or the mean rounded up if that is more."""
    return max(-(-nodes // parts), 11 * nodes // (10 * parts))


def partition(
    indptr: np.ndarray, indices: np.ndarray, parts: int, seed: int = 0, memory: int | None = None
) -> np.ndarray:
    """Each node's part, int32 [n], for a symmetric CSC without loops or repeats."""
    nodes = len(indptr) - 1
    if not 1 <= parts <= nodes:
        raise DglsampError(f"Cannot split {nodes:,} nodes into {parts:,} parts. Choose 1 to {nodes:,} parts.")
    even = (np.arange(nodes) * parts // nodes).astype(np.int32)
    if parts in (1, nodes) or len(indices) == 0:
        return even
    labels = metis(make_graph(indptr, indices), parts, seed % 2**31)
    sizes = np.bincount(labels, minlength=parts)
    if sizes.min() == 0 or sizes.max() > size_limit(nodes, parts):
        labels[np.argsort(labels, kind="stable")] = even
    return labels

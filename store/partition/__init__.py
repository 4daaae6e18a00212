"""Split a graph into parts of nearly equal size with few edges between them."""

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.store.partition.graph import WeightedGraph, even_ranges, make_graph, size_limit
from dglsamp.store.partition.metis import BYTES_PER_ENTRY, metis

# Up to about here METIS alone is done before Numba has loaded. Entries are nodes plus directed edges.
METIS_MAX_ENTRIES = 1_500_000
METIS_MAX_PARTS = 1000
MAX_NODES = 2**31 - 1


def partition(
    indptr: np.ndarray, indices: np.ndarray, parts: int, seed: int = 0, memory: int | None = None
) -> np.ndarray:
    """Each node's part, int32 [n]. No part is empty or larger than `size_limit`.

    `indptr` [n + 1] and `indices` [edges] are a symmetric CSC without loops or repeats. They may be read-only
    maps, and a large graph's are never copied. `memory` bounds the bytes allocated by thinning the coarse
    graph; about 64 bytes per node and 16 MB are needed regardless. The arguments alone fix the result.
    """
    nodes = len(indptr) - 1
    if not 1 <= parts <= nodes:
        raise DglsampError(f"Cannot split {nodes:,} nodes into {parts:,} parts. Choose 1 to {nodes:,} parts.")
    parts, seed = int(parts), int(seed) % 2**31
    if parts in (1, nodes) or len(indices) == 0:
        return even_ranges(nodes, parts)
    if nodes > MAX_NODES:
        raise DglsampError(f"Cannot partition more than {MAX_NODES:,} nodes. Choose 1 part.")

    graph = make_graph(indptr, indices)
    if not _suits_metis(graph, parts, memory):
        from dglsamp.store.partition.multilevel import multilevel  # imports Numba

        return multilevel(graph, parts, seed, memory)

    labels = metis(graph, parts, seed)
    sizes = graph.sizes(labels, parts)
    if sizes.min() == 0 or sizes.max() > size_limit(nodes, parts):
        from dglsamp.store.partition.refine import refine  # imports Numba

        refine(graph, labels, parts)
    return labels


def _suits_metis(graph: WeightedGraph, parts: int, memory: int | None) -> bool:
    entries = graph.nodes + graph.edges
    fits = memory is None or entries * BYTES_PER_ENTRY <= memory
    return fits and entries <= METIS_MAX_ENTRIES and parts <= METIS_MAX_PARTS

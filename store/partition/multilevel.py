"""Partition a large graph in a few passes over its edges: coarsen, split with METIS, refine."""

import numpy as np

from dglsamp.store.partition.coarsen import cluster, contract
from dglsamp.store.partition.graph import WeightedGraph, even_ranges, sorted_by
from dglsamp.store.partition.metis import BYTES_PER_ENTRY, metis
from dglsamp.store.partition.refine import refine

# Coarsening stops at this many nodes for each part, or in all where parts are few.
COARSE_NODES_PER_PART = 12
COARSE_NODES = 4000
# Parts with a mean size below this leave no room for clusters inside them.
TINY_PART = 8
BYTES_PER_NODE = 64


def multilevel(graph: WeightedGraph, parts: int, seed: int, memory: int | None) -> np.ndarray:
    """Each node's part, int32 [n], between half the mean and `size_limit` in size."""
    rng = np.random.default_rng(seed)
    if graph.nodes < TINY_PART * parts:
        labels = _slice_clusters(graph, parts, rng)
    else:
        labels = _split_coarsened(graph, parts, _max_links(graph.nodes, memory), rng)
    refine(graph, labels, parts)
    return labels


def _max_links(nodes: int, memory: int | None) -> int:
    """How many links a coarse graph may choose. Symmetrising can double them."""
    frugal = max(1 << 21, nodes // 2)
    if memory is None:
        return frugal
    affordable = (int(memory) - BYTES_PER_NODE * nodes) // (2 * BYTES_PER_ENTRY)
    return min(frugal, max(1 << 16, affordable))


def _split_coarsened(
    graph: WeightedGraph, parts: int, max_links: int, rng: np.random.Generator
) -> np.ndarray:
    # At least two clusters per part, and enough in all to give METIS a choice.
    cap = max(2, graph.nodes // max(2 * parts, COARSE_NODES // 4))
    enough = max(COARSE_NODES_PER_PART * parts, COARSE_NODES)
    levels: list[tuple[np.ndarray, WeightedGraph]] = []
    while not levels or graph.nodes > enough:
        clusters = cluster(graph, cap, rng)
        if levels and clusters.max() > 0.9 * graph.nodes:
            break
        graph = contract(graph, clusters, max_links, rng)
        levels.append((clusters, graph))

    # METIS's k-way mode would start from several recursive bisections of a graph this size.
    labels = metis(graph, parts, int(rng.integers(1 << 31)), recursive=True)
    while levels:
        clusters, graph = levels.pop()
        refine(graph, labels, parts)
        labels = labels[clusters]
    return labels


def _slice_clusters(graph: WeightedGraph, parts: int, rng: np.random.Generator) -> np.ndarray:
    """Line up clusters the size of a part and cut the line evenly. Full ones go first, to stay whole."""
    clusters = cluster(graph, -(-graph.nodes // parts), rng)
    sizes = np.bincount(clusters)
    places = np.argsort(np.argsort(-sizes, kind="stable")).astype(np.int32)
    labels = np.empty(graph.nodes, np.int32)
    labels[sorted_by(np.arange(graph.nodes, dtype=np.int32), places[clusters])] = even_ranges(
        graph.nodes, parts
    )
    return labels

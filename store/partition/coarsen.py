"""Shrink a graph: cluster its nodes, then keep the heaviest links between clusters."""

import numpy as np
import scipy.sparse

from dglsamp.store.partition.graph import (
    Labelling,
    WeightedGraph,
    make_graph,
    make_labelling,
    nodes_where,
    offsets_in_runs,
    sorted_by,
)
from dglsamp.store.partition.kernels import ALL_NEIGHBOURS, heaviest_links, move_nodes, scratch

# Neighbours that a node consults in each pass. Early labels are too scattered to repay a close look.
CLUSTER_SAMPLES = (8, 16, 32)
CONTRACT_SAMPLE = 32
# A cluster keeps this many links, or more while all together stay within the share of the edges.
LINKS_PER_CLUSTER = 32
LINK_SHARE = 0.02


def cluster(graph: WeightedGraph, cap: int, rng: np.random.Generator) -> np.ndarray:
    """Label propagation. Returns int32 [n], numbered without gaps; no cluster weighs more than `cap`."""
    nodes = np.arange(graph.nodes, dtype=np.int32)
    labels = nodes.copy()
    for sample in CLUSTER_SAMPLES:
        groups = _close_gaps(labels)  # fewer labels, fewer cache misses
        state = make_labelling(graph, labels, groups)
        move_nodes(graph, nodes, state, 0, cap, False, *_sampling(graph, sample, rng), *scratch(groups))
    deserted = _loners(graph, state, cap)  # their companions may have left after their last visit
    move_nodes(graph, deserted, state, 0, cap, False, *_sampling(graph, sample, rng), *scratch(groups))
    _gather_loners(graph, state, cap)
    _close_gaps(labels)
    return labels


def contract(
    graph: WeightedGraph, labels: np.ndarray, max_links: int, rng: np.random.Generator
) -> WeightedGraph:
    """The graph of clusters. Together they choose `max_links` links at most, but two each at least."""
    clusters = int(labels.max()) + 1
    members = sorted_by(np.arange(graph.nodes, dtype=np.int32), labels)
    bounds = np.r_[0, np.cumsum(np.bincount(labels))]
    degrees = np.add.reduceat(np.diff(graph.indptr)[members], bounds[:-1])
    wanted = max(LINKS_PER_CLUSTER, int(LINK_SHARE * graph.edges) // clusters)
    slots = min(wanted, max(2, max_links // clusters), clusters - 1)
    slot_bounds = np.r_[0, np.cumsum(np.minimum(degrees, slots))]

    targets, weights = np.zeros(slot_bounds[-1], np.int32), np.zeros(slot_bounds[-1], np.int64)
    sample, salt = _sampling(graph, CONTRACT_SAMPLE, rng)
    heaviest_links(
        graph, members, bounds, labels, sample, salt, slot_bounds, targets, weights, *scratch(clusters)
    )
    chosen = scipy.sparse.csr_array((weights, targets, slot_bounds), shape=(clusters, clusters))
    chosen.eliminate_zeros()
    links = chosen.maximum(chosen.T)  # a link stays if either end chose it
    return make_graph(links.indptr, links.indices.astype(np.int32), links.data, graph.sizes(labels, clusters))


def _sampling(graph: WeightedGraph, sample: int, rng: np.random.Generator) -> tuple[int, int]:
    """The sample size and its salt. A coarse graph is read whole, since one link may outweigh the rest."""
    return ALL_NEIGHBOURS if len(graph.edge_weights) else sample, int(rng.integers(1 << 40))


def _loners(graph: WeightedGraph, state: Labelling, max_weight: int) -> np.ndarray:
    return nodes_where((state.sizes[state.labels] == graph.node_weights) & (graph.node_weights <= max_weight))


def _gather_loners(graph: WeightedGraph, state: Labelling, cap: int) -> None:
    """Group lone nodes by the full cluster they lean to, or stars and isolated nodes would never shrink."""
    half = cap // 2  # a bin of this width overflows by one node at most
    loners = _loners(graph, state, half)
    if len(loners) == 0:
        return
    loners = sorted_by(loners, state.favourite[loners])
    offsets = offsets_in_runs(state.favourite[loners], graph.node_weights[loners])
    bins = offsets // half
    leads = (offsets == 0) | np.r_[True, bins[1:] != bins[:-1]]
    state.labels[loners] = state.labels[loners[leads]][np.cumsum(leads, dtype=np.int32) - 1]


def _close_gaps(labels: np.ndarray) -> int:
    """Renumber labels in place from 0, and count them."""
    used = np.zeros(len(labels), bool)
    used[labels] = True
    numbers = np.cumsum(used, dtype=np.int32) - 1
    labels[:] = numbers[labels]
    return int(numbers[-1]) + 1

"""The partitioner's passes over edges.

They are serial, so that a seed alone fixes the result, and in one file, since Numba's cache does not notice a
change in another. `links` and `seen` come from `scratch`; every kernel leaves `links` at zero.
"""

import numpy as np

from dglsamp.store.compiled import compiled
from dglsamp.store.partition.graph import Labelling, WeightedGraph
from dglsamp.store.prefetch import prefetch

ALL_NEIGHBOURS = 1 << 40

# Nothing here allocates, so reference counts, which cost as much as a node's edges, are switched off.
kernel = compiled(error_model="numpy", _nrt=False)


def scratch(labels: int) -> tuple[np.ndarray, np.ndarray]:
    """`links`, an edge count for each label, and `seen`, a list of the labels counted."""
    return np.zeros(labels, np.int64), np.empty(labels + 1, np.int32)


@kernel
def _hash(value: int, salt: int) -> int:
    """16 well-mixed bits."""
    mixed = (value + salt) * 0x2545F4914F6CDD1D
    return (((mixed ^ (mixed >> 32)) * 0x2545F4914F6CDD1D) >> 48) & 0xFFFF


@kernel
def _sampled_edges(indptr: np.ndarray, node: int, sample: int, salt: int) -> tuple[int, int, int]:
    """A range of at most `sample` of a node's edges, spread evenly since neighbours may be sorted."""
    start, stop = indptr[node], indptr[node + 1]
    if stop - start <= sample:
        return start, stop, 1
    step = (stop - start + sample - 1) // sample
    return start + (_hash(node, salt) * step >> 16), stop, step


@kernel
def _tally(
    graph: WeightedGraph,
    nodes: np.ndarray,
    at: int,
    labels: np.ndarray,
    sample: int,
    salt: int,
    links: np.ndarray,
    seen: np.ndarray,
    count: int,
) -> int:
    """Add the edges of `nodes[at]` to `links`, append new labels to `seen[:count]` and return the count."""
    indptr, indices, weights = graph.indptr, graph.indices, graph.edge_weights
    if at + 12 < len(nodes):  # three dependent look-ups, each started some nodes ahead
        prefetch(indptr, nodes[at + 12])
        prefetch(labels, nodes[at + 12])
        edge, stop = indptr[nodes[at + 6]], indptr[nodes[at + 6] + 1]
        for line in range(edge, min(stop + 15, edge + 64), 16):
            prefetch(indices, line)
        edge, stop, step = _sampled_edges(indptr, nodes[at + 2], sample, salt)
        while edge < stop:
            prefetch(labels, indices[np.uint64(edge)])
            edge += step

    edge, stop, step = _sampled_edges(indptr, nodes[at], sample, salt)
    while edge < stop:  # unsigned indices skip Numba's test for negative ones
        label = np.uint32(labels[np.uint64(indices[np.uint64(edge)])])
        seen[np.uint64(count)] = label
        count += links[label] == 0
        links[label] += step * weights[np.uint64(edge)] if len(weights) else step
        edge += step
    return count


@kernel
def move_nodes(
    graph: WeightedGraph,
    nodes: np.ndarray,
    state: Labelling,
    floor: int,
    cap: int,
    evict: bool,
    sample: int,
    salt: int,
    links: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Move each node in turn to the label it has most edges to, keeping sizes within `floor` and `cap`.

    With `evict`, only nodes of labels over `cap` move, and they move even at a loss.
    """
    labels, sizes = state.labels, state.sizes
    spare = 0
    for at in range(len(nodes)):
        node = nodes[at]
        own, weight = labels[node], graph.node_weights[node]
        if evict and sizes[own] <= cap:
            continue
        count = _tally(graph, nodes, at, labels, sample, salt, links, seen, 0)
        own_links = links[own]
        links[own] = 0

        best, best_links, best_tie = -1, 0, -1
        favourite, favourite_links = -1, 0
        for i in range(count):
            label = np.uint32(seen[i])
            link = links[label]
            links[label] = 0
            if link < best_links or link == 0:
                continue
            if link > favourite_links:
                favourite, favourite_links = seen[i], link
            tie = _hash(label, salt + node)
            if (link > best_links or tie > best_tie) and sizes[label] + weight <= cap:
                best, best_links, best_tie = seen[i], link, tie

        if evict and best < 0:
            while spare < len(sizes) and sizes[spare] + weight > cap:
                spare += 1
            best = spare if spare < len(sizes) else -1
        if best >= 0 and sizes[own] - weight >= floor:
            # On a tie, clusters (which have no floor) merge and parts even out.
            tie_moves = (sizes[best] < sizes[own]) == (floor > 0)
            if evict or best_links + tie_moves > own_links:
                labels[node] = best
                sizes[own] -= weight
                sizes[best] += weight
                own_links = best_links
        state.hold[node] = own_links / weight
        state.favourite[node] = favourite
        state.restless[node] = 2 * favourite_links > own_links


@kernel
def heaviest_links(
    graph: WeightedGraph,
    members: np.ndarray,
    bounds: np.ndarray,
    labels: np.ndarray,
    sample: int,
    salt: int,
    slot_bounds: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    links: np.ndarray,
    seen: np.ndarray,
) -> None:
    """Fill each cluster's slots in `targets` and `weights`, which start as 0, with its heaviest links."""
    for cluster in range(len(bounds) - 1):
        count = 0
        for at in range(bounds[cluster], bounds[cluster + 1]):
            count = _tally(graph, members, at, labels, sample, salt, links, seen, count)
        links[cluster] = 0
        first = slot_bounds[cluster]
        slots = slot_bounds[cluster + 1] - first
        for i in range(count):
            target = seen[i]
            weight = links[target]
            links[target] = 0
            if slots == 0 or weight <= weights[first]:
                continue
            hole = 0  # the slots are a heap with the lightest link on top
            while 2 * hole + 1 < slots:
                child = 2 * hole + 1
                child += child + 1 < slots and weights[first + child + 1] < weights[first + child]
                if weights[first + child] >= weight:
                    break
                targets[first + hole], weights[first + hole] = targets[first + child], weights[first + child]
                hole = child
            targets[first + hole], weights[first + hole] = target, weight

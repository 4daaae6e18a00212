"""Lower a partition's edge cut and bring its parts within their bounds."""

import numpy as np

from dglsamp.store.partition.graph import (
    Labelling,
    WeightedGraph,
    make_labelling,
    nodes_where,
    offsets_in_runs,
    size_limit,
    sorted_by,
)
from dglsamp.store.partition.kernels import ALL_NEIGHBOURS, move_nodes, scratch

# How far parts may outgrow the limit in each round, before they shed their least attached nodes. Under a hard
# limit a dense core never forms, as its parts are full of the periphery before the hubs arrive.
OVERFILL = (3.0, 2.0, 1.3, 1.0)
COARSE_OVERFILL = (1.0, 1.0)


def refine(graph: WeightedGraph, labels: np.ndarray, parts: int) -> None:
    """Improve `labels` in place.

    On the input graph every part ends between half the mean and `size_limit`. A coarse graph's nodes may be
    too heavy for that.
    """
    total = int(graph.node_weights.sum())
    is_coarse = total > graph.nodes
    floor, cap = max(1, total // (2 * parts)), size_limit(total, parts)
    state = make_labelling(graph, labels, parts)
    counters = scratch(parts)
    nodes = np.arange(graph.nodes, dtype=np.int32)
    for salt, overfill in enumerate(COARSE_OVERFILL if is_coarse else OVERFILL):
        move_nodes(graph, nodes, state, floor, int(overfill * cap), False, ALL_NEIGHBOURS, salt, *counters)
        crowded = nodes_where((state.sizes > cap)[labels])
        crowded = sorted_by(crowded, state.hold[crowded])
        move_nodes(graph, crowded, state, 1, cap, True, ALL_NEIGHBOURS, salt, *counters)
        if not is_coarse and state.sizes.min() < floor:
            _fill_small_parts(graph, state, floor)
        nodes = nodes_where(state.restless)


def _fill_small_parts(graph: WeightedGraph, state: Labelling, floor: int) -> None:
    """Raise every part to `floor` with the least attached nodes that the other parts can spare."""
    labels, sizes = state.labels, state.sizes
    vacancies = np.repeat(np.arange(len(sizes), dtype=np.int32), np.maximum(floor - sizes, 0))
    donors = nodes_where((sizes > floor)[labels])
    # Enough even if each part gives one node and holds `floor` back.
    donors = sorted_by(donors, state.hold[donors])[: len(vacancies) * (floor + 1)]
    by_part = sorted_by(np.arange(len(donors), dtype=np.int32), labels[donors])
    homes = labels[donors[by_part]]
    spare = offsets_in_runs(homes, np.ones_like(homes)) < sizes[homes] - floor
    movers = donors[np.sort(by_part[spare])[: len(vacancies)]]
    labels[sorted_by(movers, labels[movers])] = vacancies  # those from one part stay together
    state.restless[movers] = True
    sizes[:] = graph.sizes(labels, len(sizes))

"""Kernels that turn picked edges into a block: their sources, coefficients and block-local numbers."""

import numpy as np

from dglsamp.kernels.jit import AHEAD, kernel, unsigned
from dglsamp.kernels.pick import LOOP
from dglsamp.store.prefetch import prefetch


@kernel
def edge_sources(
    indices: np.ndarray, rows: np.ndarray, offsets: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    """The graph's id of each picked edge's source."""
    sources = np.empty(len(positions), np.int64)
    row, last = 0, len(positions) - 1
    for e in range(len(positions)):
        prefetch(indices, positions[unsigned(min(e + 4 * AHEAD, last))])
        position = positions[unsigned(e)]
        if position == LOOP:
            while offsets[row + 1] <= e:
                row += 1
            sources[unsigned(e)] = rows[row]
        else:
            sources[unsigned(e)] = indices[unsigned(position)]
    return sources


@kernel
def coefficients(
    offsets: np.ndarray,
    positions: np.ndarray,
    sources: np.ndarray,
    weights: np.ndarray,
    row_scale: np.ndarray,
    loop_weight: np.ndarray,
    right: np.ndarray,
) -> np.ndarray:
    """row_scale[i] * (the edge's weight, or loop_weight[i]) * right[source]. An empty array stands for ones."""
    out = np.empty(len(positions), np.float32)
    for i in range(len(offsets) - 1):
        for e in range(unsigned(offsets[i]), unsigned(offsets[i + 1])):
            value = row_scale[i]
            if positions[e] == LOOP:
                value *= loop_weight[i]
            elif len(weights):
                value *= weights[unsigned(positions[e])]
            if len(right):
                value *= right[unsigned(sources[e])]
            out[e] = value
    return out


@kernel
def normalise_rows(offsets: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(offsets) - 1):
        total = 0.0
        for e in range(unsigned(offsets[i]), unsigned(offsets[i + 1])):
            total += values[e]
        scale = 1 / total if total > 0 else 0.0
        for e in range(unsigned(offsets[i]), unsigned(offsets[i + 1])):
            values[e] *= scale


@kernel
def relabel(first: np.ndarray, sources: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Number the nodes, `first` before the rest; rewrite `sources` in those numbers and return the nodes.

    `first` may repeat a node. `slots` holds an int32 zero a node of the graph, and is left so.
    """
    nodes = np.empty(len(first) + min(len(sources), len(slots)) + 1, np.int64)
    for i in range(len(first)):
        if i + AHEAD < len(first):
            prefetch(slots, first[i + AHEAD])
        nodes[i] = first[i]
        slots[first[i]] = i + 1
    count, last = len(first), len(sources) - 1
    for e in range(len(sources)):
        prefetch(slots, sources[unsigned(min(e + 2 * AHEAD, last))])
        node = sources[unsigned(e)]
        slot = np.int64(slots[unsigned(node)])
        # No branch: whether a node is new is a coin toss.
        is_new = np.int64(slot == 0)
        nodes[unsigned(count)] = node
        count += is_new
        slot += count * is_new
        slots[unsigned(node)] = slot
        sources[unsigned(e)] = slot - 1
    for i in range(count):
        slots[unsigned(nodes[i])] = 0
    return nodes[:count]


@kernel
def transpose(
    offsets: np.ndarray, columns: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The transposed CSR structure, and where each of its entries came from."""
    ends = np.zeros(width + 2, np.int64)
    for column in columns:
        ends[unsigned(column + 2)] += 1
    for column in range(width):
        ends[column + 2] += ends[column + 1]
    rows, order = np.empty_like(columns), np.empty_like(columns)
    for i in range(len(offsets) - 1):
        for e in range(unsigned(offsets[i]), unsigned(offsets[i + 1])):
            at = unsigned(ends[unsigned(columns[e] + 1)])
            ends[unsigned(columns[e] + 1)] += 1
            rows[at], order[at] = i, e
    return ends[:-1], rows, order

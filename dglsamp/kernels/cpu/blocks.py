"""Kernels that turn picked edges into a block: their sources, coefficients and block-local numbers."""

from collections.abc import Sequence

import numpy as np

from dglsamp.kernels.cpu.jit import AHEAD, clear, kernel, select, unsigned
from dglsamp.kernels.cpu.pick import LOOP, prefetch_row, row_extents, uniform_offsets
from dglsamp.store.prefetch import prefetch


@kernel
def edge_values(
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
        scale, looped = row_scale[i], row_scale[i] * loop_weight[i]
        for e in range(unsigned(offsets[i]), unsigned(offsets[i + 1])):
            out[e] = looped if positions[e] == LOOP else scale
    for e in range(len(positions) if len(weights) else 0):
        if positions[e] != LOOP:
            out[e] *= weights[unsigned(positions[e])]
    for e in range(len(positions) if len(right) else 0):
        out[e] *= right[unsigned(sources[e])]
    return out


@kernel
def exact_rows(matrix: tuple, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """P[rows] as CSR over all nodes, in one pass. `matrix` is what `Topology.propagation` gives."""
    indptr, indices, weights, left, loop, right, loops = matrix
    starts, degrees = row_extents(indptr, rows)
    offsets = uniform_offsets(degrees, np.int64(-1), np.bool_(False), loops)
    columns, values = np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.float32)
    for i, row in enumerate(rows):
        prefetch_row(indices, starts, degrees, i + 4)
        start, degree = unsigned(starts[i]), unsigned(degrees[i])
        first, scale = unsigned(offsets[i]), left[row]
        for k in range(degree):
            columns[first + k], values[first + k] = indices[start + k], scale
        for k in range(degree if len(weights) else unsigned(0)):
            values[first + k] *= weights[start + k]
        if loops:
            columns[first + degree], values[first + degree] = row, scale * loop[row]
    for e in range(len(columns) if len(right) else 0):
        values[e] *= right[unsigned(columns[e])]
    return offsets, columns, values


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
def number_first(first: np.ndarray, room: int, slots: np.ndarray) -> np.ndarray:
    """Give `first` the first numbers, and return them in an array that has `room` for more nodes."""
    nodes = np.empty(len(first) + min(room, len(slots)) + 1, np.int64)
    for i in range(len(first)):
        if i + AHEAD < len(first):
            prefetch(slots, first[i + AHEAD])
        nodes[i] = first[i]
        slots[first[i]] = i + 1
    return nodes


@kernel
def number_more(sources: np.ndarray, slots: np.ndarray, nodes: np.ndarray, count: int) -> int:
    """Rewrite `sources` in their numbers. New ones follow the first `count` of `nodes`; returns the new count."""
    last = len(sources) - 1
    for e in range(len(sources)):
        prefetch(slots, sources[unsigned(min(e + 2 * AHEAD, last))])
        node = sources[unsigned(e)]
        slot = np.int64(slots[unsigned(node)])
        nodes[unsigned(count)] = node
        count += slot == 0
        slot = select(slot == 0, count, slot)
        slots[unsigned(node)] = slot
        sources[unsigned(e)] = slot - 1
    return count


def renumber(
    first: np.ndarray, sources: Sequence[np.ndarray], slots: np.ndarray, span: slice = slice(None)
) -> np.ndarray:
    """Number the nodes, `first` before the rest; rewrite each of `sources` in those numbers and return the nodes.

    `first` may repeat a node. `slots` holds an int32 zero per node of the graph, and is reset before returning. All
    the nodes lie in `span`.
    """
    nodes, count = number_first(first, sum(map(len, sources)), slots), len(first)
    for part in sources:
        count = number_more(part, slots, nodes, count)
    clear(slots, nodes[:count], slots[span])
    return nodes[:count]


@kernel
def shifted(offsets: np.ndarray, values: np.ndarray, shifts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The values of row i, plus `shifts[rows[i]]`."""
    result = np.empty_like(values)
    for i in range(len(rows)):
        if i + AHEAD < len(rows):
            prefetch(shifts, rows[i + AHEAD])
        shift = shifts[rows[i]]
        for e in range(unsigned(offsets[i]), unsigned(offsets[i + 1])):
            result[e] = values[e] + shift
    return result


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

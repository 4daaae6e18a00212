"""Kernels that sum over all in-edges of some rows without building a block. An empty array stands for ones."""

import numpy as np

from dglsamp.kernels.cpu.jit import clear, inner_kernel, kernel, reduction_kernel, unsigned, widen
from dglsamp.kernels.cpu.pick import prefetch_row
from dglsamp.store.prefetch import prefetch

_SWEPT_SHARE = 0.5  # edges per node of the graph


@kernel
def row_sums(indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For every node v, the sum over its in-edges u -> v of weight * right[u]."""
    sums = np.empty(len(indptr) - 1)
    for v in range(len(sums)):
        total = 0.0
        for e in range(unsigned(indptr[v]), unsigned(indptr[v + 1])):
            total += (weights[e] if len(weights) else 1.0) * (right[indices[e]] if len(right) else 1.0)
        sums[v] = total
    return sums


@kernel
def weight_range(weights: np.ndarray) -> tuple[float, float, bool]:
    """The least and the largest weight above 0, and whether any is 0."""
    least, largest, zeros = np.inf, 0.0, False
    for weight in weights:
        least, largest = min(least, weight if weight > 0 else np.inf), max(largest, weight)
        zeros |= weight == 0
    return least, largest, zeros


@kernel
def incident_weights(indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For every node, the total weight of its edges in and out, and how many of them weigh more than 0."""
    totals = np.zeros((len(indptr) - 1, 2))
    for v in range(len(totals)):
        for e in range(unsigned(indptr[v]), unsigned(indptr[v + 1])):
            for node in (unsigned(v), unsigned(indices[e])):
                totals[node, 0] += weights[e]
                totals[node, 1] += weights[e] > 0
    return totals


@kernel
def neighbourhood(
    starts: np.ndarray, degrees: np.ndarray, indices: np.ndarray, rows: np.ndarray, marks: np.ndarray
) -> np.ndarray:
    """`rows` and their sources, each once. `marks` holds a zero byte per node, and is reset before returning."""
    nodes = np.empty(min(degrees.sum() + len(rows), len(marks)) + 1, np.int64)
    count, sweeps = unsigned(0), len(nodes) > len(marks) * _SWEPT_SHARE
    for i in range(len(rows)):
        prefetch_row(indices, starts, degrees, i + 6)
        for e in range(unsigned(starts[i]), unsigned(starts[i] + degrees[i])):
            count = _mark(marks, nodes, count, indices[e], sweeps)
        count = _mark(marks, nodes, count, rows[i], sweeps)
    count = _sweep(marks, nodes) if sweeps else count
    clear(marks, nodes[:count])
    return nodes[:count]


@inner_kernel
def _mark(marks: np.ndarray, nodes: np.ndarray, count: np.uint64, node: int, sweeps: bool) -> np.uint64:
    if not sweeps:
        nodes[count] = node
        count += unsigned(marks[unsigned(node)] == 0)
    marks[unsigned(node)] = 1
    return count


@inner_kernel
def _sweep(scratch: np.ndarray, nodes: np.ndarray) -> np.uint64:
    """List where `scratch` is not zero. Where that is much of it, this is quicker than listing on the way."""
    count = unsigned(0)
    for node in range(unsigned(len(scratch))):
        nodes[count] = node
        count += unsigned(scratch[node] != 0)
    return count


@kernel
def column_sums(
    starts: np.ndarray,
    degrees: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    row_scale: np.ndarray,
    loop_weight: np.ndarray,
    right: np.ndarray,
    squared: bool,
    sums: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The sources u of `rows` and, for each, the sum of row_scale[i] * weight * right[u], or of its square.

    Row i's self-loop weighs loop_weight[i]. Sources whose sum is 0 are left out. `sums` holds a float32 zero
    per node, and is reset before returning.
    """
    nodes = np.empty(min(degrees.sum() + len(rows), len(sums)) + 1, np.int64)
    count, sweeps = unsigned(0), len(nodes) > len(sums) * _SWEPT_SHARE
    for i in range(len(rows)):
        prefetch_row(indices, starts, degrees, i + 6)
        scale = row_scale[i]
        for e in range(unsigned(starts[i]), unsigned(starts[i] + degrees[i])):
            term = scale * weights[e] if len(weights) else scale
            count = _add(sums, nodes, count, indices[e], term * term if squared else term, sweeps)
        term = scale * loop_weight[i]
        count = _add(sums, nodes, count, rows[i], term * term if squared else term, sweeps)
    count = _sweep(sums, nodes) if sweeps else count
    totals = np.empty(count, np.float32)
    for k in range(count):
        factor = right[unsigned(nodes[k])] if len(right) else np.float32(1)
        totals[k] = sums[unsigned(nodes[k])] * (factor * factor if squared else factor)
    clear(sums, nodes[:count])
    return nodes[:count], totals


@inner_kernel
def _add(
    sums: np.ndarray, nodes: np.ndarray, count: np.uint64, node: int, term: float, sweeps: bool
) -> np.uint64:
    if not sweeps:
        nodes[count] = node
        count += unsigned((sums[unsigned(node)] == 0) & (term > 0))
    sums[unsigned(node)] += term
    return count


@reduction_kernel
def row_dot(table: np.ndarray, row: np.uint64, vector: np.ndarray) -> np.float32:
    total = np.float32(0)
    for j in range(table.shape[1]):
        total += widen(table[row, j]) * vector[j]
    return total


@kernel
def row_dots(table: np.ndarray, rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """table[rows] @ vector, without the copy."""
    out = np.empty(len(rows), np.float32)
    for i in range(len(rows)):
        for j in range(0, table.shape[1], 16):
            prefetch(table, rows[min(i + 2, len(rows) - 1)] * table.shape[1] + j)
        out[i] = row_dot(table, unsigned(rows[i]), vector)
    return out


@kernel
def cumulative_shares(indptr: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The running sum, from 0, of each weight over its row's total. Light rows then keep their precision."""
    sums = np.zeros(len(weights) + 1)
    for v in range(len(indptr) - 1):
        total = weights[indptr[v] : indptr[v + 1]].astype(np.float64).sum()
        for e in range(indptr[v], indptr[v + 1]):
            sums[e + 1] = sums[e] + (weights[e] / total if total > 0 else 0.0)
    return sums


@kernel
def count_edges(indptr: np.ndarray, indices: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> int:
    """How many of these pairs are edges. The rows need not be sorted, and each is read once if the targets differ."""
    found = 0
    for i in range(len(targets)):
        for edge in range(indptr[targets[i]], indptr[targets[i] + 1]):
            if indices[unsigned(edge)] == sources[i]:
                found += 1
                break
    return found

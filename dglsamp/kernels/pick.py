"""Kernels that choose in-edges of a batch of rows.

Each returns `(offsets, positions)`: row i's edges are `positions[offsets[i]:offsets[i + 1]]`. A position indexes
the graph's `indices`, or is LOOP for the row's self-loop, which the graph does not store.
"""

import numpy as np

from dglsamp.kernels.jit import AHEAD, inner_kernel, kernel, unsigned
from dglsamp.kernels.random import uniform
from dglsamp.store.prefetch import prefetch

LOOP = -1
Picks = tuple[np.ndarray, np.ndarray]


@kernel
def row_extents(indptr: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's first position and its degree."""
    starts = np.empty(len(rows), np.int64)
    degrees = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        if i + AHEAD < len(rows):
            prefetch(indptr, rows[i + AHEAD])
        starts[i] = indptr[rows[i]]
        degrees[i] = indptr[rows[i] + 1] - starts[i]
    return starts, degrees


@kernel
def pick_uniform(
    starts: np.ndarray, degrees: np.ndarray, fanout: int, replace: bool, loops: bool, key: int
) -> Picks:
    """Up to `fanout` entries a row (all, if it is negative). With `loops` the self-loop is one more entry."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    widest = 0
    for i in range(len(starts)):
        entries = degrees[i] + loops
        count = entries if fanout < 0 else fanout if replace and entries > 0 else min(entries, fanout)
        offsets[i + 1] = offsets[i] + count
        if count < entries:
            widest = max(widest, entries)
    positions = np.empty(offsets[-1], np.int64)
    taken = np.zeros(widest, np.bool_)
    for i in range(len(starts)):
        start, entries, first, last = starts[i], degrees[i] + loops, offsets[i], offsets[i + 1]
        if replace and fanout >= 0:
            for e in range(first, last):
                positions[unsigned(e)] = start + int(uniform(key, e) * entries)
        elif last - first == entries:
            for e in range(first, last):
                positions[unsigned(e)] = start + e - first
        else:  # Floyd's algorithm
            for e in range(first, last):
                top = entries - (last - e)
                choice = int(uniform(key, e) * (top + 1))
                choice = top if taken[unsigned(choice)] else choice
                taken[unsigned(choice)] = True
                positions[unsigned(e)] = start + choice
            for e in range(first, last):
                taken[unsigned(positions[unsigned(e)] - start)] = False
        if loops:
            for e in range(first, last):
                if positions[unsigned(e)] == start + degrees[i]:
                    positions[unsigned(e)] = LOOP
    return offsets, positions


@kernel
def _accumulate(weights: np.ndarray, taken: np.ndarray, degree: int, sums: np.ndarray) -> float:
    total = 0.0
    for j in range(degree):
        total += 0.0 if taken[j] else weights[j]
        sums[j] = total
    return total


@kernel
def pick_weighted(
    starts: np.ndarray,
    degrees: np.ndarray,
    weights: np.ndarray,
    edge_ids: np.ndarray,
    fanout: int,
    replace: bool,
    key: int,
) -> Picks:
    """Successive draws in proportion to `weights`, which is indexed through `edge_ids` unless that is empty.

    An edge of weight 0 is never picked.
    """
    room = widest = 0
    for degree in degrees:
        room += degree if fanout < 0 else fanout if replace else min(degree, fanout)
        widest = max(widest, degree)
    offsets = np.zeros(len(starts) + 1, np.int64)
    positions = np.empty(room, np.int64)
    row, sums, taken = np.empty(widest), np.empty(widest), np.zeros(widest, np.bool_)
    count = counter = 0
    for i in range(len(starts)):
        start, degree, positive = starts[i], degrees[i], 0
        if i + 2 < len(starts):
            prefetch(weights, starts[i + 2])
        for j in range(degree):
            row[j] = weights[edge_ids[start + j] if len(edge_ids) else start + j]
            if not 0 <= row[j] < np.inf:
                raise ValueError("sampling weights must be finite and not negative")
            positive += row[j] > 0
        if fanout < 0 or positive == 0 or (positive <= fanout and not replace):
            for j in range(degree):
                if row[j] > 0:
                    positions[count] = start + j
                    count += 1
        else:
            total = left = _accumulate(row, taken, degree, sums)
            while count < offsets[i] + fanout:
                counter += 1
                target, low, size = uniform(key, counter) * total, 0, degree
                while size > 1:
                    half = size >> 1
                    low += half * (sums[unsigned(low + half - 1)] <= target)
                    size -= half
                if taken[low] or row[low] == 0:
                    continue
                positions[count] = start + low
                count += 1
                if not replace:
                    taken[low] = True
                    left -= row[low]
                    if left < total / 4:  # most draws would now be rejected
                        total = left = _accumulate(row, taken, degree, sums)
            for e in range(offsets[i], count):
                taken[positions[e] - start] = False
        offsets[i + 1] = count
    return offsets, positions[:count]


@kernel
def pick_from(
    starts: np.ndarray,
    degrees: np.ndarray,
    indices: np.ndarray,
    rows: np.ndarray,
    members: np.ndarray,
    loops: bool,
    marks: np.ndarray,
) -> Picks:
    """Every edge whose source is in `members`. `marks` holds a zero byte a node, and is left so."""
    for node in members:
        marks[node] = 1
    offsets = np.zeros(len(rows) + 1, np.int64)
    positions = np.empty(degrees.sum() + len(rows) + 1, np.int64)
    count = unsigned(0)
    for i in range(len(rows)):
        prefetch_row(indices, starts, degrees, i + 4)
        for position in range(starts[i], starts[i] + degrees[i]):
            positions[count] = position
            count += unsigned(marks[unsigned(indices[unsigned(position)])])
        if loops and marks[rows[i]]:
            positions[count] = LOOP
            count += unsigned(1)
        offsets[i + 1] = count
    for node in members:
        marks[node] = 0
    return offsets, positions[:count]


@inner_kernel
def prefetch_row(indices: np.ndarray, starts: np.ndarray, degrees: np.ndarray, i: int) -> None:
    if i < len(starts):
        for position in range(starts[i], starts[i] + min(degrees[i], 128) + 15, 16):
            prefetch(indices, position)


@kernel
def pick_except(
    offsets: np.ndarray, positions: np.ndarray, edge_ids: np.ndarray, excluded: np.ndarray
) -> Picks:
    """Drop the picks whose edge id is in the sorted array `excluded`."""
    suspect = np.zeros(1 << 16, np.bool_)  # spares most edges the binary search
    for edge in excluded:
        suspect[edge & 0xFFFF] = True
    kept_offsets, kept = np.zeros_like(offsets), np.empty_like(positions)
    count = 0
    for i in range(len(offsets) - 1):
        for e in range(offsets[i], offsets[i + 1]):
            edge = edge_ids[e]
            if edge != LOOP and suspect[edge & 0xFFFF]:
                at = np.searchsorted(excluded, edge)
                if at < len(excluded) and excluded[at] == edge:
                    continue
            kept[count] = positions[e]
            count += 1
        kept_offsets[i + 1] = count
    return kept_offsets, kept[:count]

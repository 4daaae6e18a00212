"""Kernels that choose in-edges of a batch of rows.

Each returns `(offsets, positions, sources)`: row i's edges are the entries from `offsets[i]` to `offsets[i + 1]`.
A position indexes the graph's `indices`, or is LOOP for the row's self-loop, which the graph does not store.
"""

import numpy as np

from dglsamp.kernels.cpu.jit import AHEAD, inner_kernel, kernel, select, unsigned
from dglsamp.kernels.cpu.random import below, uniform
from dglsamp.store.prefetch import prefetch

LOOP = -1
Edges = tuple[np.ndarray, np.ndarray, np.ndarray]
_LAG = 64  # picks between the prefetch of a source and its read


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
def uniform_offsets(degrees: np.ndarray, fanout: int, replace: bool, loops: bool) -> np.ndarray:
    """Up to `fanout` entries per row (all, if it is negative). With `loops` the self-loop is one more entry."""
    offsets = np.empty(len(degrees) + 1, np.int64)
    offsets[0] = total = 0
    for i in range(len(degrees)):
        entries = degrees[i] + loops
        total += entries if fanout < 0 else fanout if replace and entries > 0 else min(entries, fanout)
        offsets[i + 1] = total
    return offsets


@kernel
def pick_uniform(
    starts: np.ndarray,
    degrees: np.ndarray,
    indices: np.ndarray,
    rows: np.ndarray,
    replace: bool,
    loops: bool,
    key: int,
    edges: Edges,
    low: int,
    high: int,
) -> None:
    """Fill in rows `low` to `high` of `edges`, whose offsets are given. How rows are shared out changes nothing."""
    offsets, positions, sources = edges
    widest = 0
    for i in range(low, high):
        widest = max(widest, degrees[i] + 1)
    taken_by, read = np.full(widest, -1, np.int32), offsets[low]
    for i in range(low, high):
        start, entries, first, last = starts[i], degrees[i] + loops, offsets[i], offsets[i + 1]
        if replace:
            for e in range(first, last):
                _record(positions, e, indices, start + below(key, e, entries))
        elif last - first == entries:
            for e in range(first, last):
                _record(positions, e, indices, start + e - first)
        else:  # Floyd's algorithm
            for e in range(first, last):
                top = entries - (last - e)
                choice = below(key, e, top + 1)
                choice = select(taken_by[unsigned(choice)] == i, top, choice)
                taken_by[unsigned(choice)] = i
                _record(positions, e, indices, start + choice)
        if loops:
            for e in range(first, last):
                if positions[unsigned(e)] == start + degrees[i]:
                    positions[unsigned(e)], sources[unsigned(e)] = LOOP, rows[i]
        if last - read > 3 * _LAG:  # memory answers while the next rows are picked
            read = _read_sources(indices, positions, sources, read, last - _LAG)
    _read_sources(indices, positions, sources, read, offsets[high])


@inner_kernel
def _record(positions: np.ndarray, e: int, indices: np.ndarray, position: int) -> None:
    positions[unsigned(e)] = position
    prefetch(indices, position)


@inner_kernel
def _read_sources(
    indices: np.ndarray, positions: np.ndarray, sources: np.ndarray, first: int, last: int
) -> int:
    for e in range(unsigned(first), unsigned(last)):
        if positions[e] != LOOP:
            sources[e] = indices[unsigned(positions[e])]
    return last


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
    indices: np.ndarray,
    weights: np.ndarray,
    edge_ids: np.ndarray,
    fanout: int,
    replace: bool,
    key: int,
) -> Edges:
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
                _record(positions, count, indices, start + low)
                count += 1
                if not replace:
                    taken[low] = True
                    left -= row[low]
                    if left < total / 4:  # most draws would now be rejected
                        total = left = _accumulate(row, taken, degree, sums)
            for e in range(offsets[i], count):
                taken[positions[e] - start] = False
        offsets[i + 1] = count
    sources = np.empty(count, np.int64)
    _read_sources(indices, positions, sources, 0, count)
    return offsets, positions[:count], sources


@kernel
def pick_from(
    starts: np.ndarray,
    degrees: np.ndarray,
    indices: np.ndarray,
    rows: np.ndarray,
    members: np.ndarray,
    loops: bool,
    slots: np.ndarray,
) -> Edges:
    """Every edge whose source is in `members`, with its place in `members` instead of its id.

    `slots` holds an int32 zero per node, and is reset before returning.
    """
    for place, node in enumerate(members):
        slots[node] = place + 1
    offsets, room = np.zeros(len(rows) + 1, np.int64), degrees.sum() + len(rows) + 1
    positions, places = np.empty(room, np.int64), np.empty(room, np.int64)
    count = unsigned(0)
    for i in range(len(rows)):
        prefetch_row(indices, starts, degrees, i + 4)
        for position in range(starts[i], starts[i] + degrees[i]):
            slot = slots[unsigned(indices[unsigned(position)])]
            positions[count], places[count] = position, slot - 1  # overwritten next, unless it counts
            count += unsigned(slot != 0)
        positions[count], places[count] = LOOP, slots[rows[i]] - 1
        count += unsigned(loops and slots[rows[i]] != 0)
        offsets[i + 1] = count
    for node in members:
        slots[node] = 0
    return offsets, positions[:count], places[:count]


@inner_kernel
def prefetch_row(indices: np.ndarray, starts: np.ndarray, degrees: np.ndarray, i: int) -> None:
    if i < len(starts):
        for position in range(starts[i], starts[i] + min(degrees[i], 128) + 15, 16):
            prefetch(indices, position)


@kernel
def runs_of(ordered: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each of `wanted` begins in the sorted array `ordered`, and how often it is there."""
    suspect = np.zeros(1 << 16, np.bool_)  # spares most the binary search
    for value in ordered:
        suspect[value & 0xFFFF] = True
    firsts, counts = np.zeros(len(wanted), np.int64), np.zeros(len(wanted), np.int64)
    for i, value in enumerate(wanted):
        if suspect[value & 0xFFFF]:
            firsts[i] = end = np.searchsorted(ordered, value)
            while end < len(ordered) and ordered[end] == value:
                end += 1
            counts[i] = end - firsts[i]
    return firsts, counts


@kernel
def skip_excluded(
    excluded: np.ndarray, firsts: np.ndarray, counts: np.ndarray, indices: np.ndarray, edges: Edges
) -> None:
    """Move picks that were made as if the `excluded` positions were cut out of their rows to their true places."""
    offsets, positions, sources = edges
    closed_up = excluded - np.arange(len(excluded))
    for i in np.flatnonzero(counts):
        gaps = closed_up[firsts[i] : firsts[i] + counts[i]]
        for e in range(offsets[i], offsets[i + 1]):
            if positions[e] != LOOP:
                positions[e] += np.searchsorted(gaps, positions[e] - firsts[i], side="right")
                sources[e] = indices[positions[e]]


@kernel
def pick_remaining(
    starts: np.ndarray, degrees: np.ndarray, indices: np.ndarray, excluded: np.ndarray
) -> Edges:
    """Every edge whose position is not in the sorted array `excluded`."""
    offsets, count = np.zeros(len(starts) + 1, np.int64), 0
    positions, sources = np.empty(degrees.sum(), np.int64), np.empty(degrees.sum(), np.int64)
    for i in range(len(starts)):
        prefetch_row(indices, starts, degrees, i + 4)
        gap = np.searchsorted(excluded, starts[i])
        for position in range(starts[i], starts[i] + degrees[i]):
            if gap < len(excluded) and excluded[gap] == position:
                gap += 1
            else:
                positions[count], sources[count] = position, indices[position]
                count += 1
        offsets[i + 1] = count
    return offsets, positions[:count], sources[:count]


@kernel
def find_positions(
    indptr: np.ndarray, indices: np.ndarray, sources: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """The position of each edge source -> target, or -1. Rows must be sorted."""
    found = np.full(len(sources), -1, np.int64)
    for i in range(len(sources)):
        start, end = indptr[targets[i]], indptr[targets[i] + 1]
        at = start + np.searchsorted(indices[start:end], sources[i])
        if at < end and indices[at] == sources[i]:
            found[i] = at
    return found

"""Kernels for rows that are sorted by time, and for nodes that are each asked about at a time."""

import numpy as np

from dglsamp.kernels.cpu.jit import AHEAD, inner_kernel, kernel, unsigned
from dglsamp.kernels.cpu.pick import Edges, uniform_offsets
from dglsamp.store.prefetch import prefetch

_SEARCHES = 32  # that take their steps together


@kernel
def keep_earlier(times: np.ndarray, starts: np.ndarray, degrees: np.ndarray, cutoffs: np.ndarray) -> None:
    """In place, shorten each row to its edges whose time is strictly below the row's cutoff."""
    lows, sizes = np.empty(_SEARCHES, np.int64), np.empty(_SEARCHES, np.int64)
    for first in range(0, len(starts), _SEARCHES):
        count, left = min(_SEARCHES, len(starts) - first), 0
        for k in range(count):
            lows[k], sizes[k] = starts[first + k], degrees[first + k]
            prefetch(times, lows[k] + (sizes[k] >> 1))
            left |= sizes[k]
        while left:  # side by side, no binary search waits for memory alone
            left = 0
            for k in range(count):
                if sizes[k]:
                    half = sizes[k] >> 1
                    is_earlier = times[unsigned(lows[k] + half)] < cutoffs[first + k]
                    lows[k] += is_earlier * (half + 1)
                    sizes[k] = half + is_earlier * (sizes[k] - 2 * half - 1)
                    prefetch(times, lows[k] + (sizes[k] >> 1))
                    left |= sizes[k]
        for k in range(count):
            degrees[first + k] = lows[k] - starts[first + k]


@kernel
def latest_extents(
    times: np.ndarray, starts: np.ndarray, degrees: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The last `count` edges of each row; the whole row where all its edges have one time."""
    starts, degrees = starts.copy(), degrees.copy()
    for i in range(len(starts)):
        if degrees[i] > count and times[starts[i]] != times[starts[i] + degrees[i] - 1]:
            starts[i], degrees[i] = starts[i] + degrees[i] - count, count
    return starts, degrees


@kernel
def pick_spaced(starts: np.ndarray, degrees: np.ndarray, indices: np.ndarray, fanout: int) -> Edges:
    """Up to `fanout` evenly spaced edges per row. The choice depends on nothing but the row's length."""
    offsets = uniform_offsets(degrees, fanout, np.bool_(False), np.bool_(False))
    positions, sources = np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.int64)
    for i in range(len(starts)):
        count = offsets[i + 1] - offsets[i]
        for k in range(count):
            positions[offsets[i] + k] = starts[i] + (2 * k + 1) * degrees[i] // (2 * count)
    for e in range(len(positions)):
        sources[e] = indices[positions[e]]
    return offsets, positions, sources


@inner_kernel
def _first_slot(node: int, time: int, shift: int) -> np.uint64:
    mixed = unsigned(node) + unsigned(time) * unsigned(0xBF58476D1CE4E5B9)
    return ((mixed ^ (mixed >> unsigned(32))) * unsigned(0x9E3779B97F4A7C15)) >> unsigned(shift)


@inner_kernel
def _slot_for(
    table: np.ndarray, nodes: np.ndarray, times: np.ndarray, node: int, time: int, shift: int
) -> np.uint64:
    """The slot that has the pair's number, or the empty one that will."""
    slot = _first_slot(node, time, shift)
    while table[slot]:
        found = unsigned(table[slot] - 1)
        if nodes[found] == node and times[found] == time:
            break
        slot = (slot + unsigned(1)) & unsigned(len(table) - 1)
    return slot


@kernel
def renumber_pairs(
    first: np.ndarray, first_times: np.ndarray, sources: np.ndarray, source_times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`blocks.renumber` for (node, time) pairs. They are too many for a slot each, so it hashes them."""
    total, bits = len(first) + len(sources), 1
    while 1 << bits < 2 * total:
        bits += 1
    table, shift = np.zeros(1 << bits, np.int32), 64 - bits
    nodes, times = np.empty(total, np.int64), np.empty(total, np.int64)
    count = len(first)
    for i in range(count):
        nodes[i], times[i] = first[i], first_times[i]
        table[_slot_for(table, nodes, times, first[i], first_times[i], shift)] = i + 1
    for e in range(len(sources)):
        if e + AHEAD < len(sources):
            prefetch(table, np.int64(_first_slot(sources[e + AHEAD], source_times[e + AHEAD], shift)))
        node, time = sources[unsigned(e)], source_times[unsigned(e)]
        slot = _slot_for(table, nodes, times, node, time, shift)
        if not table[slot]:
            nodes[unsigned(count)], times[unsigned(count)] = node, time
            count += 1
            table[slot] = count
        sources[unsigned(e)] = table[slot] - 1
    return nodes[:count], times[:count]

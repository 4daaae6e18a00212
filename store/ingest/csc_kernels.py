"""The loops over single edges that `csc` needs for a large graph."""

from typing import Any

import numpy as np

from dglsamp.store.compiled import compiled
from dglsamp.store.prefetch import prefetch

_BATCH = 64


@compiled()
def count(rows: np.ndarray, columns: np.ndarray, both_ways: bool, shift: int, sizes: np.ndarray) -> Any:
    loops = dropped = 0
    for edge in range(len(rows)):
        row, column = rows[edge], columns[edge]
        if row < 0 or column < 0:
            dropped += 1
        elif row == column:
            loops += 1
        else:
            sizes[row >> shift] += 1
            if both_ways:
                sizes[column >> shift] += 1
    return loops, dropped


@compiled()
def scatter(
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    both_ways: bool,
    shift: int,
    column_bits: int,
    cursors: np.ndarray,
    keys: np.ndarray,
    key_weights: np.ndarray,
) -> None:
    mask = (1 << shift) - 1
    for edge in range(len(rows)):
        row, column = rows[edge], columns[edge]
        if row < 0 or column < 0 or row == column:
            continue
        for _ in range(1 + both_ways):
            place = cursors[row >> shift]
            cursors[row >> shift] = place + 1
            keys[place] = ((row & mask) << column_bits) | column
            if len(weights):
                key_weights[place] = weights[edge]
            row, column = column, row


@compiled()
def merge(
    keys: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
    shift: int,
    column_bits: int,
    degrees: np.ndarray,
    indices: np.ndarray,
) -> int:
    """Unpack sorted buckets into `indices`, which may share `keys`' memory. Repeats keep the top weight."""
    mask = (1 << column_bits) - 1
    size = 0
    for bucket in range(len(starts) - 1):
        last = np.int64(-1)
        for place in range(starts[bucket], starts[bucket + 1]):
            key = np.int64(keys[place])
            if key != last:
                degrees[(bucket << shift) + (key >> column_bits)] += 1
                indices[size] = key & mask
                if len(weights):
                    weights[size] = weights[place]
                size += 1
                last = key
            elif len(weights):
                weights[size - 1] = max(weights[size - 1], weights[place])
    return size


@compiled()
def transpose(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    order: np.ndarray,
    new: np.ndarray,
    bounds: np.ndarray,
    cursors: np.ndarray,
    new_indices: np.ndarray,
    new_weights: np.ndarray,
) -> int:
    """Visit the sources in their new order, which leaves every new row sorted. Returns the edges cut."""
    cut, targets, places = 0, np.empty(_BATCH, new.dtype), np.empty(_BATCH, np.int64)
    for part in range(len(bounds) - 1):
        low, high = bounds[part], bounds[part + 1]
        for source in range(low, high):
            prefetch(indptr, order[min(source + 4, len(order) - 1)])
            prefetch(indices, indptr[order[min(source + 2, len(order) - 1)]])
            stop = indptr[order[source] + 1]
            # Each step misses the cache. Taking it for many edges at once lets the misses overlap.
            for start in range(indptr[order[source]], stop, _BATCH):
                count = min(stop - start, _BATCH)
                for k in range(count):
                    prefetch(new, indices[start + k])
                for k in range(count):
                    targets[k] = target = new[indices[start + k]]
                    prefetch(cursors, target)
                for k in range(count):
                    places[k] = place = cursors[targets[k]]
                    prefetch(new_indices, place)
                for k in range(count):
                    cursors[targets[k]] = places[k] + 1
                    new_indices[places[k]] = source
                    if len(weights):
                        new_weights[places[k]] = weights[start + k]
                    cut += (targets[k] < low) | (targets[k] >= high)
    return cut


@compiled()
def hand_down(
    indptr: np.ndarray, indices: np.ndarray, latest_first: np.ndarray, times: np.ndarray, none: int
) -> None:
    """Give each node's time to all that it reaches through nodes whose time is `none`. The first to arrive stays."""
    stack = np.empty(len(times), np.int64)
    for root in latest_first:
        stack[0], size = root, 1
        while size:
            size -= 1
            node = stack[size]
            for heir in indices[indptr[node] : indptr[node + 1]]:
                if times[heir] == none:
                    times[heir], stack[size] = times[root], heir
                    size += 1

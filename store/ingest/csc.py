"""From an edge list to sorted, repeat-free compressed rows, with no sort of the whole.

A counting scatter deals the edges into buckets of neighbouring rows. Each bucket fits the cache, where
NumPy's vectorised sort orders its keys, (row within the bucket, column). Writes run forward through each
bucket, so the arrays may be mapped files.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dglsamp.store.compiled import compiled
from dglsamp.store.format.manifest import index_dtype
from dglsamp.store.graph import Edges, check_weights, positions
from dglsamp.store.prefetch import prefetch
from dglsamp.store.workspace import Workspace, in_threads

_NO_WEIGHTS = np.empty(0, np.float32)
_MOST_BUCKET_BITS = 12
_BATCH = 64


@dataclass(frozen=True)
class Adjacency:
    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray | None


@compiled()
def _count(rows: np.ndarray, columns: np.ndarray, both_ways: bool, shift: int, sizes: np.ndarray) -> Any:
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
def _scatter(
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
def _merge(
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
def _in_degrees(indices: np.ndarray, degrees: np.ndarray) -> None:
    for node in indices:
        degrees[node] += 1


@compiled()
def _transpose(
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


def _kernel_input(values: np.ndarray, dtype: Any) -> np.ndarray:
    """Always contiguous and read-only, so that one compiled kernel serves every source."""
    view = np.require(np.asarray(values), dtype, ["C", "A"]).view()
    view.flags.writeable = False
    return view


def _chunks(edges: Edges, dtype: np.dtype) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    for src, dst, weights in edges:
        with np.errstate(over="ignore"):
            weights = _kernel_input(_NO_WEIGHTS if weights is None else weights, np.float32)
        yield _kernel_input(src, dtype), _kernel_input(dst, dtype), weights


def out_edges(
    edges: Edges, num_nodes: int, both_ways: bool, work: Workspace
) -> tuple[Adjacency, dict[str, int]]:
    """Row u lists the targets of u. Also returns how many edges were read, dropped and merged."""
    dtype = index_dtype(num_nodes)
    column_bits = max(1, (num_nodes - 1).bit_length())
    key_bits = 32 if column_bits <= 23 else 64
    shift = min(max(column_bits - _MOST_BUCKET_BITS, 2), min(key_bits, 63) - column_bits)
    starts = np.zeros((num_nodes >> shift) + 2, np.int64)
    read = loops = dropped = 0
    for src, dst, chunk_weights in _chunks(edges, dtype):
        check_weights(chunk_weights, read, edges.where)
        chunk_loops, chunk_dropped = _count(src, dst, both_ways, shift, starts[1:])
        read, loops, dropped = read + len(src), loops + chunk_loops, dropped + chunk_dropped
    np.cumsum(starts, out=starts)

    keys = work.empty((int(starts[-1]),), f"u{key_bits // 8}")
    weights = work.empty(keys.shape, np.float32) if edges.weighted else _NO_WEIGHTS
    cursors = starts.copy()
    for chunk in _chunks(edges, dtype):
        _scatter(*chunk, both_ways, shift, column_bits, cursors, keys, weights)

    def sort(buckets: np.ndarray) -> None:
        for bucket in buckets:
            span = slice(starts[bucket], starts[bucket + 1])
            if edges.weighted:
                weights[span] = weights[span][keys[span].argsort()]
            keys[span].sort()

    list(in_threads(sort, np.array_split(np.flatnonzero(np.diff(starts) > 1), 16)))
    indptr, indices = np.zeros(num_nodes + 1, np.int64), keys.view(dtype)
    size = _merge(keys, weights, starts, shift, column_bits, indptr[1:], indices)
    counts = {
        "edge_rows_read": read,
        "edge_rows_dropped": dropped,
        "self_loops_dropped": loops,
        "repeats_merged": (len(keys) - size) // (1 + both_ways),
        "edge_rows_kept": size // (1 + both_ways),
    }
    adjacency = Adjacency(
        indptr.cumsum(out=indptr), indices[:size], weights[:size] if edges.weighted else None
    )
    return adjacency, counts


def in_edges(
    out: Adjacency, symmetric: bool, order: np.ndarray, bounds: np.ndarray, work: Workspace
) -> tuple[Adjacency, int]:
    """Row v lists the sources of v, with node `order[v]` now called v. Also returns the edges cut."""
    if symmetric:
        degrees = np.diff(out.indptr)
    else:
        degrees = np.zeros(len(order), np.int64)
        _in_degrees(out.indices, degrees)
    indptr = np.zeros(len(order) + 1, np.int64)
    np.cumsum(degrees[order], out=indptr[1:])
    indices = work.empty(out.indices.shape, out.indices.dtype)
    old_weights = _NO_WEIGHTS if out.weights is None else out.weights
    weights = work.empty(old_weights.shape, np.float32)
    new = positions(order, len(order), indices.dtype)
    cut = _transpose(
        out.indptr, out.indices, old_weights, order, new, bounds, indptr.copy(), indices, weights
    )
    return Adjacency(indptr, indices, None if out.weights is None else weights), cut

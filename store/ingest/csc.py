"""From an edge list to sorted, repeat-free compressed rows.

A few edges are simply sorted. Many are dealt by a counting scatter into buckets of neighbouring rows. Each bucket
fits the cache, where NumPy's vectorised sort orders its keys, (row within the bucket, column). Writes run forward
through each bucket, so the arrays may be mapped files.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from threading import Thread
from typing import Any

import numpy as np

from dglsamp.store.format.manifest import index_dtype
from dglsamp.store.graph import Edges, check_weights, positions
from dglsamp.store.workspace import Workspace, in_threads

_NO_WEIGHTS = np.empty(0, np.float32)
_MOST_BUCKET_BITS = 12
FEW_EDGES = 1 << 18  # NumPy sorts so many before Numba has loaded


@dataclass(frozen=True)
class Adjacency:
    indptr: np.ndarray
    indices: np.ndarray
    weights: np.ndarray | None
    times: np.ndarray | None = None
    numbers: np.ndarray | None = None  # each edge's place in the list that it came from
    splits: np.ndarray | None = None


Linked = tuple[Adjacency, int, int, int]  # and the numbers of edges read, of loops, and of edges dropped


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


def _are_few(count: int, work: Workspace) -> bool:
    return count <= min(FEW_EDGES, work.memory // 256)


def load_kernels_meanwhile(count: int, work: Workspace) -> None:
    """Let Numba set itself up beside the rest of the reading, if `count` edges will need it."""
    if not _are_few(count, work):
        import scipy.linalg  # noqa: F401  Numba would, and two threads must not import SciPy at once.

        from dglsamp.store.ingest import csc_kernels

        nothing = _kernel_input(np.empty(0), np.int32)
        Thread(target=csc_kernels.count, args=(nothing, nothing, True, 0, np.zeros(1, np.int64))).start()


def _sorted(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray | None, num_nodes: int) -> Adjacency:
    """Repeats keep the top weight."""
    keys = rows.astype(np.int64) * num_nodes + columns
    order = None if weights is None else np.argsort(keys)
    keys = np.sort(keys) if order is None else keys[order]
    firsts = np.flatnonzero(keys != np.append(-1, keys[:-1]))
    rows, columns = np.divmod(keys[firsts], num_nodes)
    indptr = np.append(0, np.bincount(rows, minlength=num_nodes).cumsum())
    weights = None if weights is None else np.maximum.reduceat(weights[order], firsts)
    return Adjacency(indptr, columns.astype(index_dtype(num_nodes)), weights)


def _link_few(edges: Edges, num_nodes: int, both_ways: bool, work: Workspace) -> Linked:
    nothing = (np.empty(0, np.int64), np.empty(0, np.int64), _NO_WEIGHTS)
    src, dst, weights = map(np.concatenate, zip(nothing, *_chunks(edges, np.dtype(np.int64))))
    if edges.weighted:
        check_weights(weights, 0, edges.where)
    is_dropped = (src < 0) | (dst < 0)
    is_loop = (src == dst) & ~is_dropped
    kept = np.flatnonzero(~is_dropped & ~is_loop)
    rows, columns = (np.concatenate([u[kept], v[kept]][: 1 + both_ways]) for u, v in ((src, dst), (dst, src)))
    kept_weights = np.tile(weights[kept], 1 + both_ways) if edges.weighted else None
    adjacency = _sorted(rows, columns, kept_weights, num_nodes)
    return adjacency, len(src), int(is_loop.sum()), int(is_dropped.sum())


def _link_many(edges: Edges, num_nodes: int, both_ways: bool, work: Workspace) -> Linked:
    from dglsamp.store.ingest import csc_kernels

    dtype = index_dtype(num_nodes)
    column_bits = max(1, (num_nodes - 1).bit_length())
    key_bits = 32 if column_bits <= 23 else 64
    shift = min(max(column_bits - _MOST_BUCKET_BITS, 2), min(key_bits, 63) - column_bits)
    starts = np.zeros((num_nodes >> shift) + 2, np.int64)
    read = loops = dropped = 0
    for src, dst, chunk_weights in _chunks(edges, dtype):
        check_weights(chunk_weights, read, edges.where)
        chunk_loops, chunk_dropped = csc_kernels.count(src, dst, both_ways, shift, starts[1:])
        read, loops, dropped = read + len(src), loops + chunk_loops, dropped + chunk_dropped
    np.cumsum(starts, out=starts)

    keys = work.empty((int(starts[-1]),), f"u{key_bits // 8}")
    weights = work.empty(keys.shape, np.float32) if edges.weighted else _NO_WEIGHTS
    cursors = starts.copy()
    for chunk in _chunks(edges, dtype):
        csc_kernels.scatter(*chunk, both_ways, shift, column_bits, cursors, keys, weights)

    def sort(buckets: np.ndarray) -> None:
        for bucket in buckets:
            span = slice(starts[bucket], starts[bucket + 1])
            if edges.weighted:
                weights[span] = weights[span][keys[span].argsort()]
            keys[span].sort()

    list(in_threads(sort, np.array_split(np.flatnonzero(np.diff(starts) > 1), 16)))
    indptr, indices = np.zeros(num_nodes + 1, np.int64), keys.view(dtype)
    size = csc_kernels.merge(keys, weights, starts, shift, column_bits, indptr[1:], indices)
    merged = weights[:size] if edges.weighted else None
    return Adjacency(indptr.cumsum(out=indptr), indices[:size], merged), read, loops, dropped


def out_edges(
    edges: Edges, num_nodes: int, both_ways: bool, work: Workspace
) -> tuple[Adjacency, dict[str, int]]:
    """Row u lists the targets of u. Also returns how many edges were read, dropped and merged."""
    are_few = all(_are_few(count, work) for count in accumulate(len(src) for src, _, _ in edges.read()))
    link = _link_few if are_few else _link_many
    adjacency, read, loops, dropped = link(edges, num_nodes, both_ways, work)
    return adjacency, edge_counts(read, loops, dropped, kept=len(adjacency.indices) // (1 + both_ways))


def edge_counts(read: int, loops: int, dropped: int, kept: int) -> dict[str, int]:
    return {
        "edge_rows_read": read,
        "edge_rows_dropped": dropped,
        "self_loops_dropped": loops,
        "repeats_merged": read - dropped - loops - kept,
        "edge_rows_kept": kept,
    }


def in_edges(out: Adjacency, order: np.ndarray, bounds: np.ndarray, work: Workspace) -> tuple[Adjacency, int]:
    """A symmetric graph with node `order[v]` now called v, and the number of edges cut."""
    new = positions(order, len(order), out.indices.dtype)
    if _are_few(len(out.indices) // 2, work):
        sources, targets = new.repeat(np.diff(out.indptr)), new[out.indices]
        parts = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
        return _sorted(targets, sources, out.weights, len(order)), int(
            (parts[sources] != parts[targets]).sum()
        )
    from dglsamp.store.ingest import csc_kernels

    indptr = np.zeros(len(order) + 1, np.int64)
    np.cumsum(np.diff(out.indptr)[order], out=indptr[1:])
    indices = work.empty(out.indices.shape, out.indices.dtype)
    old_weights = _NO_WEIGHTS if out.weights is None else out.weights
    weights = work.empty(old_weights.shape, np.float32)
    cut = csc_kernels.transpose(
        out.indptr, out.indices, old_weights, order, new, bounds, indptr.copy(), indices, weights
    )
    return Adjacency(indptr, indices, None if out.weights is None else weights), cut

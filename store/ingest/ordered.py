"""From an edge list to compressed rows whose edges keep their identity: those with times, features or splits.

Edges are dealt into buckets of neighbouring rows, and each bucket is sorted in memory. Writes run forward through
each bucket, so the arrays may be mapped files.
"""

from collections.abc import Iterator

import numpy as np

from dglsamp.store.arrays import row_spans
from dglsamp.store.graph import CHUNK_EDGES, EdgeType, check_weights
from dglsamp.store.ingest.csc import Adjacency, edge_counts
from dglsamp.store.workspace import Workspace, in_threads

Fields = dict[str, np.ndarray]


def _kept_edges(
    one: EdgeType, source_times: np.ndarray | None, tally: np.ndarray | None = None
) -> Iterator[Fields]:
    """`tally` gains the numbers of edges read, of loops, and of edges dropped."""
    first = 0
    for src, dst, weights in one.edges:
        is_dropped = (src < 0) | (dst < 0)
        is_loop = (src == dst) & ~is_dropped & (one.source == one.target)
        kept = np.flatnonzero(~is_dropped & ~is_loop)
        if tally is not None:
            tally += np.array([len(src), is_loop.sum(), is_dropped.sum()])
            if weights is not None:
                check_weights(weights, first, one.edges.where)
        for sources, targets in ((src, dst), (dst, src))[: 1 + one.both_ways]:
            fields = {"target": targets[kept], "source": sources[kept]}
            if source_times is not None:
                fields["time"] = source_times[fields["source"]]
            if source_times is not None and one.times is not None:
                np.maximum(fields["time"], one.times[first + kept], out=fields["time"])
            if one.ties is not None:
                fields["tie"] = one.ties[first + kept]
            if weights is not None:
                fields["weight"] = weights[kept]
            if one.splits is not None:
                fields["split"] = one.splits[first + kept]
            if one.rows is not None:
                fields["number"] = first + kept
            yield fields
        first += len(src)


def _hold_out_repeats(own: Fields, order: np.ndarray, target_times: np.ndarray | None) -> int:
    """Give all edges of one link their most held-out split, and count those that had another.

    Without `target_times` a link is a pair, whose edges are adjacent in `order`. With them, it is a pair at a time.
    """
    link = [own["target"], own["source"]]
    if target_times is not None:
        link.append(np.maximum(own["time"], target_times[own["target"]]))  # the same for its reverse
        order = np.lexsort(link)
    starts = np.flatnonzero(np.append(True, np.any([np.diff(key[order]) != 0 for key in link], 0)))
    given = own["split"][order]
    own["split"][order] = held = np.maximum.reduceat(given, starts).repeat(np.diff(starts, append=len(order)))
    return int(np.count_nonzero(held != given))


def in_edges(
    one: EdgeType, targets: int, times: tuple[np.ndarray, np.ndarray] | None, dtype: np.dtype, work: Workspace
) -> tuple[Adjacency, dict[str, int]]:
    """Row v lists the sources of v by time, then by source, then by content. Also returns the summary's counts.

    Repeats stay if the edges have times of their own, or differ in their ties. Others keep the top weight.
    In a store with times, `times` has those of the source type's nodes and of the target type's.
    """
    source_times, target_times = times or (None, None)
    indptr, tally = np.zeros(targets + 1, np.int64), np.zeros(3, np.int64)
    for fields in _kept_edges(one, None, tally):
        np.add.at(indptr, fields["target"] + 1, 1)
    np.cumsum(indptr, out=indptr)
    buckets = list(row_spans(indptr, min(CHUNK_EDGES, work.block_bytes // 8)))
    first_rows = np.array([rows.start for rows in buckets], np.int64)

    types = dict(
        target=dtype.name, time="i8", source=dtype.name, tie="i8", weight="f4", number="i8", split="u1"
    )
    absent = dict(time=source_times is None, tie=one.ties is None, weight=not one.edges.weighted)
    absent |= dict(number=one.rows is None, split=one.splits is None)
    columns = {
        key: work.empty((int(indptr[-1]),), kind) for key, kind in types.items() if not absent.get(key)
    }
    cursors = indptr[first_rows]
    for fields in _kept_edges(one, source_times):
        bucket = np.searchsorted(first_rows, fields["target"], "right") - 1
        order = np.argsort(bucket.astype(np.min_scalar_type(len(buckets))), kind="stable")
        sizes = np.bincount(bucket, minlength=len(buckets))
        places = np.arange(len(order)) + (cursors - sizes.cumsum() + sizes).repeat(sizes)
        for key, column in columns.items():
            column[places] = fields[key][order]
        cursors += sizes

    keys = ["target", "time", "source", *(("tie", "weight") if one.times is None else ("weight", "tie"))]

    def sort(rows: slice) -> tuple[Fields, int]:
        own = {key: column[indptr[rows.start] : indptr[rows.stop]] for key, column in columns.items()}
        order = np.lexsort([own[key] for key in reversed(keys) if key in own])
        changed = 0
        if one.splits is not None and len(order):
            changed = _hold_out_repeats(own, order, None if one.times is None else target_times)
        if one.times is None and len(order):
            differs = [np.diff(own[key][order]) != 0 for key in ("target", "source", "tie") if key in own]
            order = order[np.append(np.any(differs, 0), True)]
        return {key: column[order] for key, column in own.items()}, changed

    merged, size, overruled = np.zeros(targets + 1, np.int64), 0, 0
    for fields, changed in (in_threads if buckets[1:] else map)(sort, buckets):
        # Each result lands at or before its own bucket.
        np.add.at(merged, fields["target"] + 1, 1)
        for key, column in columns.items():
            column[size : size + len(fields[key])] = fields[key]
        size, overruled = size + len(fields["target"]), overruled + changed
    result = {key: column[:size] for key, column in columns.items()}
    adjacency = Adjacency(
        merged.cumsum(), result["source"], *map(result.get, ("weight", "time", "number", "split"))
    )
    read, loops, dropped = tally.tolist()
    counts = edge_counts(read, loops, dropped, kept=size // (1 + one.both_ways))
    if one.splits is not None:
        counts["splits_overruled"] = overruled // (1 + one.both_ways)
    return adjacency, counts

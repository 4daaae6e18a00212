"""From an edge list to compressed rows whose edges keep their identity: those with times or features.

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
            if one.rows is not None:
                fields["number"] = first + kept
            yield fields
        first += len(src)


def in_edges(
    one: EdgeType, targets: int, source_times: np.ndarray | None, dtype: np.dtype, work: Workspace
) -> tuple[Adjacency, dict[str, int]]:
    """Row v lists the sources of v by time, then by source, then by content. Also returns the summary's counts.

    Repeats stay if the edges have times of their own, or differ in their ties. Others keep the top weight.
    """
    indptr, tally = np.zeros(targets + 1, np.int64), np.zeros(3, np.int64)
    for fields in _kept_edges(one, None, tally):
        np.add.at(indptr, fields["target"] + 1, 1)
    np.cumsum(indptr, out=indptr)
    buckets = list(row_spans(indptr, min(CHUNK_EDGES, work.block_bytes // 8)))
    first_rows = np.array([rows.start for rows in buckets], np.int64)

    types = dict(target=dtype.name, time="i8", source=dtype.name, tie="i8", weight="f4", number="i8")
    absent = dict(time=source_times is None, tie=one.ties is None, weight=not one.edges.weighted)
    absent["number"] = one.rows is None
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

    def sort(rows: slice) -> Fields:
        own = {key: column[indptr[rows.start] : indptr[rows.stop]] for key, column in columns.items()}
        order = np.lexsort([own[key] for key in reversed(keys) if key in own])
        if one.times is None and len(order):
            differs = [np.diff(own[key][order]) != 0 for key in ("target", "source", "tie") if key in own]
            order = order[np.append(np.any(differs, 0), True)]
        return {key: column[order] for key, column in own.items()}

    merged, size = np.zeros(targets + 1, np.int64), 0
    for fields in in_threads(sort, buckets):  # each result lands at or before its own bucket
        np.add.at(merged, fields["target"] + 1, 1)
        for key, column in columns.items():
            column[size : size + len(fields[key])] = fields[key]
        size += len(fields["target"])
    result = {key: column[:size] for key, column in columns.items()}
    adjacency = Adjacency(
        merged.cumsum(), result["source"], result.get("weight"), result.get("time"), result.get("number")
    )
    read, loops, dropped = tally.tolist()
    return adjacency, edge_counts(read, loops, dropped, kept=size // (1 + one.both_ways))

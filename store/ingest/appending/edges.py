"""Merges new edges into a store's CSC. Old edges keep their order, so only the new ones are searched for and sorted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from dglsamp.store.arrays import spans
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format.features import mixed
from dglsamp.store.format.segments import Segments, entries
from dglsamp.store.graph import CHUNK_EDGES, Nodes, positions
from dglsamp.store.ingest.additions import NewEdges
from dglsamp.store.ingest.appending import rows
from dglsamp.store.ingest.relations import RowOrder
from dglsamp.store.reader import Store
from dglsamp.store.types import Relation
from dglsamp.store.workspace import Workspace, each, in_threads

type Key = tuple[
    Callable[[np.ndarray], np.ndarray], np.ndarray
]  # of old edges by their places, and of the new
type Fields = dict[str, np.ndarray]

_SEARCHES_AT_ONCE = 1 << 15  # their edges then stay in the cache
_NONE = np.empty(0, np.int64)


@dataclass
class Merged:
    """What becomes of one relation's new edges."""

    cut: int  # of all its edges
    rows: Nodes | None = None  # the features of its old edges and then of the new
    numbers: np.ndarray | None = None  # for each edge in the new store, its row among those
    split: dict[str, int] | None = None
    inserted: Fields = field(default_factory=dict)  # under the names of the files, and `segment` and `place`
    raised: dict[str, tuple[np.ndarray, np.ndarray]] = field(
        default_factory=dict
    )  # places, and their new values
    is_kept: np.ndarray = field(default_factory=lambda: np.empty(0, bool))  # for each new edge
    copies: int = 0  # of old edges, and kept since they have times


def _bisect(low: np.ndarray, high: np.ndarray, keys: list[Key], is_right: bool) -> np.ndarray:
    """`searchsorted` for each new edge within its own range of places, by several keys."""
    low, searching = low.copy(), np.flatnonzero(low < high)

    def search(pending: np.ndarray) -> None:
        start, size, wanted = low[pending], high[pending] - low[pending], [new[pending] for _, new in keys]
        while len(pending):
            half, is_after = size >> 1, np.bool_(is_right)
            for (of_old, _), new in zip(reversed(keys), reversed(wanted)):
                old = of_old(start + half)
                is_after = (old < new) | (is_after & (old == new))
            start, size = start + is_after * (half + 1), (size - is_after) >> 1
            if not size.all():
                low[pending], left = start, np.flatnonzero(size)
                pending, start, size, *wanted = (own.take(left) for own in (pending, start, size, *wanted))

    each(search, (searching[span] for span in spans(len(searching), _SEARCHES_AT_ONCE)))
    return low


def _pairs(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each range's number, once for each place in it, and those places."""
    pieces = [(_NONE, _NONE), *entries(low, high - low, CHUNK_EDGES)]
    return np.concatenate([one for one, _ in pieces]), np.concatenate([one for _, one in pieces])


def _distinct_places(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `_pairs`, where ranges are the same or apart, and with only the first of those that are the same."""
    filled = np.flatnonzero(low < high)
    firsts = filled[np.unique(low[filled], return_index=True)[1]]
    owners, places = _pairs(low[firsts], high[firsts])
    return firsts[owners], places


class EdgeMerger:
    """`orders` place each type's `nodes`, which are its old ones and then its new. `by_id` is their order by id."""

    def __init__(
        self,
        store: Store,
        nodes: list[Nodes],
        orders: list[RowOrder],
        by_id: list[np.ndarray],
        work: Workspace,
    ) -> None:
        self.store, self.nodes, self.orders, self.work = store, nodes, orders, work
        self.segments = Segments([len(one.order) for one in orders], store.segments.targets)
        self.dtype = fmt.index_dtype(sum(self.segments.counts))
        self._rows = [positions(one.order, len(one.order), self.dtype) for one in orders]
        # With times, sources are sorted by id and not by row.
        self._ranks = [positions(one, len(one)) for one in by_id] if store.time_scale else self._rows
        self._starts = work.empty(
            (self.segments.total + 1,), np.int64
        )  # of the new segments, among old edges
        for one in store.relations:
            lengths = store.segments.extents(store.segment_offsets, one.index)[1]
            self._starts[1 + self._segments_of(one, np.arange(len(lengths)))] = lengths
        np.cumsum(self._starts, out=self._starts)
        self.merged: list[Merged] = []

    def _segments_of(self, one: Relation, targets: np.ndarray) -> np.ndarray:
        own = self.segments.of(one.index)
        return own.start + own.step * self._rows[one.target][targets].astype(np.int64)

    def _keys(self, one: Relation, new: NewEdges) -> list[Key]:
        store, ranks, first = self.store, self._ranks[one.source], self.store.node_types[one.source].first
        keys: list[Key] = [
            (lambda places: ranks.take(store.indices.take(places) - first), ranks[new.sources])
        ]
        if store.times is not None and new.times is not None:
            keys.insert(0, (store.times.__getitem__, new.times))
        if one.timed and store.weights is not None and new.weights is not None:
            keys.append((store.weights.__getitem__, new.weights))
        return keys

    def _numbers(self, one: Relation, segments: np.ndarray, places: np.ndarray) -> np.ndarray:
        """How many of the relation's old edges come before these places, which lie in these new segments."""
        own = self.segments.of(one.index)
        starts, lengths = self.segments.extents(self._starts, one.index)
        return places + (lengths.cumsum() - lengths - starts)[(segments - own.start) // own.step]

    def _twins(
        self,
        one: Relation,
        result: Merged,
        segments: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        columns: list[str],
    ) -> np.ndarray:
        """For each new edge, the place of an old one in its range with the same content, or -1."""
        twins = np.where(low < high, low, -1)
        if result.rows is None or not len(asking := np.flatnonzero(low < high)):
            return twins
        owners, places = _distinct_places(low, high)
        chosen = np.append(self._numbers(one, segments[owners], places), one.num_edges + asking)
        words = mixed(
            np.append(low[owners], low[asking]), *rows.content_words(result.rows, chosen, columns, self.work)
        )
        order = np.argsort(words[: len(places)])
        nearest = order[np.searchsorted(words[order], words[len(places) :]).clip(max=len(order) - 1)]
        twins[asking] = np.where(words[nearest] == words[len(places) :], places[nearest], -1)
        return twins

    def _hold_out(self, one: Relation, new: NewEdges, segments: np.ndarray, result: Merged) -> np.ndarray:
        """The new edges' splits. All edges of a link get the most held-out one, old edges too."""
        store, (low, high) = self.store, (self._starts[segments], self._starts[segments + 1])
        keys, target_times = self._keys(one, new)[: 1 + bool(store.time_scale)], self.nodes[one.target].times
        start, stop = _bisect(low, high, keys, False), _bisect(low, high, keys, True)
        if one.timed and target_times is not None and new.times is not None:
            # A link is a pair at a time, and all that precedes its target counts as at the target's time.
            is_early, until = (
                new.times <= target_times[new.targets],
                [(keys[0][0], target_times[new.targets])],
            )
            start, stop = (
                np.where(is_early, low, start),
                np.where(is_early, _bisect(low, high, until, True), stop),
            )
        edges, places = _pairs(start, stop)
        is_link = store.indices[places] - store.node_types[one.source].first == new.sources[edges]
        edges, places = edges[is_link], places[is_link]
        old = np.zeros(len(places), np.uint8) if store.edge_splits is None else store.edge_splits[places]
        codes = np.zeros(len(segments), np.uint8) if new.splits is None else new.splits.copy()
        np.maximum.at(codes, edges, old)
        places, firsts = np.unique(places, return_index=True)
        before, after = old[firsts], codes[edges[firsts]]
        result.raised[fmt.EDGE_SPLITS] = places[after > before], after[after > before]
        changes = [(1, after), (-1, before), (1, codes[result.is_kept])]
        result.split = {
            name: (one.split_sizes or {}).get(name, 0)
            + sum(sign * int((own == code).sum()) for sign, own in changes)
            for name, code in fmt.SPLIT_CODES.items()
        }
        return codes

    def _grow_rows(self, one: Relation, new: NewEdges) -> Nodes | None:
        if not (one.encoding or one.column_names):
            return None
        counted = pa.array(np.arange(one.num_edges + len(new.sources)))
        old = rows.stored_rows(one, counted[: one.num_edges])
        if not len(new.sources):
            return old
        return rows.grown(
            one, old, Nodes(counted[one.num_edges :], new.features, columns=new.columns), counted, self.work
        )

    def add(self, one: Relation, new: NewEdges, used: set[str]) -> Merged:
        """Relations come in their order. `used` names the columns that features are made from."""
        cut = self.store.manifest["edge_types"][one.index]["cut"]
        self.merged.append(result := Merged(cut, self._grow_rows(one, new), split=one.split_sizes))
        segments, keys = self._segments_of(one, new.targets), self._keys(one, new)
        low = _bisect(self._starts[segments], stop := self._starts[segments + 1], keys, False)
        is_equal = low < stop
        for of_old, of_new in keys:  # few have an equal, so only those are searched for again
            is_equal[is_equal] = of_old(low[is_equal]) == of_new[is_equal]
        high = _bisect(low, np.where(is_equal, stop, low), keys, True)
        columns = [
            name
            for name in (result.rows.columns if result.rows else ())
            if name in used or self.store.time_scale
        ]
        twins = self._twins(one, result, segments, low, high, columns)
        result.is_kept, result.copies = (twins < 0) | one.timed, int((twins >= 0).sum()) * one.timed
        if self.store.weights is not None and new.weights is not None:
            repeats = np.flatnonzero(~result.is_kept)
            repeats = repeats[new.weights[repeats] > self.store.weights[twins[repeats]]]
            repeats = repeats[np.argsort(new.weights[repeats])]
            result.raised[fmt.WEIGHTS] = twins[repeats], new.weights[repeats]
        has_splits = one.split_sizes is not None or new.splits is not None
        codes = self._hold_out(one, new, segments, result) if has_splits else None

        kept, sources = np.flatnonzero(result.is_kept), self._rows[one.source][new.sources]
        if keys[1:]:
            kept = kept[np.lexsort([*(of_new[kept] for _, of_new in reversed(keys)), segments[kept]])]
        else:
            kept = kept[
                np.argsort(segments[kept] * len(self._rows[one.source]) + sources[kept], kind="stable")
            ]
        values = {"segment": segments, "place": high, fmt.INDICES: sources + self.orders[one.source].first}
        values |= {fmt.WEIGHTS: np.ones(len(sources), np.float32) if new.weights is None else new.weights}
        values |= {fmt.EDGE_SPLITS: np.zeros(len(sources), np.uint8) if codes is None else codes}
        values |= {} if new.times is None else {fmt.EDGE_TIMES: new.times}
        result.inserted = {name: own[kept] for name, own in values.items()}
        ends = (
            self.orders[one.source].parts()[sources],
            self.orders[one.target].parts()[self._rows[one.target][new.targets]],
        )
        result.cut += int(np.count_nonzero((ends[0] != ends[1])[kept]))
        if result.rows:
            before = self._numbers(one, segments[kept], high[kept])
            result.numbers = np.insert(np.arange(one.num_edges), before, one.num_edges + kept)
        return result

    def arrays(self) -> Iterator[tuple[str, np.dtype, int, Iterator[np.ndarray]]]:
        """The name, type, length and chunks of each of the CSC's files."""
        store, gaining = self.store, [one.inserted for one in self.merged if len(one.inserted["place"])]
        segments, places = (
            np.concatenate([_NONE, *(own[key] for own in gaining)]) for key in ("segment", "place")
        )
        order = np.argsort(segments, kind="stable")
        offsets = self._starts + np.append(0, np.bincount(segments, minlength=self.segments.total).cumsum())
        yield fmt.INDPTR, offsets.dtype, len(offsets), iter([offsets])
        pairs = zip(store.node_types, self._rows, self.orders)
        moved = np.concatenate([own[: one.num_nodes] + placed.first for one, own, placed in pairs])
        splits = store.edge_splits
        if splits is None and any(one.split for one in self.merged):
            splits = np.broadcast_to(np.uint8(0), store.num_edges)
        olds = {fmt.INDICES: store.indices, fmt.WEIGHTS: store.weights, fmt.EDGE_TIMES: store.times}
        for name, old in (olds | {fmt.EDGE_SPLITS: splits}).items():
            if old is not None:
                dtype = self.dtype if name == fmt.INDICES else old.dtype
                new = np.concatenate([np.empty(0, dtype), *(own[name] for own in gaining)])[order]
                raised = [one.raised[name] for one in self.merged if name in one.raised]
                copy = moved.take if name == fmt.INDICES else np.array
                yield name, dtype, len(old) + len(new), _chunks(old, copy, raised, places[order], new)


def _chunks(
    old: np.ndarray,
    copy: Callable[[np.ndarray], np.ndarray],
    raised: list[tuple[np.ndarray, np.ndarray]],
    places: np.ndarray,
    new: np.ndarray,
) -> Iterator[np.ndarray]:
    """`old` with each value of `new` before its place, and with the `raised` values."""

    def merged(span: slice) -> np.ndarray:
        piece, own = copy(old[span]), slice(*np.searchsorted(places, [span.start, span.stop]))
        for at, values in raised:
            is_inside = (span.start <= at) & (at < span.stop)
            np.maximum.at(piece, at[is_inside] - span.start, values[is_inside])
        return np.insert(piece, places[own] - span.start, new[own])

    yield from in_threads(merged, spans(len(old), CHUNK_EDGES * 2), threads=int(len(old) > CHUNK_EDGES * 2))
    yield new[np.searchsorted(places, len(old)) :]

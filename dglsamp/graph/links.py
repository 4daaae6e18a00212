"""The links of the relation that a model predicts, which of them are held out, and the graph without some."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dglsamp.graph.topology import Topology, read_only
from dglsamp.runtime.keys import derive_key
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import ALWAYS, SPLIT_CODES
from dglsamp.store.format.segments import entries
from dglsamp.store.reader import Store
from dglsamp.store.types import Relation

TRAIN, VAL, TEST = (SPLIT_CODES[name] for name in ("train", "val", "test"))
_SHARES, _SHARES_BY_TIME = {TEST: 0.1, VAL: 0.05}, {TEST: 0.15, VAL: 0.15}
_MOST_HELD_OUT = 200_000  # per seeded split


class Pairs(NamedTuple):
    """Nodes of the graph. Where it has times, a pair sees only what is earlier than its own."""

    sources: np.ndarray
    targets: np.ndarray
    times: np.ndarray

    def take(self, rows: np.ndarray | slice) -> Pairs:
        return Pairs(*(column[rows] for column in self))

    def by_source(self) -> tuple[np.ndarray, np.ndarray]:
        """An order that brings the pairs of each (time, source) together, and where those groups begin and end."""
        order = np.lexsort((self.sources, self.times))
        return order, run_bounds(self.sources[order], self.times[order])


def run_bounds(*columns: np.ndarray) -> np.ndarray:
    """Where each run of equal rows begins, and where the last one ends."""
    is_bound = np.ones(len(columns[0]) + 1, bool)
    is_bound[1:-1] = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return np.flatnonzero(is_bound)


def _lists_both_directions(edges: Pairs) -> bool:
    """Then the relation is undirected, however it was ingested, and each edge would give its reverse away."""
    sources, targets, times = edges
    if sources.sum() != targets.sum():
        return False
    one, other = np.lexsort((times, sources, targets)), np.lexsort((times, targets, sources))
    return bool(np.array_equal(edges.take(one), Pairs(targets, sources, times).take(other)))


def relation_for(store: Store, name: str | None, between_types: bool) -> Relation:
    """The one called `name`, or else the only one that fits. With `between_types`, those within a type fit less."""
    relations = store.relations
    is_alias = store.is_homogeneous and name in (store.schema or {}).get("edges", ())
    for relation in (one for one in relations if one.name == name or is_alias):
        return relation
    made = {f"rev_{one.name}" for one in relations}
    fitting = [one for one in relations if one.name not in made]
    if name is not None:
        names = ", ".join(one.name for one in fitting)
        raise DglsampError(f"{store.path} has no relation {name!r}: use one of {names}")
    if (codes := store.edge_splits) is not None and fitting[1:]:
        with_split = [one for one in fitting if any(codes[at].any() for _, at in store.edge_places(one))]
        fitting = with_split or fitting
    fitting = [one for one in fitting if between_types and one.source != one.target] or fitting
    if len(fitting) != 1:
        names = ", ".join(one.name for one in fitting)
        raise DglsampError(f"say which links of {store.path} to predict: pass --relation, one of {names}")
    return fitting[0]


class Links:
    """The distinct (source, target, time) of one relation, by time. An edge and its reverse are one link.

    A link is no older than either of its ends. Without times, every link's is ALWAYS.
    """

    def __init__(self, store: Store, graph: Topology, relation: Relation) -> None:
        self.store, self.relation, self.graph = store, relation, graph
        self.source, self.target = store.node_types[relation.source], store.node_types[relation.target]
        self.is_symmetric = relation.reverse == relation.index
        positions, edges = self._edges(relation)
        if relation.source == relation.target and not self.is_symmetric:
            self.is_symmetric = _lists_both_directions(edges)
        if relation.reverse not in (None, relation.index):
            more, (targets, sources, times) = self._edges(store.relations[relation.reverse or 0])
            positions = np.concatenate([positions, more])
            edges = Pairs(*map(np.concatenate, zip(edges, (sources, targets, times))))
        if self.is_symmetric:
            edges = Pairs(np.minimum(*edges[:2]), np.maximum(*edges[:2]), edges.times)
        ends = edges.sources * store.num_nodes + edges.targets
        order = np.lexsort((ends, edges.times)) if len(graph.times) else ends.argsort()
        bounds = run_bounds(ends[order], edges.times[order])
        self.all = edges.take(order[bounds[:-1]])
        self._positions, self._edge_counts = positions[order], np.diff(bounds)
        self.given = np.zeros(len(self), np.uint8)  # the user's own split
        if store.edge_splits is not None and len(self):
            self.given = np.maximum.reduceat(store.edge_splits[self._positions], bounds[:-1])
        self.are_timed = bool((self.all.times != ALWAYS).any())
        if len(graph.times):  # an edge's stored time ignores its target's, so a link could see itself
            times = graph.times.copy()
            times[self._positions] = self.all.times.repeat(self._edge_counts)
            self.graph = graph.with_times(read_only(times))

    def __len__(self) -> int:
        return len(self.all.sources)

    def _edges(self, relation: Relation) -> tuple[np.ndarray, Pairs]:
        graph, kind = self.graph, self.store.node_types[relation.target]
        positions = graph.relation_positions(relation.index)
        rows = np.arange(kind.num_nodes).repeat(graph.relation_extents(relation.index)[1])
        times = graph.times[positions] if len(graph.times) else np.full(len(rows), ALWAYS)
        times = times if kind.times is None else np.maximum(times, kind.times[rows])
        return positions, Pairs(graph.indices[positions].astype(np.int64), kind.first + rows, times)

    def splits(self, seed: int) -> np.ndarray:
        """Per link, its split. What the user has not held out is made: the latest links, or a seeded share."""
        codes = np.where(self.given > TRAIN, self.given, TRAIN).astype(np.uint8)
        made = [] if (codes == VAL).any() else [VAL] if (codes == TEST).any() else [TEST, VAL]
        times, rng = self.all.times, np.random.default_rng(derive_key(seed, "held-out links"))
        free = np.flatnonzero((codes == TRAIN) & (times != ALWAYS if self.are_timed else True))
        total = len(free)
        for code in made if len(free) else ():
            if self.are_timed:  # links of one time stay together
                count = round(total * _SHARES_BY_TIME[code])
                is_held = times[free] > times[free[max(len(free) - count - 1, 0)]]
                if not is_held.any() and times[free[0]] < times[free[-1]]:
                    is_held = times[free] == times[free[-1]]
            else:
                is_held = rng.permutation(len(free)) < min(max(total * _SHARES[code], 1), _MOST_HELD_OUT)
            codes[free[is_held]], free = code, free[~is_held]
        return codes

    def without(self, hidden: np.ndarray) -> Topology:
        """The graph without the links of this mask, in either direction."""
        if not hidden.any():
            return self.graph
        return self.graph.without(np.sort(self._positions[hidden.repeat(self._edge_counts)]))

    def end_nodes(self) -> np.ndarray:
        """All nodes of the source's type and of the target's, ascending."""
        kinds = sorted({self.source, self.target}, key=lambda kind: kind.first)
        return np.concatenate([kind.first + np.arange(kind.num_nodes) for kind in kinds])

    def as_asked(self, chosen: np.ndarray, now: int) -> Pairs:
        """Links without times are asked about `now`."""
        pairs = self.all.take(chosen)
        return pairs if self.are_timed else pairs._replace(times=np.full(len(chosen), now))

    def from_both_ends(self, pairs: Pairs) -> Pairs:
        if not self.is_symmetric:
            return pairs
        return Pairs(*map(np.concatenate, zip(pairs, (pairs.targets, pairs.sources, pairs.times))))

    @cached_property
    def is_repeat(self) -> np.ndarray:
        """Per link, whether its pair had an earlier one."""
        is_repeat = np.ones(len(self), bool)
        is_repeat[np.unique(self.all.sources * self.store.num_nodes + self.all.targets, True)[1]] = False
        return is_repeat


class Candidates:
    """The nodes that a source could link to at a time: those of the right type that exist then, and not itself.

    Nor are they the targets of its `known` links, which is a mask of `links`, from each link's own time on.
    """

    def __init__(self, links: Links, known: np.ndarray, at_own_time: bool = False) -> None:
        self.kind, self._lead = links.target, int(at_own_time)
        chosen = np.flatnonzero(known)
        if links.are_timed:
            chosen = chosen[np.unique(links.all.take(chosen)[:2], True, axis=1)[1]]
        sources, targets, self._times = links.from_both_ends(links.all.take(chosen))
        size = links.store.num_nodes
        self._known = sp.csr_array((np.arange(1, len(sources) + 1), (sources, targets)), (size, size))

    def _is_known(self, numbers: np.ndarray, times: np.ndarray | int) -> np.ndarray:
        return self._times[numbers - 1] < times + self._lead

    def allow(self, pairs: Pairs) -> np.ndarray:
        """Per pair, whether its target is one."""
        sources, targets, times = pairs
        is_allowed = sources != targets
        if self.kind.times is not None:
            is_allowed &= self.kind.times[targets - self.kind.first] <= times
        if len(sources) and self._known.nnz:
            numbers = self._known[sources, targets]
            is_allowed &= (numbers == 0) | ~self._is_known(numbers, times)
        return is_allowed

    def barred(self, sources: np.ndarray, time: int) -> tuple[np.ndarray, np.ndarray]:
        """The sources' known targets and themselves, as places in `sources` and rows of the type."""
        first, known = self.kind.first, self._known
        own = np.flatnonzero((sources >= first) & (sources < first + self.kind.num_nodes))
        parts, starts = [(own, sources[own])], known.indptr[sources]
        for rows, at in entries(starts, known.indptr[sources + 1] - starts, 1 << 20):
            is_known = self._is_known(known.data[at], time)
            parts.append((rows[is_known], known.indices[at[is_known]]))
        rows, targets = map(np.concatenate, zip(*parts))
        return rows, targets - first

    def unborn(self, time: int) -> np.ndarray:
        """The rows of the type that do not exist yet."""
        return np.empty(0, np.int64) if self.kind.times is None else np.flatnonzero(self.kind.times > time)

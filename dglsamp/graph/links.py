"""The links of the relation that a model predicts, which of them are held out, and the graph without some."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dglsamp.graph.topology import Topology, distinct, read_only
from dglsamp.runtime.keys import derive_key
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import ALWAYS, SPLIT_CODES
from dglsamp.store.format.segments import entries
from dglsamp.store.reader import Store
from dglsamp.store.types import Relation

TRAIN, VAL, TEST = (SPLIT_CODES[name] for name in ("train", "val", "test"))
_SHARES, _SHARES_BY_TIME = {TEST: 0.1, VAL: 0.05}, {TEST: 0.15, VAL: 0.15}
_MOST = 0.9  # a share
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

    Links are timed if their table has times, or if they come with their sources, as a row's keys do. A link is then no
    older than either end. Otherwise every link's time is ALWAYS.
    """

    def __init__(self, store: Store, graph: Topology, relation: Relation) -> None:
        self.store, self.relation, self.graph = store, relation, graph
        self.source, self.target = store.node_types[relation.source], store.node_types[relation.target]
        self.end_types = sorted({self.source, self.target}, key=lambda kind: kind.first)
        self.is_symmetric = relation.reverse == relation.index
        positions, edges, is_dated = self._edges(relation)
        has_own_times = relation.timed or (not self.is_symmetric and is_dated.sum() > _MOST * len(is_dated))
        self.are_timed = bool(has_own_times and is_dated.any())
        if relation.reverse not in (None, relation.index):
            more, (targets, sources, times), _ = self._edges(store.relations[relation.reverse or 0])
            positions, is_dated = np.append(positions, more), np.append(is_dated, np.ones(len(more), bool))
            edges = Pairs(*map(np.append, edges, (sources, targets, times)))
        if self.is_symmetric:
            edges = Pairs(np.minimum(*edges[:2]), np.maximum(*edges[:2]), edges.times)
        if not self.are_timed:
            edges.times[:] = ALWAYS
        ends = self._keys(edges.sources, edges.targets)
        order = np.lexsort((ends, edges.times)) if self.are_timed else ends.argsort()
        bounds = run_bounds(ends[order], edges.times[order])
        self.all = edges.take(order[bounds[:-1]])
        self._positions, self._edge_counts = positions[order], np.diff(bounds)
        self.given = np.zeros(len(self), np.uint8)  # the user's own split
        if store.edge_splits is not None and len(self):
            self.given = np.maximum.reduceat(store.edge_splits[self._positions], bounds[:-1])
        self.may_be_asked = np.ones(len(self), bool)
        if self.are_timed:
            self.may_be_asked = np.logical_and.reduceat(is_dated[order], bounds[:-1])
            times = (
                graph.times.copy()
            )  # an edge's stored time ignores its target's, so a link could see itself
            times[self._positions] = self.all.times.repeat(self._edge_counts)
            self.graph = graph.with_times(read_only(times))

    def __len__(self) -> int:
        return len(self.all.sources)

    def _keys(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return sources * self.store.num_nodes + targets

    def _edges(self, relation: Relation) -> tuple[np.ndarray, Pairs, np.ndarray]:
        """Also which have a time that is not just their target's, at which the answer would be the newest node."""
        graph, kind = self.graph, self.store.node_types[relation.target]
        positions = graph.relation_positions(relation.index)
        rows = np.arange(kind.num_nodes).repeat(graph.relation_extents(relation.index)[1])
        stored = graph.times[positions] if len(graph.times) else np.full(len(rows), ALWAYS)
        times = stored if kind.times is None else np.maximum(stored, kind.times[rows])
        pairs = Pairs(graph.indices[positions].astype(np.int64), kind.first + rows, times)
        return positions, pairs, (stored == times) & (stored != ALWAYS)

    @cached_property
    def _opposites(self) -> np.ndarray:
        """Per link, the one between the same nodes the other way, or else itself. Without times they hide together."""
        own = np.arange(len(self))
        if self.are_timed or self.is_symmetric or self.source is not self.target:
            return own
        keys, wanted = self._keys(*self.all[:2]), self._keys(self.all.targets, self.all.sources)
        found = keys.searchsorted(wanted).clip(max=len(self) - 1)
        return np.where(keys[found] == wanted, found, own)

    def copied_by(self) -> Relation | None:
        """Another relation that has nearly the same pairs, which no time or fold would hide."""
        ends = self.source.index, self.target.index
        for other in self.store.relations:
            is_own = self.relation.index in (other.index, other.reverse)
            if (other.source, other.target) == ends and not is_own and not (other.timed and self.are_timed):
                own = distinct(self._keys(*self.from_both_ends(self.all)[:2]))
                theirs = distinct(self._keys(*self._edges(other)[1][:2]))
                if len(np.intersect1d(own, theirs, assume_unique=True)) > _MOST * max(len(own), len(theirs)):
                    return other
        return None

    def splits(self, seed: int) -> np.ndarray:
        """Per link, its split. What the user has not held out is made: the latest links, or a seeded share.

        A link whose opposite the user holds out is in none.
        """
        codes, opposites = self.given.clip(TRAIN), self._opposites
        codes[(codes == TRAIN) & (codes[opposites] > TRAIN)] = 0
        made = [] if (codes == VAL).any() else [VAL] if (codes == TEST).any() else [TEST, VAL]
        times, rng = self.all.times, np.random.default_rng(derive_key(seed, "held-out links"))
        free = np.flatnonzero((codes == TRAIN) & self.may_be_asked & (opposites >= np.arange(len(self))))
        total = len(free)
        for code in made:
            if self.are_timed and len(free):  # links of one time stay together
                count = round(total * _SHARES_BY_TIME[code])
                is_held = times[free] > times[free[max(len(free) - count - 1, 0)]]
                if not is_held.any() and times[free[0]] < times[free[-1]]:
                    is_held = times[free] == times[free[-1]]
            else:
                is_held = rng.permutation(len(free)) < min(max(total * _SHARES[code], 1), _MOST_HELD_OUT)
            codes[free[is_held]] = codes[opposites[free[is_held]]] = code
            free = free[~is_held]
        return codes

    def without(self, hidden: np.ndarray) -> Topology:
        """The graph without the links of this mask, in either direction."""
        if not hidden.any():
            return self.graph
        hidden = hidden | hidden[self._opposites]
        return self.graph.without(np.sort(self._positions[hidden.repeat(self._edge_counts)]))

    def last_time(self, graph: Topology) -> int:
        """Of the edges of `graph`, and of all nodes."""
        parts = graph.times, *(kind.times for kind in self.store.node_types if kind.times is not None)
        return max(int(times.max(initial=ALWAYS)) for times in parts)

    def end_nodes(self) -> np.ndarray:
        """All nodes of the source's type and of the target's, ascending."""
        return np.concatenate([kind.first + np.arange(kind.num_nodes) for kind in self.end_types])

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
        is_repeat[np.unique(self._keys(*self.all[:2]), True)[1]] = False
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

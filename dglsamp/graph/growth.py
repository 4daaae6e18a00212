"""A topology with some new edges. Only the rows that are asked for are ever put together."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dglsamp.graph.block import Block
from dglsamp.graph.new_rows import Appended, NewRows
from dglsamp.graph.topology import Topology, distinct
from dglsamp.kernels.cpu.timed import keep_earlier


class AddedEdges(NamedTuple):
    """Sorted by target, and then by time."""

    targets: np.ndarray
    sources: np.ndarray
    times: np.ndarray  # zeros where there are none
    weights: np.ndarray
    ids: np.ndarray  # within the relation, after its old edges

    def take(self, rows: np.ndarray) -> AddedEdges:
        return AddedEdges(*(column[rows] for column in self))

    def sorted(self) -> AddedEdges:
        return self.take(np.lexsort((self.sources, self.times, self.targets)))


def spelled_out(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges that have these starts and lengths, one after another."""
    return np.arange(lengths.sum()) + (starts - lengths.cumsum() + lengths).repeat(lengths)


def merged_rows(
    nodes: np.ndarray,
    starts: np.ndarray,
    degrees: np.ndarray,
    times: np.ndarray,
    added: AddedEdges,
    first: int,
) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the positions of these nodes' old and added edges. Added edge j has the position `first + j`.

    The old ones lie at `starts`, in the order of their `times` if there are any. That order holds.
    """
    low = added.targets.searchsorted(nodes)
    gained = added.targets.searchsorted(nodes, "right") - low
    edges, before = spelled_out(low, gained), degrees.repeat(gained)
    if len(times):
        keep_earlier(times, starts.repeat(gained), before, added.times[edges] + 1)
    places = (degrees.cumsum() - degrees).repeat(gained) + before
    return np.append(0, (degrees + gained).cumsum()), np.insert(
        spelled_out(starts, degrees), places, first + edges
    )


class Growth:
    """`graph` with the `new` rows. The added edges have the positions after the graph's own, relation by relation.

    An edge that is there already is not added, though it may raise the old one's weight. The edges of
    `dated_by_both` count from the time of their later end, as timed links do.
    """

    def __init__(self, graph: Topology, new: NewRows, dated_by_both: tuple[int | None, ...] = ()) -> None:
        self.graph, self.new, self.types = graph, new, new.types
        self._raised: list[tuple[np.ndarray, AddedEdges]] = []  # old positions, and by how much
        self.added = [
            self._without_repeats(one.index, self._listed(one.index, one.index in dated_by_both))
            for one in new.store.relations
        ]
        self.firsts = np.cumsum([len(graph.indices), *(len(one.ids) for one in self.added)]).tolist()
        self.all_added = AddedEdges(*map(np.concatenate, zip(*self.added)))
        self.sources = Appended(graph.indices, self.all_added.sources)
        self.times = Appended(graph.times, self.all_added.times, len(graph.indices))

    def _listed(self, relation: int, is_dated_by_both: bool) -> AddedEdges:
        given, (sources, targets) = self.new.additions.edges[relation], self.new.ends(relation)
        times = self.new.edge_times(relation) if is_dated_by_both else given.times
        weights = np.ones(len(sources), np.float32) if given.weights is None else given.weights
        ids = self.new.store.relations[relation].num_edges + np.arange(len(sources))
        scaled = (weights * np.float64(self.graph.weight_scale)).astype(np.float32)
        return AddedEdges(
            targets, sources, np.zeros_like(ids) if times is None else times, scaled, ids
        ).sorted()

    def _without_repeats(self, relation: int, added: AddedEdges) -> AddedEdges:
        one, count = self.new.store.relations[relation], self.new.num_old
        between_old = np.flatnonzero(np.maximum(added.sources, added.targets) < count)
        if one.timed or one.encoding or not len(between_old):
            return added
        nodes = distinct(added.targets[between_old])
        starts, degrees = self.old_extents(relation, nodes)
        positions = spelled_out(starts, degrees)
        keys = nodes.repeat(degrees) * count + self.graph.indices[positions]
        wanted = added.targets[between_old] * count + added.sources[between_old]
        _, old, own = np.intersect1d(keys, wanted, return_indices=True)
        repeats = added.take(between_old[own])
        gains = (repeats.weights - self._old_weights(positions[old])).clip(0)
        self._raised.append((positions[old], repeats._replace(weights=gains)))
        return added.take(np.delete(np.arange(len(added.ids)), between_old[own]))

    def _old_weights(self, positions: np.ndarray) -> np.ndarray:
        return (
            self.graph.weights[positions] if len(self.graph.weights) else np.ones(len(positions), np.float32)
        )

    @cached_property
    def gains(self) -> AddedEdges:
        """The added edges, and then the old ones that were named again, with the weight that they gain."""
        return AddedEdges(*map(np.concatenate, zip(self.all_added, *(edges for _, edges in self._raised))))

    def extents_in(
        self, offsets: np.ndarray, nodes: np.ndarray, segments: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where each node's segment starts, and its length. A new node has none."""
        is_old = nodes < self.new.num_old
        starts = offsets[segments * is_old]
        return starts, offsets[(segments + 1) * is_old] - starts

    def old_extents(self, relation: int, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.extents_in(self.graph.segment_offsets, nodes, self.types.segments_of(relation, nodes))

    def rows(self, relation: int, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The offsets and the positions of the distinct `nodes`' edges in one relation."""
        extents = self.old_extents(relation, nodes)
        return merged_rows(nodes, *extents, self.graph.times, self.added[relation], self.firsts[relation])

    def weights(self, positions: np.ndarray) -> np.ndarray | None:
        if not self.graph.weighted:
            return None
        is_added = positions >= self.firsts[0]
        weights = np.empty(len(positions), np.float32)
        weights[~is_added] = self._old_weights(positions[~is_added])
        weights[is_added] = self.all_added.weights[positions[is_added] - self.firsts[0]]
        for raised, edges in self._raised:
            _, here, own = np.intersect1d(positions, raised, return_indices=True)
            weights[here] += edges.weights[own]
        return weights

    def relation_edge_ids(self, relation: int, block: Block) -> np.ndarray:
        return Appended(self.graph.all_edge_ids(), self.all_added.ids)[block.positions]

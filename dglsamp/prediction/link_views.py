"""What a link model sees when it is asked: the known links and their walks, perhaps with a request's new rows."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch

from dglsamp.features.grown_paths import PathsWithRoom
from dglsamp.features.paths import Paths
from dglsamp.graph.growth import Growth, spelled_out
from dglsamp.graph.links import TRAIN, Candidates, Pairs
from dglsamp.graph.new_rows import NewRows
from dglsamp.graph.patch import nodes_to_compute
from dglsamp.graph.topology import distinct
from dglsamp.inference.pairs import ModelScorer, embeddings, finite
from dglsamp.interop.graph import LinkGraph
from dglsamp.prediction.on_graph import ModelOnGraph
from dglsamp.prediction.opened import OpenedRun
from dglsamp.prediction.served import ServedModel
from dglsamp.prediction.trained import TrainedModel

type Embed = Callable[[np.ndarray, Any, Growth | None], np.ndarray]  # of ascending nodes, at their times


class LinkView:
    """Links that the user held out stay hidden, unless the question `has_times`, which hide the later ones."""

    def __init__(
        self, opened: OpenedRun, has_times: bool, embedder: Callable[[TrainedModel, LinkGraph], Embed]
    ) -> None:
        model, whole = opened.network, opened.graph
        assert isinstance(model, TrainedModel) and isinstance(whole, LinkGraph) and model.reading.links
        self.links, self.reading = whole.links, model.reading.links
        self.score: Any = model.network.pairs
        self._known = (self.links.given <= TRAIN) | (has_times and self.links.are_timed)
        self.topology = self.links.without(~self._known)
        self.embed = embedder(model, whole.seeing(self.topology))
        self.paths = Paths(self.links, self.topology, self.reading)
        self.now = self.reading.now(self.links, self.topology)  # just after all that it sees
        self.scorer_at = lru_cache(maxsize=1)(self._scorer_at)

    def embeddings(self, nodes: np.ndarray, times: np.ndarray | int) -> np.ndarray:
        return finite(self.embed(nodes, times, None))

    @cached_property
    def candidates(self) -> Candidates:
        return Candidates(self.links, self._known & (not self.reading.repeats))

    @cached_property
    def room(self) -> PathsWithRoom:
        return PathsWithRoom(self.paths)

    def _scorer_at(self, time: int) -> ModelScorer:
        return ModelScorer(
            self.score, self.paths, nodes := self.links.end_nodes(), self.embeddings(nodes, time)
        )

    def best(self, sources: np.ndarray, time: int, k: int) -> tuple[np.ndarray, np.ndarray]:
        """As `ModelScorer.best`."""
        return self.scorer_at(time).best(self.candidates, sources, time, k)


def whole_view(opened: OpenedRun, place: dict[str, str], has_times: bool, device: torch.device) -> LinkView:
    """For one large question."""

    def embedder(model: TrainedModel, graph: LinkGraph) -> Embed:
        evaluator = ModelOnGraph(model, graph, device, place).evaluator()
        return lambda nodes, times, growth: embeddings(evaluator, nodes, times)

    return LinkView(opened, has_times, embedder)


def served_view(opened: OpenedRun, has_times: bool, device: torch.device) -> LinkView:
    """For many small ones."""

    def embedder(model: TrainedModel, graph: LinkGraph) -> Embed:
        served = ServedModel(model, graph, graph.links.end_nodes(), device)

        def embed(nodes: np.ndarray, times: Any, growth: Growth | None) -> np.ndarray:
            if not graph.is_timed:
                return served.outputs(nodes, growth)
            if growth is None:
                return embeddings(served.evaluator(graph), nodes, times)
            order = growth.new.type_of(nodes).argsort(kind="stable")
            evaluator, own_times = served.evaluator(graph.grown(growth)), np.broadcast_to(times, nodes.shape)
            return embeddings(evaluator, nodes[order], own_times[order])[order.argsort()]

        return embed

    return LinkView(opened, has_times, embedder)


class _GrownCandidates:
    """Those of `view`, less the targets of the new links."""

    def __init__(self, view: LinkView, growth: Growth) -> None:
        self._old, self.kind, self.unborn = view.candidates, view.links.target, view.candidates.unborn
        added, self._are_timed = growth.added[view.links.relation.index], view.links.are_timed
        self._links, self._num_old = (
            added.take(np.arange(0)) if view.reading.repeats else added,
            growth.new.num_old,
        )

    def linked(self, sources: np.ndarray, time: int) -> tuple[np.ndarray, np.ndarray]:
        """The new links before `time`, as places in `sources` and their targets."""
        links = self._links.take(np.flatnonzero((self._links.times < time) | (not self._are_timed)))
        links = links.take(links.sources.argsort())
        low = links.sources.searchsorted(sources)
        counts = links.sources.searchsorted(sources, "right") - low
        return np.arange(len(sources)).repeat(counts), links.targets[spelled_out(low, counts)]

    def barred(self, sources: np.ndarray, time: int) -> tuple[np.ndarray, np.ndarray]:
        old, (places, targets) = np.flatnonzero(sources < self._num_old), self.linked(sources, time)
        (known_places, known), is_old = self._old.barred(sources[old], time), targets < self._num_old
        return np.append(old[known_places], places[is_old]), np.append(
            known, targets[is_old] - self.kind.first
        )


class GrownView:
    """A `LinkView` with new rows. In a list, an old target that they hardly change keeps its embedding."""

    def __init__(self, view: LinkView, new: NewRows) -> None:
        links, self.view, self.score = view.links, view, view.score
        both_ways = (links.relation.index, links.relation.reverse) if links.are_timed else ()
        self.growth = Growth(view.topology, new, both_ways)
        self.paths, self.now = view.room.grown(self.growth), max(view.now, new.last_time + view.reading.gap)

    def embeddings(self, nodes: np.ndarray, times: np.ndarray | int) -> np.ndarray:
        return finite(self.view.embed(nodes, times, self.growth))

    def _scorer(self, sources: np.ndarray, time: int) -> ModelScorer:
        kind, old = self.view.links.target, self.view.scorer_at(self.view.now if time == self.now else time)
        changed = nodes_to_compute(self.growth, sources[:0])
        fresh = distinct(np.append(sources, changed[self.growth.new.type_of(changed) == kind.index]))
        nodes = distinct(np.append(kind.first + np.arange(kind.num_nodes), fresh))
        z = old.z.take(old.nodes.searchsorted(nodes), 0, mode="clip")
        z[nodes.searchsorted(fresh)] = self.embeddings(fresh, time)
        return ModelScorer(self.score, self.paths, nodes, z)

    def best(self, sources: np.ndarray, time: int, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The old targets are ranked as ever, and the new ones are scored pair by pair."""
        new, scorer, candidates = (
            self.growth.new,
            self._scorer(sources, time),
            _GrownCandidates(self.view, self.growth),
        )
        scores, rows = scorer.best(candidates, sources, time, k)  # type: ignore[arg-type]
        kind = new.store.node_types[candidates.kind.index]
        if not len(targets := new.of_type(kind.index)):
            return scores, rows
        pairs = sources.repeat(len(targets)), np.tile(targets, len(sources))
        more = scorer.of_pairs(Pairs(*pairs, np.full(len(pairs[0]), time))).reshape(len(sources), -1)
        places, linked = candidates.linked(sources, time)
        more[places[linked >= new.num_old], linked[linked >= new.num_old] - targets[0]] = -np.inf
        more[sources[:, None] == targets] = -np.inf
        if kind.times is not None:
            more[:, kind.times[targets - kind.first] > time] = -np.inf
        scores, rows = (
            np.hstack([scores, more]),
            np.hstack([rows, np.broadcast_to(targets - kind.first, more.shape)]),
        )
        order = np.argsort(-scores, kind="stable")[:, :k]
        return np.take_along_axis(scores, order, 1), np.take_along_axis(rows, order, 1)

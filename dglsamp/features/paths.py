"""What a model reads of a pair of nodes: the walks between them, and each end's degrees and latest edges."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch

from dglsamp.graph.links import Links
from dglsamp.graph.topology import Topology, read_only
from dglsamp.kernels.cpu.blocks import transpose
from dglsamp.kernels.cpu.paths import (
    LATEST,
    LONGEST,
    SEQUELS,
    WEIGHTINGS,
    WalkGraph,
    WalkRules,
    end_states,
    walk_sums,
)
from dglsamp.runtime.prefetch import in_parallel

type Route = tuple[int, ...]  # of steps

_MOST_ROUTES, _MOST_END_STEPS = 16, 4
_HUB_DEGREE = 1 << 12  # where every other walk counts, none passes through such a node
_FANOUT, _TIMED_FANOUT, _BEAM, _TIMED_BEAM, _ENDS = 256, 64, 200, 50, 600
_LEAST_REPEATS = 0.01  # share of the training links, from which a known link may come again
_SOURCES_PER_THREAD = 64
_ROWS = 1 << 17  # pairs at a time


class WalkStep(NamedTuple):
    """From a node to its neighbours in one relation. Step r reads the node's row of relation r."""

    start: int  # node types
    end: int
    back: int  # the step that undoes it


def steps_of(links: Links) -> list[WalkStep]:
    """A directed relation that has no reverse gets one step more, along its edges."""
    relations = links.store.relations
    if relations[0].reverse is None:
        return [WalkStep(0, 0, 1), WalkStep(0, 0, 0)]
    return [WalkStep(one.target, one.source, one.reverse or 0) for one in relations]


@dataclass(frozen=True)
class LinkReading:
    """How a model reads pairs. It is fitted on the training links, and the run keeps it."""

    is_symmetric: bool
    repeats: bool  # whether a pair links again
    routes: list[list[int]]
    channels: list[int]  # per route; a symmetric score reads a route together with its reverse
    end_steps: list[list[int]]  # whose degrees the source shows, and the target
    limits: list[int]  # the fan-out, beam and ends of `WalkRules`; none where all walks count
    span: float  # of the training links' times; 0 without
    gap: int  # the usual time between two of them

    @staticmethod
    def fit(links: Links, train: np.ndarray, recommends: bool) -> LinkReading:
        steps, ends = steps_of(links), (links.source.index, links.target.index)
        forward = steps[links.relation.index].back
        repeats = links.are_timed and bool(links.is_repeat[train].mean() >= _LEAST_REPEATS)

        def leads_there(route: Route) -> bool:
            types = [ends[0], *(steps[step].end for step in route)]
            return types[-1] == ends[1] and types[:-1] == [steps[step].start for step in route]

        def strangeness(route: Route) -> int:
            return sum(step not in (forward, links.relation.index) for step in route)

        routes: list[Route] = [(step,) for step in range(len(steps)) if steps[step].start == ends[0]]
        for length in range(1, LONGEST):
            longest = [route for route in routes if len(route) == length]
            onward = product(longest, enumerate(steps))
            routes += [(*route, k) for route, (k, step) in onward if step.start == steps[route[-1]].end]
        # A pair's own edge is of no use if training never shows one.
        unseen = [] if repeats else [(forward,)] if links.are_timed else [(forward,), (links.relation.index,)]
        routes = [route for route in routes if leads_there(route) and route not in unseen]
        groups: dict[Route, list[Route]] = {}
        for route in sorted(routes, key=lambda route: (strangeness(route), len(route))):
            mirrored = tuple(steps[step].back for step in reversed(route))
            groups.setdefault(min(route, mirrored) if links.is_symmetric else route, []).append(route)
        kept = list(groups.values())[:_MOST_ROUTES]
        kept += [[(forward, SEQUELS)]] * links.are_timed
        numbered = sorted((route, channel) for channel, group in enumerate(kept) for route in group)
        end_steps = [
            sorted((k for k, step in enumerate(steps) if step.start == end), key=lambda k: strangeness((k,)))
            for end in ends
        ]
        limits = (_TIMED_FANOUT, _TIMED_BEAM) if links.are_timed else (_FANOUT, _BEAM)
        gaps = np.diff(links.all.times[train]) if links.are_timed else np.empty(0)
        return LinkReading(
            links.is_symmetric,
            repeats,
            [list(route) for route, _ in numbered],
            [channel for _, channel in numbered],
            [own[:_MOST_END_STEPS] for own in end_steps],
            [*limits, _ENDS * recommends] if recommends or links.are_timed else [],
            float(max(gaps.sum(), links.are_timed)),
            int(np.median(gaps[gaps > 0])) if gaps.any() else 1,
        )

    def description(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def is_pruned(self) -> bool:
        return bool(self.limits)

    @property
    def width(self) -> int:
        return (max(self.channels) + 1) * WEIGHTINGS

    @property
    def end_widths(self) -> list[int]:
        return [len(steps) * (2 + len(LATEST) if self.span else 1) for steps in self.end_steps]

    def now(self, links: Links, graph: Topology | None = None) -> int:
        """A time just after all of the store's, or of those in a `graph` that lacks some links."""
        return links.last_time(graph or links.graph) + self.gap

    def rules(self, largest_degree: int) -> WalkRules:
        degrees = np.arange(largest_degree + 1 if self.is_pruned else _HUB_DEGREE).clip(1.0)
        last = 1 / degrees if self.span else 1 / np.log1p(degrees)
        factors = np.column_stack([np.ones_like(degrees), 1 / degrees, degrees**-0.5, last])
        return rules_for(
            self.routes, self.channels, [factors, factors], *self.limits, span=self.span, gap=self.gap
        )


def rules_for(
    routes: Sequence[Sequence[int]],
    channels: Sequence[int],
    factors: Sequence[np.ndarray],
    fanout: int = 0,
    beam: int = 0,
    ends: int = 0,
    *,
    span: float = 0.0,
    gap: float = 1.0,
) -> WalkRules:
    padded = np.array([[*route, *[-1] * (LONGEST - len(route))] for route in routes])
    return WalkRules(
        padded, np.array(channels), np.array(factors, np.float32), fanout, beam, ends, float(span), float(gap)
    )


class Paths:
    """Of `graph`, which is that of `links` without some of them."""

    def __init__(self, links: Links, graph: Topology, reading: LinkReading) -> None:
        self.links, self.graph, self.reading = links, graph, reading
        self.num_new = 0  # nodes, after those of the graph
        self._idle_scratch: list[tuple[np.ndarray, np.ndarray]] = []

    @cached_property
    def adjacency(self) -> WalkGraph:
        graph, steps = self.graph, steps_of(self.links)
        assert graph.types is not None
        arrays = graph.segment_offsets, graph.indices, graph.times
        bases = [graph.types.segments_of(r, np.arange(2)) for r in range(len(graph.types.relations))]
        if len(steps) > len(bases):
            arrays, bases = _with_transpose(graph), [*bases, graph.num_nodes + np.arange(2)]
        table = [(second - first, first, step.back) for (first, second), step in zip(bases, steps)]
        return WalkGraph._make([*map(read_only, arrays), np.array(table), np.empty((0, 3), np.int64)])

    @cached_property
    def largest_degree(self) -> int:
        return int(np.diff(self.adjacency.offsets).max(initial=0))

    @cached_property
    def rules(self) -> WalkRules:
        return self.reading.rules(self.largest_degree)

    def degrees(self, step: int, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """How many edges of one step are earlier than each node's time."""
        return end_states(self.adjacency, self.rules._replace(span=0.0), *_plain([step], nodes, times))[:, 0]

    def of_end(self, end: int, nodes: np.ndarray, times: np.ndarray) -> np.ndarray:
        """A row for each of these sources (end 0) or targets (end 1)."""
        return end_states(self.adjacency, self.rules, *_plain(self.reading.end_steps[end], nodes, times))

    def _scratch(self) -> tuple[np.ndarray, np.ndarray]:
        with suppress(IndexError):
            if len((scratch := self._idle_scratch.pop())[1]) >= self.graph.num_nodes + self.num_new:
                return scratch
        count = self.graph.num_nodes + 2 * self.num_new
        return np.zeros((LONGEST, count, WEIGHTINGS), np.float32), np.zeros(count, np.int32)

    def _sums(
        self, rules: WalkRules | None, room: int, *pairs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What `walk_sums` gives, and the rows that it filled of at most `room`."""
        rules = rules or self.rules
        out = np.empty((room, (rules.channels.max() + 1) * WEIGHTINGS), np.float32)
        scratch = self._scratch()
        starts, names = walk_sums(self.adjacency, rules, *_plain(*pairs), *scratch, out)
        self._idle_scratch.append(scratch)
        return starts, names, out[: len(names)]

    def between(
        self,
        sources: np.ndarray,
        times: np.ndarray,
        bounds: np.ndarray,
        targets: np.ndarray,
        rules: WalkRules | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Source i is paired with `targets[bounds[i]:bounds[i + 1]]`. Gives the pairs that walks join, and the sums."""

        def part(span: slice) -> tuple[np.ndarray, np.ndarray]:
            own = bounds[span.start : span.stop + 1]
            return self._sums(rules, own[-1] - own[0], sources[span], times[span], own, targets)[1:]

        pairs, sums = zip(*_in_parts(part, len(bounds) - 1))
        return np.concatenate(pairs), np.concatenate(sums)

    def around(
        self, sources: np.ndarray, time: int, rules: WalkRules | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """All pairs that walks join, in pieces: places in `sources`, rows of the old targets, and sums."""
        kind = self.links.target
        everyone, waiting = kind.first + np.arange(kind.num_nodes + self.num_new), np.arange(len(sources))

        def part(span: slice) -> Any:
            own = waiting[span]
            room = _ROWS + len(everyone)
            starts, targets, sums = self._sums(
                rules, room, sources[own], np.full(len(own), time), own[:0], everyone
            )
            found = own[: len(starts) - 1].repeat(np.diff(starts)), targets - kind.first, sums
            old = targets < self.graph.num_nodes if self.num_new else slice(None)
            return own[len(starts) - 1 :], *(column[old] for column in found)

        while len(waiting):
            parts = _in_parts(part, len(waiting))
            yield from (found[1:] for found in parts)
            waiting = np.concatenate([found[0] for found in parts])


def _in_parts[T](work: Callable[[slice], T], count: int) -> list[T]:
    parts = min(torch.get_num_threads(), 1 + count // _SOURCES_PER_THREAD)
    return in_parallel(work, [slice(count * k // parts, count * (k + 1) // parts) for k in range(parts)])


def _plain(*arrays: Any) -> list[np.ndarray]:
    """Of one type, so that a kernel compiles once."""
    return [np.require(array, np.int64, ["C", "W"]) for array in arrays]


def _with_transpose(graph: Topology) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's row, and after all those its row of outgoing edges."""
    offsets, indices, times = graph.segment_offsets, graph.indices, graph.times
    onward, targets, order = transpose(offsets.copy(), indices.astype(np.int64), graph.num_nodes)
    if len(times):
        by_time = np.lexsort((times[order], indices[order]))
        targets, times = targets[by_time], np.concatenate([times, times[order[by_time]]])
    joined = np.concatenate([indices, targets.astype(indices.dtype)])
    return np.concatenate([offsets, len(indices) + onward[1:]]), joined, times

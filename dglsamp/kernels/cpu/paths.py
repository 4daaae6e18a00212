"""Weighted counts of the walks between two nodes, as far as they are earlier than a time."""

from typing import NamedTuple

import numpy as np

from dglsamp.kernels.cpu.jit import AHEAD, inner_kernel, kernel, leaf_kernel, unsigned
from dglsamp.kernels.cpu.ranking import keep_best
from dglsamp.store.prefetch import prefetch

WEIGHTINGS = 4  # sums per kind of walk
LONGEST = 3  # steps
LATEST = 1, 4, 16  # edges, counted back from a node's last


class Adjacency(NamedTuple):
    """Step k leads from node v to the entries of segment `v * steps[k, 0] + steps[k, 1]`. `steps[k, 2]` leads back."""

    offsets: np.ndarray
    indices: np.ndarray
    times: np.ndarray  # empty where there are none
    steps: np.ndarray


class WalkRules(NamedTuple):
    """Which walks count, and by how much.

    A walk weighs the product of `factors[place, degree]` over its inner nodes, and nothing if a degree lies past that
    table. With a `span`, weighting 2 also has the recency of the walk's first edge, and weighting 3 that of its last.
    """

    routes: np.ndarray  # [routes, LONGEST] of steps, padded with -1 and sorted
    channels: np.ndarray  # per route, whose sums it adds to
    factors: np.ndarray  # float32 [LONGEST - 1, degrees, WEIGHTINGS]
    fanout: int  # edges followed per node: the latest, or evenly spaced ones; 0 for all
    beam: int  # nodes that take a third step, the heaviest first; 0 for all
    span: float
    gap: float  # the least age


class _Reached(NamedTuple):
    """The nodes that walks have reached after some steps, and their sums."""

    nodes: np.ndarray
    sums: np.ndarray
    slots: np.ndarray  # per node of the graph, its row plus 1


class _Beam(NamedTuple):
    rows: np.ndarray
    best: np.ndarray  # their weights
    weights: np.ndarray  # of all rows


@inner_kernel
def _row(graph: Adjacency, step: int, node: int, cutoff: int) -> tuple[int, int]:
    segment = unsigned(node * graph.steps[step, 0] + graph.steps[step, 1])
    start, stop = graph.offsets[segment], graph.offsets[segment + unsigned(1)]
    if len(graph.times) and stop > start and graph.times[stop - 1] >= cutoff:
        low = start
        while low < stop:
            middle = (low + stop) >> 1
            if graph.times[unsigned(middle)] < cutoff:
                low = middle + 1
            else:
                stop = middle
    return start, stop - start


@inner_kernel
def _inner_degree(graph: Adjacency, came: int, step: int, node: int, cutoff: int, onward: int) -> int:
    """The longer of the two rows that a walk uses at a node, so that it weighs the same backwards."""
    back = graph.steps[came, 2]
    return onward if back == step else max(onward, _row(graph, back, node, cutoff)[1])


@inner_kernel
def _recency(graph: Adjacency, rules: WalkRules, edge: int, cutoff: int) -> np.float32:
    return np.float32(rules.span / max(np.float64(cutoff) - graph.times[unsigned(edge)], rules.gap))


@kernel
def end_states(
    graph: Adjacency, rules: WalkRules, steps: np.ndarray, nodes: np.ndarray, cutoffs: np.ndarray
) -> np.ndarray:
    """Per node and step, its degree. With a span, also the recency of each of its `LATEST` edges, and of its first."""
    width = 2 + len(LATEST) if rules.span else 1
    states = np.zeros((len(nodes), len(steps) * width), np.float32)
    for i in range(len(nodes)):
        for k in range(len(steps)):
            start, degree = _row(graph, steps[k], nodes[i], cutoffs[i])
            states[i, k * width] = degree
            if rules.span and degree:
                states[i, k * width + width - 1] = _recency(graph, rules, start, cutoffs[i])
                for place, back in enumerate(LATEST):
                    if back <= degree:
                        states[i, k * width + 1 + place] = _recency(
                            graph, rules, start + degree - back, cutoffs[i]
                        )
    return states


@inner_kernel
def _narrow(
    graph: Adjacency,
    rules: WalkRules,
    route: np.ndarray,
    cutoff: int,
    last: _Reached,
    count: int,
    beam: _Beam,
) -> None:
    """Fill the beam with the heaviest of the `count` rows. Ties go by arrival, which no later edge changes."""
    for row in range(count):
        if row + AHEAD < count:
            prefetch(
                graph.offsets, last.nodes[row + AHEAD] * graph.steps[route[2], 0] + graph.steps[route[2], 1]
            )
        node = last.nodes[row]
        degree = _inner_degree(
            graph, route[1], route[2], node, cutoff, _row(graph, route[2], node, cutoff)[1]
        )
        beam.weights[row] = last.sums[row, 2] * rules.factors[1, min(degree, rules.factors.shape[1] - 1), 2]
    for place in range(rules.beam):
        beam.best[place], beam.rows[place] = -np.inf, 0
    keep_best(beam.weights[:count], 0, beam.best, beam.rows)


@leaf_kernel
def _advance(
    graph: Adjacency,
    rules: WalkRules,
    route: np.ndarray,
    place: int,
    cutoff: int,
    last: _Reached,
    count: int,
    reached: _Reached,
    beam: _Beam,
) -> int:
    """Take the route's step `place` from the `count` nodes of `last`. Gives the number of nodes reached."""
    narrows = place == 2 and 0 < rules.beam < count
    if narrows:
        _narrow(graph, rules, route, cutoff, last, count, beam)
    nodes, sums, slots = reached
    is_first = rules.span > 0 and place == 0
    is_last = rules.span > 0 and (place == LONGEST - 1 or route[place + 1] < 0)
    found = 0
    for number in range(rules.beam if narrows else count):
        row = beam.rows[number] if narrows else number
        start, degree = _row(graph, route[place], last.nodes[row], cutoff)
        a, b, c, d = last.sums[row, 0], last.sums[row, 1], last.sums[row, 2], last.sums[row, 3]
        if place:
            inner = _inner_degree(graph, route[place - 1], route[place], last.nodes[row], cutoff, degree)
            if inner >= rules.factors.shape[1]:
                continue
            f = rules.factors
            a, b = a * f[place - 1, inner, 0], b * f[place - 1, inner, 1]
            c, d = c * f[place - 1, inner, 2], d * f[place - 1, inner, 3]
        taken, stride = degree, 1
        if 0 < rules.fanout < degree and route[1] >= 0:
            if len(graph.times) and graph.times[start] != graph.times[start + degree - 1]:
                start, taken = start + degree - rules.fanout, rules.fanout
            else:
                stride = -(-degree // rules.fanout)
                taken = -(-degree // stride)
        for edge in range(start, start + taken * stride, stride):
            node = unsigned(graph.indices[unsigned(edge)])
            if not slots[node]:
                nodes[unsigned(found)] = node
                for weighting in range(WEIGHTINGS):
                    sums[unsigned(found), weighting] = 0
                found += 1
                slots[node] = found
            slot, early, late = unsigned(slots[node] - 1), c, d
            if is_first or is_last:
                recency = _recency(graph, rules, edge, cutoff)
                early, late = c * np.sqrt(recency) if is_first else c, d * recency if is_last else d
            sums[slot, 0] += a
            sums[slot, 1] += b
            sums[slot, 2] += early
            sums[slot, 3] += late
    return found


@inner_kernel
def _meet(
    graph: Adjacency,
    rules: WalkRules,
    route: np.ndarray,
    place: int,
    cutoff: int,
    last: _Reached,
    target: int,
    out: np.ndarray,
) -> None:
    """Add the sums at one target, from its side. That spares the last step's many other nodes."""
    start, degree = _row(graph, graph.steps[route[place], 2], target, cutoff)
    for edge in range(start, start + degree):
        node = graph.indices[unsigned(edge)]
        slot = last.slots[unsigned(node)]
        if slot:
            onward = _row(graph, route[place], node, cutoff)[1]
            inner = _inner_degree(graph, route[place - 1], route[place], node, cutoff, onward)
            if inner < rules.factors.shape[1]:
                for weighting in range(WEIGHTINGS):
                    out[weighting] += (
                        last.sums[slot - 1, weighting] * rules.factors[place - 1, inner, weighting]
                    )


@inner_kernel
def _forget(reached: _Reached, count: int) -> None:
    for row in range(count):
        reached.slots[unsigned(reached.nodes[row])] = 0


@kernel
def walk_sums(
    graph: Adjacency,
    rules: WalkRules,
    sources: np.ndarray,
    cutoffs: np.ndarray,
    offsets: np.ndarray,
    targets: np.ndarray,
    slots: np.ndarray,
    out: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `out` [pairs, channels * WEIGHTINGS] with a row per pair that a walk joins.

    Source i is paired with `targets[offsets[i]:offsets[i + 1]]`, and a pair is named by its place there. With empty
    `offsets`, `targets` is a whole type and each names its own pair. The work then stops before `out` could overflow.
    Gives where each finished source's rows begin, and their names. `slots` [LONGEST + 1, nodes] is zeros, and stays so.
    """
    size, is_open = slots.shape[1], len(offsets) == 0
    nodes, sums = (
        np.empty((LONGEST + 1, size), np.int64),
        np.empty((LONGEST + 1, size, WEIGHTINGS), np.float32),
    )
    names, starts = np.empty(len(out), np.int64), np.zeros(len(sources) + 1, np.int64)
    levels = [_Reached(nodes[k], sums[k], slots[k]) for k in range(LONGEST + 1)]
    counts, held, row_of = np.zeros(LONGEST + 1, np.int64), np.empty(LONGEST, np.int64), slots[0]
    meets = not (is_open or rules.fanout or rules.beam or rules.span)
    beam = _Beam(np.empty(rules.beam, np.int64), np.empty(rules.beam, np.float32), np.empty(size, np.float32))
    counts[0], sums[0, 0], used = 1, 1, 0
    for i in range(len(sources)):
        if is_open and used + len(targets) > len(out):
            return starts[: i + 1], names[:used]
        own = targets[:0] if is_open else targets[offsets[i] : offsets[i + 1]]
        first, nodes[0, 0], held[:] = used, sources[i], -1
        out[first : first + len(own)] = 0
        for number in range(len(rules.routes)):
            route, column = rules.routes[number], rules.channels[number] * WEIGHTINGS
            length = 1 + (route[1] >= 0) + (route[2] >= 0)
            depth = length - (meets and length > 1)
            for place in range(depth):
                # Routes share their first steps, but a route's last step is weighed and limited as no other is.
                is_last = place == length - 1
                if held[place] != route[place] or is_last:
                    _forget(levels[place + 1], counts[place + 1])
                    counts[place + 1] = _advance(
                        graph,
                        rules,
                        route,
                        place,
                        cutoffs[i],
                        levels[place],
                        counts[place],
                        levels[place + 1],
                        beam,
                    )
                    held[place:] = -1
                    held[place] = -1 if is_last else route[place]
            end = levels[depth]
            for k in range(len(own)):
                if depth < length:
                    _meet(graph, rules, route, depth, cutoffs[i], end, own[k], out[first + k, column:])
                elif end.slots[unsigned(own[k])]:
                    slot = end.slots[unsigned(own[k])]
                    for weighting in range(WEIGHTINGS):
                        out[first + k, column + weighting] += end.sums[slot - 1, weighting]
            for row in range(counts[depth] if is_open else 0):
                node = unsigned(end.nodes[row])
                if not row_of[node]:
                    for entry in range(out.shape[1]):
                        out[used, entry] = 0
                    names[used], row_of[node] = node, used - first + 1
                    used += 1
                for weighting in range(WEIGHTINGS):
                    out[unsigned(first + row_of[node] - 1), column + weighting] += end.sums[row, weighting]
        for row in range(first, used):
            row_of[unsigned(names[row])] = 0
        for k in range(len(own)):
            total = np.float32(0)
            for entry in range(out.shape[1]):
                out[used, entry] = out[first + k, entry]
                total += out[used, entry]
            names[used] = offsets[i] + k
            used += int(total > 0)
        starts[i + 1] = used
        for k in range(1, LONGEST + 1):
            _forget(levels[k], counts[k])
            counts[k] = 0
    return starts, names[:used]

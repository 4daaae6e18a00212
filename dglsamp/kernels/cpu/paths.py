"""Weighted counts of the walks between two nodes, as far as they are earlier than a time."""

from typing import NamedTuple

import numpy as np

from dglsamp.kernels.cpu.jit import inner_kernel, kernel, leaf_kernel, unsigned
from dglsamp.store.prefetch import prefetch

WEIGHTINGS = 4  # sums per kind of walk
_GRADE_SHIFT = 20  # leaves of a float32 its exponent and three more bits
_SEQUEL_TARGETS, _SEQUEL_REACH = 6, 8
_ANY_TIME = 2**63 - 1
SEQUELS = -2  # in a route, after one step: see `_sequels`
LONGEST = 3  # steps
LATEST = 1, 4, 16  # edges, counted back from a node's last


class WalkGraph(NamedTuple):
    """Step k leads from node v to the entries of segment `v * steps[k, 0] + steps[k, 1]`. `steps[k, 2]` leads back."""

    offsets: np.ndarray
    indices: np.ndarray
    times: np.ndarray  # empty where there are none
    steps: np.ndarray
    changed: np.ndarray  # [rows, 3]: the ascending `v * len(steps) + k`, and a start and stop to use instead


class WalkRules(NamedTuple):
    """Which walks count, and by how much.

    A walk weighs the product of `factors[place, degree]` over its inner nodes, and nothing if a degree lies past that
    table. Weighting 0 is never zero, and weighting 2 says which nodes are the heaviest. With a `span`, weighting 2 also
    has the recency of the walk's first edge, and weighting 3 that of its last.
    """

    routes: np.ndarray  # [routes, LONGEST] of steps, padded with -1 and sorted
    channels: np.ndarray  # per route, whose sums it adds to
    factors: np.ndarray  # float32 [LONGEST - 1, degrees, WEIGHTINGS]
    fanout: int  # edges followed per node: the latest, or evenly spaced ones; 0 for all
    beam: int  # nodes that take a third step, the heaviest first; 0 for all
    ends: int  # nodes that keep the sums of three steps, likewise
    span: float
    gap: float  # the least age


class _Reached(NamedTuple):
    """The nodes that walks have reached after some steps."""

    nodes: np.ndarray
    sums: np.ndarray  # a row per node of the graph; zeros where no walk ends


class _Scales(NamedTuple):
    """Room for choosing the heaviest nodes."""

    weights: np.ndarray  # float32
    bits: np.ndarray  # the same memory, as int32
    tally: np.ndarray  # per class of weight


@inner_kernel
def _changed_row(graph: WalkGraph, step: int, node: int) -> tuple[int, int]:
    key, low, high = node * len(graph.steps) + step, 0, len(graph.changed) - 1
    while low < high:
        middle = (low + high) >> 1
        if graph.changed[middle, 0] < key:
            low = middle + 1
        else:
            high = middle
    if graph.changed[low, 0] != key:
        return -1, -1
    return graph.changed[low, 1], graph.changed[low, 2]


@inner_kernel
def _row(graph: WalkGraph, step: int, node: int, cutoff: int) -> tuple[int, int]:
    start, stop = _changed_row(graph, step, node) if len(graph.changed) else (-1, -1)
    if start < 0:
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
def _inner_degree(graph: WalkGraph, came: int, step: int, node: int, cutoff: int, onward: int) -> int:
    """The longer of the two rows that a walk uses at a node, so that it weighs the same backwards."""
    back = graph.steps[came, 2]
    return onward if back == step else max(onward, _row(graph, back, node, cutoff)[1])


@inner_kernel
def _recency(graph: WalkGraph, rules: WalkRules, edge: int, cutoff: int) -> np.float32:
    return np.float32(rules.span / max(np.float64(cutoff) - graph.times[unsigned(edge)], rules.gap))


@kernel
def end_states(
    graph: WalkGraph, rules: WalkRules, steps: np.ndarray, nodes: np.ndarray, cutoffs: np.ndarray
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
def _keep_heaviest(reached: _Reached, count: int, scales: _Scales, most: int) -> None:
    """Move the `most` heaviest nodes to the front. Weights within an eighth of each other may count as equal.

    Equal ones go by arrival, which no later edge changes.
    """
    for grade in range(len(scales.tally)):
        scales.tally[grade] = 0
    for row in range(count):
        scales.tally[unsigned(scales.bits[row] >> _GRADE_SHIFT)] += 1
    least, room = len(scales.tally) - 1, most
    while scales.tally[least] < room:
        least, room = least - 1, room - scales.tally[least]
    kept = 0
    for row in range(count):
        grade = scales.bits[row] >> _GRADE_SHIFT
        if grade > least or (grade == least and room > 0):
            reached.nodes[kept], reached.nodes[row] = reached.nodes[row], reached.nodes[kept]
            kept, room = kept + 1, room - (grade == least)


@inner_kernel
def _forget(reached: _Reached, start: int, stop: int) -> None:
    for row in range(start, stop):
        for weighting in range(WEIGHTINGS):
            reached.sums[unsigned(reached.nodes[row]), weighting] = 0


@leaf_kernel
def _advance(
    graph: WalkGraph,
    rules: WalkRules,
    route: np.ndarray,
    place: int,
    cutoff: int,
    last: _Reached,
    count: int,
    reached: _Reached,
    scales: _Scales,
) -> int:
    """Take the route's step `place` from the `count` nodes of `last`. Gives the number of nodes reached."""
    step, f, (nodes, sums) = route[place], rules.factors, reached
    if place == 2 and 0 < rules.beam < count:
        for row in range(count):
            node = last.nodes[row]
            degree = _inner_degree(graph, route[1], step, node, cutoff, _row(graph, step, node, cutoff)[1])
            scales.weights[row] = (
                last.sums[unsigned(node), 2] * f[1, unsigned(min(degree, f.shape[1] - 1)), 2]
            )
        _keep_heaviest(last, count, scales, rules.beam)
        count = rules.beam
    is_first = rules.span > 0 and place == 0
    is_last = rules.span > 0 and (place == LONGEST - 1 or route[place + 1] < 0)
    found = 0
    for row in range(count):
        if row + 2 < count:
            prefetch(graph.indices, _row(graph, step, last.nodes[row + 2], _ANY_TIME)[0])
        node = last.nodes[row]
        start, degree = _row(graph, step, node, cutoff)
        a = b = c = d = np.float32(1)
        if place:
            inner = _inner_degree(graph, route[place - 1], step, node, cutoff, degree)
            if inner >= f.shape[1]:
                continue
            a, b = last.sums[node, 0] * f[place - 1, inner, 0], last.sums[node, 1] * f[place - 1, inner, 1]
            c, d = last.sums[node, 2] * f[place - 1, inner, 2], last.sums[node, 3] * f[place - 1, inner, 3]
        taken, stride = degree, 1
        if 0 < rules.fanout < degree and route[1] >= 0:
            if len(graph.times) and graph.times[start] != graph.times[start + degree - 1]:
                start, taken = start + degree - rules.fanout, rules.fanout
            else:
                stride = -(-degree // rules.fanout)
                taken = -(-degree // stride)
        for number in range(taken):
            edge = start + number * stride
            end, early, late = unsigned(graph.indices[unsigned(edge)]), c, d
            if is_first or is_last:
                recency = _recency(graph, rules, edge, cutoff)
                early, late = c * np.sqrt(recency) if is_first else c, d * recency if is_last else d
            nodes[unsigned(found)] = end
            found += sums[end, 0] == 0
            sums[end, 0] += a
            sums[end, 1] += b
            sums[end, 2] += early
            sums[end, 3] += late
    if place == 2 and 0 < rules.ends < found:
        for row in range(found):
            scales.weights[row] = sums[unsigned(nodes[row]), 2]
        _keep_heaviest(reached, found, scales, rules.ends)
        _forget(reached, rules.ends, found)
        return rules.ends
    return found


@leaf_kernel
def _sequels(
    graph: WalkGraph, rules: WalkRules, step: int, source: int, cutoff: int, reached: _Reached
) -> int:
    """What others linked to just before and after they linked to one of the source's latest targets.

    The weightings are a count, closeness in the others' order, and that closeness after and before, for the latest
    target above all. Gives the number of nodes reached.
    """
    (nodes, sums), found = reached, 0
    start, degree = _row(graph, step, source, cutoff)
    for back in range(1, min(degree, _SEQUEL_TARGETS) + 1):
        shared, count = _row(graph, graph.steps[step, 2], graph.indices[start + degree - back], cutoff)
        share = np.float32(1 / np.sqrt(min(count, rules.fanout)) / back)
        for edge in range(shared + max(count - rules.fanout, 0), shared + count):
            if graph.indices[edge] == source:
                continue
            first, length = _row(graph, step, graph.indices[edge], cutoff)
            then = first + _row(graph, step, graph.indices[edge], graph.times[edge])[1]
            for near in range(
                max(then - _SEQUEL_REACH, first), min(then + _SEQUEL_REACH + 1, first + length)
            ):
                end, closeness = (
                    unsigned(graph.indices[unsigned(near)]),
                    share / np.float32(1 + abs(near - then)),
                )
                nodes[unsigned(found)] = end
                found += sums[end, 0] == 0
                sums[end, 0] += 1
                sums[end, 1] += closeness
                sums[end, 2 + (near < then)] += closeness / back
    return found


@leaf_kernel
def _add_at_targets(
    graph: WalkGraph,
    rules: WalkRules,
    route: np.ndarray,
    place: int,
    cutoff: int,
    last: _Reached,
    targets: np.ndarray,
    out: np.ndarray,
    column: int,
) -> None:
    """If the route has a step `place` left, each target takes it backwards. That spares all other nodes."""
    for k in range(len(targets)):
        if place == LONGEST or route[place] < 0:
            for weighting in range(WEIGHTINGS):
                out[k, column + weighting] += last.sums[unsigned(targets[k]), weighting]
            continue
        start, degree = _row(graph, graph.steps[route[place], 2], targets[k], cutoff)
        for edge in range(start, start + degree):
            node = graph.indices[unsigned(edge)]
            if last.sums[unsigned(node), 0]:
                onward = _row(graph, route[place], node, cutoff)[1]
                inner = _inner_degree(graph, route[place - 1], route[place], node, cutoff, onward)
                for weighting in range(WEIGHTINGS if inner < rules.factors.shape[1] else 0):
                    out[k, column + weighting] += (
                        last.sums[node, weighting] * rules.factors[place - 1, inner, weighting]
                    )


@leaf_kernel
def _add_at_ends(
    end: _Reached, count: int, row_of: np.ndarray, out: np.ndarray, column: int, names: np.ndarray, used: int
) -> int:
    """A node that has no row of `out` yet gets the next one. Gives the number of rows in use."""
    for k in range(count):
        node = unsigned(end.nodes[k])
        if not row_of[node]:
            for entry in range(out.shape[1]):
                out[used, entry] = 0
            names[used], row_of[node], used = node, used + 1, used + 1
        for weighting in range(WEIGHTINGS):
            out[unsigned(row_of[node] - 1), column + weighting] += end.sums[node, weighting]
    return used


@leaf_kernel
def _keep_joined(out: np.ndarray, names: np.ndarray, used: int, start: int, stop: int) -> int:
    """Close up the rows from `used` on, which are those of the pairs from `start` to `stop`, leaving out zeros."""
    first = used
    for pair in range(start, stop):
        total = np.float32(0)
        for entry in range(out.shape[1]):
            out[used, entry] = out[first + pair - start, entry]
            total += out[used, entry]
        names[used] = pair
        used += int(total > 0)
    return used


@kernel
def walk_sums(
    graph: WalkGraph,
    rules: WalkRules,
    sources: np.ndarray,
    cutoffs: np.ndarray,
    offsets: np.ndarray,
    targets: np.ndarray,
    sums: np.ndarray,
    row_of: np.ndarray,
    out: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `out` [pairs, channels * WEIGHTINGS] with a row per pair that a walk joins.

    Source i is paired with `targets[offsets[i]:offsets[i + 1]]`, and a pair is named by its place there. With empty
    `offsets`, `targets` is a whole type and each names its own pair. The work then stops before `out` could overflow.
    Gives where each finished source's rows begin, and their names. `sums` [LONGEST, nodes, WEIGHTINGS] and `row_of`
    [nodes] are zeros, and stay so.
    """
    is_open, nodes = len(offsets) == 0, np.empty((LONGEST + 1, len(row_of) + 1), np.int64)
    names, starts = np.empty(len(out), np.int64), np.zeros(len(sources) + 1, np.int64)
    counts, held, used = np.zeros(LONGEST + 1, np.int64), np.empty(LONGEST, np.int64), 0
    weights = np.empty(len(row_of), np.float32)
    scales = _Scales(weights, weights.view(np.int32), np.empty(1 << (31 - _GRADE_SHIFT), np.int32))
    meets = not (is_open or rules.fanout or rules.beam or rules.span)
    for i in range(len(sources)):
        if is_open and used + len(targets) > len(out):
            return starts[: i + 1], names[:used]
        start, stop = (0, 0) if is_open else (offsets[i], offsets[i + 1])
        counts[0], nodes[0, 0], held[:] = 1, sources[i], -1
        out[used : used + stop - start] = 0
        for number in range(len(rules.routes)):
            route, column = rules.routes[number], rules.channels[number] * WEIGHTINGS
            length = 1 + (route[1] >= 0) + (route[2] >= 0)
            depth = length - (meets and length > 1)
            for place in range(depth):
                # Routes share their first steps, but a route's last step is weighed and limited as no other is.
                is_last = place == length - 1
                if held[place] != route[place] or is_last:
                    last, reached = (
                        _Reached(nodes[place], sums[place - 1]),
                        _Reached(nodes[place + 1], sums[place]),
                    )
                    _forget(reached, 0, counts[place + 1])
                    if route[1] == SEQUELS:
                        counts[1] = _sequels(graph, rules, route[0], sources[i], cutoffs[i], reached)
                    else:
                        counts[place + 1] = _advance(
                            graph, rules, route, place, cutoffs[i], last, counts[place], reached, scales
                        )
                    held[place:] = -1
                    held[place] = -1 if is_last else route[place]
            end = _Reached(nodes[depth], sums[depth - 1])
            if is_open:
                used = _add_at_ends(end, counts[depth], row_of, out, column, names, used)
            else:
                _add_at_targets(
                    graph, rules, route, depth, cutoffs[i], end, targets[start:stop], out[used:], column
                )
        for row in range(starts[i], used):
            row_of[unsigned(names[row])] = 0
        starts[i + 1] = used = _keep_joined(out, names, used, start, stop)
        for place in range(LONGEST):
            _forget(_Reached(nodes[place + 1], sums[place]), 0, counts[place + 1])
        counts[:] = 0
    return starts, names[:used]

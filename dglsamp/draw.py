"""The steps that every sampler is made of."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np

from dglsamp.exclusion import Exclusion
from dglsamp.hop import Hop
from dglsamp.kernels import link, pick, scan
from dglsamp.kernels.pick import Picks
from dglsamp.kernels.random import choose_among, derive_key
from dglsamp.norm import ONES, Norm
from dglsamp.store.errors import DglsampError
from dglsamp.topology import Topology, frozen

NO_NODES = np.empty(0, np.int64)
_EDGES_FOR_A_THREAD = 50_000
_LEAST_MASS = 1e-20  # its inverse must fit float32; raising a chance keeps an estimate unbiased


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork inherits no threads."""
    return ThreadPoolExecutor(thread_name_prefix="dglsamp-pick")


class Draw:
    """The making of one batch: a graph, a random key, and the ids of edges to leave out.

    All nodes are int64 arrays of the graph's ids. A sampler picks edges, then links them into a Hop. Every step
    gives what it would give on the graph without the excluded edges.
    """

    def __init__(
        self, graph: Topology, key: int = 0, excluded: np.ndarray | None = None, threads: int = 1
    ) -> None:
        self.graph, self.threads = graph, threads
        self.seeds = NO_NODES  # the batch's output nodes, for the layers below the top
        self._key = key
        positions = NO_NODES if excluded is None else graph.positions_of(excluded)
        self.excluded = Exclusion(graph, positions) if len(positions) else None

    def key(self) -> int:
        """A fresh key at each call."""
        self._key = derive_key(self._key)
        return self._key

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.key())

    def extents(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's first position and its degree."""
        starts, degrees = pick.row_extents(self.graph.indptr, rows)
        return starts, degrees if self.excluded is None else degrees - self.excluded.lost(rows)[1]

    def in_edges(self, rows: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray | None]:
        """(starts, degrees, indices) for a kernel and, where these are a copy, its edges' positions."""
        if self.excluded is None:
            return (*self.extents(rows), self.graph.indices), None
        offsets, positions, sources = self.excluded.remaining(rows)
        return (offsets[:-1], np.diff(offsets), frozen(sources)), positions

    def pick(self, rows: np.ndarray, kernel: Callable[..., Picks], *arguments: Any) -> Picks:
        """kernel(starts, degrees, indices, *arguments), which reads all in-edges of `rows`."""
        edges, positions = self.in_edges(rows)
        return _placed(kernel(*edges, *arguments), positions)

    def row_factors(self, rows: np.ndarray, norm: Norm) -> tuple[np.ndarray, np.ndarray]:
        """P's left factor and the self-loop's weight, for each of `rows`."""
        left, loop = (factor.take(rows) for factor in self.graph.factors(norm)[:2])
        if self.excluded is not None:
            for values, changed in zip((left, loop), self.excluded.factors(norm)):
                self.excluded.amend(rows, values, changed)
        return left, loop

    def right(self, norm: Norm) -> np.ndarray:
        """P's right factor, for all nodes."""
        return self.graph.factors(norm).right if self.excluded is None else self.excluded.right(norm)

    def loop_weights(self, rows: np.ndarray) -> np.ndarray:
        if not len(own := self.graph.loop_weights()):
            return ONES
        own = own.take(rows)
        if self.excluded is not None:
            self.excluded.amend(rows, own, self.excluded.loop_weights)
        return own

    def row_totals(self, rows: np.ndarray, norm: Norm) -> np.ndarray:
        """The sum of each of `rows` in P."""
        graph, right = self.graph, self.right(norm)
        if self.excluded is None:
            sums = graph.derived(("row sums", norm), lambda: scan.row_sums(*graph.edges, right)).take(rows)
        else:
            sums = self.excluded.row_sums(rows, right)
        left, loop = self.row_factors(rows, norm)
        return (left * (sums + (loop * right.take(rows) if len(right) else loop))).astype(np.float32)

    def uniform(self, rows: np.ndarray, fanout: int, replace: bool = False, loops: bool = False) -> Picks:
        starts, degrees = self.extents(rows)
        offsets = pick.uniform_offsets(degrees, fanout, replace, loops)
        picks = offsets, np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.int64)
        arrays = starts, degrees, self.graph.indices, rows
        fill = partial(pick.pick_uniform, *arrays, replace and fanout >= 0, loops, self.key(), picks)
        parts = min(self.threads, 1 + len(picks[1]) // _EDGES_FOR_A_THREAD)
        bounds = [len(rows) * part // parts for part in range(parts + 1)]
        others = [_pool(os.getpid()).submit(fill, low, high) for low, high in zip(bounds[1:], bounds[2:])]
        fill(0, bounds[1])
        for other in others:
            other.result()
        if self.excluded is not None:
            pick.step_over(self.excluded.positions, *self.excluded.lost(rows), self.graph.indices, picks)
        return picks

    def weighted(self, rows: np.ndarray, fanout: int, replace: bool, weights: np.ndarray) -> Picks:
        """Pick in proportion to `weights`, one per edge id."""
        edges, positions = self.in_edges(rows)
        edge_ids = self.graph.edge_ids if positions is None else frozen(self.graph.ids_at(positions))
        try:
            picks = pick.pick_weighted(*edges, weights, edge_ids, fanout, replace, self.key())
        except ValueError as error:
            raise DglsampError(str(error)) from None
        return _placed(picks, positions)

    def coefficients(
        self, rows: np.ndarray, picks: Picks, norm: Norm, row_scale: np.ndarray | None, right: np.ndarray
    ) -> np.ndarray:
        """row_scale[v] * P[v, u] for each pick, with `right` in the place of P's right factor."""
        left, loop = self.row_factors(rows, norm)
        scale = left if row_scale is None else (left * row_scale).astype(np.float32)
        return link.coefficients(*picks, self.graph.weights, scale, loop, frozen(right))

    def link(
        self, rows: np.ndarray, picks: Picks, norm: Norm | None = None, row_scale: np.ndarray | None = None
    ) -> Hop:
        """The hop whose edge u -> v weighs row_scale[v] * P[v, u]. It overwrites the picks' sources."""
        weight = None
        if norm is not None:
            weight = self.coefficients(rows, picks, norm, row_scale, self.right(norm))
        return self.numbered(rows, picks, weight)

    def numbered(self, rows: np.ndarray, picks: Picks, weight: np.ndarray | None) -> Hop:
        """The hop whose sources are `rows`, and then the other nodes picked."""
        offsets, positions, sources = picks
        with self.graph.scratch() as slots:
            nodes = link.relabel(rows, sources, slots)
        return Hop(rows, nodes, len(nodes), offsets, sources, positions, weight)

    def between(
        self,
        rows: np.ndarray,
        members: np.ndarray,
        loops: bool,
        norm: Norm | None = None,
        row_scale: np.ndarray | None = None,
        member_scale: np.ndarray = ONES,
    ) -> Hop:
        """All edges from `members`, its sources, to `rows`. They weigh row_scale[v] * P[v, u] * member_scale[u]."""
        with self.graph.scratch() as slots:
            picks = self.pick(rows, pick.pick_from, rows, members, loops, slots)
        weight = None
        if norm is not None:
            right = self.right(norm)
            if len(right):
                member_scale = (
                    right.take(members) * member_scale if len(member_scale) else right.take(members)
                )
            weight = self.coefficients(rows, picks, norm, row_scale, member_scale.astype(np.float32))
        return Hop(rows, members, len(members), picks[0], picks[2], picks[1], weight)

    def neighbours(self, rows: np.ndarray, fanout: int, norm: Norm, replace: bool = False) -> Hop:
        """An unbiased estimate of P[rows] from up to `fanout` uniform entries a row."""
        picks = self.uniform(rows, fanout, replace, norm.loops)
        ratio = self.ratio(rows, picks[0], norm)
        hop = self.link(rows, picks, norm, ratio)
        hop.extras["ratio"] = ratio
        return hop

    def ratio(self, rows: np.ndarray, offsets: np.ndarray, norm: Norm) -> np.ndarray:
        """Each row's number of entries in P over the number picked."""
        return ((self.extents(rows)[1] + norm.loops) / np.diff(offsets).clip(1)).astype(np.float32)

    def exact(self, rows: np.ndarray, norm: Norm) -> Hop:
        """P[rows]."""
        return self.link(rows, self.uniform(rows, -1, loops=norm.loops), norm)

    def whole_rows(self, rows: np.ndarray, norm: Norm) -> Hop:
        """P[rows] with all the graph's nodes as its sources. It names no edges, so it cannot become a block."""
        if self.excluded is not None:
            return self.exact(rows, norm).over_all(self.graph.num_nodes)
        offsets, columns, weight = link.exact_rows(self.graph.propagation(norm), rows)
        return Hop(rows, None, self.graph.num_nodes, offsets, columns, NO_NODES, weight)

    def column_mass(
        self, rows: np.ndarray, norm: Norm, squared: bool, row_scale: np.ndarray | float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The nodes u that `rows` read, and the sum over v of row_scale[v] * P[v, u], or of its square."""
        (edges, positions), (left, loop) = self.in_edges(rows), self.row_factors(rows, norm)
        weights = self.graph.weights if positions is None else self.graph.weights_at(positions)
        arrays = weights, rows, (left * row_scale).astype(np.float32), loop, self.right(norm)
        with self.graph.scratch() as scratch:
            nodes, mass = scan.column_sums(*edges, *arrays, squared, scratch.view(np.float32))
        return nodes, np.maximum(mass, np.float32(_LEAST_MASS), out=mass)

    def reach(self, rows: np.ndarray) -> np.ndarray:
        """`rows` and their in-neighbours, each once, in no set order."""
        with self.graph.scratch() as scratch:
            marks = scratch.view(np.uint8)[: self.graph.num_nodes]
            return scan.reach(*self.in_edges(rows)[0], rows, marks)

    def among(
        self, nodes: np.ndarray, factors: np.ndarray, table: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`count` draws by factors[k] * table[nodes[k]]: the distinct k, how often each came, and its chance."""
        return choose_among(nodes, frozen(factors), frozen(table), count, self.key())

    def walks(self, starts: np.ndarray, steps: int) -> np.ndarray:
        """Uniform walks against the edges, shape (steps + 1, walks). A walk stays put at a dead end."""
        path = np.empty((steps + 1, len(starts)), np.int64)
        path[0] = starts
        for step in range(steps):
            picks = self.uniform(path[step], 1)
            path[step + 1] = path[step]
            path[step + 1, np.diff(picks[0]) > 0] = picks[2]
        return path

    def chunks(self, rows: np.ndarray, entries: int, row_cost: int = 1) -> Iterator[np.ndarray]:
        """Split `rows` into runs of about `entries` edges, a row counting as `row_cost` more."""
        work = np.cumsum(self.extents(rows)[1] + row_cost)
        if len(rows):
            cuts = np.unique(np.searchsorted(work, np.arange(entries, work[-1], entries)))
            yield from (chunk for chunk in np.split(rows, cuts) if len(chunk))


def _placed(picks: Picks, positions: np.ndarray | None) -> Picks:
    """Picks from a copy of the edges at `positions`, as picks from the graph."""
    if positions is not None:
        stored = picks[1] != pick.LOOP
        picks[1][stored] = positions.take(picks[1][stored])
    return picks


def subset(picks: Picks, kept: np.ndarray) -> Picks:
    """The picks at the ascending places `kept`."""
    offsets, positions, sources = picks
    return np.searchsorted(kept, offsets), positions.take(kept), sources.take(kept)

"""The steps that every sampler is made of."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from dglsamp.hop import Hop
from dglsamp.kernels import link, pick, scan
from dglsamp.kernels.pick import Picks
from dglsamp.kernels.random import derive_key
from dglsamp.norm import ONES, Norm
from dglsamp.store.errors import DglsampError
from dglsamp.topology import Topology

NO_NODES = np.empty(0, np.int64)


class Draw:
    """The making of one batch: a graph, a random key, and the ids of edges to leave out.

    All nodes are int64 arrays of the graph's ids. A sampler picks edges, then links them into a Hop.
    """

    def __init__(self, graph: Topology, key: int = 0, excluded: np.ndarray | None = None) -> None:
        self.graph = graph
        self.seeds = NO_NODES  # the batch's output nodes, for the layers below the top
        self._key = key
        self._excluded = None if excluded is None else np.sort(excluded)

    def key(self) -> int:
        """A fresh key at each call."""
        self._key = derive_key(self._key)
        return self._key

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.key())

    def extents(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's first position and its degree."""
        return pick.row_extents(self.graph.indptr, rows)

    def uniform(self, rows: np.ndarray, fanout: int, replace: bool = False, loops: bool = False) -> Picks:
        return pick.pick_uniform(*self.extents(rows), fanout, replace, loops, self.key())

    def weighted(
        self, rows: np.ndarray, fanout: int, replace: bool, weights: np.ndarray | None = None
    ) -> Picks:
        """Pick in proportion to `weights`, one an edge id; by default, to the graph's own."""
        weights = self.graph.weights if weights is None else weights
        try:
            return pick.pick_weighted(
                *self.extents(rows), weights, self.graph.edge_ids, fanout, replace, self.key()
            )
        except ValueError as error:
            raise DglsampError(str(error)) from None

    def edges_from(self, rows: np.ndarray, members: np.ndarray, loops: bool) -> Picks:
        with self.graph.scratch() as scratch:
            marks = scratch.view(np.uint8)
            return pick.pick_from(*self.extents(rows), self.graph.indices, rows, members, loops, marks)

    def sources(self, rows: np.ndarray, picks: Picks) -> np.ndarray:
        return link.edge_sources(self.graph.indices, rows, *picks)

    def link(
        self,
        rows: np.ndarray,
        picks: Picks,
        norm: Norm | None = None,
        row_scale: np.ndarray | None = None,
        first: np.ndarray | None = None,
        relabel: bool = True,
    ) -> Hop:
        """The hop whose edge u -> v weighs row_scale[v] * P[v, u]. Its sources begin with `first` or `rows`."""
        graph = self.graph
        if self._excluded is not None:
            picks = pick.pick_except(*picks, graph.ids_at(picks[1]), self._excluded)
        sources, weight = self.sources(rows, picks), None
        if norm is not None:
            left, loop, right = graph.factors(norm)
            scale = left[rows] if row_scale is None else (left[rows] * row_scale).astype(np.float32)
            weight = link.coefficients(*picks, sources, graph.weights, scale, loop[rows], right)
        if not relabel:
            return Hop(rows, None, graph.num_nodes, picks[0], sources, picks[1], weight)
        with graph.scratch() as slots:
            nodes = link.relabel(rows if first is None else first, sources, slots)
        return Hop(rows, nodes, len(nodes), picks[0], sources, picks[1], weight)

    def neighbours(self, rows: np.ndarray, fanout: int, norm: Norm, replace: bool = False) -> Hop:
        """An unbiased estimate of P[rows] from up to `fanout` uniform entries a row."""
        picks = self.uniform(rows, fanout, replace, norm.loops)
        ratio = ((self.extents(rows)[1] + norm.loops) / np.diff(picks[0]).clip(1)).astype(np.float32)
        hop = self.link(rows, picks, norm, ratio)
        hop.extras["ratio"] = ratio
        return hop

    def exact(self, rows: np.ndarray, norm: Norm, relabel: bool = True) -> Hop:
        """P[rows]."""
        return self.link(rows, self.uniform(rows, -1, loops=norm.loops), norm, relabel=relabel)

    def column_mass(
        self, rows: np.ndarray, norm: Norm, squared: bool, row_scale: np.ndarray | float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The nodes u that `rows` read, and the sum over v of row_scale[v] * P[v, u], or of its square."""
        left, loop, right = self.graph.factors(norm)
        scale = (left[rows] * row_scale).astype(np.float32)
        nodes, mass = self._column_sums(rows, self.graph.weights, scale, loop[rows], squared)
        if len(right):
            mass *= right.take(nodes) ** (2 if squared else 1)
        return nodes, mass

    def reach(self, rows: np.ndarray) -> np.ndarray:
        """`rows` and their in-neighbours, each once, in no set order."""
        ones = np.ones(len(rows), np.float32)
        return self._column_sums(rows, ONES, ones, ones, False)[0]

    def walks(self, starts: np.ndarray, steps: int) -> np.ndarray:
        """Uniform walks against the edges, shape (steps + 1, walks). A walk stays put at a dead end."""
        path = np.empty((steps + 1, len(starts)), np.int64)
        path[0] = starts
        for step in range(steps):
            picks = self.uniform(path[step], 1)
            path[step + 1] = path[step]
            path[step + 1, np.diff(picks[0]) > 0] = self.sources(path[step], picks)
        return path

    def chunks(self, rows: np.ndarray, entries: int, row_cost: int = 1) -> Iterator[np.ndarray]:
        """Split `rows` into runs of about `entries` edges, a row counting as `row_cost` more."""
        work = np.cumsum(self.extents(rows)[1] + row_cost)
        if len(rows):
            cuts = np.unique(np.searchsorted(work, np.arange(entries, work[-1], entries)))
            yield from (chunk for chunk in np.split(rows, cuts) if len(chunk))

    def _column_sums(
        self, rows: np.ndarray, weights: np.ndarray, scale: np.ndarray, loop: np.ndarray, squared: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        with self.graph.scratch() as scratch:
            sums = scratch.view(np.float32)
            return scan.column_sums(
                *self.extents(rows), self.graph.indices, weights, rows, scale, loop, squared, sums
            )


def distinct(nodes: np.ndarray) -> np.ndarray:
    """np.unique, which is several times slower where it hashes."""
    nodes = np.sort(nodes)
    return nodes[np.diff(nodes, prepend=-1) > 0]


def choose(cumulative: np.ndarray, count: int, generator: np.random.Generator) -> np.ndarray:
    """`count` independent indices, in order, each in proportion to its step in `cumulative`."""
    if not len(cumulative) or cumulative[-1] == 0:
        return NO_NODES
    return np.searchsorted(cumulative, np.sort(generator.random(count)) * cumulative[-1], side="right")

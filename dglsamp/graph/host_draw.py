"""The primitives of sampling as Numba kernels, for one batch."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from dglsamp.graph.block import NO_NODES, Block
from dglsamp.graph.draw import LEAST_MASS, Draw
from dglsamp.graph.exclusion import Exclusion
from dglsamp.graph.norm import Norm
from dglsamp.graph.topology import Topology, read_only
from dglsamp.kernels.cpu import blocks, pick, scan
from dglsamp.kernels.cpu.random import choose, choose_among
from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.prefetch import in_parallel
from dglsamp.store.errors import DglsampError

_EDGES_PER_THREAD = 50_000


class HostDraw(Draw):
    """One group. Every step gives what it would give on the graph without the `excluded` edge ids."""

    def __init__(
        self, graph: Topology, key: int = 0, excluded: np.ndarray | None = None, threads: int = 1
    ) -> None:
        self.graph, self.threads, self._key = graph, threads, key
        positions = NO_NODES if excluded is None else graph.positions_of(excluded)
        self.excluded = Exclusion(graph, positions) if len(positions) else None

    def key(self) -> int:
        """A fresh key at each call."""
        self._key = derive_key(self._key)
        return self._key

    @property
    def state(self) -> int:
        """The key with which another draw would go on from here."""
        return self._key

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.key())

    def table(self, name: Hashable, make: Callable[[], np.ndarray]) -> np.ndarray:
        return self.graph.derived(name, make)

    def at(self, table: np.ndarray, ids: np.ndarray) -> np.ndarray:
        return table.take(ids)

    def csc_rows(self, rows: np.ndarray) -> np.ndarray:
        """The rows of the CSC that hold these nodes' edges."""
        return rows

    def extents(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = self.csc_rows(rows)
        starts, degrees = pick.row_extents(self.graph.indptr, rows)
        return starts, degrees if self.excluded is None else degrees - self.excluded.lost(rows)[1]

    def _in_edges(self, rows: np.ndarray) -> tuple[tuple[np.ndarray, ...], np.ndarray | None]:
        """(starts, degrees, indices) for a kernel and, where these are a copy, its edges' positions."""
        if self.excluded is None:
            return (*self.extents(rows), self.graph.indices), None
        offsets, positions, sources = self.excluded.remaining(self.csc_rows(rows))
        return (offsets[:-1], np.diff(offsets), read_only(sources)), positions

    def _picked(self, rows: np.ndarray, edges: pick.Edges, copied_from: np.ndarray | None = None) -> Block:
        offsets, positions, sources = edges
        if copied_from is not None:
            stored = positions != pick.LOOP
            positions[stored] = copied_from.take(positions[stored])
        return Block(offsets, sources, None, self.graph.num_nodes, rows, None, positions)

    def pick(self, rows: np.ndarray, kernel: Callable[..., pick.Edges], *arguments: object) -> Block:
        """The edges that kernel(starts, degrees, indices, *arguments) keeps, of all in-edges of `rows`."""
        edges, positions = self._in_edges(rows)
        return self._picked(rows, kernel(*edges, *arguments), positions)

    def pick_uniform(
        self, rows: np.ndarray, fanout: int, replace: bool = False, loops: bool = False
    ) -> Block:
        starts, degrees = self.extents(rows)
        offsets = pick.uniform_offsets(degrees, fanout, replace, loops)
        edges = offsets, np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.int64)
        arrays = starts, degrees, self.graph.indices, rows
        fill = partial(pick.pick_uniform, *arrays, replace and fanout >= 0, loops, self.key(), edges)
        parts = min(self.threads, 1 + len(edges[1]) // _EDGES_PER_THREAD)
        bounds = [len(rows) * part // parts for part in range(parts + 1)]
        in_parallel(lambda ends: fill(*ends), list(pairwise(bounds)))
        if self.excluded is not None:
            lost = self.excluded.lost(self.csc_rows(rows))
            pick.skip_excluded(self.excluded.positions, *lost, self.graph.indices, edges)
        return self._picked(rows, edges)

    def pick_weighted(self, rows: np.ndarray, fanout: int, replace: bool, weights: np.ndarray) -> Block:
        edges, positions = self._in_edges(rows)
        edge_ids = self.graph.edge_ids if positions is None else read_only(self.graph.ids_at(positions))
        try:
            picked = pick.pick_weighted(*edges, weights, edge_ids, fanout, replace, self.key())
        except ValueError as error:
            raise DglsampError(str(error)) from None
        return self._picked(rows, picked, positions)

    def induced(self, rows: np.ndarray, sources: np.ndarray, loops: bool) -> Block:
        with self.graph.scratch() as slots:
            block = self.pick(rows, pick.pick_from, rows, sources, loops, slots)
        block.src, block.num_src, block.lists_destinations = sources, len(sources), sources is rows
        return block

    def renumber(self, block: Block) -> Block:
        with self.graph.scratch() as slots:
            block.src = blocks.renumber(block.dst, [block.columns], slots)
        block.num_src = len(block.src)
        return block

    def numbered(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As np.unique with its inverse, but it sorts only the distinct nodes."""
        places = nodes.copy()
        with self.graph.scratch() as slots:
            found = blocks.renumber(NO_NODES, [places], slots)
        order = found.argsort()
        return found[order], order.argsort()[places]

    def row_factors(self, rows: np.ndarray, norm: Norm) -> tuple[np.ndarray, np.ndarray]:
        left, loop = (factor.take(rows) for factor in self.graph.factors(norm)[:2])
        if self.excluded is not None:
            for values, changed in zip((left, loop), self.excluded.factors(norm)):
                self.excluded.amend(rows, values, changed)
        return left, loop

    def column_factors(self, norm: Norm) -> np.ndarray:
        return self.graph.factors(norm).right if self.excluded is None else self.excluded.right(norm)

    def loop_weights(self, rows: np.ndarray) -> np.ndarray:
        own = super().loop_weights(rows)
        if len(own) and self.excluded is not None:
            self.excluded.amend(rows, own, self.excluded.loop_weights)
        return own

    def stored_sums(self, rows: np.ndarray, norm: Norm) -> np.ndarray:
        if self.excluded is None:
            return super().stored_sums(rows, norm)
        return self.excluded.row_sums(rows, self.column_factors(norm))

    def stored_degrees(self, block: Block) -> np.ndarray:
        if not (len(self.graph.weights) and len(block)):
            return block.counts() - 1
        stored = np.where(block.positions == pick.LOOP, 0, self.graph.weights.take(block.positions))
        return np.add.reduceat(stored, block.offsets[:-1])

    def edge_values(self, block: Block, left: np.ndarray, loop: np.ndarray, right: np.ndarray) -> np.ndarray:
        edges = block.offsets, block.positions, block.columns, self.graph.weights
        return blocks.edge_values(
            *edges, np.require(left, np.float32, "W"), loop, read_only(right, np.float32)
        )

    def whole_rows(self, rows: np.ndarray, norm: Norm) -> Block:
        if self.excluded is not None:
            return super().whole_rows(rows, norm)
        offsets, columns, weights = blocks.exact_rows(self.graph.propagation(norm), rows)
        return Block(offsets, columns, weights, self.graph.num_nodes, rows)

    def column_sums(
        self, rows: np.ndarray, norm: Norm, squared: bool, row_scale: np.ndarray | float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        (edges, positions), (left, loop) = self._in_edges(rows), self.row_factors(rows, norm)
        weights = self.graph.weights if positions is None else self.graph.weights_at(positions)
        arrays = weights, rows, (left * row_scale).astype(np.float32), loop, self.column_factors(norm)
        with self.graph.scratch() as scratch:
            nodes, mass = scan.column_sums(*edges, *arrays, squared, scratch.view(np.float32))
        return nodes, np.maximum(mass, np.float32(LEAST_MASS), out=mass)

    def neighbourhood(self, rows: np.ndarray) -> np.ndarray:
        with self.graph.scratch() as scratch:
            marks = scratch.view(np.uint8)[: self.graph.num_nodes]
            return scan.neighbourhood(*self._in_edges(rows)[0], rows, marks)

    def choose(
        self, nodes: np.ndarray, factors: np.ndarray, table: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return choose_among(nodes, read_only(factors), read_only(table), count, self.key())

    def choose_from_all(self, cumulative: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        return choose(cumulative, count, self.key())

    def members(self, parts: np.ndarray, bounds: np.ndarray, order: np.ndarray | None) -> np.ndarray:
        places = np.concatenate([NO_NODES, *(np.arange(bounds[p], bounds[p + 1]) for p in np.unique(parts))])
        return places if order is None else order[places]

    def walks(self, starts: np.ndarray, steps: int) -> np.ndarray:
        """Uniform walks against the edges, shape (steps + 1, walks). A walk stays put at a dead end."""
        path = np.tile(starts, (steps + 1, 1))
        for step in range(steps):
            moves = self.pick_uniform(path[step], 1)
            path[step + 1] = path[step]
            path[step + 1, moves.counts() > 0] = moves.columns
        return path

    def chunks(self, rows: np.ndarray, entries: int, row_cost: int = 1) -> Iterator[np.ndarray]:
        """Split `rows` into runs of about `entries` edges, a row counting as `row_cost` more."""
        work = np.cumsum(self.extents(rows)[1] + row_cost)
        if len(rows):
            cuts = np.unique(np.searchsorted(work, np.arange(entries, work[-1], entries)))
            yield from (chunk for chunk in np.split(rows, cuts) if len(chunk))

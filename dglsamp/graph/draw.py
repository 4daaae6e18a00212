"""The primitives that every sampler is made of. The host and the devices each implement the abstract ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from dglsamp.graph.arrays import Array, float32
from dglsamp.graph.block import Block
from dglsamp.graph.exclusion import Exclusion
from dglsamp.graph.norm import ONES, Norm
from dglsamp.graph.topology import Topology
from dglsamp.kernels.cpu.scan import row_sums

LEAST_MASS = 1e-20  # its inverse must fit float32; raising a probability keeps an estimate unbiased

type Pick = Callable[
    [Any, Array, int], Block
]  # from a draw, rows and a size to edges that are not renumbered


class Draw(ABC):
    """The making of one batch, or of several at once, from a graph and a random key for each.

    A sampler picks some in-edges of the destination nodes `rows`, weighs them, and renumbers their sources. A node of
    a draw is a pair (group, node) with the int64 id `group * num_nodes + node`. Each batch is a group, whose edges
    and random choices keep to itself, and arrays list the groups in order. With one group, the ids are the graph's.
    """

    graph: Topology
    excluded: Exclusion | None = None  # edges to treat as absent
    etype: tuple[str, str, str] | None = None  # the relation that it picks within, on a typed graph

    @abstractmethod
    def table(self, name: Hashable, make: Callable[[], np.ndarray]) -> Array:
        """An array that the graph keeps under `name`, where this back end computes. `make` runs once."""

    @abstractmethod
    def at(self, table: Array, ids: Array) -> Array:
        """The entries, for the nodes `ids`, of a table with one per node of the graph."""

    @abstractmethod
    def extents(self, rows: Array) -> tuple[Array, Array]:
        """Each row's first position in the CSC, and its degree."""

    @abstractmethod
    def pick_uniform(self, rows: Array, fanout: int, replace: bool = False, loops: bool = False) -> Block:
        """Up to `fanout` in-edges per row, or all for -1. With `loops`, a self-loop is one more candidate."""

    @abstractmethod
    def pick_weighted(self, rows: Array, fanout: int, replace: bool, weights: np.ndarray) -> Block:
        """Up to `fanout` in-edges per row, in proportion to `weights`, which is indexed by edge id."""

    @abstractmethod
    def induced(self, rows: Array, sources: Array, loops: bool) -> Block:
        """All edges from the distinct `sources` to `rows`, renumbered. Given the same nodes, their subgraph."""

    @abstractmethod
    def renumber(self, block: Block) -> Block:
        """In place, make the sources the destinations and then the other nodes, in order of appearance."""

    @abstractmethod
    def edge_values(self, block: Block, left: Array, loop: Array, right: Array) -> Array:
        """Per entry (i, j): left[i] * (the edge's weight, or loop[i] for a self-loop) * right[j], in float32."""

    @abstractmethod
    def stored_degrees(self, block: Block) -> Array:
        """Per row of a block that has every self-loop, the total weight of its other edges."""

    @abstractmethod
    def column_sums(
        self, rows: Array, norm: Norm, squared: bool, row_scale: Array = 1.0
    ) -> tuple[Array, Array]:
        """The nodes u that `rows` read, and the sum over v of row_scale[v] * P[v, u], or of its square."""

    @abstractmethod
    def neighbourhood(self, rows: Array) -> Array:
        """`rows` and their in-neighbours, each once."""

    @abstractmethod
    def choose(self, nodes: Array, factors: Array, table: Array, count: int) -> tuple[Array, Array, Array]:
        """Per group, `count` draws of k by factors[k] * table[nodes[k]]: the distinct k, their counts and chances.

        An empty array stands for ones.
        """

    @abstractmethod
    def choose_from_all(self, cumulative: Array, count: int) -> tuple[Array, Array]:
        """Per group, `count` draws of a node, by its step in `cumulative`: the distinct nodes, and their counts."""

    @abstractmethod
    def members(self, parts: Array, bounds: Array, order: Array | None) -> Array:
        """The nodes of the distinct `parts`. Part p holds order[bounds[p]:bounds[p + 1]], or that range itself."""

    def row_factors(self, rows: Array, norm: Norm) -> tuple[Array, Array]:
        """P's left factor and the self-loop's weight, for each of `rows`."""
        factors = self.graph.factors(norm)
        left, loop = (
            self.table((norm, "left"), lambda: factors.left),
            self.table((norm, "loop"), lambda: factors.loop),
        )
        return self.at(left, rows), self.at(loop, rows)

    def column_factors(self, norm: Norm) -> Array:
        """P's right factor, for all nodes; empty for all ones."""
        return self.table((norm, "right"), lambda: self.graph.factors(norm).right)

    def loop_weights(self, rows: Array) -> Array:
        """The weight of each row's self-loop before normalising; empty for all ones."""
        own = self.table("own weights", self.graph.loop_weights)
        return self.at(own, rows) if len(own) else ONES

    def stored_sums(self, rows: Array, norm: Norm) -> Array:
        """Per row, the sum over its edges u -> v of their weight times P's right factor."""
        sums = self.table((norm, "sums"), lambda: row_sums(*self.graph.edges, self.graph.factors(norm).right))
        return self.at(sums, rows)

    def row_sums(self, rows: Array, norm: Norm) -> Array:
        """The sum of each of `rows` in P."""
        (left, loop), right = self.row_factors(rows, norm), self.column_factors(norm)
        return float32(
            left * (self.stored_sums(rows, norm) + (loop * self.at(right, rows) if len(right) else loop))
        )

    def weigh(self, block: Block, norm: Norm, row_scale: Array = None, source_scale: Array = ONES) -> Block:
        """In place, give edge u -> v the weight row_scale[v] * P[v, u] * source_scale[u], by the block's numbers."""
        (left, loop), right = self.row_factors(block.dst, norm), self.column_factors(norm)
        if len(right) and block.src is not None:
            right = self.at(right, block.src)
        if len(source_scale):
            right = right * source_scale if len(right) else source_scale
        block.weights = self.edge_values(block, left if row_scale is None else left * row_scale, loop, right)
        return block

    def weigh_uniform(self, block: Block, norm: Norm) -> Block:
        """In place, make uniformly picked edges an unbiased estimate of their rows of P."""
        block.ratio = float32((self.extents(block.dst)[1] + norm.loops) / block.counts().clip(1))
        return self.weigh(block, norm, block.ratio)

    def layer(self, rows: Array, size: Any, pick: Pick) -> Block:
        """What `pick` keeps of the rows' edges, renumbered. On a typed graph it picks within each relation."""
        return self.renumber(pick(self, rows, size))

    def neighbours(self, rows: Array, fanout: int, norm: Norm, replace: bool = False) -> Block:
        """An unbiased estimate of P[rows] from up to `fanout` uniform entries per row, renumbered."""
        return self.renumber(self.weigh_uniform(self.pick_uniform(rows, fanout, replace, norm.loops), norm))

    def whole_rows(self, rows: Array, norm: Norm) -> Block:
        """P[rows], not renumbered. It may name no positions, so it cannot become a DGL block."""
        return self.weigh(self.pick_uniform(rows, -1, loops=norm.loops), norm)

    def exact(self, rows: Array, norm: Norm) -> Block:
        """P[rows], renumbered."""
        return self.renumber(Draw.whole_rows(self, rows, norm))

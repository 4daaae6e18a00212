"""The part of a grown graph that is computed again, as a small graph of its own."""

from __future__ import annotations

import numpy as np

from dglsamp.graph.block import Block
from dglsamp.graph.growth import Growth, spelled_out
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.new_rows import Appended
from dglsamp.graph.norm import ONES, Norm
from dglsamp.graph.topology import Topology, distinct, mean_weights, read_only
from dglsamp.graph.types import TypedNodes
from dglsamp.kernels.cpu.aggregate import patched_sum
from dglsamp.kernels.cpu.jit import halves_as_bits
from dglsamp.kernels.cpu.timed import renumber_pairs

EDGES_PER_NEW_EDGE = 16  # an old node with more is too little changed to compute again


def nodes_to_compute(growth: Growth, asked: np.ndarray) -> np.ndarray:
    """The `asked` nodes, the new ones, and the old ones that gain a fair share of their edges. That bounds the work."""
    new, targets = growth.new, growth.gains.targets
    touched, gained = np.unique(targets[targets < new.num_old], return_counts=True)
    degrees = growth.graph.indptr[touched + 1] - growth.graph.indptr[touched]
    parts = asked, touched[degrees <= EDGES_PER_NEW_EDGE * gained], np.arange(new.num_old, new.bounds[-1])
    return distinct(np.concatenate(parts))


class Patch(Topology):
    """The whole rows of some `nodes`, which include all new ones, whatever the relation.

    Node i here is `sources[i]` in the grown graph. `nodes` come first, type by type, and then the `border`: their other
    neighbours, whose rows are empty here. Norms go by the degrees in the grown graph.
    """

    def __init__(self, growth: Growth, nodes: np.ndarray) -> None:
        self.growth, self.nodes, self.by_type = growth, nodes, TypedNodes([nodes])
        if growth.types.names[1:]:
            self.nodes = nodes[growth.new.type_of(nodes).argsort(kind="stable")]
            self.by_type = growth.types.split(self.nodes)
        degrees, positions = self._edges()
        columns = growth.sources[positions].astype(np.int64)
        self.sources = renumber_pairs(self.nodes, np.zeros_like(nodes), columns, np.zeros_like(columns))[0]
        self.border = self.sources[len(nodes) :]
        offsets = np.append(0, np.append(degrees, np.zeros_like(self.border)).cumsum())
        super().__init__(
            offsets, columns.astype(growth.graph.indices.dtype), unit_loops=growth.graph.unit_loops
        )
        if (weights := growth.weights(positions)) is not None:  # on the scale of the grown graph's degrees
            self.weighted, self.weights = True, read_only(weights)
        self._by_number = self.sources.argsort()

    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's degree, and the positions of its edges in the grown graph."""
        rows = [
            self.growth.rows(r, self.by_type.nodes[one.target])
            for r, one in enumerate(self.growth.types.relations)
        ]
        counts, parts = [np.diff(offsets) for offsets, _ in rows], [positions for _, positions in rows]
        if len(self.by_type.nodes) == len(rows) == 1:
            return counts[0], parts[0]
        firsts = np.cumsum([0, *self.by_type.counts])
        owners = [np.arange(*firsts[one.target : one.target + 2]) for one in self.growth.types.relations]
        owner, count, positions = map(np.concatenate, (owners, counts, parts))
        order = owner.argsort(kind="stable")
        degrees = np.bincount(owner, count, len(self.nodes)).astype(np.int64)
        return degrees, positions[spelled_out((count.cumsum() - count)[order], count[order])]

    def rows_of(self, nodes: np.ndarray) -> np.ndarray:
        """The numbers here of some of the grown graph's nodes; -1 for those that are not here."""
        rows = self._by_number[
            self.sources.searchsorted(nodes, sorter=self._by_number).clip(max=self.num_nodes - 1)
        ]
        return np.where(self.sources[rows] == nodes, rows, -1)

    def _sums(self, nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.rows_of(nodes) + 1, values, self.num_nodes + 1)[1:]

    def weighted_degrees(self) -> np.ndarray:
        gains, old = self.growth.gains, Appended(self.growth.graph.weighted_degrees())
        return self.derived("degrees", lambda: old[self.sources] + self._sums(gains.targets, gains.weights))

    def loop_weights(self) -> np.ndarray:
        if self.unit_loops or not self.weighted:
            return ONES
        incident, gains = Appended(self.growth.graph.incident_weights())[self.sources], self.growth.gains
        is_counted = (gains.weights > 0) & (np.arange(len(gains.ids)) < len(self.growth.all_added.ids))
        for ends in (gains.targets, gains.sources):
            incident += np.column_stack([self._sums(ends, gains.weights), self._sums(ends, is_counted)])
        return mean_weights(incident)

    def block(self, norm: Norm) -> Block:
        """The rows of P for `nodes`."""
        return self.derived(
            ("block", norm), lambda: HostDraw(self).whole_rows(np.arange(len(self.nodes)), norm)
        )

    def product(self, block: Block, own: np.ndarray, kept: np.ndarray | None) -> np.ndarray:
        """block @ rows. `nodes` have their `own`, and the border has those of the whole graph's table, or ones."""
        rows = np.zeros_like(self.sources) if kept is None else self.sources
        table = read_only(np.ones((1, own.shape[1]), np.float32) if kept is None else halves_as_bits(kept))
        return patched_sum(
            block.offsets, block.columns, block.weights, np.require(own, np.float32, ["C", "W"]), rows, table
        )

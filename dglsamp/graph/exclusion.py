"""A graph less the edges that one batch excludes, at a cost that follows those edges and not the graph."""

from functools import cached_property

import numpy as np

from dglsamp.graph.norm import ONES, Factors, Norm
from dglsamp.graph.topology import Topology, mean_weights, read_only
from dglsamp.kernels.cpu import pick
from dglsamp.kernels.cpu.pick import Edges
from dglsamp.kernels.cpu.scan import incident_weights, row_sums

_ROUNDING = 1e-8  # a float64 sum that loses all but this share has too few digits left for float32


class Exclusion:
    """The edges at the ascending `positions` are absent. Only the factors of the `touched` nodes change."""

    def __init__(self, graph: Topology, positions: np.ndarray) -> None:
        self.graph, self.positions = graph, positions
        self.targets = np.searchsorted(graph.indptr, positions, side="right") - 1
        self._factors: dict[Norm, Factors] = {}
        self._rights: dict[Norm, np.ndarray] = {}

    def lost(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the place of its first excluded edge in `positions`, and how many it has."""
        return pick.runs_of(self.targets, rows)

    def remaining(self, rows: np.ndarray) -> Edges:
        graph = self.graph
        return pick.pick_remaining(*pick.row_extents(graph.indptr, rows), graph.indices, self.positions)

    def row_sums(self, rows: np.ndarray, right: np.ndarray = ONES) -> np.ndarray:
        """For each row, the sum over its remaining edges u -> v of weight * right[u]."""
        offsets, positions, sources = self.remaining(rows)
        return row_sums(offsets, sources, self.graph.weights_at(positions), right)

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.concatenate([self.targets, self.graph.indices.take(self.positions)])

    @cached_property
    def touched(self) -> np.ndarray:
        """A weighted edge also counts in its source's self-loop."""
        return np.unique(self._ends if len(self.graph.weights) else self.targets)

    @cached_property
    def loop_weights(self) -> np.ndarray:
        """Of the touched nodes; empty for all ones."""
        graph = self.graph
        if not len(graph.loop_weights()):
            return ONES
        whole = graph.derived("incident weights", lambda: incident_weights(*graph.edges))[self.touched]
        places, weights = np.searchsorted(self.touched, self._ends), np.tile(graph.weights[self.positions], 2)
        rest = whole - np.column_stack([np.bincount(places, weights), np.bincount(places, weights > 0)])
        if ((rest[:, 1] > 0) & (rest[:, 0] < _ROUNDING * whole[:, 0])).any():
            kept = graph.weights.copy()
            kept[self.positions] = 0
            rest = incident_weights(graph.indptr, graph.indices, read_only(kept))[self.touched]
        return mean_weights(rest)

    def factors(self, norm: Norm) -> Factors:
        """Of the touched nodes."""
        if norm not in self._factors:
            if len(self.graph.weights):
                degree = self.row_sums(self.touched)
            else:
                degree = pick.row_extents(self.graph.indptr, self.touched)[1] - self.lost(self.touched)[1]
            self._factors[norm] = norm.factors(degree, self.loop_weights if norm.loops else ONES)
        return self._factors[norm]

    def right(self, norm: Norm) -> np.ndarray:
        """P's right factor, for all nodes."""
        if norm not in self._rights:
            right = self.graph.factors(norm).right.copy()
            if len(right):
                right[self.touched] = self.factors(norm).right
            self._rights[norm] = read_only(right)
        return self._rights[norm]

    def amend(self, rows: np.ndarray, values: np.ndarray, of_touched: np.ndarray) -> None:
        """Put the touched nodes' values in place of the whole graph's, among the `values` of `rows`."""
        places, counts = pick.runs_of(self.touched, rows)
        values[counts > 0] = of_touched[places[counts > 0]]

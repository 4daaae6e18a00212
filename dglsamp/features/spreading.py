"""Multiplying per-node tables by a graph: by the whole of it, or by a patch whose border keeps its earlier rows."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from dglsamp.features.scaled import propagate
from dglsamp.graph.norm import ONES, Norm
from dglsamp.graph.patch import Patch
from dglsamp.graph.topology import Topology, read_only
from dglsamp.kernels.cpu.scan import row_sums
from dglsamp.runtime.cache import cached_rows

type Keep = Callable[[str, np.ndarray], object]
type Chunks = Callable[[], Iterable[np.ndarray]]


class Spreader:
    """Tables have a row per node. `keep(name, table)` is shown each named table that is spread."""

    is_whole = True

    def __init__(self, graph: Topology, keep: Keep | None = None) -> None:
        self.graph, self.num_nodes, self._keep = graph, graph.num_nodes, keep

    @property
    def degrees(self) -> np.ndarray:
        return np.diff(self.graph.indptr[: self.num_nodes + 1])

    def table(self, key: tuple, width: int, chunks: Chunks) -> np.ndarray:
        return cached_rows(key, (self.num_nodes, width), chunks)

    def _shown(self, name: str | None, table: np.ndarray) -> np.ndarray:
        if self._keep and name:
            self._keep(name, table)
        return table

    def spread(self, name: str | None, norm: Norm, table: np.ndarray, key: object = None) -> np.ndarray:
        """P @ table. With a `key` that names the table, a large product is cached."""
        return propagate(self.graph, norm, self._shown(name, table), key)

    def count(self, name: str, mask: np.ndarray) -> np.ndarray:
        """Each node's number of neighbours in the mask."""
        marks = self._shown(name, read_only(mask[:, None], np.float32))
        return row_sums(self.graph.indptr, self.graph.indices, ONES, marks[:, 0])


class PatchSpreader(Spreader):
    """Tables have a row for each of the patch's `nodes`, and its border has the rows that were `kept`.

    A graph whose nodes are all known spreads no table about that, so a table that was not kept is all ones.
    """

    is_whole = False

    def __init__(self, patch: Patch, kept: Mapping[str, np.ndarray]) -> None:
        super().__init__(patch)
        self.patch, self.num_nodes, self._kept = patch, len(patch.nodes), kept

    def table(self, key: tuple, width: int, chunks: Chunks) -> np.ndarray:
        return np.concatenate(list(chunks()), dtype=np.float32)

    def spread(self, name: str | None, norm: Norm, table: np.ndarray, key: object = None) -> np.ndarray:
        assert name is not None
        return self.patch.product(self.patch.block(norm), table, self._kept.get(name))

    def count(self, name: str, mask: np.ndarray) -> np.ndarray:
        edges = self.patch.block(Norm("mean"))
        ones = edges.with_weights(np.ones(edges.num_edges, np.float32))
        return self.patch.product(ones, mask[:, None], self._kept.get(name))[:, 0]

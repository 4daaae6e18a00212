"""GraphSAINT (Zeng, Zhou, Srivastava, Kannan and Prasanna 2020): random subgraphs, with their bias undone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dglsamp.graph.block import NO_NODES, Block
from dglsamp.graph.draw import Draw
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.norm import Norm
from dglsamp.graph.topology import Topology, distinct
from dglsamp.interop.arguments import whole_number
from dglsamp.kernels.cpu.random import choose
from dglsamp.runtime.cache import Scratch
from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.progress import announce
from dglsamp.samplers.base import SubgraphSampler
from dglsamp.store.errors import DglsampError

if TYPE_CHECKING:
    from dglsamp.interop.graph import AnyGraph

_FEWEST_TRIALS = 200


class SAINTSampler(SubgraphSampler):
    """Every batch is one fresh subgraph, whatever its items: iterate over `torch.arange(steps)`.

    `mode` is "node" (`budget` nodes by degree), "edge" (`budget` edges by 1/d(u) + 1/d(v)) or "walk"
    (`budget` uniform roots, `walk_length` steps each). Trial subgraphs that hold each node `coverage` times on
    average count how often node v and edge u -> v appear; the batch itself counts as one more.

    Edge u -> v weighs C(v) / C(u, v) times its share of the mean, and `dstdata["loss_weight"]` is the
    inverse of v's frequency: sum loss times that, and divide by the number of training nodes in the graph.
    Both are unbiased but for the chance that no trial held the edge or node.
    """

    runs_on_device = False
    needs_one_relation = "its corrections are counted for one mean over all of a node's edges"
    norm = Norm("mean")
    item_name = "subgraph"

    def __init__(
        self,
        num_layers: int,
        budget: int,
        *,
        mode: str = "walk",
        walk_length: int = 2,
        coverage: int = 50,
        **shared: Any,
    ) -> None:
        super().__init__(num_layers, **shared)
        if mode not in ("node", "edge", "walk"):
            raise DglsampError(f"unknown mode {mode!r}: use node, edge or walk")
        self.mode, self.budget = mode, whole_number(budget, "budget", 1)
        self.walk_length = whole_number(walk_length, "walk_length", 1)
        self.coverage = whole_number(coverage, "coverage", 1)

    def num_items(self, g: AnyGraph) -> int:
        return np.iinfo(np.int64).max

    def _nodes(self, draw: HostDraw) -> np.ndarray:
        graph, generator = draw.graph, draw.generator()
        if self.mode == "node":  # an isolated node counts as having one edge, or it would never train
            sums = graph.derived("degree sums", lambda: np.cumsum(np.diff(graph.indptr).clip(1), dtype=float))
            return choose(sums, self.budget, draw.key())[0]
        # A uniform node and one uniform neighbour: that edge's chance follows 1/d(u) + 1/d(v).
        roots = generator.integers(graph.num_nodes, size=self.budget)
        return distinct(draw.walks(roots, self.walk_length if self.mode == "walk" else 1).ravel())

    def _counts(self, g: AnyGraph, graph: Topology) -> Sequence[np.ndarray]:
        """How many trial subgraphs there were, and how many held each node and each edge."""
        name = ("saint", self.mode, self.budget, self.walk_length, self.coverage)

        def count() -> tuple[np.ndarray, ...]:
            announce("Counting how often subgraphs hold each node and edge")
            draw, trials, held = HostDraw(graph, derive_key(*name)), 0, 0
            node_counts = np.zeros(graph.num_nodes, np.float32)
            edge_counts = Scratch(len(graph.indices), 1).table[:, 0]
            while held < self.coverage * graph.num_nodes or trials < _FEWEST_TRIALS:
                nodes = self._nodes(draw)
                node_counts[nodes] += 1
                edge_counts[draw.induced(nodes, nodes, loops=False).positions] += 1
                trials, held = trials + 1, held + len(nodes)
            return np.array([trials], np.float32), node_counts, edge_counts

        return self.shared_tables(g, graph, name, count)

    def subgraph(self, g: AnyGraph, draw: Draw, items: np.ndarray) -> Block:
        assert isinstance(draw, HostDraw)
        if draw.excluded is not None:
            raise DglsampError(
                "SAINTSampler counts on one fixed graph: remove the edges instead of excluding them"
            )
        trials, node_counts, edge_counts = self._counts(g, draw.graph)
        nodes = self._nodes(draw) if len(items) else NO_NODES
        appearances = node_counts.take(nodes) + 1
        block = draw.weigh(draw.induced(nodes, nodes, loops=False), self.norm, appearances)
        block.weights = block.coefficients() / (edge_counts.take(block.positions) + 1)
        block.loss_weights = (trials + 1) / appearances
        return block

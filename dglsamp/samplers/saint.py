"""GraphSAINT (Zeng, Zhou, Srivastava, Kannan and Prasanna 2020): random subgraphs, with their bias undone."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from dglsamp.cache import Scratch
from dglsamp.draw import NO_NODES, Draw
from dglsamp.hop import Hop
from dglsamp.kernels.random import choose, derive_key
from dglsamp.nn.model import GNN, shape_of
from dglsamp.norm import Norm
from dglsamp.samplers.base import Batches, SubgraphSampler, whole_number
from dglsamp.settings import Settings, sampled_layers
from dglsamp.store.errors import DglsampError
from dglsamp.topology import Topology, distinct
from dglsamp.waits import announce

if TYPE_CHECKING:
    from dglsamp.graph import Graph

_NODES_A_BATCH = 8192
_FEW_LABELS = 256  # in a batch; fewer make its gradient noisy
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

    def num_items(self, g: Any) -> int:
        return np.iinfo(np.int64).max

    def _nodes(self, draw: Draw) -> np.ndarray:
        graph, generator = draw.graph, draw.generator()
        if self.mode == "node":  # an isolated node counts as having one edge, or it would never train
            sums = graph.derived("degree sums", lambda: np.cumsum(np.diff(graph.indptr).clip(1), dtype=float))
            return choose(sums, self.budget, draw.key())[0]
        # A uniform node and one uniform neighbour: that edge's chance follows 1/d(u) + 1/d(v).
        roots = generator.integers(graph.num_nodes, size=self.budget)
        return distinct(draw.walks(roots, self.walk_length if self.mode == "walk" else 1).ravel())

    def _counts(self, g: Any, graph: Topology) -> tuple[np.ndarray, ...]:
        """How many trial subgraphs there were, and how many held each node and each edge."""
        name = ("saint", self.mode, self.budget, self.walk_length, self.coverage)

        def count() -> tuple[np.ndarray, ...]:
            announce("Counting how often subgraphs hold each node and edge")
            draw, trials, held = Draw(graph, derive_key(*name)), 0, 0
            node_counts, edge_counts = (
                np.zeros(graph.num_nodes, np.float32),
                Scratch(len(graph.indices), 1).table[:, 0],
            )
            while held < self.coverage * graph.num_nodes or trials < _FEWEST_TRIALS:
                nodes = self._nodes(draw)
                node_counts[nodes] += 1
                edge_counts[draw.between(nodes, nodes, loops=False).positions] += 1
                trials, held = trials + 1, held + len(nodes)
            return np.array([trials], np.float32), node_counts, edge_counts

        return self.prepared(g, graph, name, count)

    def subgraph(self, g: Any, draw: Draw, items: np.ndarray) -> Hop:
        if draw.excluded is not None:
            raise DglsampError(
                "SAINTSampler counts on one fixed graph: remove the edges instead of excluding them"
            )
        trials, node_counts, edge_counts = self._counts(g, draw.graph)
        nodes = self._nodes(draw) if len(items) else NO_NODES
        appearances = node_counts.take(nodes) + 1
        hop = draw.between(nodes, nodes, False, self.norm, appearances)
        hop.weight = hop.coefficients() / (edge_counts.take(hop.positions) + 1)
        hop.dst_data["loss_weight"] = (trials + 1) / appearances
        return hop


def _nodes_a_draw(s: Settings) -> int:
    return {"node": 1, "edge": 2, "walk": s.walk_length + 1}[s.mode]


def defaults(s: Settings, g: Graph) -> dict[str, Any]:
    training = len(g.split("train", None if s.inductive else s.split))
    holds_few_labels = training * _NODES_A_BATCH < _FEW_LABELS * g.num_nodes()
    nodes = min(g.num_nodes(), _NODES_A_BATCH * (2 if holds_few_labels else 1))
    return {"budget": max(1, nodes // _nodes_a_draw(s))}


def model(s: Settings, features: int, outputs: int) -> GNN:
    return GNN(features, outputs, norm=SAINTSampler.norm, root=True, **shape_of(s))


def batches(s: Settings, g: Graph, model: GNN, ranks: int) -> Batches:
    sampler = SAINTSampler(
        sampled_layers(s), s.budget, mode=s.mode, walk_length=s.walk_length, coverage=s.coverage
    )
    steps = -(-g.num_nodes() // (s.budget * _nodes_a_draw(s) * ranks))
    return Batches(sampler, ranks, np.arange(steps * ranks))

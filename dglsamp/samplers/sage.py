"""GraphSAGE (Hamilton, Ying and Leskovec 2017): a few neighbours of each node."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from dglsamp._dgl import dgl
from dglsamp.draw import Draw
from dglsamp.hop import Hop
from dglsamp.nn.model import GNN, shape_of
from dglsamp.norm import Norm
from dglsamp.samplers.base import Batches, Sampler, layer_list
from dglsamp.settings import Settings, fanouts_of, usual_fanouts
from dglsamp.store.errors import DglsampError
from dglsamp.topology import frozen

if TYPE_CHECKING:
    from dglsamp.graph import Graph


class SAGESampler(Sampler):
    """Takes the arguments of `dgl.dataloading.NeighborSampler`, and samples as it does.

    The mean over a node's sampled neighbours estimates the mean over all. On a weighted store, and without
    `prob`, the sum under `edata["weight"]` estimates the weighted mean.
    """

    norm = Norm("mean")
    normalised = False

    def __init__(
        self,
        fanouts: Sequence[int],
        edge_dir: str = "in",
        prob: str | None = None,
        mask: str | None = None,
        replace: bool = False,
        prefetch_node_feats: Any = None,
        prefetch_labels: Any = None,
        prefetch_edge_feats: Any = None,
        output_device: Any = None,
        fused: bool = True,  # a choice between two of DGL's kernels, without effect here
        *,
        seed: int | None = None,
    ) -> None:
        super().__init__(prefetch_node_feats, prefetch_labels, prefetch_edge_feats, output_device, seed)
        if edge_dir != "in":
            raise DglsampError(f"edge_dir={edge_dir!r} is not supported: sample the reversed graph instead")
        if prob is not None and mask is not None:
            raise DglsampError("give prob or mask, not both")
        self.sizes = self.fanouts = layer_list(fanouts, "fanouts", -1)
        self.prob, self.replace = prob or mask, bool(replace)

    def hop(self, g: Any, draw: Draw, rows: np.ndarray, size: int) -> Hop:
        if draw.graph.weighted and (self.prob is None or size < 0):
            return draw.neighbours(rows, size, self.norm, self.replace)
        if self.prob is None:
            return draw.link(rows, draw.uniform(rows, size, self.replace))
        return draw.link(rows, draw.weighted(rows, size, self.replace, self._sampling_weights(g)))

    def _sampling_weights(self, g: Any) -> np.ndarray:
        if not isinstance(g, dgl.DGLGraph):
            weights = g.get_edge_storage(self.prob).table
        elif self.prob in g.edata:
            weights = g.edata[self.prob].detach()
        else:
            raise DglsampError(f"the graph has no edata[{self.prob!r}] to sample by")
        if weights.numel() != g.num_edges() or weights.dtype in (torch.float16, torch.bfloat16):
            raise DglsampError(f"edata[{self.prob!r}] must hold one float32, float64 or bool an edge")
        return frozen(weights.numpy().reshape(-1))


def defaults(s: Settings, g: Graph) -> dict[str, Any]:
    if s.weighted_sampling and g.store.weights is None:
        raise DglsampError("--weighted-sampling needs edge weights: ingest the graph with --weight")
    if s.weighted_sampling and s.replace is False:
        raise DglsampError(
            "--weighted-sampling draws with replacement, which keeps the weighted mean unbiased"
        )
    if s.aggregator_width and s.aggregator not in ("pool", "lstm"):
        raise DglsampError("--aggregator-width applies to the pool and lstm aggregators")
    return {
        "fanouts": usual_fanouts(s.layers),
        "replace": s.weighted_sampling,
        "l2_norm": s.unsupervised,
    }


def model(s: Settings, features: int, outputs: int) -> GNN:
    return GNN(
        features,
        outputs,
        norm=SAGESampler.norm,
        root=True,
        aggregator=s.aggregator,
        aggregator_width=s.aggregator_width,
        weigh_messages=not s.weighted_sampling,
        l2_norm=s.l2_norm,
        **shape_of(s),
    )


def batches(s: Settings, g: Graph, model: GNN, ranks: int) -> Batches:
    prob = "weight" if s.weighted_sampling else None
    return Batches(SAGESampler(fanouts_of(s), prob=prob, replace=s.replace), s.batch_size)

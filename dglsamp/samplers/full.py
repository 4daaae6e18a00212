"""No sampling: the exact GCN (Kipf and Welling 2017) that the other methods are held against."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from dglsamp.draw import Draw
from dglsamp.hop import Hop
from dglsamp.nn.model import GNN, shape_of
from dglsamp.norm import Norm
from dglsamp.samplers.base import Batches, Sampler, whole_number
from dglsamp.settings import Settings, sampled_layers

if TYPE_CHECKING:
    from dglsamp.graph import Graph


class FullSampler(Sampler):
    """Every neighbour of every node: each block is the rows of P exactly."""

    def __init__(self, num_layers: int, *, norm: Norm | str = "gcn", **shared: Any) -> None:
        super().__init__(**shared)
        self.sizes, self.norm = [-1] * whole_number(num_layers, "num_layers", 1), Norm.of(norm)

    def hop(self, g: Any, draw: Draw, rows: np.ndarray, size: int) -> Hop:
        return draw.exact(rows, self.norm)


def defaults(s: Settings, g: Graph) -> dict[str, Any]:
    return {"batch_size": g.num_nodes()}


def model(s: Settings, features: int, outputs: int) -> GNN:
    return GNN(features, outputs, norm=Norm(s.norm), root=s.norm == "mean", **shape_of(s))


def batches(s: Settings, g: Graph, model: GNN, ranks: int) -> Batches:
    return Batches(FullSampler(sampled_layers(s), norm=model.norm), s.batch_size)

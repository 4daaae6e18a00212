"""`dglsamp.precompute`: the first layer's aggregation, done once."""

from typing import Any

import torch

from dglsamp._dgl import dgl
from dglsamp.features import propagate
from dglsamp.kernels.random import derive_key
from dglsamp.norm import Norm
from dglsamp.topology import topology_of
from dglsamp.transfer import view


def precompute(g: Any, norm: Norm | str = "gcn", root: bool = False) -> torch.Tensor:
    """P X for all nodes of a store or a DGLGraph; with `root`, [X | P X]. Index it with a batch's input nodes.

    A large result is a read-only map of a cached file.
    """
    graph = topology_of(g)
    if isinstance(g, dgl.DGLGraph):
        features = g.ndata["feat"].detach().float().contiguous().numpy()
        key: object = derive_key(
            "mean loops", graph.indptr, graph.indices, graph.weights, features.shape, features
        )
    else:
        features, key = g.features, g.cache_key
    return view(propagate(graph, Norm.of(norm), features, key, root))

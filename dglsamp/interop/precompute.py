"""`dglsamp.precompute`: the first layer's aggregation, done once."""

import torch

from dglsamp.features.scaled import propagate
from dglsamp.graph.norm import Norm
from dglsamp.interop.backend import dgl
from dglsamp.interop.graph import AnyGraph
from dglsamp.interop.in_memory import topology_of
from dglsamp.ops.table import require_dense
from dglsamp.runtime.cache import writable
from dglsamp.runtime.keys import derive_key


def precompute(g: AnyGraph, norm: Norm | str = "gcn", root: bool = False) -> torch.Tensor:
    """P X for all nodes of a store or a DGLGraph; with `root`, [X | P X]. Index it with a batch's input nodes.

    A large result is mapped from a cached file, and takes memory only where it is written to.
    """
    graph = topology_of(g, read=slice(None))
    if isinstance(g, dgl.DGLGraph):
        features = g.ndata["feat"].detach().float().contiguous().numpy()
        key: object = derive_key(
            "mean loops", graph.indptr, graph.indices, graph.weights, features.shape, features
        )
    else:
        if g.raw_features.is_wide:
            require_dense(g.num_nodes(), g.num_features * (1 + root))
        features, key = g.unscaled.dense, g.cache_key
    return torch.from_numpy(writable(propagate(graph, Norm.of(norm), features, key, root)))

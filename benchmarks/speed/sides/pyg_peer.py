"""PyG's loaders, on pyg-lib, and its layers."""

from itertools import accumulate
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch_geometric.data import Data, HeteroData
from torch_geometric.loader import ClusterData, ClusterLoader, NeighborLoader
from torch_geometric.nn import GCNConv, SAGEConv
from torch_geometric.typing import WITH_PYG_LIB
from torch_geometric.utils import add_self_loops, spmm

from benchmarks.speed.sides.data import Step
from benchmarks.speed.sides.network import SAGE, Network, inference, masked_loss, training
from benchmarks.speed.sides.rgcn import RGCN

if not WITH_PYG_LIB:
    raise ImportError("pyg-lib does not load, so PyG would sample with its slower fallback")


def _for_transfer(batch):
    """Fewer bytes to pass between processes and to the GPU, where the features are gathered."""
    del batch.e_id, batch.input_id
    batch.n_id, batch.edge_index = batch.n_id.int(), batch.edge_index.int()
    return batch


def _typed_loader(data, job, workers):
    graph, seeds, timing = HeteroData(), data.stream(job), {}
    for name, count in data.counts(job).items():
        graph[name].num_nodes = count
    for etype in job.etypes:
        indptr, indices = data.csc(etype)
        graph[etype].edge_index = torch.stack([indices, torch.repeat_interleave(indptr.diff())])
    if job.features:
        graph.set_value_dict("x", data.typed_features(job))
        graph[job.target].y = data["labels"]
    if job.timed:  # PyG would also show what has a seed's very time
        graph[job.target].time = data["times"]
        timing = {"time_attr": "time", "input_time": data["times"][seeds] - 1}
    shared = {"batch_size": job.batch, "num_workers": workers, "is_sorted": True}
    return NeighborLoader(graph, job.fanouts[::-1], (job.target, seeds), **shared, **timing)


def _loader(data, job, workers, sparse=None):
    if job.relations:
        return _typed_loader(data, job, workers)
    graph = Data(edge_index=data["edges"], num_nodes=len(data["indptr"]) - 1)
    shared = {"batch_size": job.batch, "num_workers": workers}
    if job.device == "cuda":
        shared |= {"pin_memory": True, "transform": _for_transfer}
    elif job.features:
        graph.x, graph.y = None if sparse else data["features"], data["labels"]
    if job.method == "sage":
        return NeighborLoader(graph, job.fanouts[::-1], data.stream(job), is_sorted=True, **shared)

    class GivenClusters(ClusterData):
        def _metis(self, edge_index, num_nodes):
            return data["parts"]

    graph.edge_index = add_self_loops(graph.edge_index, num_nodes=graph.num_nodes)[0]
    graph.train_mask = data.train_mask()
    clusters = GivenClusters(graph, job.parts, log=False, sparse_format="csc")
    return ClusterLoader(clusters, sampler=data.stream(job).tolist(), **shared)


class _EdgeList(NamedTuple):
    edges: torch.Tensor
    destinations: int


def _adjacency(edges, sources, destinations, layout):
    """`edges` are sorted by destination."""
    if layout == "edges":
        return _EdgeList(edges, destinations)
    if layout == "torch_sparse":
        from torch_sparse import SparseTensor

        sizes = (destinations, sources)
        return SparseTensor(row=edges[1], col=edges[0], sparse_sizes=sizes, is_sorted=True, trust_data=True)
    offsets = torch.searchsorted(edges[1], torch.arange(destinations + 1, device=edges.device))
    ones = torch.ones(edges.shape[1], device=edges.device)
    return torch.sparse_csr_tensor(offsets, edges[0], ones, (destinations, sources))


class _SAGE(SAGE):
    def __init__(self, job, sparse):
        super().__init__(
            job,
            SAGEConv,
            lambda layer: (layer.lin_r.weight.T, layer.lin_l.weight.T, layer.lin_l.bias),
            sparse,
        )

    def mean(self, graph, h):
        return spmm(graph, h, "mean")

    def convolve_dense(self, layer, graph, h):
        if isinstance(graph, _EdgeList):
            return layer((h, h[: graph.destinations]), graph.edges)
        return layer((h, h[: graph.size(0)]), graph)


class _RGCN(RGCN):
    """Its graph is the adjacency of each relation."""

    def destinations(self, graph, node_type):
        return next(matrix.size(0) for etype, matrix in graph.items() if etype[2] == node_type)

    def mean(self, graph, etype, h):
        return spmm(graph[etype], h, "mean")


def _trimmed(job, batch, layout):
    """Per layer, only the relations, edges and nodes that the next one reads."""
    for hops, into in zip(range(len(job.fanouts), 0, -1), job.typed_layers):
        graph = {}
        for etype in (etype for etypes in into.values() for etype in etypes):
            edges = batch[etype].edge_index[:, : sum(batch[etype].num_sampled_edges[:hops])]
            sources, targets = (batch[name].num_sampled_nodes for name in etype[::2])
            graph[etype] = _adjacency(edges, sum(sources[: hops + 1]), sum(targets[:hops]), layout)
        yield graph


class _ClusterGCN(Network):
    def __init__(self, job):
        super().__init__(
            job,
            lambda inputs, outputs: GCNConv(inputs, outputs, normalize=False, aggr="mean"),
            lambda layer: (layer.lin.weight.T, layer.bias),
        )

    def convolve(self, layer, graph, h):
        return layer(h, graph)


def _step(batch):
    return Step(batch.num_nodes, batch.num_edges)


def sample(data, job, workers):
    return map(_step, _loader(data, job, workers))


def train(data, job, workers, layout, sparse=None):
    model = _RGCN(job) if job.relations else _ClusterGCN(job) if job.subgraphs else _SAGE(job, sparse)
    table = data.sparse_features() if sparse else None

    def subgraph_loss(batch):
        graph = _adjacency(batch.edge_index, batch.num_nodes, batch.num_nodes, layout)
        logits = model([graph] * len(model.layers), batch.x)
        return masked_loss(logits, batch.y, batch.train_mask), _step(batch)

    def trimmed_loss(batch):
        """Each layer computes only the nodes that the next one reads, as with DGL's blocks."""
        if job.device == "cuda":
            ids = batch.n_id.to(job.device, non_blocking=True)
            batch.edge_index = batch.edge_index.to(job.device, non_blocking=True).long()
            batch.x = data.on(job.device, "features").index_select(0, ids)
            batch.y = data.on(job.device, "labels").index_select(0, ids[: batch.batch_size])
        nodes, edges = list(accumulate(batch.num_sampled_nodes)), list(accumulate(batch.num_sampled_edges))
        graphs = [
            _adjacency(batch.edge_index[:, : edges[hop]], nodes[hop + 1], nodes[hop], layout)
            for hop in reversed(range(len(edges)))
        ]
        x = table[batch.n_id.numpy()] if sparse else batch.x
        return F.cross_entropy(model(graphs, x), batch.y[: batch.batch_size]), _step(batch)

    def typed_loss(batch):
        logits = model(_trimmed(job, batch, layout), batch.x_dict)
        return F.cross_entropy(logits, batch[job.target].y[: len(logits)]), _step(batch)

    loss_of = typed_loss if job.relations else subgraph_loss if job.subgraphs else trimmed_loss
    return training(model, job, _loader(data, job, workers, sparse), loss_of)


def infer(data, job, layout, sparse=None):
    edges, features = data["edges"], data.sparse_features() if sparse else data["features"]
    graph = _adjacency(edges, features.shape[0], features.shape[0], layout)
    return inference(_SAGE(job, sparse), graph, features, data["held_out"], edges.shape[1])

"""DGL's own samplers, loader and layers."""

import pickle
import tempfile

import dgl
import torch
import torch.nn.functional as F
from dgl import dataloading
from dgl.nn import GraphConv, SAGEConv

from benchmarks.speed.sides.data import Step, block_step
from benchmarks.speed.sides.dgl_graph import dgl_graph, dgl_heterograph, require_build_for
from benchmarks.speed.sides.network import SAGE, Network, inference, masked_loss, training
from benchmarks.speed.sides.rgcn import RGCN


def _cluster_sampler(data, job, graph):
    """Reads the store's partition through the sampler's cache file."""
    bounds = F.pad(torch.bincount(data["parts"]).cumsum(0), (1, 0))
    with tempfile.NamedTemporaryFile() as cache:
        pickle.dump((bounds, torch.argsort(data["parts"], stable=True).to(graph.idtype)), cache)
        cache.flush()
        return dataloading.ClusterGCNSampler(graph, job.parts, cache.name, prefetch_ndata=list(graph.ndata))


def _typed_graph(data, job, bits):
    graph = dgl_heterograph(data, job, bits)
    if job.features:
        graph.ndata["feat"], graph.ndata["label"] = data.typed_features(job), job.by_type(data["labels"])
    return graph


def _graph(data, job, bits, sparse):
    graph = dgl_graph(data, bits).to(job.device)
    if job.subgraphs:  # walks and induced subgraphs read other formats
        graph = graph.formats(["coo", "csr", "csc"])
    if job.method == "cluster":
        graph = graph.add_self_loop()  # once, not for each batch
        graph.ndata["train_mask"] = data.train_mask()
    if job.features:
        graph.ndata["label"] = data.on(job.device, "labels")
        if not sparse:
            graph.ndata["feat"] = data.on(job.device, "features")
    return graph


def _loader(data, job, bits, workers, fused=True, sparse=None):
    require_build_for(job.device)
    graph = _typed_graph(data, job, bits) if job.relations else _graph(data, job, bits, sparse)
    if job.method == "cluster":
        sampler = _cluster_sampler(data, job, graph)
    elif job.method == "saint":
        sampler = dataloading.SAINTSampler("walk", (job.roots, job.walk_length))
    elif job.method == "labor":
        sampler = dataloading.LaborSampler(job.fanouts)
    else:
        prefetch = {"prefetch_labels": ["label"]} if sparse else job.prefetch
        sampler = dataloading.NeighborSampler(job.fanouts, fused=fused, **prefetch)
    items = job.by_type(data.stream(job).to(job.device, graph.idtype))
    return dataloading.DataLoader(graph, items, sampler, batch_size=job.batch, num_workers=workers)


def _subgraph_step(graph):
    return Step(graph.num_nodes(), graph.num_edges())


def sample(data, job, **setting):
    batches = _loader(data, job, **setting)
    return map(_subgraph_step, batches) if job.subgraphs else (block_step(batch[2]) for batch in batches)


class DGLSAGE(SAGE):
    def __init__(self, job, sparse):
        super().__init__(
            job,
            lambda inputs, outputs: SAGEConv(inputs, outputs, "mean"),
            lambda layer: (layer.fc_self.weight.T, layer.fc_neigh.weight.T, layer.fc_self.bias),
            sparse,
        )

    def mean(self, graph, h):
        return dgl.ops.copy_u_mean(graph, h)

    def convolve_dense(self, layer, graph, h):
        """A SAGEConv that narrows would project all of a block's sources, many times dglsamp's products."""
        if graph.is_block:
            return layer.fc_self(h[: graph.num_dst_nodes()]) + layer.fc_neigh(self.mean(graph, h))
        return layer(graph, h)


class DGLRGCN(RGCN):
    def destinations(self, graph, node_type):
        return graph.num_dst_nodes(node_type)

    def mean(self, graph, etype, h):
        return dgl.ops.copy_u_mean(graph[etype], h)


def sage_network(job, sparse):
    return DGLRGCN(job) if job.relations else DGLSAGE(job, sparse)


def _cluster_network(job):
    return Network(
        job,
        lambda inputs, outputs: GraphConv(inputs, outputs, norm="right", allow_zero_in_degree=True),
        lambda layer: (layer.weight, layer.bias),
    )


def train(data, job, sparse=None, **setting):
    model = _cluster_network(job) if job.subgraphs else sage_network(job, sparse)
    table = data.sparse_features() if sparse else None

    def subgraph_loss(graph: dgl.DGLGraph):
        logits = model([graph] * len(model.layers), graph.ndata["feat"])
        return masked_loss(logits, graph.ndata["label"], graph.ndata["train_mask"]), _subgraph_step(graph)

    def block_loss(batch):
        inputs, _, blocks = batch
        logits = model(blocks, table[inputs.numpy()] if sparse else blocks[0].srcdata["feat"])
        seeds = blocks[-1].dstnodes[job.target].data if job.relations else blocks[-1].dstdata
        return F.cross_entropy(logits, seeds["label"]), block_step(blocks)

    batches = _loader(data, job, sparse=sparse, **setting)
    return training(model, job, batches, subgraph_loss if job.subgraphs else block_loss)


def infer(data, job, bits, sparse=None):
    graph, features = dgl_graph(data, bits), data.sparse_features() if sparse else data["features"]
    return inference(DGLSAGE(job, sparse), graph, features, data["held_out"], graph.num_edges())

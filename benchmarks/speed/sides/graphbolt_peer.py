"""GraphBolt's pipeline, with DGL's layers."""

import torch.nn.functional as F
from dgl import graphbolt as gb

from benchmarks.speed.sides.data import block_step
from benchmarks.speed.sides.dgl_graph import adjacency, require_build_for
from benchmarks.speed.sides.dgl_peer import DGLSAGE
from benchmarks.speed.sides.network import training

if not hasattr(gb, "DataLoader"):
    raise ImportError("GraphBolt does not load beside this torch")


def _loader(data, job, bits, workers, sparse=None):
    require_build_for(job.device)
    indptr, indices = adjacency(data, bits)
    graph = gb.fused_csc_sampling_graph(indptr, indices)
    pipe = gb.ItemSampler(gb.ItemSet(data.stream(job).to(indices.dtype), names="seeds"), job.batch)
    if job.device == "cuda":  # with the seeds copied first, every later stage runs on the GPU
        graph, pipe = graph.to(job.device), pipe.copy_to(job.device)
    pipe = (pipe.sample_layer_neighbor if job.method == "labor" else pipe.sample_neighbor)(graph, job.fanouts)
    if job.features and not sparse:
        table = gb.TorchBasedFeature(data.on(job.device, "features"))
        features = gb.BasicFeatureStore({("node", None, "feat"): table})
        pipe = pipe.fetch_feature(features, node_feature_keys=["feat"])
    return gb.DataLoader(pipe, num_workers=workers)


def sample(data, job, **setting):
    return (block_step(batch.blocks) for batch in _loader(data, job, **setting))


def train(data, job, sparse=None, **setting):
    model, labels = DGLSAGE(job, sparse), data.on(job.device, "labels")
    table = data.sparse_features() if sparse else None

    def loss_of(batch):
        blocks = batch.blocks
        logits = model(blocks, table[batch.input_nodes.numpy()] if sparse else batch.node_features["feat"])
        return F.cross_entropy(logits, labels[batch.seeds]), block_step(blocks)

    return training(model, job, _loader(data, job, sparse=sparse, **setting), loss_of)

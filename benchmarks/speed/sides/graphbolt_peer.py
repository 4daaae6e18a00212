"""GraphBolt's pipeline, with DGL's layers."""

from itertools import accumulate

import torch
import torch.nn.functional as F
from dgl import graphbolt as gb

from benchmarks.speed.sides.data import block_step
from benchmarks.speed.sides.dgl_graph import adjacency, require_build_for
from benchmarks.speed.sides.dgl_peer import sage_network
from benchmarks.speed.sides.network import training

if not hasattr(gb, "DataLoader"):
    raise ImportError("GraphBolt does not load beside this torch")


def _typed_graph(data, job):
    """One CSC for all types, in which a node's edges are in the order of their relations."""
    counts = data.counts(job)
    bounds = list(accumulate(counts.values(), initial=0))
    first = dict(zip(counts, bounds))
    lengths = torch.zeros(bounds[-1], len(job.etypes), dtype=torch.int32)
    rows = {name: slice(first[name], first[name] + count) for name, count in counts.items()}
    for number, etype in enumerate(job.etypes):
        lengths[rows[etype[2]], number] = data.csc(etype)[0].diff()
    numbers = torch.arange(len(job.etypes), dtype=torch.uint8)
    type_per_edge = numbers.repeat(bounds[-1]).repeat_interleave(lengths.flatten())
    indices = torch.empty(len(type_per_edge), dtype=torch.int32)
    for number, etype in enumerate(job.etypes):
        indices.masked_scatter_(type_per_edge == number, data.csc(etype)[1] + first[etype[0]])
    times = torch.full((bounds[-1],), -1)  # before any seed
    if job.timed:
        times[rows[job.target]] = data["times"]
    return gb.fused_csc_sampling_graph(
        F.pad(lengths.sum(1).cumsum(0), (1, 0)).int(),
        indices,
        torch.tensor(bounds, dtype=torch.int32),
        type_per_edge,
        {name: number for number, name in enumerate(counts)},
        {":".join(etype): number for number, etype in enumerate(job.etypes)},
        {"time": times},
    )


def _typed_pipe(data, job):
    graph, seeds = _typed_graph(data, job), data.stream(job)
    # A single number would be shared among a node's relations.
    fanouts = [torch.full((len(job.etypes),), fanout) for fanout in job.fanouts]
    columns = {"seeds": seeds.int()} | ({"timestamp": data["times"][seeds]} if job.timed else {})
    items = gb.ItemSet(tuple(columns.values()), names=tuple(columns))
    pipe = gb.ItemSampler(gb.ItemSetDict(job.by_type(items)), job.batch)
    if job.timed:
        return pipe.temporal_sample_neighbor(graph, fanouts, node_timestamp_attr_name="time")
    pipe = pipe.sample_neighbor(graph, fanouts)
    if job.features:
        tables = data.typed_features(job).items()
        features = {("node", name, "feat"): gb.TorchBasedFeature(table) for name, table in tables}
        pipe = pipe.fetch_feature(gb.BasicFeatureStore(features), job.prefetch["prefetch_node_feats"])
    return pipe


def _pipe(data, job, bits, sparse):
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
    return pipe


def _loader(data, job, bits, workers, sparse=None):
    pipe = _typed_pipe(data, job) if job.relations else _pipe(data, job, bits, sparse)
    return gb.DataLoader(pipe, num_workers=workers)


def sample(data, job, **setting):
    return (block_step(batch.blocks) for batch in _loader(data, job, **setting))


def train(data, job, sparse=None, **setting):
    model, labels = sage_network(job, sparse), data.on(job.device, "labels")
    table = data.sparse_features() if sparse else None

    def loss_of(batch):
        blocks = batch.blocks
        logits = model(blocks, table[batch.input_nodes.numpy()] if sparse else batch.node_features["feat"])
        return F.cross_entropy(logits, labels[batch.seeds]), block_step(blocks)

    def typed_loss(batch):
        blocks, features = batch.blocks, {name: rows for (name, _), rows in batch.node_features.items()}
        return F.cross_entropy(model(blocks, features), labels[batch.seeds[job.target]]), block_step(blocks)

    batches = _loader(data, job, sparse=sparse, **setting)
    return training(model, job, batches, typed_loss if job.relations else loss_of)

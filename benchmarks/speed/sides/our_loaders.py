"""dglsamp's samplers, in its own loader and in DGL's."""

import dgl

import dglsamp
from benchmarks.speed.sides.data import block_step, score_weight
from benchmarks.speed.sides.dgl_graph import dgl_graph
from dglsamp import DataLoader, SAGESampler, open  # by name, so that loading them counts as importing


def _scoring_model(job):
    """Without a model the sampler would skip the scores, and the terms of the variance loss."""
    model = dglsamp.nn.ASGCN(job.widths[0], job.widths[-1])
    model.score_weight.data.copy_(score_weight(job))
    return model


def _sampler(job):
    layers = len(job.widths) - 1
    sizes, alone = [job.layer_size] * layers, {"keep_destinations": False}
    return {
        "sage": lambda: SAGESampler(job.fanouts, **job.prefetch),
        "labor": lambda: dglsamp.LABORSampler(job.fanouts),
        "cluster": lambda: dglsamp.ClusterSampler(
            layers, prefetch_node_feats=["feat"], prefetch_labels=["label", "train_mask"]
        ),
        "saint": lambda: dglsamp.SAINTSampler(layers, job.roots, walk_length=job.walk_length),
        "fastgcn": lambda: dglsamp.FastGCNSampler(sizes, **alone),
        "asgcn": lambda: dglsamp.ASGCNSampler(sizes, _scoring_model(job), **alone),
        "vrgcn": lambda: dglsamp.VRGCNSampler([job.vrgcn_fanout] * layers),
    }[job.method]()


def _timed_sampler(g, job):
    """Example i is node i at its own time."""
    times = g.store.node_type(job.target).times
    return dglsamp.TemporalSampler(job.fanouts, range(len(times)), times, job.target)


def sample(data, job, loader="dglsamp", graph="store", bits=64, workers=0):
    items = data.stream(job)
    g = open(data.folder / "graph.store") if graph == "store" else dgl_graph(data, bits)
    make = DataLoader if loader == "dglsamp" else dgl.dataloading.DataLoader
    items = items.to(g.idtype)
    items, sampler = (items, _timed_sampler(g, job)) if job.timed else (job.by_type(items), _sampler(job))
    batches = make(g, items, sampler, batch_size=job.batch, num_workers=workers)
    return (block_step(blocks[:1] if job.subgraphs else blocks) for _, _, blocks in batches)

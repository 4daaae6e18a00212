"""One side's training steps on links, in a process of its own. It prints seconds and sampled edges per step."""

import json
import sys
import time
from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F

from benchmarks import conditions

HIDDEN, FANOUTS, DROPOUT, LR, SHARPNESS = 64, [25, 10], 0.2, 0.01, 6.0
WARM, TIMED = 5, 25


def our_trainer(store, plain=True):
    import dglsamp
    from dglsamp.methods.defaults import configure
    from dglsamp.training.setup import Setup
    from dglsamp.training.trainer import Trainer

    shape = {"hidden": HIDDEN, "fanouts": FANOUTS, "dropout": DROPOUT, "input_dropout": 0, "lr": LR}
    config = configure("sage", task="link", plain=plain, average=not plain, **shape)
    return Trainer(Setup(dglsamp.open(store), config, torch.device("cpu")))


def ours(store, plain):
    trainer = our_trainer(store, plain)
    for batch in trainer.setup.batches(0, 0, None):
        loss = trainer.step(batch) / batch.count
        yield sum(block.num_edges for block in batch.blocks), float(loss)


def dgl_peer(arrays, bits, fused, workers):
    """The batches are dglsamp's, and each excludes its own links and their reverses."""
    import dgl

    given = {name: torch.from_numpy(array) for name, array in np.load(arrays).items()}
    src, dst, features = given["sources"], given["targets"], given["features"]
    graph = dgl.graph((torch.cat([src, dst]), torch.cat([dst, src])), num_nodes=len(features))
    graph = graph.astype(torch.int32 if bits == 32 else torch.int64)
    graph.create_formats_()

    def negatives(graph, links):
        sources, pool = torch.randint(len(features), (2, len(links) // 2), dtype=graph.idtype)
        return sources.repeat_interleave(32), pool[torch.randint(len(pool), (32 * len(pool),))]

    sampler = dgl.dataloading.as_edge_prediction_sampler(
        dgl.dataloading.NeighborSampler(FANOUTS, fused=fused),
        exclude="reverse_id",
        reverse_eids=torch.arange(2 * len(src), dtype=graph.idtype).roll(len(src)),
        negative_sampler=negatives,
    )
    order, size = given["order"].to(graph.idtype), int(given["batch"])
    table = torch.nn.Embedding(len(features), HIDDEN, sparse=True)
    widths = features.shape[1] or HIDDEN, HIDDEN
    roots, others = (
        torch.nn.ModuleList(torch.nn.Linear(n, HIDDEN, bias) for n in widths) for bias in (True, False)
    )
    offset = torch.zeros((), requires_grad=True)
    optimisers = [torch.optim.Adam([*roots.parameters(), *others.parameters(), offset], LR)]
    optimisers += [] if features.shape[1] else [torch.optim.SparseAdam(table.parameters(), LR)]
    for inputs, *pairs, blocks in dgl.dataloading.DataLoader(
        graph, order, sampler, batch_size=size, num_workers=workers
    ):
        h = features.index_select(0, inputs) if features.shape[1] else table(inputs)
        for index, block in enumerate(blocks):
            h = F.dropout(h.relu_(), DROPOUT) if index else h
            h = roots[index](h[: block.num_dst_nodes()]) + others[index](dgl.ops.copy_u_mean(block, h))
        z = F.normalize(h)
        positive, negative = (SHARPNESS * dgl.ops.u_dot_v(one, z, z) + offset for one in pairs)
        loss = F.softplus(-positive).mean() + F.softplus(negative).mean()
        loss.backward()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
        yield sum(block.num_edges() for block in blocks), loss.item()


def main(side, **setting):
    conditions.collect_rarely()
    steps = {"ours": ours, "dgl_peer": dgl_peer}[side](**setting)
    list(islice(steps, WARM))
    start = time.perf_counter()
    edges, loss = np.mean(list(islice(steps, TIMED)), 0)
    print(json.dumps({"seconds": (time.perf_counter() - start) / TIMED, "edges": edges, "loss": loss}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))

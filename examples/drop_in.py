"""A plain DGL program on an in-memory graph, run with DGL's sampler and with ours.

`python examples/drop_in.py STORE`. The store only supplies the graph.
"""

import sys
import time

import dgl
import torch
from loop import FEATURES, cross_entropy, fit, report
from sage import SAGE

import dglsamp

store = dglsamp.open(sys.argv[1])
g = store.to_dgl()

for make_sampler in (dgl.dataloading.NeighborSampler, dglsamp.SAGESampler):  # the only difference
    torch.manual_seed(0)
    model = SAGE(store.num_features, 64, store.num_classes)
    sampler = make_sampler([25, 10], **FEATURES)
    loader = dgl.dataloading.DataLoader(g, store.split("train"), sampler, batch_size=256, shuffle=True)
    start = time.perf_counter()
    fit(
        model,
        loader,
        lambda _, blocks, model=model: cross_entropy(model(blocks, blocks[0].srcdata["feat"]), blocks),
    )
    print(f"{make_sampler.__name__}: {time.perf_counter() - start:.1f} s,", end=" ")
    report(store, model, dglsamp.SAGESampler([-1, -1]), store.features)

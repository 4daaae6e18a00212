"""Cluster-GCN in DGL's own DataLoader: `python examples/cluster.py STORE`."""

import sys

import dgl
from loop import FEATURES, cross_entropy, fit, report

import dglsamp

g = dglsamp.open(sys.argv[1])
sampler = dglsamp.ClusterSampler(3, diagonal=1.0, **FEATURES)
model = dglsamp.nn.GNN(g.num_features, g.num_classes, hidden=64, layers=3, layer_norm=True, residual=True)
loader = dgl.dataloading.DataLoader(
    g, g.parts(), sampler, batch_size=2, shuffle=True
)  # two partitions a batch
fit(model, loader, lambda _, blocks: cross_entropy(model(blocks, blocks[0].srcdata["feat"]), blocks))
report(g, model, dglsamp.FullSampler(3, norm=sampler.norm), g.features)

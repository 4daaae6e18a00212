"""VR-GCN (CVD with precompute) in DGL's own DataLoader: `python examples/vrgcn.py STORE`."""

import sys

import dgl
from loop import cross_entropy, fit, report

import dglsamp

g = dglsamp.open(sys.argv[1])
px = dglsamp.precompute(g)
# The model holds the history, and reads and writes it in its forward pass.
model = dglsamp.nn.VRGCN(g.num_features, g.num_classes, hidden=64, dropout=0.5, precompute=True)
sampler = dglsamp.VRGCNSampler([2], prefetch_labels=["label", "train_mask"])
loader = dgl.dataloading.DataLoader(g, g.split("train"), sampler, batch_size=256, shuffle=True)
fit(model, loader, lambda nodes, blocks: cross_entropy(model(blocks, px[nodes]), blocks))
report(g, model, dglsamp.FullSampler(1), px)

"""GraphSAGE from stock DGL layers, in DGL's own DataLoader: `python examples/sage.py STORE`."""

import sys

import dgl
import torch
from loop import FEATURES, cross_entropy, fit, report

import dglsamp


class SAGE(torch.nn.Module):
    def __init__(self, features, hidden, outputs):
        super().__init__()
        self.lower = dgl.nn.SAGEConv(features, hidden, "mean")
        self.top = dgl.nn.SAGEConv(hidden, outputs, "mean")

    def forward(self, blocks, x):
        return self.top(blocks[1], self.lower(blocks[0], x).relu())


if __name__ == "__main__":
    g = dglsamp.open(sys.argv[1])
    model = SAGE(g.num_features, 64, g.num_classes)
    sampler = dglsamp.SAGESampler([25, 10], **FEATURES)
    loader = dgl.dataloading.DataLoader(g, g.split("train"), sampler, batch_size=256, shuffle=True)
    fit(model, loader, lambda _, blocks: cross_entropy(model(blocks, blocks[0].srcdata["feat"]), blocks))
    report(g, model, dglsamp.SAGESampler([-1, -1]), g.features)

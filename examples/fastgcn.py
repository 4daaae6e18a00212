"""FastGCN from stock DGL layers, with the first layer precomputed: `python examples/fastgcn.py STORE`."""

import sys

import dgl
import torch
from loop import cross_entropy, fit, report

import dglsamp


class FastGCN(torch.nn.Module):
    def __init__(self, features, hidden, outputs):
        super().__init__()
        self.lower = torch.nn.Linear(features, hidden)
        # The block's weights hold all the normalisation, and a row may have drawn no neighbour.
        self.top = dgl.nn.GraphConv(hidden, outputs, norm="none", allow_zero_in_degree=True)

    def forward(self, blocks, px):
        return self.top(blocks[0], self.lower(px).relu(), edge_weight=blocks[0].edata["weight"])


g = dglsamp.open(sys.argv[1])
model, px = FastGCN(g.num_features, 64, g.num_classes), dglsamp.precompute(g)
sampler = dglsamp.FastGCNSampler([512], prefetch_labels=["label", "train_mask"])
loader = dgl.dataloading.DataLoader(g, g.split("train"), sampler, batch_size=256, shuffle=True)
fit(model, loader, lambda nodes, blocks: cross_entropy(model(blocks, px[nodes]), blocks))
report(g, model, dglsamp.FullSampler(1), px)

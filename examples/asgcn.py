"""AS-GCN in DGL's own DataLoader: `python examples/asgcn.py STORE`."""

import sys

import dgl
from loop import FEATURES, cross_entropy, fit, report

import dglsamp

g = dglsamp.open(sys.argv[1])
model = dglsamp.nn.ASGCN(g.num_features, g.num_classes, hidden=64)
model.bind(g.features)
sampler = dglsamp.ASGCNSampler([512, 512], model, **FEATURES)  # it draws by the model's learnt score


def loss_of(_, blocks):
    return cross_entropy(model(blocks, blocks[0].srcdata["feat"]), blocks) + model.extra_loss()


fit(model, dgl.dataloading.DataLoader(g, g.split("train"), sampler, batch_size=256, shuffle=True), loss_of)
report(g, model, dglsamp.FullSampler(2), g.features)

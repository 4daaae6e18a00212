"""Link prediction through DGL's edge sampler: `python examples/link_prediction.py STORE`.

It runs with DGL's sampler on a DGLGraph, with ours on the same graph, and with ours on the store. A tenth of
the links are held out: they are never trained on, and no block holds them or a batch's own links. Where the
store has no features, those made from its structure must not see the held-out links either.
"""

import sys

import dgl
import torch
import torch.nn.functional as F
from dgl.dataloading import DataLoader, NeighborSampler, as_edge_prediction_sampler, negative_sampler
from sage import SAGE

import dglsamp

store = dglsamp.open(sys.argv[1])
in_memory, reverse = store.to_dgl(), store.reverse_eids()
torch.manual_seed(0)
links = (torch.arange(len(reverse)) <= reverse).nonzero()[:, 0]  # one direction of each
held_out, trained = links[torch.randperm(len(links))].tensor_split([len(links) // 10])
features = torch.tensor(store.features_without(torch.cat([held_out, reverse[held_out]])), dtype=torch.float32)


def excluded(edges):
    hidden = torch.cat([edges, held_out])
    return torch.cat([hidden, reverse[hidden]])


def scores(g, make_sampler, model, edges):
    """For each batch, the logits of its links and of as many random pairs."""
    sampler = as_edge_prediction_sampler(
        make_sampler([10, 10]),
        exclude=excluded,
        negative_sampler=negative_sampler.Uniform(1),
    )
    for inputs, positive, negative, blocks in DataLoader(g, edges, sampler, batch_size=256, shuffle=True):
        z = model(blocks, features[inputs])
        yield [dgl.ops.u_dot_v(pairs, z, z)[:, 0] for pairs in (positive, negative)]


for g, make_sampler in [
    (in_memory, NeighborSampler),
    (in_memory, dglsamp.SAGESampler),
    (store, dglsamp.SAGESampler),
]:
    torch.manual_seed(0)
    model = SAGE(store.num_features, 64, 32)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.003)
    for _ in range(5):
        for positive, negative in scores(g, make_sampler, model, trained):
            optimiser.zero_grad()
            F.softplus(negative - positive).mean().backward()
            optimiser.step()
    with torch.no_grad():
        positive, negative = map(torch.cat, zip(*scores(g, make_sampler, model, held_out)))
    auc = torch.searchsorted(negative.sort().values, positive).float().mean() / len(negative)
    print(f"{make_sampler.__name__} on a {type(g).__name__}: held-out AUC {auc:.3f}")

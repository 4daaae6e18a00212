"""A user's own model, made of stock DGL layers."""

import torch

from dglsamp.interop.backend import dgl


class Attention(torch.nn.Module):
    def __init__(self, features, hidden, outputs, num_layers):
        super().__init__()
        self.first = dgl.nn.GATConv(features, hidden, 1, allow_zero_in_degree=True)
        self.rest = torch.nn.ModuleList(
            dgl.nn.SAGEConv(hidden, outputs, "mean") for _ in range(num_layers - 1)
        )
        self.unused = torch.nn.Linear(1, 1)

    def forward(self, blocks, x):
        h = self.first(blocks[0], x).flatten(1).relu()
        for layer, block in zip(self.rest, blocks[1:]):
            h = layer(block, h)
        return h


class Unusual(torch.nn.Module):
    """A weight that is not contiguous, and one that no pass uses."""

    def __init__(self, features, hidden, outputs):
        super().__init__()
        self.weight, self.unused = (
            torch.nn.Parameter(torch.randn(outputs, features).T),
            torch.nn.Parameter(torch.ones(3)),
        )

    def forward(self, blocks, x):
        return x[: blocks[-1].num_dst_nodes()] @ self.weight

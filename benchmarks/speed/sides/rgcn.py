"""The R-GCN of every peer, around that peer's own mean over a relation."""

import torch
import torch.nn.functional as F

from benchmarks.speed.sides.data import initial_typed_weights, typed_names


class RGCN(torch.nn.Module):
    """It aggregates before it multiplies, and computes only the types that the next layer reads."""

    def __init__(self, job):
        super().__init__()
        self.dropout, self.target = job.dropout, job.target
        self.by_name = {name: torch.nn.Parameter(one) for name, one in initial_typed_weights(job).items()}
        self.registered = torch.nn.ParameterList(self.by_name.values())
        self.layers = [
            {target: typed_names(job, index, target) for target in targets}
            for index, targets in enumerate(job.typed_layers)
        ]

    def weights(self):
        return {name: one.detach() for name, one in self.by_name.items()}

    def destinations(self, graph, node_type):
        raise NotImplementedError

    def mean(self, graph, etype, h):
        raise NotImplementedError

    def _convolve(self, graph, h, target, root, bias, others):
        own = h[target][: self.destinations(graph, target)]
        z = torch.addmm(self.by_name[bias], own, self.by_name[root])
        for etype, name in others.items():
            z.addmm_(self.mean(graph, etype, h[etype[0]]), self.by_name[name])
        return z

    def forward(self, graphs, h):
        for index, (layer, graph) in enumerate(zip(self.layers, graphs)):
            if index:
                h = {name: F.dropout(z.relu_(), self.dropout, self.training) for name, z in h.items()}
            h = {target: self._convolve(graph, h, target, *names) for target, names in layer.items()}
        return h[self.target]

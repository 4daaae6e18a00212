"""Loading and training with the plain samplers. As in dglsamp, the first layer's P X is computed once."""

import dgl
import numpy as np
import torch
import torch.nn.functional as F

from benchmarks.speed.sides.data import block_step, score_weight
from benchmarks.speed.sides.network import Network, csr_product, training
from benchmarks.speed.sides.plain_samplers import SAMPLERS, gcn_matrix


def _loader(data, job, sampler, depth, workers):
    """Yields the seeds and their layers, input layer first."""

    def collate(numbered):
        rng, seeds = np.random.default_rng(numbered[0]), numbered[1]
        layers = [sampler(seeds, rng)]
        while len(layers) < depth:
            layers.insert(0, sampler(layers[0].sources, rng))
        return seeds, layers

    return torch.utils.data.DataLoader(
        list(enumerate(data.stream(job).numpy().reshape(-1, job.batch))),
        batch_size=None,
        collate_fn=collate,
        num_workers=workers,
        worker_init_fn=lambda _: dgl.utils.set_num_threads(1),
    )


def sample(data, job, workers):
    sampler = SAMPLERS[job.method](gcn_matrix(data), job)
    if job.method == "asgcn":
        sampler.score(data["features"], score_weight(job))
    batches = _loader(data, job, sampler, len(job.widths) - 1, workers)
    return (block_step([layer.block() for layer in layers]) for _, layers in batches)


def _aggregate(block, h):
    return dgl.ops.u_mul_e_sum(block, h, block.edata["weight"])


class _FastGCN(Network):
    def __init__(self, job, features, sampler):
        super().__init__(job, torch.nn.Linear, lambda layer: (layer.weight.T, layer.bias))
        self.job, self.features, self.sampler = job, features, sampler

    def top(self, layer, block, z):
        """The logits from the first layer's output, and a further term of the loss."""
        return self.layers[1](_aggregate(block, self.activate(z))), 0


class _ASGCN(_FastGCN):
    def __init__(self, job, features, sampler):
        super().__init__(job, features, sampler)
        self.score_weight, self.steps = torch.nn.Parameter(torch.randn(job.widths[0]) * 0.01), 0

    def weights(self):
        return super().weights() | {"score_weight": self.score_weight.detach()}

    def scores(self, nodes):
        if len(nodes) > len(self.features) / 4:  # reading every row is then quicker than copying these
            return (self.features @ self.score_weight)[nodes].abs() + 1
        return (self.features.index_select(0, nodes) @ self.score_weight).abs() + 1

    def top(self, layer, block, z):
        if self.steps % self.job.epoch_steps == 0:
            self.sampler.score(self.features, self.score_weight)
        self.steps += 1
        h, (candidates, mass, drawn, share) = self.activate(z), map(torch.from_numpy, layer.extra)
        q = mass * self.scores(candidates)
        variance = (share * h.detach().square().sum(1) / q[drawn]).sum() * q.sum() / block.num_dst_nodes()
        return self.layers[1](_aggregate(block, h)), self.job.variance_weight * variance


class _VRGCN(_FastGCN):
    def __init__(self, job, features, sampler):
        super().__init__(job, features, sampler)
        self.history = torch.zeros(len(features), job.widths[1])

    def top(self, layer, block, z):
        h, sources = z.relu_(), torch.from_numpy(layer.sources)
        total = _aggregate(block, h - self.history.index_select(0, sources))
        total = total + csr_product(layer.extra, self.history)
        self.history.index_copy_(0, sources, h.detach())
        return self.layers[1](F.dropout(total, self.dropout)), 0


def train(data, job, workers):
    matrix, features, labels = gcn_matrix(data), data["features"], data["labels"]
    sampler, propagated = SAMPLERS[job.method](matrix, job), csr_product(matrix, features)
    model = {"fastgcn": _FastGCN, "asgcn": _ASGCN, "vrgcn": _VRGCN}[job.method](job, features, sampler)

    def loss_of(batch):
        seeds, (layer,) = batch
        block, x = layer.block(), propagated.index_select(0, torch.from_numpy(layer.sources))
        logits, extra = model.top(layer, block, model.layers[0](x))
        return F.cross_entropy(logits, labels[seeds]) + extra, block_step([block])

    return training(model, job, _loader(data, job, sampler, 1, workers), loss_of)

"""The model and training loop of every peer, around that peer's own layers."""

from itertools import pairwise

import torch
import torch.nn.functional as F

from benchmarks.speed.sides.data import Step, initial_weights


class Network(torch.nn.Module):
    """`parameters_of(layer)` gives views of its [inputs, outputs] matrices, root first, and its bias."""

    def __init__(self, job, make_layer, parameters_of):
        super().__init__()
        self.dropout, self.parameters_of = job.dropout, parameters_of
        self.layers = torch.nn.ModuleList(make_layer(*widths) for widths in pairwise(job.widths))
        weights = initial_weights(job)
        with torch.no_grad():
            for index, (*matrices, bias) in enumerate(map(parameters_of, self.layers)):
                for matrix, values in zip(matrices, weights[f"layers.{index}.weight"].chunk(len(matrices))):
                    matrix.copy_(values)
                bias.copy_(weights[f"layers.{index}.bias"])

    def weights(self):
        weights = {}
        for index, (*matrices, bias) in enumerate(map(self.parameters_of, self.layers)):
            weights[f"layers.{index}.weight"] = torch.cat(matrices).detach()
            weights[f"layers.{index}.bias"] = bias.detach()
        return weights

    def activate(self, z):
        return F.dropout(z.relu_(), self.dropout, self.training)

    def forward(self, graphs, h):
        for index, (layer, graph) in enumerate(zip(self.layers, graphs)):
            h = self.convolve(layer, graph, self.activate(h) if index else h)
        return h

    def convolve(self, layer, graph, h):
        return layer(graph, h)


def _as_bags(matrix, weight):
    columns, offsets, values = map(torch.from_numpy, (matrix.indices, matrix.indptr[:-1], matrix.data))
    return F.embedding_bag(columns, weight.contiguous(), offsets, mode="sum", per_sample_weights=values)


def csr_product(matrix, dense):
    """Through torch, whose sparse product uses every core."""
    arrays = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    return torch.sparse_csr_tensor(*arrays, matrix.shape) @ dense


class SAGE(Network):
    """With `sparse` its input is a SciPy CSR matrix, which it projects before it aggregates."""

    def __init__(self, job, make_layer, parameters_of, sparse):
        super().__init__(job, make_layer, parameters_of)
        self.project = {None: None, "bags": _as_bags, "csr": csr_product}[sparse]

    def mean(self, graph, h):
        raise NotImplementedError

    def convolve(self, layer, graph, h):
        if torch.is_tensor(h):
            return self.convolve_dense(layer, graph, h)
        root, neighbours, bias = self.parameters_of(layer)
        total = self.mean(graph, self.project(h, neighbours))
        return total + self.project(h[: len(total)], root) + bias

    def convolve_dense(self, layer, graph, h):
        raise NotImplementedError


def stepper(model, job, loss_of, capturable=False):
    """A function that trains on one batch. `loss_of(batch)` gives the loss and the batch's Step."""
    fused = job.device == "cuda" or torch.__version__ >= "2.4"
    optimiser = torch.optim.Adam(
        model.to(job.device).parameters(), job.lr, fused=fused, capturable=capturable
    )

    def take_step(batch):
        with torch.autocast(job.device, torch.bfloat16, job.amp, cache_enabled=False):
            loss, step = loss_of(batch)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        return step._replace(outcome=model.weights, loss=loss.detach())

    return take_step


def training(model, job, batches, loss_of):
    return map(stepper(model, job, loss_of), batches)


def masked_loss(logits, labels, mask):
    return F.cross_entropy(logits[mask], labels[mask], reduction="sum") / mask.sum().clamp(min=1)


def inference(model, graph, features, checked, edges):
    """All nodes at once: quicker than batches of full neighbourhoods, at the price of memory."""
    model.eval()
    while True:
        with torch.no_grad():
            logits = model([graph] * len(model.layers), features)[checked]
        yield Step(features.shape[0], edges, {"logits": logits}.copy)

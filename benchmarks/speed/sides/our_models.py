"""dglsamp's inference, and what a training row needs besides times: its floor, and any side's accuracy."""

from itertools import islice

import numpy as np
import torch

import dglsamp
from benchmarks.speed.sides.data import Step, initial_weights
from dglsamp.inference.layerwise import Inference
from dglsamp.methods.defaults import configure
from dglsamp.training.setup import Setup


def _setup(data, job):
    graph = dglsamp.open(data.folder / "graph.store")
    return Setup(graph, configure(job.method, **job.options), torch.device("cpu"))


def _logits(setup, nodes):
    return Inference(setup.model, setup.whole, nodes).table()


def infer(data, job):
    setup, checked = _setup(data, job), data["held_out"]
    setup.model.load_state_dict(initial_weights(job))

    def passes():
        while True:
            logits = _logits(setup, np.arange(setup.graph.num_nodes()))
            yield Step(len(logits), setup.graph.num_edges(), {"logits": logits[checked]}.copy)

    return passes()


def score(data, job, weights):
    """One exact evaluation judges the weights of every side."""
    setup = _setup(data, job)
    setup.model.load_state_dict(torch.load(weights))
    rows = data["held_out"].sort().values
    labels = data["labels"][rows]
    accuracy = (_logits(setup, rows.numpy()).argmax(1) == labels).float().mean()
    outcome = {"accuracy": accuracy, "guessing": labels.bincount().max() / len(labels)}
    return iter([Step(len(rows), 0, outcome.copy)])


def floor(data, job):
    """A step's dense products alone, on each layer's destinations, into buffers that exist already."""
    setup = _setup(data, job)
    counts = [
        [batch.blocks[0].num_src] * setup.model.precompute + [len(block.dst) for block in batch.blocks]
        for batch in islice(setup.batches(0, 0, None), job.epoch_steps)
    ]
    operands = []
    for rows, layer in zip(np.mean(counts, 0).round().astype(int), setup.model.layers):
        weight = layer.weight.detach()
        x = torch.randn(rows, len(weight))
        operands.append((x, weight, x @ weight, x.clone(), weight.clone()))

    def steps():
        while True:
            for index, (x, weight, z, x_gradient, weight_gradient) in enumerate(operands):
                torch.mm(x, weight, out=z)
                torch.mm(x.T, z, out=weight_gradient)
                if index:  # features need no gradient
                    torch.mm(z, weight.T, out=x_gradient)
            yield Step(0, 0)

    return steps()

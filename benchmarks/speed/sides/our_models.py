"""dglsamp's inference, and what a training row needs besides times: its floor, and any side's accuracy."""

from itertools import islice

import numpy as np
import torch

import dglsamp
from benchmarks.speed.sides.data import Step, initial_weights
from dglsamp.methods.defaults import configure
from dglsamp.training.setup import Setup


def _setup(data, job):
    graph = dglsamp.open(data.folder / "graph.store")
    return Setup(graph, configure(job.method, **job.options), torch.device("cpu"))


def _logits(setup, nodes):
    """`nodes` count within the type that has labels."""
    return setup.evaluator.on(setup.graph.examples.first + nodes).table()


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


def _products(model, blocks):
    """A step's products, as (layer, rows, weight)."""
    counts = [blocks[0].num_src] * model.precompute + [len(block.dst) for block in blocks]
    return [(index, rows, layer.weight) for index, (rows, layer) in enumerate(zip(counts, model.layers))]


def _typed_products(model, blocks):
    """One for each type that a layer computes, with its root's and its relations' weights stacked."""
    products = []
    for index, (layer, block) in enumerate(zip(model.layers, blocks)):
        for target, into in layer.into.items():
            parts = layer.roots[str(target)], *(layer.relations[str(number)] for number in into)
            products.append((index, block.dst.counts[target], torch.cat([part.weight for part in parts])))
    return products


def floor(data, job):
    """A step's dense products alone, on each layer's destinations, into buffers that exist already."""
    setup, products_of = _setup(data, job), _typed_products if job.relations else _products
    batches = islice(setup.batches(0, 0, None), job.epoch_steps)
    operands = []
    for by_batch in zip(*(products_of(setup.model, batch.blocks) for batch in batches)):
        layers, rows, weights = zip(*by_batch)
        weight = weights[0].detach()
        x = torch.randn(round(np.mean(rows)), len(weight))
        operands.append((layers[0], x, weight, x @ weight, x.clone(), weight.clone()))

    def steps():
        while True:
            for layer, x, weight, z, x_gradient, weight_gradient in operands:
                torch.mm(x, weight, out=z)
                torch.mm(x.T, z, out=weight_gradient)
                if layer:  # features need no gradient
                    torch.mm(z, weight.T, out=x_gradient)
            yield Step(0, 0)

    return steps()

"""Measuring a sampler's bias and variance against the exact computation, at a model's trained weights."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from dglsamp import ops
from dglsamp.graph.typed_block import TypedBlock
from dglsamp.graph.typed_draw import host_draw
from dglsamp.inference.evaluator import Evaluator
from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.transfer import CPU, send
from dglsamp.samplers.base import SubgraphSampler
from dglsamp.samplers.full import FullSampler
from dglsamp.tasks.base import Batch
from dglsamp.training.setup import Setup

_FEWEST_DRAWS, _MOST_DRAWS = 8, 64


def bias_and_variance(
    groups: np.ndarray, errors: np.ndarray, exact_squares: np.ndarray
) -> dict[str, Any] | None:
    """`errors[i]` is one draw's estimate minus the exact value, for the quantity `groups[i]`.

    Bias is the length of the mean error, less what the draws' noise adds to it, over the exact value's length.
    Variance is over the exact value's squared length. Quantities that were drawn once say nothing of either.
    """
    order = np.argsort(groups, kind="stable")
    _, starts, counts = np.unique(groups[order], return_index=True, return_counts=True)
    repeated = counts > 1
    if not repeated.any():
        return None
    errors, counts = errors[order].astype(np.float64), counts[repeated]
    squared_mean = (np.add.reduceat(errors, starts)[repeated] ** 2).sum(1) / counts**2
    mean_square = np.add.reduceat((errors**2).sum(1), starts)[repeated] / counts
    scale = (np.add.reduceat(exact_squares[order], starts)[repeated] / counts).sum()
    return _relative(squared_mean, mean_square, counts, scale)


def _relative(squared_mean: Any, mean_square: Any, counts: Any, scale: float) -> dict[str, Any] | None:
    if scale == 0:
        return None
    variance = np.maximum(mean_square - squared_mean, 0) * counts / (counts - 1)
    bias = max(0.0, (squared_mean - variance / counts).sum() / scale) ** 0.5
    return {"bias": float(bias), "variance": float(variance.sum() / scale)}


class RunningErrors:
    """`bias_and_variance` of one quantity, from sums alone: a gradient is as large as the model."""

    def __init__(self) -> None:
        self.total: Any = 0.0
        self.squares = self.exact_squares = 0.0
        self.count = 0

    def add(self, estimate: np.ndarray, exact: np.ndarray) -> None:
        error = np.subtract(estimate, exact, dtype=np.float64)
        self.squares += error @ error
        self.exact_squares += np.einsum("i,i", exact, exact, dtype=np.float64)
        self.total, self.count = np.add(self.total, error, out=error), self.count + 1

    def result(self) -> dict[str, Any] | None:
        count = self.count
        return _relative(
            self.total @ self.total / count**2, self.squares / count, count, self.exact_squares / count
        )


def measure_errors(setup: Setup, seconds: float) -> dict[str, Any]:
    """The errors of the top layer's aggregation of exact inputs, and of the gradient on the same output nodes.

    This switches the model's dropout off and freezes its memory, so it cannot train on.
    """
    model: Any = setup.model
    topology, device = setup.graph.topology, setup.device
    hidden, examples = (
        Evaluator(model, setup.inputs).on(np.arange(topology.num_nodes)).top_inputs(),
        setup.graph.examples,
    )
    model.stop_dropout()
    model.remembers = False
    sampler = setup.sampler.frozen(setup.sampler.snapshot())
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]

    def gradient(batch: Batch, sampled: bool) -> np.ndarray:
        loss = setup.task.loss(model.train(sampled), batch) / max(1, int(batch.count))
        parts = torch.autograd.grad(loss, parameters, materialize_grads=True, allow_unused=True)
        return torch.cat([part.to_dense().flatten() for part in parts]).cpu().numpy()

    def outputs(top: Any) -> np.ndarray:
        return send(examples.outputs_of(top), CPU).numpy()

    @torch.no_grad()
    def aggregated(top: Any, product: Callable) -> np.ndarray:
        """On a typed graph, each relation's side by side."""
        if not isinstance(top, TypedBlock):
            return product(top, hidden.rows(top.inputs)).cpu().numpy()
        parts = [
            np.zeros((len(outputs(top)), hidden.shape[1]), np.float32)
            if part is None
            else aggregated(part, ops.aggregate)
            for part in (top.relations[number] for number in setup.graph.types.into[examples.node_type.index])
        ]
        return np.hstack(parts)

    def exact_values(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        blocks = FullSampler(len(batch.blocks), norm=model.norm, seed=0).sample_layers(
            setup.graph, host_draw(topology), outputs(batch.blocks[-1])
        )
        with torch.no_grad():
            total = aggregated(model.reweighted(blocks[-1].to(device)), ops.aggregate)
        return total, gradient(replace(batch, blocks=blocks, x=setup.table.rows(blocks[0].inputs)), False)

    nodes: list[np.ndarray] = []
    rows, gradients, exact, start = [], RunningErrors(), None, time.perf_counter()
    while len(nodes) < _FEWEST_DRAWS or (len(nodes) < _MOST_DRAWS and time.perf_counter() - start < seconds):
        # A subgraph is itself the random choice; other samplers draw again for the same nodes.
        varies = isinstance(sampler, SubgraphSampler)
        items, _ = next(setup.plan.steps(len(nodes) if varies else 0))
        (batch,) = setup.source.of(sampler, [(items, derive_key("errors", len(nodes)))])
        top = batch.blocks[-1]
        exact = exact_values(batch) if varies or exact is None else exact
        total = aggregated(top, partial(model.aggregate, len(batch.blocks) - 1))
        nodes.append(outputs(top))
        rows.append((total - exact[0], (exact[0] ** 2).sum(1)))
        gradients.add(gradient(batch, True), exact[1])
    return {
        "aggregation": bias_and_variance(np.concatenate(nodes), *map(np.concatenate, zip(*rows))),
        "gradient": gradients.result(),
        "draws": len(nodes),
    }

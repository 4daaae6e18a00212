"""Correcting a regression by the errors that it makes on nearby training nodes (after Jia and Benson 2020)."""

import numpy as np
import torch

from dglsamp.config import Config
from dglsamp.features.spreading import Spreader
from dglsamp.graph.norm import Norm
from dglsamp.inference.evaluator import Evaluator
from dglsamp.nn.model import Model
from dglsamp.tasks.context import WILD
from dglsamp.tasks.targets.base import Target

WEIGHTS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.5)  # of the correction, among which validation chooses
_STEPS, _DECAY = 10, 0.9


def prepare_model(model: Model, target: Target, config: Config) -> None:
    """Give a new model the buffers for what validation chooses."""
    target.prepare(model)
    if target.kind == "number" and config.label_hops:
        model.register_buffer("correction", torch.tensor(0.0))


def residuals_of(evaluator: Evaluator, nodes: np.ndarray, encoded: np.ndarray) -> np.ndarray:
    return (encoded[:, None] - evaluator.on(nodes).table().cpu().numpy()).clip(-WILD, WILD)


def spread_residuals(graph: Spreader, nodes: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Per node, the residuals of `nodes` around it. It is 0 for `nodes` themselves, whose own labels it would hold."""
    table = np.zeros((graph.num_nodes, 1), np.float32)
    for step in range(_STEPS):
        table[nodes] = residuals
        table = _DECAY * graph.spread(f"residuals {step}", Norm("row"), table)
    table[nodes] = 0
    return table

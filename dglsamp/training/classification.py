"""The supervised objective, with one label a node or several."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from dglsamp.draw import Draw
from dglsamp.graph import Graph
from dglsamp.hop import Hop
from dglsamp.nn.model import Model
from dglsamp.ops import Signal
from dglsamp.ranks import Ranks
from dglsamp.samplers.base import Sampler
from dglsamp.training.inference import Inference
from dglsamp.training.inputs import Inputs
from dglsamp.transfer import send


@dataclass
class Batch:
    hops: list[Hop]
    targets: dict[str, Any]  # arrays, and then tensors on the device
    count: int  # what the summed loss is divided by
    x: Signal | None = None


@dataclass(frozen=True)
class Score:
    value: float
    loss: float


def labelled_split(graph: Graph, name: str, scheme: str | None) -> np.ndarray:
    nodes = graph.store.split(name, scheme)
    return nodes[graph.store.labelled[nodes]]


def labels_of(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    return graph.store.labels[nodes].astype(np.float32 if graph.store.multilabel else np.int64)


def losses(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Each node's cross-entropy; with several labels, their mean."""
    if labels.ndim == 2:
        return F.binary_cross_entropy_with_logits(logits.float(), labels, reduction="none").mean(1)
    return F.cross_entropy(logits.float(), labels, reduction="none")


class Classification:
    """Trains on the labelled `nodes` of `graph`, and scores on the splits of `whole`."""

    def __init__(
        self, graph: Graph, nodes: np.ndarray, whole: Inputs, scheme: str | None, ranks: Ranks
    ) -> None:
        self.graph, self.nodes, self.whole, self.scheme, self.ranks = graph, nodes, whole, scheme, ranks
        self.metric = "micro_f1" if graph.store.multilabel else "accuracy"
        self._trains = np.zeros(graph.num_nodes(), bool)
        self._trains[nodes] = True
        self._inference: dict[str, Inference] = {}

    def batch(self, sampler: Sampler, draw: Draw, items: np.ndarray) -> Batch:
        hops = sampler.hops(self.graph, draw, items)
        nodes, weights = hops[-1].dst, hops[-1].dst_data.get("loss_weight")
        rows = np.flatnonzero(self._trains[nodes])
        targets = {"labels": labels_of(self.graph, nodes[rows])}
        if len(rows) < len(nodes):
            targets["rows"] = rows
        if weights is None:
            return Batch(hops, targets, len(rows))
        return Batch(hops, targets | {"weights": weights[rows]}, len(self.nodes) * (len(nodes) > 0))

    def loss(self, model: Model, batch: Batch) -> torch.Tensor:
        """The batch's summed loss."""
        logits, targets = model(batch.hops, batch.x), batch.targets
        each = losses(
            logits.index_select(0, targets["rows"]) if "rows" in targets else logits, targets["labels"]
        )
        return (each * targets["weights"] if "weights" in targets else each).sum()

    def score(self, model: Model, split: str) -> Score | None:
        """Counted over all the split's nodes together; None if it has none."""
        graph = self.whole.graph
        if split not in self._inference:
            nodes = labelled_split(graph, split, self.scheme)
            self._inference[split] = Inference(model, self.whole, nodes, self.ranks)
        inference = self._inference[split]
        if not len(inference.nodes):
            return None
        totals = torch.zeros(3, dtype=torch.float64, device=self.whole.device)
        for nodes, logits in inference():
            labels = send(labels_of(graph, nodes), logits.device)
            if labels.ndim == 2:
                right, possible = (
                    2 * ((logits > 0) & (labels > 0)).sum(),
                    (logits > 0).sum() + (labels > 0).sum(),
                )
            else:
                right, possible = (logits.argmax(1) == labels).sum(), labels.new_full((), len(labels))
            totals += torch.stack([right.double(), possible.double(), losses(logits, labels).sum().double()])
        right_total, possible_total, loss = totals.tolist()
        return Score(right_total / max(possible_total, 1), loss / len(inference.nodes))

    def finish(self, model: Model) -> Classification:
        """Complete the best model, and return the objective that gives its final scores."""
        return self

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
from dglsamp.settings import Settings
from dglsamp.store.errors import DglsampError
from dglsamp.training.inference import Inference
from dglsamp.training.inputs import Inputs
from dglsamp.transfer import send

_CUTS = np.arange(-160, 161, dtype=np.float32) / 20  # the logits tried as a threshold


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


def require_classes(graph: Graph) -> None:
    if graph.store.label_kind == "number":
        raise DglsampError(
            f"the labels of {graph.store.path} are numbers, and dglsamp cannot train a regression yet. If they stand "
            "for classes, use `ingest --label-kind class`. `train --unsupervised` learns embeddings without them"
        )


def required_split(graph: Graph, name: str, scheme: str | None, otherwise: str = "") -> np.ndarray:
    """The labelled nodes of a split that must have some."""
    require_classes(graph)
    nodes = labelled_split(graph, name, scheme)
    if not len(nodes):
        option = "--label" if graph.store.labels is None else "another --split"
        raise DglsampError(
            f"{graph.store.path} has no labelled node in its {name} split: ingest it with {option}{otherwise}"
        )
    return nodes


def labels_of(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    assert graph.store.labels is not None
    return graph.store.labels[nodes].astype(np.float32 if graph.store.multilabel else np.int64)


def losses(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Each node's cross-entropy; with several labels, their mean, to which an unknown one (-1) adds 0."""
    if labels.ndim == 2:
        each = F.binary_cross_entropy_with_logits(logits.float(), labels.clamp(min=0), reduction="none")
        return (each * (labels >= 0)).mean(1)
    return F.cross_entropy(logits.float(), labels, reduction="none")


def _micro_f1(counts: np.ndarray) -> np.ndarray:
    """At each cut, from the numbers of false and true labels whose logits lie in each gap between the cuts."""
    above = np.cumsum(counts[::-1], 0)[::-1]
    return 2 * above[1:, 1] / (above[1:].sum(1) + above[0, 1]).clip(1)


class Classification:
    """Trains on the labelled `nodes` of `graph`, and scores on the splits of `whole`.

    With several labels a node, scoring "val" also sets the model's threshold to the best one there, unless the
    settings fix it. At 0.5, a model that is rightly unsure of rare labels would predict none.
    """

    def __init__(self, graph: Graph, nodes: np.ndarray, whole: Inputs, s: Settings, ranks: Ranks) -> None:
        self.graph, self.nodes, self.whole, self.s, self.ranks = graph, nodes, whole, s, ranks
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
            nodes = labelled_split(graph, split, self.s.split)
            self._inference[split] = Inference(model, self.whole, nodes, self.ranks)
        inference = self._inference[split]
        if not len(inference.nodes):
            return None
        cuts = send(_CUTS if split == "val" and self.s.threshold is None else _CUTS[:0], self.whole.device)
        counts, loss = torch.zeros(()), torch.zeros((), dtype=torch.float64)
        for nodes, logits in inference():
            labels = send(labels_of(graph, nodes), logits.device)
            loss = loss + losses(logits, labels).sum().double()
            if labels.ndim == 1:
                counts = counts.long() + (logits.argmax(1) == labels).sum()
                continue
            cuts = cuts if len(cuts) else model.threshold[None]
            cells = (2 * torch.bucketize(logits, cuts) + labels.long())[labels >= 0]
            counts = counts.long() + torch.bincount(cells, minlength=2 * len(cuts) + 2)
        if not graph.store.multilabel:
            return Score(int(counts) / len(inference.nodes), float(loss) / len(inference.nodes))
        scores = _micro_f1(counts.view(-1, 2).cpu().numpy())
        tied = np.flatnonzero(scores == scores.max())
        model.threshold.copy_(cuts[tied[len(tied) // 2]])
        return Score(float(scores.max()), float(loss) / len(inference.nodes))

    def finish(self, model: Model) -> Classification:
        """Complete the best model, and return the objective that gives its final scores."""
        return self

"""GraphSAGE's unsupervised objective: nodes that a short random walk joins get like embeddings."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from dglsamp.draw import Draw
from dglsamp.graph import Graph
from dglsamp.kernels.random import choose, derive_key
from dglsamp.ranks import Ranks
from dglsamp.samplers.base import Sampler
from dglsamp.store.errors import DglsampError
from dglsamp.training.classification import Batch, Classification, Score, labels_of, losses
from dglsamp.training.inference import Inference
from dglsamp.training.inputs import Inputs
from dglsamp.transfer import send

WALK_STEPS = 4
NEGATIVES = 20
TEMPERATURE = 0.1  # of the softmax over unit-length embeddings, whose products span only -1 to 1
_BORROWED_PAIRS = 256  # whose nodes serve as further negatives in the softmax
_SCORED_WALKS = 5000
_CLASSIFIER_NODES = 100_000
_CLASSIFIER_PENALTY = 0.05  # on the summed loss


def walk_pairs(draw: Draw, starts: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The distinct nodes involved, and the places among them of starts, contexts and negatives.

    A start's context is where a uniform walk is after 1 to 4 steps, each equally likely, unless that is the
    start. All pairs share the negatives, which follow degree^0.75.
    """
    generator, indptr = draw.generator(), draw.graph.indptr
    steps = generator.integers(1, WALK_STEPS + 1, len(starts))
    contexts = draw.walks(starts, WALK_STEPS)[steps, np.arange(len(starts))]
    noise = draw.graph.derived("negative sums", lambda: np.cumsum(np.diff(indptr) ** 0.75))
    groups = (
        starts[contexts != starts],
        contexts[contexts != starts],
        np.repeat(*choose(noise, NEGATIVES, draw.key())),
    )
    nodes, places = np.unique(np.concatenate(groups), return_inverse=True)
    pairs = len(groups[0])
    return nodes, dict(zip(("starts", "contexts", "negatives"), np.split(places, [pairs, 2 * pairs])))


def affinities(z: torch.Tensor, places: dict[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    starts, contexts, negatives = (z.float().index_select(0, index) for index in places.values())
    return (starts * contexts).sum(1), starts @ negatives.T


def walk_loss(positive: torch.Tensor, negative: torch.Tensor) -> torch.Tensor:
    """The paper's: summed over pairs, and over each pair's negatives.

    The 20 negatives outweigh the context, and have higher degrees than the starts. So where degrees are uneven,
    this is lowest for embeddings that set the hubs opposite all other nodes, their own neighbours included.
    """
    return F.softplus(-positive).sum() + F.softplus(negative).sum()


def softmax_loss(z: torch.Tensor, places: dict[str, torch.Tensor], temperature: float) -> torch.Tensor:
    """The summed cross-entropy of picking each context from among it and the negatives.

    Only differences between products count, so nothing is gained by pushing all of them down.
    """
    positive, negative = affinities(z, places)
    starts, contexts, negatives = places.values()
    in_pair = (negatives == starts[:, None]) | (negatives == contexts[:, None])
    logits = (
        torch.cat([positive[:, None], negative.float().masked_fill(in_pair, -torch.inf)], 1) / temperature
    )
    return -logits.log_softmax(1)[:, 0].sum()


class Walks:
    """Trains on all nodes of `graph`. The score is the mean reciprocal rank of a context among the negatives.

    Where there are labels, `finish` fits a linear classifier to the frozen embeddings.
    """

    metric = "mrr"

    def __init__(
        self, graph: Graph, whole: Inputs, ranks: Ranks, labels: Classification | None, loss: str
    ) -> None:
        if graph.num_edges() == 0:
            raise DglsampError("--unsupervised learns from walks, but the graph has no edges")
        self.graph, self.whole, self.ranks, self.labels = graph, whole, ranks, labels
        self.softmax = loss == "softmax"
        self.nodes = np.flatnonzero(np.diff(graph.topology.indptr))

    def batch(self, sampler: Sampler, draw: Draw, items: np.ndarray) -> Batch:
        nodes, places = walk_pairs(draw, items)
        if self.softmax:  # the batch's own nodes are embedded anyway
            borrowed = places["starts"][:_BORROWED_PAIRS], places["contexts"][:_BORROWED_PAIRS]
            places["negatives"] = np.unique(np.concatenate([places["negatives"], *borrowed]))
        return Batch(sampler.hops(self.graph, draw, nodes), places, len(places["starts"]))

    def loss(self, model: Any, batch: Batch) -> torch.Tensor:
        return self._loss(model, model.encode(batch.hops, batch.x), batch.targets)

    def _loss(self, model: Any, z: torch.Tensor, places: dict[str, torch.Tensor]) -> torch.Tensor:
        if self.softmax:
            # Unscaled, the first products are so large that training shrinks all embeddings before it sorts them.
            return softmax_loss(z, places, TEMPERATURE if model.l2_norm else z.shape[1])
        return walk_loss(*affinities(z, places))

    def score(self, model: Any, split: str) -> Score | None:
        """On walks that the split's name fixes, over the whole graph."""
        draw = Draw(self.whole.graph.topology, derive_key(split))
        nodes, places = walk_pairs(draw, draw.generator().integers(draw.graph.num_nodes, size=_SCORED_WALKS))
        if not len(places["starts"]):
            return None
        z = Inference(model, self.whole, nodes, self.ranks).table(embeddings=True)
        sent = {name: send(index, z.device) for name, index in places.items()}
        positive, negative = affinities(z, sent)
        rank = 1 + (negative >= positive[:, None]).sum(1)
        return Score(float((1 / rank).mean()), float(self._loss(model, z, sent)) / len(rank))

    def finish(self, model: Any) -> Any:
        if self.labels is None:
            return self
        nodes = self.labels.nodes[:: 1 + len(self.labels.nodes) // _CLASSIFIER_NODES]
        z = Inference(model, self.whole, nodes, self.ranks).table(embeddings=True)
        labels = send(labels_of(self.whole.graph, nodes), z.device)
        classifier = model.classifier.requires_grad_()
        solver = torch.optim.LBFGS(classifier.parameters(), max_iter=200, line_search_fn="strong_wolfe")

        def objective() -> torch.Tensor:
            solver.zero_grad()
            penalty = _CLASSIFIER_PENALTY * classifier.weight.square().sum() / labels[0].numel()
            loss = (losses(classifier(z), labels).sum() + penalty) / len(z)
            loss.backward()
            return loss

        solver.step(objective)
        return self.labels

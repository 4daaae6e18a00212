"""GraphSAGE's unsupervised task: nodes that a short random walk joins get similar embeddings."""

from dataclasses import replace

import numpy as np
import torch

from dglsamp.config import Config
from dglsamp.graph.block import Block
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.topology import Topology
from dglsamp.inference.evaluator import Evaluator
from dglsamp.interop.graph import Graph
from dglsamp.kernels.cpu.random import choose
from dglsamp.nn.model import GNN, Model
from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.transfer import CPU, send
from dglsamp.store.errors import DglsampError
from dglsamp.tasks.base import Batch, Score, Targets, Task
from dglsamp.tasks.contrast import sigmoid_loss, softmax_loss
from dglsamp.tasks.supervised import Supervised, labelled_split, labels_of
from dglsamp.tasks.targets import check_options

WALK_STEPS = 4
NEGATIVES = 20
TEMPERATURE = 0.1  # of the softmax over unit-length embeddings, whose products span only -1 to 1
_BORROWED_PAIRS = 256  # whose nodes serve as further negatives in the softmax
_SCORED_WALKS = 5000
_CLASSIFIER_NODES = 100_000
_CLASSIFIER_PENALTY = 0.05  # on the summed loss


def walk_pairs(draw: HostDraw, starts: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The distinct nodes involved, and the places among them of starts, contexts and negatives.

    A start's context is where a uniform walk is after 1 to 4 steps, each equally likely, unless that is the
    start. All pairs share the negatives, which follow degree^0.75.
    """
    generator, indptr = draw.generator(), draw.graph.indptr
    steps = generator.integers(1, WALK_STEPS + 1, len(starts))
    contexts = draw.walks(starts, WALK_STEPS)[steps, np.arange(len(starts))]
    noise = draw.graph.derived("negative sums", lambda: np.cumsum(np.diff(indptr) ** 0.75))
    moved, negatives = contexts != starts, np.repeat(*choose(noise, NEGATIVES, draw.key()))
    groups = starts[moved], contexts[moved], negatives
    nodes, places = np.unique(np.concatenate(groups), return_inverse=True)
    pairs = len(groups[0])
    return nodes, dict(zip(("starts", "contexts", "negatives"), np.split(places, [pairs, 2 * pairs])))


def affinities(z: torch.Tensor, places: dict[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    starts, contexts, negatives = (z.float().index_select(0, index) for index in places.values())
    return (starts * contexts).sum(1), starts @ negatives.T


def walk_loss(z: torch.Tensor, places: dict[str, torch.Tensor], temperature: float | None) -> torch.Tensor:
    """A softmax at this `temperature` or, without one, the paper's sigmoid.

    In the paper's, the 20 negatives outweigh the context, and have higher degrees than the starts. So where degrees
    are uneven, it is lowest for embeddings that set the hubs opposite all other nodes, their own neighbours included.
    """
    positive, negative = affinities(z, places)
    if temperature is None:
        return sigmoid_loss(positive, negative)
    starts, contexts, negatives = places.values()
    in_pair = (negatives == starts[:, None]) | (negatives == contexts[:, None])
    return softmax_loss(
        positive / temperature, negative.float().masked_fill(in_pair, -torch.inf) / temperature
    )


class Walks(Task):
    """Trains on all nodes. The score is the mean reciprocal rank of a context among the negatives.

    Where there are classes, `finish` fits a linear classifier to the frozen embeddings.
    """

    metric = "mrr"

    def __init__(self, graph: Graph, whole: Graph, config: Config) -> None:
        super().__init__(graph, whole, config)
        if graph.num_edges() == 0:
            raise DglsampError("--unsupervised learns from walks, but the graph has no edges")
        self.nodes, self.seen_nodes = (
            np.flatnonzero(np.diff(graph.topology.indptr)),
            np.arange(graph.num_nodes()),
        )
        self.labels, self.outputs = None, 0
        if whole.classes and len(labelled_split(whole, "train", config.split)):
            self.labels = Supervised(whole, whole, replace(config, inductive=False))
            self.outputs, self.target = self.labels.outputs, self.labels.target

    @staticmethod
    def check(whole: Graph, config: Config) -> None:
        check_options(whole.examples, config)

    def prepare(self, model: Model) -> None:
        if self.labels:
            self.labels.prepare(model)
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(not name.startswith("classifier"))

    def seeds(self, draw: HostDraw, examples: np.ndarray) -> tuple[np.ndarray, Targets]:
        nodes, places = walk_pairs(draw, examples)
        if self.config.walk_loss == "softmax":  # the batch's own nodes are embedded anyway
            borrowed = places["starts"][:_BORROWED_PAIRS], places["contexts"][:_BORROWED_PAIRS]
            places["negatives"] = np.unique(np.concatenate([places["negatives"], *borrowed]))
        return nodes, places

    def batch(self, draw: HostDraw, blocks: list[Block], targets: Targets | None) -> Batch:
        if targets is None:  # the walks stay within the subgraph
            offsets, columns = (send(part, CPU).numpy() for part in (blocks[-1].offsets, blocks[-1].columns))
            within = HostDraw(Topology(offsets, columns), draw.key())
            rows, places = self.seeds(within, within.generator().permutation(len(blocks[-1])))
            targets = {name: rows[index] for name, index in places.items()}
        return Batch(blocks, targets, len(targets["starts"]))

    def loss(self, model: Model, batch: Batch) -> torch.Tensor:
        assert isinstance(model, GNN) and batch.x is not None
        return self._loss(model, model.encode(batch.blocks, batch.x), batch.targets)

    def _loss(self, model: Model, z: torch.Tensor, places: dict[str, torch.Tensor]) -> torch.Tensor:
        # Unscaled, the first products are so large that training shrinks all embeddings before it sorts them.
        temperature = TEMPERATURE if model.l2_norm else z.shape[1]
        return walk_loss(z, places, temperature if self.config.walk_loss == "softmax" else None)

    def score(self, evaluator: Evaluator, split: str) -> Score | None:
        """On walks that the split's name fixes, over the whole graph."""
        draw = HostDraw(self.whole.topology, derive_key(split))
        nodes, places = walk_pairs(draw, draw.generator().integers(draw.graph.num_nodes, size=_SCORED_WALKS))
        if not len(places["starts"]):
            return None
        z = evaluator.on(nodes).table(embeddings=True)
        sent = {name: send(index, z.device) for name, index in places.items()}
        positive, negative = affinities(z, sent)
        rank = 1 + (negative >= positive[:, None]).sum(1)
        return Score(float((1 / rank).mean()), float(self._loss(evaluator.model, z, sent)) / len(rank))

    def finish(self, evaluator: Evaluator) -> Task:
        if not self.labels:
            return self
        target = self.labels.target
        nodes = self.labels.nodes[:: 1 + len(self.labels.nodes) // _CLASSIFIER_NODES]
        z = evaluator.on(nodes).table(embeddings=True)
        labels = send(target.encoded(labels_of(self.whole, nodes)), z.device)
        classifier = evaluator.model.get_submodule("classifier").requires_grad_()
        solver = torch.optim.LBFGS(classifier.parameters(), max_iter=200, line_search_fn="strong_wolfe")

        def objective() -> torch.Tensor:
            solver.zero_grad()
            penalty = (
                _CLASSIFIER_PENALTY * classifier.get_parameter("weight").square().sum() / labels[0].numel()
            )
            loss = (target.losses(classifier(z), labels).sum() + penalty) / len(z)
            loss.backward()
            return loss

        solver.step(objective)
        return self.labels

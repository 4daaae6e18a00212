"""Predicting each node's label: a class, several classes, or a number."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch

from dglsamp.config import Config
from dglsamp.features.known_labels import coverage_of
from dglsamp.features.raw import CHUNK
from dglsamp.features.scaling import Scaler
from dglsamp.features.spreading import Spreader
from dglsamp.graph.block import Block
from dglsamp.graph.host_draw import HostDraw
from dglsamp.inference.evaluator import Evaluator
from dglsamp.interop.graph import Graph
from dglsamp.nn.model import Model
from dglsamp.runtime.cache import scratch_rows
from dglsamp.runtime.transfer import view
from dglsamp.store.arrays import spans
from dglsamp.store.errors import DglsampError
from dglsamp.tasks.base import Batch, Outcome, Score, Targets, Task
from dglsamp.tasks.context import Known
from dglsamp.tasks.metrics import sign_of
from dglsamp.tasks.residuals import WEIGHTS, prepare_model, residuals_of, spread_residuals
from dglsamp.tasks.standing import among_outcomes, standard_error
from dglsamp.tasks.targets import check_options, fit_target
from dglsamp.tasks.targets.base import Target, cut_of


def labelled_split(graph: Graph, name: str, scheme: str | None) -> np.ndarray:
    return graph.examples.labelled_split(name, scheme)


def required_split(graph: Graph, name: str, scheme: str | None, otherwise: str = "") -> np.ndarray:
    """The labelled nodes of a split that must have some."""
    nodes = labelled_split(graph, name, scheme)
    if not len(nodes) and graph.examples.is_given:
        raise DglsampError(f"{graph.examples.source.path} has no labelled example in its {name} split")
    if not len(nodes):
        option = "--label" if graph.examples.source.labels is None else "another --split"
        raise DglsampError(
            f"{graph.store.path} has no labelled node in its {name} split: ingest it with {option}{otherwise}"
        )
    return nodes


def labels_of(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    return graph.examples.labels_of(nodes)


class Supervised(Task):
    takes_padding = True
    target: Target

    def __init__(self, graph: Graph, whole: Graph, config: Config) -> None:
        super().__init__(graph, whole, config)
        self.nodes = self.seen_nodes = labelled_split(
            graph, "train", None if config.inductive else config.split
        )
        self.target = fit_target(graph, self.nodes, labels_of(graph, self.nodes), config)
        self.metric, self.outputs = self.target.metric, self.target.width
        self._trains = np.zeros(graph.examples.limit, bool)
        self._trains[self.nodes] = True
        self._tables: tuple[torch.Tensor, torch.Tensor] | None = None

    @staticmethod
    def check(whole: Graph, config: Config) -> None:
        required_split(whole, "train", config.split, ", or use --unsupervised")
        check_options(whole.examples, config)

    @cached_property
    def _coverage(self) -> tuple[float, bool]:
        held_out = [self.whole.examples.split(name, self.config.split) for name in ("val", "test")]
        return coverage_of(Spreader(self.whole.topology), self.whole.node_names, self.nodes, held_out)

    def is_split_evenly(self) -> bool:
        return self._coverage[1]

    def known(self) -> Known:
        reads_graph = self.config.label_hops or self.config.walk_inputs
        labels = labels_of(self.graph, self.nodes)
        read = self.target.readable(labels)
        return Known(self.nodes[read], labels[read], self.nodes, self._coverage[0] if reads_graph else 1.0)

    def prepare(self, model: Model) -> None:
        prepare_model(model, self.target, self.config)
        self._reading: Any = getattr(model, "reading", None)

    @cached_property
    def _encoded(self) -> np.ndarray:
        """Per node, its label as the loss takes it. It is 0 outside the training split."""
        known = self.target.encoded(labels_of(self.graph, self.nodes))
        labels = np.zeros((self.graph.num_nodes(), *known.shape[1:]), known.dtype)
        labels[self.nodes] = known
        return labels

    def seeds(self, draw: HostDraw, examples: np.ndarray) -> tuple[Any, Targets | None]:
        if not self.graph.is_timed:
            return examples, None
        seeds, lags = self._reading.seeds(draw.graph, self.graph.examples, examples, draw.generator())
        return seeds, {"examples": examples} | ({} if lags is None else {"context": lags})

    def batch(self, draw: HostDraw, blocks: list[Block], targets: Targets | None) -> Batch:
        targets = dict(targets or {"examples": self.graph.examples.outputs_of(blocks[-1])})
        nodes = targets.pop("examples")
        weights = blocks[-1].loss_weights
        if isinstance(nodes, torch.Tensor):  # selecting the training rows would need their number on the host
            self._tables = labels, trains = self._tables or (
                torch.from_numpy(self._encoded).to(nodes.device),
                torch.from_numpy(self._trains).to(nodes.device).float(),
            )
            targets = {"labels": labels.index_select(0, nodes), "weights": trains.index_select(0, nodes)}
            return Batch(blocks, targets, targets["weights"].sum(), takes_padding=True)
        rows = np.flatnonzero(self._trains[nodes])
        targets["labels"] = self.target.encoded(labels_of(self.graph, nodes[rows]))
        if len(rows) < len(nodes):
            targets["rows"] = rows
        if weights is None:
            return Batch(blocks, targets, len(rows))
        return Batch(blocks, targets | {"weights": weights[rows]}, len(self.nodes) if len(nodes) else 0)

    def loss(self, model: Model, batch: Batch) -> torch.Tensor:
        targets = batch.targets
        outputs = model(batch.blocks, batch.x, targets.get("context"))
        if "rows" in targets:
            outputs = outputs.index_select(0, targets["rows"])
        each = self.target.losses(outputs, targets["labels"])
        return (each * targets["weights"] if "weights" in targets else each).sum()

    def score(self, evaluator: Evaluator, split: str) -> Score | None:
        nodes, target = labelled_split(self.whole, split, self.config.split), self.target
        if not len(nodes):
            return None
        chunks = (rows.cpu().numpy() for _, rows in evaluator.on(nodes)())
        labels, outputs = labels_of(self.whole, nodes), scratch_rows((len(nodes), self.outputs), chunks)
        if split == "val" and np.isfinite(outputs.sum()):
            target.choose_cut(evaluator.model, outputs, labels)
        return self.score_of(Outcome(nodes, labels, outputs, cut_of(evaluator.model)))

    def score_of(self, outcome: Outcome) -> Score:
        (_, labels, outputs, cut), target, loss = outcome, self.target, 0.0
        for span in spans(len(labels), 1 + CHUNK // self.outputs):
            each = target.losses(view(outputs[span]), view(target.encoded(labels[span])))
            loss += float(each.double().sum()) / len(labels)
        return (
            Score(target.value(outputs, labels, cut), loss, outcome)
            if math.isfinite(loss)
            else Score(None, loss)
        )

    def standard_error(self, score: Score) -> float:
        assert score.outcome is not None
        return standard_error(self.target, score.outcome)

    def standing(self, scaler: Scaler, val: Score | None, test: Score | None) -> dict[str, Any]:
        from dglsamp.tasks.baselines import Baselines

        return among_outcomes(self.target, val, Baselines(self, scaler).outcomes())

    def finish(self, evaluator: Evaluator) -> Task:
        evaluator.inputs.correction, kept = None, getattr(evaluator.model, "correction", None)
        if kept is None or not (score := self.score(evaluator, "val")) or not (val := score.outcome):
            return self
        residuals = residuals_of(
            evaluator, self.nodes, self.target.encoded(labels_of(self.whole, self.nodes))
        )
        spread = spread_residuals(Spreader(evaluator.inputs.graph.topology), self.nodes, residuals)

        def merit(weight: float) -> float:
            value = self.target.value(val.outputs + weight * spread[val.nodes], val.labels, val.cut)
            return sign_of(self.metric) * (value or 0)

        evaluator.inputs.correction = spread * float(kept.fill_(max(WEIGHTS, key=merit)))
        return self

    def scores(self, score: Score) -> dict[str, Any]:
        outcome = score.outcome
        assert outcome is not None
        return self.target.scores(outcome.outputs, outcome.labels, outcome.cut, self.whole.classes)

"""What the trainer asks of a task."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from dglsamp.config import Config
from dglsamp.features.scaling import Scaler
from dglsamp.features.typed import TypedReading
from dglsamp.graph.arrays import Array
from dglsamp.graph.block import Block
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.topology import Topology
from dglsamp.inference.evaluator import Evaluator
from dglsamp.inference.inputs import GraphReading
from dglsamp.interop.graph import Graph
from dglsamp.nn.model import Model
from dglsamp.ops import LayerInput
from dglsamp.runtime.plan import Plan
from dglsamp.runtime.ranks import Ranks
from dglsamp.tasks.context import Known
from dglsamp.tasks.targets.base import Target

Targets = dict[str, Any]  # arrays, and then tensors on the device


@dataclass
class Batch:
    blocks: list[Block]
    targets: Targets
    count: int | torch.Tensor  # what the summed loss is divided by
    x: LayerInput | None = None
    nodes: Array = None  # whose rows x holds
    takes_padding: bool = (
        False  # whether the targets have a row per output, and `weights` that sum to the count
    )


class Outcome(NamedTuple):
    """What a model made of the labelled nodes of a split."""

    nodes: np.ndarray
    labels: np.ndarray
    outputs: np.ndarray
    cut: float


@dataclass(frozen=True)
class Score:
    value: float | None  # None where the split does not define the metric, as one class does no AUC
    loss: float
    outcome: Outcome | None = None


class Learnt(NamedTuple):
    """What earlier runs have trained on."""

    ids: pa.Array  # as `Graph.node_names`, in text
    until: int  # the last time


class Task:
    """Trains on `graph`, which is `whole` or its training subgraph, and scores on the splits of `whole`."""

    metric: str
    nodes: np.ndarray  # the examples of an epoch
    seen_nodes: np.ndarray  # whose features may set the scaling
    takes_padding = False  # whether its batches from a device do
    has_costly_steps = False  # so that even an epoch of few is long
    outputs: int  # the width of the model's head
    target: Target | None = None  # what the head predicts

    def __init__(self, graph: Graph, whole: Graph, config: Config) -> None:
        self.graph, self.whole, self.config = graph, whole, config

    @staticmethod
    def check(whole: Graph, config: Config) -> None:
        """Refuse a store that cannot serve the task, before any slow work."""

    def read(self, kept: GraphReading) -> GraphReading:
        """How the model reads the graph. `kept` is that of a run that resumes, or else the default."""
        if kept.types or not self.whole.is_typed:
            return kept
        whole, config = self.whole, self.config
        types = TypedReading.fit(
            whole.topology, whole.examples, self.seen_nodes, config.scale, bool(config.plain)
        )
        return replace(kept, types=types)

    def defaults(self) -> dict[str, Any]:
        """The options that follow from the labels."""
        if self.target is None:
            return {}
        return {
            "metric": self.target.metric,
            "task": "regress" if self.target.kind == "number" else "classify",
        }

    def is_split_evenly(self) -> bool:
        """Whether the held-out examples lie among the training ones."""
        return False

    def known(self) -> Known:
        """What the head's context is made from."""
        raise NotImplementedError

    def leak_from(self, learnt: Learnt) -> str | None:
        """What an earlier run has learnt of the held-out examples and what to do about it, in words."""
        examples, scheme = self.whole.examples, self.config.split
        held_out = np.concatenate([examples.labelled_split(name, scheme) for name in ("val", "test")])
        names = self.whole.node_names.take(examples.nodes_of(held_out)).cast(pa.large_string())
        is_learnt = pc.is_in(names, learnt.ids).to_numpy(zero_copy_only=False)
        if examples.is_given and examples.times is not None:  # a node has a new label at each time
            is_learnt &= examples.times[held_out] <= learnt.until
        if not is_learnt.any():
            return None
        example = names[is_learnt.argmax()].as_py()
        return (
            f"has trained on {np.count_nonzero(is_learnt):,} held-out examples, such as {example!r}. "
            "Keep its split, as ingest --append does; give an unrelated graph other ids"
        )

    def prepare(self, model: Model) -> None:
        """Adapt a new model to the task."""

    def plan(self, per_step: int, ranks: Ranks) -> Any:
        """What each step takes, as a `Plan` gives it."""
        return Plan(self.nodes, per_step, self.config.seed, ranks)

    def topology_for(self, examples: Any) -> Topology:
        """The edges that a step's examples may see."""
        return self.graph.topology

    def seeds(self, draw: HostDraw, examples: Any) -> tuple[np.ndarray, Targets | None]:
        """The nodes whose outputs these examples need, and the targets if they are known already."""
        return examples, None

    def batch(self, draw: HostDraw, blocks: list[Block], targets: Targets | None) -> Batch:
        """Without `targets`, the examples are found among the top block's destinations, as in a subgraph."""
        raise NotImplementedError

    def loss(self, model: Model, batch: Batch) -> torch.Tensor:
        """The batch's summed loss."""
        raise NotImplementedError

    def score(self, evaluator: Evaluator, split: str) -> Score | None:
        """Over all the split's examples; None if it has none. "val" also fixes in the model what is chosen there."""
        raise NotImplementedError

    def scores(self, score: Score) -> dict[str, Any]:
        """All the usual scores, besides the metric."""
        return {self.metric: score.value}

    def standard_error(self, score: Score) -> float:
        raise NotImplementedError

    def standing(self, scaler: Scaler, val: Score | None, test: Score | None) -> dict[str, Any]:
        """The baselines' scores, whether the model beats them all, and that in words."""
        return {}

    def finish(self, evaluator: Evaluator) -> Task:
        """Complete the best model, and return the task that gives its final scores."""
        return self

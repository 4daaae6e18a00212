"""A run's models, loaded, and their exact outputs on a graph."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from dglsamp.config import Config
from dglsamp.features.raw import CHUNK
from dglsamp.inference.inputs import GraphReading
from dglsamp.inference.pairs import finite
from dglsamp.interop.graph import Graph
from dglsamp.methods import method_named
from dglsamp.nn.custom import ModelSource
from dglsamp.nn.model import Model
from dglsamp.nn.pairs import add_pair_score
from dglsamp.prediction.on_graph import ModelOnGraph
from dglsamp.runtime.cache import Scratch
from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.run import BEST, RESULT, Run
from dglsamp.store.arrays import spans
from dglsamp.store.errors import DglsampError
from dglsamp.tasks.context import context_groups
from dglsamp.tasks.residuals import prepare_model
from dglsamp.tasks.targets import described_target
from dglsamp.tasks.targets.base import Target, cut_of

Chunks = Iterator[tuple[np.ndarray, np.ndarray]]  # nodes, and their rows


class TrainedModel:
    """The model of one run folder. With `embeds`, or without a target, it gives embeddings.

    `is_unaided` says whether it runs without labels and walks. It does on a graph that has none, or if told to.
    """

    def __init__(
        self, run: Run, custom: ModelSource | None = None, embeds: bool = False, is_unaided: bool = False
    ) -> None:
        self.run, self.saved, self.is_unaided = run, run.description(), is_unaided
        self.config, self.reading = (
            Config(**self.saved["settings"]),
            GraphReading.described(self.saved["reading"]),
        )
        self.target: Target = self.saved["target"] and described_target(self.saved["target"])
        self._check(custom, embeds)
        self.network, self.embeds = self._loaded(custom), embeds or not self.target

    def _check(self, custom: ModelSource | None, embeds: bool) -> None:
        config = self.config
        if config.model and custom is None:
            raise DglsampError(
                f"the run is of a model of your own, and loading a run executes no code: pass --model {config.model}"
            )
        if custom is not None and not config.model:
            raise DglsampError("the run is of a built-in model: leave --model out")
        if config.model and embeds:
            raise DglsampError(
                "--embeddings needs a built-in model: a model of your own shows only its output"
            )
        if config.unsupervised and self.target and not (embeds or self.run.has(RESULT)):
            raise DglsampError(
                "the run stopped before its classifier was fitted: --resume it, or ask for --embeddings"
            )

    def _loaded(self, custom: ModelSource | None) -> Model:
        config, target = self.config, self.target
        if not self.saved["reading"]["top_embeds"]:
            # Its layers are a classifier's, and it embeds as one does.
            config = replace(config, unsupervised=False)
        features, outputs = self.saved["store"]["features"], target.width if target else 0
        with torch.random.fork_rng([]):
            model = method_named(config.method).model(
                config, features, outputs, custom, context_groups(config, target), self.reading.types
            )
            if self.reading.links:
                add_pair_score(model, self.reading.links, config)
        if target:
            prepare_model(model, target, config)
        try:
            model.load_state_dict(self.run.tensors(BEST))
        except (RuntimeError, TypeError) as error:
            raise DglsampError(f"the weights in {self.run.folder} do not fit the model: {error}") from error
        return model

    @property
    def cut(self) -> float:
        return cut_of(self.network)

    def outputs(self, graph: Graph, nodes: np.ndarray, device: torch.device, **place: str) -> Chunks:
        """`place` is `sample_on` and `features_on`. All ranks call this together, and each gets every row."""
        graph = self.reading.of(graph)
        self._check_ranks_agree(graph, place)
        evaluator = ModelOnGraph(self, graph, device, place, Ranks.current()).evaluator()
        for chunk, rows in evaluator.on(nodes)(self.embeds):
            yield chunk, finite(rows.cpu().numpy())

    def digest(self) -> int:
        """Of all that its outputs depend on, besides the graph."""
        weights = (
            tensor.cpu().flatten().view(torch.uint8).numpy() for tensor in self.network.state_dict().values()
        )
        return derive_key(self.saved, self.embeds, *weights)

    def _check_ranks_agree(self, graph: Graph, place: dict[str, str]) -> None:
        if (ranks := Ranks.current()).size == 1:
            return
        (keys,) = ranks.by_rank([derive_key(self.digest(), graph.store.fingerprint, place)])
        if len(set(keys)) > 1:
            raise DglsampError(
                "the ranks have different runs, stores or options: give every machine the same"
            )


class Ensemble:
    """The mean of several models' predictions, as outputs of the first one's target."""

    embeds = False

    def __init__(self, models: list[TrainedModel], cut: float = 0.0, unaided_cut: float = 0.0) -> None:
        self.models, self.target, self._cuts = models, models[0].target, (cut, unaided_cut)

    @property
    def cut(self) -> float:
        """Once its outputs have begun."""
        return self._cuts[any(model.is_unaided for model in self.models)]

    def outputs(self, graph: Graph, nodes: np.ndarray, device: torch.device, **place: str) -> Chunks:
        """One model after another, so that only one holds its tables."""
        total = Scratch(len(nodes), self.target.width).table
        for model in self.models:
            start = 0
            for _, rows in model.outputs(graph, nodes, device, **place):
                total[start : start + len(rows)] += self._soft(model, rows)
                start += len(rows)
        for span in spans(len(nodes), 1 + CHUNK // self.target.width):
            yield nodes[span], self.target.outputs_of(total[span] / len(self.models))

    def mean(self, outputs: list[np.ndarray]) -> np.ndarray:
        """From each model's outputs for the same nodes."""
        total = sum(self._soft(model, rows) for model, rows in zip(self.models, outputs))
        return self.target.outputs_of(np.divide(total, len(self.models)))

    def _soft(self, model: TrainedModel, rows: np.ndarray) -> np.ndarray:
        return self.target.soft_prediction(model.target, rows, model.cut)


def load(run: Run, custom: ModelSource | None, embeds: bool) -> TrainedModel | Ensemble:
    """Embeddings cannot be averaged, so they are those of the run's own model."""
    own = TrainedModel(run, custom, embeds)
    if embeds or not (ensemble := own.saved.get("ensemble")):
        return own
    partners = (TrainedModel(run.partner(number)) for number in range(1, ensemble["models"]))
    return Ensemble([own, *partners], ensemble["cut"], ensemble["unaided_cut"])

"""A run's model beside the graph that it predicts on: what it may know there, and what it reads."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch

from dglsamp.features.raw import RawFeatures
from dglsamp.features.scaling import Scaler
from dglsamp.features.spreading import Keep, Spreader
from dglsamp.features.typed_table import TypedTable
from dglsamp.inference.evaluator import Evaluator
from dglsamp.inference.inputs import Inputs, features_in
from dglsamp.interop.graph import Graph
from dglsamp.methods import method_named
from dglsamp.prediction.known import Familiarity
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.run import UNAIDED
from dglsamp.tasks.context import Known, context_table
from dglsamp.tasks.residuals import residuals_of, spread_residuals

if TYPE_CHECKING:
    from dglsamp.prediction.trained import TrainedModel

CONTEXT, RESIDUALS = "context", "residuals"


class ModelOnGraph:
    """`place` is `sample_on` and `features_on`. All of `ranks` make and use it together.

    Where the graph gives no labels or walks to read, the model takes the weights that it trained without them.
    """

    def __init__(
        self,
        model: TrainedModel,
        graph: Graph,
        device: torch.device,
        place: dict[str, Any],
        ranks: Ranks = Ranks(),
    ) -> None:
        self.model, self.graph, self.device, self.place, self.ranks = model, graph, device, place, ranks
        self.familiarity, types = Familiarity(model.run, model.saved, graph), model.reading.types
        self._like = like = None if self.familiarity.is_own_store else model.saved["store"]
        self._encoding = like and (like["node_types"][types.target] if types else like)["encoding"]
        self.scaler = Scaler(**model.saved["scaler"])
        self.known = None if model.embeds or model.config.plain or graph.is_timed else self._known()

    @cached_property
    def raw(self) -> RawFeatures:
        return features_in(self.graph, self._encoding)

    def _known(self) -> Known:
        model = self.model
        known = self.familiarity.known(model.target, self.raw)
        if model.is_unaided:
            known = replace(known, nodes=known.nodes[:0], trained=known.trained[:0])
        model.is_unaided = not len(
            known.nodes if model.config.label_hops else known.trained
        ) and model.run.has(UNAIDED)
        if model.is_unaided:
            model.network.load_state_dict(model.run.tensors(UNAIDED))
        return known

    @property
    def correction(self) -> float:
        """The weight of the spread residuals."""
        return (
            float(getattr(self.model.network, "correction", 0))
            if self.known and self.known.has_labels
            else 0.0
        )

    def inputs(self, context: Any = None) -> Inputs:
        model, graph, table, sample = self.model, self.graph, None, None
        network = model.network.to(self.device)
        if types := model.reading.types:
            on_host, slots = self.place.get("features_on") == "host", self.familiarity.embedding_slots(types)
            table = TypedTable(graph.store, graph.topology, types, self.device, on_host, self._like, slots)
        if graph.is_timed:
            sample = method_named(model.config.method).sampler(model.config, network).sample_layers
        given = graph, self.scaler, network, self.device, self.familiarity.present, self._encoding
        return Inputs(*given, context=context, table=table, sample=sample, ranks=self.ranks, **self.place)

    def evaluator(self, keep: Keep | None = None) -> Evaluator:
        """`keep` is shown the tables that its context and its correction are made from."""
        model, graph, known, context = self.model, self.graph, self.known, None
        spreader = Spreader(graph.topology, keep)
        if known:
            context = context_table(
                spreader, graph.node_names, graph.cache_key, self.raw, model.config, model.target, known
            )
        evaluator = Evaluator(model.network, self.inputs(context), self.ranks)
        if keep and context is not None:
            keep(CONTEXT, context)
        if known and self.correction:
            residuals = residuals_of(evaluator, known.nodes, model.target.encoded(known.labels))
            evaluator.inputs.correction = self.correction * spread_residuals(spreader, known.nodes, residuals)
            if keep:
                keep(RESIDUALS, residuals)
        return evaluator

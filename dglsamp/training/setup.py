"""From settings and a store to everything that a training step needs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from dglsamp.draw import Draw
from dglsamp.graph import Graph
from dglsamp.methods import method_named
from dglsamp.nn.custom import CustomModel
from dglsamp.nn.model import Model
from dglsamp.plan import Plan, ahead
from dglsamp.ranks import Ranks
from dglsamp.samplers.base import Sampler
from dglsamp.scaling import Scaler
from dglsamp.settings import Settings, fill_from_size, fill_from_steps
from dglsamp.store.errors import DglsampError
from dglsamp.store.workspace import require_memory
from dglsamp.training.classification import Batch, Classification, labelled_split, required_split
from dglsamp.training.inputs import Inputs, Reading, training_subgraph
from dglsamp.training.process import memory_limit
from dglsamp.training.walks import Walks
from dglsamp.transfer import copying, send

_MOST_THREADS = 8


def build_model(s: Settings, features: int, outputs: int, multilabel: bool, custom: Any) -> Model:
    model = method_named(s.method).module.model(s, features, outputs)
    model = model if custom is None else CustomModel(custom, s, features, outputs, model.norm)
    if multilabel:
        model.register_buffer("threshold", torch.tensor(s.threshold or 0.5).logit())
    elif s.threshold is not None:
        raise DglsampError("--threshold applies to multi-label data, but this store has one label a node")
    return model


def _check_fit(s: Settings, features: int, device: torch.device) -> None:
    weights = (s.layers > 1) * s.hidden * (features + (s.layers - 2) * s.hidden)  # at the least
    what = "The model's weights, their gradients and Adam's two moments"
    require_memory(4 * 4 * weights, what, "Give a lower --hidden or --layers.", memory_limit(device))


class Setup:
    """Completes `s` in place. `graph` is what trains: the whole store, or its training subgraph.

    A run that resumes brings its `reading` and its `scaler`.
    """

    def __init__(
        self,
        whole: Graph,
        s: Settings,
        device: torch.device,
        ranks: Ranks = Ranks(),
        custom: Any = None,
        reading: Reading | None = None,
        scaler: Scaler | None = None,
    ) -> None:
        self.s, self.device, self.ranks = s, device, ranks
        self.reading = reading = reading or Reading()
        whole = reading.of(whole)
        self.keeps_ids = reading.known_nodes and not whole.store.encoding
        method, unsupervised = method_named(s.method).module, getattr(s, "unsupervised", False)
        s.fill({"split": whole.store.schemes[0]})
        if unsupervised:
            labelled = labelled_split(whole, "train", s.split)
        else:
            labelled = required_split(whole, "train", s.split, ", or use --method sage --unsupervised")
        self.graph, nodes, known = whole, labelled, None
        if s.inductive:
            if not len(kept := whole.store.split("train", s.split)):
                raise DglsampError(f"--inductive needs training nodes, but {whole.store.path} has none")
            self.graph = training_subgraph(whole, kept, s.split)
            nodes = labelled_split(self.graph, "train", None)
            if self.keeps_ids:
                known = np.zeros(whole.num_nodes(), bool)
                known[kept] = True
        everyone = np.arange(self.graph.num_nodes()) if unsupervised else nodes
        self.scaler = scaler or Scaler.fit(s.scale, self.graph.raw_features, everyone)
        general = Settings(**vars(s))  # a method's defaults may read the general ones, and overrule them
        fill_from_size(
            general, len(everyone), self.scaler.kind, whole.num_classes if whole.store.multilabel else 1
        )
        s.fill(method.defaults(general, self.graph))
        s.fill(vars(general))
        if custom is None:
            _check_fit(s, self.graph.num_features, device)

        torch.default_generator.manual_seed(s.seed)
        self.outputs = outputs = whole.num_classes if len(labelled) else 0
        self.model = build_model(s, self.graph.num_features, outputs, whole.store.multilabel, custom).to(
            device
        )
        self.whole = Inputs(whole, self.scaler, self.model, device, known)
        self.inputs = Inputs(self.graph, self.scaler, self.model, device) if s.inductive else self.whole
        self.objective: Classification | Walks
        if unsupervised:
            labels = Classification(whole, labelled, self.whole, s, ranks) if outputs else None
            self.objective = Walks(self.graph, self.whole, ranks, labels, s.walk_loss)
            for name, parameter in self.model.named_parameters():
                parameter.requires_grad_(not name.startswith("classifier"))
        else:
            self.objective = Classification(self.graph, nodes, self.whole, s, ranks)

        self.inputs.bind()
        self.table = self.inputs.first_layer
        batches = method.batches(s, self.graph, self.model, ranks.size)
        self.sampler: Sampler = batches.sampler
        items = self.objective.nodes if batches.items is None else batches.items
        self.plan = Plan(items, batches.per_step, s.seed, ranks)
        fill_from_steps(s, len(self.plan))

    def batch(self, sampler: Sampler, items: np.ndarray, key: int) -> Batch:
        """Sample, and start everything that the step reads on its way to the device."""
        batch = self.objective.batch(sampler, Draw(self.graph.topology, key), items)
        with copying(self.device):
            for index, hop in reversed(list(enumerate(batch.hops))):
                hop.matrix(self.device, backward=index > 0 or self.model.precompute)
                for extra in hop.extras.values():
                    if hasattr(extra, "send_ahead"):
                        extra.send_ahead(self.device)
            batch.x = self.table.rows(batch.hops[0].inputs)
            batch.targets = {name: send(array, self.device) for name, array in batch.targets.items()}
        return batch

    def batches(self, epoch: int, start: int, snapshot: torch.Tensor | None) -> Iterator[Batch]:
        sampler, cores = self.sampler.frozen(snapshot), torch.get_num_threads()
        # On a CPU the step keeps its cores busy, and a thread that takes one stalls the whole team.
        threads = min(cores if self.device.type == "cuda" else cores // 8, _MOST_THREADS)
        return ahead(lambda step: self.batch(sampler, *step), self.plan.steps(epoch, start), threads)

"""From a configuration and a store to everything that a training step needs."""

import copy
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import torch

from dglsamp.config import Config
from dglsamp.features.scaling import Scaler
from dglsamp.features.spreading import Spreader
from dglsamp.features.typed_table import TypedTable
from dglsamp.inference.evaluator import Evaluator
from dglsamp.inference.inputs import GraphReading, Inputs, fit_scaler, training_subgraph
from dglsamp.interop.graph import Graph
from dglsamp.kernels.device.fused import kernels_for
from dglsamp.methods import check_method, method_named
from dglsamp.methods.defaults import Shape, length_defaults, model_defaults
from dglsamp.nn.custom import ModelSource
from dglsamp.nn.model import Model
from dglsamp.runtime.plan import Plan
from dglsamp.runtime.process import memory_limit
from dglsamp.runtime.ranks import Ranks
from dglsamp.store.errors import DglsampError
from dglsamp.store.workspace import require_memory
from dglsamp.tasks import task_for
from dglsamp.tasks.base import Batch
from dglsamp.tasks.context import context_groups, context_table
from dglsamp.training.batches import Batches


def _require_room(config: Config, features: int, device: torch.device) -> None:
    hidden, layers = config.hidden, config.layers
    weights = hidden * (features + (layers - 2) * hidden) if layers > 1 else 0  # at the least
    what = "The model's weights, their gradients and Adam's two moments"
    require_memory(4 * 4 * weights, what, "Give a lower --hidden or --layers.", memory_limit(device))


def checked_graph(graph: Graph, config: Config) -> Graph:
    """The graph with the examples that `config` names, if the method and the task can train on them."""
    check_method(graph, config)
    graph = graph.asked(config)
    task_for(config).check(graph, config)
    return graph


class Setup:
    """`config` is the given one, completed. `graph` is what trains: the whole store, or its training subgraph.

    A run that resumes brings its `reading` and its `scaler`.
    """

    def __init__(
        self,
        whole: Graph,
        config: Config,
        device: torch.device,
        ranks: Ranks = Ranks(),
        custom: ModelSource | None = None,
        reading: GraphReading | None = None,
        scaler: Scaler | None = None,
    ) -> None:
        self.device, self.ranks, self.reading = device, ranks, reading or GraphReading()
        whole, method = self.reading.of(whole), method_named(config.method)
        whole = checked_graph(whole, config)
        examples = whole.examples
        if not config.predicts_links:
            node_type = examples.node_type.name if whole.is_typed else None
            config = config.with_defaults({"split": examples.source.schemes[0], "node_type": node_type})
        trained = training_subgraph(whole, config.split) if config.inductive else whole
        self.task = task = task_for(config)(trained, whole, config)
        self.graph = graph = task.graph
        self.reading = task.read(self.reading)
        if types := self.reading.types:
            scaler = types.nodes[types.target].scaler
        self.scaler = scaler = scaler or fit_scaler(config, graph, task.seen_nodes, device, ranks)
        shape = Shape(
            nodes=whole.num_nodes(),
            edges=whole.num_edges(),
            features=examples.node_type.num_features,
            examples=len(task.seen_nodes),
            outputs=task.outputs,
            labels_per_node=whole.num_classes if examples.multilabel else 1,
            words=scaler.kind in ("row", "unit"),
            is_split_evenly=task.is_split_evenly,
            is_typed=whole.is_typed,
            is_timed=whole.is_timed,
        )
        general = model_defaults(config, shape) | task.defaults()
        own = method.defaults(config.with_defaults(general), graph)
        # By default, each rank's share of a step is what one rank would take alone.
        config = config.with_defaults(general | {"batch_size": general["batch_size"] * ranks.size} | own)

        if custom is None:
            _require_room(config, graph.num_features, device)
        torch.default_generator.manual_seed(config.seed)
        self.config = task.config = config
        self.model = model = self.new_model(custom).to(device)

        self.keeps_ids, known = (
            self.reading.known_nodes and (config.walk_inputs or whole.has_made_features),
            None,
        )
        if self.keeps_ids and config.inductive:
            known = np.isin(np.arange(whole.num_nodes()), whole.store.split("train", config.split))
        placed = partial(Inputs, sample_on=config.sample_on, features_on=config.features_on, ranks=ranks)
        table, on_host = None, config.features_on == "host"
        if self.reading.types:
            table = TypedTable(whole.store, whole.topology, self.reading.types, device, on_host)
        self.whole = placed(whole, scaler, model, device, known, context=self._context(whole), table=table)
        self.inputs = self.whole
        if config.inductive:
            self.inputs = placed(graph, scaler, model, device, context=self._context(graph))
        self.evaluator = Evaluator(model, self.whole, ranks)
        self.inputs.bind()
        self.table = self.inputs.first_layer

        self.sampler = method.sampler(config, model)
        self.whole.sample = self.sampler.sample_layers
        per_step, subgraphs = method.epoch(config, graph, self.sampler, ranks.size)
        self.plan = (
            task.plan(per_step, ranks)
            if subgraphs is None
            else Plan(np.arange(subgraphs), per_step, config.seed, ranks)
        )
        self.config = config.with_defaults(length_defaults(len(self.plan), config.average))
        can_sample = self.sampler.runs_on_device and custom is None
        if config.sample_on == "device" and not can_sample:
            which = "a model of your own" if custom else f"--method {config.method}"
            raise DglsampError(f"{which} samples on the host only: leave --sample-on device out")
        self.source = Batches(self.inputs, model, task, ranks, self.inputs.graph_on_device and can_sample)

    def _context(self, graph: Graph) -> np.ndarray | None:
        if self.config.plain or self.task.target is None:
            return None
        whole = Spreader(graph.topology), graph.node_names, graph.cache_key, graph.raw_features
        return context_table(*whole, self.config, self.task.target, self.task.known())

    @property
    def is_aided(self) -> bool:
        """Whether the model reads inputs that another graph may lack."""
        return bool(self.config.label_hops or self.config.walk_inputs)

    @cached_property
    def unaided_evaluator(self) -> Evaluator:
        """As on a graph that lacks them."""
        inputs, groups = copy.copy(self.whole), context_groups(self.config, self.task.target)
        inputs.context_columns = sum(group.width for group in groups if not group.may_be_absent)
        return Evaluator(self.model, inputs, self.ranks)

    def new_model(self, custom: ModelSource | None = None) -> Model:
        config, outputs = self.config, self.task.outputs
        context = context_groups(config, self.task.target)
        method, features = method_named(config.method), self.graph.num_features
        model = method.model(config, features, outputs, custom, context, self.reading.types)
        self.task.prepare(model)
        return model

    @property
    def replays(self) -> bool:
        """Whether steps run as a CUDA graph. Only the fused kernel skips the entries that pad a block."""
        suits = self.source.on_device and self.model.takes_padding and self.task.takes_padding
        return suits and not self.table.sparse and kernels_for(next(self.model.parameters())) is not None

    def batches(self, epoch: int, start: int, snapshot: torch.Tensor | None) -> Iterator[Batch]:
        # A sampler that learns cannot draw the next epoch's batches yet.
        epochs = range(epoch + 1, self.config.epochs if snapshot is None else 0)
        later = (step for next_epoch in epochs for step in self.plan.steps(next_epoch))
        return self.source.of(self.sampler.frozen(snapshot), self.plan.steps(epoch, start), later)

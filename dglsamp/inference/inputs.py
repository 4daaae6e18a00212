"""What a model reads from one graph."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from dglsamp.config import Config
from dglsamp.features.paths import LinkReading
from dglsamp.features.placement import Placement, least_room, may_shard, require_room
from dglsamp.features.raw import RawFeatures
from dglsamp.features.scaled import Features
from dglsamp.features.scaling import Scaler
from dglsamp.features.spreading import Spreader
from dglsamp.features.structure import structure_features
from dglsamp.features.typed import TypedReading
from dglsamp.features.typed_table import TypedTable
from dglsamp.graph.device_draw import DeviceDraw
from dglsamp.graph.draw import Draw
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.topology import Topology
from dglsamp.interop.graph import Graph
from dglsamp.nn.model import GNN, Model
from dglsamp.ops.table import Nodes, Table
from dglsamp.runtime.cache import cached_path
from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.progress import announce
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.shards import Shards
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import Description
from dglsamp.store.reader import Store


@dataclass(frozen=True)
class GraphReading:
    """How a run's model reads a graph. The run keeps this, since its weights fit no other way."""

    unit_loops: bool = False  # a self-loop weighs 1 whatever the edges weigh
    known_nodes: bool = True  # made features keep to the nodes of the graph that trained
    top_embeds: bool = True  # without labels, the top layer gives the embedding
    types: TypedReading | None = None
    links: LinkReading | None = None

    @staticmethod
    def described(plain: dict[str, Any]) -> "GraphReading":
        types, links = plain.get("types"), plain.get("links")
        parts: dict[str, Any] = {
            "types": types and TypedReading.described(types),
            "links": links and LinkReading(**links),
        }
        return GraphReading(**plain | parts)

    def description(self) -> dict[str, Any]:
        return vars(self) | {
            name: part and part.description() for name, part in (("types", self.types), ("links", self.links))
        }

    def of(self, graph: Graph) -> Graph:
        return graph.with_unit_loops(self.unit_loops)


class Inputs:
    """A graph's features, scaled, and where they and the graph lie. All ranks make and read it together.

    For `known`, see `structure_features`. `encoding` is that of the store that trained, where this graph is another.
    `context` has a row per node for the model's head. A typed graph brings its `table`, and with times the
    `sample(graph, draw, seeds)` that gives inference its blocks.
    """

    def __init__(
        self,
        graph: Graph,
        scaler: Scaler,
        model: Model,
        device: torch.device,
        known: np.ndarray | None = None,
        encoding: list[Description] | None = None,
        *,
        context: np.ndarray | None = None,
        table: TypedTable | None = None,
        sample: Callable[..., list] | None = None,
        sample_on: str = "auto",
        features_on: str = "auto",
        ranks: Ranks = Ranks(),
    ) -> None:
        self.graph, self.device, self._model, self.sample = graph, device, model, sample
        # A model of the user's own reads DGL blocks, which are made on the host.
        self.graph_on_device = (
            isinstance(model, GNN)
            and not graph.is_typed
            and _graph_fits(graph.topology, device, sample_on, ranks)
        )
        # The graph takes its memory before the features look at what is left.
        self.draw: Draw = (
            DeviceDraw(graph.topology, device) if self.graph_on_device else HostDraw(graph.topology)
        )
        self.context = None if context is None else Table(context, device)
        self.correction: np.ndarray | None = None  # per node, what inference adds to the outputs
        self.context_columns: int | None = None  # those past so many are read as zeros
        if table is not None:
            self.features = table  # type: ignore[assignment]
            return
        store, key = graph.store, graph.cache_key
        if encoding:
            raw = features_in(graph, encoding)
            # It may read columns that the fingerprint leaves out.
            key = (key, encoding, store.manifest["files"])
        elif known is not None and not store.encoding:
            raw = RawFeatures.of(structure_features(Spreader(graph.topology), store.ids, key, known))
            key = key, derive_key(known)
        else:
            raw = graph.raw_features
        features = Features(graph.topology, raw, key, scaler)
        self._placement = Placement(features, device, features_on, Shards.of(store.part_bounds, ranks))

    @cached_property
    def features(self) -> Table:
        return self._placement.table()

    @cached_property
    def first_layer(self) -> Table:
        """The features, or their exact aggregate where the model precomputes it."""
        model = self._model
        return self._placement.table(model.norm, model.root) if model.precompute else self.features

    @property
    def collective(self) -> bool:
        """Whether the model's pass needs every rank, even one that has no nodes."""
        return self.first_layer.collective or (self._model.reads_features and self.features.collective)

    def context_of(self, nodes: Nodes) -> Any:
        if self.context is None:
            return None
        rows: Any = self.context.take(nodes)
        if self.context_columns is not None:
            rows[:, self.context_columns :] = 0
        return rows

    def bind(self) -> None:
        if self._model.reads_features:
            self._model.bind(self.features)


def features_in(graph: Graph, encoding: list[Description] | None) -> RawFeatures:
    """In the `encoding` of another store, if one is given."""
    if encoding and graph.is_typed:
        examples = graph.examples
        return RawFeatures(
            examples.feature_blocks(examples.node_type.features_like(encoding)), examples.limit
        )
    return (
        RawFeatures(graph.store.features_like(encoding), graph.num_nodes())
        if encoding
        else graph.raw_features
    )


def _graph_fits(graph: Topology, device: torch.device, sample_on: str, ranks: Ranks) -> bool:
    size = DeviceDraw.bytes_needed(graph)
    if sample_on == "device":
        require_room(size, device, ranks, "the graph takes", "--sample-on auto or host")
        return True
    return sample_on == "auto" and device.type == "cuda" and size <= least_room(device, ranks)


def fit_scaler(config: Config, graph: Graph, nodes: np.ndarray, device: torch.device, ranks: Ranks) -> Scaler:
    """On the training `nodes`. Where the features may be sharded, each rank reads only its own."""
    raw = graph.raw_features
    if may_shard(config.features_on, device, ranks):
        raw = raw.shard(Shards.of(graph.store.part_bounds, ranks))
    return Scaler.fit(config.scale, raw, nodes, by_quantiles=not config.plain)


def training_subgraph(graph: Graph, scheme: str) -> Graph:
    """The graph induced on the training nodes, as a store of its own: nothing held out can reach it."""
    if not len(nodes := graph.store.split("train", scheme)):
        raise DglsampError(f"--inductive needs training nodes, but {graph.store.path} has none")

    def write(path: object) -> None:
        from dglsamp.store.subgraph import write_subgraph

        announce("Writing the training subgraph to the cache")
        write_subgraph(graph.store, nodes, str(path), None)

    path = cached_path((graph.store.fingerprint, "training subgraph", scheme), ".store", write)
    return Graph(Store(path), graph.unit_loops)

"""What a model reads from one graph."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from dglsamp.cache import cached_path
from dglsamp.features import Features, structure_features
from dglsamp.graph import Graph
from dglsamp.kernels.random import derive_key
from dglsamp.nn.model import Model
from dglsamp.raw_features import RawFeatures
from dglsamp.scaling import Scaler
from dglsamp.store.format.features import Description
from dglsamp.store.reader import Store
from dglsamp.table import Table
from dglsamp.waits import announce


@dataclass(frozen=True)
class Reading:
    """How a run's model reads a graph. The run keeps this, since its weights fit no other way."""

    unit_loops: bool = False  # a self-loop weighs 1 whatever the edges weigh
    known_nodes: bool = True  # made features keep to the nodes of the graph that trained
    top_embeds: bool = True  # without labels, the top layer gives the embedding

    def of(self, graph: Graph) -> Graph:
        return graph if graph.unit_loops == self.unit_loops else Graph(graph.store, self.unit_loops)


class Inputs:
    """A graph's features, scaled, on the device where they fit. For `known`, see `structure_features`.

    `encoding` is that of the store that trained, where this graph is another.
    """

    def __init__(
        self,
        graph: Graph,
        scaler: Scaler,
        model: Model,
        device: torch.device,
        known: np.ndarray | None = None,
        encoding: list[Description] | None = None,
    ) -> None:
        self.graph, self.device, self._model = graph, device, model
        store, key = graph.store, graph.cache_key
        if encoding:
            raw = RawFeatures(store.features_like(encoding), store.num_nodes)
            key = (
                key,
                encoding,
                store.manifest["files"],
            )  # this may read columns that the fingerprint leaves out
        elif known is not None:
            raw = RawFeatures.of(structure_features(graph.topology, store.ids, key, known))
            key = key, derive_key(known)
        else:
            raw = graph.raw_features
        self._features = Features(graph.topology, raw, key, scaler)

    @property
    def _allow_sparse(self) -> bool:
        return self.device.type == "cpu" or self._features.stays_sparse

    @cached_property
    def features(self) -> Table:
        return Table(self._features.plain(self._allow_sparse), self.device, self._features.stays_sparse)

    @cached_property
    def first_layer(self) -> Table:
        """The features, or their exact aggregate where the model precomputes it."""
        if not self._model.precompute:
            return self.features
        table = self._features.propagated(self._model.norm, self._model.root, self._allow_sparse)
        return Table(table, self.device)

    def bind(self) -> None:
        if self._model.reads_features:
            self._model.bind(self.features)


def training_subgraph(graph: Graph, nodes: np.ndarray, scheme: str | None) -> Graph:
    """The graph induced on the training nodes, as a store of its own: nothing held out can reach it."""

    def write(path: object) -> None:
        from dglsamp.store.subgraph import write_subgraph

        announce("Writing the training subgraph to the cache")
        write_subgraph(graph.store, nodes, str(path), None)

    path = cached_path((graph.store.fingerprint, "training subgraph", scheme), ".store", write)
    return Graph(Store(path), graph.unit_loops)

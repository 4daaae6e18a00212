"""What a model reads from one graph."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import torch

from dglsamp.cache import cached_path
from dglsamp.features import Features, Scaler
from dglsamp.graph import Graph, open
from dglsamp.nn.model import Model
from dglsamp.table import Table
from dglsamp.waits import announce


class Inputs:
    """A graph's features, scaled, on the device where they fit."""

    def __init__(self, graph: Graph, scaler: Scaler, model: Model, device: torch.device) -> None:
        self.graph, self.device, self._model = graph, device, model
        self._features = Features(graph.topology, graph.features, graph.store.fingerprint, scaler)
        self._allow_sparse = device.type == "cpu"

    @cached_property
    def features(self) -> Table:
        return Table(self._features.plain(self._allow_sparse), self.device)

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

    return open(cached_path((graph.store.fingerprint, "training subgraph", scheme), ".store", write))

"""`dglsamp.ingest`: from what the user has to a store."""

import os
from pathlib import Path
from typing import Any

from dglsamp.store.build import Settings, build
from dglsamp.store.graph import Graph
from dglsamp.store.reader import Store
from dglsamp.store.sources import dgl_graph, numbered, planetoid, stored
from dglsamp.store.workspace import Progress, Workspace


def ingest(
    source: Any = None, output: Any = None, *, progress: Progress | None = None, **settings: Any
) -> dict[str, Any]:
    def read(work: Workspace) -> Graph:
        if hasattr(source, "ndata"):
            return dgl_graph.from_graph(source, work)
        if hasattr(source, "tocoo"):
            return numbered.numbered_graph(
                source.shape[0], numbered.matrix_edges(source, "the matrix"), "the matrix"
            )
        if isinstance(source, Store) or stored.matches(Path(source)):
            return stored.read(source, work)
        return planetoid.read(Path(os.fspath(source)), work)

    return build(read, output, Settings(**settings), progress)

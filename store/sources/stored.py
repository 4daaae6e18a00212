"""A store as a source, to partition it again."""

from pathlib import Path

import numpy as np

from dglsamp.store.format import is_store
from dglsamp.store.graph import Edges, Features, Graph, Labels, Nodes
from dglsamp.store.node_table import other_columns
from dglsamp.store.reader import Store
from dglsamp.store.verify import verify_checksums
from dglsamp.store.workspace import Workspace

matches = is_store


def stored_graph(store: Store) -> Graph:
    """The store's mapped arrays as a graph, without the columns that training does not use."""
    sizes = np.diff(store.part_bounds)
    nodes = Nodes(
        store.ids,
        [] if store.features is None else [Features(store.features, str(store.path), store.feature_names)],
        None if store.labels is None else Labels(store.labels, store.labelled, store.classes),
        {scheme: store.split_codes(scheme) for scheme in store.schemes},
        np.arange(len(sizes), dtype=np.int32).repeat(sizes),
    )
    return Graph(nodes, Edges.from_csc(store.indptr, store.indices, store.weights), store.directed)


def read(source: Path | Store, work: Workspace) -> Graph:
    store = source if isinstance(source, Store) else Store(source)
    verify_checksums(store, work.report)  # or the copy would give damage a fresh checksum
    graph = stored_graph(store)
    graph.nodes.columns = other_columns(store)
    return graph

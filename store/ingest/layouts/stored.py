"""A store as a source, to partition it again."""

from pathlib import Path

import numpy as np

from dglsamp.store.format.manifest import is_store
from dglsamp.store.graph import Edges, Graph, Labels, Nodes
from dglsamp.store.ingest.readers.inputs import Inputs
from dglsamp.store.ingest.schema import Schema
from dglsamp.store.reader import Store
from dglsamp.store.verify import verify_checksums
from dglsamp.store.workspace import Workspace

matches = is_store


def stored_graph(store: Store) -> Graph:
    """The store's mapped arrays as a graph, without the columns that training does not use."""
    sizes = np.diff(store.part_bounds)
    nodes = Nodes(
        store.ids,
        store.feature_blocks,
        None if store.labels is None else Labels(store.labels, store.labelled, store.classes),
        {scheme: store.split_codes(scheme) for scheme in store.schemes},
        np.arange(len(sizes), dtype=np.int32).repeat(sizes),
    )
    edges = Edges.from_csc(store.indptr, store.indices, store.weights)
    return Graph(nodes, edges, store.directed, store.feature_type == "float16", store.schema)


def from_store(store: Store, work: Workspace) -> Graph:
    verify_checksums(store, work.report)  # or the copy would give damage a fresh checksum
    graph = stored_graph(store)
    graph.nodes.columns = store.other_columns()
    return graph


def keep_labels(labels: Labels | None, schema: Schema) -> None:
    """Stored labels are settled: unless others replace them, -1 among them is a class."""
    if labels and not {"nodes", "labels"}.intersection(schema.nodes):
        schema.unlabelled = schema.unlabelled or []
        schema.label_kind = schema.label_kind or labels.kind


def read(source: Path | Store, inputs: Inputs, schema: Schema) -> Graph:
    store = source if isinstance(source, Store) else Store(source)
    inputs.use(store.path)
    graph = from_store(store, inputs.work)
    keep_labels(graph.nodes.labels, schema)
    return graph

"""A store as a source."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.graph import EdgeChunk, Edges, EdgeType, Labels, Nodes, SourceGraph
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.schema import Schema
from dglsamp.store.reader import Store
from dglsamp.store.types import NodeType, Relation
from dglsamp.store.verify import verify_checksums
from dglsamp.store.workspace import Workspace


def _stored_nodes(one: NodeType) -> Nodes:
    nodes, sizes = Nodes(one.ids, one.feature_blocks, times=one.times), np.diff(one.part_bounds)
    nodes.labels = None if one.labels is None else Labels(one.labels, one.labelled, one.classes)
    nodes.splits = {scheme: one.split_codes(scheme) for scheme in one.schemes}
    nodes.assignment = np.arange(len(sizes), dtype=np.int32).repeat(sizes)
    nodes.dates = {} if one.dates is None else dict(zip(one.date_names, one.dates.T))
    nodes.float16 = one.feature_type == "float16"
    return nodes


def _stored_edges(store: Store, one: Relation, work: Workspace | None) -> EdgeType:
    source, target, weights = store.node_types[one.source], store.node_types[one.target], store.weights

    def read() -> Iterator[EdgeChunk]:
        for rows, places in store.edge_places(one):
            own = weights[places] if weights is not None and one.weighted else None
            yield store.indices[places] - source.first, rows, own

    edges = EdgeType(source.name, target.name, Edges(read, one.weighted), one.reverse != one.index)
    if one.reverse is not None and not store.is_homogeneous:
        edges.reverse = store.relations[one.reverse].name

    def own_part(values: np.ndarray) -> np.ndarray:
        part, done = (work.empty if work else np.empty)((one.num_edges,), values.dtype), 0
        for _, places in store.edge_places(one):
            part[done : (done := done + len(places))] = values[places]
        return part

    if one.timed and store.times is not None:
        edges.times = own_part(store.times)
    if one.split_sizes and store.edge_splits is not None:
        edges.splits = own_part(store.edge_splits)
    keep_rows(edges, one.num_edges, one.feature_blocks, one.other_columns(), one.feature_type)
    return edges


def keep_rows(
    one: EdgeType,
    count: int,
    features: list[FeatureBlock],
    columns: dict[str, pa.ChunkedArray],
    dtype: str | None,
) -> None:
    """Give edges that come in a store's order their features and columns, and let them keep that order."""
    if features or columns:
        one.ties = np.arange(count)
        one.rows = Nodes(pa.array(one.ties), features, columns=columns, float16=dtype == "float16")


def stored_graph(store: Store, work: Workspace | None = None) -> SourceGraph:
    """The store's mapped arrays as a graph, without the nodes' columns that training does not use."""
    node_types = {one.name: _stored_nodes(one) for one in store.node_types}
    edge_types = {one.name: _stored_edges(store, one, work) for one in store.relations}
    return SourceGraph(node_types, edge_types, store.time_scale, store.schema)


def from_store(store: Store, work: Workspace) -> SourceGraph:
    verify_checksums(store, work.report)  # or the copy would give damage a fresh checksum
    graph = stored_graph(store, work)
    for one in store.node_types:
        graph.node_types[one.name].columns = one.other_columns()
    return graph


def read_store(path: Path, inputs: InputFiles, schema: Schema) -> SourceGraph:
    return from_store(Store(inputs.use(path)), inputs.work)

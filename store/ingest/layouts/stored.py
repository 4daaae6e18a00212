"""A store, or the Parquet data set that `dglsamp export` makes of one, as a source."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import FeatureBlock, category_codes
from dglsamp.store.format.manifest import EXPORT, EXPORT_VERSION, is_exported_sparse
from dglsamp.store.format.node_table import own_columns, split_columns
from dglsamp.store.graph import EDGE, EdgeChunk, Edges, EdgeType, Labels, Nodes, SourceGraph
from dglsamp.store.ingest.edges import read_edges
from dglsamp.store.ingest.join import NodeFile, join
from dglsamp.store.ingest.node_tables import split_codes, vectors
from dglsamp.store.ingest.readers.cells import is_list, whole
from dglsamp.store.ingest.readers.inputs import InputFiles, InputTable
from dglsamp.store.ingest.schema import Schema, TableSchema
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
    if one.timed and store.times is not None:
        edges.times, done = (work.empty if work else np.empty)((one.num_edges,), np.int64), 0
        for _, places in store.edge_places(one):
            edges.times[done : (done := done + len(places))] = store.times[places]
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


def _labels(table: InputTable, classes: list[Any]) -> Labels:
    """By the listed classes, which may be more than occur."""

    def codes(names: pa.Array) -> np.ndarray:
        found = pc.index_in(names, pa.array(classes, names.type))
        if found.null_count > names.null_count:
            raise table.fault(f"it has a label that {EXPORT} does not list. Add it there.")
        return np.asarray(found.fill_null(-1), np.int32)

    labelled = np.asarray((column := whole(table["label"].column)).is_valid())
    if not is_list(column):
        return Labels(codes(column) if classes else np.asarray(column), labelled, classes)
    values = np.zeros((len(column), len(classes)), np.int8)
    for name, flag in (("label", 1), ("unknown_labels", -1)):
        if name in table.names:
            lists = whole(table[name].column)
            values[np.asarray(pc.list_parent_indices(lists)), codes(lists.flatten())] = flag
    return Labels(values, labelled, classes)


def _features(table: InputTable, about: dict[str, Any]) -> list[FeatureBlock]:
    from scipy.sparse import csr_array

    dense, blocks = vectors(table, "features") if "features" in table.names else np.empty((0, 0)), []
    if (version := about["version"]) == 1:
        block = FeatureBlock(dense, table.where, about["feature_names"], is_settled=True)
        return [block] if dense.size else []
    if width := sum(block["width"] for block in about["features"] if is_exported_sparse(block, version)):
        lists = whole(table["sparse_features"].column)
        indices, values = map(np.asarray, lists.flatten().flatten())
        sparse = csr_array((values, indices, np.asarray(lists.offsets)), (len(lists), width))
        sparse.check_format()
    for block in about["features"]:
        if is_exported_sparse(block, version):
            values, sparse = sparse[:, : block["width"]], sparse[:, block["width"] :]
        else:
            values, dense = dense[:, : block["width"]], dense[:, block["width"] :]
        values = category_codes(values) if block["kind"] == "category" else values
        blocks.append(FeatureBlock.described(values, block, table.where))
    return blocks


def read_export(folder: Path, inputs: InputFiles, schema: Schema) -> SourceGraph:
    if (about := inputs.json(folder / EXPORT))["version"] > EXPORT_VERSION:
        raise DglsampError(f"{folder} was exported by a newer dglsamp. Upgrade dglsamp.")
    table, schemes = inputs.table(TableSchema(folder / "nodes"), "nodes"), about["schemes"]
    table.load(table.names)
    edges = read_edges(Schema.of_edges(TableSchema(folder / "edges")), inputs, exact=True)
    counts = len(table["id"].distinct), table.height, sum(len(chunk[0]) for chunk in edges.edges.read())
    if counts != (about["nodes"], about["nodes"], about["edges"]):
        raise DglsampError(f"{folder} has other rows than {EXPORT} counts. Copy all of its files.")
    nodes = Nodes(whole(table["id"].column), _features(table, about))
    nodes.assignment = np.asarray(table["part"].column)
    nodes.labels = _labels(table, about["classes"]) if "label" in table.names else None
    for scheme, name in zip(schemes, split_columns(schemes)):
        nodes.splits[scheme] = split_codes(table, name)
    nodes.columns = {name: table[name].column for name in table.names if name not in own_columns(schemes)}
    graph = join(edges, {"source": NodeFile(nodes, table.where)}, "error", inputs.work)
    graph.edge_types[EDGE].directed, graph.nodes.float16 = (
        about["directed"],
        about["feature_type"] == "float16",
    )
    graph.schema = about.get("schema")
    return graph

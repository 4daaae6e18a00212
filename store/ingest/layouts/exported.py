"""The Parquet data set that `dglsamp export` writes."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.format.manifest import EXPORT, VERSION
from dglsamp.store.format.node_table import own_columns, split_columns
from dglsamp.store.graph import Graph, Labels, Nodes
from dglsamp.store.ingest.edges import read_edges
from dglsamp.store.ingest.join import NodeFile, join
from dglsamp.store.ingest.layouts.stored import keep_labels
from dglsamp.store.ingest.node_tables import read_split, vectors
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.inputs import Inputs
from dglsamp.store.ingest.readers.table import Table
from dglsamp.store.ingest.schema import Schema, TableSchema


def matches(path: Path) -> bool:
    return (path / EXPORT).exists()


def _labels(table: Table, classes: list[Any]) -> Labels:
    """By the listed classes, which may be more than occur."""

    def codes(names: pa.Array) -> np.ndarray:
        found = pc.index_in(names, pa.array(classes, names.type))
        if found.null_count > names.null_count:
            raise DglsampError(f"{table.where} has a label that {EXPORT} does not list. Add it there.")
        return np.asarray(found.fill_null(-1), np.int32)

    column = cells.whole(table["label"].column)
    if not cells.is_list(column):
        return Labels(
            codes(column) if classes else np.asarray(column), np.asarray(column.is_valid()), classes
        )
    values = np.zeros((len(column), len(classes)), np.int8)
    for name, flag in (("label", 1), ("unknown_labels", -1))[: 1 + ("unknown_labels" in table.names)]:
        lists = cells.whole(table[name].column)
        values[np.asarray(pc.list_parent_indices(lists)), codes(lists.flatten())] = flag
    return Labels(values, np.asarray(column.is_valid()), classes)


def _features(table: Table, about: dict[str, Any]) -> list[FeatureBlock]:
    from scipy.sparse import csr_array

    dense = vectors(table, "features") if "features" in table.names else np.empty((0, 0))
    if about["version"] == 1:
        return [FeatureBlock(dense, table.where, about["feature_names"])] if dense.size else []
    if width := sum(block["width"] for block in about["features"] if block["kind"] == "sparse"):
        lists = cells.whole(table["sparse_features"].column)
        indices, values = map(np.asarray, lists.flatten().flatten())
        sparse = csr_array((values, indices, np.asarray(lists.offsets)), (len(lists), width))
        sparse.check_format()
    blocks = []
    for block in about["features"]:
        if block["kind"] == "sparse":
            values, sparse = sparse[:, : block["width"]], sparse[:, block["width"] :]
        else:
            values, dense = dense[:, : block["width"]], dense[:, block["width"] :]
        if block["kind"] == "category":
            values = np.where(values.any(1), values.argmax(1), -1).astype(np.int32)
        blocks.append(FeatureBlock.described(values, block, table.where))
    return blocks


def read(folder: Path, inputs: Inputs, schema: Schema) -> Graph:
    about = inputs.json(folder / EXPORT)
    if about["version"] > VERSION:
        raise DglsampError(f"{folder} was exported by a newer dglsamp. Upgrade dglsamp.")
    table = inputs.table(TableSchema(folder / "nodes"), "nodes")
    table.load(table.names)
    found = read_edges(
        Schema(edges=[TableSchema(folder / "edges", src="src", dst="dst")]), inputs, as_written=True
    )
    counts = len(table["id"].distinct), table.height, sum(len(chunk[0]) for chunk in found.edges.read())
    if counts != (about["nodes"], about["nodes"], about["edges"]):
        raise DglsampError(f"{folder} has other rows than {EXPORT} counts. Copy all of its files.")
    nodes = Nodes(
        cells.whole(table["id"].column), _features(table, about), assignment=np.asarray(table["part"].column)
    )
    nodes.labels = _labels(table, about["classes"]) if "label" in table.names else None
    keep_labels(nodes.labels, schema)
    for scheme, name in zip(about["schemes"], split_columns(about["schemes"])):
        codes = read_split(table, TableSchema(split=name)).values()
        nodes.splits[scheme] = next(iter(codes), np.zeros(table.height, np.uint8))
    nodes.columns = {
        name: table[name].column for name in table.names if name not in own_columns(about["schemes"])
    }
    graph = join(found.named, found.edges, [NodeFile(nodes, table.where)], True, "error", inputs.work)
    return Graph(
        graph.nodes, graph.edges, about["directed"], about["feature_type"] == "float16", about.get("schema")
    )

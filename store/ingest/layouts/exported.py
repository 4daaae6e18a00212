"""The Parquet data set that `dglsamp export` makes of a store, as a source."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format.manifest import EXPORT
from dglsamp.store.format.node_table import own_columns, split_columns
from dglsamp.store.graph import EDGE, NODE, EdgeType, Labels, Nodes, SourceGraph
from dglsamp.store.ingest import ids
from dglsamp.store.ingest.edges import end_chunks
from dglsamp.store.ingest.export_columns import exported_features, exported_times
from dglsamp.store.ingest.join import places_of
from dglsamp.store.ingest.layouts.stored import keep_rows
from dglsamp.store.ingest.node_tables import split_codes
from dglsamp.store.ingest.readers.cells import is_list, whole
from dglsamp.store.ingest.readers.inputs import InputFiles, InputTable
from dglsamp.store.ingest.schema import NONE, Schema, TableSchema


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


def _require(is_complete: bool, table: InputTable) -> None:
    if not is_complete:
        raise table.fault(f"it has other rows than {EXPORT} counts. Copy all of its files.")


def _nodes(table: InputTable, about: dict[str, Any]) -> Nodes:
    table.load(table.names)
    _require(len(table["id"].distinct) == table.height == about["nodes"], table)
    nodes = Nodes(
        whole(table["id"].column), exported_features(table, about), float16=about["feature_type"] == "float16"
    )
    nodes.assignment = np.asarray(table["part"].column)
    nodes.labels = _labels(table, about["classes"]) if "label" in table.names else None
    for scheme, name in zip(about["schemes"], split_columns(about["schemes"])):
        nodes.splits[scheme] = split_codes(table, name)
    nodes.times = exported_times(table, fmt.EXPORTED_TIME, fmt.ALWAYS) if about.get("timed") else None
    nodes.dates = {
        name: exported_times(table, fmt.EXPORTED_DATE + name, fmt.NEVER) for name in about.get("dates", ())
    }
    taken = [*own_columns(about["schemes"]), *(fmt.EXPORTED_DATE + name for name in nodes.dates)]
    taken += [fmt.EXPORTED_TIME] if about.get("timed") else []
    nodes.columns = {name: table[name].column for name in table.names if name not in taken}
    return nodes


def _edges(table: InputTable, about: dict[str, Any], node_types: dict[str, Nodes]) -> EdgeType:
    is_weighted, others = (
        "weight" in table.names,
        [n for n in table.names if n.startswith(fmt.EXPORTED_COLUMN)],
    )
    chunks = end_chunks(table, TableSchema(src="src", dst="dst", weight="weight" if is_weighted else NONE))
    in_order = bool(others or about["features"] or {"time", "split"} & {*table.names})
    named, edges = ids.number_edges(chunks, is_weighted, table.where, table.work, True, in_order)
    edges = edges.renumbered(*(places_of(named, node_types[about[end]]) for end in ("source", "target")))
    _require(
        table.height == about["edges"] and all((np.minimum(u, v) >= 0).all() for u, v, _ in edges), table
    )
    one = EdgeType(about["source"], about["target"], edges, about["directed"], reverse=about.get("reverse"))
    one.times = exported_times(table, "time", fmt.ALWAYS) if "time" in table.names else None
    one.splits = split_codes(table, "split") if "split" in table.names else None
    columns = {name.removeprefix(fmt.EXPORTED_COLUMN): table[name].column for name in others}
    features = exported_features(table, about) if about["features"] else []
    keep_rows(one, table.height, features, columns, about["feature_type"])
    return one


def read(folder: Path, inputs: InputFiles, schema: Schema) -> SourceGraph:
    if (about := inputs.json(folder / EXPORT))["version"] > fmt.EXPORT_VERSION:
        raise DglsampError(f"{folder} was exported by a newer dglsamp. Upgrade dglsamp.")
    only_edges = {"name": EDGE, "folder": "edges", "source": NODE, "target": NODE, "features": []}
    graph = SourceGraph({}, {}, about.get("time_scale"), about.get("schema"))
    for one in about.get("node_types", [{"name": NODE, "folder": "nodes"}]):
        table = inputs.table(TableSchema(folder / one["folder"]), "nodes")
        graph.node_types[one["name"]] = _nodes(table, about | one)
    for one in about.get("edge_types", [only_edges]):
        table = inputs.table(TableSchema(folder / one["folder"]), "edges")
        graph.edge_types[one["name"]] = _edges(table, about | one, graph.node_types)
    return graph

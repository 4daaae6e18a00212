"""DGL's own forms: a DGLGraph, in memory or as `dgl.save_graphs` wrote it, and a CSVDataset."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dglsamp.store.dgl_import import import_dgl
from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import NODE, Edges, EdgeType, Nodes, SourceGraph
from dglsamp.store.ingest import ids
from dglsamp.store.ingest.arrays import checked_edges, numbered_nodes
from dglsamp.store.ingest.layouts.triples import Triple, declare_types, edge_type, typed_source
from dglsamp.store.ingest.node_tables import numbers, vectors
from dglsamp.store.ingest.readers.files import NamedArrays, as_array, reading
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import NONE, NodeSchema, Schema, TableSchema
from dglsamp.store.ingest.splits import SPLIT_CODES, from_masks

MAGIC = (0xDD2E4FF046B4A13F).to_bytes(8, "little")
_FEATURES = ("feat", "features", "feature")
_DEFAULT_TRIPLE = ("_V", "_E", "_V")


def _arrays(data: Any, where: str, inputs: InputFiles) -> NamedArrays:
    return inputs.arrays(where, data, lambda key: as_array(data[key]))


def _nodes(ndata: NamedArrays, count: int, where: Any) -> Nodes:
    nodes = numbered_nodes(count, where, ndata.get(*_FEATURES), ndata.get("label", "labels"))
    masks = {name: ndata.get(f"{name}_mask", f"{name}id_mask") for name in SPLIT_CODES}
    nodes.splits = from_masks({name: mask for name, mask in masks.items() if mask is not None}, count, where)
    return nodes


def _edges(graph: Any, triple: Triple, edata: NamedArrays, where: Any) -> Edges:
    ends = list(map(as_array, graph.edges(etype=triple)))
    return checked_edges(
        ends, edata.get("weight"), graph.num_nodes(triple[0]), where, graph.num_nodes(triple[2])
    )


def from_graph(graph: Any, inputs: InputFiles, schema: Schema) -> SourceGraph:
    where = schema.source if isinstance(schema.source, Path) else "the DGLGraph"
    if len(graph.ntypes) == len(graph.etypes) == 1:
        nodes = _nodes(_arrays(graph.ndata, "ndata", inputs), graph.num_nodes(), where)
        edata = _arrays(graph.edata, "edata", inputs)
        return SourceGraph.of(nodes, _edges(graph, graph.canonical_etypes[0], edata, where))
    if graph.is_block:
        raise DglsampError(
            f"{where} is a block, which has each type twice. Pass it through dgl.block_to_graph."
        )
    node_types, edge_types = {}, {}
    for name in graph.ntypes:
        ndata = _arrays(graph.nodes[name].data, f"ndata of {name}", inputs)
        node_types[name] = _nodes(ndata, graph.num_nodes(name), f"{where}, type {name!r}")
    for triple in graph.canonical_etypes:
        edata = _arrays(graph.edges[triple].data, f"edata of {' '.join(triple)}", inputs)
        edges = _edges(graph, triple, edata, f"{where}, relation {triple}")
        edge_types[triple] = edge_type(triple, edges, edata.get(*_FEATURES), inputs.work)
    return typed_source(node_types, edge_types, schema, inputs.work)


def read_saved(path: Path, inputs: InputFiles, schema: Schema) -> SourceGraph:
    dgl = import_dgl()
    with reading(path, dgl.DGLError):
        graphs, _ = dgl.load_graphs(str(path))
    if len(graphs) != 1:
        raise DglsampError(f"{path} holds {len(graphs)} graphs. Save one, or join them with dgl.batch.")
    return from_graph(graphs[0], inputs, schema)


def _open_csv(folder: Path, meta: Any, entry: Any, inputs: InputFiles) -> tuple[TableSchema, InputTable]:
    own = TableSchema(inputs.shown(folder / entry["file_name"]), separator=meta.get("separator"), header=True)
    table, graph_id = inputs.table(own, "nodes"), entry.get("graph_id_field", "graph_id")
    if graph_id in table.names and len(table[graph_id].distinct) > 1:
        raise DglsampError(f"{folder} holds {len(table[graph_id].distinct):,} graphs. A store holds one.")
    return own, table


def _node_table(own: TableSchema, table: InputTable, entry: Any, whole: NodeSchema) -> TableSchema:
    own.id, own.label = entry.get("node_id_field", "node_id"), "label" if "label" in table.names else NONE
    own.feature_columns = "feat" if "feat" in table.names and "features" not in whole.tables else None
    return own


def _end_columns(entry: Any) -> dict[str, Any]:
    return {end: entry.get(f"{end}_id_field", f"{end}_id") for end in ("src", "dst")}


def _csv_edges(
    own: TableSchema, table: InputTable, entry: Any, node_types: dict[str, Nodes], inputs: InputFiles
) -> EdgeType:
    """As in a DGLGraph, only `feat` and `weight` are read: another column may be a label."""
    triple, ends = tuple(entry.get("etype", _DEFAULT_TRIPLE)), []
    columns = [table.column(key, "an end of its edges") for key in _end_columns(entry).values()]
    for column, name in zip(columns, triple[::2]):
        if name not in node_types:
            raise table.fault(
                f"its edges name the type {name!r}, which is not in the node_data of meta.yaml."
            )
        ends.append(ids.find(named := ids.of_column(table[column]), node_types[name].ids))
        for row in np.flatnonzero(ends[-1] < 0)[:1]:
            raise DglsampError(f"{table.cell(column, row)}: there is no {name} {named[row]}. Add it.")

    def load(name: str) -> np.ndarray:
        return vectors(table, name) if table[name].kind == "vector" else numbers(table, own, [name])

    edata = inputs.arrays(table.where, set(table.names) - set(columns), load)
    sources, targets = (len(node_types[name].ids) for name in triple[::2])
    edges = checked_edges(ends, edata.get("weight"), sources, table.where, targets)
    return edge_type(triple, edges, edata.get(*_FEATURES), inputs.work)


def _typed_csv(folder: Path, meta: Any, inputs: InputFiles, schema: Schema) -> SourceGraph:
    entries = {one.get("ntype", _DEFAULT_TRIPLE[0]): one for one in meta["node_data"]}
    triples = {tuple(one.get("etype", _DEFAULT_TRIPLE)): one for one in meta["edge_data"]}
    if len(entries) < len(meta["node_data"]) or len(triples) < len(meta["edge_data"]):
        raise DglsampError(f"{folder / 'meta.yaml'} has a type twice. Give each file its own ntype or etype.")
    declare_types(schema, list(entries))
    node_types = {}
    for name, entry in entries.items():
        own, table = _open_csv(folder, meta, entry, inputs)
        whole = schema.node_types.setdefault(name, NodeSchema())
        whole.tables.setdefault("nodes", _node_table(own, table, entry, whole))
        node_types[name] = Nodes(ids.of_column(table[table.column(own.id, "its ids")]).unique())
    edge_types = {
        triple: _csv_edges(*_open_csv(folder, meta, entry, inputs), entry, node_types, inputs)
        for triple, entry in triples.items()
    }
    return typed_source(node_types, edge_types, schema, inputs.work)


def read_csv(path: Path, inputs: InputFiles, schema: Schema) -> SourceGraph | None:
    """meta.yaml names a table for each node type and each edge type."""
    import yaml

    folder = path if path.is_dir() else path.parent
    with reading(folder / "meta.yaml", yaml.YAMLError):
        meta = yaml.safe_load(inputs.use(folder / "meta.yaml").read_bytes())
    if len(meta["node_data"]) > 1 or len(meta["edge_data"]) > 1:
        return _typed_csv(folder, meta, inputs, schema)
    nodes, edges = meta["node_data"][0], meta["edge_data"][0]
    own, table = _open_csv(folder, meta, nodes, inputs)
    file = inputs.shown(folder / edges["file_name"])
    schema.provide("edges", replace(own, file=file, columns={}, **_end_columns(edges)))
    schema.provide("nodes", _node_table(own, table, nodes, schema.node_type(NODE)))
    schema.source, schema.same_ids, schema.text_ids = None, True, True
    return None

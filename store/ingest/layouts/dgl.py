"""DGL's own forms: a DGLGraph, in memory or as `dgl.save_graphs` wrote it, and a CSVDataset."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dglsamp.store.dgl_import import import_dgl
from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import SourceGraph
from dglsamp.store.ingest.arrays import checked_edges, numbered_nodes
from dglsamp.store.ingest.readers.files import as_array, reading
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.schema import NONE, Schema, TableSchema, typed_graph
from dglsamp.store.ingest.splits import SPLIT_CODES, from_masks

MAGIC = (0xDD2E4FF046B4A13F).to_bytes(8, "little")


def from_graph(graph: Any, inputs: InputFiles, schema: Schema) -> SourceGraph:
    where, count = schema.source if isinstance(schema.source, Path) else "the DGLGraph", graph.num_nodes()
    if len(graph.ntypes) > 1 or len(graph.etypes) > 1:
        raise typed_graph(where)
    ndata = inputs.arrays("ndata", graph.ndata, lambda key: as_array(graph.ndata[key]))
    edata = inputs.arrays("edata", graph.edata, lambda key: as_array(graph.edata[key]))
    features, labels = ndata.get("feat", "features", "feature"), ndata.get("label", "labels")
    nodes, ends = numbered_nodes(count, where, features, labels), list(map(as_array, graph.edges()))
    masks = {name: ndata.get(f"{name}_mask", f"{name}id_mask") for name in SPLIT_CODES}
    nodes.splits = from_masks({name: mask for name, mask in masks.items() if mask is not None}, count, where)
    return SourceGraph.of(nodes, checked_edges(ends, edata.get("weight"), count, where))


def read_saved(path: Path, inputs: InputFiles, schema: Schema) -> SourceGraph:
    dgl = import_dgl()
    with reading(path, dgl.DGLError):
        graphs, _ = dgl.load_graphs(str(path))
    if len(graphs) != 1:
        raise DglsampError(f"{path} holds {len(graphs)} graphs. Save one, or join them with dgl.batch.")
    return from_graph(graphs[0], inputs, schema)


def read_csv(path: Path, inputs: InputFiles, schema: Schema) -> None:
    """meta.yaml names a node table and an edge table."""
    import yaml

    folder = path if path.is_dir() else path.parent
    with reading(folder / "meta.yaml", yaml.YAMLError):
        meta = yaml.safe_load(inputs.use(folder / "meta.yaml").read_bytes())
    if len(meta["node_data"]) > 1 or len(meta["edge_data"]) > 1:
        raise typed_graph(folder)
    nodes, edges = meta["node_data"][0], meta["edge_data"][0]
    own = TableSchema(inputs.shown(folder / nodes["file_name"]), separator=meta.get("separator"), header=True)
    table, graph_id = inputs.table(own, "nodes"), nodes.get("graph_id_field", "graph_id")
    if graph_id in table.names and len(table[graph_id].distinct) > 1:
        raise DglsampError(f"{folder} holds {len(table[graph_id].distinct):,} graphs. A store holds one.")
    ends = {end: edges.get(f"{end}_id_field", f"{end}_id") for end in ("src", "dst")}
    schema.provide("edges", replace(own, file=inputs.shown(folder / edges["file_name"]), columns={}, **ends))
    own.id, own.label = nodes.get("node_id_field", "node_id"), "label" if "label" in table.names else NONE
    own.feature_columns = "feat" if "feat" in table.names and "features" not in schema.nodes else None
    schema.provide("nodes", own)
    schema.source, schema.same_ids, schema.text_ids = None, True, True

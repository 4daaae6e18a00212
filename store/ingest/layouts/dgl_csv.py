"""DGL's CSVDataset: meta.yaml, which names a node table and an edge table."""

from dataclasses import replace
from pathlib import Path

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.readers.files import reading
from dglsamp.store.ingest.readers.inputs import Inputs
from dglsamp.store.ingest.schema import NONE, Schema, TableSchema, typed_graph


def matches(path: Path) -> bool:
    return path.name == "meta.yaml" or (path / "meta.yaml").exists()


def read(path: Path, inputs: Inputs, schema: Schema) -> None:
    import yaml

    folder = path if path.is_dir() else path.parent
    with reading(folder / "meta.yaml", yaml.YAMLError):
        meta = yaml.safe_load(inputs.use(folder / "meta.yaml").read_bytes())
    if len(meta["node_data"]) > 1 or len(meta["edge_data"]) > 1:
        raise typed_graph(folder)
    nodes, edges = meta["node_data"][0], meta["edge_data"][0]
    own = TableSchema(inputs.shown(folder / nodes["file_name"]), separator=meta.get("separator"), header=True)
    table = inputs.table(own, "nodes")
    if (graph_id := nodes.get("graph_id_field", "graph_id")) in table.names and len(
        table[graph_id].distinct
    ) > 1:
        raise DglsampError(f"{folder} holds {len(table[graph_id].distinct):,} graphs. A store holds one.")
    ends = {end: edges.get(f"{end}_id_field", f"{end}_id") for end in ("src", "dst")}
    schema.provide("edges", replace(own, file=inputs.shown(folder / edges["file_name"]), columns={}, **ends))
    own.id, own.label = nodes.get("node_id_field", "node_id"), "label" if "label" in table.names else NONE
    own.feature_columns = "feat" if "feat" in table.names and "features" not in schema.nodes else None
    schema.provide("nodes", own)
    schema.source, schema.same_ids, schema.text_ids = None, True, True

"""DGL's CSVDataset: meta.yaml, which names a node table and an edge table."""

from pathlib import Path

import yaml

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Graph, typed_graph
from dglsamp.store.sources import plain
from dglsamp.store.sources.files import reading
from dglsamp.store.sources.options import NONE, TableOptions
from dglsamp.store.sources.text_table import TextTable
from dglsamp.store.workspace import Workspace


def matches(path: Path) -> bool:
    return (path / "meta.yaml").exists()


def read(folder: Path, work: Workspace) -> Graph:
    with reading(folder / "meta.yaml", yaml.YAMLError):
        meta = yaml.safe_load((folder / "meta.yaml").read_bytes())
    if len(meta["node_data"]) > 1 or len(meta["edge_data"]) > 1:
        raise typed_graph(folder)
    nodes, edges = meta["node_data"][0], meta["edge_data"][0]
    table = TextTable(folder / nodes["file_name"], work, header=True)
    if (graph_id := nodes.get("graph_id_field", "graph_id")) in table.names:
        graphs = {value for batch in table.batches([graph_id]) for value in batch[0].unique().to_pylist()}
        if len(graphs) > 1:
            raise DglsampError(f"{folder} holds {len(graphs):,} graphs. dglsamp classifies the nodes of one.")
    options = TableOptions(
        edges=folder / edges["file_name"],
        nodes=table.path,
        src=edges.get("src_id_field", "src_id"),
        dst=edges.get("dst_id_field", "dst_id"),
        id=nodes.get("node_id_field", "node_id"),
        label="label" if "label" in table.names else NONE,
        feature_columns="feat" if "feat" in table.names else None,
        header=True,
        same_ids=True,
        text_ids=True,
    )
    return plain.read(options, work)

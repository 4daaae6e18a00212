"""GraphSAINT's folder: adj_full.npz, feats.npy, class_map.json and role.json."""

from pathlib import Path

from dglsamp.store.graph import Graph
from dglsamp.store.ingest.join import NodeFile, join
from dglsamp.store.ingest.node_values import from_json
from dglsamp.store.ingest.numbered import matrix_edges, numbered_graph
from dglsamp.store.ingest.readers.inputs import Inputs
from dglsamp.store.ingest.schema import Schema, TableSchema
from dglsamp.store.ingest.splits import GIVEN, from_members


def matches(path: Path) -> bool:
    return (path / "adj_full.npz").exists()


def read(folder: Path, inputs: Inputs, schema: Schema) -> Graph:
    adjacency, role = inputs.npz(folder / "adj_full.npz").sparse(), inputs.json(folder / "role.json")
    count, edges = adjacency.shape[0], matrix_edges(adjacency, folder / "adj_full.npz", weighted=False)
    members = {"train": role["tr"], "val": role["va"], "test": role["te"]}
    splits = {GIVEN: from_members(members, count, folder / "role.json")}
    nodes = numbered_graph(count, edges, folder, inputs.matrix(folder / "feats.npy"), None, splits).nodes
    classes = folder / "class_map.json"
    files = [NodeFile(nodes, str(folder)), from_json(inputs.json(classes), "labels", TableSchema(classes))]
    return join(nodes.ids, edges, files, True, "error", inputs.work)

"""GraphSAINT's folder: adj_full.npz, feats.npy, class_map.json and role.json."""

from pathlib import Path

from dglsamp.store.graph import Graph
from dglsamp.store.sources.files import Npz, load_json, load_npy
from dglsamp.store.sources.join import join
from dglsamp.store.sources.node_rows import NodeFile
from dglsamp.store.sources.node_values import from_json
from dglsamp.store.sources.numbered import matrix_edges, numbered_graph
from dglsamp.store.splits import GIVEN, from_members
from dglsamp.store.workspace import Workspace


def matches(path: Path) -> bool:
    return (path / "adj_full.npz").exists()


def read(folder: Path, work: Workspace) -> Graph:
    adjacency, role = Npz(folder / "adj_full.npz", work).sparse(), load_json(folder / "role.json")
    count, edges = adjacency.shape[0], matrix_edges(adjacency, folder / "adj_full.npz", weighted=False)
    members = {"train": role["tr"], "val": role["va"], "test": role["te"]}
    splits = {GIVEN: from_members(members, count, folder / "role.json")}
    nodes = numbered_graph(count, edges, folder, load_npy(folder / "feats.npy"), None, splits).nodes
    files = [NodeFile(nodes, str(folder), True, True), from_json(folder / "class_map.json", "labels", work)]
    return join(nodes.ids, edges, files, True, "error", work)

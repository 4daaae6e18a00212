"""Reddit as a pair of .npz files: DGL's reddit_graph and reddit_data, or FastGCN's reddit_adj and reddit."""

from pathlib import Path

import numpy as np

from dglsamp.store.format.manifest import SPLIT_CODES
from dglsamp.store.graph import Graph
from dglsamp.store.ingest.numbered import matrix_edges, numbered_graph
from dglsamp.store.ingest.readers.inputs import Inputs
from dglsamp.store.ingest.schema import Schema
from dglsamp.store.ingest.splits import GIVEN, from_members

_GRAPHS = ("reddit_graph.npz", "reddit_self_loop_graph.npz", "reddit_adj.npz")


def matches(path: Path) -> bool:
    return any((path / name).exists() for name in _GRAPHS)


def read(folder: Path, inputs: Inputs, schema: Schema) -> Graph:
    path = next(folder / name for name in _GRAPHS if (folder / name).exists())
    adjacency = inputs.npz(path).sparse()
    count, edges = adjacency.shape[0], matrix_edges(adjacency, path, weighted=False)
    data = inputs.npz(folder / ("reddit.npz" if path.name == "reddit_adj.npz" else "reddit_data.npz"))
    if "node_types" in data.keys:
        features, labels, roles = data["feature"], data["label"], data["node_types"]
        members = {"train": roles == 1, "val": roles == 2, "test": roles == 3}
    else:
        features, labels = data["feats"], np.full(count, -1)
        members = {name: data[f"{name}_index"] for name in SPLIT_CODES}
        for name, rows in members.items():
            labels[rows] = data[f"y_{name}"]
    return numbered_graph(
        count, edges, folder, features, labels, {GIVEN: from_members(members, count, folder)}
    )

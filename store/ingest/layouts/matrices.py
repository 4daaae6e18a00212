"""Layouts that are an adjacency matrix, features, labels and splits under known names."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import SourceGraph
from dglsamp.store.ingest.arrays import checked_edges, matrix_graph, numbered_nodes
from dglsamp.store.ingest.readers.files import reading
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.schema import Schema, TableSchema
from dglsamp.store.ingest.splits import GIVEN, SPLIT_CODES, from_masks, from_members

REDDIT_FILES = ("reddit_graph.npz", "reddit_self_loop_graph.npz", "reddit_adj.npz")


def read_graphsaint(folder: Path, inputs: InputFiles, schema: Schema) -> SourceGraph:
    """GraphSAINT's folder: adj_full.npz, feats.npy, class_map.json and role.json."""
    adjacency, role = inputs.matrix(folder / "adj_full.npz"), inputs.json(folder / "role.json")
    graph = matrix_graph(adjacency, folder, inputs.matrix(folder / "feats.npy"), None)
    members = {name: role[name[:2]] for name in SPLIT_CODES}
    graph.nodes.splits = {GIVEN: from_members(members, adjacency.shape[0], folder / "role.json")}
    schema.provide("labels", TableSchema(inputs.shown(folder / "class_map.json")))
    return graph


def read_reddit(folder: Path, inputs: InputFiles, schema: Schema) -> SourceGraph:
    """DGL's reddit_graph.npz and reddit_data.npz, or FastGCN's reddit_adj.npz and reddit.npz."""
    path = next(folder / name for name in REDDIT_FILES if (folder / name).exists())
    adjacency = inputs.matrix(path)
    if path.name == "reddit_adj.npz":
        data, labels = inputs.npz(folder / "reddit.npz"), np.full(adjacency.shape[0], -1)
        members = {name: data[f"{name}_index"] for name in SPLIT_CODES}
        for name, rows in members.items():
            labels[rows] = data[f"y_{name}"]
    else:
        labels = (data := inputs.npz(folder / "reddit_data.npz"))["label"]
        members = {name: data["node_types"] == code for code, name in enumerate(("train", "val", "test"), 1)}
    graph = matrix_graph(adjacency, folder, data.get("feature", "feats"), labels)
    graph.nodes.splits = {GIVEN: from_members(members, adjacency.shape[0], folder)}
    return graph


def read_csr_parts(path: Path, inputs: InputFiles, schema: Schema) -> SourceGraph:
    """The gnn-benchmark .npz file (Shchur et al. 2018): CSR parts `adj_*` and `attr_*`, and `labels`."""
    file = inputs.npz(path)
    graph = matrix_graph(file.matrix("adj"), path, file.matrix("attr"), file.matrix("labels"))
    with suppress(DglsampError):  # absent, or pickled and so never loaded
        if (names := file["node_names"]).shape == (len(graph.nodes.ids),):
            graph.nodes.columns["name"] = pa.chunked_array([pa.array(names)])
    return graph


def read_heterophilous(path: Path, inputs: InputFiles, schema: Schema) -> SourceGraph:
    """The heterophilous-graphs .npz file (Platonov et al. 2023), whose masks hold several splits."""
    file = inputs.npz(path)
    count, pairs = len(features := file["node_features"]), file["edges"]
    nodes = numbered_nodes(count, path, features, file.get("node_labels"))
    masks = {name: file[f"{name}_masks"] for name in SPLIT_CODES if f"{name}_masks" in file.keys}
    nodes.splits = from_masks(masks, count, path)
    return SourceGraph.of(nodes, checked_edges(pairs.T if pairs.shape[1] == 2 else pairs, None, count, path))


def read_matlab(path: Path, inputs: InputFiles, schema: Schema) -> SourceGraph:
    from scipy import io, sparse

    with reading(path, ValueError, NotImplementedError, io.matlab.MatReadError):
        content = io.loadmat(path, simplify_cells=True, spmatrix=False)
        content = content.get("Problem", content)  # as in the SuiteSparse collection
        file = inputs.arrays(path, [key for key in content if not key.startswith("__")], content.get)
        adjacency = file.get("a", "adj", "adjacency", "network", "net", "w")
        if adjacency is None and len(file.keys) != 1:
            raise DglsampError(
                f"{path} holds {', '.join(file.keys)}. Call its adjacency matrix A or network."
            )
        adjacency = sparse.coo_array(file[file.keys[0]] if adjacency is None else adjacency)
    features = file.get("x", "features", "feature", "attributes")
    return matrix_graph(adjacency, path, features, file.get("y", "label", "labels", "group", "gnd"), True)

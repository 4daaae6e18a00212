"""The heterophilous-graphs .npz file (Platonov et al. 2023), whose masks hold several splits."""

from pathlib import Path

from dglsamp.store.format import SPLIT_CODES
from dglsamp.store.graph import Graph
from dglsamp.store.sources.files import Npz, npz_keys
from dglsamp.store.sources.numbered import checked_edges, edge_ends, numbered_graph
from dglsamp.store.splits import from_masks
from dglsamp.store.workspace import Workspace


def matches(path: Path) -> bool:
    return {"edges", "node_features"} <= npz_keys(path)


def read(path: Path, work: Workspace) -> Graph:
    file = Npz(path, work)
    features = file["node_features"]
    count = len(features)
    edges = checked_edges(*edge_ends(file["edges"], path), None, count, path)
    masks = {name: file[f"{name}_masks"] for name in SPLIT_CODES if f"{name}_masks" in file.keys}
    return numbered_graph(
        count, edges, path, features, file.get("node_labels"), from_masks(masks, count, path)
    )

"""The heterophilous-graphs .npz file (Platonov et al. 2023), whose masks hold several splits."""

from pathlib import Path

from dglsamp.store.format.manifest import SPLIT_CODES
from dglsamp.store.graph import Graph
from dglsamp.store.ingest.numbered import checked_edges, edge_ends, numbered_graph
from dglsamp.store.ingest.readers.files import npz_keys
from dglsamp.store.ingest.readers.inputs import Inputs
from dglsamp.store.ingest.schema import Schema
from dglsamp.store.ingest.splits import from_masks


def matches(path: Path) -> bool:
    return {"edges", "node_features"} <= npz_keys(path)


def read(path: Path, inputs: Inputs, schema: Schema) -> Graph:
    file = inputs.npz(path)
    features = file["node_features"]
    count = len(features)
    edges = checked_edges(*edge_ends(file["edges"], path), None, count, path)
    masks = {name: file[f"{name}_masks"] for name in SPLIT_CODES if f"{name}_masks" in file.keys}
    return numbered_graph(
        count, edges, path, features, file.get("node_labels"), from_masks(masks, count, path)
    )

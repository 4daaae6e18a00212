"""An Open Graph Benchmark node-property folder, in its CSV or its binary form."""

from pathlib import Path

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Edges, Graph
from dglsamp.store.ingest import ids
from dglsamp.store.ingest.edges import read_edges
from dglsamp.store.ingest.node_tables import numbers
from dglsamp.store.ingest.numbered import checked_edges, numbered_graph
from dglsamp.store.ingest.readers.cells import floats
from dglsamp.store.ingest.readers.inputs import Inputs
from dglsamp.store.ingest.readers.table import Table
from dglsamp.store.ingest.schema import Schema, TableSchema, typed_graph
from dglsamp.store.ingest.splits import from_members

_TYPED = ("triplet-type-list.csv.gz", "num-node-dict.csv.gz", "edge_index_dict.npz")
_SPLIT_FILES = {"train": "train", "val": "valid", "test": "test"}


def _csv(folder: Path, stem: str) -> Path | None:
    return next((path for end in (".csv.gz", ".csv") if (path := folder / f"{stem}{end}").exists()), None)


def _raw(folder: Path) -> Path:
    return folder if folder.name == "raw" else folder / "raw"


def matches(path: Path) -> bool:
    raw = _raw(path)
    return bool(_csv(raw, "num-node-list")) or any((raw / name).exists() for name in ("data.npz", *_TYPED))


def _table(path: Path, inputs: Inputs, keep_blank: bool = False) -> Table:
    return inputs.table(TableSchema(path, separator=",", header=False), "rows", keep_blank=keep_blank)


def _integers(path: Path, inputs: Inputs) -> np.ndarray:
    table = _table(path, inputs)
    return np.asarray(ids.of_column(table["0"])) if table.names else np.empty(0, np.int64)


def _matrix(path: Path | None, inputs: Inputs) -> np.ndarray | None:
    """Row i is the node i, so a row of empty cells counts."""
    if path is None or not (table := _table(path, inputs, keep_blank=True)).names:
        return None
    if table.names[1:]:
        return numbers(table, TableSchema(decimal="."), table.names)
    return np.asarray(floats(table["0"].numbers()))


def _node_count(counts: np.ndarray, raw: Path) -> int:
    if counts.size != 1:
        raise DglsampError(f"{raw} holds {counts.size:,} graphs. dglsamp classifies the nodes of one graph.")
    return int(counts.item())


def _csv_edges(raw: Path, count: int, inputs: Inputs) -> Edges:
    path = _csv(raw, "edge") or raw / "edge.csv.gz"
    found = read_edges(Schema(edges=[TableSchema(path, separator=",", header=False, src=0, dst=1)]), inputs)
    nodes = np.asarray(found.named)
    checked_edges(nodes, nodes, None, count, path)
    return found.edges.renumbered(nodes)


def read(folder: Path, inputs: Inputs, schema: Schema) -> Graph:
    raw = _raw(folder)
    if any((raw / name).exists() for name in _TYPED):
        raise typed_graph(folder)
    if counts := _csv(raw, "num-node-list"):
        count = _node_count(_integers(counts, inputs), raw)
        edges = _csv_edges(raw, count, inputs)
        features, labels = (_matrix(_csv(raw, stem), inputs) for stem in ("node-feat", "node-label"))
    else:
        data, label_file = inputs.npz(raw / "data.npz"), raw / "node-label.npz"
        count, pairs = _node_count(data["num_nodes_list"], raw), data["edge_index"]
        edges, features = checked_edges(pairs[0], pairs[1], None, count, data.path), data.get("node_feat")
        labels = inputs.npz(label_file)["node_label"] if label_file.exists() else None
    splits = {}
    for scheme in sorted((raw.parent / "split").glob("*/")):
        files = {name: path for name, stem in _SPLIT_FILES.items() if (path := _csv(scheme, stem))}
        if files:
            splits[scheme.name] = from_members(
                {k: _integers(v, inputs) for k, v in files.items()}, count, scheme
            )
    return numbered_graph(count, edges, folder, features, labels, splits)

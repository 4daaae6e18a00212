"""An Open Graph Benchmark node-property folder, in its CSV or its binary form."""

from pathlib import Path

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Edges, Graph, typed_graph
from dglsamp.store.sources.edge_table import read_table
from dglsamp.store.sources.files import Npz
from dglsamp.store.sources.node_rows import id_column, stream
from dglsamp.store.sources.numbered import checked_edges, numbered_graph
from dglsamp.store.sources.options import TableOptions
from dglsamp.store.sources.text_table import TextTable
from dglsamp.store.splits import from_members
from dglsamp.store.workspace import Workspace

_TYPED = ("triplet-type-list.csv.gz", "num-node-dict.csv.gz", "edge_index_dict.npz")
_SPLIT_FILES = {"train": "train", "val": "valid", "test": "test"}


def _csv(folder: Path, stem: str) -> Path | None:
    return next((path for end in (".csv.gz", ".csv") if (path := folder / f"{stem}{end}").exists()), None)


def _raw(folder: Path) -> Path:
    return folder if folder.name == "raw" else folder / "raw"


def matches(path: Path) -> bool:
    raw = _raw(path)
    return bool(_csv(raw, "num-node-list")) or any((raw / name).exists() for name in ("data.npz", *_TYPED))


def _integers(path: Path, work: Workspace) -> np.ndarray:
    table = TextTable(path, work, header=False)
    if not table.names:
        return np.empty(0, np.int64)
    return np.asarray(id_column(table, stream(table, table.names, [], [], work)[0], table.names[0]))


def _matrix(path: Path | None, work: Workspace) -> np.ndarray | None:
    if path is None:
        return None
    table = TextTable(path, work, header=False)
    blocks = stream(table, [], table.names, [], work)[1]
    return blocks[0].matrix if blocks else None


def _node_count(counts: np.ndarray, raw: Path) -> int:
    if counts.size != 1:
        raise DglsampError(f"{raw} holds {counts.size:,} graphs. dglsamp classifies the nodes of one graph.")
    return int(counts.item())


def _csv_edges(raw: Path, count: int, work: Workspace) -> Edges:
    path = _csv(raw, "edge") or raw / "edge.csv.gz"
    named, edges = read_table(TextTable(path, work, header=False), TableOptions(), work)
    numbers = np.asarray(named)
    checked_edges(numbers, numbers, None, count, path)
    return edges.renumbered(numbers)


def read(folder: Path, work: Workspace) -> Graph:
    raw = _raw(folder)
    if any((raw / name).exists() for name in _TYPED):
        raise typed_graph(folder)
    if counts := _csv(raw, "num-node-list"):
        count = _node_count(_integers(counts, work), raw)
        edges = _csv_edges(raw, count, work)
        features, labels = (_matrix(_csv(raw, stem), work) for stem in ("node-feat", "node-label"))
    else:
        data, label_file = Npz(raw / "data.npz", work), raw / "node-label.npz"
        count, pairs = _node_count(data["num_nodes_list"], raw), data["edge_index"]
        edges, features = checked_edges(pairs[0], pairs[1], None, count, data.path), data.get("node_feat")
        labels = Npz(label_file, work)["node_label"] if label_file.exists() else None
    splits = {}
    for scheme in sorted((raw.parent / "split").glob("*/")):
        files = {name: path for name, stem in _SPLIT_FILES.items() if (path := _csv(scheme, stem))}
        if files:
            splits[scheme.name] = from_members(
                {k: _integers(v, work) for k, v in files.items()}, count, scheme
            )
        else:
            work.note(f"{scheme} holds no CSV files of node numbers and was not read.")
    return numbered_graph(count, edges, folder, features, labels, splits)

"""An Open Graph Benchmark node-property folder, in its CSV or its binary form."""

from pathlib import Path
from typing import Any

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import SourceGraph
from dglsamp.store.ingest import arrays, edges, splits
from dglsamp.store.ingest.node_tables import numbers
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.schema import Schema, TableSchema, typed_graph

_TYPED = ("triplet-type-list.csv.gz", "num-node-dict.csv.gz", "edge_index_dict.npz")
_SPLIT_FILES = {"train": "train", "val": "valid", "test": "test"}
MARKS = ("num-node-list.csv*", "data.npz", *_TYPED)


def raw_folder(folder: Path) -> Path:
    return folder if folder.name == "raw" else folder / "raw"


def _csv(folder: Path, stem: str) -> TableSchema:
    path = folder / f"{stem}.csv.gz"
    return TableSchema(path if path.exists() else path.with_suffix(""), separator=",", header=False)


def _array(file: TableSchema, inputs: InputFiles) -> Any:
    """None for an absent or empty file. Row i is the node i, so a row of empty cells counts."""
    if not file.file.exists() or not (table := inputs.table(file, "array")).names:
        return None
    return numbers(table, file, table.names) if table.names[1:] else np.asarray(table["0"].numbers())


def read(folder: Path, inputs: InputFiles, schema: Schema) -> SourceGraph:
    raw = raw_folder(folder)
    if any((raw / name).exists() for name in _TYPED):
        raise typed_graph(folder)
    data = None if any(raw.glob(MARKS[0])) else inputs.npz(raw / "data.npz")
    counts = data["num_nodes_list"] if data else _array(_csv(raw, "num-node-list"), inputs)
    if counts.size != 1:
        raise DglsampError(f"{raw} holds {counts.size:,} graphs. dglsamp classifies the nodes of one graph.")
    count = int(counts.item())
    if data:
        links = arrays.checked_edges(data["edge_index"], None, count, folder)
        features = data.get("node_feat")
        labels = inputs.npz(path)["node_label"] if (path := raw / "node-label.npz").exists() else None
    else:
        listed = edges.read_edges(Schema.of_edges(_csv(raw, "edge")), inputs)
        named, links = listed.named, listed.edges
        arrays.checked_edges([np.asarray(named)] * 2, None, count, links.where)
        links = links.renumbered(np.asarray(named))
        features, labels = (_array(_csv(raw, stem), inputs) for stem in ("node-feat", "node-label"))
    nodes = arrays.numbered_nodes(count, folder, features, labels)
    for scheme in sorted((raw.parent / "split").glob("*/")):
        sets = {name: _array(_csv(scheme, stem), inputs) for name, stem in _SPLIT_FILES.items()}
        if sets := {name: rows for name, rows in sets.items() if rows is not None}:
            nodes.splits[scheme.name] = splits.from_members(sets, count, scheme)
    return SourceGraph.of(nodes, links)

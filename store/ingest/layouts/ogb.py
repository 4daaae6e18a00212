"""An Open Graph Benchmark node-property folder, in its CSV or its binary form."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Edges, EdgeType, Nodes, SourceGraph
from dglsamp.store.ingest import arrays, edges, splits
from dglsamp.store.ingest.layouts.triples import Triple, edge_type, typed_source
from dglsamp.store.ingest.node_tables import numbers
from dglsamp.store.ingest.readers.files import open_bytes, reading
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.schema import Schema, TableSchema

_TYPED = ("num-node-dict.csv*", "triplet-type-list.csv*", "edge_index_dict.npz")
_JOINT = "___"  # between the parts of a relation's name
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


def _rows(file: TableSchema, inputs: InputFiles) -> list[list[str]]:
    """A short list of names."""
    with open_bytes(inputs.file(file.file), file.file) as content, reading(file.file, csv.Error):
        return list(filter(None, csv.reader(content.read().decode("utf-8-sig").splitlines())))


def _only_count(counts: Any, raw: Path) -> int:
    """A layout has a count for each of its graphs."""
    if len(counts) != 1:
        raise DglsampError(f"{raw} holds {len(counts):,} graphs. dglsamp classifies the nodes of one graph.")
    return int(counts[0])


def _csv_edges(folder: Path, sources: int, targets: int, inputs: InputFiles) -> Edges:
    listed = edges.read_edges(Schema.of_edges(_csv(folder, "edge")), inputs)
    named, where = np.asarray(listed.named), listed.edges.where
    arrays.checked_edges([named] * 2, None, max(sources, targets), where)
    links = listed.edges.renumbered(named)
    for src, dst, _ in links if sources != targets else ():
        arrays.checked_edges([src, dst], None, sources, where, targets)
    return links


def _add_splits(nodes: Nodes, raw: Path, subfolder: str, inputs: InputFiles) -> Nodes:
    for scheme in sorted((raw.parent / "split").glob("*/")):
        sets = {name: _array(_csv(scheme / subfolder, stem), inputs) for name, stem in _SPLIT_FILES.items()}
        if sets := {name: rows for name, rows in sets.items() if rows is not None}:
            nodes.splits[scheme.name] = splits.from_members(sets, len(nodes.ids), scheme / subfolder)
    return nodes


def _triple(names: list[str], counts: dict[str, int], raw: Path) -> Triple:
    if len(names) != 3 or not counts.keys() >= {*names[::2]}:
        raise DglsampError(f"{raw}: the relation {names} does not join two of the types {', '.join(counts)}.")
    return names[0], names[1], names[2]


def _typed_csv(raw: Path, inputs: InputFiles) -> tuple[dict[str, Nodes], dict[Triple, EdgeType]]:
    columns = zip(*_rows(_csv(raw, "num-node-dict"), inputs))
    with reading(raw / "num-node-dict", ValueError):
        counts = {name: _only_count(own, raw) for name, *own in columns}
    node_types, edge_types = {}, {}
    for name, count in counts.items():
        given = (_array(_csv(raw / stem / name, stem), inputs) for stem in ("node-feat", "node-label"))
        node_types[name] = arrays.numbered_nodes(count, f"{raw}, type {name!r}", *given)
    for row in _rows(_csv(raw, "triplet-type-list"), inputs):
        triple, folder = _triple(row, counts, raw), raw / "relations" / _JOINT.join(row)
        if np.any(_array(_csv(folder, "num-edge-list"), inputs) != 0):
            links = _csv_edges(folder, counts[triple[0]], counts[triple[2]], inputs)
        else:
            links = Edges(lambda: iter(()), False)
        edge_types[triple] = edge_type(triple, links, _array(_csv(folder, "edge-feat"), inputs), inputs.work)
    return node_types, edge_types


def _typed_binary(raw: Path, inputs: InputFiles) -> tuple[dict[str, Nodes], dict[Triple, EdgeType]]:
    sizes, ends = inputs.npz(raw / "num_nodes_dict.npz"), inputs.npz(raw / "edge_index_dict.npz")
    paths = {stem: raw / f"{stem}.npz" for stem in ("node_feat_dict", "node-label", "edge_feat_dict")}
    optional = {stem: inputs.npz(path) for stem, path in paths.items() if path.exists()}

    def array(stem: str, key: str) -> Any:
        return optional[stem][key] if stem in optional and key in optional[stem].keys else None

    counts = {name: _only_count(sizes[name].ravel(), raw) for name in sizes.keys}
    node_types, edge_types = {}, {}
    for name, count in counts.items():
        given = array("node_feat_dict", name), array("node-label", name)
        node_types[name] = arrays.numbered_nodes(count, f"{raw}, type {name!r}", *given)
    for key in ends.keys:
        triple = _triple(key.split(_JOINT), counts, raw)
        links = arrays.checked_edges(
            ends[key], None, counts[triple[0]], f"{ends.where}/{key}", counts[triple[2]]
        )
        edge_types[triple] = edge_type(triple, links, array("edge_feat_dict", key), inputs.work)
    return node_types, edge_types


def read(folder: Path, inputs: InputFiles, schema: Schema) -> SourceGraph:
    raw = raw_folder(folder)
    if any(any(raw.glob(mark)) for mark in _TYPED):
        node_types, edge_types = (_typed_binary if (raw / _TYPED[-1]).exists() else _typed_csv)(raw, inputs)
        node_types = {name: _add_splits(nodes, raw, name, inputs) for name, nodes in node_types.items()}
        return typed_source(node_types, edge_types, schema, inputs.work)
    data = None if any(raw.glob(MARKS[0])) else inputs.npz(raw / "data.npz")
    counts = data["num_nodes_list"] if data else _array(_csv(raw, "num-node-list"), inputs)
    count = _only_count(counts.ravel(), raw)
    if data:
        links = arrays.checked_edges(data["edge_index"], None, count, folder)
        features = data.get("node_feat")
        labels = inputs.npz(path)["node_label"] if (path := raw / "node-label.npz").exists() else None
    else:
        links = _csv_edges(raw, count, count, inputs)
        features, labels = (_array(_csv(raw, stem), inputs) for stem in ("node-feat", "node-label"))
    nodes = arrays.numbered_nodes(count, folder, features, labels)
    return SourceGraph.of(_add_splits(nodes, raw, "", inputs), links)

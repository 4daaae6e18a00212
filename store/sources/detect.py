"""Chooses the reader for a source. A new layout is one module, with `matches` and `read`, in LAYOUTS."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Graph
from dglsamp.store.reader import Store
from dglsamp.store.sources import (
    dgl_csv,
    dgl_graph,
    exported,
    gnn_benchmark,
    graphsage,
    graphsaint,
    heterophilous,
    ogb,
    plain,
    planetoid,
    reddit,
    stored,
)
from dglsamp.store.sources.files import magic, npz_keys
from dglsamp.store.sources.folder import data_files, find_files
from dglsamp.store.sources.options import NONE, TableOptions
from dglsamp.store.workspace import Workspace

LAYOUTS: tuple[Any, ...] = (
    stored,
    exported,
    planetoid,
    ogb,
    graphsaint,
    graphsage,
    reddit,
    dgl_csv,
    dgl_graph,
    gnn_benchmark,
    heterophilous,
)


def _read_layout(path: Path, work: Workspace) -> Graph | None:
    magic(path)  # fails if there is nothing to read
    layout = next((layout for layout in LAYOUTS if layout.matches(path)), None)
    if layout is None:
        inside = data_files(path) if path.is_dir() else []
        return _read_layout(inside[0], work) if len(inside) == 1 and npz_keys(inside[0]) else None
    name = work.summary["layout"] = layout.__name__.rpartition(".")[2]
    work.report(f"Reading {path.name}")
    try:
        return layout.read(path, work)
    except (KeyError, IndexError, TypeError) as error:
        raise DglsampError(
            f"{path} looks like the {name} layout, but something in it is missing or malformed ({error!r}). "
            "Compare it with the published files, or pass plain tables with --edges and --nodes."
        ) from error


def _amend(graph: Graph, options: TableOptions, work: Workspace) -> Graph:
    """A known layout takes other features, labels or partitions, and can go without some of its own."""
    for option in ("edges", "src", "dst", "weight"):
        if (key := getattr(options, option)) is not None and not (option == "weight" and key == NONE):
            raise DglsampError(
                f"--{option} is for plain tables, and SOURCE has its own edges. Leave one out."
            )
    if options.weight == NONE:
        read = graph.edges.read
        graph.edges = replace(graph.edges, read=lambda: ((u, v, None) for u, v, _ in read()), weighted=False)
    if options.label == NONE:
        graph.nodes.labels = None
    if options.split == NONE:
        graph.nodes.splits = {}
    if options.feature_columns == NONE:
        graph.nodes.features = []
    return plain.read(options, work, graph)


def read_source(source: Any, options: TableOptions, work: Workspace) -> Graph:
    graph = None
    if isinstance(source, Store):
        graph = stored.read(source, work)
    elif hasattr(source, "ndata"):
        graph = dgl_graph.from_graph(source, work)
    elif isinstance(source, Path):
        graph = _read_layout(source, work)
    if graph:
        return _amend(graph, options, work)
    if isinstance(source, Path) and source.is_dir():
        options = find_files(source, options, work)
    elif (source is None) == (options.edges is None):
        raise DglsampError("Give the edges once: as SOURCE (a file or a folder), or with --edges.")
    elif source is not None:
        options = replace(options, edges=source)
    return plain.read(options, work)

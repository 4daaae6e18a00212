"""Known layouts. Each is one module with `matches(path)` and `read(path, inputs, schema)`, listed in LAYOUTS.

`read` returns a graph, or gives the schema its tables and returns None.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Graph
from dglsamp.store.ingest.infer.folder import data_files, find_files
from dglsamp.store.ingest.layouts import (
    dgl_csv,
    dgl_graph,
    exported,
    gnn_benchmark,
    graph_files,
    graphsage,
    graphsaint,
    heterophilous,
    matlab,
    ogb,
    planetoid,
    reddit,
    stored,
)
from dglsamp.store.ingest.readers.files import magic, npz_keys
from dglsamp.store.ingest.readers.inputs import Inputs, visible
from dglsamp.store.ingest.schema import NONE, Schema, TableSchema
from dglsamp.store.reader import Store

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
)
LAYOUTS += (gnn_benchmark, heterophilous, matlab, graph_files)


def _read_path(path: Path, schema: Schema, inputs: Inputs) -> Graph | None:
    magic(path)  # fails if there is nothing to read
    layout = next((layout for layout in LAYOUTS if layout.matches(path)), None)
    if layout is None and schema.form == "adjlist" and path.is_file():
        layout = graph_files
    if layout is None and path.is_dir():
        folders, inside = [one for one in visible(path) if one.is_dir()], data_files(path)
        if len(inside) == 1 and (npz_keys(inside[0]) or any(one.matches(inside[0]) for one in LAYOUTS)):
            return _read_path(inside[0], schema, inputs)
        if len(folders) == 1 and not inside and not schema.edges:  # as an archive often has
            return _read_path(folders[0], schema, inputs)
        find_files(path, schema, inputs)
    elif layout is None:
        if schema.edges:
            raise DglsampError("Give the edges once: as SOURCE (a file or a folder), or with --edges.")
        schema.edges = [TableSchema(inputs.shown(path))]
    if layout is None:
        schema.source = None
        return None
    name = inputs.work.summary["layout"] = layout.__name__.rpartition(".")[2]
    inputs.work.report(f"Reading {path.name}")
    try:
        return layout.read(inputs.use(path) if path.is_file() else path, inputs, schema)
    except (KeyError, IndexError, TypeError) as error:
        raise DglsampError(
            f"{inputs.shown(path)} looks like the {name} layout, but something in it is missing or malformed "
            f"({error!r}). Compare it with the published files, or pass plain tables with --edges and --nodes."
        ) from error


def _read(schema: Schema, inputs: Inputs) -> Graph | None:
    source = getattr(schema.source, "store", schema.source)
    if isinstance(source, Path):
        graph = _read_path(inputs.locate(source), schema, inputs)
        if schema.source is not None:
            return graph
    elif isinstance(source, Store):
        return stored.read(source, inputs, schema)
    elif hasattr(source, "ndata"):
        return dgl_graph.from_graph(source, inputs.work)
    elif hasattr(source, "is_multigraph"):
        graph_files.from_networkx(source, schema, inputs)
    elif (source is None) == (not schema.edges):
        raise DglsampError("Give the edges once: as SOURCE (a file or a folder), or with --edges.")
    elif source is not None:
        schema.edges, schema.source = [TableSchema(source)], None
    edges = schema.edges[0].file
    if isinstance(edges, Path) and not schema.edges[1:]:
        path = inputs.file(edges)
        if schema.form == "adjlist" or matlab.matches(path) or graph_files.matches(path):
            schema.source, schema.edges = edges, []
            return _read_path(path, schema, inputs)
    return None


def read_source(schema: Schema, told: TableSchema, inputs: Inputs) -> Graph | None:
    """The graph of a known layout, without the parts that the user turned off; None for plain tables."""
    parts = {
        "label": told.label,
        "split": told.split,
        "features": told.feature_columns,
        "weight": told.weight,
    }
    off = {*schema.without, *(part for part, key in parts.items() if isinstance(key, str) and key == NONE)}
    graph = _read(schema, inputs)
    schema.without = [
        part for part in parts if part in off and (graph or (part == "label" and "labels" in schema.nodes))
    ]
    if graph is None:
        return None
    if schema.edges or {told.src, told.dst, told.weight} - {None, NONE}:
        option = (
            "edges"
            if schema.edges
            else next(key for key in ("src", "dst", "weight") if getattr(told, key) is not None)
        )
        raise DglsampError(f"--{option} is for plain tables, and SOURCE has its own edges. Leave one out.")
    if "weight" in off:
        read = graph.edges.read
        graph.edges = replace(graph.edges, read=lambda: ((u, v, None) for u, v, _ in read()), weighted=False)
    graph.nodes.labels = None if "label" in off else graph.nodes.labels
    graph.nodes.splits = {} if "split" in off else graph.nodes.splits
    graph.nodes.features = [] if "features" in off else graph.nodes.features
    return graph

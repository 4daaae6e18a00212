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
from dglsamp.store.ingest.readers.files import magic
from dglsamp.store.ingest.readers.inputs import Inputs, visible
from dglsamp.store.ingest.schema import NONE, Schema, TableSchema
from dglsamp.store.reader import Store

LAYOUTS: list[Any] = [stored, exported, planetoid, ogb, graphsaint, graphsage, reddit, dgl_csv, dgl_graph]
LAYOUTS += [gnn_benchmark, heterophilous, matlab, graph_files]
_ONCE = "Give the edges once: as SOURCE (a file or a folder), or with --edges."


def _layout_of(path: Path, schema: Schema) -> Any:
    magic(path)  # fails if there is nothing to read
    usual = graph_files if schema.edge_form == "adjlist" and path.is_file() else None
    return next((layout for layout in LAYOUTS if layout.matches(path)), usual)


def _read_path(path: Path, schema: Schema, inputs: Inputs) -> Graph | None:
    if layout := _layout_of(path, schema):
        name = inputs.work.summary["layout"] = layout.__name__.rpartition(".")[2]
        inputs.work.report(f"Reading {path.name}")
        try:
            return layout.read(inputs.use(path) if path.is_file() else path, inputs, schema)
        except (KeyError, IndexError, TypeError) as error:
            raise DglsampError(
                f"{inputs.shown(path)} looks like the {name} layout, but something in it is missing or malformed "
                f"({error!r}). Compare it with the published files, or pass tables with --edges and --nodes."
            ) from error
    if path.is_dir():
        folders, inside = [one for one in visible(path) if one.is_dir()], data_files(path)
        if len(inside) == 1 and _layout_of(inside[0], schema):
            return _read_path(inside[0], schema, inputs)
        if len(folders) == 1 and not inside and not schema.edges:  # as an archive often has
            return _read_path(folders[0], schema, inputs)
        find_files(path, schema, inputs)
    elif schema.edges:
        raise DglsampError(_ONCE)
    else:
        schema.edges = [TableSchema(inputs.shown(path))]
    schema.source = None
    return None


def _read(schema: Schema, inputs: Inputs) -> Graph | None:
    source, graph = getattr(schema.source, "store", schema.source), None
    if isinstance(source, Path):
        graph = _read_path(inputs.locate(source), schema, inputs)
    elif isinstance(source, Store):
        graph = stored.read(source, inputs, schema)
    elif hasattr(source, "ndata"):
        graph = dgl_graph.from_graph(source, inputs.work)
    elif hasattr(source, "is_multigraph"):
        graph_files.from_networkx(source, schema, inputs)
    elif (source is None) == (not schema.edges):
        raise DglsampError(_ONCE)
    elif source is not None:
        schema.edges, schema.source = [TableSchema(source)], None
    for table in schema.edges if schema.source is None else ():
        if isinstance(table.file, Path) and _layout_of(inputs.file(table.file), schema) in (
            matlab,
            graph_files,
        ):
            if schema.edges[1:]:
                raise DglsampError(f"{table.file} holds a whole graph. Give it as the only --edges.")
            schema.source, schema.edges = table.file, []
            return _read_path(inputs.file(table.file), schema, inputs)
    return graph


def read_source(schema: Schema, inputs: Inputs) -> Graph | None:
    """The graph of a known layout, without the parts that the user turned off; None for plain tables."""
    graph, told = _read(schema, inputs), inputs.told
    keys = {"label": told.label, "split": told.split, "features": told.feature_columns, "weight": told.weight}
    if graph is None:
        if set(schema.without) - {"label"}:
            raise DglsampError(
                "`without` is for a known layout. For a table, say `weight: none` and the like."
            )
        schema.without = ["label"] if told.label == NONE and "labels" in schema.nodes else schema.without
        return None
    for option in ["edges"] if schema.edges else {"src", "dst", "weight"}.intersection(told.uses()):
        raise DglsampError(f"--{option} is for plain tables, and SOURCE has its own edges. Leave one out.")
    off = schema.without = [part for part, key in keys.items() if key == NONE or part in schema.without]
    if "weight" in off:
        read = graph.edges.read
        graph.edges = replace(graph.edges, read=lambda: ((u, v, None) for u, v, _ in read()), weighted=False)
    graph.nodes.labels = None if "label" in off else graph.nodes.labels
    graph.nodes.splits = {} if "split" in off else graph.nodes.splits
    graph.nodes.features = [] if "features" in off else graph.nodes.features
    return graph

"""Known layouts. A reader takes (path, inputs, schema), and returns a graph or gives the schema its tables."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import EXPORT, is_store
from dglsamp.store.graph import SourceGraph
from dglsamp.store.ingest.infer.folder import find_files, is_data
from dglsamp.store.ingest.layouts import (
    dgl,
    exported,
    graph_files,
    graphsage,
    matrices,
    ogb,
    planetoid,
    stored,
)
from dglsamp.store.ingest.readers.files import magic, npz_keys
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.schema import NONE, NodeSchema, Schema, TableSchema, named_or_only
from dglsamp.store.reader import Store


def _holds(*patterns: str) -> Callable[[Path], bool]:
    return lambda path: any(any(path.glob(pattern)) for pattern in patterns)


# How each is recognised, and its reader.
LAYOUTS: dict[str, tuple[Callable, Callable]] = {
    "stored": (is_store, stored.read_store),
    "exported": (_holds(EXPORT), exported.read),
    "planetoid": (lambda path: path.match("ind.*.graph") or _holds("ind.*.graph")(path), planetoid.read),
    "ogb": (lambda path: _holds(*ogb.MARKS)(ogb.raw_folder(path)), ogb.read),
    "graphsaint": (_holds("adj_full.npz"), matrices.read_graphsaint),
    "graphsage": (_holds("*-G.json"), graphsage.read),
    "reddit": (_holds(*matrices.REDDIT_FILES), matrices.read_reddit),
    "dgl_csv": (lambda path: path.name == "meta.yaml" or _holds("meta.yaml")(path), dgl.read_csv),
    "dgl_graph": (lambda path: magic(path) == dgl.MAGIC, dgl.read_saved),
    "gnn_benchmark": (lambda path: {"adj_data", "adj_matrix.data"} & npz_keys(path), matrices.read_csr_parts),
    "heterophilous": (lambda path: {"edges", "node_features"} <= npz_keys(path), matrices.read_heterophilous),
    "matlab": (lambda path: magic(path).startswith(b"MATLAB") or path.suffix == ".mat", matrices.read_matlab),
    "graph_files": (lambda path: path.is_file() and graph_files.suffix_of(path), graph_files.read),
}


def layout_of(path: Path, schema: Schema) -> str | None:
    told = "graph_files" if schema.edge_form == "adjlist" and path.is_file() else None
    return next((name for name, (matches, _) in LAYOUTS.items() if matches(path)), told)


def _read(source: Any, schema: Schema, inputs: InputFiles) -> SourceGraph | None:
    if source is None and schema.is_relational:
        return None
    if isinstance(source, Store):
        return stored.from_store(source, inputs.work)
    if hasattr(source, "ndata"):
        return dgl.from_graph(source, inputs, schema)
    if hasattr(source, "is_multigraph"):
        graph_files.from_networkx(source, inputs, schema)
        return None
    path = inputs.locate(source) if isinstance(source, Path) else None
    if path and (name := layout_of(path, schema)):
        inputs.work.summary["layout"] = name
        inputs.work.report(f"Reading {source.name}")
        try:
            return LAYOUTS[name][1](inputs.use(path) if path.is_file() else path, inputs, schema)
        except (KeyError, IndexError, TypeError, AttributeError) as error:
            raise DglsampError(
                f"{source} looks like the {name} layout, but something in it is missing or malformed "
                f"({error!r}). Compare it with the published files, or pass tables with --edges and --nodes."
            ) from error
    if path and path.is_dir():
        entries = sorted(path.glob("[!.]*"))
        inside, folders = list(filter(is_data, entries)), list(filter(Path.is_dir, entries))
        if len(inside) == 1 and layout_of(inside[0], schema):
            return _read(inputs.shown(inside[0]), schema, inputs)
        if len(folders) == 1 and not inside and not schema.edges:  # as an archive often has
            return _read(inputs.shown(folders[0]), schema, inputs)
        find_files(path, inside, schema, inputs)
    elif (source is None) == (not schema.edges):
        raise DglsampError("Give the edges once: as SOURCE (a file or a folder), or with --edges.")
    elif source is not None:
        schema.edges = [TableSchema(source)]
    schema.source = None
    for file in (table.file for table in schema.edges if isinstance(table.file, Path)):
        if layout_of(inputs.file(file), schema) in ("matlab", "graph_files"):
            if schema.edges[1:]:
                raise DglsampError(f"{file} holds a whole graph. Give it as the only --edges.")
            schema.source, schema.edges = file, []
            return _read(file, schema, inputs)
    return None


def read_source(schema: Schema, inputs: InputFiles) -> SourceGraph | None:
    """The graph of a known layout, without the parts that the user turned off; None for plain tables."""
    graph, told = _read(getattr(schema.source, "store", schema.source), schema, inputs), inputs.told
    keys = {"label": told.label, "split": told.split, "features": told.feature_columns, "weight": told.weight}
    keys["edge_split"] = told.edge_split
    if graph is None:
        if set(schema.without) - {"label"}:
            raise DglsampError("`without` is for a known layout. For a table, say `weight: none`.")
        schema.without = ["label"] if told.label == NONE and "labels" in schema.nodes else schema.without
        return None
    for option in ["edges"] if schema.edges else {"src", "dst", "weight", "time"}.intersection(told.uses()):
        raise DglsampError(f"--{option} is for plain tables, and SOURCE has its own edges. Leave one out.")
    off = schema.without = [part for part, key in keys.items() if key == NONE or part in schema.without]
    for name, nodes in graph.node_types.items():
        own = named_or_only(schema.node_types, name) if len(graph.node_types) == 1 else None
        own = own or schema.node_types.setdefault(name, NodeSchema())
        is_stored = nodes.assignment is not None and not {"nodes", "labels"}.intersection(own.tables)
        if is_stored and nodes.labels:  # they are settled, so -1 among them is a class
            own.unlabelled, own.label_kind = own.unlabelled or [], own.label_kind or nodes.labels.kind
        nodes.labels = None if "label" in off else nodes.labels
        nodes.splits = {} if "split" in off else nodes.splits
        nodes.features = [] if "features" in off or "features" in own.tables else nodes.features
    for one in graph.edge_types.values():
        one.edges = one.edges.unweighted() if "weight" in off else one.edges
        one.splits = None if "edge_split" in off else one.splits
    return graph

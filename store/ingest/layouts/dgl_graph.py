"""A DGLGraph, in memory or as `dgl.save_graphs` wrote it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import SPLIT_CODES
from dglsamp.store.graph import Graph
from dglsamp.store.ingest.numbered import checked_edges, numbered_graph
from dglsamp.store.ingest.readers.files import as_array, magic
from dglsamp.store.ingest.readers.inputs import Inputs
from dglsamp.store.ingest.schema import Schema, typed_graph
from dglsamp.store.ingest.splits import from_masks
from dglsamp.store.workspace import Workspace

_MAGIC = (0xDD2E4FF046B4A13F).to_bytes(8, "little")


def from_graph(graph: Any, work: Workspace, where: Any = "the DGLGraph") -> Graph:
    if len(graph.ntypes) > 1 or len(graph.etypes) > 1:
        raise typed_graph(where)
    unused = {f"ndata[{name!r}]" for name in graph.ndata} | {f"edata[{name!r}]" for name in graph.edata}

    def field(kind: str, *names: str) -> Any:
        fields: Mapping[str, Any] = getattr(graph, kind)
        for name in names:
            if name in fields:
                unused.remove(f"{kind}[{name!r}]")
                return as_array(fields[name])
        return None

    count = graph.num_nodes()
    src, dst = (as_array(ends) for ends in graph.edges())
    edges = checked_edges(src, dst, field("edata", "weight"), count, where)
    features, labels = field("ndata", "feat", "features", "feature"), field("ndata", "label", "labels")
    masks = {name: field("ndata", f"{name}_mask", f"{name}id_mask") for name in SPLIT_CODES}
    splits = from_masks({name: mask for name, mask in masks.items() if mask is not None}, count, where)
    if unused:
        work.note(f"Left out: {', '.join(sorted(unused))}.")
    return numbered_graph(count, edges, where, features, labels, splits)


def matches(path: Path) -> bool:
    return magic(path) == _MAGIC


def read(path: Path, inputs: Inputs, schema: Schema) -> Graph:
    os.environ.setdefault("DGLBACKEND", "pytorch")
    import dgl

    try:
        graphs, _ = dgl.load_graphs(str(path))
    except dgl.DGLError as error:
        raise DglsampError(f"DGL cannot load {path}. Save the graph again with dgl.save_graphs.") from error
    if len(graphs) != 1:
        raise DglsampError(f"{path} holds {len(graphs)} graphs. Save one, or join them with dgl.batch.")
    return from_graph(graphs[0], inputs.work, path)

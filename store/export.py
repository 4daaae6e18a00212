"""A store as a compressed Parquet data set, in the user's own ids and class names, that ingest reads back."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store import node_table
from dglsamp.store.arrays import CHUNK_BYTES, spans, wrap
from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Edges, Nodes
from dglsamp.store.publish import is_vacant, staging
from dglsamp.store.reader import Store
from dglsamp.store.sources import stored
from dglsamp.store.workspace import Progress, Workspace, parse_memory

DESCRIPTION = "dglsamp-export.json"
VERSION = 1
_ROWS_PER_FILE = 1 << 17


def _node_tables(store: Store, nodes: Nodes, span: slice) -> Iterator[pa.Table]:
    width = 0 if store.features is None else store.features.shape[1]
    for rows in spans(span.stop, CHUNK_BYTES // (width + 16), span.start):
        table = node_table.describe(nodes, store.part_bounds, rows)
        if store.features is not None:
            values = store.features[rows].astype(np.float32)  # few Parquet readers know float16
            table = table.append_column("features", wrap(values, values.dtype, values.shape))
        yield table


def _edge_tables(store: Store, span: slice) -> Iterator[pa.Table]:
    edges = Edges.from_csc(store.indptr[span.start : span.stop + 1], store.indices, store.weights)
    for src, dst, weights in edges:
        table = {"src": store.ids.take(src), "dst": store.ids.take(dst + span.start)}
        yield pa.table(table if weights is None else {**table, "weight": weights})


def export(
    path: str | os.PathLike, output: str | os.PathLike, progress: Progress | None = None
) -> dict[str, Any]:
    """Write nodes/ and edges/. A file of edges holds those that end in the nodes of the same file name."""
    store, output = Store(path), Path(output).expanduser().resolve()
    if not is_vacant(output):
        raise DglsampError(f"{output} already exists. Remove it, or choose another -o.")
    info = store.info()
    with staging(output) as folder:
        work, draft = Workspace(folder / "scratch", parse_memory(None), progress), folder / "draft"
        nodes = stored.read(store, work).nodes
        for name, span in node_table.file_spans(store.part_bounds, _ROWS_PER_FILE):
            work.report("Writing Parquet", span.start / store.num_nodes)
            for kind, tables in (
                ("nodes", _node_tables(store, nodes, span)),
                ("edges", _edge_tables(store, span)),
            ):
                (draft / kind).mkdir(exist_ok=True)
                node_table.write_parquet(draft / kind / name, tables, "zstd")
        about = {key: info[key] for key in ("nodes", "edges", "parts", "directed", "feature_type", "schemes")}
        about |= {"version": VERSION, "classes": store.classes, "feature_names": store.feature_names}
        (draft / DESCRIPTION).write_text(json.dumps(about, indent=1), encoding="utf-8")
        draft.rename(output)
    size = sum(file.stat().st_size for file in output.rglob("*.parquet"))
    return {"output": str(output), **{key: info[key] for key in ("nodes", "edges", "parts")}, "bytes": size}

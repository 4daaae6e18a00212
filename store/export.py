"""A store as a compressed Parquet data set, in the user's own ids and class names, that ingest reads back."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.arrays import CHUNK_BYTES, spans, wrap
from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format import node_table
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.format.publish import is_vacant, staging
from dglsamp.store.graph import Edges, Nodes
from dglsamp.store.ingest.layouts import stored
from dglsamp.store.progress import Report
from dglsamp.store.reader import Store
from dglsamp.store.workspace import Workspace, parse_memory

_ROWS_PER_FILE = 1 << 17


def _sparse_column(blocks: list[FeatureBlock], nodes: np.ndarray) -> pa.Array:
    from scipy.sparse import hstack

    matrix = hstack([block.sparse(nodes) for block in blocks], "csr")
    entries = pa.StructArray.from_arrays([matrix.indices.astype(np.int32), matrix.data], ["index", "value"])
    return pa.LargeListArray.from_arrays(matrix.indptr.astype(np.int64), entries)


def _node_tables(store: Store, nodes: Nodes, span: slice) -> Iterator[pa.Table]:
    is_sparse = [fmt.is_exported_sparse(block, fmt.EXPORT_VERSION) for block in store.encoding]
    sparse = [block for block, chosen in zip(nodes.features, is_sparse) if chosen]
    dense = [block for block, chosen in zip(nodes.features, is_sparse) if not chosen]
    has_gaps = store.multilabel and nodes.labels and nodes.labels.values.min() < 0
    for rows in spans(span.stop, CHUNK_BYTES // (16 + sum(block.width for block in dense)), span.start):
        table, numbers = node_table.describe(nodes, store.part_bounds, rows), np.arange(rows.start, rows.stop)
        if dense:  # as float32, since few Parquet readers know float16
            values = np.hstack([block.dense(numbers) for block in dense], dtype=np.float32)
            table = table.append_column("features", wrap(values, values.dtype, values.shape))
        if sparse:
            table = table.append_column("sparse_features", _sparse_column(sparse, numbers))
        if has_gaps and nodes.labels:
            gaps = node_table.class_lists(store.classes, nodes.labels.values[rows] < 0, ~store.labelled[rows])
            table = table.append_column("unknown_labels", gaps)
        yield table


def _edge_tables(store: Store, span: slice) -> Iterator[pa.Table]:
    edges = Edges.from_csc(store.indptr[span.start : span.stop + 1], store.indices, store.weights)
    for src, dst, weights in edges:
        table = {"src": store.ids.take(src), "dst": store.ids.take(dst + span.start)}
        yield pa.table(table if weights is None else {**table, "weight": weights})


def export(
    path: str | os.PathLike, output: str | os.PathLike, progress: Report | None = None
) -> dict[str, Any]:
    """Write nodes/ and edges/. A file of edges holds those that end in the nodes of the same file name."""
    store, output = Store(path), Path(output).expanduser().resolve()
    if not is_vacant(output):
        raise DglsampError(f"{output} already exists. Remove it, or choose another -o.")
    info = store.info()
    with staging(output) as folder:
        work, draft = Workspace(folder / "scratch", parse_memory(None), progress), folder / "draft"
        nodes = stored.from_store(store, work).nodes
        for name, span in node_table.file_spans(store.part_bounds, _ROWS_PER_FILE):
            work.report("Writing Parquet", span.start / store.num_nodes)
            for kind, tables in (
                ("nodes", _node_tables(store, nodes, span)),
                ("edges", _edge_tables(store, span)),
            ):
                (draft / kind).mkdir(exist_ok=True)
                node_table.write_parquet(draft / kind / name, tables, "zstd")
        kept = ("nodes", "edges", "parts", "directed", "feature_type", "label_kind", "schemes")
        version = fmt.export_version(store.encoding)
        about = {key: info[key] for key in kept} | {"version": version, "classes": store.classes}
        about |= {"feature_names": store.feature_names, "features": store.encoding, "schema": store.schema}
        (draft / fmt.EXPORT).write_text(json.dumps(about, indent=1), encoding="utf-8")
        if output.exists():  # perhaps a mount point, which cannot be replaced
            for name in ("nodes", "edges", fmt.EXPORT):
                (draft / name).rename(output / name)
        else:
            draft.rename(output)
    size = sum(file.stat().st_size for file in output.rglob("*.parquet"))
    return {"output": str(output), **{key: info[key] for key in ("nodes", "edges", "parts")}, "bytes": size}

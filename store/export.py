"""A store as a compressed Parquet data set, in the user's own ids and class names, that ingest reads back."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.arrays import CHUNK_BYTES, spans, wrap
from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format import node_table
from dglsamp.store.format.features import Description, FeatureBlock
from dglsamp.store.format.publish import is_vacant, staging
from dglsamp.store.format.segments import entries
from dglsamp.store.graph import CHUNK_EDGES, Nodes
from dglsamp.store.ingest.layouts import stored
from dglsamp.store.progress import Report
from dglsamp.store.reader import Store
from dglsamp.store.types import NodeType, Relation
from dglsamp.store.workspace import Workspace, parse_memory

_ROWS_PER_FILE = 1 << 17


def _sparse_column(blocks: list[FeatureBlock], nodes: np.ndarray) -> pa.Array:
    from scipy.sparse import hstack

    matrix = hstack([block.sparse(nodes) for block in blocks], "csr")
    entries = pa.StructArray.from_arrays([matrix.indices.astype(np.int32), matrix.data], ["index", "value"])
    return pa.LargeListArray.from_arrays(matrix.indptr.astype(np.int64), entries)


class _Features:
    """Blocks as the columns `features` and `sparse_features`."""

    def __init__(self, blocks: list[FeatureBlock], encoding: list[Description]) -> None:
        is_sparse = [fmt.is_exported_sparse(block, fmt.EXPORT_VERSION) for block in encoding]
        self.sparse = [block for block, chosen in zip(blocks, is_sparse) if chosen]
        self.dense = [block for block, chosen in zip(blocks, is_sparse) if not chosen]
        self.rows_at_once = max(CHUNK_BYTES // (16 + sum(block.width for block in self.dense)), 1)

    def columns(self, rows: slice) -> dict[str, pa.Array]:
        found, numbers = {}, np.arange(rows.start, rows.stop)
        if self.dense:  # as float32, since few Parquet readers know float16
            values = np.hstack([block.dense(numbers) for block in self.dense], dtype=np.float32)
            found["features"] = wrap(values, values.dtype, values.shape)
        if self.sparse:
            found["sparse_features"] = _sparse_column(self.sparse, numbers)
        return found


def _time_column(times: np.ndarray, store: Store) -> pa.Array:
    column = pa.array(times, mask=(times == fmt.ALWAYS) | (times == fmt.NEVER))
    return column.cast(pa.timestamp("us", "UTC")) if store.time_scale == "dates" else column


def _node_tables(store: Store, one: NodeType, nodes: Nodes, span: slice) -> Iterator[pa.Table]:
    features = _Features(nodes.features, one.encoding)
    has_gaps = one.multilabel and nodes.labels and nodes.labels.values.min() < 0
    times = {} if nodes.times is None else {fmt.EXPORTED_TIME: nodes.times}
    times |= {fmt.EXPORTED_DATE + name: dates for name, dates in nodes.dates.items()}
    for rows in list(spans(span.stop, features.rows_at_once, span.start)) or [span]:
        table, columns = node_table.describe(nodes, one.part_bounds, rows), features.columns(rows)
        if has_gaps and nodes.labels:
            is_unknown = nodes.labels.values[rows] < 0
            columns["unknown_labels"] = node_table.class_lists(one.classes, is_unknown, ~one.labelled[rows])
        columns |= {name: _time_column(values[rows], store) for name, values in times.items()}
        yield pa.table(dict(zip(table.column_names, table.columns)) | columns)


def _edge_files(store: Store, one: Relation) -> Iterator[tuple[str, Iterator[pa.Table]]]:
    """The name of each file of the target type's nodes, and the tables of the edges into those."""
    source, target = store.node_types[one.source], store.node_types[one.target]
    starts, lengths = store.segments.extents(store.segment_offsets, one.index)
    features, others = _Features(one.feature_blocks, one.encoding), one.other_columns()

    def tables(span: slice) -> Iterator[pa.Table]:
        done, nothing = int(lengths[: span.start].sum()), np.empty(0, np.int64)
        chunks = entries(starts[span], lengths[span], min(CHUNK_EDGES, features.rows_at_once))
        for rows, places in chunks if span.stop else [(nothing, nothing)]:
            own = slice(done, done := done + len(places))
            table = {"src": source.ids.take(store.indices[places] - source.first)}
            table["dst"] = target.ids.take(rows + span.start)
            if one.weighted and store.weights is not None:
                table["weight"] = store.weights[places]
            if one.timed and store.times is not None:
                table["time"] = _time_column(store.times[places], store)
            if one.split_sizes and store.edge_splits is not None:
                table["split"] = pa.array([None, *fmt.SPLIT_CODES]).take(store.edge_splits[places])
            table |= {fmt.EXPORTED_COLUMN + name: column[own] for name, column in others.items()}
            yield pa.table(table | features.columns(own))

    for name, span in node_table.file_spans(target.part_bounds, _ROWS_PER_FILE):
        yield name, tables(span)


def _folder(kind: str, one: NodeType | Relation, store: Store) -> str:
    """A type's name may be no file name."""
    return (
        kind
        if store.is_homogeneous
        else f"{kind}/{one.index}-{re.sub(r'[^A-Za-z0-9_]', '_', one.name)[:100]}"
    )


def _version(store: Store) -> int:
    """The oldest that can hold the store."""
    if store.edge_splits is not None:
        return fmt.EXPORT_VERSION
    return fmt.export_version(store.encoding) if store.is_homogeneous else 4


def _about(store: Store, info: dict[str, Any]) -> dict[str, Any]:
    """The content of the export's JSON file."""
    about = {key: info[key] for key in ("nodes", "edges", "parts", "directed")} | {"schema": store.schema}
    node_types = [
        {
            key: getattr(one, key)
            for key in ("feature_type", "label_kind", "schemes", "classes", "feature_names")
        }
        | {"features": one.encoding}
        for one in store.node_types
    ]
    if store.is_homogeneous:
        return about | {"version": _version(store)} | node_types[0]
    for entry, one in zip(node_types, store.node_types):
        entry |= {"name": one.name, "folder": _folder("nodes", one, store), "nodes": one.num_nodes}
        entry |= {"timed": one.timed, "dates": one.date_names}
    edge_types = [
        {key: entry[key] for key in ("name", "source", "target", "directed", "features")}
        | {"reverse": None if one.reverse is None else store.relations[one.reverse].name}
        | {"folder": _folder("edges", one, store), "edges": one.num_edges, "feature_type": one.feature_type}
        for entry, one in zip(store.manifest["edge_types"], store.relations)
    ]
    about |= {"version": _version(store), "time_scale": store.time_scale}
    return about | {"node_types": node_types, "edge_types": edge_types}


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
        graph = stored.from_store(store, work)

        def write(folder: str, name: str, tables: Iterator[pa.Table]) -> None:
            (draft / folder).mkdir(parents=True, exist_ok=True)
            node_table.write_parquet(draft / folder / name, tables, "zstd")

        for one in store.node_types:
            for name, span in node_table.file_spans(one.part_bounds, _ROWS_PER_FILE):
                work.report("Writing the nodes", (one.first + span.start) / store.num_nodes)
                write(
                    _folder("nodes", one, store),
                    name,
                    _node_tables(store, one, graph.node_types[one.name], span),
                )
        for relation in store.relations:
            for name, tables in _edge_files(store, relation):
                work.report("Writing the edges", relation.index / len(store.relations))
                write(_folder("edges", relation, store), name, tables)
        (draft / fmt.EXPORT).write_text(json.dumps(_about(store, info), indent=1), encoding="utf-8")
        if output.exists():  # perhaps a mount point, which cannot be replaced
            for name in ("nodes", "edges", fmt.EXPORT):
                (draft / name).rename(output / name)
        else:
            draft.rename(output)
    size = sum(file.stat().st_size for file in output.rglob("*.parquet"))
    return {"output": str(output), **{key: info[key] for key in ("nodes", "edges", "parts")}, "bytes": size}

"""Edges, features and labels that come as arrays, SciPy matrices or JSON, and not as tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.arrays import runs
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.graph import EdgeChunk, Edges, Nodes, SourceGraph
from dglsamp.store.ingest import ids, labels
from dglsamp.store.ingest.join import NodeFile
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.files import reading
from dglsamp.store.ingest.schema import TableSchema

MOST_FEATURES = 1 << 20


def _compressed(matrix: Any, where: Any, form: str = "csr") -> Any:
    with reading(where, ValueError):
        matrix = matrix.asformat(form)
        matrix.check_format()
    return matrix


def feature_blocks(matrix: Any, where: Any) -> list[FeatureBlock]:
    """From [n], [n, F] or a SciPy matrix. No columns give no features."""
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise DglsampError(f"{where}: {matrix.dtype} {[*matrix.shape]} is no matrix of numbers per node.")
    if (width := matrix.shape[1]) > MOST_FEATURES:
        raise DglsampError(f"{where} has {width:,} features. Reduce them to at most {MOST_FEATURES:,}.")
    matrix = _compressed(matrix, where) if hasattr(matrix, "tocsr") else matrix
    return [FeatureBlock(matrix, str(where))] if width else []


def checked_edges(ends: Any, weights: Any, count: int, where: Any, targets: int | None = None) -> Edges:
    """`ends` holds the sources and the destinations. `targets` counts the latter, if they are of another type."""
    if len(ends) != 2 or (weights is not None and weights.size != len(ends[0])):
        raise DglsampError(f"{where}: every edge needs one source, one destination and at most one weight.")
    for end, size in zip(ends, (count, count if targets is None else targets)):
        if len(end) and (end.dtype.kind not in "iu" or end.min() < 0 or end.max() >= size):
            raise DglsampError(f"{where}: edges must join node numbers from 0 to {size - 1}.")
    return Edges.from_arrays(ends[0], ends[1], None if weights is None else weights.reshape(-1), str(where))


def matrix_edges(matrix: Any, where: Any, weighted: bool, is_bipartite: bool = False) -> Edges:
    """Entry (u, v) of a SciPy matrix is the edge from u to v. Its values are weights unless all are 1."""
    if matrix.shape[0] != matrix.shape[1] and not is_bipartite:
        raise DglsampError(
            f"{where} has shape {list(matrix.shape)}, so its rows and columns are two types of node. "
            "Name them with --src-type and --dst-type."
        )
    if matrix.format == "coo":
        entries = checked_edges((matrix.row, matrix.col), matrix.data, max(matrix.shape), where)
    else:
        matrix = _compressed(matrix, where, "csc" if matrix.format == "csc" else "csr")
        entries = Edges.from_csc(matrix.indptr, matrix.indices, matrix.data)
    weighted = weighted and any(not np.isin(matrix.data[run], (0, 1)).all() for run in runs(matrix.data))

    def read() -> Iterator[EdgeChunk]:
        for src, dst, values in entries.read():
            assert values is not None
            src, dst = (dst, src) if matrix.format == "csr" else (src, dst)
            kept = slice(None) if values.all() else values != 0
            yield src[kept], dst[kept], values[kept] if weighted else None

    return Edges(read, weighted, str(where))


def numbered_nodes(count: int, where: Any, features: Any = None, classes: Any = None) -> Nodes:
    nodes = Nodes(ids.row_numbers(count, where), [] if features is None else feature_blocks(features, where))
    nodes.labels = None if classes is None else labels.from_array(classes, f"The label of {where}")
    for name, given in (("features", features), ("labels", classes)):
        if given is not None and given.shape[0] != count:
            raise DglsampError(f"{where} has {count:,} nodes but {given.shape[0]:,} rows of {name}.")
    return nodes


def matrix_graph(matrix: Any, where: Any, features: Any, classes: Any, weighted: bool = False) -> SourceGraph:
    edges = matrix_edges(matrix, where, weighted)
    return SourceGraph.of(numbered_nodes(matrix.shape[0], where, features, classes), edges)


def from_matrix(matrix: Any, role: str, where: str) -> NodeFile:
    is_parts = role == "assignment" and matrix.ndim == 1 and matrix.dtype.kind in "iu"
    if not matrix.ndim or not (is_parts or role in ("features", "labels")):
        raise DglsampError(f"{where} must be a path, a table or an array with one row (or integer) per node.")
    features, classes = (matrix if role == one else None for one in ("features", "labels"))
    nodes = numbered_nodes(matrix.shape[0], where, features, classes)
    nodes.assignment = matrix.astype(np.int64) if is_parts else None
    return NodeFile(nodes, where, has_ids=False)


def sparse_features(rows: np.ndarray, columns: np.ndarray, values: Any, height: int, where: Any) -> Any:
    """A CSR matrix in which a repeated entry counts once."""
    from scipy.sparse import csr_array

    for column in columns[(columns < 0) | (columns >= MOST_FEATURES)][:1]:
        raise DglsampError(
            f"{where} has the feature {column}. Number the features from 0 to {MOST_FEATURES - 1:,}."
        )
    width = int(columns.max(initial=0)) + 1
    _, first, inverse = np.unique(rows * width + columns, return_index=True, return_inverse=True)
    for entry in np.flatnonzero((values != values[first][inverse]) & ~np.isnan(values))[:1]:
        both = f"data rows {first[inverse[entry]] + 1:,} and {entry + 1:,}"
        raise DglsampError(f"{where}: {both} give the same node and feature different values. Keep one.")
    return csr_array((values[first], (rows[first], columns[first])), (height, width))


def _list_features(lists: pa.Array, schema: TableSchema, where: str) -> FeatureBlock:
    """Each node's vector, or the numbers of its features. Fills in `form`."""
    flat = np.asarray(lists.flatten()) if cells.is_list(lists) else np.empty(0)
    if flat.dtype.kind not in "biuf" or not len(flat):
        raise DglsampError(f"{where} must give each node a list of feature numbers, or a vector.")
    lengths = np.asarray(lists.value_lengths().fill_null(0))
    rows, is_even = np.arange(len(lists)).repeat(lengths), not np.ptp(lengths)
    could_index = flat.dtype.kind == "i" and flat.min() >= 0
    if schema.form is None and could_index:  # a vector repeats its values, even one of the wrong length
        could_index = len(np.unique(flat * len(lists) + rows)) >= len(flat) * (1 if is_even else 0.75)
        if could_index and is_even:
            raise DglsampError(
                f"{where}: lists of {lengths[0]} integers could be vectors, or the numbers of each node's features. "
                "Pass --feature-form vectors or --feature-form indices."
            )
    schema.form = schema.form or ("indices" if could_index else "vectors")
    if schema.form == "indices" and could_index:
        matrix = sparse_features(rows, flat, np.ones(len(flat), np.float32), len(lists), where)
        return FeatureBlock(matrix, where, vocabulary=True)
    if schema.form != "vectors" or not is_even:
        raise DglsampError(f"{where}: give vectors of one length, or integers with --feature-form indices.")
    return FeatureBlock(flat.reshape(len(lists), -1), where)


def from_json(content: Any, role: str, schema: TableSchema) -> NodeFile:
    """An object from id to value, or a list of values in the order of the nodes."""
    where, has_ids = str(schema.file), isinstance(content, dict)
    if not isinstance(content, dict | list) or not content:
        raise DglsampError(f'{where} must hold an object from node ids to {role}, such as {{"7": [1, 5]}}.')
    with reading(where, OverflowError):
        values = pa.array(content.values() if isinstance(content, dict) else content)
    nodes = Nodes(distinct_ids(list(content), where) if has_ids else ids.row_numbers(len(values)))
    if role == "features":
        nodes.features = [_list_features(values, schema, where)]
    else:
        nodes.labels = (labels.from_lists if cells.is_list(values) else labels.single)(values, where)
    return NodeFile(nodes, where, has_ids)


def distinct_ids(keys: list[str], where: Any) -> pa.Array:
    found = ids.finish(ids.from_cells(pa.array(keys, pa.string()), lambda row: f"{where}, node {row + 1:,}"))
    if len(found.unique()) < len(found):
        raise DglsampError(f"{where} has a node twice, perhaps as 7 and '7' or 7.0. Keep or rename one.")
    return found

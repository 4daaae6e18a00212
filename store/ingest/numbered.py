"""The checks that all sources share whose nodes are the numbers 0..n-1."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dglsamp.store.arrays import spans
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.graph import CHUNK_EDGES, EdgeChunk, Edges, Graph, Labels, Nodes
from dglsamp.store.ingest import ids
from dglsamp.store.ingest import labels as labelling
from dglsamp.store.ingest.readers.files import reading

MOST_FEATURES = 1 << 20


def _check_format(matrix: Any, where: Any) -> None:
    with reading(where, ValueError):
        matrix.check_format()


def feature_block(matrix: Any, where: Any) -> list[FeatureBlock]:
    """From [n], [n, F] or a SciPy matrix. No columns give no features."""
    if matrix.ndim == 2 and matrix.shape[1] > MOST_FEATURES:
        raise DglsampError(
            f"{where} has {matrix.shape[1]:,} features, and a store holds at most {MOST_FEATURES:,}. "
            "Give one row per node, and reduce the columns."
        )
    if hasattr(matrix, "tocsr"):
        matrix = matrix.tocsr()
        _check_format(matrix, where)
    elif matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        found = f"{matrix.dtype} {list(matrix.shape)}"
        raise DglsampError(f"{where}: features must be numbers of shape [nodes, features], not {found}.")
    return [FeatureBlock(matrix, str(where))] if matrix.shape[1] else []


def edge_ends(pairs: np.ndarray, where: Any) -> tuple[np.ndarray, np.ndarray]:
    """Sources and destinations from [E, 2] or [2, E]."""
    if pairs.ndim != 2 or 2 not in pairs.shape:
        raise DglsampError(
            f"{where}: edges must have shape [edges, 2] or [2, edges], not {list(pairs.shape)}."
        )
    return (pairs[:, 0], pairs[:, 1]) if pairs.shape[1] == 2 else (pairs[0], pairs[1])


def checked_edges(src: np.ndarray, dst: np.ndarray, weights: Any, count: int, where: Any) -> Edges:
    for ends in (src, dst):
        if len(ends) and (ends.dtype.kind not in "iu" or ends.min() < 0 or ends.max() >= count):
            raise DglsampError(f"{where}: edges must join node numbers from 0 to {count - 1}.")
    if len(src) != len(dst) or (weights is not None and weights.size != len(src)):
        raise DglsampError(f"{where}: every edge needs one source, one destination and at most one weight.")
    return Edges.from_arrays(src, dst, None if weights is None else weights.reshape(-1), str(where))


def matrix_edges(matrix: Any, where: Any, weighted: bool = True) -> Edges:
    """Entry (u, v) of a SciPy matrix is the edge from u to v. Its values are weights unless all are 1."""
    if matrix.shape[0] != matrix.shape[1]:
        raise DglsampError(
            f"{where} has shape {list(matrix.shape)}, so its rows and columns are two types of node. "
            "Give a square adjacency matrix."
        )
    if matrix.format == "coo":
        entries = checked_edges(matrix.row, matrix.col, matrix.data, matrix.shape[0], where)
    else:
        matrix = matrix if matrix.format == "csc" else matrix.tocsr()
        _check_format(matrix, where)
        entries = Edges.from_csc(matrix.indptr, matrix.indices, matrix.data)

    def read() -> Iterator[EdgeChunk]:
        for src, dst, values in entries.read():
            assert values is not None
            if matrix.format == "csr":
                src, dst = dst, src
            kept = slice(None) if values.all() else values != 0
            yield src[kept], dst[kept], values[kept] if weighted else None

    data = matrix.data
    weighted = weighted and any(
        not np.isin(data[span], (0, 1)).all() for span in spans(len(data), CHUNK_EDGES)
    )
    return Edges(read, weighted, str(where))


def numbered_graph(
    count: int,
    edges: Edges,
    where: Any,
    features: Any = None,
    labels: np.ndarray | Labels | None = None,
    splits: dict[str, np.ndarray] | None = None,
) -> Graph:
    blocks = [] if features is None else feature_block(features, where)
    if isinstance(labels, np.ndarray):
        labels = labelling.from_array(labels, f"The label of {where}")
    rows = {"features": blocks[0].values.shape[0] if blocks else count}
    rows["labels"] = len(labels.values) if labels else count
    for name, found in rows.items():
        if found != count:
            raise DglsampError(
                f"{where} has {count:,} nodes but {found:,} rows of {name}. Give one row per node."
            )
    return Graph(Nodes(ids.row_numbers(count, where), blocks, labels, splits or {}), edges)

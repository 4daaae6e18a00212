"""Features and labels that come in other shapes than one table row a node: arrays, JSON and long form."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store import ids, labels
from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Features, Nodes
from dglsamp.store.sources import cells, names
from dglsamp.store.sources.files import load_json, reading
from dglsamp.store.sources.node_rows import NodeFile, id_column, merge_repeats, stream
from dglsamp.store.sources.numbered import MOST_FEATURES, feature_block
from dglsamp.store.sources.table import Table
from dglsamp.store.workspace import Workspace


def from_matrix(matrix: Any, kind: str, where: str) -> NodeFile:
    if not matrix.ndim:
        raise DglsampError(f"{where} must be a path, a table or an array with one row a node.")
    nodes = Nodes(ids.row_numbers(matrix.shape[0], where))
    if kind == "features":
        nodes.features = feature_block(matrix, where)
    elif kind == "labels":
        nodes.labels = labels.from_array(matrix, where)
    elif matrix.ndim != 1 or (kind == "assignment" and matrix.dtype.kind not in "iu"):
        raise DglsampError(f"{where} must have one {'id' if kind == 'nodes' else 'integer'} for each node.")
    elif kind == "assignment":
        nodes.assignment = matrix.astype(np.int64)
    else:
        nodes.ids = ids.finish(ids.from_cells(pa.array(matrix), lambda row: f"{where}, row {row + 1:,}"))
    return NodeFile(nodes, where, has_ids=kind == "nodes", lists_all=True)


def _sparse(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, height: int, where: Any) -> Any:
    """A CSR matrix in which a repeated entry counts once."""
    from scipy.sparse import csr_matrix

    if len(columns) and not 0 <= columns.min() <= columns.max() < MOST_FEATURES:
        raise DglsampError(
            f"{where}: feature numbers run from {columns.min()} to {columns.max()}, and must lie from 0 to "
            f"{MOST_FEATURES - 1:,}. Number the features from 0."
        )
    width = int(columns.max(initial=0)) + 1
    _, first, inverse = np.unique(rows * width + columns, return_index=True, return_inverse=True)
    for entry in np.flatnonzero((values != values[first][inverse]) & ~np.isnan(values))[:1]:
        raise DglsampError(
            f"{where}: data rows {first[inverse[entry]] + 1:,} and {entry + 1:,} give the same node and "
            "feature different values. Keep one."
        )
    return csr_matrix((values[first], (rows[first], columns[first])), (height, width))


def _list_features(lists: pa.Array, where: Any) -> Features:
    """Each node's feature numbers; or its vector, where the lists are equally long and cannot be numbers."""
    if not cells.is_list(lists) or not any(test(lists.type.value_type) for test in _NUMERIC_TYPES):
        raise DglsampError(f"{where} must give each node a list of feature numbers, or a vector.")
    flat, lengths = np.asarray(lists.flatten()), np.asarray(lists.value_lengths().fill_null(0))
    if np.ptp(lengths) == 0:
        vectors = flat.reshape(len(lists), -1)
        if flat.dtype.kind == "f" or flat.min() < 0 or (np.diff(np.sort(vectors)) == 0).any():
            return Features(vectors, str(where))
    if flat.dtype.kind == "f":
        raise DglsampError(
            f"{where}: the vectors have {lengths.min()} to {lengths.max()} values. Make them equal."
        )
    rows = np.arange(len(lists)).repeat(lengths)
    return Features(_sparse(rows, flat, np.ones(len(flat), np.float32), len(lists), where), str(where))


_NUMERIC_TYPES = (pa.types.is_integer, pa.types.is_floating)


def from_json(path: Path, kind: str, work: Workspace) -> NodeFile:
    """An object from id to value, or a list of values in the order of the nodes."""
    content = load_json(path)
    if not isinstance(content, dict | list) or not content:
        raise DglsampError(f'{path} must hold an object from node ids to {kind}, such as {{"7": [1, 5]}}.')
    has_ids = isinstance(content, dict)
    with reading(path, OverflowError):
        values = pa.array(content.values() if isinstance(content, dict) else content)
    nodes = Nodes(ids.row_numbers(len(values)))
    if has_ids:
        nodes.ids = ids.finish(
            ids.from_cells(pa.array(list(content)), lambda row: f"{path}, key {row + 1:,}")
        )
    if kind == "features":
        nodes.features = [_list_features(values, path)]
    else:
        nodes.labels = (labels.from_lists if cells.is_list(values) else labels.single)(values, path)
    return NodeFile(merge_repeats(nodes, path, work), str(path), has_ids, lists_all=True)


def is_long_form(table: Table) -> bool:
    """Rows of node, feature and value, or of node and feature: so named, or with most nodes repeated."""
    if len(table.names) not in (2, 3) or table.kind(table.names[1]) not in ("whole", "text"):
        return False
    node, feature = table.names[:2]
    repeats = 2 * len(set(table.sample(node))) <= len(set(zip(table.sample(node), table.sample(feature))))
    if table.has_header:
        is_key = names.plain(feature) in names.FEATURE_KEY
        return (is_key and (repeats or len(table.names) == 3)) or (names.is_id_like(node) and repeats)
    return repeats and len(table.names) == 3 and table.kind(node) != "fraction"


def from_long_form(table: Table, work: Workspace) -> NodeFile:
    data, blocks, count = stream(table, table.names[:2], table.names[2:], [], work)
    owners, keys = (id_column(table, data, name) for name in table.names[:2])
    nodes, headings = Nodes(pc.unique(owners)), None
    if cells.is_text(keys):
        columns, distinct = labels.encode(keys)
        headings = distinct.to_pylist()
    else:
        columns = np.asarray(keys)
    values = blocks[0].matrix[:, 0] if blocks else np.ones(count, np.float32)
    matrix = _sparse(ids.find(owners, nodes.ids), columns, values, len(nodes.ids), table.where)
    nodes.features = [Features(matrix, table.where, headings)]
    work.note(f"{Path(table.where).name}: long form, {count:,} rows, of which {count - matrix.nnz:,} repeat.")
    return NodeFile(nodes, table.where, has_ids=True, lists_all=False)

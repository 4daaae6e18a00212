"""Features and labels in other shapes than one table row per node: arrays, JSON and long form."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.graph import Nodes
from dglsamp.store.ingest import ids, labels
from dglsamp.store.ingest.join import NodeFile
from dglsamp.store.ingest.node_tables import numbers
from dglsamp.store.ingest.numbered import MOST_FEATURES, feature_block
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.files import reading
from dglsamp.store.ingest.readers.table import Table
from dglsamp.store.ingest.schema import TableSchema


def from_matrix(matrix: Any, role: str, where: str) -> NodeFile:
    if not matrix.ndim:
        raise DglsampError(f"{where} must be a path, a table or an array with one row per node.")
    nodes = Nodes(ids.row_numbers(matrix.shape[0], where))
    if role == "features":
        nodes.features = feature_block(matrix, where)
    elif role == "labels":
        nodes.labels = labels.from_array(matrix, where)
    elif matrix.ndim != 1 or matrix.dtype.kind not in "iu":
        raise DglsampError(f"{where} must have one {'id' if role == 'nodes' else 'integer'} for each node.")
    else:
        nodes.assignment = matrix.astype(np.int64)
    return NodeFile(nodes, where, has_ids=False)


def _sparse(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, height: int, where: Any) -> Any:
    """A CSR matrix in which a repeated entry counts once."""
    from scipy.sparse import csr_array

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
    return csr_array((values[first], (rows[first], columns[first])), (height, width))


def _list_features(lists: pa.Array, schema: TableSchema, where: str) -> FeatureBlock:
    """Each node's vector, or the numbers of its features. Fills in `form`."""
    if (
        not cells.is_list(lists)
        or not pa.types.is_primitive(lists.type.value_type)
        or not len(lists.flatten())
    ):
        raise DglsampError(f"{where} must give each node a list of feature numbers, or a vector.")
    flat, lengths = np.asarray(lists.flatten()), np.asarray(lists.value_lengths().fill_null(0))
    could_index = flat.dtype.kind == "i" and flat.min() >= 0
    if schema.form is None and could_index and np.ptp(lengths) == 0:
        could_index = not (np.diff(np.sort(flat.reshape(len(lists), -1))) == 0).any()
        if could_index:
            raise DglsampError(
                f"{where}: lists of {lengths[0]} integers could be vectors, or the numbers of each node's "
                "features. Pass --feature-form vectors or --feature-form indices."
            )
    elif schema.form is None and could_index:  # a vector of the wrong length would repeat its values
        could_index = 4 * len(np.unique(flat * len(lists) + np.arange(len(lists)).repeat(lengths))) > 3 * len(
            flat
        )
    schema.form = schema.form or ("indices" if could_index else "vectors")
    if schema.form == "indices" and could_index:
        rows, ones = np.arange(len(lists)).repeat(lengths), np.ones(len(flat), np.float32)
        return FeatureBlock(_sparse(rows, flat, ones, len(lists), where), where, vocabulary=True)
    if schema.form != "vectors" or np.ptp(lengths):
        raise DglsampError(
            f"{where}: lists of {lengths.min()} to {lengths.max()} values of type {flat.dtype} cannot be read as "
            f"{schema.form}. Give vectors of one length, or feature numbers from 0 up with --feature-form indices."
        )
    return FeatureBlock(flat.reshape(len(lists), -1), where)


def from_json(content: Any, role: str, schema: TableSchema) -> NodeFile:
    """An object from id to value, or a list of values in the order of the nodes."""
    path: Path = schema.file
    if not isinstance(content, dict | list) or not content:
        raise DglsampError(f'{path} must hold an object from node ids to {role}, such as {{"7": [1, 5]}}.')
    with reading(path, OverflowError):
        values = pa.array(content.values() if isinstance(content, dict) else content)
    nodes = Nodes(ids.row_numbers(len(values)))
    if isinstance(content, dict):
        nodes.ids = ids.finish(
            ids.from_cells(pa.array(list(content)), lambda row: f"{path}, key {row + 1:,}")
        )
        if pc.count_distinct(nodes.ids).as_py() < len(values):
            raise DglsampError(f"{path} spells one id in two ways, such as 7 and 7.0. Keep one.")
    if role == "features":
        nodes.features = [_list_features(values, schema, str(path))]
    else:
        nodes.labels = (labels.from_lists if cells.is_list(values) else labels.single)(values, path)
    return NodeFile(nodes, str(path), isinstance(content, dict))


def from_long_form(table: Table, schema: TableSchema, columns: list[str]) -> NodeFile:
    """Rows of node, feature and value, or of node and feature."""
    if len(columns) not in (2, 3):
        raise DglsampError(f"{table.where}: long form has the columns node, feature and perhaps value.")
    owners, keys = (ids.of_column(table[name]) for name in columns[:2])
    nodes, headings = Nodes(pc.unique(owners)), None
    if cells.is_text(keys):
        keys, distinct = labels.encode(keys)
        headings = distinct.to_pylist()
    values = numbers(table, schema, columns[2:])[:, 0] if columns[2:] else np.ones(table.height, np.float32)
    matrix = _sparse(ids.find(owners, nodes.ids), np.asarray(keys), values, len(nodes.ids), table.where)
    nodes.features = [FeatureBlock(matrix, table.where, headings, vocabulary=True)]
    return NodeFile(nodes, table.where, has_ids=True, lists_all=False, merged=table.height - matrix.nnz)

"""What a table says about the nodes, read as its schema says."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.arrays import spans
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.graph import Labels, Nodes
from dglsamp.store.ingest import arrays, ids, labels, names, splits
from dglsamp.store.ingest.encoders import categories
from dglsamp.store.ingest.infer.columns import decimal_mark
from dglsamp.store.ingest.join import NodeFile
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import ENCODED_KINDS, NONE, NodeSchema, TableSchema
from dglsamp.store.workspace import each

_PADDED = r"[+-]?0\d.*"  # 007 is a code, not a number
_WIDE_NUMBER = "[-+.0-9\uff0d\uff0b\uff0e\uff10-\uff19]+"  # perhaps in full-width characters
_NO_SPLIT = ("unlabelled", "unlabeled", "unused", "ignore")


def numbers(table: InputTable, schema: TableSchema, columns: list[str]) -> np.ndarray:
    """float32 [rows, columns], less each column's offset, with NaN for an empty cell."""
    given = [table[name].numbers(decimal_mark(table, name, schema, table[name])) for name in columns]
    offsets = [schema.columns[name].offset if name in schema.columns else None for name in columns]
    matrix = table.work.empty((table.height, len(columns)), np.float32)

    def fill(span: slice) -> None:
        piece = np.empty((len(columns), span.stop - span.start), np.float32)
        with np.errstate(over="ignore"):
            for row, column, offset in zip(piece, given, offsets):
                values = column[span] if pa.types.is_integer(column.type) else cells.floats(column[span])
                row[:] = np.asarray(values) - offset if offset else values
        matrix[span] = piece.T

    each(fill, spans(table.height, max(table.work.block_bytes // 4 // len(columns), 4096)))
    return matrix


def vectors(table: InputTable, name: str) -> np.ndarray:
    """[rows, length] from a column of lists. A null list is a row of NaN."""
    column, matrix = table[name].column, np.empty((table.height, 0), np.float32)
    is_text, where = cells.is_text(column), f"{table.where}, column {name!r}"
    for span in spans(table.height, table.work.block_bytes * table.height // max(column.nbytes, 1)):
        lists = cells.lists(cells.text(column[span])) if is_text else column[span]
        is_given, lengths = np.asarray(lists.is_valid()), np.asarray(pc.list_value_length(lists).drop_null())
        rows, flat = span.start + np.flatnonzero(is_given), pa.chunked_array(pc.list_flatten(lists))
        if not matrix.size and len(rows):
            has_width = pa.types.is_primitive(flat.type) and flat.type != pa.null()
            is_exact = not has_width or flat.type.bit_width > 32 or flat.type == pa.int32()
            matrix = table.work.empty((table.height, int(lengths[0])), np.float64 if is_exact else np.float32)
            matrix[: span.start] = np.nan
        for place in np.flatnonzero(lengths != matrix.shape[1])[:1]:
            raise DglsampError(
                f"{table.cell(name, rows[place])}: the list has {lengths[place]} values, and the first has "
                f"{matrix.shape[1]}. Give every node as many, or leave the column out with --feature-columns."
            )
        values = np.asarray(cells.Cells(flat, lambda _: where, table.work).numbers(), matrix.dtype)
        matrix[span][~is_given] = np.nan
        matrix[span if is_given.all() else rows] = values.reshape(len(rows), matrix.shape[1])
    return matrix


def add_features(nodes: Nodes, table: InputTable, schema: TableSchema) -> None:
    """Numbers come first, then vectors, then categories. Times and texts are encoded once the files are joined."""
    blocks, kept = nodes.features, [name for name in schema.left_out() if table[name].kind != "empty"]
    nodes.columns = {name: table[name].column for name in kept + schema.of_kind(*ENCODED_KINDS)}
    if scalars := schema.of_kind("number"):
        offsets = [schema.columns[name].offset or 0.0 for name in scalars]
        values, headings = numbers(table, schema, scalars), scalars if table.has_header else None
        blocks.append(FeatureBlock(values, table.where, headings, offsets=offsets if any(offsets) else None))
    for name in schema.of_kind("vector"):
        if (matrix := vectors(table, name)).shape[1]:
            blocks.append(FeatureBlock(matrix, table.where, [f"{name}[{k}]" for k in range(matrix.shape[1])]))
    for name in schema.of_kind("category"):
        categories.add(nodes, table, name, schema.columns[name].values)


def read_labels(
    table: InputTable, schema: TableSchema, whole: NodeSchema, width: int | None = None
) -> Labels | None:
    """`width` is as in `labels.from_lists`."""
    name, *others = schema.label
    if others:
        classes = schema.label if table.has_header else list(range(len(schema.label)))
        return labels.from_indicators(numbers(table, schema, schema.label), classes, table.where)
    column, where = table[name].column, f"The label column {name!r} of {table.where}"
    if cells.is_text(column):
        known = cells.categories(distinct := table[name].distinct, whole.unlabelled)
        marks = filter(None, cells.trimmed(distinct.filter(known.is_null())).to_pylist())
        table.work.summary.setdefault("unlabelled", set()).update(marks)
        if cells.all_match(known, _WIDE_NUMBER) and all(str(one).isascii() for one in whole.classes or ()):
            known = pc.utf8_normalize(known, "NFKC")
        if schema.label_separator not in (None, NONE):
            known = cells.lists(known, re.escape(schema.label_separator).replace("\\ ", r"\s+"))
        elif cells.all_match(known, cells.DIGITS) and not cells.matches(known, _PADDED).true_count:
            written = cells.Cells(pa.chunked_array([known]), lambda _: where, table.work)
            values = cells.whole(written.numbers(decimal_mark(table, name, schema, written)))
            is_class = written.is_whole or whole.label_kind in ("class", "classes")
            merges = pc.count_distinct(values) != pc.count_distinct(known)  # as 1.1 and 1.10 would
            known = known if cells.all_match(known, r"-?\d+") or (is_class and merges) else values
        column = known.take(pc.index_in(column, distinct))
    column = cells.whole(column)
    return labels.from_lists(column, where, width) if cells.is_list(column) else labels.single(column, where)


def split_codes(table: InputTable, name: str, option: str = "--split") -> np.ndarray:
    places, distinct = labels.encode(cells.text(table[name].words))
    codes = np.zeros(len(distinct) + 1, np.uint8)
    for place, value in enumerate(distinct.to_pylist()):
        codes[place] = splits.SPLIT_CODES.get(names.SPLIT_WORDS.get(value.lower(), ""), 0)
        if not codes[place] and value.lower() not in _NO_SPLIT:
            cell = table.cell(name, int(np.argmax(places == place)))
            raise DglsampError(
                f"{cell}: {value!r} is not a split. Write train, val or test, or pass {option} none."
            )
    return codes[places]


def read_splits(table: InputTable, schema: TableSchema) -> dict[str, np.ndarray]:
    if isinstance(schema.split, dict):
        masks = {split: numbers(table, schema, [name])[:, 0] > 0 for split, name in schema.split.items()}
        masks.setdefault("train", ~np.any(list(masks.values()), 0))  # what is not held out trains
        return splits.from_masks(masks, table.height, table.where)
    if schema.split != NONE and (codes := split_codes(table, schema.split)).any():
        return {splits.GIVEN: codes}
    return {}


def merge_repeats(nodes: Nodes, table: InputTable, schema: TableSchema, whole: NodeSchema) -> Nodes:
    """One row per id. Rows of one id must be the same, unless they list a node's classes one by one."""
    first = ids.find(nodes.ids, nodes.ids)
    repeats = np.flatnonzero(is_repeat := first != np.arange(len(first)))
    others = [name for name in table.names if name != schema.id and not names.is_row_counter(name)]
    for name in others if len(repeats) else ():
        again, before = (table[name].column.take(rows) for rows in (repeats, first[repeats]))
        if pa.types.is_temporal(again.type):  # Python's own types have no nanoseconds
            again, before = again.cast(pa.string()), before.cast(pa.string())
        pairs = () if again.equals(before) else zip(repeats, again.to_pylist(), before.to_pylist())
        if not (rows := [row for row, one, other in pairs if repr(one) != repr(other)]):
            continue
        may_list = schema.label == [name] and set(others) <= set(schema.roles())
        is_common = table.has_header and 10 * len(rows) >= len(first) - len(repeats)
        is_meant = is_common or whole.label_kind == "classes"
        if not (may_list and is_meant and nodes.labels and nodes.labels.kind == "class"):
            raise table.fault(
                f"the id {nodes.ids[rows[0]].as_py()!r} is in data rows {first[rows[0]] + 1:,} and {rows[0] + 1:,} "
                f"with different values of {name!r}. Keep one row, or give each node an id of its own."
                + (" If a node may have several classes, pass --label-kind classes." if may_list else "")
            )
        nodes.labels = labels.pooled(nodes.labels, first, table.where)
        table.work.note(f"{table.where}: a node with several rows has all their classes.")
    return nodes.reordered(np.flatnonzero(~is_repeat)) if len(repeats) else nodes


def read_table(nodes: Nodes, table: InputTable, schema: TableSchema, whole: NodeSchema) -> NodeFile:
    """`nodes` has one for each row, with its id, time and keys."""
    has_ids = schema.id != NONE
    nodes.labels = None if schema.label == NONE else read_labels(table, schema, whole)
    nodes.splits = read_splits(table, schema)
    if schema.part not in (None, NONE):
        parts = table[schema.part]  # numbered in the order of their names; a word among numbers is a fault
        nodes.assignment = labels.encode(parts.numbers() if parts.kind == "number" else parts.categories)[0]
    add_features(nodes, table, schema)
    nodes = merge_repeats(nodes, table, schema, whole) if has_ids else nodes
    return NodeFile(nodes, table.where, has_ids, merged=table.height - len(nodes.ids), doubt=table.doubt)


def from_long_form(table: InputTable, schema: TableSchema, columns: list[str]) -> NodeFile:
    """Rows of node, feature and value, or of node and feature."""
    if len(columns) not in (2, 3):
        raise table.fault("long form has the columns node, feature and perhaps value.")
    owners, keys = (ids.of_column(table[name]) for name in columns[:2])
    keys, words = labels.encode(keys) if cells.is_text(keys) else (np.asarray(keys), None)
    values = numbers(table, schema, columns[2:])[:, 0] if columns[2:] else np.ones(len(keys), np.float32)
    nodes = Nodes(owners.unique())
    matrix = arrays.sparse_features(ids.find(owners, nodes.ids), keys, values, len(nodes.ids), table.where)
    nodes.features = [FeatureBlock(matrix, table.where, words and words.to_pylist(), vocabulary=True)]
    return NodeFile(nodes, table.where, lists_all=False, merged=table.height - matrix.nnz)

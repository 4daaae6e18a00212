"""What a table says about the nodes, read as its schema says."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.arrays import spans
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.format.manifest import SPLIT_CODES
from dglsamp.store.graph import Labels, Nodes
from dglsamp.store.ingest import ids, labels, names, splits
from dglsamp.store.ingest.infer.columns import decimal_mark
from dglsamp.store.ingest.join import NodeFile
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import Table, listed
from dglsamp.store.ingest.schema import NONE, USED_KINDS, Schema, TableSchema
from dglsamp.store.workspace import in_threads

_PADDED = r"[+-]?0\d.*"  # 007 is a code, not a number
_NO_SPLIT = ("unlabelled", "unlabeled", "unused", "ignore")


def numbers(table: Table, schema: TableSchema, columns: list[str]) -> np.ndarray:
    """float32 [rows, columns], less each column's offset, with NaN for an empty cell."""
    given = [table[name].numbers(decimal_mark(table, name, schema)) for name in columns]
    offsets = [schema.columns[name].offset if name in schema.columns else None for name in columns]
    matrix = table.work.empty((table.height, len(columns)), np.float32)

    def fill(span: slice) -> None:
        piece = np.empty((len(columns), span.stop - span.start), np.float32)
        with np.errstate(over="ignore"):
            for row, column, offset in zip(piece, given, offsets):
                values = np.asarray(
                    column[span] if pa.types.is_integer(column.type) else cells.floats(column[span])
                )
                row[:] = values - offset if offset else values
        matrix[span] = piece.T

    list(in_threads(fill, spans(table.height, max(table.work.block_bytes // 4 // len(columns), 4096))))
    return matrix


def vectors(table: Table, name: str) -> np.ndarray:
    """[rows, length] from a column of lists. A null list is a row of NaN."""
    column, matrix = table[name], None
    step = table.work.block_bytes * table.height // max(column.column.nbytes, 1)
    for span in spans(table.height, step):
        piece = column.column[span]
        lists = cells.lists(cells.text(piece) if cells.is_text(piece) else piece)
        rows, lengths = (
            span.start + np.flatnonzero(lists.is_valid()),
            np.asarray(lists.value_lengths().drop_null()),
        )
        if matrix is not None and len(rows) < len(lists):
            matrix[span] = np.nan
        if not len(rows):
            continue
        flat = lists.flatten()
        if matrix is None:
            is_exact = cells.is_text(flat) or flat.type.bit_width > 32 or pa.types.is_int32(flat.type)
            matrix = table.work.empty((table.height, int(lengths[0])), np.float64 if is_exact else np.float32)
            matrix[: span.stop] = np.nan
        for place in np.flatnonzero(lengths != matrix.shape[1])[:1]:
            raise DglsampError(
                f"{table.cell(name, rows[place])}: the list has {lengths[place]} values, and the first has "
                f"{matrix.shape[1]}. Give every node as many, or leave the column out with --feature-columns."
            )
        items = cells.Cells(pa.chunked_array([flat]), lambda _: f"{table.where}, column {name!r}", table.work)
        values = items.numbers()
        matrix[rows] = np.asarray(values if values.type == pa.float32() else cells.floats(values)).reshape(
            len(rows), -1
        )
    return np.empty((table.height, 0), np.float32) if matrix is None else matrix


def _features(table: Table, schema: TableSchema) -> list[FeatureBlock]:
    """Numbers come first, then vectors, then categories."""
    scalars, lists, categories = (schema.of_kind(kind) for kind in USED_KINDS)
    blocks = []
    if scalars:
        offsets = [schema.columns[name].offset or 0.0 for name in scalars]
        headings = scalars if table.has_header else None
        values = numbers(table, schema, scalars)
        blocks.append(FeatureBlock(values, table.where, headings, offsets=offsets if any(offsets) else None))
    for name in lists:
        if (matrix := vectors(table, name)).shape[1]:
            blocks.append(FeatureBlock(matrix, table.where, [f"{name}[{k}]" for k in range(matrix.shape[1])]))
    for name in categories:
        known, given = schema.columns[name].values, table[name].categories
        codes = pc.index_in(table[name].words, pa.array(known, pa.string()))
        if len(others := pc.unique(given.filter(codes.is_null())).drop_null()):
            table.work.note(f"{table.where}: {listed(others.to_pylist(), 6)} in {name!r} became all zeros.")
        blocks.append(
            FeatureBlock(np.asarray(codes.fill_null(-1)), table.where, column=name, categories=known)
        )
    return blocks


def _labels(table: Table, schema: TableSchema, whole: Schema) -> Labels | None:
    if len(schema.label) > 1:
        classes = schema.label if table.has_header else list(range(len(schema.label)))
        return labels.from_indicators(numbers(table, schema, schema.label), classes, table.where)
    name = schema.label[0]
    column, where = table[name].column, f"The label column {name!r} of {table.where}"
    if cells.is_text(column):
        distinct = table[name].distinct
        known = cells.categories(distinct, whole.unlabelled)
        marks = filter(None, cells.trimmed(distinct.filter(known.is_null())).to_pylist())
        table.work.summary.setdefault("unlabelled", set()).update(marks)
        if schema.label_separator not in (None, NONE):
            known = cells.lists(known, re.escape(schema.label_separator).replace("\\ ", r"\s+"))
        elif cells.all_match(known, cells.DIGITS) and not cells.matches(known, _PADDED).true_count:
            written = cells.Cells(pa.chunked_array([known]), lambda _: where, table.work)
            values = cells.whole(written.numbers(decimal_mark(table, name, schema, written)))
            is_class = written.is_whole or whole.label_kind in ("class", "classes")
            merges = pc.count_distinct(values) != pc.count_distinct(known)  # as 1.1 and 1.10 would
            known = known if cells.all_match(known, r"-?\d+") or (is_class and merges) else values
        column = known.take(pc.index_in(column, distinct))
    return (labels.from_lists if cells.is_list(column) else labels.single)(cells.whole(column), where)


def read_split(table: Table, schema: TableSchema) -> dict[str, np.ndarray]:
    if isinstance(schema.split, dict):
        masks = {split: numbers(table, schema, [name])[:, 0] > 0 for split, name in schema.split.items()}
        if "train" not in masks:  # what is not held out trains
            masks["train"] = ~np.any(list(masks.values()), 0)
        return splits.from_masks(masks, table.height, table.where)
    places, distinct = labels.encode(cells.text(_single_values(table, schema.split, "--split")))
    codes = np.zeros(len(distinct) + 1, np.uint8)
    for place, value in enumerate(distinct.to_pylist()):
        if value.lower() in names.SPLIT_WORDS:
            codes[place] = SPLIT_CODES[names.SPLIT_WORDS[value.lower()]]
        elif value.lower() not in _NO_SPLIT:
            raise DglsampError(
                f"{table.cell(schema.split, int(np.argmax(places == place)))}: {value!r} is not a split. "
                "Write train, val, test or nothing, or pass --split none for a random split."
            )
    return {splits.GIVEN: codes[places]} if codes.any() else {}


def _single_values(table: Table, name: str, option: str) -> pa.ChunkedArray:
    if pa.types.is_nested(table[name].column.type):
        raise DglsampError(
            f"{table.where}: {name!r} has type {table[name].column.type}. Choose another {option}."
        )
    return table[name].column


def _assignment(table: Table, name: str) -> np.ndarray:
    """Partitions are numbered in the order of their names. A word among numbers is a faulty cell."""
    column = _single_values(table, name, "--assignment")
    if table[name].kind == "number":
        return labels.encode(table[name].numbers())[0]
    return labels.encode(cells.categories(column))[0]


def _merge_repeats(nodes: Nodes, table: Table, schema: TableSchema, whole: Schema) -> Nodes:
    """One row per id. Rows of one id must be the same, unless they list a node's classes one by one."""
    first = ids.find(nodes.ids, nodes.ids)
    repeats = np.flatnonzero(first != np.arange(len(first)))
    if not len(repeats):
        return nodes
    others = [name for name in table.names if name != schema.id and not names.is_row_counter(name)]
    for name in others:
        again, before = (table[name].column.take(rows) for rows in (repeats, first[repeats]))
        pairs = () if again.equals(before) else zip(repeats, again.to_pylist(), before.to_pylist())
        differing = [row for row, one, other in pairs if repr(one) != repr(other)]
        may_list = schema.label == [name] and set(others) <= set(schema.roles())
        is_common = table.has_header and 10 * len(differing) >= len(first) - len(repeats)
        is_list = may_list and (is_common or whole.label_kind == "classes")
        if differing and is_list and nodes.labels and nodes.labels.kind == "class":
            nodes.labels = labels.pooled(nodes.labels, first, table.where)
            table.work.note(f"{table.where}: a node with several rows has all their classes.")
        elif differing:
            row = differing[0]
            raise DglsampError(
                f"{table.where}: the id {nodes.ids[row].as_py()!r} is in data rows {first[row] + 1:,} and "
                f"{row + 1:,} with different values of {name!r}. Keep one row, or give each node an id of its own."
                + (" If a node may have several classes, pass --label-kind classes." if may_list else "")
            )
    return nodes.reordered(np.flatnonzero(first == np.arange(len(first))))


def read_table(table: Table, schema: TableSchema, whole: Schema) -> NodeFile:
    has_ids = schema.id != NONE
    nodes = Nodes(ids.of_column(table[schema.id]) if has_ids else ids.row_numbers(table.height))
    nodes.labels = None if schema.label == NONE else _labels(table, schema, whole)
    nodes.splits = {} if schema.split == NONE else read_split(table, schema)
    nodes.assignment = _assignment(table, schema.part) if schema.part not in (None, NONE) else None
    nodes.features = _features(table, schema)
    # Another store's encoding may have NA as a category.
    with_na = [
        name for name in schema.of_kind("category") if pc.any(pc.equal(table[name].words, "NA")).as_py()
    ]
    nodes.columns = {
        name: table[name].column for name in schema.left_out() + with_na if table[name].kind != "empty"
    }
    file = NodeFile(
        nodes, table.where, has_ids, has_gaps="blank" in table.skipped, may_have_header=table.may_have_header
    )
    nodes = _merge_repeats(nodes, table, schema, whole) if has_ids else nodes
    return replace(file, nodes=nodes, merged=table.height - len(nodes.ids))

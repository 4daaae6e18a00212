"""The features and other columns of old rows, followed by those of new ones. Rows are nodes, or edges."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from dglsamp.store.arrays import runs
from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format.features import FeatureBlock, row_hashes
from dglsamp.store.format.node_table import by_given_name
from dglsamp.store.format.pieces import PiecedRows
from dglsamp.store.graph import Nodes
from dglsamp.store.ingest.digests import digest
from dglsamp.store.ingest.encoders import categories
from dglsamp.store.ingest.readers import cells, typed
from dglsamp.store.types import NodeType, Relation
from dglsamp.store.workspace import Workspace


def stored_rows(one: NodeType | Relation, ids: pa.Array) -> Nodes:
    columns = by_given_name(one.other_columns(), one.schemes) if one.column_names else {}
    return Nodes(ids, one.feature_blocks, columns=columns, float16=one.is_half)


def _joined(parts: list[np.ndarray], dtype: np.dtype, work: Workspace) -> np.ndarray:
    shape = (sum(map(len, parts)), *parts[0].shape[1:])
    return np.concatenate(parts, out=work.empty(shape, dtype), casting="unsafe")


def _dense(
    old: np.ndarray | PiecedRows, new: FeatureBlock, count: int, file: str, work: Workspace
) -> PiecedRows:
    if not isinstance(old, PiecedRows):
        old = PiecedRows(old, old[:0], np.arange(len(old)), file)
    added = work.empty((len(old.added) + count, old.shape[1]), old.dtype)
    added[: len(old.added)], latest = old.added, added[len(old.added) :]
    for span in runs(latest):
        latest[span] = new.dense(np.arange(span.start, span.stop))
    return PiecedRows(old.first, added, np.append(old.places, np.arange(count) + len(old)), old.file)


def _block(
    old: FeatureBlock, new: FeatureBlock, count: int, file: str, is_half: bool, work: Workspace
) -> FeatureBlock:
    values: object
    if old.kind == "dense":
        values = _dense(old.values, new, count, file, work)
    elif old.kind == "category":
        values = _joined([old.values, new.take(np.arange(count))], old.values.dtype, work)
    else:
        first, added = old.values, new.sparse(np.arange(count))
        added.data[:] = added.data.astype(np.float16) if is_half else added.data
        offsets = np.append(first.indptr, added.indptr[1:] + np.int64(first.nnz))
        data = _joined([first.data, added.data], first.dtype, work)
        columns = _joined([first.indices, added.indices], dtype := fmt.index_dtype(len(data)), work)
        values = type(first)((data, columns, offsets.astype(dtype)), (len(offsets) - 1, old.width))
    return replace(old, values=values, filled=sorted({*(old.filled or ()), *(new.filled or ())}))


def column_of(rows: Nodes, name: str) -> pa.ChunkedArray:
    """A category's column is kept only where its block loses a cell."""
    if name in rows.columns:
        return pa.chunked_array(rows.columns[name])
    for block in (block for block in rows.features if block.column == name):
        codes = block.take(np.arange(len(rows.ids)))
        return pa.chunked_array(
            [pa.array(block.categories, pa.string()).take(pa.array(codes, mask=codes < 0))]
        )
    return pa.chunked_array([pa.nulls(len(rows.ids))])


def _stacked(name: str, old: pa.ChunkedArray, new: pa.ChunkedArray) -> pa.ChunkedArray:
    """In a type that holds both, which is text if nothing else does."""
    if cells.is_text(new) and (pa.types.is_temporal(old.type) or pa.types.is_floating(old.type)):
        with suppress(pa.ArrowException):
            new = cells.text(new).cast(old.type)
    with suppress(pa.ArrowException):
        return pa.concat_tables([pa.table({"": old}), pa.table({"": new})], promote_options="permissive")[0]
    try:
        return pa.chunked_array([*old.cast(pa.string()).chunks, *new.cast(pa.string()).chunks], pa.string())
    except pa.ArrowException as error:
        raise DglsampError(
            f"The column {name!r} holds {new.type} in the new rows and {old.type} in the store. Save it as before."
        ) from error


def stacked_columns(old: Nodes, new: Nodes) -> dict[str, pa.ChunkedArray]:
    return {
        name: _stacked(name, column_of(old, name), column_of(new, name)) for name in old.columns | new.columns
    }


def grown(one: NodeType | Relation, old: Nodes, new: Nodes, ids: pa.Array, work: Workspace) -> Nodes:
    """`ids` are those of all the rows. Nothing that was fitted changes, but a category may gain values."""
    rows = Nodes(ids, columns=stacked_columns(old, new), float16=old.float16)
    for entry, before, after in zip(one.encoding, old.features, new.features, strict=True):
        file = fmt.feature_files(entry["file"], "dense")[0]
        block = _block(before, after, len(new.ids), file, old.float16 and before.may_be_half, work)
        if block.column in new.columns:
            block = categories.widened(block, rows.columns, len(old.ids), work)
        rows.features.append(block)
    return rows


def column_hashes(columns: dict[str, pa.ChunkedArray], count: int, work: Workspace) -> np.ndarray:
    """A word per row. Numbers count by their values, and all empty cells are alike."""
    if not columns:
        return np.zeros(count, np.int64)
    plain = {
        name: pa.nulls(count, pa.string()) if one.type == pa.null() else one for name, one in columns.items()
    }
    return digest(typed.from_memory(pa.table(plain), "the columns", work), list(columns), True)


def content_words(rows: Nodes, chosen: np.ndarray, columns: list[str], work: Workspace) -> list[np.ndarray]:
    """Hashes of the chosen rows' features, and of these columns."""
    taken = {name: rows.columns[name].take(chosen) for name in columns}
    return [*row_hashes(rows.features, chosen), column_hashes(taken, len(chosen), work)]

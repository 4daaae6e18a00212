"""Empty cells among numbers: a value stands in for each, and a block of flags says where."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from dglsamp.store.arrays import runs
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.ingest.readers.table import listed
from dglsamp.store.ingest.schema import ColumnSchema
from dglsamp.store.workspace import Workspace

_SAMPLED_NODES = 1024


def _medians(values: np.ndarray) -> np.ndarray:
    """Per column, the lower median of what is not NaN, or else 0."""
    if not len(values):
        return np.zeros(values.shape[1], np.float32)
    ordered, known = np.sort(values.T.astype(np.float32, "C")), (~np.isnan(values)).sum(0)
    return np.nan_to_num(ordered[np.arange(len(ordered)), (known - 1) // 2]) + 0  # never -0


def _rows(block: FeatureBlock) -> Any:
    """The rows of its values that belong to a node."""
    return slice(None) if block.rows is None else block.rows[block.rows >= 0]


def _with_data(matrix: Any, data: np.ndarray) -> Any:
    return type(matrix)((data, matrix.indices, matrix.indptr), matrix.shape, copy=True)


def _gaps(block: FeatureBlock, work: Workspace | None) -> Any:
    """Where its values are NaN, in their own form."""
    values = block.values
    if block.kind == "sparse":
        return _with_data(values, np.isnan(values.data))
    return np.isnan(values, out=(work.empty if work else np.empty)(values.shape, bool))


def _counts(gaps: Any, block: FeatureBlock, axis: int) -> np.ndarray:
    return np.asarray(gaps[_rows(block)].sum(axis)).ravel()


def _number(value: np.float32) -> float:
    return float(str(value))  # 11.1 and not 11.100000381469727


def fit(
    block: FeatureBlock, has_gaps: bool, by_id: np.ndarray, columns: Sequence[ColumnSchema], work: Workspace
) -> tuple[FeatureBlock, int]:
    """The block with its `fills` and `flagged`, and the number of flags. Completes `columns`, if it has any.

    A column without gaps needs its fill only tomorrow, so a sample of the nodes in the order of their ids will do.
    """
    nodes = by_id if block.rows is None else by_id[block.rows[by_id] >= 0]
    sample = block.take(nodes[:: 1 + (len(nodes) - 1) // _SAMPLED_NODES or 1])
    common = np.flatnonzero(2 * np.asarray((sample != 0).sum(0)).ravel() >= max(sample.shape[0], 1))
    fills, flagged, are_rows = np.zeros(block.width, np.float32), np.zeros(block.width, bool), False
    fills[common] = _medians(sample[:, common] if block.kind == "dense" else sample[:, common].toarray())
    if has_gaps:
        flagged = _counts(gaps := _gaps(block, work), block, 0) > 0
        are_rows = not columns and bool(np.isin(_counts(gaps, block, 1), (0, block.width)).all())
    for own in np.flatnonzero(flagged) if block.kind == "dense" else ():
        fills[own] = _medians(block.values[_rows(block), own, None])[0]
    for place, column in enumerate(columns):
        if column.fill is not None:
            fills[place] = column.fill - (column.offset or 0)
        elif flagged[place]:
            column.fill = float(fills[place]) + column.offset if column.offset else _number(fills[place])
        if column.flag is None and flagged[place]:
            column.flag = True
        flagged[place] = bool(column.flag)
    kept = list(map(_number, fills if (fills != fills[0]).any() else fills[:1]))
    block = replace(block, fills=kept, flagged=np.flatnonzero(flagged).tolist())
    return block, int(flagged.any() if are_rows else flagged.sum())


def fill(block: FeatureBlock, has_gaps: bool, flag_count: int, work: Workspace | None) -> list[FeatureBlock]:
    """The block with its own fill for NaN, and then its flags: one per flagged column, or one for an empty row."""
    if not has_gaps and not flag_count:
        return [block]
    values, gaps, flagged = block.values, _gaps(block, work), block.flagged or []
    counts = _counts(gaps, block, 0)
    if flag_count == len(flagged):
        flags, unmarked = gaps[:, flagged], np.setdiff1d(np.flatnonzero(counts), flagged)
    else:
        flags = np.asarray(gaps.sum(1)).reshape(-1, 1) == block.width
        unmarked = np.flatnonzero(counts > flags[_rows(block)].sum())
    given = [block.fill_missing] if block.fill_missing is not None else block.fills
    fills = np.broadcast_to(np.array(given, np.float32), block.width)
    if block.kind == "sparse":
        filled = _with_data(values, np.where(np.isnan(values.data), fills[values.indices], values.data))
    else:
        filled = (work.empty if work else np.empty)(values.shape, values.dtype)
        for span in runs(values):
            filled[span] = np.where(gaps[span], fills, values[span])
    names = block.names or list(map(str, range(block.width)))
    if work and counts.any():
        columns = listed([names[place] for place in np.flatnonzero(counts)], 6)
        value = "their columns' fill values" if block.fill_missing is None else f"{block.fill_missing:g}"
        work.note(
            f"{block.where}: {counts.sum():,} empty or NaN feature values were set to {value}, in {columns}."
            + (f" Features that flag them: {flag_count:,}." if flag_count else "")
        )
    block = replace(block, values=filled, filled=sorted({*(block.filled or []), *unmarked.tolist()}))
    if not flag_count:
        return [block]
    owners = (
        [names[place] for place in flagged] if flag_count == len(flagged) else [names[0].removesuffix("[0]")]
    )
    flag_names = [f"{name}:missing" for name in owners] if block.names else None
    return [block, FeatureBlock(flags, block.where, flag_names, encoder={"kind": "gaps"}, rows=block.rows)]


def reopened(blocks: Sequence[FeatureBlock], count: int) -> Iterator[FeatureBlock]:
    """The blocks, with NaN again where flags mark a gap."""
    nodes = np.arange(count)
    for block, flags in zip_longest(blocks, blocks[1:]):
        if not block.flagged:
            yield block
            continue
        from scipy.sparse import csr_array

        marks, width = flags.sparse(nodes), len(block.flagged)
        rows, places = (marks if flags.width == width else marks[:, np.zeros(width, int)]).nonzero()
        cells = rows, np.array(block.flagged)[places]
        if block.kind == "dense":
            values = block.take(nodes)
            values[cells] = np.nan
        else:
            nans = np.full(len(rows), np.nan, np.float32)
            values = block.sparse(nodes) + csr_array((nans, cells), (count, block.width))
        yield replace(block, values=values, rows=None)

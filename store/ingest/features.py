"""The last steps for features of any origin: offsets, empty values, and the check that all are finite."""

from dataclasses import replace

import numpy as np

from dglsamp.store.arrays import CHUNK_BYTES, spans
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import FeatureBlock, aligned
from dglsamp.store.graph import Graph
from dglsamp.store.ingest.infer.columns import offsets
from dglsamp.store.ingest.like import Like
from dglsamp.store.ingest.readers.table import listed
from dglsamp.store.ingest.schema import Schema
from dglsamp.store.workspace import Workspace, in_threads


def _runs(values: np.ndarray) -> list[slice]:
    return list(spans(len(values), CHUNK_BYTES // max(values[:1].nbytes, 1)))


def _shifted(block: FeatureBlock, work: Workspace) -> FeatureBlock:
    """A dense block whose type holds more digits than float32, less the offsets that keep its differences."""
    values = block.values
    if block.kind != "dense" or np.can_cast(values.dtype, np.float32) or not len(values):
        return block

    def extremes(rows: np.ndarray) -> np.ndarray:
        return np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)], np.float64)

    low, high = extremes(values[:: -(-len(values) // 1024)])
    if not offsets(low, np.nextafter(high, np.inf)).any():  # a sample can refute the need
        return block
    shift = offsets(*extremes(np.concatenate([extremes(values[span]) for span in _runs(values)])))
    result = work.empty(values.shape, np.float32)
    for span in _runs(values):
        with np.errstate(over="ignore"):
            result[span] = values[span] - shift
    return replace(block, values=result, offsets=shift.tolist() if shift.any() else None)


def _filled(block: FeatureBlock, fill: float, work: Workspace) -> FeatureBlock:
    values = block.values.data if block.kind == "sparse" else block.values
    filled, gaps = work.empty(values.shape, values.dtype), np.zeros(values.shape[1:], np.int64)
    for span in _runs(values):
        gaps += np.isnan(values[span]).sum(0)
        filled[span] = np.where(np.isnan(values[span]), fill, values[span])
    work.note(f"{block.where}: {gaps.sum():,} empty or NaN feature values were set to {fill:g}.")
    if block.kind == "dense":
        return replace(block, values=filled, filled=np.flatnonzero(gaps).tolist())
    matrix = block.values
    return replace(block, values=type(matrix)((filled, matrix.indices, matrix.indptr), matrix.shape))


def _checked(block: FeatureBlock, graph: Graph, fill: float | None, work: Workspace) -> FeatureBlock:
    """The block with `fill` for its empty values. Rows that belong to no node do not count."""
    values = block.values.data if block.kind == "sparse" else block.values
    if values.dtype.kind != "f" and (block.kind == "category" or not graph.float16):
        return block
    dtype = "float16" if graph.float16 else "float32"
    limit = float(np.finfo(dtype).max)

    def is_sound(rows: np.ndarray) -> bool:
        return not rows.size or (-limit <= float(rows.min()) and float(rows.max()) <= limit)

    if all(in_threads(lambda span: is_sound(values[span]), _runs(values))):
        return block
    block = block if fill is None else _filled(block, fill, work)
    for span in spans(len(graph.nodes.ids), CHUNK_BYTES // block.width):
        rows = block.dense(np.arange(span.start, span.stop))
        if not is_sound(rows):
            row, column = np.argwhere(~(abs(rows.astype(np.float64)) <= limit))[0]
            name, value = block.names[column] if block.names else int(column), rows[row, column]
            where = f"{block.where}, column {name!r}, node {graph.nodes.ids[span.start + row]}"
            if np.isnan(value):
                raise DglsampError(
                    f"{where}: the feature is empty or NaN. Fill it in, leave the column out with "
                    "--feature-columns, or pass --fill-missing 0."
                )
            remedy = "Rescale the column" + (", or leave out --float16." if graph.float16 else ".")
            raise DglsampError(f"{where}: the feature {value:g} is not a finite {dtype}. {remedy}")
    return block


def finish(graph: Graph, schema: Schema, like: Like | None, work: Workspace) -> list[FeatureBlock]:
    blocks = [_shifted(block, work) for block in graph.nodes.features]
    if like:
        blocks = aligned(blocks, like.encoding, len(graph.nodes.ids), "The input")
        blocks = [replace(block, filled=None) for block in blocks]
    for block in (block for block in blocks if block.offsets):
        names = block.names or range(block.width)
        shifted = listed([name for name, offset in zip(names, block.offsets or ()) if offset], 6)
        work.note(
            f"{block.where}: {shifted} is stored less an offset, so that float32 keeps its differences."
        )
    return [_checked(block, graph, schema.fill_missing, work) for block in blocks]

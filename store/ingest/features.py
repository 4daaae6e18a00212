"""The last steps for features of any origin: offsets, gaps, times and text, and the check that all are finite."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dglsamp.store.arrays import row_runs, runs
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.graph import Nodes, SourceGraph
from dglsamp.store.ingest.encoders import gaps
from dglsamp.store.ingest.encoders.alike import Recoder
from dglsamp.store.ingest.encoders.columns import encode_columns, take_dates
from dglsamp.store.ingest.encoders.offsets import shifted
from dglsamp.store.ingest.like import LikeType
from dglsamp.store.ingest.readers.table import listed
from dglsamp.store.ingest.schema import ColumnSchema, NodeSchema, Schema
from dglsamp.store.workspace import Workspace, each


def find_gaps(block: FeatureBlock, nodes: Nodes) -> bool:
    """Whether it holds NaN. All else must be finite. Rows that belong to no node do not count."""
    values = block.values.data if block.kind == "sparse" else block.values
    if values.dtype.kind != "f" and (block.kind == "category" or not nodes.float16):
        return False
    dtype = "float16" if nodes.float16 else "float32"
    limit = float(np.finfo(dtype).max)

    def is_sound(rows: np.ndarray) -> bool:
        return not rows.size or (-limit <= float(rows.min()) and float(rows.max()) <= limit)

    if all(each(lambda span: is_sound(values[span]), runs(values))):
        return False
    found = False
    for span in row_runs(len(nodes.ids), 8 * block.width):
        rows = block.dense(np.arange(span.start, span.stop)).astype(np.float64)
        for row, column in np.argwhere(abs(rows) > limit)[:1]:
            name, value = block.names[column] if block.names else int(column), rows[row, column]
            where = f"{block.where}, column {name!r}, node {nodes.ids[span.start + row]}"
            remedy = "Rescale the column" + (", or leave out --float16." if nodes.float16 else ".")
            raise DglsampError(f"{where}: the feature {value:g} is not a finite {dtype}. {remedy}")
        found = found or bool(np.isnan(rows).any())
    return found


def _number_columns(block: FeatureBlock, schema: NodeSchema) -> list[ColumnSchema]:
    """What the schema says of the block's columns, if they are a table's own columns of numbers."""
    for role, table in schema.tables.items():
        names = table.of_kind("number")
        if (table.where(role), len(names), "dense") == (block.where, block.width, block.kind):
            return [table.columns[name] for name in names] if block.names in (None, names) else []
    return []


def _filled(
    blocks: list[FeatureBlock], nodes: Nodes, own: NodeSchema, schema: Schema, work: Workspace
) -> Iterator[FeatureBlock]:
    for block in blocks:
        has_gaps, flag_count = not block.encoder and find_gaps(block, nodes), 0
        if block.is_settled or block.kind == "category":
            yield block
            continue
        if schema.fill_missing is None:
            block, flag_count = gaps.fit(block, has_gaps, nodes.by_id, _number_columns(block, own), work)
        else:
            block = replace(block, fill_missing=float(schema.fill_missing))
        yield from gaps.fill(block, has_gaps, flag_count, work)


def finish(
    nodes: Nodes,
    own: NodeSchema,
    schema: Schema,
    inferred: dict[str, list[str]],
    like: LikeType | None,
    work: Workspace,
) -> list[FeatureBlock]:
    """`inferred` names each table's columns that the user did not ask for."""
    if schema.time_scale:  # an offset would round the past by the future
        blocks = nodes.features
        take_dates(nodes, own, schema, inferred, like.date_names if like else None, work)
    else:
        blocks = [shifted(block, work) for block in nodes.features]
    if like:
        fill = None if schema.fill_missing is None else float(schema.fill_missing)
        recoder = Recoder(
            blocks,
            nodes.ids,
            "The input",
            nodes.columns.copy,
            own,
            schema.date_order,
            like.schema,
            schema.text_model,
            fill,
            work,
        )
        blocks = recoder.like(like.encoding, lambda block: find_gaps(block, nodes))
    else:
        blocks = [
            *_filled(blocks, nodes, own, schema, work),
            *encode_columns(nodes, own, schema, inferred, work),
        ]
    for block in blocks:
        if block.filled or block.flagged:
            find_gaps(block, nodes)  # the fill must be finite too
        if block.offsets:
            names = block.names or range(block.width)
            columns = listed([name for name, offset in zip(names, block.offsets) if offset], 6)
            work.note(
                f"{block.where}: {columns} is stored less an offset, so that float32 keeps its differences."
            )
    return blocks


def check_text_model(graph: SourceGraph, schema: Schema, is_like: bool) -> None:
    owners = [*graph.node_types.values(), *(one.rows for one in graph.edge_types.values() if one.rows)]
    if schema.text_model and not any(
        "model" in (block.encoder or {}) for one in owners for block in one.features
    ):
        remedy = (
            "The encoding of --like has none." if is_like else "Give a column the kind `text` in a schema."
        )
        raise DglsampError(f"No column is free text for --text-model to embed. {remedy}")

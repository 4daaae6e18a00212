"""The edges that a schema names, and the ids at their ends."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import CHUNK_EDGES, Edges, check_weights
from dglsamp.store.ingest import ids, names
from dglsamp.store.ingest.infer.columns import decimal_mark
from dglsamp.store.ingest.infer.edges import edge_columns, refuse_types
from dglsamp.store.ingest.like import Like
from dglsamp.store.ingest.numbered import matrix_edges
from dglsamp.store.ingest.readers import cells, typed
from dglsamp.store.ingest.readers.files import as_array, is_matrix_market
from dglsamp.store.ingest.readers.header import Judge
from dglsamp.store.ingest.readers.inputs import Inputs
from dglsamp.store.ingest.readers.table import Table
from dglsamp.store.ingest.schema import NONE, ColumnSchema, Schema, TableSchema


@dataclass(frozen=True)
class EdgeList:
    named: pa.Array  # the ids that the edges name
    edges: Edges  # as positions in `named`
    counts_from_one: bool = False  # it declares the nodes 1 to n, as Matrix Market does


def _open(schema: TableSchema, inputs: Inputs, judge: Judge | None) -> Any:
    """A table, or a SciPy matrix."""
    where = schema.where("edges")
    if isinstance(schema.file, tuple):
        columns = list(map(as_array, schema.file))
        if len({column.shape for column in columns}) != 1 or columns[0].ndim != 1:
            raise DglsampError("A tuple of edges must hold sources and destinations of the same length.")
        schema.src, schema.dst = schema.src or 0, 1 if schema.dst is None else schema.dst
        return typed.from_arrays(columns, where, inputs.work)
    if (matrix := inputs.matrix(schema.file)) is None:
        return inputs.table(schema, "edges", judge)
    if hasattr(matrix, "tocoo"):
        return matrix
    if matrix.ndim != 2 or (matrix.shape == (2, 2) and matrix[0, 1] != matrix[1, 0] and schema.src is None):
        raise DglsampError(
            f"{where} has shape {list(matrix.shape)}. Give edges the shape [edges, 2] or [2, edges]; for two "
            "edges, one per row, pass --src 0."
        )
    return typed.from_arrays(matrix if len(matrix) == 2 != matrix.shape[1] else matrix.T, where, inputs.work)


def _chunks(table: Table, schema: TableSchema) -> list[pa.Table]:
    """Tables of src, dst and perhaps weight."""
    columns = {"src": table[schema.src].column, "dst": table[schema.dst].column}
    if schema.weight != NONE:
        mark = decimal_mark(table, schema.weight, schema)
        schema.columns[schema.weight] = ColumnSchema("number", mark)
        columns["weight"] = table[schema.weight].numbers(mark)
    chunks, row = [], 0
    for batch in filter(len, pa.table(columns).to_batches(4 * CHUNK_EDGES)):
        chunk = dict(zip(columns, batch.columns))
        for end, name in (("src", schema.src), ("dst", schema.dst)):
            found = ids.from_cells(chunk[end], partial(table.cell, name, first_row=row))
            chunk[end] = found if found.type == chunk[end].type else table.work.keep_column(found)
        if "weight" in chunk:
            weights = np.asarray(cells.floats(chunk["weight"]))
            check_weights(weights, row, table.where)
            chunk["weight"] = table.work.keep_column(pa.array(weights).cast(pa.float32(), safe=False))
        chunks.append(pa.table(chunk))
        row += len(batch)
    return chunks


def _refuse_shared_numbers(schema: TableSchema, found: EdgeList) -> None:
    """Ends named for different kinds of thing must not share an id: user 1 is not item 1."""
    spaces = names.id_space(schema.src), names.id_space(schema.dst)
    if not all(spaces) or spaces[0] == spaces[1]:
        return
    sides = np.zeros(len(found.named), np.uint8)
    for src, dst, _ in found.edges:
        sides[src] |= 1
        sides[dst] |= 2
    if (shared := np.flatnonzero(sides == 3)).size:
        raise DglsampError(
            f"{found.edges.where}: {schema.src!r} and {schema.dst!r} look like two types of node, and "
            f"{len(shared):,} ids, such as {found.named[shared[0]]}, occur in both, so different nodes would be "
            "merged. Give each type ids of its own (u1, i1), or pass --same-ids if they are the same nodes."
        )


def read_edges(
    schema: Schema,
    inputs: Inputs,
    judge: Judge | None = None,
    like: Like | None = None,
    as_written: bool = False,
) -> EdgeList:
    chunks, declared = [], None
    where = ", ".join(one.where("edges") for one in schema.edges)
    for place, one in enumerate(schema.edges):
        table = _open(one, inputs, judge)
        if not isinstance(table, Table):
            if schema.edges[1:]:
                raise DglsampError(f"{where}: an adjacency matrix holds all the edges. Give it alone.")
            is_market = isinstance(one.file, Path) and is_matrix_market(inputs.file(one.file))
            named = pc.add(ids.row_numbers(table.shape[0], where), int(is_market))
            return EdgeList(named, matrix_edges(table, where, one.weight != NONE), is_market)
        for earlier in (*schema.edges[:place], *(like.schema.edges if like else ())):
            if table.has_header == (earlier.header is not False):
                one.borrow(earlier, table.find)
        edge_columns(table, one)
        if not schema.same_ids:
            refuse_types(table, one)
        if like and like.weighted and one.weight == NONE:
            raise DglsampError(
                f"--like has weighted edges, and {table.where} has none. Name them with --weight."
            )
        chunks += _chunks(table, one)
        one.columns |= {name: ColumnSchema("ignore") for name in table.names if name not in one.roles()}
        inputs.tables[id(one)], declared = table, table.declared_nodes
        table.release()
    if len({one.weight == NONE for one in schema.edges}) > 1:
        raise DglsampError(
            f"Only some of {where} have weights. Give all of them a weight, or pass --weight none."
        )
    found = EdgeList(
        *ids.number_edges(chunks, schema.edges[0].weight != NONE, where, inputs.work, as_written)
    )
    if declared:
        counts_from_one = ids.find(pa.array([0]), found.named)[0] < 0
        everyone = pc.add(ids.row_numbers(declared, where), int(counts_from_one))
        found = EdgeList(everyone, found.edges.renumbered(ids.find(found.named, everyone)), counts_from_one)
    if not schema.same_ids:
        _refuse_shared_numbers(schema.edges[0], found)
    return found

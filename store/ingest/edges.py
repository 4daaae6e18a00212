"""The edges that a schema names, and the ids at their ends."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import CHUNK_EDGES, Edges, check_weights
from dglsamp.store.ingest import arrays, ids, names
from dglsamp.store.ingest.infer.columns import decimal_mark
from dglsamp.store.ingest.infer.edges import edge_columns, refuse_types
from dglsamp.store.ingest.join import EdgeList
from dglsamp.store.ingest.like import Like
from dglsamp.store.ingest.readers import cells, files, typed
from dglsamp.store.ingest.readers.inputs import InputFiles, InputTable, Judge
from dglsamp.store.ingest.schema import NONE, ColumnSchema, Schema, TableSchema


def _is_header(schema: Schema, inputs: InputFiles, row: list[str]) -> bool | None:
    """The row is data if a table of nodes has both its ids, and a header if the node table has neither."""
    role = next((role for role in ("nodes", "labels") if role in schema.nodes), None)
    if role is None or inputs.matrix(schema.nodes[role].file) is not None:
        return None
    found = inputs.table(replace(schema.nodes[role], header=False), role).occurring(row[:2])
    return False if found == set(row[:2]) else True if not found and role == "nodes" else None


def _open(schema: TableSchema, inputs: InputFiles, judge: Judge | None) -> Any:
    """A table, or a SciPy matrix."""
    where = schema.where("edges")
    if isinstance(schema.file, tuple):
        columns = list(map(files.as_array, schema.file))
        if len({column.shape for column in columns}) != 1 or columns[0].ndim != 1:
            raise DglsampError("A tuple of edges must hold sources and destinations of the same length.")
        schema.src, schema.dst = schema.src or 0, 1 if schema.dst is None else schema.dst
        return typed.from_arrays(columns, where, inputs.work)
    if (matrix := inputs.matrix(schema.file)) is None or hasattr(matrix, "tocoo"):
        return inputs.table(schema, "edges", judge) if matrix is None else matrix
    if matrix.ndim != 2:
        raise DglsampError(f"{where} has shape {[*matrix.shape]}. Make it [edges, 2] or [2, edges].")
    if matrix.shape == (2, 2) and matrix[0, 1] != matrix[1, 0] and schema.src is None:
        raise DglsampError(f"{where}: its two edges could be rows or columns. For rows, pass --src 0.")
    return typed.from_arrays(matrix if len(matrix) == 2 != matrix.shape[1] else matrix.T, where, inputs.work)


def _chunks(table: InputTable, schema: TableSchema) -> list[pa.Table]:
    """Tables of src, dst and perhaps weight."""
    table.load(schema.roles())
    columns = {"src": table[schema.src].column, "dst": table[schema.dst].column}
    if schema.weight != NONE:
        mark = decimal_mark(table, schema.weight, schema, table[schema.weight])
        schema.columns[schema.weight] = ColumnSchema("number", mark)
        columns["weight"] = table[schema.weight].numbers(mark)
    chunks, row = [], 0
    for batch in filter(len, pa.table(columns).to_batches(4 * CHUNK_EDGES)):
        chunk = dict(zip(columns, batch.columns))
        for end, name in (("src", schema.src), ("dst", schema.dst)):
            found = ids.from_cells(chunk[end], partial(table.cell, name, first_row=row))
            chunk[end] = found if found.type == chunk[end].type else table.work.keep_column(found)
        if "weight" in chunk:
            check_weights(weights := np.asarray(cells.floats(chunk["weight"])), row, table.where)
            chunk["weight"] = table.work.keep_column(pa.array(weights.astype(np.float32)))
        chunks.append(pa.table(chunk))
        row += len(batch)
    return chunks


def _refuse_shared_ids(schema: TableSchema, named: pa.Array, edges: Edges) -> None:
    """Ends named for different kinds of thing must not share an id: user 1 is not item 1."""
    spaces = {names.id_space(schema.src), names.id_space(schema.dst)}
    sides = np.zeros((2, len(named)), bool)
    for src, dst, _ in edges if len(spaces - {None}) == 2 else ():
        sides[0, src] = sides[1, dst] = True
    for shared in np.flatnonzero(sides.all(0))[:1]:
        raise DglsampError(
            f"{edges.where}: {schema.src!r} and {schema.dst!r} look like two types of node, and both have the id "
            f"{named[shared]}. Give each type ids of its own (u1, i1), or pass --same-ids if they are the same nodes."
        )


def read_edges(schema: Schema, inputs: InputFiles, like: Like | None = None, exact: bool = False) -> EdgeList:
    """With `exact`, text ids stay text even where all are numbers."""
    chunks, where = [], ", ".join(one.where("edges") for one in schema.edges)
    for place, one in enumerate(schema.edges):
        if not isinstance(table := _open(one, inputs, partial(_is_header, schema, inputs)), InputTable):
            if schema.edges[1:]:
                raise DglsampError(f"{where}: an adjacency matrix holds all the edges. Give it alone.")
            is_market = isinstance(one.file, Path) and not files.npz_keys(inputs.file(one.file))
            named = pc.add(ids.row_numbers(table.shape[0], where), int(is_market))
            return EdgeList(named, arrays.matrix_edges(table, where, one.weight != NONE), is_market)
        for earlier in (*schema.edges[:place], *(like.schema.edges if like else ())):
            if table.has_header == (earlier.header is not False):
                one.borrow(earlier, table.find)
        edge_columns(table, one)
        if not schema.same_ids:
            refuse_types(table, one)
        if (weighted := one.weight != NONE) != (schema.edges[0].weight != NONE):
            raise DglsampError(f"Only some of {where} have weights. Add them, or pass --weight none.")
        if like and like.weighted and not weighted:
            raise table.fault("--like has weighted edges, and these have none. Name them with --weight.")
        chunks += _chunks(table, one)
        one.columns |= {name: ColumnSchema("ignore") for name in table.names if name not in one.roles()}
        inputs.tables[id(one)] = table
        table.release()
    named, edges = ids.number_edges(chunks, weighted, where, inputs.work, exact)
    if not schema.same_ids:
        _refuse_shared_ids(schema.edges[0], named, edges)
    if not table.declared_nodes:
        return EdgeList(named, edges)
    counts_from_one = ids.find(pa.array([0]), named)[0] < 0
    everyone = pc.add(ids.row_numbers(table.declared_nodes, where), int(counts_from_one))
    return EdgeList(everyone, edges.renumbered(ids.find(named, everyone)), counts_from_one)

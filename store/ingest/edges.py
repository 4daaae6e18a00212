"""The edges that a schema names, and the ids at their ends."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import CHUNK_EDGES, EDGE, Edges, check_weights
from dglsamp.store.ingest import arrays, edge_marks, edge_rows, ids, names, options
from dglsamp.store.ingest.infer.columns import decimal_mark
from dglsamp.store.ingest.infer.edges import edge_columns, ends_by_types, refuse_types
from dglsamp.store.ingest.join import EdgeList
from dglsamp.store.ingest.like import LikeType
from dglsamp.store.ingest.readers import cells, files, typed
from dglsamp.store.ingest.readers.inputs import InputFiles, InputTable, Judge
from dglsamp.store.ingest.schema import NONE, ColumnSchema, NodeSchema, Schema, TableSchema
from dglsamp.store.ingest.times import Clock
from dglsamp.store.workspace import Workspace


def _is_header(schema: NodeSchema, inputs: InputFiles, row: list[str]) -> bool | None:
    """The row is data if a table of nodes has both its ids, and a header if the node table has neither."""
    role = next((role for role in ("nodes", "labels") if role in schema.tables), None)
    if role is None or inputs.matrix(schema.tables[role].file) is not None:
        return None
    found = inputs.table(replace(schema.tables[role], header=False), role).occurring(row[:2])
    return False if found == set(row[:2]) else True if not found and role == "nodes" else None


def open_edges(schema: TableSchema, inputs: InputFiles, judge: Judge | None) -> Any:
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


def end_chunks(table: InputTable, schema: TableSchema) -> list[pa.Table]:
    """Tables of src, dst and perhaps weight."""
    table.load(schema.roles())
    columns = {"src": table[schema.src].column, "dst": table[schema.dst].column}
    if schema.weight != NONE:
        mark = decimal_mark(table, schema.weight, schema, table[schema.weight])
        schema.columns |= {schema.weight: ColumnSchema("number", mark)} if mark == "," else {}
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


def _joined(times: list[pa.ChunkedArray], work: Workspace) -> np.ndarray:
    parts = [np.asarray(part) for part in times]
    return np.concatenate(parts, out=work.empty((sum(map(len, parts)),), np.int64))


def _refuse_shared_ids(schema: TableSchema, named: pa.Array, edges: Edges) -> None:
    """Ends named for different kinds of thing must not share an id: user 1 is not item 1."""
    spaces = {names.id_space(schema.src), names.id_space(schema.dst)}
    sides = np.zeros((2, len(named)), bool)
    for src, dst, _ in edges if len(spaces - {None}) == 2 else ():
        sides[0, src] = sides[1, dst] = True
    for shared in np.flatnonzero(sides.all(0))[:1]:
        raise DglsampError(
            f"{edges.where}: {schema.src!r} and {schema.dst!r} look like two types of node, and both have the id "
            f"{named[shared]}. Name the types with --src-type and --dst-type, or pass --same-ids if they are "
            "the same nodes."
        )


def _matrix_edges(matrix: Any, one: TableSchema, inputs: InputFiles, is_bipartite: bool) -> EdgeList:
    where = one.where("edges")
    is_market = isinstance(one.file, Path) and not files.npz_keys(inputs.file(one.file))
    sources, targets = (pc.add(ids.row_numbers(size, where), int(is_market)) for size in matrix.shape)
    edges = arrays.matrix_edges(matrix, where, one.weight != NONE, is_bipartite)
    return EdgeList(sources, edges, is_market, targets if is_bipartite else None)


def _settle_columns(
    table: InputTable, name: str, place: int, schema: Schema, told: TableSchema, like: LikeType | None
) -> None:
    """Fill in the roles of the edge type's table number `place`."""
    tables, (source, target) = schema.edge_types[name].tables, schema.ends(name)
    one = tables[place]
    options.give_time(table, one, told)
    edge_marks.give(table, one, told)
    for earlier in (*tables[:place], *(like.schema.tables.values() if like else ())):
        if table.has_header == (earlier.header is not False):
            one.borrow(earlier, table.find)
    edge_marks.settle(table, one, tables)
    if source != target:
        own_ids = (schema.node_types[end].tables.get("nodes", TableSchema()).id for end in (source, target))
        ends_by_types(table, one, list(zip((source, target), own_ids)))
    edge_columns(table, one)
    options.take_time_order(one)
    if not schema.same_ids and not schema.is_relational:
        refuse_types(table, one)
    for role, what in (("weight", "weights"), ("time", "times")):
        if (role in one.uses()) != (role in tables[0].uses()):
            raise DglsampError(
                f"Only some of {tables[0].where('edges')}, {table.where} have {what}. Add them, or pass --{role} none."
            )
    if like and like.weighted and one.weight == NONE:
        raise table.fault("--like has weighted edges, and these have none. Name them with --weight.")


def read_edges(
    schema: Schema,
    inputs: InputFiles,
    name: str = EDGE,
    like: LikeType | None = None,
    clock: Clock | None = None,
) -> EdgeList:
    """The edge type `name`."""
    if not (own := schema.edge_types[name].tables):
        raise DglsampError(f"The edge type {name!r} has no file. Give it one, or give a node table `keys`.")
    source, target = schema.ends(name)
    chunks, where, tables, times = [], ", ".join(one.where("edges") for one in own), [], []
    others: list[str] = []
    marks: list[edge_marks.Marks] = []
    judge = partial(_is_header, schema.node_types[source], inputs) if source == target else None
    for place, one in enumerate(own):
        if not isinstance(table := open_edges(one, inputs, judge), InputTable):
            if own[1:]:
                raise DglsampError(f"{where}: an adjacency matrix holds all the edges. Give it alone.")
            return _matrix_edges(table, one, inputs, source != target)
        _settle_columns(table, name, place, schema, inputs.told, like)
        chunks += end_chunks(table, one)
        marks.append(edge_marks.Marks.read(table, one))
        if clock and "time" in one.uses():
            column, links = pa.array(clock.read(table, one)), marks[-1].is_link
            times.append(inputs.work.keep_column(column if links is None else column.filter(links)))
        found = edge_rows.candidates(table, one, schema, like)
        others = others if place else found
        tables.append(table)
        inputs.tables[id(one)] = table
        if not others:
            table.release()
    splits, is_link = edge_marks.joined(marks)
    in_order = bool(times or others) or splits is not None or is_link is not None
    named, edges = ids.number_edges(
        chunks, own[0].weight != NONE, where, inputs.work, source != target, in_order
    )
    targets, counts_from_one = None, False
    if source != target:
        named, targets, edges = ids.by_end(named, edges)
    elif table.declared_nodes:
        counts_from_one = bool(ids.find(pa.array([0]), named)[0] < 0)
        everyone = pc.add(ids.row_numbers(table.declared_nodes, where), int(counts_from_one))
        named, edges = everyone, edges.renumbered(ids.find(named, everyone))
    if not schema.same_ids and len(schema.node_types) == 1 and not schema.edge_types[name].src_type:
        _refuse_shared_ids(own[0], named, edges)
    if is_link is not None:  # only now, so that the nodes of the other rows stay
        edges = edges.filtered(is_link)
        inputs.work.tally("non_links_dropped", name, len(is_link) - int(np.count_nonzero(is_link)))
    edge_times = _joined(times, inputs.work) if times else None
    return EdgeList(
        named,
        edges,
        counts_from_one,
        targets,
        edge_times,
        edge_rows.stacked(tables, others, is_link) if others else None,
        splits,
    )

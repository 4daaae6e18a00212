"""A table with one row a node."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store import ids
from dglsamp.store.arrays import spans
from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Features, Nodes
from dglsamp.store.sources import cells, columns
from dglsamp.store.sources.files import reading
from dglsamp.store.sources.options import TableOptions
from dglsamp.store.sources.roles import Roles
from dglsamp.store.sources.table import Table, listed
from dglsamp.store.workspace import Spool, Workspace


@dataclass
class NodeFile:
    """What one file says about the nodes."""

    nodes: Nodes
    where: str
    has_ids: bool  # if not, `nodes.ids` counts the rows
    lists_all: bool  # whether a node that it does not list is missing, or merely has nothing to say


def id_column(table: Table, data: pa.Table, name: str) -> pa.Array:
    return ids.finish(ids.from_cells(data[name], partial(table.cell, name)))


def stream(
    table: Table, kept: list[str], numeric: list[str], vectors: list[str], work: Workspace
) -> tuple[pa.Table, list[Features], int]:
    """One pass: the `kept` columns as they are, the others as mapped float32, and the number of rows."""
    spools = {name: Spool(table.vector_length(name), work) for name in vectors}
    dense, batches, count = Spool(len(numeric), work), [], 0
    for batch in table.batches(list(dict.fromkeys([*kept, *numeric, *vectors])) or table.names[:1]):
        if numeric:
            dense.append(table.numbers(batch, numeric, count))
        for name, spool in spools.items():
            spool.append(table.vectors(batch, name, count))
        batches.append(work.keep(batch.select(kept)))
        count += len(batch)
    blocks = [Features(dense.matrix(), table.where, numeric if table.has_header else None)] if numeric else []
    for name, spool in spools.items():
        blocks.append(Features(spool.matrix(), table.where, [f"{name}[{k}]" for k in range(spool.width)]))
    no_rows = pa.table({name: pa.array([], pa.string()) for name in kept})
    with reading(table.where):
        return pa.concat_tables(batches or [no_rows], promote_options="permissive"), blocks, count


def _differs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    unequal = (first != second) & ((first == first) | (second == second))
    return unequal.reshape(len(first), -1).any(1)


def merge_repeats(nodes: Nodes, where: Any, work: Workspace) -> Nodes:
    """One row for each id. Rows of the same id must be the same."""
    first = ids.find(nodes.ids, nodes.ids)
    is_first = first == np.arange(len(first))
    repeats = np.flatnonzero(~is_first)
    if not len(repeats):
        return nodes
    arrays = [*nodes.splits.values(), nodes.assignment, nodes.labels.values if nodes.labels else None]
    for span in spans(len(repeats), 1024):
        rows, originals = repeats[span], first[repeats[span]]
        pairs = [(block.take(rows), block.take(originals)) for block in nodes.features]
        pairs += [(array[rows], array[originals]) for array in arrays if array is not None]
        for column in nodes.columns.values():
            again, before = (np.array([*map(repr, column.take(at).to_pylist())]) for at in (rows, originals))
            pairs.append((again, before))
        for row in (row for pair in pairs for row in rows[_differs(*pair)]):
            raise DglsampError(
                f"{where}: the id {nodes.ids[row].as_py()!r} is in data rows {first[row] + 1:,} and "
                f"{row + 1:,} with different values. Keep one row; if they are different nodes, give each an "
                "id of its own."
            )
    work.summary["node_rows_merged"] = work.summary.get("node_rows_merged", 0) + len(repeats)
    return nodes.reordered(np.flatnonzero(is_first))


def _late_feature(table: Table, data: pa.Table, name: str, roles: Roles, nodes: Nodes) -> Features | None:
    """A feature from a column that the first rows did not show to be numbers."""
    if table.kind(name) in ("list", "other") or cells.is_list(data[name]):
        if roles.features_are_chosen:
            raise DglsampError(f"{table.where}: {name!r} holds neither numbers nor categories. Leave it out.")
        return None
    if table.kind(name) == "empty":
        given = cells.text(data[name]).drop_null()[:100].to_pylist()
        if cells.kind_of(given) in ("whole", "fraction"):
            return Features(table.numbers(data, [name], 0), table.where, [name])
    return columns.one_hot(table, data, name, roles.features_are_chosen, nodes.labels)


def read_rows(table: Table, roles: Roles, options: TableOptions, work: Workspace) -> NodeFile:
    numeric = [name for name in roles.features if table.kind(name) in ("whole", "fraction")]
    listy = (name for name in roles.features if table.kind(name) == "list")
    vectors = [name for name in listy if cells.kind_of(table.first_list(name)) in ("whole", "fraction")]
    streamed = {*numeric, *vectors}
    late = [name for name in roles.features if name not in streamed]
    data, blocks, count = stream(table, [*roles.taken(), *late, *roles.others], numeric, vectors, work)

    nodes = Nodes(ids.row_numbers(count) if roles.id is None else id_column(table, data, roles.id), blocks)
    if roles.labels:
        nodes.labels = columns.read_labels(table, data, roles.labels, options.label_separator)
        if marks := columns.no_label_marks(data[roles.labels[0]]):
            work.note(f"{Path(table.where).name}: {listed(marks)} in the label column means no label.")
    nodes.splits = columns.read_splits(table, data, roles)
    if roles.assignment:
        nodes.assignment = columns.read_assignment(table, data, roles.assignment)
    encoded = []
    for name in late:
        if block := _late_feature(table, data, name, roles, nodes):
            nodes.features.append(block)
            encoded.append(name)
    unused = [name for name in [*late, *roles.others] if name not in encoded]
    nodes.columns = {name: data[name] for name in unused if not cells.is_blank(data[name])}

    uses = {
        "id": [roles.id] if roles.id else [],
        "label": roles.labels,
        "split": [roles.split] if roles.split else list(roles.masks.values()),
        "features": [*numeric, *vectors],
        "one-hot features": encoded,
        "left out": list(nodes.columns),
    }
    described = "; ".join(f"{use} {listed(given, 6)}" for use, given in uses.items() if given)
    work.note(f"{Path(table.where).name}: {described}.")
    work.summary.setdefault("node_rows_read", count)
    for key, given in (("encoded_columns", encoded), ("left_out_columns", list(nodes.columns))):
        work.summary[key] = work.summary.get(key, []) + given
    file = NodeFile(nodes, table.where, roles.id is not None, lists_all=True)
    return replace(file, nodes=merge_repeats(nodes, table.where, work)) if file.has_ids else file

"""Joins the edges and the node files by id."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store import ids
from dglsamp.store.errors import DglsampError
from dglsamp.store.format import index_dtype
from dglsamp.store.graph import Edges, Graph, Nodes
from dglsamp.store.sources.node_rows import NodeFile
from dglsamp.store.sources.table import listed
from dglsamp.store.workspace import Workspace


def are_row_numbers(given: pa.Array, count: int) -> bool:
    return pa.types.is_integer(given.type) and bool((ids.find(given, ids.row_numbers(count)) >= 0).all())


def _give_ids(files: list[NodeFile], has_node_table: bool, work: Workspace) -> list[NodeFile]:
    """A file without ids follows the node table's rows. With no such table, row i is the node i."""
    leader = files[0] if has_node_table else None
    for file in files:
        count = len(file.nodes.ids)
        same_height = (other for other in files if other.has_ids and len(other.nodes.ids) == count)
        if leader is None and not file.has_ids:
            leader = next(
                (other for other in same_height if not are_row_numbers(other.nodes.ids, count)), file
            )
    settled = []
    for file in files:
        if leader and leader is not file and not file.has_ids:
            if len(file.nodes.ids) != len(leader.nodes.ids):
                raise DglsampError(
                    f"{file.where} has {len(file.nodes.ids):,} rows and no ids, and {leader.where} has "
                    f"{len(leader.nodes.ids):,} nodes. Give it one row a node, or a column of ids."
                )
            if leader.has_ids:
                work.note(f"{Path(file.where).name}: rows taken in the order of {Path(leader.where).name}.")
            file = replace(file, nodes=replace(file.nodes, ids=leader.nodes.ids))
        settled.append(file)
    return settled


def _missing(where: str, absent: pa.Array, roster: NodeFile) -> DglsampError:
    count = len(roster.nodes.ids)
    rows = "" if roster.has_ids else f" (it has no ids, so its rows are the nodes 0 to {count - 1})"
    return DglsampError(
        f"{where} names {len(absent):,} node(s) that are not in {roster.where}{rows}, such as "
        f"{listed(absent.sort()[:5].to_pylist())}. Pass --missing-nodes drop to leave them out, or "
        "--missing-nodes add to give them zero features and no label; or name the right --id, or --id none."
    )


def _all_ids(
    named: pa.Array,
    edges: Edges,
    files: list[NodeFile],
    roster: NodeFile | None,
    policy: str,
    work: Workspace,
) -> pa.Array:
    mentions = [(edges.where, named), *((file.where, file.nodes.ids) for file in files if file is not roster)]
    if roster is None:
        return pc.unique(pa.concat_arrays(ids.alike(*(given for _, given in mentions))))
    unknown = []
    for where, given in mentions:
        unknown.append(
            given[:0] if given is roster.nodes.ids else given.filter(ids.find(given, roster.nodes.ids) < 0)
        )
        if len(unknown[-1]) and policy == "error":
            raise _missing(where, unknown[-1], roster)
    extra = pc.unique(pa.concat_arrays(ids.alike(*unknown)))
    if len(extra):
        work.summary["nodes_added" if policy == "add" else "nodes_dropped"] = len(extra)
    if policy == "add" and len(extra):
        return pa.concat_arrays(ids.alike(roster.nodes.ids, extra))
    return roster.nodes.ids


def join(
    named: pa.Array,
    edges: Edges,
    files: list[NodeFile],
    has_node_table: bool,
    missing_nodes: str,
    work: Workspace,
) -> Graph:
    """`edges` holds positions in `named`. A node table is the first of `files`; later files overrule it."""
    files = _give_ids(files, has_node_table, work)
    complete = (file for file in files if file.lists_all and (file.nodes.features or not file.has_ids))
    roster = files[0] if has_node_table else next(complete, None)
    everyone = _all_ids(named, edges, files, roster, missing_nodes, work)
    nodes = Nodes(everyone)
    for file in files:
        known = file.nodes
        if known.ids is not everyone:
            rows = ids.find(everyone, known.ids)
            if known.features and file.lists_all and missing_nodes != "add" and (rows < 0).any():
                absent = everyone.filter(rows < 0)
                raise DglsampError(
                    f"{file.where} has no features for {len(absent):,} node(s), such as "
                    f"{listed(absent[:5].to_pylist())}. Add them, or pass --missing-nodes add for zeros."
                )
            known = known.reordered(rows, everyone)
        nodes.features += known.features
        nodes.labels = known.labels or nodes.labels
        nodes.splits = known.splits or nodes.splits
        nodes.assignment = nodes.assignment if known.assignment is None else known.assignment
        nodes.columns |= known.columns
    return Graph(nodes, edges.renumbered(ids.find(named, everyone).astype(index_dtype(len(everyone)))))


def refuse_strays(graph: Graph, named: pa.Array, files: list[NodeFile]) -> None:
    """An odd id is believed when the edges and a node file agree on it."""
    mentions = [(graph.edges.where, named), *((file.where, file.nodes.ids) for file in files if file.has_ids)]
    odd = ids.strays(graph.nodes.ids)
    if not len(odd):
        return
    found = np.array([ids.find(odd, given) >= 0 for _, given in mentions])
    for place in np.flatnonzero(~(found[0] & found[1:].any(0))):
        raise DglsampError(
            f"{mentions[found[:, place].argmax()][0]}: {odd[place].as_py()!r} is unlike the other ids. "
            "Correct or remove its row, or pass --text-ids if it is a node."
        )


def name_by_row(named: pa.Array, table: NodeFile, work: Workspace) -> pa.Array:
    """Edges of small integers beside a node table of nothing but names refer to its rows."""
    given = table.nodes.ids
    if pa.types.is_integer(given.type) or not len(named) or not are_row_numbers(named, len(given)):
        return named
    if pc.any(pc.match_substring_regex(given, r"^[\d\s.,+-]+$")).as_py() or np.asarray(named).min() > 0:
        return named  # they may be ids after all, or count from 1
    work.note(f"The edges hold row numbers of {Path(table.where).name}, counted from 0.")
    return given.take(named)

"""Joins the edges and the node files by id."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import index_dtype
from dglsamp.store.graph import Edges, Graph, Nodes
from dglsamp.store.ingest import ids
from dglsamp.store.ingest.edges import EdgeList
from dglsamp.store.ingest.readers.table import listed
from dglsamp.store.ingest.schema import Schema
from dglsamp.store.workspace import Workspace

_SOURCE = "the source"


@dataclass
class NodeFile:
    """What one file says about the nodes."""

    nodes: Nodes
    where: str
    has_ids: bool = True  # if not, `nodes.ids` counts the rows
    lists_all: bool = True  # whether a node that it does not list is missing, or merely has nothing to say
    merged: int = 0  # rows that repeated another
    has_gaps: bool = False  # as in `Table`
    may_have_header: bool = False


def _refuse_shifted_rows(file: NodeFile, named: pa.Array) -> None:
    """A header taken for a row, or a blank row that stood for a node, would move every value to another node."""
    last = len(file.nodes.ids) - 1
    if ids.are_row_numbers(named, last):
        doubt = "its first line counts from 0" if file.may_have_header else "it has blank rows"
        remedy = "Pass --header or --no-header" if file.may_have_header else "Remove them, or fill them in"
        raise DglsampError(
            f"{file.where} has no ids, so its rows are the nodes from 0 up. But {doubt}, and no edge names the "
            f"node {last:,} that its last row would be. {remedy}."
        )


def _give_ids(
    files: list[NodeFile], has_node_table: bool, edges: EdgeList, work: Workspace
) -> list[NodeFile]:
    """A file without ids follows the node table's rows. With no such table, row i is the node i."""
    bare = [file for file in files if not file.has_ids]
    if not bare:
        return files
    count = len(bare[0].nodes.ids)
    keyed = (
        one for one in files if len(one.nodes.ids) == count and not ids.are_row_numbers(one.nodes.ids, count)
    )
    leader = files[0] if has_node_table else bare[0] if edges.counts_from_one else next(keyed, bare[0])
    everyone, where, order = leader.nodes.ids, leader.where, f"those of {leader.where}"
    if not leader.has_ids and edges.counts_from_one:
        everyone, where, order = edges.named, edges.edges.where, "the nodes from 1 up"
    elif not leader.has_ids:
        order = "the nodes from 0 up"
        if all(file.may_have_header or file.has_gaps for file in bare):
            _refuse_shifted_rows(leader, edges.named)
    for file in bare:
        if len(file.nodes.ids) != len(everyone):
            raise DglsampError(
                f"{file.where} has {len(file.nodes.ids):,} rows and no ids, and {where} has {len(everyone):,} "
                "nodes. Give it one row per node, with NA for an empty one, or a column of ids."
            )
        work.note(f"{file.where}: no column holds ids, so its rows are {order}.")
    return [
        file if file.has_ids else replace(file, nodes=replace(file.nodes, ids=everyone)) for file in files
    ]


def _missing(where: str, absent: pa.Array, roster: NodeFile) -> DglsampError:
    remedy = (
        "Pass --missing-nodes drop to leave them out, or --missing-nodes add to give them zero features and no "
        "label; or name the right --id."
        if roster.has_ids
        else f"It has no ids, so its rows are the nodes 0 to {len(roster.nodes.ids) - 1}. Give it a column of ids."
    )
    return DglsampError(
        f"{where} names {len(absent):,} node(s) that are not in {roster.where}, such as "
        f"{listed(absent.sort()[:5].to_pylist())}. {remedy}"
    )


def _all_ids(
    mentions: list[tuple[str, pa.Array]], roster: NodeFile | None, policy: str, work: Workspace
) -> pa.Array:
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
    complete = (file for file in files if file.lists_all and (file.nodes.features or not file.has_ids))
    roster = files[0] if has_node_table else next(complete, None)
    mentions = [(edges.where, named), *((file.where, file.nodes.ids) for file in files if file is not roster)]
    everyone = _all_ids(mentions, roster, missing_nodes, work)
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
        for before, now in (
            zip(nodes.splits.values(), known.splits.values()) if files[0].where != _SOURCE else ()
        ):
            if ((before != now) & (before > 0) & (now > 0)).any():
                raise DglsampError(f"{file.where} and an earlier table give different splits. Keep one.")
            known = replace(known, splits=dict.fromkeys(known.splits, np.maximum(before, now)))
        nodes.splits = known.splits or nodes.splits
        nodes.assignment = nodes.assignment if known.assignment is None else known.assignment
        for name, column in known.columns.items():
            nodes.columns[f"{name}_" if name in nodes.columns else name] = column
    return Graph(nodes, edges.renumbered(ids.find(named, everyone).astype(index_dtype(len(everyone)))))


def _refuse_strays(graph: Graph, named: pa.Array, files: list[NodeFile]) -> None:
    """An odd id is believed when the edges and a node file agree on it."""
    mentions = [(graph.edges.where, named), *((file.where, file.nodes.ids) for file in files if file.has_ids)]
    odd = ids.strays(graph.nodes.ids)
    if not len(odd):
        return
    found = np.array([ids.find(odd, given) >= 0 for _, given in mentions])
    for place in np.flatnonzero(~(found[0] & found[1:].any(0))):
        raise DglsampError(
            f"{mentions[found[:, place].argmax()][0]}: {odd[place].as_py()!r} is unlike the other ids. "
            "Correct or remove its row, check the --separator, or pass --text-ids if it is a node."
        )


def _name_by_row(named: pa.Array, table: NodeFile, work: Workspace) -> pa.Array:
    """Edges of small integers beside a node table of nothing but names refer to its rows."""
    given = table.nodes.ids
    if pa.types.is_integer(given.type) or not len(named) or not ids.are_row_numbers(named, len(given)):
        return named
    if pc.any(pc.match_substring_regex(given, r"^[\d\s.,+-]+$")).as_py() or np.asarray(named).min() > 0:
        return named  # they may be ids after all, or count from 1
    work.note(f"The edges hold row numbers of {table.where}, counted from 0.")
    return given.take(named)


def _by_id(file: NodeFile, base: Graph) -> NodeFile:
    """A store's rows are in no order that the user knows, so beside a source row i is the node i."""
    count = len(base.nodes.ids)
    if not file.has_ids and (len(file.nodes.ids) != count or not ids.are_row_numbers(base.nodes.ids, count)):
        raise DglsampError(
            f"{file.where} has no ids, so its {len(file.nodes.ids):,} rows are the nodes from 0 up, and "
            f"those are not the source's {count:,} ids. Give it a column of ids."
        )
    return replace(file, has_ids=True)


def join_files(
    edges: EdgeList, base: Graph | None, given: dict[str, NodeFile], schema: Schema, work: Workspace
) -> Graph:
    """`base` is a graph from a known layout, which then stands for the edges and the node table."""
    files = [
        replace(file, lists_all=False) if role == "assignment" and file.has_ids else file
        for role, file in given.items()
    ]
    if "labels" in given and "label" in schema.without:
        given["labels"].nodes.labels = None
    elif "labels" in given and not any(file.nodes.labels for file in files):
        raise DglsampError(f"{given['labels'].where} holds no labels. Name their column with --label.")
    if base:
        kept = replace(base.nodes, features=[]) if "features" in given else base.nodes
        files = [NodeFile(kept, _SOURCE), *(_by_id(file, base) for file in files)]
        graph = join(edges.named, edges.edges, files, True, schema.missing_nodes, work)
        return replace(base, nodes=graph.nodes, edges=graph.edges)
    named = _name_by_row(edges.named, given["nodes"], work) if "nodes" in given else edges.named
    if not schema.text_ids and (twice := ids.respellings(named, *(file.nodes.ids for file in files))):
        raise DglsampError(
            f"The ids {listed(twice, 5)} are each written in two Unicode forms that look alike (NFC and "
            "NFD). Normalise the files to one form, or pass --text-ids if they are different nodes."
        )
    files = _give_ids(files, "nodes" in given, edges, work)
    graph = join(named, edges.edges, files, "nodes" in given, schema.missing_nodes, work)
    if not schema.text_ids:
        _refuse_strays(graph, named, files)
    return graph

"""Joins the edges and the node files by id."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import index_dtype
from dglsamp.store.graph import Edges, Nodes, SourceGraph
from dglsamp.store.ingest import ids
from dglsamp.store.ingest.readers.table import listed
from dglsamp.store.ingest.schema import Schema
from dglsamp.store.workspace import Workspace

Mentions = list[tuple[str, pa.Array]]  # each file, and the ids that it names


class EdgeList(NamedTuple):
    named: pa.Array  # the ids that the edges name
    edges: Edges  # as positions in `named`
    counts_from_one: bool = False  # it declares the nodes 1 to n, as Matrix Market does


@dataclass
class NodeFile:
    """What one file says about the nodes."""

    nodes: Nodes
    where: str
    has_ids: bool = True  # if not, `nodes.ids` counts the rows
    lists_all: bool = True  # whether a node that it does not list is missing, or merely has nothing to say
    merged: int = 0  # rows that repeated another
    doubt: str | None = None  # as in `InputTable`


def _row_order(files: dict[str, NodeFile], bare: list[NodeFile], edges: EdgeList) -> tuple[pa.Array, str]:
    """The nodes that the rows of the `bare` files, which have no ids, stand for; and those in words."""
    first, count = bare[0], len(bare[0].nodes.ids)
    if "source" in files:  # a store's rows are in no order that the user knows
        if not ids.are_row_numbers(edges.named, len(edges.named)):
            raise DglsampError(
                f"{first.where} has no ids, and the source's do not count from 0. Give it a column of ids."
            )
        return ids.row_numbers(len(edges.named)), "the nodes from 0 up"
    alike = [file for file in files.values() if len(file.nodes.ids) == count and not edges.counts_from_one]
    keyed = (file for file in alike if not ids.are_row_numbers(file.nodes.ids, count))
    leader = files.get("nodes") or next(keyed, first)
    if leader.has_ids:
        return leader.nodes.ids, f"those of {leader.where}"
    if edges.counts_from_one:
        return edges.named, "the nodes from 1 up"
    # A header taken for a row, or a blank row that stood for a node, would move every value to another node.
    if all(file.doubt for file in bare) and ids.are_row_numbers(edges.named, count - 1):
        raise DglsampError(f"{first.where} has no ids, and no edge names its last row. {first.doubt}")
    return first.nodes.ids, "the nodes from 0 up"


def _give_ids(files: dict[str, NodeFile], edges: EdgeList, work: Workspace) -> None:
    """A file without ids follows the node table's rows. With no such table, row i is the node i."""
    if bare := [file for file in files.values() if not file.has_ids]:
        everyone, order = _row_order(files, bare, edges)
    for file in bare:
        if len(file.nodes.ids) != len(everyone):
            raise DglsampError(
                f"{file.where} has {len(file.nodes.ids):,} rows and no ids, and {order} are {len(everyone):,}. "
                "Give it one row per node, with NA for an empty one, or a column of ids."
            )
        work.note(f"{file.where}: no column holds ids, so its rows are {order}.")
        file.nodes = replace(file.nodes, ids=everyone)


def _all_ids(mentions: Mentions, roster: NodeFile, policy: str, work: Workspace) -> pa.Array:
    """The roster's ids; and by `policy`, those that only others mention."""
    known, unknown = roster.nodes.ids, []
    for where, given in mentions:
        unknown.append(absent := given[:0] if given is known else given.filter(ids.find(given, known) < 0))
        if len(absent) and policy == "error":
            order = "" if roster.has_ids else f"Without ids, its rows are the nodes 0 to {len(known) - 1}. "
            raise DglsampError(
                f"{where} names {len(absent):,} node(s) that are not in {roster.where}, such as "
                f"{listed(absent.sort()[:5].to_pylist())}. {order}Name the right --id, or pass --missing-nodes "
                "drop to leave them out, or --missing-nodes add to give them zero features and no label."
            )
    if len(extra := pc.unique(pa.concat_arrays(ids.alike(*unknown)))):
        work.summary["nodes_added" if policy == "add" else "nodes_dropped"] = len(extra)
    return pa.concat_arrays(ids.alike(known, extra)) if policy == "add" and len(extra) else known


def join(edges: EdgeList, files: dict[str, NodeFile], missing_nodes: str, work: Workspace) -> SourceGraph:
    """`files` holds a file for each role, and later ones overrule the source."""
    mentions = [(edges.edges.where, edges.named), *((file.where, file.nodes.ids) for file in files.values())]
    complete = (one for one in files.values() if one.lists_all and (one.nodes.features or not one.has_ids))
    if roster := files.get("source") or files.get("nodes") or next(complete, None):
        nodes = Nodes(_all_ids(mentions, roster, missing_nodes, work))
    else:
        nodes = Nodes(pc.unique(pa.concat_arrays(ids.alike(*(named for _, named in mentions)))))
    splits = []
    for role, file in files.items():
        known = file.nodes
        if known.ids is not nodes.ids:
            rows = ids.find(nodes.ids, known.ids)
            if known.features and file.lists_all and missing_nodes != "add" and (rows < 0).any():
                absent = listed(nodes.ids.filter(rows < 0).to_pylist(), 5)
                raise DglsampError(
                    f"{file.where} has no features for {absent}. Add them, or pass --missing-nodes add for zeros."
                )
            known = known.reordered(rows, nodes.ids)
        splits += list(known.splits.values()) if role != "source" else []
        if any((codes != splits[0]).any() for codes in splits[1:]):
            raise DglsampError(f"{file.where} and another table give different splits. Name the --split.")
        nodes.features += known.features
        nodes.labels, nodes.splits = known.labels or nodes.labels, known.splits or nodes.splits
        nodes.assignment = nodes.assignment if known.assignment is None else known.assignment
        nodes.columns |= {f"{n}_" if n in nodes.columns else n: column for n, column in known.columns.items()}
    places = ids.find(edges.named, nodes.ids).astype(index_dtype(len(nodes.ids)))
    return SourceGraph(nodes, edges.edges.renumbered(places))


def _named_by_row(edges: EdgeList, table: NodeFile, work: Workspace) -> EdgeList:
    """Edges of small integers beside a node table of nothing but names refer to its rows."""
    named, given = edges.named, table.nodes.ids
    if pa.types.is_integer(given.type) or not len(named) or not ids.are_row_numbers(named, len(given)):
        return edges
    if pc.any(pc.match_substring_regex(given, r"^[\d\s.,+-]+$")).as_py() or np.asarray(named).min() > 0:
        return edges  # they may be ids after all, or count from 1
    work.note(f"The edges hold row numbers of {table.where}, counted from 0.")
    return edges._replace(named=given.take(named))


def join_files(edges: EdgeList, given: dict[str, NodeFile], schema: Schema, work: Workspace) -> SourceGraph:
    """`join`, for the user's own files, whose ids may be absent or faulty."""
    files = {role: replace(file) for role, file in given.items()}
    if "nodes" in files and "source" not in files:
        edges = _named_by_row(edges, files["nodes"], work)
    mentions = [(edges.edges.where, edges.named)]
    mentions += [(file.where, file.nodes.ids) for file in files.values() if file.has_ids]
    are_trusted = schema.text_ids or "source" in files
    if not are_trusted and (twice := ids.respellings(*(named for _, named in mentions))):
        raise DglsampError(
            f"The ids {listed(twice, 5)} are each written in two Unicode forms that look alike (NFC and NFD). "
            "Normalise the files to one form, or pass --text-ids if they are different nodes."
        )
    _give_ids(files, edges, work)
    graph = join(edges, files, schema.missing_nodes, work)
    if not are_trusted and len(odd := ids.strays(graph.nodes.ids)):
        found = np.array([ids.find(odd, named) >= 0 for _, named in mentions])
        for place in np.flatnonzero(~(found[0] & found[1:].any(0))):  # unless the edges and a node file agree
            raise DglsampError(
                f"{mentions[found[:, place].argmax()][0]}: {odd[place].as_py()!r} is unlike the other ids. "
                "Correct or remove its row, check the --separator, or pass --text-ids if it is a node."
            )
    return graph

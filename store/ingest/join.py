"""Joins a node type's files, and the edges and keys that name its nodes, by id."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import index_dtype
from dglsamp.store.graph import Edges, Nodes, SourceGraph
from dglsamp.store.ingest import ids
from dglsamp.store.ingest.readers.table import InputTable, listed
from dglsamp.store.ingest.schema import Schema
from dglsamp.store.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Mention:
    """The ids of one type that some edges or a key name."""

    where: str
    named: pa.Array
    counts_from_one: bool = False  # it declares the nodes 1 to n, as Matrix Market does
    is_key: bool = False


@dataclass
class EdgeList:
    named: pa.Array  # the ids that the edges name
    edges: Edges  # as positions in `named`
    counts_from_one: bool = False
    targets: pa.Array | None = None  # in place of `named` for the destinations, if they are of another type
    times: np.ndarray | None = None
    other_columns: InputTable | None = None  # if any may be a feature
    splits: np.ndarray | None = None
    mentions: list[Mention] = field(init=False)

    def __post_init__(self) -> None:
        ends = [self.named] if self.targets is None else [self.named, self.targets]
        self.mentions = [Mention(self.edges.where, named, self.counts_from_one) for named in ends]


@dataclass
class NodeFile:
    """What one file says about the nodes."""

    nodes: Nodes
    where: str
    has_ids: bool = True  # if not, `nodes.ids` counts the rows
    lists_all: bool = True  # whether a node that it does not list is missing, or merely has nothing to say
    merged: int = 0  # rows that repeated another
    doubt: str | None = None  # as in `InputTable`


def _union(groups: list[pa.Array]) -> pa.Array:
    return pc.unique(pa.concat_arrays(ids.alike(pa.array([], pa.int64()), *groups)))


def all_named(mentions: list[Mention]) -> pa.Array:
    return mentions[0].named if len(mentions) == 1 else _union([one.named for one in mentions])


def places_of(named: pa.Array, nodes: Nodes) -> np.ndarray:
    return ids.find(named, nodes.ids).astype(index_dtype(len(nodes.ids)))


def _row_order(files: dict[str, NodeFile], bare: list[NodeFile], edges: Mention) -> tuple[pa.Array, str]:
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


def _give_ids(files: dict[str, NodeFile], mentions: list[Mention], work: Workspace) -> None:
    """A file without ids follows the node table's rows. With no such table, row i is the node i."""
    if bare := [file for file in files.values() if not file.has_ids]:
        edges = Mention("", all_named(mentions), any(one.counts_from_one for one in mentions))
        everyone, order = _row_order(files, bare, edges)
    for file in bare:
        if len(file.nodes.ids) != len(everyone):
            raise DglsampError(
                f"{file.where} has {len(file.nodes.ids):,} rows and no ids, and {order} are {len(everyone):,}. "
                "Give it one row per node, with NA for an empty one, or a column of ids."
            )
        work.note(f"{file.where}: no column holds ids, so its rows are {order}.")
        file.nodes = replace(file.nodes, ids=everyone)


def _all_ids(mentions: list[Mention], roster: NodeFile, policy: str, work: Workspace) -> pa.Array:
    """The roster's ids; and by `policy`, those that only others mention."""
    known, unknown = roster.nodes.ids, []
    for where, given in ((one.where, one.named) for one in mentions):
        unknown.append(absent := given[:0] if given is known else given.filter(ids.find(given, known) < 0))
        if len(absent) and policy == "error":
            order = "" if roster.has_ids else f"Without ids, its rows are the nodes 0 to {len(known) - 1}. "
            raise DglsampError(
                f"{where} names {len(absent):,} node(s) that are not in {roster.where}, such as "
                f"{listed(absent.sort()[:5].to_pylist())}. {order}Name the right --id, or pass --missing-nodes "
                "drop to leave them out, or --missing-nodes add to give them zero features and no label."
            )
    if len(extra := _union(unknown)):
        work.tally("nodes_added" if policy == "add" else "nodes_dropped", roster.where, len(extra))
    return pa.concat_arrays(ids.alike(known, extra)) if policy == "add" and len(extra) else known


def _join_nodes(
    named: list[Mention], files: dict[str, NodeFile], missing_nodes: str, work: Workspace
) -> Nodes:
    """`files` holds a file for each role, and later ones overrule the source."""
    mentions = [*named, *(Mention(file.where, file.nodes.ids) for file in files.values())]
    complete = (one for one in files.values() if one.lists_all and (one.nodes.features or not one.has_ids))
    if roster := files.get("source") or files.get("nodes") or next(complete, None):
        nodes = Nodes(_all_ids(mentions, roster, missing_nodes, work))
    else:
        nodes = Nodes(_union([one.named for one in mentions]))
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
        nodes.times = nodes.times if known.times is None else known.times
        nodes.dates, nodes.keys = nodes.dates | known.dates, nodes.keys | known.keys
        nodes.float16 |= known.float16
    return nodes


def join(edges: EdgeList, files: dict[str, NodeFile], missing_nodes: str, work: Workspace) -> SourceGraph:
    """A graph of one type, from files whose ids are sound."""
    nodes = _join_nodes(edges.mentions, files, missing_nodes, work)
    return SourceGraph.of(nodes, edges.edges.renumbered(places_of(edges.named, nodes)))


def _named_by_row(edges: Mention, table: NodeFile, work: Workspace) -> Mention:
    """Edges of small integers beside a node table of nothing but names refer to its rows."""
    named, given = edges.named, table.nodes.ids
    if edges.is_key:
        return edges
    if pa.types.is_integer(given.type) or not len(named) or not ids.are_row_numbers(named, len(given)):
        return edges
    if pc.any(pc.match_substring_regex(given, r"^[\d\s.,+-]+$")).as_py() or np.asarray(named).min() > 0:
        return edges  # they may be ids after all, or count from 1
    work.note(f"The edges hold row numbers of {table.where}, counted from 0.")
    return replace(edges, named=given.take(named))


def join_files(
    edges: list[Mention], given: dict[str, NodeFile], schema: Schema, work: Workspace
) -> tuple[Nodes, dict[Mention, pa.Array]]:
    """The nodes of the user's own files, whose ids may be absent or faulty; and the ids that each mention means."""
    files = {role: replace(file) for role, file in given.items()}
    has_table = "nodes" in files and "source" not in files
    meant = [_named_by_row(one, files["nodes"], work) if has_table else one for one in edges]
    mentions = meant + [Mention(file.where, file.nodes.ids) for file in files.values() if file.has_ids]
    are_trusted = schema.text_ids or "source" in files
    if not are_trusted:
        ids.refuse_respellings(*(one.named for one in mentions))
    _give_ids(files, meant, work)
    nodes = _join_nodes(meant, files, schema.missing_nodes, work)
    if not are_trusted and len(odd := ids.strays(nodes.ids)):
        found = np.array([ids.find(odd, one.named) >= 0 for one in mentions])
        is_confirmed = found[: len(meant)].any(0) & found[len(meant) :].any(0)  # by the edges and a node file
        for place in np.flatnonzero(~is_confirmed):
            raise ids.stray(mentions[found[:, place].argmax()].where, odd[place])
    return nodes, {one: own.named for one, own in zip(edges, meant)}

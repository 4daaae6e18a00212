"""Times, reverses, loops and repeats of new edges: ingest's own steps, on the few nodes that they touch."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.format.manifest import ALWAYS
from dglsamp.store.graph import Edges, EdgeType, Nodes, SourceGraph
from dglsamp.store.ingest import ids, ordered
from dglsamp.store.ingest.additions.edges import EdgeRows
from dglsamp.store.ingest.inherited import inherit_times, row_times
from dglsamp.store.ingest.relations import plain_in_edges
from dglsamp.store.reader import Store
from dglsamp.store.types import NodeType, Relation
from dglsamp.store.workspace import Workspace


@dataclass(frozen=True)
class NewEdges:
    """Sorted by target, and then by time. Ends are int64 rows within their types."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None  # float32, if the store has weights
    times: np.ndarray | None  # int64, as `Store.times` would hold them
    features: list[FeatureBlock]  # one row per edge
    splits: np.ndarray | None = None  # uint8 of SPLIT_CODES, where given
    columns: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)  # of the rows that were given, for a summary


@dataclass(frozen=True)
class Placed:
    """A relation's new rows that are links, with their ends as rows, or -1 for a dropped node."""

    relation: Relation
    sources: np.ndarray
    targets: np.ndarray
    given: EdgeRows
    is_key: bool = False


def _touched(one: NodeType, new: Nodes, placed: list[Placed]) -> np.ndarray:
    """The rows that the edges name, and all the new ones, ascending."""
    ends = [own.sources for own in placed if own.relation.source == one.index]
    ends += [own.targets for own in placed if own.relation.target == one.index]
    rows = np.sort(np.concatenate([np.arange(len(new.ids)) + one.num_nodes, *ends]))
    return rows[rows > np.append(-1, rows[:-1])]


def _places(rows: np.ndarray, touched: np.ndarray) -> np.ndarray:
    if len(touched) and touched[-1] < 4 * len(rows):
        return np.append(np.cumsum(np.bincount(touched)) - 1, -1)[rows]  # many times faster
    return np.where(rows < 0, -1, np.searchsorted(touched, rows))


def _with_old(one: NodeType, new: Nodes, touched: np.ndarray) -> Nodes:
    if one.times is None:
        return Nodes(pa.array(touched))
    old = touched[: len(touched) - len(new.ids)]
    times = np.full(len(new.ids), ALWAYS) if new.times is None else new.times
    return Nodes(
        pa.concat_arrays(ids.alike(one.ids.take(old), new.ids)), times=np.append(one.times[old], times)
    )


def _edge_type(own: Placed, store: Store, touched: list[np.ndarray]) -> EdgeType:
    one, given = own.relation, own.given
    ends = _places(own.sources, touched[one.source]), _places(own.targets, touched[one.target])
    return EdgeType(
        store.node_types[one.source].name,
        store.node_types[one.target].name,
        Edges.from_arrays(*ends, given.weights, given.where),
        times=given.times,
        rows=given.rows,
        ties=given.ties,
        splits=given.splits,
        is_key=own.is_key,
        both_ways=one.reverse == one.index and not given.lists_reverses,
    )


def _linked(
    one: EdgeType, graph: SourceGraph, sources: np.ndarray, targets: np.ndarray, work: Workspace
) -> NewEdges:
    if graph.time_scale or one.rows is not None or one.splits is not None:
        times = (row_times(graph, one.source), row_times(graph, one.target)) if graph.time_scale else None
        found, counts = ordered.in_edges(one, len(targets), times, np.dtype(np.int64), work)
    else:
        found, counts = plain_in_edges(one, np.arange(len(sources)), np.arange(len(targets)), work)
    rows = one.rows.reordered(found.numbers) if one.rows and found.numbers is not None else None
    features, columns = (rows.features, rows.columns) if rows else ([], {})
    ends = sources[found.indices], targets.repeat(found.indptr[1:] - found.indptr[:-1])
    return NewEdges(*ends, found.weights, found.times, features, found.splits, columns, counts)


def link(store: Store, nodes: list[Nodes], placed: list[Placed], work: Workspace) -> dict[int, NewEdges]:
    """The edges of each relation that gains any, by its index. Also completes the times of the new `nodes`."""
    types = store.node_types
    touched = [_touched(one, new, placed) for one, new in zip(types, nodes)]
    graph = SourceGraph(
        {one.name: _with_old(one, new, rows) for one, new, rows in zip(types, nodes, touched)},
        {own.relation.name: _edge_type(own, store, touched) for own in placed},
        store.time_scale,
    )
    inherit_times(graph, work)
    for new, known in zip(nodes, graph.node_types.values()):
        new.times = None if known.times is None else known.times[len(known.times) - len(new.ids) :]
    found = {}
    for one in (own.relation for own in placed):
        edges, ends = graph.edge_types[one.name], (touched[one.source], touched[one.target])
        found[one.index] = _linked(edges, graph, *ends, work)
        if one.reverse is not None and one.reverse != one.index:
            turned = replace(edges, source=edges.target, target=edges.source, edges=edges.edges.flipped())
            found[one.reverse] = replace(_linked(turned, graph, ends[1], ends[0], work), counts={})
    return found

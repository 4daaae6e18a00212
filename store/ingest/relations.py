"""From edge types to the store's one CSC: add the reverses, link each relation, and interleave their segments."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format.segments import Segments, entries
from dglsamp.store.graph import CHUNK_EDGES, EdgeChunk, Edges, EdgeType, Nodes, SourceGraph, positions
from dglsamp.store.ingest import csc, ordered
from dglsamp.store.workspace import Workspace


@dataclass(frozen=True)
class RowOrder:
    """Where a type's nodes go in the store. Its row `first + v` is the node `order[v]`."""

    first: int
    order: np.ndarray
    bounds: np.ndarray  # of its partitions

    def parts(self) -> np.ndarray:
        return np.arange(len(self.bounds) - 1, dtype=np.int32).repeat(np.diff(self.bounds))


def with_reverses(graph: SourceGraph) -> dict[str, EdgeType]:
    """The relations, in the order of their target types. Only a graph's one directed edge type has no reverse."""
    found: dict[str, EdgeType] = {}
    for name, one in graph.edge_types.items():
        if one.reverse is None and one.source == one.target and not one.directed:
            one = replace(one, reverse=name, both_ways=True)
        elif one.reverse is None and (len(graph.node_types) + len(graph.edge_types) > 2 or one.is_key):
            if (reverse := fmt.REVERSE + name) in graph.edge_types:
                raise DglsampError(f"The reverse of {name!r} is called {reverse!r}. Rename that edge type.")
            found[name] = replace(one, reverse=reverse)
            name, one = reverse, replace(one, reverse=name, source=one.target, target=one.source)
            one.edges = one.edges.flipped()
        found[name] = one
    return dict(sorted(found.items(), key=lambda item: list(graph.node_types).index(item[1].target)))


def first_rows(node_types: dict[str, Nodes]) -> dict[str, int]:
    return dict(zip(node_types, np.cumsum([0, *(len(nodes.ids) for nodes in node_types.values())]).tolist()))


def type_blind(edge_types: list[EdgeType], firsts: dict[str, int]) -> Edges:
    """These edges as one list without weights, between nodes that are numbered through all the types."""

    def read() -> Iterator[EdgeChunk]:
        for one in edge_types:
            for src, dst, _ in one.edges.shifted(firsts[one.source], firsts[one.target]):
                yield src, dst, None

    return Edges(read, False)


def _cut(adjacency: csc.Adjacency, source: RowOrder, target: RowOrder) -> int:
    sources, targets = source.parts(), target.parts()
    edges = Edges.from_csc(adjacency.indptr, adjacency.indices, None)
    return sum(int(np.count_nonzero(sources[src] != targets[dst])) for src, dst, _ in edges)


def plain_in_edges(
    one: EdgeType, sources: np.ndarray, targets: np.ndarray, work: Workspace
) -> tuple[csc.Adjacency, dict[str, int]]:
    """For edges with at most a weight. `sources` and `targets` give the row of each node of the two types."""
    shift = 0 if one.source == one.target else len(targets)  # or equal numbers would be loops
    edges = one.edges.renumbered(sources + shift, targets).flipped()
    both, counts = csc.out_edges(edges, shift + len(sources), one.both_ways, work)
    np.subtract(both.indices, shift, out=both.indices)
    return replace(both, indptr=both.indptr[: len(targets) + 1]), counts


def link(
    one: EdgeType, orders: dict[str, RowOrder], times: dict[str, np.ndarray] | None, work: Workspace
) -> tuple[csc.Adjacency, int, dict[str, int]]:
    """The relation's in-edges, in rows of its two types; the edges cut; and the summary's counts.

    `one` numbers nodes in the order of their ids, as does each type's `times`, in a store with times.
    """
    source, target = orders[one.source], orders[one.target]
    count = len(target.order)
    dtype = fmt.index_dtype(count + len(source.order))
    sources, targets = (positions(end.order, len(end.order), dtype) for end in (source, target))
    if times:
        # Sources are sorted by id and not by row, since partitions depend on edges of the future.
        by_id, counts = ordered.in_edges(one, count, (times[one.source], times[one.target]), dtype, work)
        adjacency = _moved(by_id, target.order, sources, work)
    elif one.rows is not None or one.splits is not None:
        moved = replace(one, edges=one.edges.renumbered(sources, targets))
        adjacency, counts = ordered.in_edges(moved, count, None, dtype, work)
    else:
        adjacency, counts = plain_in_edges(one, sources, targets, work)
    return adjacency, _cut(adjacency, source, target), counts


def _moved(old: csc.Adjacency, order: np.ndarray, sources: np.ndarray, work: Workspace) -> csc.Adjacency:
    """Row v is the old row `order[v]`, and the source u is called `sources[u]`."""
    lengths = np.diff(old.indptr)[order]
    columns = {key: values for key, values in vars(old).items() if key != "indptr" and values is not None}
    new, done = {key: work.empty(values.shape, values.dtype) for key, values in columns.items()}, 0
    for _, places in entries(old.indptr[order], lengths, CHUNK_EDGES):
        for key, values in columns.items():
            new[key][done : done + len(places)] = (
                sources[values[places]] if key == "indices" else values[places]
            )
        done += len(places)
    return replace(old, indptr=np.append(0, lengths.cumsum()), **new)


def set_aside(adjacency: csc.Adjacency, work: Workspace) -> csc.Adjacency:
    """On disk if need be, while the other relations are linked."""
    given = {key: values for key, values in vars(adjacency).items() if values is not None}
    return replace(adjacency, **{key: np.asarray(work.keep_column(pa.array(given[key]))) for key in given})


def interleaved(
    linked: list[csc.Adjacency], source_firsts: list[int], segments: Segments, work: Workspace
) -> csc.Adjacency:
    """All relations as one CSC, with a row per segment and the store's rows as sources."""
    if len(linked) == 1:
        return linked[0]
    offsets = work.empty((segments.total + 1,), np.int64)
    for relation, one in enumerate(linked):
        own = segments.of(relation)
        offsets[own.start + 1 : own.stop + 1 : own.step] = np.diff(one.indptr)
    shape = (int(np.cumsum(offsets, out=offsets)[-1]),)
    indices = work.empty(shape, fmt.index_dtype(sum(segments.counts)))
    weights = work.empty(shape, np.float32) if any(one.weights is not None for one in linked) else None
    times = None if linked[0].times is None else work.empty(shape, np.int64)
    splits = work.empty(shape, np.uint8) if any(one.splits is not None for one in linked) else None
    for relation, one in enumerate(linked):
        done = 0
        for _, places in entries(*segments.extents(offsets, relation), CHUNK_EDGES):
            span = slice(done, done := done + len(places))
            indices[places] = one.indices[span].astype(indices.dtype) + source_firsts[relation]
            if weights is not None:
                weights[places] = 1 if one.weights is None else one.weights[span]
            if times is not None and one.times is not None:
                times[places] = one.times[span]
            if splits is not None and one.splits is not None:
                splits[places] = one.splits[span]
    return csc.Adjacency(offsets, indices, weights, times, splits=splits)

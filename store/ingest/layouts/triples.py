"""A typed graph whose relations are known by (source type, name, target type), as in DGL and OGB."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import REVERSE
from dglsamp.store.graph import NODE, Edges, EdgeType, Nodes, SourceGraph
from dglsamp.store.ingest.arrays import feature_blocks
from dglsamp.store.ingest.digests import digest
from dglsamp.store.ingest.readers import typed
from dglsamp.store.ingest.schema import Schema
from dglsamp.store.workspace import Workspace

type Triple = tuple[str, str, str]


def edge_type(triple: Triple, edges: Edges, features: Any, work: Workspace) -> EdgeType:
    """`features` is None, or has one number or one row of numbers per edge."""
    one = EdgeType(triple[0], triple[2], edges)
    if features is not None and (count := _count(edges)):
        if len(features) != count:
            raise DglsampError(f"{edges.where} has {count:,} edges but {len(features):,} rows of features.")
        if blocks := feature_blocks(features, edges.where):
            columns = typed.from_arrays(list(blocks[0].values.T), edges.where, work)
            one.rows, one.ties = Nodes(pa.array(np.arange(count)), blocks), digest(columns, columns.names)
            one.rows = _own_rows(one)
    return one


def _count(edges: Edges) -> int:
    return sum(len(src) for src, _, _ in edges.read())


def _own_rows(one: EdgeType) -> Nodes | None:
    """A copy of its rows. They are fitted in the order of their content, so that the input's leaves no trace."""
    if one.rows is None or one.ties is None:
        return None
    rows = replace(one.rows)
    rows.by_id = np.argsort(one.ties)
    return rows


def _flipped(one: EdgeType) -> EdgeType:
    return replace(one, source=one.target, target=one.source, edges=one.edges.flipped())


def _has_data(one: EdgeType) -> bool:
    return one.edges.weighted or one.rows is not None


def _sorted_edges(one: EdgeType, with_data: bool, work: Workspace) -> np.ndarray:
    """One record per edge, in an order that their content decides."""
    fields = [("src", ">i8"), ("dst", ">i8"), *([("weight", "f4"), ("tie", "i8")] if with_data else [])]
    records, done = work.empty((_count(one.edges),), np.dtype(fields)), 0
    for src, dst, weights in one.edges:
        span = slice(done, done := done + len(src))
        records["src"][span], records["dst"][span] = src, dst
        if with_data:
            records["weight"][span] = 1 if weights is None else weights
            records["tie"][span] = 0 if one.ties is None else one.ties[span]
    found = records.view(f"S{records.itemsize}")  # bytes sort many times faster than fields
    found.sort()
    return found


def _outline(one: EdgeType) -> tuple[str, str, int, int, int]:
    """Cheap to find, and the same for equal relations."""
    sums = [(len(src), int(src.sum()), int(dst.sum())) for src, dst, _ in one.edges]
    count, sources, targets = map(sum, zip((0, 0, 0), *sums))
    return one.source, one.target, count, sources, targets


def _reverses(edge_types: dict[Triple, EdgeType], work: Workspace) -> dict[Triple, Triple]:
    """Each relation's exact reverse, which may be itself. Where both have weights or features, those agree too."""
    outlines, found = {triple: _outline(one) for triple, one in edge_types.items()}, dict[Triple, Triple]()
    pairs = [
        (triple, other)
        for triple, (source, target, count, sources, targets) in outlines.items()
        for other in outlines
        if outlines[other] == (target, source, count, targets, sources)
        and (count or _is_named(triple, other))
    ]
    for triple, other in sorted(pairs, key=lambda pair: (not _is_named(*pair), pair[0] != pair[1])):
        if triple not in found and other not in found:
            both = edge_types[triple], _flipped(edge_types[other])
            with_data = all(map(_has_data, both))
            forward, backward = (_sorted_edges(one, with_data, work) for one in both)
            if np.array_equal(forward, backward):
                found[triple], found[other] = other, triple
    return found


def _is_named(triple: Triple, reverse: Triple) -> bool:
    return reverse[1] == REVERSE + triple[1]


def _names(triples: list[Triple], reverses: dict[Triple, Triple], work: Workspace) -> dict[Triple, str]:
    """A name that is shared, or that a made reverse needs, gains its two types."""
    uses = Counter(name for _, name, _ in triples)
    uses.update(REVERSE + triple[1] for triple in triples if triple not in reverses and uses[triple[1]] == 1)
    names = {triple: triple[1] if uses[triple[1]] == 1 else "_".join(triple) for triple in triples}
    for triple in (triple for triple in triples if names[triple] != triple[1]):
        work.note(f"The relation {triple} is called {names[triple]}, since names are unique in a store.")
    for name in (name for name, count in Counter(names.values()).items() if count > 1):
        raise DglsampError(f"Two relations would both be called {name!r}. Rename one.")
    return names


def declare_types(schema: Schema, names: list[str]) -> None:
    """The options for labels apply to every type, and a node file to the only one."""
    default = schema.node_types.get(NODE)
    if default and len(schema.node_types) == 1 and not (default.tables and names[1:]):
        schema.node_types = {name: replace(default, tables=dict(default.tables)) for name in names}


def typed_source(
    node_types: dict[str, Nodes], edge_types: dict[Triple, EdgeType], schema: Schema, work: Workspace
) -> SourceGraph:
    declare_types(schema, list(node_types))
    reverses = _reverses(edge_types, work)
    names, named = _names(list(edge_types), reverses, work), {}
    for triple, one in edge_types.items():
        if other := reverses.get(triple):
            if _has_data(edge_types[other]) and not _has_data(one):
                one = _flipped(edge_types[other])  # a store holds an edge's data in both directions
            one = replace(one, reverse=names[other], rows=_own_rows(one))
            if triple < other:
                work.note(f"{names[triple]} and {names[other]} are each other's reverses.")
        named[names[triple]] = one
    return SourceGraph(node_types, named)

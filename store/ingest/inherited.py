"""A row or an edge without a time of its own takes the latest time of the rows that it names."""

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import ALWAYS, NEVER
from dglsamp.store.graph import EdgeType, SourceGraph
from dglsamp.store.ingest import csc
from dglsamp.store.ingest.relations import first_rows, type_blind
from dglsamp.store.workspace import Workspace


def row_times(graph: SourceGraph, name: str) -> np.ndarray:
    nodes = graph.node_types[name]
    return np.broadcast_to(np.int64(ALWAYS), len(nodes.ids)) if nodes.times is None else nodes.times


def _follow_keys(graph: SourceGraph, keys: list[EdgeType], work: Workspace) -> dict[str, np.ndarray]:
    """Each type's times, with ALWAYS where a row has none and its keys lead to none."""
    times = np.concatenate([row_times(graph, name) for name in graph.node_types])
    times[times == NEVER] = ALWAYS
    firsts = first_rows(graph.node_types)
    if keys := [key for key in keys if np.isin(row_times(graph, key.source), (ALWAYS, NEVER)).any()]:
        from dglsamp.store.ingest.csc_kernels import hand_down  # imports Numba

        named_by = csc.out_edges(type_blind(keys, firsts).flipped(), len(times), False, work)[0]
        known = np.flatnonzero((times != ALWAYS) & (np.diff(named_by.indptr) > 0))
        hand_down(named_by.indptr, named_by.indices, known[np.argsort(~times[known])], times, ALWAYS)
    return dict(zip(firsts, np.split(times, list(firsts.values())[1:])))


def _fill_edge_times(graph: SourceGraph, one: EdgeType, times: np.ndarray) -> None:
    first = 0
    for src, dst, _ in one.edges:
        own = times[first : first + len(src)]
        gaps = np.flatnonzero((own == NEVER) & (src >= 0) & (dst >= 0))
        own[gaps] = np.maximum(
            row_times(graph, one.source)[src[gaps]], row_times(graph, one.target)[dst[gaps]]
        )
        for row in gaps[own[gaps] == ALWAYS][:1]:
            raise DglsampError(
                f"{one.edges.where}, edge {first + row + 1:,}: its time is empty, and neither of its ends has "
                "one. Fill it in, or remove the row."
            )
        first += len(src)


def inherit_times(graph: SourceGraph, work: Workspace) -> None:
    """Leaves no time empty. A type has times if its keys lead to one that has."""
    timed = {name for name, nodes in graph.node_types.items() if nodes.times is not None}
    keys = [one for one in graph.edge_types.values() if one.is_key]
    while heirs := {key.source for key in keys if key.target in timed} - timed:
        timed |= heirs
    found = _follow_keys(graph, [key for key in keys if key.target in timed], work) if timed else {}
    for name in filter(timed.__contains__, found):
        nodes = graph.node_types[name]
        for row in np.flatnonzero((row_times(graph, name) == NEVER) & (found[name] == ALWAYS))[:1]:
            raise DglsampError(
                f"The time of the {name} {nodes.ids[row].as_py()!r} is empty, and no key of it names a row that "
                "has one. Fill it in, or remove the row."
            )
        if nodes.times is None:
            work.note(f"Each row of {name} has the latest time of the rows that its keys name.")
        nodes.times = found[name]
    for one in graph.edge_types.values():
        if one.times is not None and one.times.max(initial=0) == NEVER:
            _fill_edge_times(graph, one, one.times)

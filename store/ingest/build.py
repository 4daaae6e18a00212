"""From a source's graph to a published store: order, link, partition, renumber, write."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format.publish import FIRST_FOLDER, check_output, publish, staging
from dglsamp.store.format.segments import Segments
from dglsamp.store.format.writer import Writer
from dglsamp.store.graph import EdgeType, Nodes, SourceGraph, positions
from dglsamp.store.ingest import csc, relations, splits
from dglsamp.store.ingest.inherited import inherit_times, row_times
from dglsamp.store.progress import Report
from dglsamp.store.reader import Store
from dglsamp.store.workspace import Workspace, parse_memory

NODES_PER_PART = 256
MOST_DEFAULT_PARTS = 4096


@dataclass(frozen=True)
class Partitioning:
    parts: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.parts is not None and (not isinstance(self.parts, Integral) or self.parts < 1):
            raise DglsampError(f"--parts must be a whole number of at least 1, not {self.parts}.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise DglsampError(f"--seed must be a whole number of at least 0, not {self.seed}.")


@contextmanager
def drafting(output: Path, budget: int, progress: Report | None) -> Iterator[tuple[Path, Workspace]]:
    """The folder in which to write the store `output`, and a workspace."""
    with staging(output) as folder:
        try:
            yield folder / "draft", Workspace(folder / "scratch", budget, progress)
        except MemoryError as error:
            raise DglsampError(
                f"Ingest ran out of memory ({str(error) or 'no size given'}). Give a smaller --memory, so "
                "that more goes to disk, or use a machine with more."
            ) from error


def build(
    read: Callable[[Workspace], SourceGraph],
    output: str | os.PathLike,
    partitioning: Partitioning,
    overwrite: bool = False,
    memory: int | str | None = None,
    progress: Report | None = None,
) -> dict[str, Any]:
    """Store the graph that `read` returns, and return the summary."""
    output, budget = Path(output).expanduser().resolve(), parse_memory(memory)
    check_output(output, overwrite)
    with drafting(output, budget, progress) as (draft, work):
        manifest = _write(read, draft / FIRST_FOLDER, partitioning, work)
        fmt.write_manifest(draft / fmt.MANIFEST, {**manifest, "folder": FIRST_FOLDER})
        info = Store(draft).info()  # once published, another ingest may replace it
        publish(draft, output, overwrite)
    notes = work.summary.pop("notes", [])
    return {**info, "store": str(output), **work.summary, "notes": notes}


def _own_assignment(types: list[Nodes]) -> np.ndarray:
    given = [np.full(len(nodes.ids), -1) if nodes.assignment is None else nodes.assignment for nodes in types]
    for nodes, parts in zip(types, given):
        if (lacking := np.flatnonzero(parts < 0)).size:
            raise DglsampError(
                f"--assignment gives no partition to {len(lacking):,} nodes, such as {nodes.ids[lacking[0]]}. "
                "Give every node one."
            )
    return np.unique(np.concatenate(given), return_inverse=True)[1]


def _order_by_id(graph: SourceGraph, seed: int, work: Workspace) -> None:
    """Everything random happens in this order, so the order of the input's rows leaves no trace."""
    new = {}
    whose = "the nodes" if any(one.splits is not None for one in graph.edge_types.values()) else None
    for name, nodes in graph.node_types.items():
        order = nodes.in_order(bool(graph.time_scale))
        new[name] = positions(order, len(nodes.ids), fmt.index_dtype(len(nodes.ids)))
        nodes = graph.node_types[name] = nodes.reordered(order)
        nodes.splits = splits.settle(nodes, name if len(graph.node_types) > 1 else whose, seed, work)
    for one in graph.edge_types.values():
        one.edges = one.edges.renumbered(new[one.source], new[one.target])


def account(name: str, is_weighted: bool, counts: dict[str, int], is_alone: bool, work: Workspace) -> None:
    for key, count in counts.items():
        work.tally(key, name, count)
    if not is_alone:
        work.summary.setdefault("edge_rows", {})[name] = counts
        lost = {key: count for key, count in counts.items() if count and key.endswith(("dropped", "merged"))}
        if lost:
            work.note(
                f"{name}: {', '.join(f'{key.replace("_", " ")} {count:,}' for key, count in lost.items())}."
            )
    if is_weighted and counts["repeats_merged"]:
        work.note("Each repeated edge kept its largest weight.")
    if overruled := counts.get("splits_overruled"):
        work.note(
            f"{overruled:,} row(s){'' if is_alone else f' of {name}'} changed their split, as another row names "
            "the same link: test wins over val, and val over train."
        )


def _account(name: str, one: EdgeType, counts: dict[str, int], is_alone: bool, work: Workspace) -> None:
    account(name, one.edges.weighted, counts, is_alone, work)
    if not counts["edge_rows_kept"]:
        work.note("The graph has no edges." if is_alone else f"The relation {name} has no edges.")


def _partition(
    graph: SourceGraph, out: csc.Adjacency | None, partitioning: Partitioning, work: Workspace
) -> np.ndarray:
    """The partition of each node, through all the types. `out` is the type-blind graph, if that is at hand."""
    types = list(graph.node_types.values())
    count = sum(len(nodes.ids) for nodes in types)
    parts = partitioning.parts or min(max(round(count / NODES_PER_PART), 1), MOST_DEFAULT_PARTS)
    if parts > count:
        raise DglsampError(
            f"{count:,} nodes cannot fill {parts:,} partitions. Give --parts {count} or fewer."
        )
    if partitioning.parts is None and any(nodes.assignment is not None for nodes in types):
        return _own_assignment(types)
    if parts == 1:
        return np.zeros(count, np.int32)
    from dglsamp.store.partition import partition

    if out is None:
        edges = relations.type_blind(list(graph.edge_types.values()), relations.first_rows(graph.node_types))
        out = csc.out_edges(edges, count, True, work)[0]
    pa.default_memory_pool().release_unused()
    work.report(f"Cutting {count:,} nodes into {parts:,} partitions")
    return partition(out.indptr, out.indices, parts, partitioning.seed, work.memory // 2)


def _orders(graph: SourceGraph, assignment: np.ndarray) -> dict[str, relations.RowOrder]:
    parts, orders = int(assignment.max()) + 1, {}
    for name, first in relations.first_rows(graph.node_types).items():
        own = assignment[first : first + len(graph.node_types[name].ids)]
        bounds = np.append(0, np.bincount(own, minlength=parts).cumsum())
        orders[name] = relations.RowOrder(first, np.argsort(own, kind="stable"), bounds)
    return orders


def _link_early(graph: SourceGraph, stored: dict[str, EdgeType], work: Workspace) -> csc.Adjacency | None:
    """A graph's one plain, symmetric relation is also what the partitioner needs, so it is linked only once."""
    (name, one), *others = stored.items()
    is_plain = one.both_ways and not one.rows and one.splits is None
    if others or len(graph.node_types) > 1 or graph.time_scale or not is_plain:
        return None
    out, counts = csc.out_edges(one.edges, len(graph.nodes.ids), True, work)
    _account(name, one, counts, True, work)
    one.edges = graph.edge_types[name].edges = replace(one.edges, read=lambda: iter(()), lookups=(None, None))
    return out  # the edge list has made room for the partitioner


def _write(
    read: Callable[[Workspace], SourceGraph], folder: Path, partitioning: Partitioning, work: Workspace
) -> fmt.Manifest:
    graph = read(work)
    inherit_times(graph, work)
    _order_by_id(graph, partitioning.seed, work)
    work.report("Linking the edges")
    stored = relations.with_reverses(graph)
    out = _link_early(graph, stored, work)
    orders = _orders(graph, _partition(graph, out, partitioning, work))
    times = {name: row_times(graph, name) for name in orders} if graph.time_scale else {}
    graph.node_types = {name: graph.node_types[name].reordered(one.order) for name, one in orders.items()}
    writer = Writer(folder, graph, {name: one.bounds for name, one in orders.items()}, work)
    work.report("Writing the store")
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(job, name) for name in orders for job in (writer.features, writer.node_data)]
        linked = []
        for name, one in stored.items():
            if out is None:
                adjacency, cut, counts = relations.link(one, orders, times, work)
                if name in graph.edge_types:
                    _account(name, one, counts, len(graph.edge_types) == 1, work)
            else:
                place = orders[one.target]
                (adjacency, cut), out = csc.in_edges(out, place.order, place.bounds, work), None
            split = None if adjacency.splits is None else fmt.split_sizes(adjacency.splits)
            writer.relation(name, one, len(adjacency.indices), cut, adjacency.numbers, split)
            adjacency = replace(adjacency, numbers=None)
            linked.append(relations.set_aside(adjacency, work) if len(stored) > 1 else adjacency)
        targets = [list(orders).index(one.target) for one in stored.values()]
        segments = Segments([len(one.order) for one in orders.values()], targets)
        firsts = [orders[one.source].first for one in stored.values()]
        adjacency = relations.interleaved(linked, firsts, segments, work)
        writer.edges(
            adjacency.indptr, adjacency.indices, adjacency.weights, adjacency.times, adjacency.splits
        )
        del adjacency, linked
        for job in jobs:
            job.result()
    return writer.manifest()

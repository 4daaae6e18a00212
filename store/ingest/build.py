"""From a source's graph to a published store: order, link, partition, renumber, write."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format.publish import FIRST_FOLDER, check_output, publish, staging
from dglsamp.store.format.writer import Writer
from dglsamp.store.graph import Nodes, SourceGraph, positions
from dglsamp.store.ingest import csc, splits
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
    with staging(output) as folder:
        work = Workspace(folder / "scratch", budget, progress)
        draft = folder / "draft"
        try:
            manifest = _write(read, draft / FIRST_FOLDER, partitioning, work)
        except MemoryError as error:
            raise DglsampError(
                f"Ingest ran out of memory ({str(error) or 'no size given'}). Give a smaller --memory, so "
                "that more goes to disk, or use a machine with more."
            ) from error
        fmt.write_manifest(draft / fmt.MANIFEST, {**manifest, "folder": FIRST_FOLDER})
        info = Store(draft).info()  # once published, another ingest may replace it
        publish(draft, output, overwrite)
    notes = work.summary.pop("notes", [])
    return {**info, "store": str(output), **work.summary, "notes": notes}


def _own_assignment(nodes: Nodes) -> np.ndarray:
    assert nodes.assignment is not None
    if (lacking := np.flatnonzero(nodes.assignment < 0)).size:
        raise DglsampError(
            f"--assignment gives no partition to {len(lacking):,} nodes, such as {nodes.ids[lacking[0]]}. "
            "Give every node one."
        )
    return np.unique(nodes.assignment, return_inverse=True)[1]


def _link_and_partition(
    graph: SourceGraph, partitioning: Partitioning, work: Workspace
) -> tuple[csc.Adjacency, np.ndarray]:
    """Puts the graph's nodes in the order of their ids, and returns their out-edges and their partitions.

    Everything random happens in that order, so the order of the input's rows leaves no trace.
    """
    count = len(graph.nodes.ids)
    parts = partitioning.parts or min(max(round(count / NODES_PER_PART), 1), MOST_DEFAULT_PARTS)
    if parts > count:
        raise DglsampError(
            f"{count:,} nodes cannot fill {parts:,} partitions. Give --parts {count} or fewer."
        )
    by_id = graph.nodes.by_id
    nodes = graph.nodes = graph.nodes.reordered(by_id)
    nodes.splits = splits.settle(nodes, partitioning.seed, work)
    given = _own_assignment(nodes) if nodes.assignment is not None and partitioning.parts is None else None

    work.report("Linking the edges")
    edges = graph.edges.renumbered(positions(by_id, count, fmt.index_dtype(count)))
    del graph.edges, by_id
    out, counts = csc.out_edges(edges, count, not graph.directed, work)
    work.summary.update(counts)
    if not len(out.indices):
        work.note("The graph has no edges.")
    if edges.weighted and counts["repeats_merged"]:
        work.note("Each repeated edge kept its largest weight.")
    if given is not None or parts == 1:
        return out, np.zeros(count, np.int32) if given is None else given
    from dglsamp.store.partition import partition

    both_ways = csc.out_edges(edges, count, True, work)[0] if graph.directed else out
    del edges  # the edge list makes room for the partitioner
    pa.default_memory_pool().release_unused()
    work.report(f"Cutting {count:,} nodes into {parts:,} partitions")
    return out, partition(both_ways.indptr, both_ways.indices, parts, partitioning.seed, work.memory // 2)


def _write(
    read: Callable[[Workspace], SourceGraph], folder: Path, partitioning: Partitioning, work: Workspace
) -> fmt.Manifest:
    graph = read(work)
    out, assignment = _link_and_partition(graph, partitioning, work)
    order = np.argsort(assignment, kind="stable")
    bounds = np.append(0, np.bincount(assignment).cumsum())
    graph.nodes = graph.nodes.reordered(order)
    writer = Writer(folder, graph.nodes, bounds, work)
    work.report("Writing the store")
    with ThreadPoolExecutor(2) as pool:
        node_files = [pool.submit(writer.features, graph.float16), pool.submit(writer.node_data)]
        adjacency, cut = csc.in_edges(out, not graph.directed, order, bounds, work)
        del out
        writer.edges(adjacency.indptr, adjacency.indices, adjacency.weights)
        del adjacency
        for written in node_files:
            written.result()
    return writer.manifest(graph.directed, cut, graph.schema)

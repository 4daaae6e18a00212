"""The graph induced on some of a store's rows, as a store of its own."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.graph import SourceGraph, positions
from dglsamp.store.ingest.build import Partitioning, build
from dglsamp.store.ingest.layouts.stored import stored_graph
from dglsamp.store.ingest.splits import GIVEN
from dglsamp.store.reader import Store

MEMORY = 256 * 10**6  # arrays past their share of this are mapped files


def write_subgraph(
    store: Store,
    rows: np.ndarray,
    output: str | os.PathLike,
    parts: int | None,
    seed: int = 0,
    memory: int | str | None = MEMORY,
) -> dict[str, Any]:
    """Store the nodes `rows` and the edges among them, partitioned afresh. Every labelled node trains.

    The result depends on nothing else in the parent, whose classes and encoding it keeps.
    """
    store.only_type("rows")
    rows = np.unique(np.asarray(rows, np.int64))
    if not len(rows) or rows[0] < 0 or rows[-1] >= store.num_nodes:
        raise DglsampError(f"A subgraph needs at least one row, each from 0 to {store.num_nodes - 1}.")

    def read() -> SourceGraph:
        graph = stored_graph(store)
        nodes = replace(graph.nodes, splits={}, assignment=None).reordered(rows)
        trains = nodes.labels.labelled if nodes.labels else np.ones(len(rows), bool)
        nodes.splits = {GIVEN: trains * np.uint8(fmt.SPLIT_CODES["train"])}
        new = positions(rows, store.num_nodes, fmt.index_dtype(store.num_nodes))
        for one in graph.edge_types.values():
            one.edges = one.edges.renumbered(new)
        return replace(graph, node_types=dict.fromkeys(graph.node_types, nodes))

    return build(lambda work: read(), output, Partitioning(parts, seed), memory=memory)

"""METIS, kept quiet."""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from dglsamp.store.partition.graph import WeightedGraph, make_graph

# METIS's peak memory for each node and directed edge, with 64-bit indices and all its coarser copies.
BYTES_PER_ENTRY = 100

MANY_COMPONENTS = 5000

# Standard output and METIS's random state both belong to the whole process.
_one_at_a_time = threading.Lock()


def metis(graph: WeightedGraph, parts: int, seed: int, recursive: bool = False) -> np.ndarray:
    """Each node's part, int32 [n]. Parts may come back empty or too large."""
    import pymetis

    graph = _chain_components(graph)
    index = pymetis.zero_copy_dtype()
    with _one_at_a_time, _silenced_stdout():
        result = pymetis.part_graph(
            parts,
            pymetis.CSRAdjacency(graph.indptr.astype(index), graph.indices.astype(index)),
            vweights=graph.node_weights.astype(index),
            eweights=graph.edge_weights.astype(index) if len(graph.edge_weights) else None,
            recursive=recursive,
            options=pymetis.Options(seed=seed),
        )
    return np.array(result.vertex_part, np.int32)


def _chain_components(graph: WeightedGraph) -> WeightedGraph:
    """Join many components by a path of light edges. METIS's time grows with the square of their number."""
    if graph.nodes <= MANY_COMPONENTS:
        return graph
    from scipy.sparse import csgraph, csr_array  # slow to import

    shape = (graph.nodes, graph.nodes)
    weights = graph.edge_weights if len(graph.edge_weights) else np.ones(graph.edges, np.int64)
    links = csr_array((weights, graph.indices, graph.indptr), shape, copy=True)
    count, components = csgraph.connected_components(links, connection="strong")  # needs no transpose
    if count <= MANY_COMPONENTS:
        return graph
    ends = np.unique(components, return_index=True)[1]
    chain = csr_array((np.ones(count - 1, np.int64), (ends[:-1], ends[1:])), shape)
    links = links + chain + chain.T
    return make_graph(links.indptr, links.indices, links.data, graph.node_weights)


@contextmanager
def _silenced_stdout() -> Iterator[None]:
    """METIS complains with printf when a bisection runs out of nodes."""
    try:
        original = os.dup(1)
    except OSError:  # already closed
        yield
        return
    libc = ctypes.CDLL("ucrtbase" if os.name == "nt" else None)
    libc.fflush(None)
    try:
        with open(os.devnull, "wb") as sink:
            os.dup2(sink.fileno(), 1)
        yield
    finally:
        libc.fflush(None)
        os.dup2(original, 1)
        os.close(original)

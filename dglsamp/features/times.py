"""Times as a model reads them: as ages, on a logarithmic scale."""

import numpy as np

from dglsamp.graph.block import Block
from dglsamp.graph.growth import Growth
from dglsamp.graph.topology import Topology
from dglsamp.store.arrays import row_spans
from dglsamp.store.format.manifest import ALWAYS
from dglsamp.store.reader import Store

AGE_KNOTS = 66  # one for each doubling of an age in microseconds
_CHUNK_EDGES = 1 << 23


def age_rows(dates: np.ndarray, times: np.ndarray) -> Block:
    """The ages of `dates` [n, k] at `times` [n]. A date that is not strictly earlier is as good as none."""
    (count, width), now = dates.shape, times[:, None]
    is_past = (dates < now) & (dates != ALWAYS)
    doublings = np.log2(np.where(is_past, now - dates, 1).astype(np.float32).clip(1))
    knots = doublings.astype(np.int64)
    upper = (doublings - knots).astype(np.float32)
    columns = (knots + AGE_KNOTS * np.arange(width))[..., None] + np.arange(2)
    weights = np.stack([is_past - upper, upper], 2)
    return Block(np.arange(count + 1) * 2 * width, columns.ravel(), weights.ravel(), AGE_KNOTS * width)


def edge_times(store: Store, graph: Topology) -> np.ndarray:
    """ALWAYS, and then the distinct times from which edges exist. An edge is no older than either of its ends."""

    def make() -> np.ndarray:
        parts = [np.array([ALWAYS])]
        for kind in store.node_types:
            offsets = graph.indptr[kind.first : kind.first + kind.num_nodes + 1]
            for rows in row_spans(offsets, _CHUNK_EDGES):
                own = offsets[rows.start : rows.stop + 1]
                times = graph.times[own[0] : own[-1]]
                if kind.times is not None:
                    times = np.maximum(times, kind.times[rows].repeat(np.diff(own)))
                parts.append(np.unique(times))
        return np.unique(np.concatenate(parts))

    return graph.derived("edge times", make)


def last_edge_before(store: Store, graph: Topology | Growth, times: np.ndarray) -> np.ndarray:
    """For each of `times`, the latest earlier time of any edge; its own where there is none."""
    if isinstance(graph, Growth):
        added = (graph.new.edge_times(one.index) for one in store.relations)
        sets = [edge_times(graph.new.old_store, graph.graph), np.unique(np.concatenate([[ALWAYS], *added]))]
    else:
        sets = [edge_times(store, graph)]
    last = np.max([known[(np.searchsorted(known, times) - 1).clip(0)] for known in sets], 0)
    return np.where(last > ALWAYS, last, times)

"""Small stores for link tasks."""

import numpy as np
import pyarrow as pa

import dglsamp
from dglsamp.methods.defaults import configure
from dglsamp.runtime.transfer import CPU
from dglsamp.training.setup import Setup

USER_ITEM = {"src_type": "user", "dst_type": "item"}


def random_pairs(nodes, count, seed=0, groups=1):
    """Distinct pairs of distinct nodes. With `groups`, nine in ten lie within one, by the remainder of their ids."""
    rng = np.random.default_rng(seed)
    src, dst = rng.integers(nodes, size=(2, count))
    dst = np.where(rng.random(count) < 0.9, dst // groups * groups + src % groups, dst) % nodes
    first = np.sort(np.unique(np.sort([src, dst], axis=0), return_index=True, axis=1)[1])
    first = first[src[first] != dst[first]]
    return {"src": src[first], "dst": dst[first]}


def stored(path, edges, **options):
    timed = {"time": "time"} if "time" in edges else {}
    dglsamp.ingest(output=path, edges=pa.table(edges), **timed, **options)
    return dglsamp.open(path)


def set_up(graph, task="link", **options):
    return Setup(graph, configure("sage", task=task, **options), CPU)


def edges_of(topology):
    """As (source, target, time), with a time of 0 where there are none."""
    targets = np.arange(topology.num_nodes).repeat(np.diff(topology.indptr))
    times = topology.times if len(topology.times) else 0 * targets
    return list(zip(topology.indices.tolist(), targets.tolist(), times.tolist()))


def adjacency(topology, before=None):
    """Entry (u, v) counts the edges u -> v."""
    matrix = np.zeros((topology.num_nodes,) * 2)
    for source, target, time in edges_of(topology):
        matrix[source, target] += before is None or time < before
    return matrix

"""A typed graph as a store for dglsamp, and as arrays in that store's node order for the peers."""

import tempfile
from pathlib import Path

import numpy as np

import dglsamp
from benchmarks import mag
from benchmarks.speed.job import Job


def _with_reverses(graph):
    """By name, the edges of each relation that ingest makes."""
    edges = {}
    for (source, name, target), (src, dst) in graph.edges.items():
        if source == target:
            edges[name] = np.r_[src, dst], np.r_[dst, src]
        else:
            edges[name], edges[f"rev_{name}"] = (src, dst), (dst, src)
    return edges


def _csc(src, dst, targets, ranks):
    """Each row is in the order of its sources' `ranks`, which are a permutation."""
    indptr = np.r_[0, np.cumsum(np.bincount(dst, minlength=targets))]
    keys = np.sort(dst * len(ranks) + ranks[src])
    return indptr, np.argsort(ranks).astype(np.int32)[keys % len(ranks)]


def write(folder, graph, parts, **splits):
    """`splits` are sets of papers, of which the store gets `train`. Gives what a job must know of the graph."""
    with tempfile.TemporaryDirectory() as scratch:
        dglsamp.ingest(mag.write(graph, splits["train"], Path(scratch)), folder / "graph.store", parts=parts)
    store = dglsamp.open(folder / "graph.store").store
    nodes = {kind.name: kind.ids.to_numpy() for kind in store.node_types}
    rows, names = {name: np.argsort(ids) for name, ids in nodes.items()}, list(nodes)

    arrays = {f"{name}.features": graph.features[name][ids] for name, ids in nodes.items()}
    arrays |= {name: rows[Job.target][papers] for name, papers in splits.items()}
    arrays["labels"] = store.node_type(Job.target).labels.astype(np.int64)
    ranks = {name: np.arange(len(ids)) for name, ids in nodes.items()}
    if graph.times is not None:
        arrays["times"] = ranks[Job.target] = graph.times[nodes[Job.target]]

    relations, edges = [], _with_reverses(graph)
    for relation in store.relations:
        source, name, target = names[relation.source], relation.name, names[relation.target]
        src, dst = edges[name]
        if len(src) != relation.num_edges:
            raise RuntimeError(
                f"the peers have {len(src):,} edges in {name}, but the store {relation.num_edges:,}"
            )
        arrays[f"{name}.indptr"], arrays[f"{name}.indices"] = _csc(
            rows[source][src], rows[target][dst], len(nodes[target]), ranks[source]
        )
        relations.append([source, name, target])
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    widths = {"features": mag.FEATURES, "classes": len(store.node_type(Job.target).classes)}
    return widths | {"node_types": names, "relations": relations, "timed": graph.times is not None}

"""What a run records of its set-up: all that resuming and predicting need, besides weights."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.interop.graph import Graph
from dglsamp.methods.defaults import as_settings
from dglsamp.runtime.run import Run
from dglsamp.tasks.supervised import labelled_split
from dglsamp.training.setup import Setup


def begin_run(run: Run, setup: Setup, resumed: bool) -> None:
    graph = setup.graph
    trained = labelled_split(graph, "train", None if setup.config.inductive else setup.config.split)
    nodes = np.arange(graph.num_nodes()) if setup.keeps_ids else trained
    run.begin(_description(setup), resumed, _ids(graph, nodes, trained))


def _ids(graph: Graph, nodes: np.ndarray, trained: np.ndarray) -> pa.Table:
    """Each node with one of its neighbours, by which a later graph shows that its ids mean the same nodes."""
    ids, topology = graph.store.ids, graph.topology
    starts, first = topology.indptr[nodes], np.zeros(len(nodes), np.int64)
    has_one = topology.indptr[nodes + 1] > starts
    first[has_one] = topology.indices[starts[has_one]]
    neighbours = ids.take(pa.array(first, mask=~has_one))
    return pa.table({"id": ids.take(nodes), "neighbour": neighbours, "trained": np.isin(nodes, trained)})


def _known_labels(setup: Setup) -> dict[str, Any] | None:
    """What the labels of another store must be like for the model to read them."""
    if setup.config.plain or not (target := setup.task.target):
        return None
    known = setup.task.known()
    return {
        "coverage": known.coverage,
        "mean": target.mean(setup.graph.raw_features, known.nodes, known.labels).tolist(),
    }


def _description(setup: Setup) -> dict[str, Any]:
    store = setup.whole.graph.store
    return {
        "settings": as_settings(setup.config),
        "store": {
            "path": str(store.path),
            "fingerprint": store.fingerprint,
            "features": setup.graph.num_features,
            "structure_features": not store.encoding,
            "multilabel": store.multilabel,
            **store.description(),
            "classes": store.classes if setup.task.outputs else [],
        },
        "target": setup.task.target and setup.task.target.description(),
        "known_labels": _known_labels(setup),
        "scaler": asdict(setup.scaler),
        "reading": asdict(setup.reading),
    }

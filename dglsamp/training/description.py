"""What a run records of its set-up: all that resuming and predicting need, besides weights."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.interop.graph import Graph
from dglsamp.methods.defaults import as_settings
from dglsamp.runtime.run import EARLIER, Run
from dglsamp.store.arrays import wrap
from dglsamp.store.format.features import take_or
from dglsamp.training.earlier import EarlierRun
from dglsamp.training.setup import Setup


def begin_run(
    run: Run, setup: Setup, saved: dict[str, Any] | None = None, earlier: EarlierRun | None = None
) -> None:
    """`saved` describes a run that resumes, and `earlier` is the run whose weights it has just been given."""
    init = (
        {"run": str(earlier.run.folder.absolute()), "until": earlier.learnt.until}
        if earlier
        else (saved or {}).get("init")
    )
    run.begin(_description(setup) | ({"init": init} if init else {}), bool(saved), _kept_nodes(setup))
    if earlier:
        run.write_ids(EARLIER, pa.table({"id": earlier.learnt.ids}))


def _kept_nodes(setup: Setup) -> pa.Table:
    """The nodes that trained, and all others that the model knows by their ids."""
    graph, examples, config = setup.graph, setup.graph.examples, setup.config
    is_trained, slots = (
        np.zeros(graph.num_nodes(), bool),
        np.full(graph.num_nodes() if graph.is_typed else 1, -1),
    )
    if not config.predicts_links:
        is_trained[
            examples.nodes_of(examples.labelled_split("train", None if config.inductive else config.split))
        ] = True
    for reading, first in zip(setup.reading.types.nodes if setup.reading.types else (), graph.types.bounds):
        slots[first : first + reading.embeddings] = np.arange(reading.embeddings)
    is_kept = is_trained | (slots >= 0) | bool(setup.keeps_ids)
    keeps_labels = examples.is_given and not graph.is_timed  # the model reads them, and no store holds them
    if keeps_labels:
        is_kept[examples.all] = True
    nodes = np.flatnonzero(is_kept)
    columns = _with_neighbours(graph, nodes) | {"trained": is_trained[nodes]}
    if graph.is_typed:
        columns["embedding"] = slots[nodes]
    if keeps_labels:
        rows = np.where(np.isin(nodes, examples.all), nodes - examples.first, -1)
        assert examples.source.labels is not None
        labels = take_or(examples.source.labels, np.where(is_trained[nodes], rows, -1), 0)
        columns["split"] = take_or(examples.source.split_codes() * examples.source.labelled, rows, 0)
        columns["label"] = wrap(labels, labels.dtype, labels.shape)
    return pa.table(columns)


def _with_neighbours(graph: Graph, nodes: np.ndarray) -> dict[str, Any]:
    """Each node with one of its neighbours, by which a later graph shows that its ids mean the same nodes."""
    ids, topology = graph.node_names, graph.topology
    starts, first = topology.indptr[nodes], np.zeros(len(nodes), np.int64)
    has_one = topology.indptr[nodes + 1] > starts
    first[has_one] = topology.indices[starts[has_one]]
    return {"id": ids.take(nodes), "neighbour": ids.take(pa.array(first, mask=~has_one))}


def _known_labels(setup: Setup) -> dict[str, Any] | None:
    """What the labels of another store must be like for the model to read them."""
    if setup.config.plain or setup.graph.is_timed or not (target := setup.task.target):
        return None
    known = setup.task.known()
    return {
        "coverage": known.coverage,
        "mean": target.mean(setup.graph.raw_features, known.nodes, known.labels).tolist(),
    }


def _description(setup: Setup) -> dict[str, Any]:
    graph = setup.whole.graph
    store = graph.store
    return {
        "settings": as_settings(setup.config),
        "store": {
            "path": str(store.path),
            "fingerprint": store.fingerprint,
            "features": setup.graph.num_features,
            "structure_features": graph.has_made_features,
            **store.description(),
            "multilabel": graph.examples.multilabel,
            "classes": graph.classes if setup.task.outputs else [],
        },
        "examples": graph.examples.digest,
        "target": setup.task.target and setup.task.target.description(),
        "known_labels": _known_labels(setup),
        "scaler": asdict(setup.scaler),
        "reading": setup.reading.description(),
    }

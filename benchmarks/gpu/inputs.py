"""A stand-in with its whole training split: a store for dglsamp, and that store's arrays for the peers.

Training nodes past the last whole batch are left out. So are the test nodes, whose scoring would only take time.
"""

import numpy as np
import pyarrow as pa

import dglsamp
from benchmarks import graphs
from benchmarks.speed.inputs import BATCH, kept, parts_for, scaled_name


def _write(name, scale, folder):
    graph = graphs.generate(name, scale)
    count, train = len(graph.labels), np.flatnonzero(graph.split == 0)
    steps, parts = len(train) // BATCH, parts_for(count)
    if not steps:
        raise SystemExit(f"{len(train)} training nodes are too few for a batch: raise --scale.")
    train, used = train[: steps * BATCH], graph.split == 1
    used[train] = True
    split = pa.array(graphs.SPLITS).take(pa.array(graph.split, mask=~used))
    nodes = pa.table({"id": np.arange(count), "label": graph.labels, "split": split})
    edges, path = pa.table({"src": graph.src, "dst": graph.dst}), folder / "graph.store"
    dglsamp.ingest(output=path, edges=edges, nodes=nodes, features=graph.features, parts=parts)
    store = dglsamp.open(path).store
    ids = store.ids.to_numpy()
    arrays = {
        "indptr": store.indptr.astype(np.int64),
        "indices": np.asarray(store.indices, np.int32),
        "features": graph.features[ids],
        "labels": store.labels.astype(np.int64),
        "train": np.flatnonzero(np.isin(ids, train)),
    }
    for title, array in arrays.items():
        np.save(folder / f"{title}.npy", array)
    widths = {"features": graph.features.shape[1], "classes": len(store.classes)}
    return widths | {"nonzero_share": 1.0, "parts": parts, "epoch_steps": steps}


def prepared(name, scale, home):
    return kept(name, scale, home / scaled_name(name, scale), lambda folder: _write(name, scale, folder))

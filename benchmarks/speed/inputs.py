"""Each graph, prepared once: a store for dglsamp, and arrays that the peers use without converting them.

The benchmark draws its own short training split, so that an epoch takes seconds, and keeps the held-out nodes
out of the store, so that `dglsamp train` spends no time evaluating.
"""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.csv
import scipy.sparse as sp

import dglsamp
from benchmarks import graphs, public
from benchmarks.speed.environments import BUILD

BATCH = 1024
PARTS_A_BATCH = 10
_NODES_A_PART = 500
_HELD_OUT = 4096


@dataclass(frozen=True)
class Shape:
    fanouts: list[int]
    hidden: int
    epoch_steps: int


SHAPES = {
    "reddit": Shape([10, 25], 128, 16),
    "products": Shape([5, 10, 15], 256, 6),
    "arxiv": Shape([5, 10, 15], 256, 16),
    "pubmed": Shape([10, 25], 128, 12),
    "musae-facebook": Shape([10, 25], 128, 12),
}


@dataclass(frozen=True)
class Prepared:
    name: str
    title: str
    folder: Path
    features: int
    classes: int
    parts: int
    epoch_steps: int


def _read_stand_in(folder):
    edges, nodes = (pyarrow.csv.read_csv(folder / f"{name}.csv") for name in ("edges", "nodes"))
    ends = [edges[name].to_numpy().astype(np.int32) for name in ("src", "dst")]
    return *ends, np.load(folder / "features.npy"), nodes["label"].to_numpy()


def _stand_in(name, scale):
    if scale == 1:
        return _read_stand_in(graphs.cached(name))
    with tempfile.TemporaryDirectory() as folder:
        graphs.write(name, Path(folder), scale)
        return _read_stand_in(Path(folder))


def _public(name):
    store = public.store(name).store
    rows = pc.sort_indices(store.ids).to_numpy().astype(np.int64)  # back into the order of the input's ids
    node_of = np.argsort(rows)
    ends = node_of[store.indices], np.repeat(node_of, np.diff(store.indptr))
    return *ends, store.features[rows].astype(np.float32), store.labels[rows]


def _write(folder, shape, src, dst, features, labels):
    import dgl
    import torch

    def save(**arrays):
        for name, array in arrays.items():
            np.save(folder / f"{name}.npy", array)

    count, labels, rng = len(labels), labels.astype(np.int64), np.random.default_rng(0)
    labelled = rng.permutation(np.flatnonzero(labels >= 0))
    steps = min(shape.epoch_steps, len(labelled) * 3 // 4 // BATCH)
    if not steps:
        raise SystemExit(f"{len(labelled)} labelled nodes are too few for a batch: raise --scale.")
    train, held_out = np.split(labelled[: steps * BATCH + _HELD_OUT], [steps * BATCH])
    save(features=features, labels=labels, train=train, held_out=held_out)
    save(seeds=rng.permutation(count)[: min(count // BATCH, 256) * BATCH])

    graph = dgl.graph((torch.tensor(src), torch.tensor(dst)), num_nodes=count)
    graph.ndata.update(feat=torch.from_numpy(features), label=torch.from_numpy(labels))
    graph.ndata["train_mask"] = torch.from_numpy(np.isin(np.arange(count), train))
    parts = PARTS_A_BATCH * max(2, round(count / _NODES_A_PART / PARTS_A_BATCH))
    dglsamp.ingest(graph, folder / "graph.store", parts=parts, overwrite=True)
    store = dglsamp.open(folder / "graph.store").store
    rows = np.argsort(store.ids.to_numpy())
    save(store_rows=rows, parts=np.searchsorted(store.part_bounds, rows, side="right") - 1)

    matrix = sp.csr_matrix((np.ones(len(src), bool), (dst, src)), (count, count))
    matrix = matrix + matrix.T
    matrix.sum_duplicates()
    destinations = np.repeat(np.arange(count), np.diff(matrix.indptr))
    save(indptr=matrix.indptr.astype(np.int64), indices=matrix.indices.astype(np.int32))
    save(edges=np.stack([matrix.indices, destinations]))
    if matrix.nnz != store.num_edges:
        raise SystemExit(f"The peers' graph has {matrix.nnz:,} edges, but the store {store.num_edges:,}.")
    return {
        "features": features.shape[1],
        "classes": len(store.classes),
        "parts": parts,
        "epoch_steps": steps,
    }


def prepared(name, scale):
    generated = name in graphs.SHAPES
    suffix = f"-x{scale:g}" if generated and scale != 1 else ""
    folder = BUILD / "speed" / f"{name}{suffix}"
    sizes = folder / "sizes.json"  # written last
    if not sizes.exists():
        folder.mkdir(parents=True, exist_ok=True)
        arrays = _stand_in(name, scale) if generated else _public(name)
        sizes.write_text(json.dumps(_write(folder, SHAPES[name], *arrays)))
    title = folder.name + " stand-in" * generated
    return Prepared(name, title, folder, **json.loads(sizes.read_text()))

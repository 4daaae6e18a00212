"""Each graph, prepared once: a store for dglsamp, and arrays in the store's node order for the peers.

The benchmark draws its own short training split, so that an epoch takes seconds, and keeps the held-out nodes
out of the store, so that `dglsamp train` spends no time evaluating.
"""

import hashlib
import json
import shutil
import tempfile
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.csv
import scipy.sparse as sp

import dglsamp
from benchmarks import graphs, mag, public
from benchmarks.conditions import BUILD
from benchmarks.speed import typed_inputs

BATCH = 1024
PARTS_A_BATCH = 10
_NODES_A_PART = 500
_HELD_OUT = 4096
SPARSE_SHARE = 0.25  # of non-zeros, below which the peers are offered sparse features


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
    "mag": Shape([10, 10], 64, 16),
    "mag-timed": Shape([10, 10], 64, 16),
}
TYPED = ("mag", "mag-timed")
STAND_INS = (*graphs.SHAPES, *TYPED)


@dataclass(frozen=True)
class Prepared:
    name: str
    scale: float
    folder: Path
    features: int
    nonzero_share: float
    classes: int
    parts: int
    epoch_steps: int
    node_types: list[str] = field(default_factory=list)
    relations: list[list[str]] = field(default_factory=list)
    timed: bool = False

    @property
    def title(self):
        return title_of(self.name, self.scale)

    def in_order(self, order):
        return prepared(self.name, self.scale, order)


def _read_stand_in(folder):
    edges, nodes = (pyarrow.csv.read_csv(folder / f"{name}.csv") for name in ("edges", "nodes"))
    ends = [edges[name].to_numpy().astype(np.int32) for name in ("src", "dst")]
    return *ends, np.load(folder / "features.npy"), nodes["label"].to_numpy()


def _stand_in(name, scale, folder):
    if scale == 1:
        return _read_stand_in(graphs.cached(name))
    graphs.write(name, folder, scale)
    return _read_stand_in(folder)


def _public(name, folder):
    store = dglsamp.open(public.ingested(name, folder / "graph.store")).store
    rows = pc.sort_indices(store.ids).to_numpy().astype(np.int64)  # back into the order of the input's ids
    node_of = np.argsort(rows)
    ends = node_of[store.indices], np.repeat(node_of, np.diff(store.indptr))
    return *ends, store.features[rows].astype(np.float32), store.labels[rows]


def parts_for(nodes):
    return PARTS_A_BATCH * max(2, round(nodes / _NODES_A_PART / PARTS_A_BATCH))


def _split(shape, labels):
    """The nodes that train, those that are held out, and the seeds of the sampling rows."""
    # With the generators' seed, this shuffle would undo part of theirs and favour some communities.
    count, rng = len(labels), np.random.default_rng(1)
    labelled = rng.permutation(np.flatnonzero(labels >= 0))
    steps = min(shape.epoch_steps, len(labelled) * 3 // 4 // BATCH)
    if not steps:
        raise SystemExit(f"{len(labelled)} labelled nodes are too few for a batch: raise --scale.")
    train, held_out = np.split(labelled[: steps * BATCH + _HELD_OUT], [steps * BATCH])
    return train, held_out, rng.permutation(count)[: min(count // BATCH, 256) * BATCH]


def _write_typed(folder, name, scale):
    graph = mag.generate(scale, timed=name == "mag-timed")
    train, held_out, seeds = _split(SHAPES[name], graph.labels)
    parts = parts_for(sum(graph.counts.values()))
    sizes = typed_inputs.write(folder, graph, parts, train=train, held_out=held_out, seeds=seeds)
    return sizes | {"nonzero_share": 1.0, "parts": parts, "epoch_steps": len(train) // BATCH}


def _write(folder, shape, order, src, dst, features, labels):
    import dgl
    import torch

    def save(**arrays):
        for name, array in arrays.items():
            np.save(folder / f"{name}.npy", array)

    count, labels = len(labels), labels.astype(np.int64)
    train, held_out, seeds = _split(shape, labels)

    graph = dgl.graph((torch.tensor(src), torch.tensor(dst)), num_nodes=count)
    graph.ndata.update(feat=torch.from_numpy(features), label=torch.from_numpy(labels))
    graph.ndata["train_mask"] = torch.from_numpy(np.isin(np.arange(count), train))
    parts = parts_for(count)
    dglsamp.ingest(graph, folder / "graph.store", parts=parts if order == "partition" else 1)
    del graph
    store = dglsamp.open(folder / "graph.store").store
    nodes = store.ids.to_numpy()
    if order == "input" and (np.diff(nodes) < 0).any():
        raise RuntimeError("a store of one partition did not keep the input's order")
    rows = np.argsort(nodes)
    save(features=features[nodes], labels=labels[nodes])
    save(train=rows[train], held_out=rows[held_out], seeds=rows[seeds])
    save(parts=np.searchsorted(store.part_bounds, np.arange(count), side="right") - 1)
    nonzero_share = np.count_nonzero(features) / features.size
    if nonzero_share < SPARSE_SHARE:
        sp.save_npz(folder / "features.npz", sp.csr_matrix(features)[nodes])

    rows = rows.astype(np.int32)
    matrix = sp.csr_matrix((np.ones(len(src), bool), (rows[dst], rows[src])), (count, count))
    matrix = matrix + matrix.T
    matrix.sum_duplicates()
    destinations = np.repeat(np.arange(count), np.diff(matrix.indptr))
    save(indptr=matrix.indptr.astype(np.int64), indices=matrix.indices.astype(np.int32))
    save(edges=np.stack([matrix.indices, destinations]))
    if matrix.nnz != store.num_edges:
        raise RuntimeError(f"the peers' graph has {matrix.nnz:,} edges, but the store {store.num_edges:,}")
    return {
        "features": features.shape[1],
        "nonzero_share": nonzero_share,
        "classes": len(store.classes),
        "parts": parts,
        "epoch_steps": len(train) // BATCH,
    }


def _recipe():
    """Changes with the code that makes a prepared graph, ingest included."""
    store = Path(find_spec("dglsamp.store").origin).parent
    sources = [*sorted(Path(__file__).parents[1].glob("*/*inputs.py")), *sorted(store.rglob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def scaled_name(name, scale):
    return f"{name}-x{scale:g}" if name in STAND_INS and scale != 1 else name


def title_of(name, scale):
    return scaled_name(name, scale) + " stand-in" * (name in STAND_INS)


def kept(name, scale, folder, write):
    """`write(folder)` fills the folder and returns the graph's sizes, unless today's code has done so already."""
    sizes, recipe = folder / "sizes.json", folder / "recipe.txt"
    if not (recipe.exists() and recipe.read_text() == _recipe()):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        sizes.write_text(json.dumps(write(folder)))
        recipe.write_text(_recipe())  # last, so that half a folder does not pass for a whole one
    return Prepared(name, scale, folder, **json.loads(sizes.read_text()))


def prepared(name, scale, order="partition"):
    """`order` is that of the nodes, in the store and in the arrays alike: partition or input."""

    def write(folder):
        if name in TYPED:
            return _write_typed(folder, name, scale)
        with tempfile.TemporaryDirectory() as scratch:
            generated = name in graphs.SHAPES
            arrays = _stand_in(name, scale, Path(scratch)) if generated else _public(name, Path(scratch))
        return _write(folder, SHAPES[name], order, *arrays)

    return kept(name, scale, BUILD / "speed" / f"{scaled_name(name, scale)}-{order}", write)

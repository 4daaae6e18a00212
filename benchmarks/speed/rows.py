"""The rows of the table: who takes part, with which settings, and for how many batches."""

from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from benchmarks.speed.inputs import BATCH, PARTS_A_BATCH, SHAPES
from benchmarks.speed.job import Job

NAMES = {"dgl_peer": "DGL", "graphbolt_peer": "GraphBolt", "pyg_peer": "PyG", "plain_peer": "SciPy + DGL"}
COMMAND_LINE = "command_line"


class Entry(NamedTuple):
    side: str
    setting: dict

    def __str__(self):
        setting = ", ".join(f"{name}={value}" for name, value in self.setting.items())
        return NAMES.get(self.side, "dglsamp") + f" ({setting})" * bool(setting)


def _entries(side, **choices):
    return [Entry(side, dict(zip(choices, values))) for values in product(*choices.values())]


_WORKERS, _BITS, _LAYOUTS = (0, 2), (32, 64), ("torch_sparse", "csr")


def _neighbour_peers(workers=_WORKERS, **pyg):
    return [
        *_entries("dgl_peer", bits=[32], fused=[False], workers=workers),  # fused corrupts large int32 graphs
        *_entries("dgl_peer", bits=[64], fused=[True], workers=workers),
        *_entries("graphbolt_peer", bits=[32], workers=workers),
        *_entries("pyg_peer", workers=workers, **pyg),
    ]


def _cluster_peers(**pyg):
    return _entries("dgl_peer", bits=_BITS, workers=_WORKERS) + _entries("pyg_peer", workers=_WORKERS, **pyg)


class Schedule(NamedTuple):
    """Each turn is (untimed steps, timed steps)."""

    probe: tuple[int, int]
    turns: list[tuple[int, int]]


@dataclass(frozen=True)
class Row:
    title: str
    kind: str  # sample, train, infer, start, start-after-imports or memory
    method: str
    peers: list[Entry]
    ours: list[Entry] = field(default_factory=lambda: _entries("our_loaders"))
    skips: tuple[str, ...] = ()  # graphs that it runs on only when asked for by name
    headline: bool = False

    @property
    def fresh_process(self):
        return self.kind in ("start", "start-after-imports", "memory")

    def job(self, graph):
        shape, starts = SHAPES[graph.name], self.kind.startswith("start")
        layers = {"sage": len(shape.fanouts), "cluster": 3}.get(self.method, 2)
        return Job(
            task="sample" if starts else "train" if self.kind == "memory" else self.kind,
            method=self.method,
            widths=[graph.features, *[shape.hidden] * (layers - 1), graph.classes],
            fanouts=shape.fanouts,
            parts=graph.parts,
            batch={"cluster": PARTS_A_BATCH, "saint": 1}.get(self.method, BATCH),
            epoch_steps=graph.parts // PARTS_A_BATCH if self.method == "cluster" else graph.epoch_steps,
            first_only=starts,
        )

    def schedule(self, graph):
        job = self.job(graph)
        large, epoch = graph.name == "products", job.epoch_steps
        if self.kind == "sample":
            turn = (10, 30 if len(job.fanouts) > 2 and self.method in ("sage", "labor") else 100)
            return Schedule(turn if job.subgraphs else (6, turn[1] // 3), [turn] * 5)
        if self.kind == "train":
            steps = epoch * (1 if self.method == "sage" else -(-40 // epoch))
            warm = 84 if large else epoch if len(job.widths) <= 3 else 5 * epoch  # three layers learn late
            probe = (1, 2 if large else 4) if self.method == "sage" else (4, steps)
            return Schedule(probe, [(warm, steps), (0, steps), (0, steps)])
        if self.kind == "infer":
            return Schedule((0, 1), [(0, 1)] if large else [(1, 1), (0, 1), (0, 1)])
        if self.kind == "memory":
            return Schedule((0, 2), [(0, epoch)])
        return Schedule((0, 1), [(0, 1)] * 3)


_TRAIN = _entries(COMMAND_LINE)
_MEDIUM = {"skips": ("products",)}
_LARGE = {"skips": tuple(name for name in SHAPES if name != "products")}
_LAYERWISE = {"fastgcn": "FastGCN", "asgcn": "AS-GCN", "vrgcn": "VR-GCN"}
_PLAIN = _entries("plain_peer", workers=_WORKERS)

ROWS = {
    "sage-sampling": Row("Neighbour sampling", "sample", "sage", _neighbour_peers(), headline=True),
    "sage-dgl-loader": Row(
        "Neighbour sampling in DGL's loader",
        "sample",
        "sage",
        _neighbour_peers(),
        _entries("our_loaders", loader=["dgl"], workers=_WORKERS),
    ),
    "sage-drop-in": Row(
        "Neighbour sampling, drop-in on a DGLGraph",
        "sample",
        "sage",
        _neighbour_peers(),
        _entries("our_loaders", loader=["dgl"], graph=["DGLGraph"], bits=_BITS, workers=_WORKERS),
    ),
    "sage-epoch": Row(
        "GraphSAGE epoch", "train", "sage", _neighbour_peers(layout=_LAYOUTS), _TRAIN, headline=True
    ),
    "cluster-loading": Row("Cluster-GCN loading", "sample", "cluster", _cluster_peers(), **_MEDIUM),
    "cluster-epoch": Row(
        "Cluster-GCN epoch",
        "train",
        "cluster",
        _cluster_peers(layout=_LAYOUTS),
        _TRAIN,
        headline=True,
        **_MEDIUM,
    ),
    **{
        f"{method}-sampling": Row(f"{title} sampling", "sample", method, _PLAIN, **_MEDIUM)
        for method, title in _LAYERWISE.items()
    },
    **{
        f"{method}-epoch": Row(f"{title} epoch", "train", method, _PLAIN, _TRAIN, headline=True, **_MEDIUM)
        for method, title in _LAYERWISE.items()
    },
    "labor-sampling": Row(
        "LABOR sampling",
        "sample",
        "labor",
        _entries("dgl_peer", bits=_BITS, workers=_WORKERS)
        + _entries("graphbolt_peer", bits=[32], workers=_WORKERS),
        **_MEDIUM,
    ),
    "saint-sampling": Row(  # DGL's walk sampler draws int64 roots, which an int32 graph refuses
        "GraphSAINT sampling", "sample", "saint", _entries("dgl_peer", bits=[64], workers=_WORKERS), **_MEDIUM
    ),
    "inference": Row(
        "Whole-graph inference",
        "infer",
        "sage",
        _entries("dgl_peer", bits=[32]) + _entries("pyg_peer", layout=_LAYOUTS),
        _entries("our_models"),
        headline=True,
    ),
    "first-batch": Row("Process start to first batch", "start", "sage", _neighbour_peers([0]), **_LARGE),
    "first-batch-after-imports": Row(
        "Imports done to first batch", "start-after-imports", "sage", _neighbour_peers([0]), **_LARGE
    ),
    "memory": Row(
        "Private memory while training",
        "memory",
        "sage",
        _neighbour_peers([0], layout=_LAYOUTS),
        _TRAIN,
        **_LARGE,
    ),
}

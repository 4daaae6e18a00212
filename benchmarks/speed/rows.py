"""The rows of the table: who takes part, with which settings, and for how many batches."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple

from benchmarks.speed.inputs import BATCH, PARTS_A_BATCH, SHAPES, SPARSE_SHARE, TYPED
from benchmarks.speed.job import Job

NAMES = {"dgl_peer": "DGL", "graphbolt_peer": "GraphBolt", "pyg_peer": "PyG", "plain_peer": "SciPy + DGL"}
COMMAND_LINE = "command_line"
_HOPELESS_SHARE = 0.02  # of non-zeros, below which dense features are not worth a probe


class Entry(NamedTuple):
    side: str
    setting: dict
    order: str = "partition"  # of the nodes

    @property
    def name(self):
        return NAMES.get(self.side, "dglsamp")

    def __str__(self):
        shown = self.setting if self.order == "partition" else self.setting | {"order": self.order}
        setting = ", ".join(f"{name}={value}" for name, value in shown.items())
        return self.name + f" ({setting})" * bool(setting)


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
    graphs: tuple[str, ...] = ("reddit",)  # it runs on others only when asked for by name
    headline: bool = False

    @property
    def allocator(self):
        """Keeping freed blocks saves time and costs memory, so the memory row does not impose it on a peer."""
        return "default" if self.kind == "memory" else "keep-freed"

    @property
    def compares_orders(self):
        return self.peers[0].order == "input"

    def suits(self, graph, both_named):
        """Named together, a row and a graph that is not one of its own go together unless either has types."""
        return graph in self.graphs or (both_named and {graph, *self.graphs}.isdisjoint(TYPED))

    def fresh_process(self, graph):
        """Whether each turn has a process of its own. Two sides' inference on products would not fit in memory."""
        return self.kind not in ("sample", "train") and (self.kind != "infer" or graph.name == "products")

    def peers_on(self, graph):
        """dglsamp multiplies sparse features as such, so GraphSAGE's peers may too."""
        has_model = self.method == "sage" and self.kind in ("train", "infer", "memory")
        if not has_model or self.compares_orders or graph.nonzero_share >= SPARSE_SHARE:
            return self.peers
        sparse = [
            entry._replace(setting=entry.setting | {"sparse": way})
            for entry in self.peers
            for way in ("bags", "csr")
        ]
        return sparse if graph.nonzero_share < _HOPELESS_SHARE else self.peers + sparse

    def job(self, graph):
        shape, starts = SHAPES[graph.name], self.kind.startswith("start")
        layers = {"sage": len(shape.fanouts), "cluster": 3}.get(self.method, 2)
        job = Job(
            task="sample" if starts else "train" if self.kind == "memory" else self.kind,
            method=self.method,
            widths=[graph.features, *[shape.hidden] * (layers - 1), graph.classes],
            fanouts=shape.fanouts,
            parts=graph.parts,
            batch={"cluster": PARTS_A_BATCH, "saint": 1}.get(self.method, BATCH),
            epoch_steps=graph.parts // PARTS_A_BATCH if self.method == "cluster" else graph.epoch_steps,
            first_only=starts,
            node_types=graph.node_types,
            relations=graph.relations,
            timed=graph.timed,
        )
        probe, turns = self.schedule(graph, job)
        return replace(job, steps=sum(probe) + sum(map(sum, turns)))

    def schedule(self, graph, job):
        large, epoch = graph.name == "products", job.epoch_steps
        if self.kind == "sample":
            slow = job.relations or (len(job.fanouts) > 2 and self.method in ("sage", "labor"))
            turn = (10, 30 if slow else 100)
            return Schedule(turn if job.subgraphs else (6, turn[1] // 3), [turn] * 5)
        if self.kind == "train":
            steps = epoch * (1 if self.method == "sage" else -(-40 // epoch))
            probe = (2, 3 if large else 6) if self.method == "sage" else (6, steps)
            # Three layers learn late. `dglsamp train` starts anew at each turn, so the long wait comes last.
            last_warm = epoch * (12 if large else 1 if len(job.widths) <= 3 else 3)
            return Schedule(probe, [(epoch, steps), (epoch, steps), (last_warm, steps)])
        if self.kind == "infer":
            return Schedule((0, 1), [(0, 1)] if large else [(1, 1), (0, 1), (0, 1)])
        if self.kind == "memory":
            return Schedule((0, 2), [(0, epoch)])
        return Schedule((0, 1), [(0, 1)] * 3)


_TRAIN = _entries(COMMAND_LINE)
_DGL_TRAIN = _entries("dgl_peer", bits=[64], fused=[True], workers=[0])
_ALL = tuple(name for name in SHAPES if name not in TYPED)
_LARGE, _BOTH = ("products",), ("reddit", "products")
_LAYERWISE = {"fastgcn": "FastGCN", "asgcn": "AS-GCN", "vrgcn": "VR-GCN"}
_PLAIN = _entries("plain_peer", workers=_WORKERS)


def _order_row(title, entries):
    shuffled = [entry._replace(order="input") for entry in entries]
    return Row(title, "train", "sage", shuffled, entries)


ROWS = {
    "sage-sampling": Row(
        "Neighbour sampling", "sample", "sage", _neighbour_peers(), graphs=_ALL, headline=True
    ),
    "sage-dgl-loader": Row(
        "Neighbour sampling in DGL's loader",
        "sample",
        "sage",
        _neighbour_peers(),
        _entries("our_loaders", loader=["dgl"], workers=_WORKERS),
        _BOTH,
    ),
    "sage-drop-in": Row(
        "Neighbour sampling, drop-in on a DGLGraph",
        "sample",
        "sage",
        _neighbour_peers(),
        _entries("our_loaders", loader=["dgl"], graph=["DGLGraph"], bits=_BITS, workers=_WORKERS),
        _BOTH,
    ),
    "sage-epoch": Row(
        "GraphSAGE epoch", "train", "sage", _neighbour_peers(layout=_LAYOUTS), _TRAIN, _ALL, headline=True
    ),
    "cluster-loading": Row("Cluster-GCN loading", "sample", "cluster", _cluster_peers()),
    "cluster-epoch": Row(
        "Cluster-GCN epoch", "train", "cluster", _cluster_peers(layout=_LAYOUTS), _TRAIN, headline=True
    ),
    **{
        f"{method}-sampling": Row(f"{title} sampling", "sample", method, _PLAIN)
        for method, title in _LAYERWISE.items()
    },
    **{
        f"{method}-epoch": Row(f"{title} epoch", "train", method, _PLAIN, _TRAIN, headline=True)
        for method, title in _LAYERWISE.items()
    },
    "labor-sampling": Row(
        "LABOR sampling",
        "sample",
        "labor",
        _entries("dgl_peer", bits=_BITS, workers=_WORKERS)
        + _entries("graphbolt_peer", bits=[32], workers=_WORKERS),
    ),
    "saint-sampling": Row(  # DGL's walk sampler draws int64 roots, which an int32 graph refuses
        "GraphSAINT sampling", "sample", "saint", _entries("dgl_peer", bits=[64], workers=_WORKERS)
    ),
    "typed-sampling": Row(
        "Typed sampling", "sample", "sage", _neighbour_peers(), graphs=("mag",), headline=True
    ),
    "timed-sampling": Row(
        "Timed sampling",
        "sample",
        "sage",
        [entry for entry in _neighbour_peers() if entry.side != "dgl_peer"],
        graphs=("mag-timed",),
        headline=True,
    ),
    "rgcn-epoch": Row(
        "R-GCN epoch", "train", "sage", _neighbour_peers(layout=_LAYOUTS), _TRAIN, ("mag",), headline=True
    ),
    "order": _order_row("GraphSAGE epoch in dglsamp", _TRAIN),
    "order-dgl": _order_row("GraphSAGE epoch in DGL", _DGL_TRAIN),
    "inference": Row(
        "Whole-graph inference",
        "infer",
        "sage",
        _entries("dgl_peer", bits=[32]) + _entries("pyg_peer", layout=_LAYOUTS),
        _entries("our_models"),
        _ALL,
        headline=True,
    ),
    "first-batch": Row("Process start to first batch", "start", "sage", _neighbour_peers([0]), graphs=_LARGE),
    "first-batch-after-imports": Row(
        "Imports done to first batch", "start-after-imports", "sage", _neighbour_peers([0]), graphs=_LARGE
    ),
    "memory": Row(
        "Private memory while training",
        "memory",
        "sage",
        _neighbour_peers([0], layout=_LAYOUTS),
        _TRAIN,
        _LARGE,
    ),
}

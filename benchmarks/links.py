"""The tables of the link tasks: `python -m benchmarks.links [accuracy] [step] [lists] [large]`."""

import json
import subprocess
import tempfile
import time
from itertools import islice
from statistics import median

import numpy as np
import pyarrow as pa
import torch

import dglsamp
from benchmarks import conditions, graphs, link_sides
from benchmarks.link_inputs import public_store, purchases
from benchmarks.public import STORES, command_for, print_header, print_row, spread
from benchmarks.speed.environments import python_for
from dglsamp.tasks.standing import best_baseline

PUBLIC = {
    "seal-pb": "link",
    "cora": "link",
    "pubmed": "link",
    "collegemsg": "link",
    "lastfm": "recommend",
    "ml-latest-small": "recommend",
}
_QUICK = "seal-pb", "cora"
_DGL_SETTINGS = [
    {"bits": bits, "fused": bits == 64, "workers": workers} for bits in (32, 64) for workers in (0, 2)
]


def _print_scores(name, task, runs):
    metric = runs[0]["metric"]
    best = best_baseline(runs[0]["baselines"], metric)
    theirs = spread(run["baselines"][best]["test"] for run in runs)
    print_row(name, task, metric, spread(run["test"] for run in runs), f"{theirs} ({best})")


def accuracy(names=PUBLIC):
    print_header("data", "task", "metric", "test", "best baseline")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            runs = [
                dglsamp.train(
                    public_store(name, seed), output=f"{folder}/{seed}", task=PUBLIC[name], seed=seed
                )
                for seed in range(3 if name in _QUICK else 1)
            ]
        _print_scores(name, PUBLIC[name], runs)


def large():
    print_header("data", "task", "metric", "test", "best baseline")
    with tempfile.TemporaryDirectory() as folder:
        store, start = purchases(30_000, 40_000, 1_100_000), time.perf_counter()
        result = dglsamp.train(store, output=folder, task="recommend", seconds=600)
    _print_scores(f"purchases, in {time.perf_counter() - start:.0f} s", "recommend", [result])


def _stand_in(name, with_features):
    path = STORES / f"links-{name}-{with_features}"
    if not path.exists():
        graph = graphs.generate(name)
        nodes = {"nodes": pa.table({"id": np.arange(len(graph.labels))}), "features": graph.features}
        path.parent.mkdir(parents=True, exist_ok=True)
        edges = pa.table({"src": graph.src, "dst": graph.dst})
        dglsamp.ingest(output=path, edges=edges, **nodes if with_features else {})
    return path


def _side(side, **setting):
    command = [
        python_for(side),
        "-m",
        "benchmarks.link_sides",
        json.dumps({"side": side} | setting, default=str),
    ]
    output = subprocess.check_output(
        command, cwd=conditions.ROOT, env=conditions.environment("keep-freed") | {"PYTHONWARNINGS": "ignore"}
    )
    return json.loads(output.splitlines()[-1])


def _write_for_peer(store, path):
    setup = link_sides.our_trainer(store).setup
    (sources, targets, _), size = setup.task.links.all.take(setup.task.nodes), setup.graph.num_nodes()
    steps = [step.pairs for step, _ in islice(setup.plan.steps(0), link_sides.WARM + link_sides.TIMED)]
    ends = np.sort(np.hstack([pairs[:2] for pairs in steps]), axis=0)
    order = np.searchsorted(sources * size + targets, ends[0] * size + ends[1])
    features = setup.graph.store.features if setup.graph.store.encoding else np.empty((size, 0), np.float32)
    np.savez(
        path, sources=sources, targets=targets, features=features, order=order, batch=len(steps[0].times)
    )


def step(rounds=3):
    print_header("graph", "ratio (range)", "dglsamp", "DGL", "edges (ours / DGL)", "with the default score")
    for name, with_features in (("arxiv", True), ("arxiv", False)):
        store = _stand_in(name, with_features).absolute()
        with tempfile.NamedTemporaryFile(suffix=".npz") as arrays:
            _write_for_peer(store, arrays.name)
            setting = min(
                _DGL_SETTINGS, key=lambda one: _side("dgl_peer", arrays=arrays.name, **one)["seconds"]
            )
            turns = [
                (_side("ours", store=store, plain=True), _side("dgl_peer", arrays=arrays.name, **setting))
                for _ in range(rounds)
            ]
        ratios = [theirs["seconds"] / ours["seconds"] for ours, theirs in turns]
        print_row(
            name + ", no features" * (not with_features),
            f"**{median(ratios):.1f}x** ({min(ratios):.1f} to {max(ratios):.1f})",
            *(f"{1000 * median(turn['seconds'] for turn in side):.0f} ms" for side in zip(*turns)),
            " / ".join(f"{side['edges']:,.0f}" for side in turns[0]),
            f"{1000 * _side('ours', store=store, plain=False)['seconds']:.0f} ms",
        )


def _bare_product(multiply, count, width):
    """Into a buffer that exists already, 512 rows at a time."""
    left, right, out = torch.randn(count, width), torch.randn(count, width), torch.zeros(512, count)
    start = time.perf_counter()
    for rows in left.split(512):
        multiply(rows, right.T, out[: len(rows)])
    return time.perf_counter() - start


def lists(count=100_000):
    print_header(
        "users and items", "links", "top-20 lists", "product in torch", "in NumPy", "over the quicker"
    )
    with tempfile.TemporaryDirectory() as folder:
        store = purchases(count, count, 20 * count)
        dglsamp.train(store, output=f"{folder}/run", task="recommend", epochs=1, baselines=False)
        dglsamp.predict(f"{folder}/run", examples=pa.table({"id": [0]}))
        start = time.perf_counter()
        dglsamp.predict(f"{folder}/run", f"{folder}/lists.parquet", top_k=20)
        ours = time.perf_counter() - start
    products = [
        _bare_product(multiply, count, link_sides.HIDDEN)
        for multiply in (
            lambda left, right, out: torch.mm(left, right, out=out),
            lambda left, right, out: np.matmul(left.numpy(), right.numpy(), out=out.numpy()),
        )
    ]
    times = (f"{seconds:.1f} s" for seconds in (ours, *products))
    print_row(f"{count:,}", f"{20 * count:,}", *times, f"{ours / min(products):.2f}")


main = command_for(accuracy, step, lists, large)

if __name__ == "__main__":
    main()

"""Times the features that no peer row covers: `python -m benchmarks.wide`. It needs $DGLSAMP_DATA."""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np

import dglsamp
from benchmarks import graphs
from benchmarks.public import print_header, print_row, store
from dglsamp.methods import METHODS
from dglsamp.methods.defaults import configure
from dglsamp.runtime.process import reused_memory
from dglsamp.runtime.run import Run
from dglsamp.runtime.transfer import CPU
from dglsamp.training.setup import Setup
from dglsamp.training.trainer import Trainer

VARIANTS = ["", "--aggregator pool", "--aggregator lstm", "--unsupervised", "--inductive", "--procs 2"]
HUB_EDGES = 1_000_000


def command(*words, **environment):
    """Seconds for the whole process, and what it printed."""
    start = time.perf_counter()
    line = [sys.executable, "-m", "dglsamp", *map(str, words), "--json"]
    printed = subprocess.run(line, capture_output=True, check=True, env=os.environ | environment).stdout
    return time.perf_counter() - start, json.loads(printed)


def stand_in(folder, scale):
    graphs.write("arxiv", folder / "files", scale)
    return dglsamp.ingest(folder / "files", folder / f"arxiv-{scale}")["store"]


def with_hub(folder):
    rng, leaves = np.random.default_rng(0), np.arange(1, HUB_EDGES + 1)
    edges = {"src": np.r_[0 * leaves, leaves], "dst": np.r_[leaves, rng.permutation(leaves)]}
    edges["weight"] = rng.random(2 * HUB_EDGES)
    nodes = {
        "features": rng.random((HUB_EDGES + 1, 32), np.float32),
        "labels": rng.integers(5, size=HUB_EDGES + 1),
    }
    return dglsamp.ingest(output=folder / "hub", edges=edges, **nodes)["store"]


def step_time(path, method, **options):
    """The median of 20 steps after 5, sampling included, at a fixed batch size."""
    sizes = {"cluster": {"parts_per_batch": 8}, "saint": {"budget": 700, "coverage": 1}}
    options = (
        sizes.get(method, {"batch_size": 256})
        | {"hidden": 128, "dropout": 0.5, "input_dropout": 0.0, "plain": True}
        | options
    )
    with reused_memory():
        trainer, marks = Trainer(Setup(dglsamp.open(path), configure(method, **options), CPU)), []
        epochs = (trainer.setup.batches(epoch, 0, trainer.setup.sampler.snapshot()) for epoch in range(25))
        for batch in islice((batch for epoch in epochs for batch in epoch), 26):
            trainer.step(batch, batch.count)
            marks.append(time.perf_counter())
    return f"{1e3 * np.median(np.diff(marks)[5:]):.1f}"


def main(folder):
    run, (small, large), hub = (
        folder / "run",
        (stand_in(folder, scale) for scale in (0.2, 2)),
        with_hub(folder),
    )
    print_header("ms a step", "34k nodes", "339k nodes", "a million-edge hub")
    for method in (name for name in METHODS if name != "full"):
        print_row(method, *(step_time(path, method) for path in (small, large, hub)))
    print_row("sage --weighted-sampling", "", "", step_time(hub, "sage", weighted_sampling=True))

    def epoch(path, options):
        command("train", path, "-o", run, "--overwrite", "--epochs=2", "--seconds=3", *options.split())
        last = Run(run).metrics()[-1]
        before = sum(row["elapsed"] for row in Run(run).metrics()[-2:-1])
        return f"{last['seconds'] / last['share']:.3g} + {last['elapsed'] - before - last['seconds']:.2g}"

    paths = {"34k nodes": small, "musae-facebook": store("musae-facebook").store.path}
    print_header("sage: s an epoch + s to validate", *paths)
    for options in VARIANTS:
        print_row(options or "defaults", *(epoch(path, options) for path in paths.values()))

    cora = ["train", store("cora").store.path, "-o", run, "--overwrite"]
    print_header("whole command", "s")
    print_row("train on Cora", f"{min(command(*cora)[0] for _ in range(2)):.1f}")
    print_row("the same, compiling", f"{command(*cora, NUMBA_CACHE_DIR=str(folder / 'kernels'))[0]:.1f}")
    command("train", large, "-o", run, "--overwrite", "--seconds=1")
    for name in ("out.parquet", "out.csv"):
        print_row(f"predict 339k nodes to {name}", f"{command('predict', run, '-o', folder / name)[0]:.1f}")
    print_row("export 339k nodes", f"{command('export', large, '-o', folder / 'export')[0]:.1f}")
    print_row("verify 339k nodes", f"{command('verify', large)[0]:.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))

"""Whole runs of `dglsamp.train` in one process, timed by their own metrics."""

import gc
import json
import tempfile
import time
from pathlib import Path
from statistics import fmean

import torch

import dglsamp


def train(data, job, **setting):
    return data.folder / "graph.store", job, job.options | {"amp": job.amp, "patience": 0} | setting


def _validation_seconds(epochs):
    return epochs[-1]["elapsed"] - sum(epoch["elapsed"] for epoch in epochs[-2:-1]) - epochs[-1]["seconds"]


def turn(run, warm, count, save):
    """A new run of `warm + count` steps, in whole epochs. GraphSAGE also predicts, from opening the run to a table."""
    store, job, options = run
    place = {"device": job.device, "procs": 1}
    with tempfile.TemporaryDirectory() as scratch:
        folder, answer = Path(scratch, "run"), {}
        dglsamp.train(store, job.method, folder, epochs=(warm + count) // job.epoch_steps, **place, **options)
        epochs = list(map(json.loads, (folder / "metrics.jsonl").read_text().splitlines()))
        if job.method == "sage":
            start = time.perf_counter()
            dglsamp.predict(folder, **place)
            answer["predict"] = time.perf_counter() - start
    gc.collect()
    torch.cuda.empty_cache()  # the other sides have the GPU next

    def mean(name):
        return fmean(epoch[name] for epoch in epochs[warm // job.epoch_steps :])

    answer |= {"value": mean("seconds") / job.epoch_steps, "waiting": mean("waiting") / mean("seconds")}
    return answer | {
        "edges": mean("edges_per_batch"),
        "loss": mean("loss"),
        "validation": _validation_seconds(epochs),
    }

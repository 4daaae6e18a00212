"""How long each side takes to 99% of the best peer's final validation score."""

import json
import math
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import click
import numpy as np
import pyarrow.csv

import dglsamp
from benchmarks import conditions, graphs
from benchmarks.public import print_header, print_row
from benchmarks.speed.environments import python_for
from benchmarks.speed.inputs import BATCH, PARTS_A_BATCH, prepared
from benchmarks.speed.job import Job

SHARE = 0.99
METHODS = "sage", "fastgcn", "vrgcn", "asgcn", "cluster"


def curve(command, cache, is_done=lambda point: False):
    """The points that a side prints, until it ends or is done. Its cache starts empty."""
    points, environment = [], conditions.environment("keep-freed") | {"DGLSAMP_CACHE": str(cache)}
    words = [str(time.time()) if word is None else str(word) for word in command]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, text=True, cwd=conditions.ROOT, env=environment
    ) as side:
        for line in side.stdout:
            points.append(json.loads(line))
            if is_done(points[-1]):
                side.send_signal(signal.SIGINT)
                break
    return points


def seconds_to(points, target):
    return next((point["seconds"] for point in points if point["val"] >= target), math.inf)


def _peer_curves(graph, files, folder, epochs):
    """Two layers of width 128, as dglsamp's default has."""
    ids = dglsamp.open(graph.folder / "graph.store").store.ids.to_numpy()
    splits = pyarrow.csv.read_csv(files / "nodes.csv")["split"].to_numpy()[ids]
    np.savez(folder / "split.npz", **{name: np.flatnonzero(splits == name) for name in ("train", "val")})
    for method, batch, steps in (
        ("sage", BATCH, np.count_nonzero(splits == "train") // BATCH),
        ("cluster", PARTS_A_BATCH, graph.parts // PARTS_A_BATCH),
    ):
        widths, steps = [graph.features, 128, graph.classes], int(steps)
        job = Job("train", method, widths, [25, 10], graph.parts, batch, steps, steps=steps * epochs)
        given = graph.folder, folder / "split.npz", json.dumps(asdict(job)), None, [steps] * epochs
        yield method, curve([python_for("dgl_peer"), "-m", "benchmarks.convergence.peer", *given], folder)


@click.command()
@click.argument("name", type=click.Choice(["products", "reddit", "arxiv"]))
@click.option(
    "--epochs", default=5, show_default=True, help="After which a peer's best score is its final one."
)
def main(name, epochs):
    graph, files = prepared(name, 1), graphs.cached(name)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tables = {role: files / f"{role}.csv" for role in ("edges", "nodes")}
        dglsamp.ingest(output=folder / "store", features=files / "features.npy", **tables)
        curves = {f"DGL, {method}": points for method, points in _peer_curves(graph, files, folder, epochs)}
        target = SHARE * max(point["val"] for points in curves.values() for point in points)
        peer = min(seconds_to(points, target) for points in curves.values())
        for method in METHODS:
            with tempfile.TemporaryDirectory() as cache:
                command = [
                    sys.executable,
                    "-m",
                    "benchmarks.convergence.ours",
                    folder / "store",
                    method,
                    None,
                ]
                curves[method] = curve(
                    command, cache, lambda point: point["val"] >= target or point["seconds"] > peer
                )
    print_header(f"{name}, to {target:.4f}", "seconds", "ratio", "validations", "best score")
    for side, points in curves.items():
        seconds, count = (
            seconds_to(points, target),
            sum(point["seconds"] <= seconds_to(points, target) for point in points),
        )
        times = ("not in time", "") if math.isinf(seconds) else (f"{seconds:.1f}", f"{peer / seconds:.1f}")
        print_row(
            side,
            *times,
            count,
            f"{max(point['val'] for point in points):.4f}",
        )


if __name__ == "__main__":
    main()

"""Appending the last 1% of a stand-in's nodes, beside ingesting all of it: `python -m benchmarks.append`.

Each side is a whole process, imports included. Its files are in the page cache, and nothing is waiting to be
written to disk when it starts. Linux only.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.conditions import BUILD
from benchmarks.ingest import INPUTS, PARTS, stand_in
from benchmarks.public import print_header, print_row
from dglsamp.store.arrays import spans
from dglsamp.store.reader import Store
from dglsamp.store.verify import verify


def cut(whole: Path, old: Path, new: Path, share: float) -> None:
    """The last nodes and all their edges are new."""
    nodes, edges = (pyarrow.csv.read_csv(whole / name) for name in ("nodes.csv", "edges.csv"))
    count = len(nodes) - max(round(share * len(nodes)), 1)
    is_old = pc.less(pc.max_element_wise(edges["src"], edges["dst"]), count)
    for folder, rows, is_own in ((old, slice(count), is_old), (new, slice(count, None), pc.invert(is_old))):
        folder.mkdir()
        pyarrow.csv.write_csv(nodes[rows], folder / "nodes.csv")
        pyarrow.csv.write_csv(edges.filter(is_own), folder / "edges.csv")
        np.save(folder / "features.npy", np.load(whole / "features.npy", mmap_mode="r")[rows])


def ingest(folder: Path, store: Path, *options: str) -> dict:
    files = [word for file in INPUTS for word in (f"--{Path(file).stem}", folder / file)]
    os.sync()
    start = time.perf_counter()
    words = [sys.executable, "-m", "dglsamp", "ingest", *files, "-o", store, "--json", *options]
    done = subprocess.run(words, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        raise click.ClickException(done.stderr[-2000:])
    return json.loads(done.stdout) | {"seconds": seconds}


def _pairs(store: Store) -> np.ndarray:
    ids = np.asarray(store.ids)
    return np.sort(ids.repeat(np.diff(store.indptr)) * store.num_nodes + ids[store.indices])


def differences(one: Store, other: Store) -> list[str]:
    """What differs, by id."""
    if (one.num_nodes, one.classes) != (other.num_nodes, other.classes):
        return ["nodes or classes"]
    rows = other.node_types[0].find(one.ids)
    own, theirs = one.feature_blocks[0], other.feature_blocks[0]
    chunks = (np.arange(span.start, span.stop) for span in spans(len(rows), 4096))
    same = {
        "ids": (rows >= 0).all(),
        "edges": np.array_equal(_pairs(one), _pairs(other)),
        "features": all(np.array_equal(own.take(chunk), theirs.take(rows[chunk])) for chunk in chunks),
        "labels": np.array_equal(one.labels, other.labels[rows]),
        "splits": np.array_equal(one.split_codes(), other.split_codes()[rows]),
    }
    return [name for name, holds in same.items() if not holds]


@click.command()
@click.argument("name", type=click.Choice(list(PARTS)), default="reddit")
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies the nodes.")
@click.option("--share", type=click.FloatRange(0, 0.9), default=0.01, show_default=True, help="Of new nodes.")
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True)
def main(name: str, scale: float, share: float, repeats: int) -> None:
    """Print the median times, and check that both sides hold the same graph."""
    whole, runs = stand_in(name, scale), {"ingest": [], "append": []}
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        old, new, before, grown, everything = (Path(scratch, one) for one in ("old", "new", "1", "2", "3"))
        cut(whole, old, new, share)
        ingest(old, before)
        for _ in range(repeats):
            for store in (grown, everything):
                shutil.rmtree(store, ignore_errors=True)
            shutil.copytree(before, grown)
            runs["append"].append(ingest(new, grown, "--append"))
            runs["ingest"].append(ingest(whole, everything))
        verify(grown)
        if different := differences(Store(grown), Store(everything)):
            raise click.ClickException(f"The two stores differ in their {' and '.join(different)}.")
    seconds = {side: statistics.median(one["seconds"] for one in own) for side, own in runs.items()}
    print_header("Side", "Node rows", "Edge rows", "Seconds", "Edge cut")
    for side, (*_, last) in runs.items():
        counts = (f"{last[key]:,}" for key in ("node_rows_read", "edge_rows_read"))
        print_row(side, *counts, f"{seconds[side]:.2f}", f"{last['edge_cut']:.1%}")
    click.echo(f"\nThe graphs are equal. Appending was {seconds['ingest'] / seconds['append']:.1f}x as fast.")


if __name__ == "__main__":
    main()

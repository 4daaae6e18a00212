"""The public graphs under $DGLSAMP_DATA as stores, and repeated training on them."""

import os
import statistics
import tempfile
from pathlib import Path

import dglsamp

STORES = Path("build/benchmarks/stores")
PLANETOID = ("cora", "citeseer", "pubmed")


def ingested(name, path):
    """`name` is a folder under $DGLSAMP_DATA, or one of PLANETOID."""
    if "DGLSAMP_DATA" not in os.environ:
        raise SystemExit("Set DGLSAMP_DATA to the folder of public graphs: see docs/accuracy.md.")
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = f"planetoid-{name}" if name in PLANETOID else name
    dglsamp.ingest(Path(os.environ["DGLSAMP_DATA"]) / folder, path)
    return path


def store(name):
    path = STORES / name
    return dglsamp.open(path if path.exists() else ingested(name, path))


def results(name, method, seeds, **options):
    """One result for each seed."""
    graph = store(name)
    with tempfile.TemporaryDirectory() as folder:
        return [dglsamp.train(graph, method, folder, overwrite=True, seed=seed, **options) for seed in seeds]


def spread(values):
    values = list(values)
    return f"{statistics.mean(values):.3f} ± {statistics.stdev(values) if len(values) > 1 else 0:.3f}"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))

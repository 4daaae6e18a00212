"""The public graphs under $DGLSAMP_DATA as stores, and repeated training on them."""

import os
import statistics
import tempfile
from pathlib import Path

import click

import dglsamp

STORES = Path("build/benchmarks/stores")
PLANETOID = ("cora", "citeseer", "pubmed")
_COUNTIES = {"edges": Path("us-county/borders.csv"), "nodes": Path("us-county/counties.csv")}
TASKS = {  # the options of `ingest`
    "tolokers": {"source": Path("npz/tolokers.npz")},
    "facebook": {
        "edges": Path("musae-facebook/facebook_edges.csv"),
        "nodes": Path("musae-facebook/facebook_target.csv"),
        "id": "id",
        "label": "page_type",
        "feature_columns": "none",
    },
    "airports": {
        "edges": Path("usa-airports/usa-airports.edgelist"),
        "labels": Path("usa-airports/labels-usa-airports.txt"),
    },
    "actor": {"source": Path("npz/actor.npz")},
    "election": _COUNTIES | {"label": "election"},
    "income": _COUNTIES | {"label": "income"},
}


def data_folder():
    if "DGLSAMP_DATA" not in os.environ:
        raise SystemExit("Set DGLSAMP_DATA to the folder of public graphs: see docs/accuracy.md.")
    return Path(os.environ["DGLSAMP_DATA"])


def ingested(name, path, seed=0):
    """`name` is a folder under $DGLSAMP_DATA, or one of PLANETOID or TASKS. `seed` draws a split that it lacks."""
    path.parent.mkdir(parents=True, exist_ok=True)
    options = TASKS.get(name) or {"source": Path(f"planetoid-{name}" if name in PLANETOID else name)}
    data = data_folder()
    dglsamp.ingest(
        output=path,
        seed=seed,
        **{key: data / value if isinstance(value, Path) else value for key, value in options.items()},
    )
    return path


def store(name, seed=0):
    path = STORES / f"{name}-{seed}"
    return dglsamp.open(path if path.exists() else ingested(name, path, seed))


def results(name, method, seeds, **options):
    """One result for each seed."""
    graph = store(name)
    options = {"baselines": False} | options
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


def command_for(*tables):
    """It prints the tables that are named, or all."""
    by_name = {table.__name__: table for table in tables}

    @click.command()
    @click.argument("names", nargs=-1, type=click.Choice(list(by_name)))
    def main(names):
        for name in names or by_name:
            by_name[name]()

    return main

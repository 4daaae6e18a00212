"""`dglsamp.compare`: train several methods on one graph under one time budget, and say which to use."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dglsamp.comparison.report import page
from dglsamp.comparison.verdict import judge
from dglsamp.config import COMPARED, checked_number, train_command
from dglsamp.features.scaling import Scaler
from dglsamp.interop.graph import Graph, open
from dglsamp.methods import METHODS, method_names
from dglsamp.methods.defaults import checked_options, configure
from dglsamp.runtime.folders import writable_folder
from dglsamp.runtime.process import choose_device
from dglsamp.runtime.progress import Report, silent
from dglsamp.store.atomic import replacing
from dglsamp.store.errors import DglsampError
from dglsamp.tasks.supervised import Supervised, required_split
from dglsamp.training.examples import with_examples_file
from dglsamp.training.setup import checked_graph

DATA, PAGE = "compare.json", "report.html"
_FULL_BATCH_EDGES = 50_000_000  # past this, `full` is left out unless it is asked for


def compare(
    graph: Graph | str | os.PathLike,
    methods: Sequence[str] | str | None = None,
    output: str | os.PathLike | None = None,
    *,
    seeds: int = 3,
    device: str = "auto",
    overwrite: bool = False,
    progress: Report | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Return the comparison, and write it to the folder `output` as JSON and as an HTML report.

    `options` go to every method. `seconds`, the budget of each run, follows the graph's size by default.
    """
    graph, report, options = open(graph), progress or silent, with_examples_file(options)
    names = _method_names(methods, graph)
    seeds = checked_number("seeds", seeds, int, 1, 100)
    if unknown := options.keys() - set(COMPARED):
        raise DglsampError(f"compare takes {', '.join(COMPARED)}, not {', '.join(sorted(unknown))}")
    given = checked_options(names[0], options)
    if given.get("layers", 2) < 2:
        raise DglsampError(
            "compare measures the aggregation of a hidden layer, so it needs --layers 2 or more"
        )
    options = {"seconds": round(min(600, max(5, graph.num_edges() / 1e6)))} | given
    config = configure(names[0], **given)
    if config.predicts_links:
        raise DglsampError(
            f"compare sets the samplers beside each other on labels: for --task {config.task}, use tune"
        )
    graph = checked_graph(graph, config)
    required_split(graph, "val", config.split)
    folder = None if output is None else Path(output).expanduser()
    if folder is not None:
        if not overwrite and any((folder / name).exists() for name in (DATA, PAGE)):
            raise DglsampError(f"{folder} holds a comparison: pass --overwrite or another -o")
        writable_folder(folder)
    report("Scoring the baselines")
    task = Supervised(graph, graph, replace(config, inductive=False))
    raw = graph.raw_features
    scaler = Scaler.fit(config.scale, raw, task.nodes, by_quantiles=True) if raw.blocks else Scaler()
    result: dict[str, Any] = {
        "store": str(graph.store.path),
        "name": graph.store.path.name,
        "nodes": graph.num_nodes(),
        "edges": graph.num_edges(),
        "classes": graph.classes,
        "metric": task.metric,
        "baselines": task.standing(scaler, None, None)["baselines"],
        "seeds": seeds,
        "seconds": options["seconds"],
        "device": choose_device(device).type,
        "report": folder and str(folder / PAGE),
        "methods": [],
    }
    kept = {name: value for name, value in given.items() if name != "seconds"}
    for done, name in enumerate(names):
        runs = f"{seeds} {'runs' if seeds > 1 else 'run'} of at most {options['seconds']:g} s"
        report(f"Training {name}: {runs}, then measuring its bias and variance", done / len(names))
        job = dict(store=result["store"], method=name, seeds=seeds, device=str(device), options=options)
        result["methods"].append({"method": name} | _trial(job))
        if open(result["store"]).store.fingerprint != graph.store.fingerprint:  # each trial opens it anew
            raise DglsampError(f"{result['store']} was replaced during the comparison: run it again")
        result |= judge(result["methods"], task.metric, result["baselines"])
        result["command"] = result["recommended"] and train_command(
            result["store"], {"method": result["recommended"]} | kept
        )
        # After each method, so that an interruption loses little. Failures alone replace no comparison.
        if folder is not None and result["recommended"]:
            for file_name, text in ((DATA, json.dumps(result)), (PAGE, page(result))):
                with replacing(folder / file_name) as file:
                    file.write(text.encode())
    if result["recommended"] is None:
        raise DglsampError(f"every method failed; {names[0]} said: {result['methods'][0]['error']}")
    return result


def _method_names(methods: Sequence[str] | str | None, graph: Graph) -> list[str]:
    if not methods:
        able = (name for name, method in METHODS.items() if not method.refusal(graph))
        return [name for name in able if name != "full" or graph.num_edges() <= _FULL_BATCH_EDGES]
    return method_names(methods)


def _trial(job: dict[str, Any]) -> dict[str, Any]:
    command = [sys.executable, "-m", "dglsamp.comparison.trial", json.dumps(job)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 0:
        return json.loads(done.stdout.splitlines()[-1])
    if done.returncode < 0:
        return {"error": f"killed by signal {-done.returncode}; the system does that when memory runs out"}
    return {"error": (done.stderr.strip().splitlines() or ["no message"])[-1]}

"""`dglsamp.tune`: search methods and models under a time budget, on validation scores alone."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dglsamp.comparison.search import Finalist, Search
from dglsamp.comparison.space import Space
from dglsamp.config import checked_number, train_command
from dglsamp.features.scaling import Scaler
from dglsamp.interop.graph import Graph, open
from dglsamp.methods.defaults import configure
from dglsamp.prediction.trained import Ensemble, TrainedModel
from dglsamp.runtime.cache import scratch_rows
from dglsamp.runtime.folders import writable_folder
from dglsamp.runtime.process import (
    allowed_threads,
    choose_device,
    memory_errors,
    reused_memory,
    stop_requests,
)
from dglsamp.runtime.progress import Report, silent
from dglsamp.runtime.run import CHECKPOINT, SETTINGS, Run
from dglsamp.store.atomic import remove, replacing
from dglsamp.store.errors import DglsampError
from dglsamp.tasks.base import Outcome
from dglsamp.tasks.supervised import Supervised, labelled_split, labels_of, required_split
from dglsamp.training.examples import with_examples_file
from dglsamp.training.result import write_result
from dglsamp.training.setup import Setup, checked_graph
from dglsamp.training.trainer import Conclusion, Trainer

DATA, RUN = "tune.json", "run"
_TRIALS = ".trials"


def tune(
    graph: Graph | str | os.PathLike,
    output: str | os.PathLike,
    *,
    seconds: float = 300,
    trials: int | None = None,
    models: int = 8,
    methods: Sequence[str] | str | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Report | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Search for `seconds`, or for so many `trials`, and make the run `output`/run of the best.

    It predicts the mean of up to `models` trials that validation cannot tell from the best one.

    `options` are those of `train`. They hold for every trial, and are not searched.
    """
    graph, report, folder = open(graph), progress or silent, Path(output).expanduser()
    seconds = checked_number("seconds", seconds, float, 0.001, 10**9)
    trials = None if trials is None else checked_number("trials", trials, int, 1, 10**6)
    models, own_device = checked_number("models", models, int, 1, 100), choose_device(device)
    space = Space(graph, methods, with_examples_file(options))
    config = configure(**space.default)
    graph = checked_graph(graph, config)
    if config.predicts_links:
        models = 1
    else:
        required_split(graph, "val", config.split)
    run = Run(folder / RUN)
    if not overwrite and (run.has(SETTINGS) or (folder / DATA).exists()):
        raise DglsampError(f"{folder} holds a search: pass --overwrite or another -o")
    writable_folder(folder)
    with (
        run.claimed(False, overwrite) as working,
        _emptied(folder / _TRIALS) as trial_runs,
        memory_errors(),
        reused_memory(),
        allowed_threads(),
        torch.random.fork_rng([own_device] if own_device.type == "cuda" else []),
        torch.enable_grad(),
    ):
        with stop_requests() as stop_asked:
            search = Search(graph, space, own_device, seconds, models, trial_runs, report, stop_asked)
            finalists = search.run(trials)
        report("Scoring the best trials on the test nodes", 1.0)
        best_run, conclusion = (
            finalists[0].run,
            (_alone if config.predicts_links else _averaged)(graph, finalists, own_device),
        )
        saved, facts = best_run.description(), finalists[0].facts | {"models": len(finalists)}
        scaler = Scaler(**saved["scaler"]) if config.baselines else None
        result = write_result(
            best_run, str(run.folder), facts, conclusion, conclusion.task.metric, scaler, report
        )
        writable_folder(working.folder)
        working.take(best_run)
    best = finalists[0].record
    result |= {
        "options": best["options"],
        "command": train_command(str(graph.store.path), best["options"]),
        "default_val": search.trials[0]["val"],
        "trials": [
            trial | {"kept": any(trial is one.record for one in finalists)} for trial in search.trials
        ],
    }
    with replacing(folder / DATA) as file:
        file.write(json.dumps(result, indent=1).encode())
    return result


@contextmanager
def _emptied(folder: Path) -> Iterator[Path]:
    remove(folder)  # a search that was killed leaves it
    try:
        yield folder
    finally:
        remove(folder)


def _alone(graph: Graph, finalists: list[Finalist], device: torch.device) -> Conclusion:
    best = TrainedModel(finalists[0].run)
    trainer = Trainer(Setup(graph, best.config, device, reading=best.reading))
    trainer.at.best_weights = best.network.state_dict()
    return trainer.conclude()


def _averaged(graph: Graph, finalists: list[Finalist], device: torch.device) -> Conclusion:
    """The other trials become the best one's partners. It is scored as `predict` will compute it."""
    models = [TrainedModel(one.run) for one in finalists]
    best, mean = models[0], Ensemble(models)
    task = Supervised(graph, graph, replace(best.config, inductive=False))
    task.metric = best.target.metric
    task.target = best.target  # under --inductive it was fitted on the training subgraph
    val, test = _outcomes(task, mean if models[1:] else best, device, "val", "test")
    if models[1:]:
        cuts = {"cut": val.cut, "unaided_cut": val.cut}
        if hasattr(best.network, "threshold"):  # only then does validation choose a cut
            unaided = Ensemble([TrainedModel(one.run, is_unaided=True) for one in finalists])
            cuts["unaided_cut"] = _outcomes(task, unaided, device, "val")[0].cut
        best.run.write_json(SETTINGS, best.saved | {"ensemble": {"models": len(models), **cuts}})
    conclusion = Conclusion(task, task.score_of(val), task.score_of(test) if len(test.nodes) else None)
    for number, model in enumerate(models[1:], 1):
        remove(model.run.folder / CHECKPOINT)
        writable_folder(best.run.partner(number).folder)
        best.run.partner(number).take(model.run)
    return conclusion


def _outcomes(
    task: Supervised, model: TrainedModel | Ensemble, device: torch.device, *splits: str
) -> list[Outcome]:
    """One per split. The first chooses an ensemble's cut."""
    parts = [labelled_split(task.whole, name, task.config.split) for name in splits]
    nodes, labels = np.concatenate(parts), [labels_of(task.whole, part) for part in parts]
    chunks = (rows for _, rows in model.outputs(task.whole, nodes, device))
    outputs = np.split(
        scratch_rows((len(nodes), task.outputs), chunks), np.cumsum([len(part) for part in parts])
    )
    cut = task.target.best_cut(outputs[0], labels[0]) if isinstance(model, Ensemble) else model.cut
    return [Outcome(*fields, cut) for fields in zip(parts, labels, outputs)]

"""`dglsamp.tune`: search methods and models under a time budget, on validation scores alone."""

import copy
import json
import os
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import optuna
import torch

from dglsamp.comparison.space import Space
from dglsamp.config import checked_number, train_command
from dglsamp.interop.graph import Graph, open
from dglsamp.methods.defaults import configure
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
from dglsamp.store.atomic import replacing
from dglsamp.store.errors import DglsampError, Interrupted
from dglsamp.tasks.metrics import sign_of
from dglsamp.tasks.supervised import Supervised, required_split
from dglsamp.training.first_run import check_once
from dglsamp.training.setup import Setup
from dglsamp.training.train import begin_run, train
from dglsamp.training.trainer import Trainer

DATA, RUN = "tune.json", "run"
_RANDOM_TRIALS = 6
_TRIAL_SHARE = 1 / 12  # of the budget, unless the default model takes longer
_EPOCHS_AROUND_BEST = 3


def tune(
    graph: Graph | str | os.PathLike,
    output: str | os.PathLike,
    *,
    seconds: float = 300,
    trials: int | None = None,
    methods: Sequence[str] | str | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Report | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Search for `seconds`, or for so many `trials`, and finish the best trial as the run `output`/run.

    `options` are those of `train`. They hold for every trial, and are not searched.
    """
    graph, report, folder = open(graph), progress or silent, Path(output).expanduser()
    seconds = checked_number("seconds", seconds, float, 0.001, 10**9)
    trials = None if trials is None else checked_number("trials", trials, int, 1, 10**6)
    space = Space(graph, methods, options)
    config = configure(**space.default)
    Supervised.check(graph, config)
    required_split(graph, "val", config.split)
    run = Run(folder / RUN)
    if not overwrite and (run.has(SETTINGS) or (folder / DATA).exists()):
        raise DglsampError(f"{folder} holds a search: pass --overwrite or another -o")
    writable_folder(folder)
    with run.claimed(False, overwrite) as working, stop_requests() as stop_asked:
        search = _Search(graph, space, choose_device(device), seconds, report, stop_asked)
        with (
            memory_errors(),
            reused_memory(),
            allowed_threads(),
            torch.random.fork_rng([]),
            torch.enable_grad(),
        ):
            search.run(trials, working)
    result = train(graph, output=run.folder, resume=True, device=device, procs=1, progress=report)
    best = search.trials[search.best]
    result |= {
        "options": best["options"],
        "command": train_command(str(graph.store.path), best["options"]),
        "default_val": search.trials[0].get("val"),
        "trials": search.trials,
    }
    with replacing(folder / DATA) as file:
        file.write(json.dumps(result, indent=1).encode())
    return result


class _Search:
    """Its first trial is the default model, which may take the whole budget. So the search never ends below it."""

    def __init__(
        self,
        graph: Graph,
        space: Space,
        device: torch.device,
        seconds: float,
        report: Report,
        stop_asked: Callable[[], bool],
    ) -> None:
        self.graph, self.space, self.device, self.report, self.stop_asked = (
            graph,
            space,
            device,
            report,
            stop_asked,
        )
        self.seconds, self.deadline = seconds, time.monotonic() + seconds
        self.trials: list[dict[str, Any]] = []
        self.best = -1

    @property
    def left(self) -> float:
        return self.deadline - time.monotonic()

    def run(self, most: int | None, run: Run) -> None:
        """Leave the best trial in `run`, as a checkpoint that has only to be concluded."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=self.space.fixed.get("seed", 0) % 2**32, multivariate=False
        )
        study = optuna.create_study(direction="maximize", sampler=sampler)
        self.trials.append(self._trial(self.space.default, self.seconds, run))
        limit = max(_TRIAL_SHARE * self.seconds, self.trials[0]["seconds"])
        while (
            self.left > self.trials[0]["seconds"] / 2 and len(self.trials) != most and not self.stop_asked()
        ):
            trial = study.ask()
            options = self.space.near(self.trials[self.best]["options"], trial)
            record = next((record for record in self.trials if record["options"] == options), None)
            if record is None:
                try:
                    record = self._trial(options, limit, run)
                except Interrupted:
                    return
                except DglsampError as error:  # it diverged, or does not fit in memory
                    record = {"options": options, "error": str(error)}
                self.trials.append(record)
            study.tell(
                trial, record.get("merit"), None if "merit" in record else optuna.trial.TrialState.FAIL
            )

    def _trial(self, options: dict[str, Any], limit: float, run: Run) -> dict[str, Any]:
        start = time.monotonic()
        with memory_errors():
            setup = Setup(
                self.graph, configure(**options, seconds=max(0.001, min(limit, self.left))), self.device
            )
            check_once(setup)
            trainer, number = Trainer(setup), len(self.trials) + 1
            best = f", best val {self.trials[self.best]['val']:.4f}" if self.best >= 0 else ""
            status = f"trial {number}: {setup.config.method}{best}"
            trainer.fit(
                lambda *_: self.report(status, min(1, 1 - self.left / self.seconds)),
                stop_asked=self.stop_asked,
            )
        if trainer.interrupted or trainer.at.best is None:
            raise Interrupted("Stopped before a trial had finished.")
        if trainer.at.best["val"] is None:
            raise DglsampError(
                f"the validation labels give no {setup.task.metric}: choose another --metric or --split"
            )
        state = copy.deepcopy(trainer.state())
        score = trainer.finish().score(setup.evaluator, "val")
        val = score.value if score and score.value is not None else trainer.at.best["val"]
        # A regression's correction comes after its last epoch.
        merit = sign_of(setup.task.metric) * (_steady_score(trainer) + val - trainer.at.best["val"])
        if self.best < 0 or merit > self.trials[self.best]["merit"]:
            self.best = number - 1
            begin_run(run, setup, resumed=False)
            run.write_tensors(CHECKPOINT, state)
        scores = {"val": val, "merit": merit, "epochs": trainer.at.epoch}
        return {"options": options, **scores, "seconds": time.monotonic() - start}


def _steady_score(trainer: Trainer) -> float:
    """The mean over the epochs around the best, since the best one's own score is partly luck."""
    assert trainer.at.best is not None
    best, reach = trainer.at.best["epoch"] - 1, _EPOCHS_AROUND_BEST
    return statistics.mean(row["val"] for row in trainer.at.metrics[max(0, best - reach) : best + reach + 1])

"""The trials of `tune`. They read validation labels, and never a test label."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
import torch

from dglsamp.comparison.space import Space
from dglsamp.interop.graph import Graph
from dglsamp.methods.defaults import configure
from dglsamp.runtime.process import memory_errors
from dglsamp.runtime.progress import Report
from dglsamp.runtime.run import CHECKPOINT, METRICS, Run
from dglsamp.store.atomic import remove
from dglsamp.store.errors import DglsampError, Interrupted
from dglsamp.tasks.metrics import sign_of
from dglsamp.tasks.standing import validation_error
from dglsamp.training.description import begin_run
from dglsamp.training.first_run import check_once
from dglsamp.training.result import facts_of, write_weights
from dglsamp.training.setup import Setup
from dglsamp.training.trainer import Trainer

_RANDOM_TRIALS = 6
_TRIAL_SHARE = 1 / 12  # of the budget, unless the default model takes longer
_EPOCHS_AROUND_BEST = 3


@dataclass
class Finalist:
    record: dict[str, Any]  # its entry among the trials
    run: Run  # with its finished weights
    facts: dict[str, Any]
    noise: float  # the standard error of its validation score


@dataclass
class Search:
    """Its first trial is the default model, which may take the whole budget."""

    graph: Graph
    space: Space
    device: torch.device
    seconds: float
    most_kept: int
    folder: Path  # for the runs of the finalists
    report: Report
    stop_asked: Callable[[], bool]

    def __post_init__(self) -> None:
        self.deadline = time.monotonic() + self.seconds
        self.trials: list[dict[str, Any]] = []
        self._finalists: list[Finalist] = []  # the best first

    @property
    def left(self) -> float:
        return self.deadline - time.monotonic()

    def run(self, most_trials: int | None) -> list[Finalist]:
        """The best trials, as far as validation cannot tell them from the first of them."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        seed = self.space.seed % 2**32
        sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed, multivariate=False)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        self.trials.append(self._trial(self.space.default, self.seconds))
        usual = self.trials[0]["seconds"]
        while self.left > usual / 2 and len(self.trials) != most_trials and not self.stop_asked():
            trial = study.ask()
            options = self.space.near(self._finalists[0].record["options"], trial)
            try:
                self.trials.append(self._trial(options, max(_TRIAL_SHARE * self.seconds, usual)))
                study.tell(trial, self.trials[-1]["merit"])
            except Interrupted:
                break
            except DglsampError as error:  # it diverged, or does not fit in memory
                self.trials.append({"options": options, "error": str(error)})
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
        best = self._finalists[0]
        return [one for one in self._finalists if one.record["merit"] >= best.record["merit"] - best.noise]

    def _trained(self, options: dict[str, Any], limit: float) -> Trainer:
        config = configure(**options, seconds=max(0.001, min(limit, self.left)))
        setup = Setup(self.graph, config, self.device)
        check_once(setup)
        if not self.trials:
            self.space.usual = setup.config
        trainer, status = Trainer(setup), f"trial {len(self.trials) + 1}: {config.method}"
        status += f", best val {self._finalists[0].record['val']:.4f}" if self._finalists else ""
        trainer.fit(
            lambda *_: self.report(status, min(1, 1 - self.left / self.seconds)), stop_asked=self.stop_asked
        )
        if trainer.interrupted:
            raise Interrupted("Stopped before a trial had finished.")
        return trainer

    @memory_errors()
    def _trial(self, options: dict[str, Any], limit: float) -> dict[str, Any]:
        start, run = time.monotonic(), Run(self.folder / str(len(self.trials)))
        trainer = self._trained(options, limit)
        begin_run(run, trainer.setup)
        run.write_tensors(CHECKPOINT, trainer.state())
        run.write_json(METRICS, trainer.at.metrics)
        task = trainer.finish()
        val = task.score(trainer.setup.evaluator, "val")
        noise = validation_error(task, val)
        assert val and val.value is not None
        write_weights(trainer, run)
        record = {
            "options": options,
            "val": val.value,
            "merit": sign_of(task.metric) * (val.value - _luck(trainer)),
            "epochs": trainer.at.epoch,
        }
        self._rank(Finalist(record, run, facts_of(trainer), noise))
        record["seconds"] = time.monotonic() - start
        return record

    def _rank(self, new: Finalist) -> None:
        self._finalists = sorted([*self._finalists, new], key=lambda one: -one.record["merit"])
        if len(self._finalists) > self.most_kept:
            remove(self._finalists.pop().run.folder)


def _luck(trainer: Trainer) -> float:
    """By how much the best epoch's score differs from the mean over the epochs around it."""
    best, reach = trainer.at.best, _EPOCHS_AROUND_BEST
    assert best is not None
    around = trainer.at.metrics[max(0, best["epoch"] - 1 - reach) : best["epoch"] + reach]
    return best["val"] - statistics.mean(row["val"] for row in around if row["val"] is not None)

"""The end of a run: its scores beside the baselines', and the files that mark it as finished."""

import statistics
from pathlib import Path
from typing import Any

from dglsamp.features.scaling import Scaler
from dglsamp.runtime.progress import Report
from dglsamp.runtime.run import BEST, REPORT, RESULT, UNAIDED, Run
from dglsamp.tasks.targets.numbers import Numbers
from dglsamp.training.report import page
from dglsamp.training.trainer import Conclusion, Trainer


def publish(trainer: Trainer, run: Run, folder: str, report: Report) -> dict[str, Any]:
    """`folder` is where `run` will lie once it has finished."""
    report("Scoring the best epoch on the test nodes", 1.0)
    conclusion, setup = trainer.conclude(), trainer.setup

    def write() -> dict[str, Any]:
        write_weights(trainer, run)
        scaler = setup.scaler if trainer.config.baselines else None
        return write_result(run, folder, facts_of(trainer), conclusion, setup.task.metric, scaler, report)

    return trainer.ranks.from_leader(write)


def write_weights(trainer: Trainer, run: Run) -> None:
    """Of a model that is finished."""
    run.write_tensors(BEST, {name: tensor.cpu() for name, tensor in trainer.model.state_dict().items()})
    if trainer.at.unaided_weights is not None:
        run.write_tensors(UNAIDED, trainer.at.unaided_weights)


def facts_of(trainer: Trainer) -> dict[str, Any]:
    at = trainer.at
    return {
        "method": trainer.config.method,
        "epochs": at.epoch,
        "best_epoch": at.best and at.best["epoch"],
        "seconds_per_epoch": statistics.median(row["seconds"] / row["share"] for row in at.metrics),
        "device": trainer.setup.device.type,
        "procs": trainer.ranks.size,
    }


def write_result(
    run: Run,
    folder: str,
    facts: dict[str, Any],
    conclusion: Conclusion,
    epoch_metric: str,
    scaler: Scaler | None,
    report: Report,
) -> dict[str, Any]:
    """The baselines read the features through `scaler`. Without one, they are left out."""
    task, val, test = conclusion
    result = {
        "method": facts["method"],
        **conclusion.summary(),
        **facts,
        "run": folder,
        "report": str(Path(folder, REPORT)),
        "scores": {"val": val and task.scores(val), "test": test and task.scores(test)},
    }
    if scaler:
        result |= _standing(conclusion, scaler, report)
    run.write_text(
        REPORT, page(task.whole.store.path.name, result, run.metrics(), epoch_metric, _numbers(conclusion))
    )
    run.write_json(RESULT, result)
    return result


def _standing(conclusion: Conclusion, scaler: Scaler, report: Report) -> dict[str, Any]:
    report("Scoring the baselines", 1.0)
    return conclusion.task.standing(scaler, conclusion.val, conclusion.test)


def _numbers(conclusion: Conclusion) -> tuple[Any, Any] | None:
    """A regression's held-out labels, and its predictions of them."""
    score, target = conclusion.test or conclusion.val, conclusion.task.target
    if not (isinstance(target, Numbers) and score and (outcome := score.outcome)):
        return None
    return outcome.labels, target.decided(outcome.outputs, outcome.cut)

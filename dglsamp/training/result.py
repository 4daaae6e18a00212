"""The end of a run: its scores beside the baselines', and the files that mark it as finished."""

import statistics
from pathlib import Path
from typing import Any

from dglsamp.runtime.progress import Report
from dglsamp.runtime.run import BEST, REPORT, RESULT, UNAIDED, Run
from dglsamp.tasks.standing import standing
from dglsamp.tasks.supervised import Supervised
from dglsamp.tasks.targets.numbers import Numbers
from dglsamp.training.report import page
from dglsamp.training.trainer import Conclusion, Trainer


def publish(trainer: Trainer, run: Run, folder: str, report: Report) -> dict[str, Any]:
    """`folder` is where `run` will lie once it has finished."""
    report("Scoring the best epoch on the test nodes", 1.0)
    conclusion, setup, at = trainer.conclude(), trainer.setup, trainer.at

    def write() -> dict[str, Any]:
        task, val, test = conclusion
        result = {
            "method": trainer.config.method,
            **conclusion.summary(),
            "epochs": at.epoch,
            "best_epoch": at.best and at.best["epoch"],
            "seconds_per_epoch": statistics.median(row["seconds"] / row["share"] for row in at.metrics),
            "device": setup.device.type,
            "procs": trainer.ranks.size,
            "run": folder,
            "report": str(Path(folder, REPORT)),
            "scores": {"val": val and task.scores(val), "test": test and task.scores(test)},
        }
        if trainer.config.baselines and isinstance(task, Supervised):
            report("Scoring the baselines", 1.0)
            result |= standing(task, setup.scaler, val)
        run.write_tensors(BEST, {name: tensor.cpu() for name, tensor in trainer.model.state_dict().items()})
        if at.unaided_weights is not None:
            run.write_tensors(UNAIDED, at.unaided_weights)
        name = setup.whole.graph.store.path.name
        run.write_text(REPORT, page(name, result, at.metrics, setup.task.metric, _numbers(conclusion)))
        run.write_json(RESULT, result)
        return result

    return trainer.ranks.from_leader(write)


def _numbers(conclusion: Conclusion) -> tuple[Any, Any] | None:
    """A regression's held-out labels, and its predictions of them."""
    score, target = conclusion.test or conclusion.val, conclusion.task.target
    if not (isinstance(target, Numbers) and score and (outcome := score.outcome)):
        return None
    return outcome.labels, target.decided(outcome.outputs, outcome.cut)

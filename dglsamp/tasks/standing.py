"""How a model stands beside the baselines. Only validation scores decide."""

from typing import Any

import numpy as np

from dglsamp.features.scaling import Scaler
from dglsamp.store.errors import DglsampError
from dglsamp.tasks.base import Outcome, Score, Task
from dglsamp.tasks.metrics import sign_of
from dglsamp.tasks.supervised import Supervised
from dglsamp.tasks.targets.base import Target

_RESAMPLES, _MOST_CELLS = 30, 1 << 16
_CLEAR_LEAD = 2  # standard errors
_LEAST_LEAD = 0.005  # of a score, or as a share of an error


def _value(target: Target, outcome: Outcome | None, rows: np.ndarray | slice = slice(None)) -> float | None:
    return outcome and target.value(outcome.outputs[rows], outcome.labels[rows], outcome.cut)


def standard_error(target: Target, ours: Outcome, theirs: Outcome | None = None) -> float:
    """Of the metric, or of its difference from `theirs` on their nodes, by the bootstrap."""
    nodes, generator = (theirs or ours).nodes, np.random.default_rng(0)
    own, size = np.searchsorted(ours.nodes, nodes), min(len(nodes), max(_MOST_CELLS // target.width, 100))
    values = []
    for rows in generator.integers(len(nodes), size=(_RESAMPLES, size)):
        value, other = _value(target, ours, own[rows]), _value(target, theirs, rows) if theirs else 0.0
        if value is not None and other is not None:
            values.append(value - other)
    return float(np.std(values) * (size / len(nodes)) ** 0.5) if values else 0.0


def validation_error(task: Task, val: Score | None) -> float:
    """The standard error of a validation score that is to rank models."""
    if not (task.target and val and val.outcome and val.value is not None):
        raise DglsampError(f"the validation labels give no {task.metric}: choose another --metric or --split")
    return standard_error(task.target, val.outcome)


def standing(task: Supervised, scaler: Scaler, val: Score | None) -> dict[str, Any]:
    """The baselines' scores, whether the model with the score `val` beats them all, and that in words."""
    from dglsamp.tasks.baselines import Baselines

    target, outcomes = task.target, Baselines(task, scaler).outcomes()
    scores = {
        name: {"val": _value(target, val), "test": _value(target, test)}
        for name, (val, test) in outcomes.items()
    }
    result = {"baselines": scores, "beats_baselines": None}
    name = best_baseline(scores, target.metric)
    if name is None or val is None or val.outcome is None or (theirs := outcomes[name][0]) is None:
        return result | {
            "verdict": f"The validation nodes give no {target.metric} to compare with the baselines'."
        }
    ours, other = (
        _value(target, val.outcome, np.searchsorted(val.outcome.nodes, theirs.nodes)),
        scores[name]["val"],
    )
    assert ours is not None and other is not None
    return result | verdict(target.metric, ours, name, other, standard_error(target, val.outcome, theirs))


def best_baseline(scores: dict[str, dict[str, Any]], metric: str) -> str | None:
    known = {name: sign_of(metric) * both["val"] for name, both in scores.items() if both["val"] is not None}
    return max(known, key=known.__getitem__, default=None)


def verdict(metric: str, ours: float, name: str, theirs: float, error: float) -> dict[str, Any]:
    """Against the best baseline, given the standard error of the lead."""
    lead = sign_of(metric) * (ours - theirs)
    beats = lead > max(_CLEAR_LEAD * error, _LEAST_LEAD * (theirs if sign_of(metric) < 0 else 1))
    words = "beats every baseline" if beats else f"does not {'clearly ' * (lead > 0)}beat the baselines"
    figures = f"validation {metric} {ours:.4g} against {theirs:.4g} for {name}"
    noise = ", a lead within the noise" if lead > 0 and not beats else ""
    return {"beats_baselines": beats, "verdict": f"The GNN {words}: {figures}{noise}."}

"""How a model stands beside the baselines. Only validation scores decide."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.tasks.base import Outcome, Score, Task
from dglsamp.tasks.metrics import sign_of
from dglsamp.tasks.targets.base import Target

_RESAMPLES, _MOST_CELLS = 30, 1 << 16
_CLEAR_LEAD = 2  # standard errors
_LEAST_LEAD = 0.005  # of a score, or as a share of an error


def _value(target: Target, outcome: Outcome | None, rows: np.ndarray | slice = slice(None)) -> float | None:
    return outcome and target.value(outcome.outputs[rows], outcome.labels[rows], outcome.cut)


def bootstrap_error(value: Callable[[np.ndarray], float | None], count: int, size: int) -> float:
    """The standard error of a `value` of `count` rows, from samples of `size`."""
    samples = np.random.default_rng(0).integers(count, size=(_RESAMPLES, size))
    values = [found for found in map(value, samples) if found is not None]
    return float(np.std(values) * (size / count) ** 0.5) if values else 0.0


def standard_error(target: Target, ours: Outcome, theirs: Outcome | None = None) -> float:
    """Of the metric, or of its difference from `theirs` on their nodes."""
    nodes = (theirs or ours).nodes
    own = np.searchsorted(ours.nodes, nodes)

    def lead(rows: np.ndarray) -> float | None:
        value, other = _value(target, ours, own[rows]), _value(target, theirs, rows) if theirs else 0.0
        return None if value is None or other is None else value - other

    return bootstrap_error(lead, len(nodes), min(len(nodes), max(_MOST_CELLS // target.width, 100)))


def validation_error(task: Task, val: Score | None) -> float:
    """The standard error of a validation score that is to rank models."""
    if not val or val.value is None:
        raise DglsampError(f"the validation split gives no {task.metric}: choose another --metric or --split")
    return task.standard_error(val)


def among_outcomes(
    target: Target, val: Score | None, baselines: dict[str, tuple[Outcome | None, Outcome | None]]
) -> dict[str, Any]:
    """`judged`, from each baseline's outcomes on the validation and test nodes."""
    scores = {
        name: {"val": _value(target, val), "test": _value(target, test)}
        for name, (val, test) in baselines.items()
    }

    def compared(name: str) -> tuple[Any, float]:
        ours, theirs = val and val.outcome, baselines[name][0]
        assert ours and theirs
        value = _value(target, ours, np.searchsorted(ours.nodes, theirs.nodes))
        return value, standard_error(target, ours, theirs)

    return judged(scores, target.metric, compared if val and val.outcome else None)


def judged(
    scores: dict[str, dict[str, Any]], metric: str, compared: Callable[[str], tuple[float, float]] | None
) -> dict[str, Any]:
    """`compared(name)` gives the model's validation score beside that baseline, and the standard error of its lead."""
    name = best_baseline(scores, metric)
    if name is None or compared is None:
        verdict_text = f"The validation split gives no {metric} to compare with the baselines'."
        return {"baselines": scores, "beats_baselines": None, "verdict": verdict_text}
    ours, error = compared(name)
    return {"baselines": scores} | verdict(metric, ours, name, scores[name]["val"], error)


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

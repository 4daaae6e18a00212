"""From trials to a recommendation. Only validation scores decide."""

from __future__ import annotations

import math
import statistics
from typing import Any

TARGET_GAP = 0.02  # the common score lies this far below the best method's


def _summary(values: list[float | None]) -> dict[str, float | None] | None:
    known = [value for value in values if value is not None]
    if not known:
        return None
    return {"mean": statistics.mean(known), "spread": statistics.stdev(known) if len(known) > 1 else None}


def _seed_error(trial: dict[str, Any]) -> float:
    """The standard error of the mean validation score over seeds."""
    return (trial["val"]["spread"] or 0) / len(trial["runs"]) ** 0.5


def _dependable(trial: dict[str, Any]) -> float:
    """The score by which methods are ranked, so that a method's own noise counts against it."""
    return trial["val"]["mean"] - _seed_error(trial)


def _noise(best: dict[str, Any], val_nodes: int) -> float:
    """How far a method may trail the best and still tie with it. It is the same for all."""
    mean = best["val"]["mean"]
    return max(min(_seed_error(best), TARGET_GAP), (mean * (1 - mean) / val_nodes) ** 0.5)


def judge(trials: list[dict[str, Any]], val_nodes: int) -> dict[str, Any]:
    """Add the summaries to each trial that ran, and pick the quickest of those that tie with the best."""
    ran = [trial for trial in trials if "error" not in trial]
    if not ran:
        return {"target": None, "best": None, "recommended": None, "reason": "Every method failed."}
    for trial in ran:
        for split in ("val", "test"):
            trial[split] = _summary([run[split] for run in trial["runs"]])
        trial["seconds_per_epoch"] = statistics.median(run["seconds_per_epoch"] for run in trial["runs"])
    best = max(ran, key=_dependable)
    target = best["val"]["mean"] - TARGET_GAP
    for trial in ran:
        times = [next((at for at, val in run["curve"] if val >= target), math.inf) for run in trial["runs"]]
        middle = statistics.median_high(times)  # of two seeds, not the luckier
        trial["seconds_to_target"] = middle if middle < math.inf else None
        trial["within_noise"] = _dependable(best) - _dependable(trial) <= _noise(best, val_nodes)
    tied = [trial for trial in ran if trial["within_noise"]]
    chosen = min(tied, key=lambda trial: (trial["seconds_to_target"] or math.inf, -_dependable(trial)))
    others = ", ".join(trial["method"] for trial in tied if trial is not best)
    reason = f"{best['method']} has the best validation score"
    if any(trial["val"]["mean"] > best["val"]["mean"] for trial in ran):
        reason += " after allowing for the spread over seeds"
    if others:
        reason += f", but its lead over {others} is within the noise. "
        reason += f"Of these, {chosen['method']} reaches {target:.3f} first."
    else:
        reason += ", by more than the noise." if len(ran) > 1 else "."
    return {"target": target, "best": best["method"], "recommended": chosen["method"], "reason": reason}

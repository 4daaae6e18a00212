"""From trials to a recommendation. Only validation scores decide."""

import math
import statistics
from typing import Any

from dglsamp.tasks.metrics import sign_of
from dglsamp.tasks.standing import best_baseline, verdict

TARGET_GAP = 0.02  # the common score lies this far below the best method's


def _summary(values: list[float | None]) -> dict[str, float | None] | None:
    known = [value for value in values if value is not None]
    if not known:
        return None
    return {"mean": statistics.mean(known), "spread": statistics.stdev(known) if len(known) > 1 else None}


def _seed_error(trial: dict[str, Any]) -> float:
    """The standard error of the mean validation score over seeds."""
    return (trial["val"]["spread"] or 0) / len(trial["runs"]) ** 0.5


def _gap(metric: str, best: float) -> float:
    """An error is in the user's unit, so its gap is a share of it."""
    return TARGET_GAP * (best if sign_of(metric) < 0 else 1)


def judge(trials: list[dict[str, Any]], metric: str, baselines: dict[str, Any]) -> dict[str, Any]:
    """Add the summaries to each trial that ran, and pick the quickest of those that tie with the best."""
    ran, sign = [trial for trial in trials if "error" not in trial], sign_of(metric)
    if not ran:
        return {"target": None, "best": None, "recommended": None, "reason": "Every method failed."}

    def dependable(trial: dict[str, Any]) -> float:
        """What methods are ranked by, so that a method's own noise counts against it."""
        return sign * trial["val"]["mean"] - _seed_error(trial)

    for trial in ran:
        for split in ("val", "test"):
            trial[split] = _summary([run[split] for run in trial["runs"]])
        trial["seconds_per_epoch"] = statistics.median(run["seconds_per_epoch"] for run in trial["runs"])
    best = max(ran, key=dependable)
    score = best["val"]["mean"]
    # The curves lack a regression's last correction.
    reached = statistics.mean(max(sign * val for _, val in run["curve"]) for run in best["runs"])
    target = sign * (min(reached, sign * score) - _gap(metric, score))
    # How far a method may trail the best and still tie with it. It is the same for all.
    noise = max(min(_seed_error(best), _gap(metric, score)), best["val_error"])
    for trial in ran:
        times = [
            next((at for at, val in run["curve"] if sign * val >= sign * target), math.inf)
            for run in trial["runs"]
        ]
        middle = statistics.median_high(times)  # of two seeds, not the luckier
        trial["seconds_to_target"] = middle if middle < math.inf else None
        trial["within_noise"] = dependable(best) - dependable(trial) <= noise
    tied = [trial for trial in ran if trial["within_noise"]]
    chosen = min(tied, key=lambda trial: (trial["seconds_to_target"] or math.inf, -dependable(trial)))
    others = ", ".join(trial["method"] for trial in tied if trial is not best)
    reason = f"{best['method']} has the best validation score"
    if any(sign * trial["val"]["mean"] > sign * score for trial in ran):
        reason += " after allowing for the spread over seeds"
    if others:
        reason += f", but its lead over {others} is within the noise. "
        reason += f"Of these, {chosen['method']} reaches {target:.3f} first."
    else:
        reason += ", by more than the noise." if len(ran) > 1 else "."
    result = {"target": target, "best": best["method"], "recommended": chosen["method"], "reason": reason}
    if name := best_baseline(baselines, metric):
        result |= verdict(metric, chosen["val"]["mean"], name, baselines[name]["val"], chosen["val_error"])
    return result

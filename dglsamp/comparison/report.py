"""A comparison as a table of text, and as one self-contained HTML page."""

import base64
import io
from typing import Any

import numpy as np

from dglsamp.runtime import html
from dglsamp.tasks.metrics import sign_of
from dglsamp.training.report import score_text

_CLASSES_SHOWN = 12
_MARKERS = "os^vDPX*<"
_NOTES = (
    "Scores are the mean and standard deviation over seeds, at each run's best validation epoch. ≈ marks methods "
    "within the noise of the best, after each mean is lowered by its standard error over seeds. "
    "Times include validation, except for an epoch's. Memory is the process's private memory. Bias and "
    "variance are measured at trained weights without dropout, as shares of the exact value's length and squared "
    "length: for the top layer's aggregation of exact inputs, and for the gradient on the same output nodes. "
    "An unbiased method can show a small bias, since the draws are few."
)


def _score(summary: dict[str, Any] | None) -> str:
    if summary is None:
        return "-"
    return f"{summary['mean']:.3f}" + ("" if summary["spread"] is None else f" ± {summary['spread']:.3f}")


def _ran(result: dict[str, Any]) -> list[dict[str, Any]]:
    return [trial for trial in result["methods"] if "error" not in trial]


def failures(result: dict[str, Any]) -> list[str]:
    return [f"{trial['method']} failed: {trial['error']}" for trial in result["methods"] if "error" in trial]


def table(result: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    header = ["method", "val", "test", f"s to {result['target'] or 0:.3f}", "s per epoch", "nodes per batch"]
    header += ["edges per batch", "peak MB", "aggr. bias", "aggr. var.", "grad. bias", "grad. var."]
    rows = []
    for trial in sorted(_ran(result), key=lambda trial: -sign_of(result["metric"]) * trial["val"]["mean"]):
        reached = "never" if trial["seconds_to_target"] is None else f"{trial['seconds_to_target']:.3g}"
        sizes = trial["nodes_per_batch"], trial["edges_per_batch"], trial["peak_memory"] / 1e6
        errors = [
            f"{trial[part][name]:.3f}" if trial[part] else "-"
            for part in ("aggregation", "gradient")
            for name in ("bias", "variance")
        ]
        scores = [
            trial["method"] + (" ≈" if trial["within_noise"] else ""),
            _score(trial["val"]),
            _score(trial["test"]),
        ]
        rows.append(
            [*scores, reached, f"{trial['seconds_per_epoch']:.3g}", *(f"{n:,.0f}" for n in sizes), *errors]
        )
    return header, rows


def baseline_table(result: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    rows = [
        [name, score_text(both["val"]), score_text(both["test"])]
        for name, both in result["baselines"].items()
    ]
    return ["baseline", "val", "test"], rows


def _plots(result: dict[str, Any]) -> str:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4), layout="constrained")
    sign = sign_of(result["metric"])
    progress, cost = figure.subplots(1, 2)
    for number, trial in enumerate(_ran(result)):
        colour, curves = f"C{number}", [np.array(run["curve"]) for run in trial["runs"]]
        times = np.unique(np.concatenate([curve[:, 0] for curve in curves]))
        times = times[times >= max(curve[0, 0] for curve in curves)]
        best = [
            sign * np.maximum.accumulate(sign * c[:, 1])[np.searchsorted(c[:, 0], times, "right") - 1]
            for c in curves
        ]
        marker = _MARKERS[number % len(_MARKERS)]
        progress.plot(times, np.mean(best, 0), colour, label=trial["method"], marker=marker, markevery=[-1])
        progress.fill_between(times, np.min(best, 0), np.max(best, 0), color=colour, alpha=0.1, lw=0)
        if trial["gradient"]:
            point = trial["edges_per_batch"], trial["gradient"]["variance"]
            cost.scatter(*point, color=colour, marker=marker, s=50, alpha=0.85)
    progress.axhline(result["target"], color="0.4", linestyle=":", linewidth=1)
    lowest = min(trial["val"]["mean"] for trial in _ran(result))
    progress.set(xscale="log", xlabel="seconds", ylabel=f"best validation {result['metric']} so far")
    if sign > 0:
        progress.set_ylim(lowest - 0.08, min(1, result["target"] + 0.04))
    progress.set_title("Score against time (mean and range over seeds)", loc="left")
    figure.legend(loc="outside lower center", ncols=len(_ran(result)), frameon=False)
    cost.set_xscale("symlog", linthresh=1)
    cost.set_yscale("symlog", linthresh=0.01)
    cost.set(xlabel="edges per batch", ylabel="relative variance of the gradient")
    cost.set_title("Variance against cost", loc="left")
    cost.margins(0.15)
    cost.set_ylim(bottom=-0.001)
    for axes in (progress, cost):
        axes.spines[["top", "right"]].set_visible(False)
    image = io.BytesIO()
    figure.savefig(image, format="svg")
    source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    return f'<img alt="Score against time, and gradient variance against cost" src="{source}">'


def page(result: dict[str, Any]) -> str:
    header, rows = table(result)
    classes = ", ".join(map(str, result["classes"][:_CLASSES_SHOWN]))
    classes += ", …" if len(result["classes"]) > _CLASSES_SHOWN else ""
    labels = f"classes: {classes}" if classes else "a regression"
    facts = (
        f"{result['nodes']:,} nodes, {result['edges']:,} edges; {labels}. "
        f"Each method had {result['seeds']} runs of at most {result['seconds']:g} s on {result['device']}, "
        f"scored by {result['metric']}."
    )
    chosen = next(
        (number for number, row in enumerate(rows) if row[0].split()[0] == result["recommended"]), None
    )
    parts = [
        html.table(header, rows, chosen),
        *(html.element("p", failure) for failure in failures(result)),
        f"<p>{_plots(result)}</p>" if rows else "",
        html.note(_NOTES),
        html.element("h2", "Baselines"),
        html.table(*baseline_table(result)),
        html.element("p", result.get("verdict", "")),
        html.element("h2", "Recommendation"),
        html.element("p", result["reason"]),
        html.element("pre", result["command"]) if result["command"] else "",
    ]
    return html.page(f"Samplers on {result['name']}", facts, parts)

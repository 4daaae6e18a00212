"""A comparison as a table of text, and as one self-contained HTML page."""

from __future__ import annotations

import base64
import io
from html import escape
from typing import Any

import numpy as np

_CLASSES_SHOWN = 12
_MARKERS = "os^vDPX*<"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; max-width: 1120px; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.6rem; margin-bottom: 0; overflow-wrap: anywhere } h2 { font-size: 1.15rem; margin: 1.6rem 0 .4rem }
.quiet { color: #5b6575; margin-top: .2rem } .wide { overflow-x: auto } img { width: 100% }
pre { background: #eef4ee; border-left: 4px solid #2f7d4a; padding: .7rem 1rem; white-space: pre-wrap }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; font-size: .88rem }
th, td { padding: .3rem .5rem; text-align: right; border-bottom: 1px solid #dde1e8 } td { white-space: nowrap }
th { vertical-align: bottom } th:first-child, td:first-child { text-align: left }
tr.chosen { background: #eef4ee; font-weight: 600 }
"""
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
    header = ["method", "val", "test", f"s to {result['target'] or 0:.3f}", "s an epoch", "nodes a batch"]
    header += ["edges a batch", "peak MB", "aggr. bias", "aggr. var.", "grad. bias", "grad. var."]
    rows = []
    for trial in sorted(_ran(result), key=lambda trial: -trial["val"]["mean"]):
        reached = "never" if trial["seconds_to_target"] is None else f"{trial['seconds_to_target']:.3g}"
        sizes = trial["nodes_per_batch"], trial["edges_per_batch"], trial["peak_memory"] / 1e6
        errors = [
            f"{trial[part][name]:.3f}" if trial[part] else "-"
            for part in ("aggregation", "gradient")
            for name in ("bias", "variance")
        ]
        scores = [trial["method"] + " ≈" * trial["within_noise"], _score(trial["val"]), _score(trial["test"])]
        rows.append(
            [*scores, reached, f"{trial['seconds_per_epoch']:.3g}", *(f"{n:,.0f}" for n in sizes), *errors]
        )
    return header, rows


def _plots(result: dict[str, Any]) -> str:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4), layout="constrained")
    progress, cost = figure.subplots(1, 2)
    for number, trial in enumerate(_ran(result)):
        colour, curves = f"C{number}", [np.array(run["curve"]) for run in trial["runs"]]
        times = np.unique(np.concatenate([curve[:, 0] for curve in curves]))
        times = times[times >= max(curve[0, 0] for curve in curves)]
        best = [np.maximum.accumulate(c[:, 1])[np.searchsorted(c[:, 0], times, "right") - 1] for c in curves]
        marker = _MARKERS[number % len(_MARKERS)]
        progress.plot(times, np.mean(best, 0), colour, label=trial["method"], marker=marker, markevery=[-1])
        progress.fill_between(times, np.min(best, 0), np.max(best, 0), color=colour, alpha=0.1, lw=0)
        if trial["gradient"]:
            point = trial["edges_per_batch"], trial["gradient"]["variance"]
            cost.scatter(*point, color=colour, marker=marker, s=50, alpha=0.85)
    progress.axhline(result["target"], color="0.4", linestyle=":", linewidth=1)
    lowest = min(trial["val"]["mean"] for trial in _ran(result))
    progress.set(xscale="log", xlabel="seconds", ylabel=f"best validation {result['metric']} so far")
    progress.set_ylim(max(0, lowest - 0.08), min(1, result["target"] + 0.04))
    progress.set_title("Score against time (mean and range over seeds)", loc="left")
    figure.legend(loc="outside lower center", ncols=len(_ran(result)), frameon=False)
    cost.set_xscale("symlog", linthresh=1)
    cost.set_yscale("symlog", linthresh=0.01)
    cost.set(xlabel="edges a batch", ylabel="relative variance of the gradient")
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
    def line(tag: str, cells: list[str]) -> str:
        chosen = ' class="chosen"' * (cells[0].split()[0] == result["recommended"])
        return f"<tr{chosen}>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    header, rows = table(result)
    classes = ", ".join(map(str, result["classes"][:_CLASSES_SHOWN])) + ", …" * (
        len(result["classes"]) > _CLASSES_SHOWN
    )
    title = escape(f"Samplers on {result['name']}")
    facts = (
        f"{result['nodes']:,} nodes, {result['edges']:,} edges; classes: {classes}. Each method had "
        f"{result['seeds']} runs of at most {result['seconds']:g} s on {result['device']}."
    )
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        f'<meta name="viewport" content="width=device-width"><style>{_STYLE}</style>',
        f'<h1>{title}</h1><p class="quiet">{escape(facts)}</p>',
        f'<div class="wide"><table>{line("th", header)}{"".join(line("td", row) for row in rows)}</table></div>',
        *(f"<p>{escape(failure)}</p>" for failure in failures(result)),
        f"<p>{_plots(result)}</p>" if rows else "",
        f'<p class="quiet">{escape(_NOTES)}</p>',
        f"<h2>Recommendation</h2><p>{escape(result['reason'])}</p>",
        f"<pre>{escape(result['command'])}</pre>" if result["command"] else "",
    ]
    return "\n".join(parts) + "</html>\n"

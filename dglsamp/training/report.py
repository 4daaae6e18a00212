"""A run's result as tables of text, and as an HTML page."""

from typing import Any

import numpy as np

from dglsamp.runtime import html

Cells = tuple[list[str], list[list[str]]]  # a header, and rows

_MOST_CLASSES, _MOST_CONFUSED, _MOST_DOTS = 200, 25, 2000


def score_text(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}" if abs(value) <= 1 else f"{value:,.6g}"


def standings(result: dict[str, Any]) -> Cells:
    """The model's metric above the baselines'."""
    models = result.get("models", 1)
    rows = {
        f"GNN ({result['method'] if models == 1 else f'mean of {models}'})": result,
        **result.get("baselines", {}),
    }
    cells = [[name, score_text(row["val"]), score_text(row["test"])] for name, row in rows.items()]
    return [result["metric"], "val", "test"], cells


def usual_scores(result: dict[str, Any]) -> Cells:
    val, test = (result["scores"][split] or {} for split in ("val", "test"))
    names = [name for name in val or test if name not in ("classes", "confusion", "positive")]
    titles = {"threshold": f"threshold of {(val or test).get('positive', 'each class')}"}
    return ["score", "val", "test"], [
        [titles.get(n, n), score_text(val.get(n)), score_text(test.get(n))] for n in names
    ]


def _held_out(result: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    split = "test" if result["scores"]["test"] else "val"
    return split, result["scores"][split] or {}


def class_scores(result: dict[str, Any]) -> Cells:
    split, scores = _held_out(result)
    names = "precision", "recall", "f1"
    rows = [
        [str(row["class"]), *(score_text(row[n]) for n in names), f"{row['nodes']:,}"]
        for row in scores.get("classes", [])
    ]
    return ["class", *names, f"{split} nodes"], rows


def _curves(epochs: list[dict[str, Any]], metric: str) -> str:
    def series(**titles: str) -> dict[str, np.ndarray]:
        found = {
            title: [(row["epoch"], row[key]) for row in epochs if row[key] is not None]
            for key, title in titles.items()
        }
        return {title: np.array(points) for title, points in found.items() if points}

    charts = series(loss="training loss", val_loss="validation loss"), series(val=f"validation {metric}")
    return "".join(html.chart("epoch", chart) for chart in charts if chart)


def _residuals(labels: np.ndarray, predicted: np.ndarray) -> str:
    dots = np.column_stack([predicted, labels - predicted])[:: 1 + len(labels) // _MOST_DOTS]
    zero = np.array([[dots[:, 0].min(), 0], [dots[:, 0].max(), 0]])
    return html.chart("prediction", {"label less prediction": dots, "no error": zero}, dots=True)


def page(
    name: str,
    result: dict[str, Any],
    epochs: list[dict[str, Any]],
    metric: str,
    numbers: tuple[np.ndarray, np.ndarray] | None,
) -> str:
    """`metric` is that of the `epochs`. `numbers` are a regression's held-out labels and its predictions of them."""
    split, scores = _held_out(result)
    parts = [html.element("pre", result["verdict"])] if "verdict" in result else []
    parts += [html.table(*standings(result), chosen=0)]
    parts += [html.element("h2", "Training"), _curves(epochs, metric)]
    if scores:
        parts += [html.element("h2", "Scores"), html.table(*usual_scores(result))]
    header, rows = class_scores(result)
    if rows:
        parts += [html.element("h2", "Classes"), html.table(header, rows[:_MOST_CLASSES])]
        parts += [html.note("result.json has the other classes.")] * (len(rows) > _MOST_CLASSES)
    if "confusion" in scores and len(rows) <= _MOST_CONFUSED:
        names = [row[0] for row in rows]
        cells = [
            [name, *(f"{count:,}" for count in counts)] for name, counts in zip(names, scores["confusion"])
        ]
        parts += [
            html.element("h2", f"Confusion on the {split} nodes"),
            html.table(["true \\ predicted", *names], cells),
        ]
    if numbers:
        parts += [html.element("h2", f"Residuals on the {split} nodes"), _residuals(*numbers)]
    facts = f"Epoch {result['best_epoch']} of {result['epochs']} was kept. It trained on {result['device']}."
    if result.get("models", 1) > 1:
        facts = f"The scores are of the mean of {result['models']} models, and the curves of the best one. {facts}"
    return html.page(f"{result['method']} on {name}", facts, parts)

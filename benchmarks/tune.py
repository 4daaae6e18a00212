"""Chooses the citation presets on validation data alone: `python -m benchmarks.tune [METHOD ...]`.

From the authors' settings, each change is tried in turn and kept where it raises the mean validation score.
The seeds are not those of the accuracy table.
"""

import statistics
import sys

import yaml

from benchmarks.public import PLANETOID, results

SEEDS = (100, 101, 102)
LEAST_GAIN = 0.002

GCN = dict(
    layers=2, scale="row", bias=False, lr=0.01, weight_decay=5e-4, hidden=16, dropout=0.0, input_dropout=0.0
)
INDUCTIVE = dict(split="full", inductive=True, epochs=200, patience=30)
PUBLIC = dict(split="public", dropout=0.5, input_dropout=0.5, epochs=400, patience=100)
SMALLER_STEPS = [dict(weight_decay=5e-5), dict(hidden=64), dict(dropout=0.5), dict(input_dropout=0.5)]
KIPF_CHANGES = [dict(hidden=64), dict(weight_decay=1e-3), dict(dropout=0.8, input_dropout=0.8)]


def search_space(method, name):
    """The authors' settings, and the changes to try."""
    pubmed = name == "pubmed"
    if method == "fastgcn":
        sizes = dict(batch_size=1024 if pubmed else 256, layer_size=100 if pubmed else 400, precompute=True)
        return GCN | INDUCTIVE | sizes, [dict(layer_size=1024), *SMALLER_STEPS]
    if method == "asgcn":
        sizes = dict(batch_size=256, layer_size=256 if pubmed else 128, precompute=False, attention=True)
        length = (
            dict(epochs=60, patience=15, self_weight=1.0)
            if pubmed
            else dict(lr=0.001, epochs=300, patience=0)
        )
        # These only help together, so they are one change.
        wider = dict(
            precompute=True, layer_size=1024, lr=0.003, hidden=64, dropout=0.5, patience=15 if pubmed else 30
        )
        wider |= dict(weight_decay=5e-5) if pubmed else dict(input_dropout=0.5)
        changes = [wider, dict(scale="unit"), dict(attention=False), dict(self_weight=2.0 if pubmed else 0.3)]
        return GCN | INDUCTIVE | sizes | length, [dict(precompute=True)] * pubmed + changes
    if method == "sage":
        sizes = dict(hidden=256, batch_size=512, fanouts=[25, 10], l2_norm=True, epochs=30, patience=10)
        start = GCN | INDUCTIVE | sizes | dict(scale="standard", weight_decay=0.0)
        return start, [
            dict(scale="unit"),
            dict(dropout=0.5),
            dict(input_dropout=0.5),
            dict(weight_decay=5e-5),
        ]
    if method == "vrgcn":
        sizes = dict(
            hidden=32, batch_size=1000, fanouts=[1], precompute=True, estimator="cvd", stop_gradient=True
        )
        return GCN | PUBLIC | sizes, [dict(stop_gradient=False), *KIPF_CHANGES]
    return GCN | PUBLIC, KIPF_CHANGES


def tune(method, name):
    def score(options):
        value = statistics.mean(result["val"] for result in results(name, method, SEEDS, **options))
        print(
            f"# {method} {name} val {value:.4f} with", {k: v for k, v in options.items() if start.get(k) != v}
        )
        return value

    start, changes = search_space(method, name)
    best, best_score = start, score(start)
    for change in changes:
        if (value := score(best | change)) >= best_score + LEAST_GAIN:
            best, best_score = best | change, value
    return best


if __name__ == "__main__":
    for method in sys.argv[1:] or ("fastgcn", "asgcn", "sage", "vrgcn", "full"):
        print(
            yaml.safe_dump(
                {method: {name: tune(method, name) for name in PLANETOID}}, default_flow_style=None
            )
        )

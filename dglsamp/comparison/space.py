"""What `tune` searches."""

import random
from collections.abc import Sequence
from typing import Any

import optuna

from dglsamp.config import TUNED_WITH, Config
from dglsamp.interop.graph import Graph
from dglsamp.methods import method_named, method_names
from dglsamp.methods.defaults import checked_options
from dglsamp.methods.typed import has_only_edge_layers
from dglsamp.store.errors import DglsampError

_FULL_BATCH_EDGES = 2_000_000
_DEEPEST, _DEEPEST_WITH_TIMES = 4, 3  # with times, no graph bounds the size of a batch
_CHANGES = 3  # per trial
_CHOICES: dict[str, list] = {  # None is the default
    "hidden": [64, 128, 256],
    "aggregator": ["mean", "gat"],
    "plain": [True, False],
    "walk_inputs": [False, None],
    "label_hops": [0, None],
    "neighbours": ["latest", "uniform"],
}
_RANGES = {"lr": (0.002, 0.02), "weight_decay": (1e-6, 3e-3)}
_RATES, _RATE_REACH = (
    {"dropout": 0.1, "input_dropout": 0.0},
    0.2,
)  # the least of each, and how far from the default


class Space:
    """The options that the user has not fixed.

    A few minutes hold a few dozen trials, too few to find a good model again from nothing. So a trial changes only a
    few options of the best one so far, and Optuna proposes their values.
    """

    usual: Config  # the default's options, once its trial has completed them

    def __init__(self, graph: Graph, methods: Sequence[str] | str | None, options: dict[str, Any]) -> None:
        is_small = graph.num_edges() <= _FULL_BATCH_EDGES
        usual = [
            name
            for name in ("sage", "cluster", *["full"] * is_small)
            if not method_named(name).refusal(graph)
        ]
        self._predicts_links = Config(task=options.get("task")).predicts_links
        self.methods = method_names(methods) if methods else usual[:1] if self._predicts_links else usual
        if unknown := options.keys() - set(TUNED_WITH):
            raise DglsampError(f"tune takes {', '.join(TUNED_WITH)}, not {', '.join(sorted(unknown))}")
        self.fixed = checked_options(self.methods[0], options)
        self.default = {"method": self.methods[0]} | self.fixed
        idle = {*self.fixed, *(("walk_inputs", "label_hops") if graph.is_timed else ("neighbours",))}
        idle |= {"method", "plain", "walk_inputs", "label_hops"} if self._predicts_links else set()
        idle |= {"aggregator"} if has_only_edge_layers(graph) else set()
        self._free = [name for name in ("method", "layers", *_CHOICES, *_RANGES, *_RATES) if name not in idle]
        self._deepest = _DEEPEST_WITH_TIMES if graph.is_timed or self._predicts_links else _DEEPEST
        self.seed: int = self.fixed.get("seed", 0)
        self._generator = random.Random(self.seed)

    def near(self, best: dict[str, Any], trial: optuna.Trial) -> dict[str, Any]:
        options = best | {
            name: self._value(name, trial) for name in self._generator.sample(self._free, _CHANGES)
        }
        if not self._predicts_links:  # there, the seed also chooses the held-out links
            options["seed"] = self._generator.randrange(
                1 << 31
            )  # models that err differently make a better mean
        if options.get("plain") or options.get("inductive"):
            options |= {"walk_inputs": None, "label_hops": None}
        if options.get("aggregator") == "mean" or not method_named(options["method"]).any_aggregator:
            options["aggregator"] = None
        return {name: value for name, value in options.items() if value is not None}

    def _value(self, name: str, trial: optuna.Trial) -> Any:
        if name == "layers":
            return trial.suggest_int(name, 1, self._deepest)
        if name in _RANGES:
            return float(f"{trial.suggest_float(name, *_RANGES[name], log=True):.2g}")
        if name in _RATES:  # what suits a bag of words would ruin a few amounts
            usual = getattr(self.usual, name)
            return round(
                trial.suggest_float(name, max(usual - _RATE_REACH, _RATES[name]), usual + _RATE_REACH), 2
            )
        return trial.suggest_categorical(name, self.methods if name == "method" else _CHOICES[name])

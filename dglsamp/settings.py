"""From what the user gave to a value for every option: given, then the preset, then the defaults."""

from __future__ import annotations

from importlib.resources import files
from types import SimpleNamespace
from typing import Any

import numpy as np
import yaml

from dglsamp.methods import METHODS, method_named
from dglsamp.options import flag
from dglsamp.store.errors import DglsampError
from dglsamp.store.reader import Store


class Settings(SimpleNamespace):
    """`method`, `preset`, `model` (the name of a user's own, or None), and each of the method's options."""

    def fill(self, defaults: dict[str, Any]) -> None:
        for name, value in defaults.items():
            if getattr(self, name, value) is None:
                setattr(self, name, value)


def presets() -> dict[str, dict[str, dict[str, Any]]]:
    """Options by method and data set."""
    return yaml.safe_load(files("dglsamp").joinpath("presets.yaml").read_text("utf-8"))


def checked_options(method: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options that are not None, each valid and known to the method."""
    known = method_named(method).options
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - known.keys():
        users = [other.name for other in METHODS.values() if name in other.options]
        if not users:
            raise DglsampError(f"unknown option {name!r}; {method} takes {', '.join(known)}")
        raise DglsampError(f"{flag(name)} does not apply to --method {method}, only to {', '.join(users)}")
    return {name: known[name].checked(name, value) for name, value in given.items()}


def chosen(method: str, preset: str | None, model: str | None, options: dict[str, Any]) -> Settings:
    """The settings as far as they do not depend on the graph."""
    known, given = method_named(method).options, checked_options(method, options)
    shaping = [flag(name) for name, value in given.items() if known[name].shapes_model and value]
    if model and (shaping or preset):
        raise DglsampError(
            f"{(shaping or ['--preset'])[0]} shapes the built-in model, so it cannot go with --model"
        )
    s = Settings(method=method, preset=preset, model=model, **{name: given.get(name) for name in known})
    if len(given.get("fanouts", ())) > 1:
        s.fill(checked_options(method, {"layers": len(s.fanouts)}))
    if preset is not None:
        available = presets().get(method, {})
        if preset not in available:
            raise DglsampError(f"{method} has no preset {preset!r}; it has {', '.join(available) or 'none'}")
        s.fill(checked_options(method, available[preset]))
    s.fill({name: option.default for name, option in known.items()})
    s.fill({"layers": 2})
    s.fill({"precompute": s.layers > 1 and not model})
    if getattr(s, "unsupervised", False):
        s.fill({"walk_loss": "softmax"})
    elif "walk_loss" in given:
        raise DglsampError("--walk-loss applies to --unsupervised")
    if sampled_layers(s) == 0:
        raise DglsampError(
            "--precompute leaves nothing to sample in one layer: use --layers 2 or --no-precompute"
        )
    return s


def sampled_layers(s: Settings) -> int:
    return s.layers - getattr(s, "precompute", False)


def fanouts_of(s: Settings) -> list[int]:
    """A fan-out for each sampled layer. A precomputed layer is exact, so its number may be left out."""
    if len(s.fanouts) not in (1, s.layers, sampled_layers(s)):
        raise DglsampError(
            f"--fanouts lists {len(s.fanouts)} numbers for {s.layers} layers: give one for each"
        )
    return (s.fanouts * s.layers)[-sampled_layers(s) :]


def usual_fanouts(layers: int) -> list[int]:
    return [25, 10] if layers == 2 else [5] * (layers - 2) + [10, 15][-layers:]


def scaled_layer_size(s: Settings, store: Store) -> int:
    """Enough draws that most rows of a batch get a few neighbours."""
    return int(min(store.num_nodes, s.batch_size * np.clip(store.num_edges / store.num_nodes, 2, 4)))


def fill_from_size(s: Settings, examples: int, scaling: str, tasks: int) -> None:
    """Few training examples want regularisation; many want width. The loss is a mean over `tasks` labels a node."""
    few = examples < 50_000
    s.fill({"hidden": 64 if few else 128, "dropout": 0.5 if few else 0.2, "lr": 0.01 if few else 0.003})
    s.fill({"batch_size": 1024 if examples > 4096 else 256})
    s.fill({"weight_decay": min(5e-4, 0.5 / examples) / tasks})
    most = 1 if scaling in ("row", "unit") else 0.3  # a bag of words has words to spare
    s.fill({"input_dropout": min(s.dropout, most) if few and not s.model else 0.0})


def fill_from_steps(s: Settings, steps_an_epoch: int) -> None:
    """Short epochs need more of them, and more patience."""
    s.fill({"epochs": int(np.clip(10_000 // steps_an_epoch, 30, 500))})
    s.fill({"patience": int(np.clip(500 // steps_an_epoch, 5, 50))})

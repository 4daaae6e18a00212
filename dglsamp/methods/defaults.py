"""From what the user gave to a value for every option: the given one, else the preset's, else the default."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any, NamedTuple

import yaml

from dglsamp.config import OPTIONS, Config, checked, flag, rules_of
from dglsamp.features.known_labels import FOLDS, steps_shown
from dglsamp.features.structure import DEGREE_WIDTH, WALK_STEPS, WALK_WIDTH
from dglsamp.methods import method_named, methods_with, options_of
from dglsamp.methods.links import check_link_options
from dglsamp.store.errors import DglsampError

_ADDED_INPUTS = "degree_inputs", "walk_inputs", "label_hops"
_VERY_FEW_EXAMPLES, _MANY_EXAMPLES = 1000, 50_000
_FEW_PER_OUTPUT = 100  # labels
_LABEL_HOPS = 8
_MOST_WORK, _MOST_CONTEXT = 1 << 34, 1 << 27  # edges times columns, and nodes times columns


class Shape(NamedTuple):
    """What the defaults know of the data."""

    nodes: int
    edges: int
    features: int  # 0 where they are made from the structure
    examples: int
    outputs: int
    labels_per_node: int
    words: bool  # whether the features are a bag of words alone
    is_split_evenly: Callable[[], bool] = lambda: True  # it takes a few passes over the edges
    is_typed: bool = False
    is_timed: bool = False


def presets() -> dict[str, dict[str, dict[str, Any]]]:
    """Options by method and data set."""
    return yaml.safe_load(files("dglsamp.methods").joinpath("presets.yaml").read_text("utf-8"))


def checked_options(method: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options that are not None, each valid and known to the method."""
    known, given = options_of(method), {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - set(known):
        if name not in OPTIONS:
            raise DglsampError(f"unknown option {name!r}; {method} takes {', '.join(known)}")
        users = ", ".join(methods_with(name))
        raise DglsampError(f"{flag(name)} does not apply to --method {method}, only to {users}")
    return {name: checked(name, value) for name, value in given.items()}


def configure(method: str, preset: str | None = None, model: str | None = None, **options: Any) -> Config:
    """The configuration, as far as it does not depend on the graph."""
    values = checked_options(method, options)
    shaping = [flag(name) for name, value in values.items() if rules_of(name).shapes_model and value]
    if model and (shaping or preset):
        raise DglsampError(
            f"{(shaping or ['--preset'])[0]} shapes the built-in model, so it cannot go with --model"
        )
    if len(values.get("fanouts", ())) > 1 and "layers" not in values:
        values["layers"] = checked("layers", len(values["fanouts"]))
    if preset is not None:
        available = presets().get(method, {})
        if preset not in available:
            raise DglsampError(f"{method} has no preset {preset!r}; it has {', '.join(available) or 'none'}")
        values = checked_options(method, available[preset]) | values
    layers = 1 if values.get("task") == "recommend" else 2
    config = Config(method, preset, model, **values).with_defaults(
        {"layers": layers} | method_named(method).fixed_defaults
    )
    check_link_options(config)
    precompute = "precompute" in options_of(method) and config.layers > 1 and not model
    walk_loss = "softmax" if config.unsupervised else None
    plain = True if preset or model or config.unsupervised else None
    config = config.with_defaults(
        {"precompute": precompute, "l2_norm": config.embeds, "walk_loss": walk_loss, "plain": plain}
    )
    config = config.with_defaults({"heads": 4 if config.aggregator == "gat" else None})
    check_combination(config)
    return config


def check_combination(config: Config) -> None:
    added = [flag(name) for name in _ADDED_INPUTS if getattr(config, name)]
    if config.plain is False and (config.model or config.unsupervised):
        raise DglsampError("--model and --unsupervised train no head, so they cannot go with --no-plain")
    if added and config.plain:
        raise DglsampError(f"{added[0]} feeds the head, which --plain, --preset and --unsupervised leave out")
    if added and config.inductive:
        raise DglsampError(f"{added[0]} reads the whole graph, so it cannot go with --inductive")
    if config.encoder and config.precompute:
        raise DglsampError("--precompute aggregates the bare features: --encoder needs --no-precompute")
    if config.walk_loss and not config.unsupervised:
        raise DglsampError("--walk-loss applies to --unsupervised")
    if config.aggregator_width and config.aggregator not in ("pool", "lstm"):
        raise DglsampError("--aggregator-width applies to the pool and lstm aggregators")
    if config.heads and config.aggregator != "gat":
        raise DglsampError("--heads applies to the gat aggregator")
    if config.aggregator != "mean" and not method_named(config.method).any_aggregator:
        raise DglsampError(
            f"--aggregator {config.aggregator} cannot go with --method {config.method}, whose weights "
            "correct only a sum: use sage, cluster, full or labor"
        )
    if config.aggregator != "mean" and config.precompute:
        raise DglsampError(f"--precompute takes a sum, so it cannot go with --aggregator {config.aggregator}")
    if config.sampled_layers == 0:
        raise DglsampError(
            "--precompute leaves nothing to sample in one layer: use --layers 2 or --no-precompute"
        )


def as_settings(config: Config) -> dict[str, Any]:
    """What a run records: the options that its method takes."""
    return {name: getattr(config, name) for name in ("method", "preset", "model", *options_of(config.method))}


def _context_defaults(shape: Shape) -> dict[str, Any]:
    """As much as is quick to make and small enough to keep."""

    def affords(passes: int, width: int, columns: int) -> bool:
        return shape.edges * passes * width <= _MOST_WORK and shape.nodes * columns <= _MOST_CONTEXT

    width = shape.outputs + 1
    walks = (shape.features > 0 or shape.is_typed) and affords(
        WALK_STEPS, WALK_WIDTH, (WALK_STEPS + 1) * WALK_WIDTH
    )
    affords_all = affords(_LABEL_HOPS * (FOLDS + 1), width, len(steps_shown(_LABEL_HOPS)) * width)
    hops = _LABEL_HOPS if affords_all else int(affords(1, width, width))
    if (walks or hops) and not shape.is_split_evenly():
        walks, hops = False, 0
    return {"degree_inputs": affords(2, 1, DEGREE_WIDTH), "walk_inputs": walks, "label_hops": hops}


def model_defaults(config: Config, shape: Shape) -> dict[str, Any]:
    """Few training examples want regularisation; many want width."""
    few, plain = shape.examples < _MANY_EXAMPLES, config.plain
    if plain is None:
        asks_for_head = any(getattr(config, name) for name in _ADDED_INPUTS)
        is_scarce = shape.words and shape.examples < _FEW_PER_OUTPUT * shape.outputs
        plain = is_scarce and not (asks_for_head or shape.is_typed)
    overfits = few and (plain or shape.words or shape.examples < _VERY_FEW_EXAMPLES)
    dropout = config.dropout if config.dropout is not None else 0.5 if overfits else 0.2
    most = (
        1 if shape.words else 0.3 if plain or not (shape.features or shape.is_typed) else 0
    )  # a bag of words has words to spare
    context = (
        dict(zip(_ADDED_INPUTS, (False, False, 0)))
        if plain or config.inductive or shape.is_timed
        else _context_defaults(shape)
    )
    return context | {
        "plain": plain,
        **dict.fromkeys(("layer_norm", "residual", "root", "average"), not plain),
        # On a large graph, the first layer is quick only because it aggregates before it multiplies.
        "encoder": (few or shape.is_timed)
        and not (plain or config.precompute)
        or (shape.is_typed and config.aggregator == "gat"),
        "hidden": 64 if few else 128,
        "dropout": dropout,
        "input_dropout": min(dropout, most) if few and not config.model else 0.0,
        "lr": 0.01 if few else 0.003,
        # The loss is a mean over a node's labels.
        "weight_decay": min(5e-4, 0.5 / shape.examples) / shape.labels_per_node,
        "batch_size": 1024 if shape.examples > (_MANY_EXAMPLES if shape.is_timed else 4096) else 256,
    }


def length_defaults(steps_per_epoch: int, averages: bool) -> dict[str, Any]:
    """Short epochs need more of them, and more patience. Averaged weights score steadily, so they need less."""
    return {
        "epochs": min(max(10_000 // steps_per_epoch, 30), 500),
        "patience": min(max(500 // steps_per_epoch, 3 if averages else 5), 50),
    }

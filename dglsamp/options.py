"""Every training option, once, for the command line and the Python API alike. Imports nothing heavy."""

from __future__ import annotations

import numbers
from dataclasses import dataclass, replace
from typing import Any

from dglsamp.store.errors import DglsampError


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Option:
    kind: type  # bool, int, float, str, or list (of int)
    default: Any  # None where it follows the graph or other options
    help: str
    least: float = 0
    most: float = 2**31 - 1
    choices: tuple[str, ...] = ()
    shapes_model: bool = False  # so it cannot apply to a model of the user's own

    def defaulting_to(self, default: Any) -> Option:
        return replace(self, default=default)

    def checked(self, name: str, value: Any) -> Any:
        if self.kind is list:
            parts = value.split(",") if isinstance(value, str) else value
            try:
                sizes = [int(str(part)) for part in (parts if isinstance(parts, list | tuple) else [parts])]
            except ValueError:
                sizes = []
            if sizes and all(size == -1 or 1 <= size <= self.most for size in sizes):
                return sizes
            wanted = f"numbers such as 25,10, each from 1 to {self.most:,}, or -1 for all"
        elif self.kind in (int, float):
            is_number = isinstance(value, numbers.Integral if self.kind is int else numbers.Real)
            if is_number and not isinstance(value, bool) and self.least <= value <= self.most:
                return self.kind(value)
            wanted = f"a {'whole ' * (self.kind is int)}number from {self.least:,} to {self.most:,}"
        elif isinstance(value, self.kind) and (not self.choices or value in self.choices):
            return value
        else:
            wanted = f"one of {', '.join(self.choices)}" if self.choices else f"a {self.kind.__name__}"
        raise DglsampError(f"{flag(name)} must be {wanted}, not {value!r}")


COMMON = {
    "epochs": Option(int, None, "Most passes over the training nodes.", 1),
    "patience": Option(
        int, None, "Stop after this many epochs without a better validation result; 0 never stops."
    ),
    "seconds": Option(float, None, "Stop after about this much training and validation time.", 0.001),
    "layers": Option(int, None, "Graph layers.  [default: 2, or one for each fan-out]", 1, 64),
    "hidden": Option(int, None, "Width of the hidden layers.", 1, 16384),
    "dropout": Option(float, None, "Chance of dropping a hidden unit.", 0, 0.99),
    "input_dropout": Option(float, None, "Chance of dropping a feature.", 0, 0.99, shapes_model=True),
    "lr": Option(float, None, "Adam's learning rate.", 0, 10**6),
    "weight_decay": Option(float, None, "L2 penalty on the first layer's weights.", 0, 10**6),
    "bias": Option(bool, True, "Give the layers a bias.", shapes_model=True),
    "layer_norm": Option(bool, False, "Normalise each hidden layer.", shapes_model=True),
    "residual": Option(bool, False, "Add each hidden layer's input to its output.", shapes_model=True),
    "scale": Option(
        str,
        "auto",
        "Feature scaling: by row sum, to unit length, or standardised on the training nodes.",
        choices=("auto", "none", "row", "unit", "standard"),
    ),
    "threshold": Option(
        float,
        None,
        "Score above which a multi-label class is predicted.  [default: the best on validation]",
        1e-6,
        1 - 1e-6,
    ),
    "split": Option(str, None, "Which of the store's split schemes to use.  [default: its first]"),
    "inductive": Option(bool, False, "Train on the subgraph of the training nodes alone."),
    "amp": Option(bool, False, "Compute in bfloat16 where torch finds it safe."),
    "seed": Option(int, 0, "Seed of the weights, the batches and dropout.", 0, 2**63 - 1),
}

COMPARED = ("seconds", "epochs", "layers", "hidden", "dropout", "lr", "scale", "split", "inductive")

BATCH_SIZE = Option(int, None, "Training nodes a step, over all ranks together.", 1)
FANOUTS = Option(
    list, None, "Neighbours a node, input layer first; one number serves all layers.", most=1_000_000
)
LAYER_SIZE = Option(int, None, "Nodes drawn for each layer.", 1, 10_000_000)
PRECOMPUTE = Option(
    bool, None, "Aggregate the first layer once, exactly, before training.", shapes_model=True
)
NORM = Option(str, "gcn", "The GCN norm, or the mean beside the node's own row.", choices=("gcn", "mean"))
NORMALISE = Option(bool, True, "Rescale each row's weights to sum to 1, as the paper does. It adds bias.")

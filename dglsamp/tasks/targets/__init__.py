"""The kinds of label, and the choice of one for a store."""

from dataclasses import replace
from typing import Any

import numpy as np

from dglsamp.config import Config
from dglsamp.graph.examples import Examples
from dglsamp.interop.graph import Graph
from dglsamp.store.errors import DglsampError
from dglsamp.tasks.targets.base import Target
from dglsamp.tasks.targets.classes import Classes, ClassSets
from dglsamp.tasks.targets.numbers import Numbers

_KINDS: dict[str | None, type[Target]] = {kind.kind: kind for kind in (Classes, ClassSets, Numbers)}
_WORDS = {"class": "one class per node", "classes": "several classes per node", "number": "numbers"}
# Classes are uneven from these shares of the commonest one.
_UNEVEN_OF_TWO, _UNEVEN_OF_MANY = 0.6, 0.5
_FEWEST_TO_SHIFT = 100  # validation examples


def described_target(description: dict[str, Any]) -> Target:
    fields = dict(description)
    return _KINDS[fields.pop("kind")](**fields)


def check_options(examples: Examples, config: Config) -> None:
    """Refuse those that the labels have no use for."""
    kind = _KINDS.get(examples.source.label_kind, Classes)
    has = f"the labels of {examples.source.path} are {_WORDS[kind.kind]}"
    if config.task and (config.task == "regress") != (kind is Numbers):
        wanted = "number" if config.task == "regress" else "class"
        raise DglsampError(
            f"{has}, so --task {config.task} needs another store: ingest with --label-kind {wanted}"
        )
    if config.metric and config.metric not in kind.metrics:
        raise DglsampError(f"{has}, so --metric must be one of {', '.join(kind.metrics)}")
    if config.threshold is not None and not (examples.multilabel or len(examples.source.classes) == 2):
        raise DglsampError(f"--threshold applies to two classes or to multi-label data, but {has}")


def fit_target(graph: Graph, nodes: np.ndarray, labels: np.ndarray, config: Config) -> Target:
    """From the `labels` of the training `nodes`."""
    examples, width = graph.examples, graph.num_classes
    if examples.source.label_kind == "number":
        may_trend = examples.node_type.encoding and not (config.plain or graph.is_timed)
        target = Numbers.fit(labels, config.metric, graph.raw_features if may_trend else None, nodes)
        val = examples.labelled_split("val", config.split) if graph.is_timed else nodes[:0]
        return replace(target, drifts=bool(len(val) >= _FEWEST_TO_SHIFT and examples.follows(val, nodes)))
    if examples.multilabel:
        return ClassSets(config.metric or "micro_f1", width, config.threshold)
    shares = np.bincount(labels, minlength=width) / len(labels)
    if width != 2:
        return Classes(config.metric or ("f1" if shares.max() > _UNEVEN_OF_MANY else "accuracy"), width)
    uneven = shares.max() >= _UNEVEN_OF_TWO
    positive = int(shares.argmin()) if uneven else 1
    return Classes(config.metric or ("auc" if uneven else "accuracy"), width, positive, config.threshold)

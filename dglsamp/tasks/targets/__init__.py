"""The kinds of label, and the choice of one for a store."""

from typing import Any

import numpy as np

from dglsamp.config import Config
from dglsamp.interop.graph import Graph
from dglsamp.store.errors import DglsampError
from dglsamp.store.reader import Store
from dglsamp.tasks.targets.base import Target
from dglsamp.tasks.targets.classes import Classes, ClassSets
from dglsamp.tasks.targets.numbers import Numbers

_KINDS: dict[str | None, type[Target]] = {kind.kind: kind for kind in (Classes, ClassSets, Numbers)}
_WORDS = {"class": "one class per node", "classes": "several classes per node", "number": "numbers"}
# Classes are uneven from these shares of the commonest one.
_UNEVEN_OF_TWO, _UNEVEN_OF_MANY = 0.6, 0.5


def described_target(description: dict[str, Any]) -> Target:
    fields = dict(description)
    return _KINDS[fields.pop("kind")](**fields)


def check_options(store: Store, config: Config) -> None:
    """Refuse those that the store's labels have no use for."""
    kind = _KINDS.get(store.label_kind, Classes)
    has = f"the labels of {store.path} are {_WORDS[kind.kind]}"
    if config.task and (config.task == "regress") != (kind is Numbers):
        wanted = "number" if config.task == "regress" else "class"
        raise DglsampError(
            f"{has}, so --task {config.task} needs another store: ingest with --label-kind {wanted}"
        )
    if config.metric and config.metric not in kind.metrics:
        raise DglsampError(f"{has}, so --metric must be one of {', '.join(kind.metrics)}")
    if config.threshold is not None and not (store.multilabel or len(store.classes) == 2):
        raise DglsampError(f"--threshold applies to two classes or to multi-label data, but {has}")


def fit_target(graph: Graph, nodes: np.ndarray, labels: np.ndarray, config: Config) -> Target:
    """From the `labels` of the training `nodes`."""
    store, width = graph.store, graph.num_classes
    if store.label_kind == "number":
        return Numbers.fit(
            labels, config.metric, graph.raw_features if store.encoding and not config.plain else None, nodes
        )
    if store.multilabel:
        return ClassSets(config.metric or "micro_f1", width, config.threshold)
    shares = np.bincount(labels, minlength=width) / len(labels)
    if width != 2:
        return Classes(config.metric or ("f1" if shares.max() > _UNEVEN_OF_MANY else "accuracy"), width)
    uneven = shares.max() >= _UNEVEN_OF_TWO
    positive = int(shares.argmin()) if uneven else 1
    return Classes(config.metric or ("auc" if uneven else "accuracy"), width, positive, config.threshold)

"""The registry of methods. Imports nothing heavy, since the command line reads it for `--help`.

A method named N is an entry here and the module `dglsamp.samplers.N`, which has three functions:

    defaults(s, g)                -> values for the options that are still None
    model(s, features, outputs)   -> its model
    batches(s, g, model, ranks)   -> its sampler, and how an epoch is divided
"""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from dglsamp.options import BATCH_SIZE, COMMON, FANOUTS, LAYER_SIZE, NORM, NORMALISE, PRECOMPUTE, Option
from dglsamp.store.errors import DglsampError


@dataclass(frozen=True)
class Method:
    name: str
    title: str
    own_options: dict[str, Option]

    @property
    def options(self) -> dict[str, Option]:
        return COMMON | self.own_options

    @property
    def module(self) -> Any:
        return import_module(f"dglsamp.samplers.{self.name}")


def _entry(name: str, title: str, **options: Option) -> tuple[str, Method]:
    return name, Method(name, title, options)


METHODS = dict(
    [
        _entry(
            "sage",
            "GraphSAGE",
            batch_size=BATCH_SIZE,
            fanouts=FANOUTS,
            aggregator=Option(
                str,
                "mean",
                "How neighbours combine.",
                choices=("mean", "gcn", "pool", "lstm"),
                shapes_model=True,
            ),
            aggregator_width=Option(int, None, "Inner width of pool and lstm.", 1, 16384, shapes_model=True),
            replace=Option(bool, None, "Sample with replacement."),
            weighted_sampling=Option(bool, False, "Sample by edge weight, with replacement."),
            l2_norm=Option(bool, None, "Classify a unit-length embedding.", shapes_model=True),
            unsupervised=Option(
                bool, False, "Learn embeddings from random walks, without labels.", shapes_model=True
            ),
            walk_loss=Option(
                str,
                None,
                "The loss of --unsupervised; sigmoid is the paper's.  [default: softmax]",
                choices=("softmax", "sigmoid"),
            ),
        ),
        _entry(
            "fastgcn",
            "FastGCN",
            batch_size=BATCH_SIZE,
            layer_size=LAYER_SIZE,
            precompute=PRECOMPUTE,
            importance=Option(bool, True, "Draw by squared column norm, not uniformly."),
            restricted=Option(
                bool, True, "Draw among the upper layer's neighbours, not from the whole graph."
            ),
        ),
        _entry(
            "vrgcn",
            "VR-GCN",
            batch_size=BATCH_SIZE,
            fanouts=FANOUTS,
            precompute=PRECOMPUTE,
            norm=NORM,
            estimator=Option(str, None, "[default: cvd with dropout, else cv]", choices=("ns", "cv", "cvd")),
            stop_gradient=Option(
                bool, False, "Pass no gradient through cvd's mean stream.", shapes_model=True
            ),
        ),
        _entry(
            "asgcn",
            "AS-GCN",
            batch_size=BATCH_SIZE,
            layer_size=LAYER_SIZE,
            precompute=PRECOMPUTE,
            variance_weight=Option(float, 0.5, "Weight of the variance loss.", most=10**6, shapes_model=True),
            attention=Option(bool, False, "Weigh edges by the learnt score.", shapes_model=True),
            skip=Option(bool, False, "Add the two-hop skip connection to the top layer.", shapes_model=True),
            self_weight=Option(float, 0.0, "Propagate with P + this times I.", most=10**6),
        ),
        _entry(
            "cluster",
            "Cluster-GCN",
            parts_per_batch=Option(int, None, "Partitions in each rank's batch.", 1),
            parts=Option(int, None, "Partition again into this many.  [default: the store's partitions]", 1),
            random_parts=Option(bool, False, "Use random partitions, the paper's baseline."),
            diagonal=Option(
                float, 0.0, "Diagonal enhancement: extra self weight, as a multiple.", most=10**6
            ),
            root=Option(bool, False, "Give a node's own row a weight matrix of its own.", shapes_model=True),
            precompute=PRECOMPUTE.defaulting_to(False),
        ),
        _entry(
            "full", "exact GCN", batch_size=BATCH_SIZE, precompute=PRECOMPUTE.defaulting_to(False), norm=NORM
        ),
        _entry(
            "ladies",
            "LADIES",
            batch_size=BATCH_SIZE,
            layer_size=LAYER_SIZE,
            precompute=PRECOMPUTE,
            normalise=NORMALISE.defaulting_to(False),
        ),
        _entry(
            "labor",
            "LABOR",
            batch_size=BATCH_SIZE,
            fanouts=FANOUTS,
            rounds=Option(int, 0, "Rounds of importance sampling; -1 until it settles.", -1, 1000),
            normalise=NORMALISE,
        ),
        _entry(
            "saint",
            "GraphSAINT",
            mode=Option(str, "walk", "What is drawn for a subgraph.", choices=("node", "edge", "walk")),
            budget=Option(int, None, "Nodes, edges or walks a subgraph.", 1, 10_000_000),
            walk_length=Option(int, 2, "Steps a walk.", 1, 100),
            coverage=Option(int, 50, "Times that the trial subgraphs hold an average node.", 1, 10_000),
        ),
    ]
)


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise DglsampError(f"unknown method {name!r}: use one of {', '.join(METHODS)}")
    return METHODS[name]

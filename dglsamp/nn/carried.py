"""Giving a new model the weights of a trained one, whose features may have been others."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from dglsamp.nn.asgcn import ASGCN
from dglsamp.nn.head import Encoder
from dglsamp.nn.layers import NonlinearConv
from dglsamp.nn.model import GNN
from dglsamp.nn.typed import TypedGNN
from dglsamp.nn.typed_layers import EdgeConv

type Owner = tuple[str, int]  # "node_types" or "relations", and a place among those


def _feature_readers(model: GNN) -> Iterator[tuple[Owner, nn.Module]]:
    """The modules whose input is the stored features."""
    if not isinstance(model, TypedGNN):
        yield ("node_types", 0), model.layers[0]
        return
    encoders: Any = model.layers[0] if model.blockless else model.encoders
    yield from ((("node_types", int(t)), one.features) for t, one in encoders.items() if one.features)
    for index, layer in enumerate(model.layers[model.blockless :]):
        readers = [(int(t), root) for t, root in layer.roots.items()]
        for r, conv in layer.relations.items():
            readers.append((model.reading.relations[int(r)].source, conv))
            if isinstance(conv, EdgeConv) and conv.encoder.features:
                yield ("relations", int(r)), conv.encoder.features
        yield from ((("node_types", t), one) for t, one in readers if not index and str(t) not in encoders)


def _features_by_row(model: GNN, widths: Mapping[Owner, int]) -> dict[str, tuple[Owner, np.ndarray]]:
    """For each parameter that reads features, whose they are, and which one each row reads; -1 for none."""
    found: dict[int, tuple[Owner, np.ndarray]] = {}
    for owner, module in _feature_readers(model):
        own, weight = np.arange(widths[owner]), module.get_parameter("weight")
        rows = np.resize(own, len(weight))
        if isinstance(module, Encoder) and module.binned:
            rows[len(own) :] = own.repeat(len(weight) // len(own) - 1)
        elif isinstance(module, NonlinearConv):
            rows[len(own) :], found[id(module.message_weight)] = -1, (owner, own)
        found[id(weight)] = owner, rows
    if isinstance(model, ASGCN):
        found[id(model.score_weight)] = ("node_types", 0), np.arange(len(model.score_weight))
    return {name: found[id(one)] for name, one in model.named_parameters() if id(one) in found}


def _numbered(features: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each with how often it came before."""
    seen: dict[int, int] = {}
    for feature in features.tolist():
        seen[feature] = seen.get(feature, -1) + 1
        yield feature, seen[feature]


def taken_or_zeros(table: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
    taken = table[rows]
    taken[torch.from_numpy(rows < 0)] = 0
    return taken


def for_other_features(
    old: GNN, new: GNN, places: Mapping[Owner, tuple[int, np.ndarray]]
) -> dict[str, torch.Tensor]:
    """`old`'s weights that read features, in the shapes of `new`'s. A feature that is new has zeros.

    `places` has each owner's old number of features, and where each of today's was among them, or -1.
    """
    before = _features_by_row(old, {owner: width for owner, (width, _) in places.items()})
    weights = {}
    for name, (owner, features) in _features_by_row(
        new, {key: len(own) for key, (_, own) in places.items()}
    ).items():
        if name in before:
            row_of = {key: row for row, key in enumerate(_numbered(before[name][1]))}
            as_before = np.append(np.where(places[owner][1] < 0, -2, places[owner][1]), -1)[features]
            rows = np.array([row_of.get(key, -1) for key in _numbered(as_before)])
            weights[name] = taken_or_zeros(old.get_parameter(name).detach(), rows)
    return weights

"""A store's node and edge data, under the names that DGL's loaders fetch it by."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch

from dglsamp.features.raw import RawFeatures
from dglsamp.interop.arguments import checked_ids
from dglsamp.ops.table import require_dense
from dglsamp.runtime.transfer import CPU, gather, send, view
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import SPLIT_CODES
from dglsamp.store.types import NodeType

if TYPE_CHECKING:
    from dglsamp.interop.graph import Graph

_MASKS = {"train_mask": "train", "val_mask": "val", "test_mask": "test"}


@dataclass
class Storage:
    """Data with a row per node or edge, as DGL's loader fetches it. Only the fetched rows become dense."""

    rows: torch.Tensor | RawFeatures
    dtype: torch.dtype = torch.float32

    def fetch(
        self, ids: torch.Tensor, device: torch.device = CPU, pin_memory: bool | None = False
    ) -> torch.Tensor:
        wanted = checked_ids(ids, self.rows.shape[0], "row")
        if isinstance(self.rows, RawFeatures):
            require_dense(len(wanted), self.rows.shape[1])
            return send(self.rows.dense(wanted), torch.device(device))
        rows = gather(self.rows, torch.from_numpy(wanted), bool(pin_memory))
        return rows.to(device, non_blocking=True).to(self.dtype)


def _features(raw: RawFeatures) -> Storage:
    return Storage(raw if raw.in_place is None else view(raw.in_place))


def node_keys(g: Graph, kind: NodeType) -> list[str]:
    has = {"feat": kind.encoding or not g.is_typed, "label": kind.label_kind, "time": kind.times is not None}
    has |= dict.fromkeys(_MASKS, kind.label_kind or not g.is_typed)
    return [key for key, is_there in has.items() if is_there]


def node_storage(g: Graph, kind: NodeType, key: str) -> Storage:
    if key not in (keys := node_keys(g, kind)):
        where = f"the type {kind.name!r} of {g.store.path}" if g.is_typed else g.store.path
        raise DglsampError(f"{where} has no node data {key!r}; it has {', '.join(keys) or 'none'}")
    if key == "feat":
        return _features(RawFeatures(kind.feature_blocks, kind.num_nodes) if g.is_typed else g.raw_features)
    if key == "label" and kind.labels is not None:
        return Storage(view(kind.labels), torch.int64 if kind.label_kind == "class" else torch.float32)
    if key == "time" and kind.times is not None:
        return Storage(view(kind.times), torch.int64)
    return Storage(view(kind.split_codes() == SPLIT_CODES[_MASKS[key]]), torch.bool)


def edge_keys(g: Graph, number: int) -> list[str]:
    relation = g.store.relations[number]
    has = {"weight": relation.weighted, "time": relation.timed, "feat": relation.encoding}
    return [key for key, is_there in has.items() if is_there]


def edge_storage(g: Graph, number: int, key: str) -> Storage:
    relation = g.store.relations[number]
    if key not in edge_keys(g, number):
        where = f"the relation {relation.name!r} of {g.store.path}" if g.is_typed else g.store.path
        raise DglsampError(f"{where} has no edge data {key!r}; `ingest --weight` stores 'weight'")
    if key == "feat":
        return _features(RawFeatures(relation.feature_blocks, relation.num_edges))
    values = g.store.weights if key == "weight" else g.store.times
    assert values is not None
    rows = view(values[g.topology.relation_positions(number)] if g.is_typed else values)
    return Storage(rows, rows.dtype)

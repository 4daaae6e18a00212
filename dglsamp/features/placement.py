"""Choosing where a feature table lies: whole on each device, a shard per rank, or on the host."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch

from dglsamp.features.scaled import Features
from dglsamp.features.sharded import FeatureShard
from dglsamp.graph.norm import Norm
from dglsamp.graph.topology import Topology
from dglsamp.ops.hot_table import HotTable
from dglsamp.ops.sharded_table import ShardedTable
from dglsamp.ops.table import Matrix, Table, bytes_of, room
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.shards import Shards
from dglsamp.store.arrays import spans
from dglsamp.store.errors import DglsampError

_UNLIMITED = 1 << 62
_MOST_WHEN_ASKED = 2.25  # times the usual room, which is 90% of the free memory


def least_room(device: torch.device, ranks: Ranks) -> float:
    """The room on the fullest device. Ranks that choose by it choose alike, and so run the same collectives."""
    least = min(ranks.by_rank([int(min(room(device), _UNLIMITED))])[0])
    return math.inf if least == _UNLIMITED else least


def require_room(size: float, device: torch.device, ranks: Ranks, what: str, remedy: str) -> None:
    if size > (limit := _MOST_WHEN_ASKED * least_room(device, ranks)):
        raise DglsampError(
            f"{what} {size / 1e9:,.2f} GB on each device, and one has room for {limit / 1e9:,.2f} GB: use {remedy}"
        )


def may_shard(features_on: str, device: torch.device, ranks: Ranks) -> bool:
    """Whether no rank should read beyond its shard, until it is known that the features fit."""
    return ranks.size > 1 and (
        features_on == "shards" or (features_on == "auto" and math.isfinite(room(device)))
    )


class Placement:
    """Makes the tables of `features` where `features_on` says. All ranks ask for the same ones in the same order."""

    def __init__(self, features: Features, device: torch.device, features_on: str, shards: Shards) -> None:
        self.features, self.device, self.features_on, self.shards = features, device, features_on, shards

    @cached_property
    def _shard(self) -> FeatureShard:
        return FeatureShard(self.features, self.shards, lambda data: self._own(data, False))

    def table(self, norm: Norm | None = None, with_own: bool = False) -> Table:
        """The scaled features X; with a `norm`, P X or [X | P X]."""
        ranks = self.shards.ranks
        if self._takes_shards(lambda features: features.most_bytes(self._sparse(features), norm, with_own)):
            return ShardedTable(self._own(*self._made(self._shard, norm, with_own)), self.shards)
        data, stays_sparse = self._made(self.features, norm, with_own)
        if self.features_on == "device":
            remedy = "--features-on auto, shards or host"
            require_room(bytes_of(data), self.device, ranks, "the features take", remedy)
            return Table(data, self.device, stays_sparse, True)
        return self._placed(data, stays_sparse, least_room(self.device, ranks), slice(None))

    def _takes_shards(self, size_of: Callable[[Features], float]) -> bool:
        ranks, bounds = self.shards.ranks, self.shards.bounds
        if not may_shard(self.features_on, self.device, ranks):
            return False
        if self.features_on == "shards":
            return True
        size = size_of(self._shard)
        return size * np.diff(bounds).max() / bounds[-1] <= least_room(self.device, ranks) < size

    def _sparse(self, features: Features) -> bool:
        """On a GPU, dense products are the quicker ones unless the table is wide."""
        return self.device.type == "cpu" or features.stays_sparse

    def _made(self, features: Features, norm: Norm | None, with_own: bool) -> tuple[Matrix, bool]:
        if norm is None:
            return features.plain(self._sparse(features)), features.stays_sparse
        return features.propagated(norm, with_own, self._sparse(features)), False

    def _own(self, data: Matrix, stays_sparse: bool) -> Table:
        """Where a shard lies changes no collective, so each rank goes by its own memory."""
        return self._placed(data, stays_sparse, room(self.device), self.shards.span)

    def _placed(self, data: Matrix, stays_sparse: bool, space: float, nodes: slice) -> Table:
        if math.isinf(space) or not data.shape[0] or (self.features_on != "host" and bytes_of(data) <= space):
            return Table(data, self.device, stays_sparse, True)
        if not isinstance(data, np.ndarray) or not (count := int(space // data[:1].nbytes)):
            return Table(data, self.device, stays_sparse, False)
        reads = _out_degrees(self.features.graph)[nodes]
        hot = np.argpartition(-reads, min(count, len(reads)) - 1)[:count]
        return HotTable(data, self.device, np.sort(hot))


def _out_degrees(graph: Topology) -> np.ndarray:
    degrees = np.zeros(graph.num_nodes, np.int64)
    for span in spans(len(graph.indices), max(graph.num_nodes, 1 << 24)):
        degrees += np.bincount(graph.indices[span], minlength=graph.num_nodes)
    return degrees

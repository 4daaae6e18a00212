"""Dividing a graph's nodes among the ranks, in contiguous ranges."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist

from dglsamp.runtime.ranks import Ranks, group_carries

_MOST_UNEVEN = 0.25  # of a shard's rows, that an end may move in order to meet a partition's


@dataclass(frozen=True, eq=False)
class Shards:
    """Rank r owns the rows from `bounds[r]` to `bounds[r + 1]`."""

    bounds: np.ndarray
    ranks: Ranks = Ranks()

    @staticmethod
    def of(part_bounds: np.ndarray, ranks: Ranks) -> Shards:
        """Whole partitions for each rank, unless there are too few to share evenly."""
        parts = np.asarray(part_bounds, np.int64)
        even = np.arange(ranks.size + 1) * parts[-1] // ranks.size
        nearest = parts[abs(parts - even[:, None]).argmin(1)]
        return Shards(np.where(abs(nearest - even) <= _MOST_UNEVEN * even[1], nearest, even), ranks)

    @property
    def span(self) -> slice:
        return slice(*self.bounds[self.ranks.rank : self.ranks.rank + 2].tolist())

    @property
    def nodes(self) -> np.ndarray:
        return np.arange(self.span.start, self.span.stop)

    def own(self, nodes: np.ndarray) -> np.ndarray:
        """Those of `nodes` that are this rank's."""
        if self.ranks.size == 1:
            return nodes
        return nodes[(nodes >= self.span.start) & (nodes < self.span.stop)]

    def in_turns[T](self, chunks: Iterable[T], nothing: T) -> list[T]:
        """This rank's chunks, and then `nothing` until it has at least one, and as many as any rank."""
        own = list(chunks)
        return own + [nothing] * (max(1, *self.ranks.by_rank([len(own)])[0]) - len(own))

    def gathered(self, *vectors: np.ndarray) -> list[tuple[np.ndarray, ...]]:
        """Every rank's vectors, in rank order."""
        everyone = self.ranks.exchange(*(torch.from_numpy(np.array(vector)) for vector in vectors))
        return [tuple(part.numpy() for part in parts) for parts in everyone]

    def swap(self, rows: torch.Tensor, sent: Iterable[int], received: Iterable[int]) -> torch.Tensor:
        """Give each rank its `sent` consecutive rows, and return what they give this one. NCCL only queues this."""
        sent, received = list(map(int, sent)), list(map(int, received))
        carried = rows.contiguous() if group_carries(rows.device.type) else rows.cuda()
        out = carried.new_empty((sum(received), *rows.shape[1:]))
        dist.all_to_all_single(out, carried, received, sent)
        return out.to(rows.device)

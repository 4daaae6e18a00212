"""A table of which each rank holds one range of rows, and asks the others for the rest."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from dglsamp.graph.block import Block
from dglsamp.kernels.device.segments import numbers, offsets_of
from dglsamp.ops.table import Nodes, Rows, Table, fetched
from dglsamp.runtime.shards import Shards
from dglsamp.runtime.transfer import CPU, send


class _Requests(NamedTuple):
    """A window's requests. They travel ordered by rank, and then by step."""

    asked: np.ndarray  # shape (ranks, steps): how many rows this rank wants from each
    owed: np.ndarray  # and how many each wants from this one
    owed_rows: torch.Tensor  # those rows, numbered within this rank's shard
    order: torch.Tensor  # for each row asked for, its place among the window's nodes


class ShardedTable(Table):
    """`shard` holds this rank's rows of `shards`. Every method is a collective, also on a rank that wants no row."""

    collective = True

    def __init__(self, shard: Table, shards: Shards) -> None:
        self.shard, self.shards, self.shape = shard, shards, (int(shards.bounds[-1]), shard.shape[1])
        self.device, self.sparse, self.stays_sparse = shard.device, shard.sparse, shard.stays_sparse
        self.in_place, self.csr, self.bound = False, None, None
        self._ends = send(shards.bounds[1:], self.device)

    def rows(self, nodes: Nodes) -> Rows | torch.Tensor:
        return next(self.rows_by_step([nodes]))

    def rows_by_step(self, steps: Sequence[Nodes]) -> Iterator[Rows | torch.Tensor]:
        """The requests and their sizes are exchanged here. A step then only queues an exchange of known sizes."""
        if not steps:
            return iter(())
        ids = [send(nodes, self.device) for nodes in steps]
        return (self._sparse_rows if self.sparse else self._dense_rows)(ids, self._requests(ids))

    def host_rows(self, nodes: np.ndarray) -> sp.csr_array:
        rows: Any = self.rows(nodes)
        rows = rows.load()
        offsets, columns, values = (
            send(part, CPU).numpy() for part in (rows.offsets, rows.columns, rows.weights)
        )
        return sp.csr_array((values, columns, offsets), rows.shape)

    def entries_per_row(self) -> int:
        return max(self.shards.ranks.by_rank([self.shard.entries_per_row()])[0])

    def per_node(self, compute: Callable[[Rows | torch.Tensor], torch.Tensor]) -> torch.Tensor:
        return torch.cat([part for (part,) in self.shards.ranks.exchange(self.shard.per_node(compute))])

    def _requests(self, steps: list[torch.Tensor]) -> _Requests:
        shards, nodes = self.shards, torch.cat(steps)
        cells = torch.bucketize(nodes, self._ends, right=True) * len(steps)
        for step, part in enumerate(cells.split([len(ids) for ids in steps])):
            part += step
        cells, order = cells.sort(stable=True)
        counts = torch.searchsorted(cells, numbers(shards.ranks.size * len(steps) + 1, cells)).diff()
        counts, each = counts.view(-1, len(steps)), [1] * shards.ranks.size
        asked, owed = np.array(torch.stack([counts, shards.swap(counts, each, each)]).tolist())
        owed_rows = shards.swap(nodes[order], asked.sum(1), owed.sum(1)) - shards.span.start
        return _Requests(asked, owed, owed_rows, order)

    def _dense_rows(self, steps: list[torch.Tensor], requests: _Requests) -> Iterator[Rows | torch.Tensor]:
        asked, owed, owed_rows, order = requests
        owed_rows = owed_rows if self.shard.in_place else owed_rows.cpu()
        wanted, places, first = _by_step(owed_rows, owed), _by_step(order, asked), 0
        for step, (ids, own, order) in enumerate(zip(steps, wanted, places)):
            rows: Any = self.shard.take(own)
            received = self.shards.swap(rows, owed[:, step], asked[:, step])
            yield fetched(received, _inverse(order - first))
            first += len(ids)

    def _sparse_rows(self, steps: list[torch.Tensor], requests: _Requests) -> Iterator[Rows]:
        """Sparse rows are small, and their sizes must be read. So the whole window's travel at once."""
        (asked, owed, owed_rows, order), swap = requests, self.shards.swap
        reply: Any = next(self.shard.rows_by_step([owed_rows]))
        reply, sizes = reply.load(), [len(ids) for ids in steps]
        lengths = swap(reply.counts(), owed.sum(1), asked.sum(1))
        places = _inverse(order)
        groups = (
            *reply.counts().split(owed.sum(1).tolist()),
            *lengths.split(asked.sum(1).tolist()),
            *lengths[places].split(sizes),
        )
        totals, ranks = torch.stack([group.sum() for group in groups]).tolist(), len(owed)
        columns, values = (
            swap(part, totals[:ranks], totals[ranks : 2 * ranks])
            for part in (reply.columns.int(), reply.weights)
        )
        table = Table(Block(offsets_of(lengths), columns, values, self.shape[1]), self.device)
        for ids, own, entries in zip(steps, places.split(sizes), totals[2 * ranks :]):
            yield Rows(self, ids, loaded=table.take(own, entries))  # type: ignore[arg-type]


def _by_step(values: torch.Tensor, counts: np.ndarray) -> Iterator[torch.Tensor]:
    """From an order by rank and then step, each step's values by rank."""
    parts, steps = values.split(counts.ravel().tolist()), counts.shape[1]
    return (torch.cat(parts[step::steps]) for step in range(steps))


def _inverse(order: torch.Tensor) -> torch.Tensor:
    return torch.empty_like(order).index_copy_(0, order, numbers(len(order), order))

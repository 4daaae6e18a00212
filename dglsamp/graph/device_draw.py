"""The primitives of sampling as tensor operations, for many batches in one call.

Wherever the size of a result depends on the data, the host has to read it back and wait. All groups share that read.
"""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import torch
from torch import Tensor

from dglsamp.graph.block import Block
from dglsamp.graph.draw import LEAST_MASS, Draw
from dglsamp.graph.norm import Norm
from dglsamp.graph.topology import Topology
from dglsamp.kernels.cpu.pick import LOOP
from dglsamp.kernels.cpu.scan import cumulative_shares
from dglsamp.kernels.device.fused import choose_entries
from dglsamp.kernels.device.random import uniform
from dglsamp.kernels.device.segments import numbers, offsets_of, owners
from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.transfer import send, view
from dglsamp.store.errors import DglsampError

_ABSENT = 2**31 - 1


class DeviceDraw(Draw):
    """A group for each of `keys`. With the same key, neighbours and subgraphs are those that the host gives."""

    def __init__(self, graph: Topology, device: torch.device, keys: Sequence[int] = (0,)) -> None:
        self.graph, self.device, self.groups, self._keys = graph, device, len(keys), list(keys)
        self.indptr, self.indices, self.weights = (
            self.table(name, lambda array=array: array)  # type: ignore[misc]
            for name, array in zip(("indptr", "indices", "weights"), graph.edges)
        )
        # Each group's first id, and the end of the last.
        self.first_ids = torch.arange(self.groups + 1, device=device) * graph.num_nodes
        self.most_edges = 0  # in any one step so far, which says how much memory the draw takes

    @staticmethod
    def bytes_needed(graph: Topology) -> int:
        """For the graph itself, and the few numbers per node that samplers derive from it."""
        return sum(array.nbytes for array in graph.edges) + 32 * graph.num_nodes

    def grouped(self, items: Sequence[np.ndarray]) -> Tensor:
        """The ids of each group's items."""
        return send(
            np.concatenate([own + k * self.graph.num_nodes for k, own in enumerate(items)]), self.device
        )

    def bounds(self, ids: Tensor) -> Tensor:
        """Where each group begins in `ids`, and where the last ends."""
        return torch.searchsorted(ids, self.first_ids)  # ids are in order as far as it asks

    def nodes(self, ids: Tensor) -> Tensor:
        return ids % self.graph.num_nodes if self.groups > 1 else ids

    def _fresh_keys(self) -> np.ndarray:
        self._keys = list(map(derive_key, self._keys))
        return np.array(self._keys)

    def _per_id(self, value: float, dtype: torch.dtype) -> Tensor:
        return torch.full((self.groups * self.graph.num_nodes,), value, dtype=dtype, device=self.device)

    def _laid_out(self, counts: Tensor) -> tuple[Tensor, int]:
        offsets = offsets_of(counts)
        total = int(offsets[-1])
        self.most_edges = max(self.most_edges, total)
        return offsets, total

    def table(self, name: Hashable, make: Callable[[], np.ndarray]) -> Tensor:
        return self.graph.derived(
            (name, self.device), lambda: view(self.graph.derived(name, make)).to(self.device)
        )

    def at(self, table: Tensor, ids: Tensor) -> Tensor:
        return table[self.nodes(ids)]

    def extents(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        nodes = self.nodes(rows)
        starts = self.indptr[nodes]
        return starts, self.indptr[1:][nodes] - starts

    def _block(self, rows: Tensor, offsets: Tensor, row_of: Tensor, positions: Tensor, loops: bool) -> Block:
        """The edges at `positions`, whose sources join their destinations' groups."""
        sources = self.indices[positions].long() if len(self.indices) else positions
        if self.groups > 1:
            sources = sources + (rows - self.nodes(rows))[row_of]
        if loops:
            sources = torch.where(positions == LOOP, rows[row_of], sources)
        return Block(offsets, sources, None, self.groups * self.graph.num_nodes, rows, None, positions)

    def _counters(self, keys: np.ndarray, rows: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """Per row, its group's key, and the number of its first edge within that group."""
        groups = rows // self.graph.num_nodes
        return send(keys, self.device)[groups], offsets[:-1] - offsets[self.bounds(rows)][groups]

    def pick_uniform(self, rows: Tensor, fanout: int, replace: bool = False, loops: bool = False) -> Block:
        starts, degrees = self.extents(rows)
        entries = degrees + int(loops)
        counts = entries if fanout < 0 else (entries > 0) * fanout if replace else entries.clamp(max=fanout)
        (offsets, total), fresh = self._laid_out(counts), self._fresh_keys()
        row_of = owners(offsets, total)
        if fanout < 0:
            positions = numbers(total, rows) + (starts - offsets[:-1])[row_of]
        else:
            keys, counters = self._counters(fresh, rows, offsets)
            positions = starts[row_of] + choose_entries(
                offsets, total, entries, keys, counters, fanout, replace
            )
        if loops:  # a row's last entry
            positions.masked_fill_(positions == (starts + degrees)[row_of], LOOP)
        return self._block(rows, offsets, row_of, positions, loops)

    def pick_weighted(self, rows: Tensor, fanout: int, replace: bool, weights: np.ndarray) -> Block:
        if fanout < 0 or not replace or len(self.graph.edge_ids):
            raise DglsampError("a device samples by weight only from a store, and with replacement")
        shares = self.table("cumulative shares", lambda: cumulative_shares(self.graph.indptr, weights))
        starts, degrees = self.extents(rows)
        low, high = shares[starts], shares[starts + degrees]
        offsets, total = self._laid_out((high > low) * fanout)
        (keys, counters), row_of = self._counters(self._fresh_keys(), rows, offsets), owners(offsets, total)
        points = uniform(keys[row_of], numbers(total, rows) + (counters - offsets[:-1])[row_of] + 1)
        positions = _find_steps(shares, low[row_of], high[row_of], points)
        return self._block(rows, offsets, row_of, positions, False)

    def induced(self, rows: Tensor, sources: Tensor, loops: bool) -> Block:
        whole, slots = self.pick_uniform(rows, -1, loops=loops), self._per_id(_ABSENT, torch.int32)
        places = slots.index_copy_(0, sources, numbers(len(sources), rows).int())[whole.columns]
        kept = (places != _ABSENT).nonzero()[:, 0]
        offsets, columns = torch.searchsorted(kept, whole.offsets), places[kept].long()
        return Block(
            offsets, columns, None, len(sources), rows, sources, whole.positions[kept], sources is rows
        )

    def renumber(self, block: Block) -> Block:
        ids, rows = torch.cat([block.dst, block.columns]), len(block)
        order = torch.arange(len(ids), dtype=torch.int32, device=self.device)
        firsts = self._per_id(_ABSENT, torch.int32).scatter_reduce_(0, ids, order, "amin")[block.columns]
        new = (firsts == order[rows:]).nonzero()[:, 0]  # the edges that bring a source
        # Each group lists its destinations, and then its new sources.
        row_bounds = self.bounds(block.dst)
        new_bounds = torch.searchsorted(new, block.offsets[row_bounds])
        dst_places = numbers(rows, ids) + new_bounds[owners(row_bounds, rows)]
        new_places = numbers(len(new), ids) + row_bounds[1:][owners(new_bounds, len(new))]
        places = torch.empty_like(ids).index_copy_(0, new + rows, new_places)
        places[:rows] = dst_places
        block.src = ids.new_empty(rows + len(new)).index_copy_(0, dst_places, block.dst)
        block.src.index_copy_(0, new_places, block.columns[new])
        block.columns, block.num_src = places.index_select(0, firsts), len(block.src)
        return block

    def edge_values(self, block: Block, left: Tensor, loop: Tensor, right: Tensor) -> Tensor:
        row_of = block.rows()
        stored = self.weights[block.positions] if len(self.weights) else 1.0
        values = left.float()[row_of] * torch.where(block.positions == LOOP, loop[row_of], stored)
        if not len(right):
            return values
        return values * (self.at(right, block.columns) if block.src is None else right.float()[block.columns])

    def stored_degrees(self, block: Block) -> Tensor:
        if not len(self.weights):
            return block.counts() - 1
        stored = self.weights[block.positions].masked_fill(block.positions == LOOP, 0)
        return stored.new_zeros(len(block)).index_add_(0, block.rows(), stored)

    def column_sums(
        self, rows: Tensor, norm: Norm, squared: bool, row_scale: Tensor | float = 1.0
    ) -> tuple[Tensor, Tensor]:
        block = self.weigh(self.pick_uniform(rows, -1, loops=norm.loops), norm, row_scale)
        values = block.coefficients()
        terms = torch.where(values > 0, (values.square() if squared else values).clamp(min=LEAST_MASS), 0)
        sums = self._per_id(0, torch.float32).index_add_(0, block.columns, terms)
        nodes = sums.nonzero()[:, 0]
        return nodes, sums[nodes]

    def neighbourhood(self, rows: Tensor) -> Tensor:
        marks = self._per_id(False, torch.bool).index_fill_(0, rows, True)
        return marks.index_fill_(0, self.pick_uniform(rows, -1).columns, True).nonzero()[:, 0]

    def _points(self, count: int) -> Tensor:
        """Uniform numbers, shape (groups, count)."""
        return uniform(
            send(self._fresh_keys(), self.device)[:, None], torch.arange(count, device=self.device)
        )

    def choose(
        self, nodes: Tensor, factors: Tensor, table: Tensor, count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        if not len(nodes):
            return nodes, nodes, nodes.double()
        mass = factors.double() if len(factors) else torch.ones_like(nodes, dtype=torch.float64)
        mass = mass * self.at(table, nodes) if len(table) else mass
        cumulative = offsets_of(mass)
        ends = cumulative[self.bounds(nodes)][:, None]
        places = _find_steps(cumulative, ends[:-1], ends[1:], self._points(count)).clamp_(0, len(nodes) - 1)
        counted = (ends[1:] > ends[:-1]).long().expand_as(places)  # a group without mass draws nothing
        counts = torch.zeros_like(nodes).index_add_(0, places.flatten(), counted.flatten())
        drawn = counts.nonzero()[:, 0]
        return drawn, counts[drawn], mass[drawn] / ends[:, 0].diff()[nodes[drawn] // self.graph.num_nodes]

    def choose_from_all(self, cumulative: Tensor, count: int) -> tuple[Tensor, Tensor]:
        nodes = torch.searchsorted(cumulative, self._points(count) * cumulative[-1], right=True)
        return (nodes.clamp_(max=len(cumulative) - 1) + self.first_ids[:-1, None]).unique(return_counts=True)

    def members(self, parts: Tensor, bounds: Tensor, order: Tensor | None) -> Tensor:
        ids = parts.sort().values
        own = self.nodes(ids)
        offsets, total = self._laid_out(bounds[own + 1] - bounds[own])
        part_of = owners(offsets, total)
        places = numbers(total, ids) + (bounds[own] - offsets[:-1])[part_of]
        return (places if order is None else order[places]) + (ids - own)[part_of]


def _find_steps(cumulative: Tensor, low: Tensor, high: Tensor, points: Tensor) -> Tensor:
    """For each point in [0, 1), the step of `cumulative` that holds it, between the levels `low` and `high`."""
    # Rounding must not reach the next row.
    targets = torch.minimum(low + points * (high - low), high.nextafter(low))
    return torch.searchsorted(cumulative, targets, right=True) - 1

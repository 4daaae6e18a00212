"""What all samplers share: seeding, checking seeds, and turning hops into DGL blocks."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from dglsamp._dgl import dgl
from dglsamp.draw import Draw
from dglsamp.hop import Hop
from dglsamp.kernels.random import derive_key
from dglsamp.norm import Norm
from dglsamp.store.errors import DglsampError
from dglsamp.topology import checked_ids, topology_of

# dglsamp.DataLoader sets this on its threads. It reaches a sampler through wrappers that pass no key.
batch_key: ContextVar[int | None] = ContextVar("batch_key", default=None)

_VISIT_COUNTERS = 1 << 20
_LARGEST_SIZE = 1 << 31


def fresh_seed() -> int:
    return int(torch.randint(1 << 62, ()))


def whole_number(value: Any, name: str, least: int) -> int:
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        value = value.item()
    if not isinstance(value, numbers.Integral) or not least <= int(value) < _LARGEST_SIZE:
        raise DglsampError(f"{name} must be a whole number from {least} to 2^31 - 1, not {value!r}")
    return int(value)


def layer_list(values: Any, name: str, least: int) -> list[int]:
    sizes = (
        [whole_number(value, f"each of {name}", least) for value in values]
        if isinstance(values, Iterable)
        else []
    )
    if not sizes:
        raise DglsampError(f"{name} must list a number for each layer, input layer first")
    return sizes


class Sampler(dgl.dataloading.BlockSampler):
    """A DGL block sampler over a store or a homogeneous DGLGraph.

    A batch's draws depend on `seed`, its items and how often they were asked for before, whichever worker
    makes it. Without a seed, one is drawn from torch's generator.
    """

    norm: Norm  # the matrix that the blocks' edata["weight"] stands for
    sizes: Sequence[int]  # a number for each layer, input layer first
    item_name = "node"
    normalised = True  # see topology_of

    def __init__(
        self,
        prefetch_node_feats: Any = None,
        prefetch_labels: Any = None,
        prefetch_edge_feats: Any = None,
        output_device: Any = None,
        seed: int | None = None,
    ) -> None:
        if prefetch_edge_feats and self.normalised:
            raise DglsampError(
                f"{type(self).__name__} does not support prefetch_edge_feats: its blocks hold coefficients in "
                'edata["weight"], and their edge ids in edata[dgl.EID]'
            )
        super().__init__(prefetch_node_feats, prefetch_labels, prefetch_edge_feats, output_device)
        # glibc keeps freed blocks up to the largest that it has seen freed. Smaller batches then fault in no pages.
        np.empty(30 << 20, np.uint8)
        self._given_seed = seed
        self.seed = fresh_seed() if seed is None else seed
        # DGL's loader tells a sampler neither epoch nor step, so its workers count visits together.
        self._visits = torch.zeros(_VISIT_COUNTERS, dtype=torch.int32).share_memory_()

    def hop(self, g: Any, draw: Draw, rows: np.ndarray, size: int) -> Hop:
        """The edges into `rows` for one layer."""
        raise NotImplementedError

    def hops(self, g: Any, draw: Draw, items: np.ndarray) -> list[Hop]:
        """A batch, input layer first."""
        draw.seeds = items
        hops: list[Hop] = []
        for size in reversed(self.sizes):
            hops.insert(0, self.hop(g, draw, hops[0].inputs if hops else items, size))
        return hops

    def num_items(self, g: Any) -> int:
        return g.num_nodes()

    def snapshot(self) -> torch.Tensor | None:
        """A copy of what the sampler has learnt."""
        return None

    def frozen(self, snapshot: torch.Tensor | None) -> Sampler:
        """A sampler that draws with `snapshot`, however far training moves on."""
        return self

    def sample_blocks(self, g: Any, seed_nodes: Any, exclude_eids: Any = None) -> tuple[Any, Any, list]:
        graph = topology_of(g, self.normalised)
        items = checked_ids(seed_nodes, self.num_items(g), self.item_name)
        excluded = None if exclude_eids is None else checked_ids(exclude_eids, g.num_edges(), "edge")
        threads = torch.get_num_threads() if batch_key.get() is None else 1  # our loader has a batch on each
        idtype = np.int32 if g.idtype == torch.int32 else np.int64
        blocks = [
            hop.block(graph.ids_at(hop.positions), idtype)
            for hop in self.hops(g, Draw(graph, self._key(items), excluded, threads), items)
        ]
        if isinstance(g, dgl.DGLGraph):
            for block in blocks:
                _inherit_data(block, g, edges_too=not self.normalised)
        if self.output_device is not None:
            blocks = [block.to(self.output_device) for block in blocks]
        return blocks[0]._node_frames[0][dgl.NID], blocks[-1]._node_frames[1][dgl.NID], blocks

    def _key(self, items: np.ndarray) -> int:
        if (key := batch_key.get()) is not None:
            return derive_key(key, self._given_seed)
        visits, counter = self._visits.numpy(), items[0] % _VISIT_COUNTERS if len(items) else 0
        visits[counter] += 1
        return derive_key(self.seed, items, visits[counter])


def _inherit_data(block: Any, g: Any, edges_too: bool) -> None:
    """As in DGL, a block shows its graph's data, which is copied only when read."""
    frames = [(frame, g._node_frames[0], dgl.NID) for frame in block._node_frames]
    for frame, parent, ids in frames + [(block._edge_frames[0], g._edge_frames[0], dgl.EID)] * edges_too:
        for name, column in parent._columns.items():
            if name not in frame:
                frame._columns[name] = column.subcolumn(frame[ids])


class SubgraphSampler(Sampler):
    """A sampler whose items each stand for a subgraph, on which all layers run."""

    def __init__(self, num_layers: int, **shared: Any) -> None:
        super().__init__(**shared)
        self.num_layers = whole_number(num_layers, "num_layers", 1)

    def subgraph(self, g: Any, draw: Draw, items: np.ndarray) -> Hop:
        raise NotImplementedError

    def hops(self, g: Any, draw: Draw, items: np.ndarray) -> list[Hop]:
        return [self.subgraph(g, draw, items)] * self.num_layers

    def sample(self, g: Any, items: Any) -> Any:
        # Without `exclude_eids`, DGL refuses to wrap it for edge prediction, which would pass nodes as items.
        return super().sample(g, items)


@dataclass(frozen=True)
class Batches:
    """How a method's epoch is made: `per_step` of the `items` at each step, over all ranks together."""

    sampler: Sampler
    per_step: int
    items: np.ndarray | None = None  # None for the training nodes

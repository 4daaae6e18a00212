"""What all samplers share: checking their arguments, and turning hops into DGL blocks."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch

from dglsamp._dgl import dgl
from dglsamp.cache import cached_arrays
from dglsamp.draw import Draw
from dglsamp.hop import Deferred, Hop
from dglsamp.kernels.random import derive_key
from dglsamp.learnt import LearntMatrix, learns
from dglsamp.norm import Norm
from dglsamp.samplers.seeding import Keys, current_step
from dglsamp.store import machine
from dglsamp.store.errors import DglsampError
from dglsamp.topology import ONE_TYPE, Topology, checked_ids, frozen, id_array, topology_of

_LARGEST_SIZE = 1 << 31


@cache
def _cores() -> int:
    return machine.cores()


def usable_threads() -> int:
    """Torch's count, within a container's CPU quota, which torch does not read."""
    return min(torch.get_num_threads(), _cores())


def whole_number(value: Any, name: str, least: int) -> int:
    if isinstance(value, Mapping):  # DGL's way to give each edge type its own
        if len(value) != 1:
            raise DglsampError(f"{name} names {len(value)} types, but {ONE_TYPE}")
        (value,) = value.values()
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
    makes it. Without a seed, they follow `dgl.seed` on a DGLGraph, and `torch.manual_seed` on a store.
    """

    norm: Norm  # the matrix that the blocks' coefficients stand for
    sizes: Sequence[int]  # a number for each layer, input layer first
    item_name = "node"
    normalised = True  # see topology_of
    shows_edge_data = False  # whether blocks carry the graph's, as in DGL; an added self-loop would have none

    def __init__(
        self,
        prefetch_node_feats: Any = None,
        prefetch_labels: Any = None,
        prefetch_edge_feats: Any = None,
        output_device: Any = None,
        seed: int | None = None,
    ) -> None:
        if prefetch_edge_feats and not self.shows_edge_data:
            raise DglsampError(
                f"{type(self).__name__} does not support prefetch_edge_feats: its blocks hold coefficients in "
                'edata["weight"], and their edge ids in edata[dgl.EID]'
            )
        super().__init__(prefetch_node_feats, prefetch_labels, prefetch_edge_feats, output_device)
        # glibc keeps freed blocks up to the largest that it has seen freed. Smaller batches then fault in no pages.
        np.empty(30 << 20, np.uint8)
        self.keys = Keys(seed)

    @property
    def seed(self) -> int:
        return self.keys.seed

    @seed.setter
    def seed(self, seed: int) -> None:
        self.keys = Keys(seed)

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

    def row_shares(self, hop: Hop) -> np.ndarray | None:
        """Where the method divides each row by a sum over the row's own edges, the terms of that sum."""
        return None

    def complete(self, g: Any, draw: Draw, hops: list[Hop]) -> None:
        """Add what a block needs and the trainer does not."""
        if isinstance(g, dgl.DGLGraph) and learns(weights := g.edata.get("weight")):
            learnt = LearntMatrix(draw, weights, self.norm)
            for hop in {id(hop): hop for hop in hops}.values():
                learnt.follow(hop, self.row_shares(hop))
                if "exact" in hop.extras:
                    hop.extras["exact"].follow(learnt)

    def sample_blocks(self, g: Any, seed_nodes: Any, exclude_eids: Any = None) -> tuple[Any, Any, list]:
        graph, in_memory = topology_of(g, self.normalised), isinstance(g, dgl.DGLGraph)
        items = checked_ids(seed_nodes, self.num_items(g), self.item_name)
        if isinstance(seed_nodes, Mapping) and g.ntypes[0] not in seed_nodes:
            raise DglsampError(f"the graph has no node type {next(iter(seed_nodes))!r}, only {g.ntypes[0]!r}")
        excluded = None if exclude_eids is None else id_array(exclude_eids, "edge").astype(np.int64)
        threads = usable_threads() if current_step.get() is None else 1  # our loader has a batch on each
        key = self.keys.key(g, items)
        for _ in range(2):  # again if the batch turns out to hold a weight that has been edited
            draw = Draw(graph, key, excluded, threads)
            hops = self.hops(g, draw, items)
            edge_ids = [graph.ids_at(hop.positions) for hop in hops]
            if not (in_memory and graph.weighted):
                break
            graph = topology_of(g, read=np.concatenate(edge_ids))
            if graph is draw.graph:
                break
        self.complete(g, draw, hops)
        if "weight" in _names(self.prefetch_edge_feats):  # the loader will overwrite it
            for hop in hops:
                hop.extras.setdefault("coefficients", Deferred(hop.values()))
        idtype = np.int32 if g.idtype == torch.int32 else np.int64
        blocks = [hop.block(ids, idtype, g.ntypes[0], g.etypes[0]) for hop, ids in zip(hops, edge_ids)]
        if in_memory:
            for block in blocks:
                _inherit_data(block, g, self.shows_edge_data)
        if self.output_device is not None:
            blocks = [block.to(self.output_device) for block in blocks]
        inputs, outputs = blocks[0]._node_frames[0][dgl.NID], blocks[-1]._node_frames[1][dgl.NID]
        return inputs, {g.ntypes[0]: outputs} if isinstance(seed_nodes, Mapping) else outputs, blocks


def _names(prefetched: Any) -> list[str]:
    return (
        [name for names in prefetched.values() for name in names]
        if isinstance(prefetched, Mapping)
        else prefetched or []
    )


def _inherit_data(block: Any, g: Any, edges_too: bool) -> None:
    """As in DGL, a block shows its graph's data, which is copied only when read."""
    frames = [(frame, g._node_frames[0], dgl.NID) for frame in block._node_frames]
    for frame, parent, ids in frames + [(block._edge_frames[0], g._edge_frames[0], dgl.EID)] * edges_too:
        for name, column in parent._columns.items():
            if name not in frame:
                frame._columns[name] = column.subcolumn(frame[ids])


class FanoutSampler(Sampler):
    """A sampler that gives each node a number of neighbours. As in DGL, `fanouts` may change between batches."""

    prob: str | None = None  # the edge data to sample by

    def __init__(self, fanouts: Sequence[Any], *shared: Any, edge_dir: str = "in", **named: Any) -> None:
        super().__init__(*shared, **named)
        if edge_dir != "in":
            raise DglsampError(f"edge_dir={edge_dir!r} is not supported: sample the reversed graph instead")
        self.fanouts = layer_list(fanouts, "fanouts", -1)

    @property
    def sizes(self) -> list[int]:  # type: ignore[override]
        return layer_list(self.fanouts, "fanouts", -1)

    def sampling_weights(self, g: Any) -> np.ndarray:
        """`prob`, by edge id."""
        if not isinstance(g, dgl.DGLGraph):
            weights = g.get_edge_storage(self.prob).table
        elif self.prob in g.edata:
            weights = g.edata[self.prob].detach()
        else:
            raise DglsampError(f"the graph has no edata[{self.prob!r}] to sample by")
        if weights.numel() != g.num_edges() or weights.dtype in (torch.float16, torch.bfloat16):
            raise DglsampError(f"edata[{self.prob!r}] must hold one float32, float64 or bool per edge")
        return frozen(weights.numpy().reshape(-1))


class SubgraphSampler(Sampler):
    """A sampler whose items each stand for a subgraph, on which all layers run."""

    def __init__(self, num_layers: int, **shared: Any) -> None:
        super().__init__(**shared)
        self.num_layers = whole_number(num_layers, "num_layers", 1)

    def subgraph(self, g: Any, draw: Draw, items: np.ndarray) -> Hop:
        raise NotImplementedError

    @staticmethod
    def prepared(g: Any, graph: Topology, name: tuple, make: Callable[[], Sequence[np.ndarray]]) -> Any:
        """Costly tables of the graph's structure. DGL's workers die each epoch, so they share them on disk."""

        def shared() -> Sequence[np.ndarray]:
            in_memory = isinstance(g, dgl.DGLGraph)
            content = derive_key(graph.indptr, graph.indices) if in_memory else g.store.fingerprint
            return cached_arrays((content, name), make)

        return graph.structure.derived(name, make if torch.utils.data.get_worker_info() is None else shared)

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

"""What all samplers share: each is a DGL BlockSampler around one estimator."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from dglsamp.graph.arrays import Array
from dglsamp.graph.block import Block
from dglsamp.graph.draw import Draw
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.norm import Norm
from dglsamp.graph.topology import Topology, read_only
from dglsamp.graph.typed_draw import TypedDraw
from dglsamp.graph.types import TypedNodes
from dglsamp.interop.arguments import Fanout, Ids, checked_ids, id_array, layer_list, whole_number
from dglsamp.interop.backend import DGLBlock, dgl
from dglsamp.interop.blocks import LazyCoefficients, end_nodes, inherit_data, to_dgl, weight_tensor
from dglsamp.interop.in_memory import topology_of
from dglsamp.interop.learnt import LearntMatrix, learns
from dglsamp.interop.seeding import Keys, sampling_threads
from dglsamp.interop.typed_blocks import TypeNames
from dglsamp.runtime.cache import cached_arrays
from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.transfer import keep_freed_blocks
from dglsamp.store.errors import DglsampError

if TYPE_CHECKING:
    from dglsamp.interop.graph import AnyGraph

Prefetch = Iterable[str] | Mapping[Any, Iterable[str]] | None  # names of the graph's data, perhaps by type


class Sampler(dgl.dataloading.BlockSampler):
    """A DGL block sampler over a store or a DGLGraph.

    A batch's draws depend on `seed`, its items and how often they were asked for before, whichever worker
    makes it. Without a seed, they follow `dgl.seed` on a DGLGraph, and `torch.manual_seed` on a store.
    """

    norm: Norm  # the matrix P that the blocks' coefficients estimate
    sizes: Sequence[int]  # a number for each layer, input layer first
    item_name = "node"
    normalised = True  # see topology_of
    follows_weights = True  # whether the coefficients are made from a DGLGraph's edata["weight"]
    runs_on_device = True  # whether it needs no more than the primitives that every Draw has
    needs_one_relation: str | None = "it is written for one relation"  # why it cannot sample types or times
    shows_edge_data = False  # whether blocks carry the graph's, as in DGL; an added self-loop would have none

    def __init__(
        self,
        prefetch_node_feats: Prefetch = None,
        prefetch_labels: Prefetch = None,
        prefetch_edge_feats: Prefetch = None,
        output_device: torch.device | str | None = None,
        seed: int | None = None,
    ) -> None:
        if prefetch_edge_feats and not self.shows_edge_data:
            raise DglsampError(
                f"{type(self).__name__} does not support prefetch_edge_feats: its blocks hold coefficients in "
                'edata["weight"], and their edge ids in edata[dgl.EID]'
            )
        super().__init__(prefetch_node_feats, prefetch_labels, prefetch_edge_feats, output_device)
        keep_freed_blocks()
        self.keys = Keys(seed)

    @property
    def seed(self) -> int:
        return self.keys.seed

    @seed.setter
    def seed(self, seed: int) -> None:
        self.keys = Keys(seed)

    def sample_layer(self, g: AnyGraph, draw: Draw, rows: Array, size: int) -> Block:
        """The estimate of P[rows] for one layer."""
        raise NotImplementedError

    def sample_layers(self, g: AnyGraph, draw: Draw, items: Array) -> list[Block]:
        """A batch, input layer first."""
        return self.stacked(items, lambda rows, size: self.sample_layer(g, draw, rows, size))

    def stacked(self, seeds: Array, sample_layer: Callable[[Array, int], Block]) -> list[Block]:
        """Sample from the top down: each layer's destinations are the sources of the layer above."""
        blocks: list[Block] = []
        for size in reversed(self.sizes):
            blocks.insert(0, sample_layer(blocks[0].inputs if blocks else seeds, size))
        return blocks

    def num_items(self, g: AnyGraph) -> int:
        return g.num_nodes()

    def snapshot(self) -> torch.Tensor | None:
        """A copy of what the sampler has learnt."""
        return None

    def frozen(self, snapshot: torch.Tensor | None) -> Sampler:
        """A sampler that draws with `snapshot`, however far training moves on."""
        return self

    def row_shares(self, block: Block) -> np.ndarray | None:
        """Where the method divides each row by a sum over the row's own edges, the terms of that sum."""
        return None

    def as_dgl_blocks(
        self, g: AnyGraph, draw: HostDraw, blocks: list[Block], edge_ids: list[np.ndarray]
    ) -> list[DGLBlock]:
        if isinstance(g, dgl.DGLGraph) and self.follows_weights and learns(weights := g.edata.get("weight")):
            learnt = LearntMatrix(draw, weights, self.norm)
            for block in {id(block): block for block in blocks}.values():
                learnt.attach(block, self.row_shares(block))
        return to_dgl(blocks, edge_ids, g.idtype, g.ntypes[0], g.etypes[0])

    def check_graph(self, graph: Topology) -> None:
        if graph.types and self.needs_one_relation:
            raise DglsampError(
                f"{type(self).__name__} cannot sample a graph with types, times or edge features, since "
                f"{self.needs_one_relation}. GraphSAGE (sage) can, and without times so can cluster and full"
            )

    def typed_seeds(self, g: AnyGraph, names: TypeNames, given: Ids) -> Any:
        return names.nodes(given)

    def _typed_blocks(
        self, g: AnyGraph, graph: Topology, given: Ids, exclude_eids: Ids | None
    ) -> tuple[Any, Ids, list[DGLBlock]]:
        self.check_graph(graph)
        names = TypeNames.of(g, graph)
        seeds = self.typed_seeds(g, names, given)
        key = self.keys.key(g, np.concatenate(seeds.nodes) if isinstance(seeds, TypedNodes) else seeds)
        excluded = None if exclude_eids is None else names.edges(g, exclude_eids)
        layers: Any = self.sample_layers(g, TypedDraw(graph, key, excluded, sampling_threads()), seeds)
        blocks = self._delivered(names.blocks(g, graph, layers))
        inputs, outputs = names.end_nodes(blocks)
        if isinstance(given, Mapping):  # as in DGL, the outputs have the types that were asked for
            outputs = {name: outputs[name] if len(names.ntypes) > 1 else outputs for name in given}
        return inputs, outputs, blocks

    def _delivered(self, blocks: list[DGLBlock]) -> list[DGLBlock]:
        return blocks if self.output_device is None else [block.to(self.output_device) for block in blocks]

    def sample_blocks(
        self, g: AnyGraph, seed_nodes: Ids, exclude_eids: Ids | None = None
    ) -> tuple[torch.Tensor, Ids, list[DGLBlock]]:
        graph, in_memory = topology_of(g, self.normalised), isinstance(g, dgl.DGLGraph)
        if graph.types:
            return self._typed_blocks(g, graph, seed_nodes, exclude_eids)
        items = checked_ids(seed_nodes, self.num_items(g), self.item_name)
        if isinstance(seed_nodes, Mapping) and g.ntypes[0] not in seed_nodes:
            raise DglsampError(f"the graph has no node type {next(iter(seed_nodes))!r}, only {g.ntypes[0]!r}")
        excluded = None if exclude_eids is None else id_array(exclude_eids, "edge").astype(np.int64)
        key = self.keys.key(g, items)
        for _ in range(2):  # again if the batch turns out to hold a weight that has been edited
            draw = HostDraw(graph, key, excluded, sampling_threads())
            layers = self.sample_layers(g, draw, items)
            edge_ids = [graph.ids_at(layer.positions) for layer in layers]
            if not (in_memory and graph.weighted):
                break
            graph = topology_of(g, read=np.concatenate(edge_ids))
            if graph is draw.graph:
                break
        blocks = self.as_dgl_blocks(g, draw, layers, edge_ids)
        for block, layer in zip(blocks, layers):
            if "weight" in _names(self.prefetch_edge_feats):  # the loader will overwrite it
                vars(block).setdefault("lazy_coefficients", LazyCoefficients(weight_tensor(layer)))
            if in_memory:
                inherit_data(block, g, self.shows_edge_data)
        blocks = self._delivered(blocks)
        inputs, outputs = end_nodes(blocks)
        return inputs, {g.ntypes[0]: outputs} if isinstance(seed_nodes, Mapping) else outputs, blocks


def _names(prefetched: Prefetch) -> Iterable[str]:
    if isinstance(prefetched, Mapping):
        return [name for names in prefetched.values() for name in names]
    return prefetched or []


class FanoutSampler(Sampler):
    """A sampler that gives each node a number of neighbours. As in DGL, `fanouts` may change between batches."""

    prob: str | None = None  # the edge data to sample by

    def __init__(self, fanouts: Sequence[Fanout], *shared: Any, edge_dir: str = "in", **named: Any) -> None:
        super().__init__(*shared, **named)
        if edge_dir != "in":
            raise DglsampError(f"edge_dir={edge_dir!r} is not supported: sample the reversed graph instead")
        self.fanouts = layer_list(fanouts, "fanouts", -1, by_relation=not self.needs_one_relation)

    @property
    def sizes(self) -> list:  # type: ignore[override]
        return layer_list(self.fanouts, "fanouts", -1, by_relation=not self.needs_one_relation)

    def check_fanouts(self, g: AnyGraph) -> None:
        """Only the graph tells whether they may name several relations."""
        layer_list(self.fanouts, "fanouts", -1, by_relation=len(g.canonical_etypes) > 1)

    def sampling_weights(self, g: AnyGraph, etype: tuple | None = None) -> Any:
        """`prob`, as `Draw.pick_weighted` takes it. None for a relation that lacks it, where another has it."""
        if not isinstance(g, dgl.DGLGraph):
            return g.sampling_weights(str(self.prob))
        if (weights := g.edges[etype].data.get(self.prob)) is None:
            if any(self.prob in g.edges[other].data for other in g.canonical_etypes):
                return None
            raise DglsampError(f"the graph has no edata[{self.prob!r}] to sample by")
        weights = weights.detach()
        if weights.numel() != g.num_edges(etype) or weights.dtype in (torch.float16, torch.bfloat16):
            raise DglsampError(f"edata[{self.prob!r}] must hold one float32, float64 or bool per edge")
        return read_only(weights.numpy().reshape(-1))


class SubgraphSampler(Sampler):
    """A sampler whose items each stand for a subgraph, on which all layers run."""

    def __init__(self, num_layers: int, **shared: Any) -> None:
        super().__init__(**shared)
        self.num_layers = whole_number(num_layers, "num_layers", 1)

    def subgraph(self, g: AnyGraph, draw: Draw, items: Array) -> Block:
        raise NotImplementedError

    @staticmethod
    def shared_tables(
        g: AnyGraph, graph: Topology, name: tuple, make: Callable[[], Sequence[np.ndarray]]
    ) -> Sequence[np.ndarray]:
        """Costly tables of the graph's structure. DGL's workers die each epoch, so they share them on disk."""

        def shared() -> Sequence[np.ndarray]:
            in_memory = isinstance(g, dgl.DGLGraph)
            content = derive_key(graph.indptr, graph.indices) if in_memory else g.store.fingerprint
            return cached_arrays((content, name), make)

        return graph.structure.derived(name, make if torch.utils.data.get_worker_info() is None else shared)

    def typed_seeds(self, g: AnyGraph, names: TypeNames, given: Ids) -> np.ndarray:
        return checked_ids(given, self.num_items(g), self.item_name)

    def sample_layers(self, g: AnyGraph, draw: Draw, items: Array) -> list[Block]:
        return [self.subgraph(g, draw, items)] * self.num_layers

    def sample(self, g: AnyGraph, items: Ids) -> tuple[torch.Tensor, Ids, list[DGLBlock]]:
        # Without `exclude_eids`, DGL refuses to wrap it for edge prediction, which would pass nodes as items.
        return super().sample(g, items)

"""A store, with the methods of the graph that DGL's loaders and edge samplers expect."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import torch

from dglsamp.config import Config
from dglsamp.features.raw import RawFeatures
from dglsamp.features.scaled import Features
from dglsamp.features.scaling import Scaler
from dglsamp.features.spreading import Spreader
from dglsamp.features.structure import structure_features
from dglsamp.graph.examples import Examples
from dglsamp.graph.growth import Growth
from dglsamp.graph.links import Links, relation_for
from dglsamp.graph.new_rows import altered
from dglsamp.graph.topology import Topology
from dglsamp.graph.types import RelationEnds, TypedNodes, Types
from dglsamp.interop.arguments import Ids, checked_ids
from dglsamp.interop.backend import dgl
from dglsamp.interop.storages import Storage, edge_keys, edge_storage, node_keys, node_storage
from dglsamp.kernels.cpu.pick import find_positions
from dglsamp.ops.table import require_dense
from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.transfer import CPU
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import as_matrix
from dglsamp.store.reader import Store
from dglsamp.store.types import NodeType, Relation

type EdgeType = str | tuple | None


class Graph:
    """An open store. Nodes are its row numbers and edges their CSC positions; `ids` gives the user's own.

    Node data: `feat`, `label`, `train_mask`, `val_mask`, `test_mask`. Edge data: `weight`. A typed store counts the
    nodes of each type and the edges of each relation from 0, as DGL does, and may have `time` and `feat` on both.

    With `unit_loops`, a self-loop weighs 1 whatever the edges weigh, as runs of format 1 were trained.
    """

    device = CPU
    idtype = torch.int64
    growth: Growth | None = None  # what a request adds to the topology

    def __init__(self, store: Store, unit_loops: bool = False, examples: Examples | None = None) -> None:
        self.store, self.unit_loops, self._examples = store, unit_loops, examples
        self.is_typed, self.is_timed = not store.is_homogeneous, store.times is not None
        self.types = Types(["_N"], [store.num_nodes], [RelationEnds("_E", 0, 0)])
        if self.is_typed:
            names, counts = zip(*((one.name, one.num_nodes) for one in store.node_types))
            self.types = Types(
                names, counts, [RelationEnds(one.name, one.source, one.target) for one in store.relations]
            )
        self.ntypes = sorted(self.types.names)
        self.canonical_etypes = sorted(map(self.types.triple, range(len(self.types.relations))))
        self.etypes = [name for _, name, _ in self.canonical_etypes]
        self._gpu_caches: dict[str, dict] = {"node": {}, "edge": {}}
        self._storages: dict[tuple, Storage] = {}

    def __reduce__(self) -> tuple:
        return Graph, (self.store, self.unit_loops, self._examples)

    def __repr__(self) -> str:
        return f"Graph({str(self.store.path)!r}, nodes={self.num_nodes()}, edges={self.num_edges()})"

    if not TYPE_CHECKING:  # or any name would pass the type checker

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or hasattr(Graph, name) or not hasattr(dgl.DGLGraph, name):
                return object.__getattribute__(self, name)
            raise AttributeError(
                f"a store has no {name!r}: use dglsamp's samplers and their prefetch arguments, "
                "or to_dgl() for a DGLGraph in memory"
            )

    @cached_property
    def topology(self) -> Topology:
        store, types = self.store, self.types if self.is_typed else None
        return Topology(
            store.segment_offsets, store.indices, store.weights, None, self.unit_loops, types, store.times
        )

    @property
    def examples(self) -> Examples:
        """What a model is asked about. By default, these are the nodes of the type that has labels."""
        self._examples = self._examples or Examples.stored(self.store)
        return self._examples

    def with_examples(self, examples: Examples) -> Graph:
        graph = Graph(self.store, self.unit_loops, examples)
        graph.topology = self.topology
        return graph

    def grown(self, growth: Growth) -> Self:
        return altered(self, store=growth.new.store, types=growth.types, growth=growth)

    def with_unit_loops(self, unit_loops: bool) -> Graph:
        return self if unit_loops == self.unit_loops else Graph(self.store, unit_loops, self._examples)

    def asked(self, config: Config) -> Graph:
        """With the examples that `config` names."""
        own = self._examples
        if config.predicts_links:
            relation = relation_for(self.store, config.relation, config.task == "recommend")
            is_asked = isinstance(self, LinkGraph) and self.relation.index == relation.index
            return self if is_asked else LinkGraph(self.store, relation)
        if config.examples and not (own and own.source.path == config.examples):
            return self.with_examples(
                Examples.read(self.store, config.examples, config.node_type, config.task)
            )
        if config.node_type and not (own and own.node_type.name == config.node_type):
            return self.with_examples(Examples.stored(self.store, config.node_type))
        return self

    @cached_property
    def node_names(self) -> pa.Array:
        """Per node, what names it in any store: the user's id, behind its type where there are types."""
        return node_names(self, [one.ids for one in self.store.node_types])

    @property
    def cache_key(self) -> object:
        """Names the store and its self-loops, for cached tables that are made with its edges."""
        if self.unit_loops or self.store.weights is None:
            return self.store.fingerprint
        return self.store.fingerprint, "mean loops"

    @cached_property
    def raw_features(self) -> RawFeatures:
        """The stored features or, where there are none, features made from the graph's structure.

        A typed graph has a row per example, which holds its node's own features.
        """
        if self.is_typed:
            blocks = self.examples.feature_blocks(self.examples.node_type.feature_blocks)
            return RawFeatures(blocks, self.examples.limit)
        if self.store.encoding:
            return RawFeatures(self.store.feature_blocks, self.num_nodes())
        return RawFeatures.of(structure_features(Spreader(self.topology), self.store.ids, self.cache_key))

    @cached_property
    def features(self) -> np.ndarray:
        """`raw_features` as one dense array. Unless that is how they are stored, this builds it in memory."""
        if self.is_typed:
            raise DglsampError(
                'a typed graph has features per type: use get_node_storage("feat", type).fetch(nodes)'
            )
        if self.raw_features.in_place is not None:
            return self.raw_features.in_place
        require_dense(*self.raw_features.shape)
        return as_matrix(self.raw_features.blocks, self.num_nodes())

    @property
    def unscaled(self) -> Features:
        return Features(self.topology, self.raw_features, self.cache_key, Scaler())

    @cached_property
    def feature_table(self) -> np.ndarray | sp.csr_array:
        """`raw_features` for reading rows from: an array, or CSR where they are stored in blocks of mostly zeros."""
        return self.unscaled.plain(allow_sparse=self.raw_features.in_place is None)

    def features_without(self, eids: Ids) -> np.ndarray:
        """`features` as they would be without these edges. Made features would otherwise give held-out links away."""
        if self.store.encoding:
            return self.features
        positions = self.topology.positions_of(checked_ids(eids, self.num_edges(), "edge"))
        key = self.cache_key, "without", derive_key(positions)
        return structure_features(Spreader(self.topology.without(positions)), self.store.ids, key)

    @property
    def has_made_features(self) -> bool:
        return not (self.is_typed or self.store.encoding)

    @property
    def num_features(self) -> int:
        return self.raw_features.shape[1]

    @property
    def classes(self) -> list:
        """The user's name for each class number."""
        return self.examples.source.classes

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    def _kind(self, ntype: str | None) -> NodeType:
        return self.store.node_types[self.types.number(ntype)]

    def num_nodes(self, ntype: str | None = None) -> int:
        return self.store.num_nodes if ntype is None else self._kind(ntype).num_nodes

    def num_edges(self, etype: EdgeType = None) -> int:
        if etype is None:
            return self.store.num_edges
        return self.store.relations[self.types.relation_number(etype)].num_edges

    def split(self, name: str, scheme: str | None = None, ntype: str | None = None) -> torch.Tensor:
        """The nodes of "train", "val" or "test"; by default, of the type that has labels."""
        kind = self._kind(ntype) if ntype else self.examples.node_type
        return torch.from_numpy(np.array(kind.split(name, scheme), np.int64))

    def parts(self) -> torch.Tensor:
        """The partition numbers: the items of `ClusterSampler`."""
        return torch.arange(len(self.store.node_types[0].part_bounds) - 1)

    def times_of(self, times: Any) -> np.ndarray:
        """Dates, or numbers like those that were ingested as times, on the store's own scale."""
        from dglsamp.store.ingest.times import store_times

        return store_times(times, self.store)

    def ids(self, nodes: Ids, ntype: str | None = None) -> np.ndarray:
        """The user's own ids of `nodes`."""
        kind = self._kind(ntype)
        return kind.ids.take(checked_ids(nodes, kind.num_nodes, "node")).to_numpy(zero_copy_only=False)

    def nodes_of(self, ids: Any, ntype: str | None = None) -> torch.Tensor:
        """The nodes that have the user's `ids`."""
        import pyarrow.compute as pc

        own = self._kind(ntype).ids
        if isinstance(ids, torch.Tensor):
            ids = ids.tolist()
        try:
            wanted = pa.array([ids] if np.isscalar(ids) else ids).cast(own.type)
        except pa.ArrowException as error:
            raise DglsampError(f"the store's ids are of type {own.type}: {error}") from error
        rows = pc.index_in(wanted, value_set=own)
        if rows.null_count:
            raise DglsampError(
                f"the store has no node with the id {wanted.filter(rows.is_null())[0].as_py()!r}"
            )
        return torch.from_numpy(rows.to_numpy().astype(np.int64))

    def to_dgl(self) -> dgl.DGLGraph:
        """A copy in memory, with the same node and edge ids and all the data."""
        g = self._with_edges({etype: torch.arange(self.num_edges(etype)) for etype in self.canonical_etypes})
        for ntype in self.ntypes:
            for key in node_keys(self, self._kind(ntype)):
                g.nodes[ntype].data[key] = self.get_node_storage(key, ntype).fetch(g.nodes(ntype))
        for etype in self.canonical_etypes:
            for key in edge_keys(self, self.types.relation_number(etype)):
                g.edges[etype].data[key] = self.get_edge_storage(key, etype).fetch(
                    torch.arange(g.num_edges(etype))
                )
        return g

    def _with_edges(self, edges: Mapping[Any, Ids]) -> dgl.DGLGraph:
        ends = {etype: self.find_edges(edges.get(etype, []), etype) for etype in self.canonical_etypes}
        return dgl.heterograph(ends, {ntype: self.num_nodes(ntype) for ntype in self.ntypes})

    def get_node_storage(self, key: str, ntype: str | None = None) -> Storage:
        if ("node", key, ntype) not in self._storages:
            self._storages["node", key, ntype] = node_storage(self, self._kind(ntype), key)
        return self._storages["node", key, ntype]

    def get_edge_storage(self, key: str, etype: EdgeType = None) -> Storage:
        if ("edge", key, etype) not in self._storages:
            self._storages["edge", key, etype] = edge_storage(self, self.types.relation_number(etype), key)
        return self._storages["edge", key, etype]

    def sampling_weights(self, key: str) -> np.ndarray:
        """By position in the CSC."""
        if key != "weight" or self.store.weights is None:
            raise DglsampError(
                f"{self.store.path} has no edge data {key!r} to sample by; `ingest --weight` stores 'weight'"
            )
        return self.store.weights

    # What dgl.dataloading.as_edge_prediction_sampler and its negative samplers call.

    def to_canonical_etype(self, etype: EdgeType) -> tuple[str, str, str]:
        return self.types.triple(self.types.relation_number(etype))

    def find_edges(self, eid: Ids, etype: EdgeType = None) -> tuple[torch.Tensor, torch.Tensor]:
        number, graph = self.types.relation_number(etype), self.topology
        positions = checked_ids(eid, self.store.relations[number].num_edges, "edge")
        if self.is_typed:
            positions = graph.relation_positions(number)[positions]
        _, source, target = self.types.relations[number]
        sources = graph.indices[positions].astype(np.int64) - self.types.bounds[source]
        targets = np.searchsorted(graph.indptr, positions, side="right") - 1 - self.types.bounds[target]
        return torch.from_numpy(sources), torch.from_numpy(targets)

    def edge_subgraph(
        self, edges: Ids, *, relabel_nodes: bool, output_device: torch.device | None = None
    ) -> dgl.DGLGraph:
        if relabel_nodes:
            raise DglsampError("a store's edge_subgraph keeps its node ids: pass relabel_nodes=False")
        named: Any = edges.items() if isinstance(edges, Mapping) else [(None, edges)]
        chosen = {self.to_canonical_etype(etype): ids for etype, ids in named}
        pairs = self._with_edges(chosen)
        for etype in self.canonical_etypes:
            ids = checked_ids(chosen.get(etype, []), self.num_edges(etype), "edge")
            pairs.edges[etype].data[dgl.EID] = torch.from_numpy(ids)
        return pairs if output_device is None else pairs.to(output_device)

    def reverse_eids(self) -> torch.Tensor:
        """The id of each edge's reverse, for `exclude="reverse_id"`; its own id where it has none."""
        edges = torch.arange(self.num_edges())
        for chunk in edges.split(1 << 20):
            sources, targets = self.find_edges(chunk)
            reverse = self._edges_between(targets, sources)
            chunk.copy_(torch.where(reverse < 0, chunk, reverse))
        return edges

    def global_uniform_negative_sampling(
        self,
        num_samples: int,
        exclude_self_loops: bool = True,
        replace: bool = False,
        etype: EdgeType = None,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Uniform pairs that are not edges. As in DGL, a dense graph may yield fewer than asked."""
        pairs = torch.randint(self.num_nodes(), (2, 3 * num_samples))
        keep = self._edges_between(pairs[0], pairs[1]) < 0
        pairs = pairs[:, keep & (pairs[0] != pairs[1]) if exclude_self_loops else keep]
        if not replace:
            pairs = pairs[:, np.sort(np.unique(pairs.numpy(), axis=1, return_index=True)[1])]
        return pairs[0, :num_samples], pairs[1, :num_samples]

    def _edges_between(self, sources: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        if self.is_typed:
            raise DglsampError(
                "a typed store cannot look edges up by their ends: use to_dgl() for a DGLGraph in memory"
            )
        indptr, indices = self.topology.indptr, self.topology.indices
        return torch.from_numpy(find_positions(indptr, indices, sources.numpy(), targets.numpy()))


class LinkGraph(Graph):
    """A store that is asked about the links of one relation. A model reads it as typed, even if it has one type."""

    def __init__(self, store: Store, relation: Relation) -> None:
        source = store.node_types[relation.source]
        super().__init__(store, examples=Examples(store, source, source))
        self.relation, self.is_typed = relation, True

    def __reduce__(self) -> tuple:
        return LinkGraph, (self.store, self.relation)

    @cached_property
    def links(self) -> Links:
        return Links(self.store, self.topology, self.relation)

    def seeing(self, topology: Topology) -> LinkGraph:
        """With only some of the store's edges."""
        graph = LinkGraph(self.store, self.relation)
        graph.links, graph.topology = self.links, topology
        return graph

    def seeds_at(self, nodes: np.ndarray, times: np.ndarray | int) -> TypedNodes:
        """Of nodes in the order of their types. One that comes into being later is seen from then."""
        seeds = self.types.split(nodes)
        if not self.is_timed:
            return seeds
        by_type = np.split(np.full(len(nodes), times), np.cumsum(seeds.counts)[:-1])
        for kind, own, asked in zip(self.store.node_types, seeds.nodes, by_type):
            if kind.times is not None:
                np.maximum(asked, kind.times[own - kind.first], out=asked)
        return seeds._replace(times=by_type)


def node_names(graph: Graph, ids: list[pa.Array]) -> pa.Array:
    """As `Graph.node_names`, for some ids of each of its types."""
    import pyarrow.compute as pc

    if not graph.is_typed:
        return ids[0]
    named = ((own.cast(pa.large_string()), f"{one.name}:") for own, one in zip(ids, graph.store.node_types))
    return pa.concat_arrays([pc.binary_replace_slice(own, 0, 0, prefix) for own, prefix in named])


type AnyGraph = Graph | dgl.DGLGraph


def open(path: str | os.PathLike | Graph) -> Graph:
    """Read a store's manifest and map its files."""
    if isinstance(path, Graph):
        return path
    if not isinstance(path, str | os.PathLike):
        raise DglsampError(f"expected a store, not {type(path).__name__}: dglsamp.ingest makes one")
    return Graph(Store(path))

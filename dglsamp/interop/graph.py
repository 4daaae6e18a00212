"""A store, with the methods of the graph that DGL's loaders and edge samplers expect."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import torch

from dglsamp.features.raw import RawFeatures
from dglsamp.features.scaled import Features
from dglsamp.features.scaling import Scaler
from dglsamp.features.structure import structure_features
from dglsamp.graph.topology import Topology
from dglsamp.interop.arguments import Ids, checked_ids
from dglsamp.interop.backend import dgl
from dglsamp.kernels.cpu.pick import find_positions
from dglsamp.ops.table import require_dense
from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.transfer import CPU, gather, send, view
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import as_matrix
from dglsamp.store.reader import Store

_MASKS = {"train_mask": "train", "val_mask": "val", "test_mask": "test"}


@dataclass
class _Storage:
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


class Graph:
    """An open store. Nodes are its row numbers and edges their CSC positions; `ids` gives the user's own.

    Node data: `feat`, `label`, `train_mask`, `val_mask`, `test_mask`. Edge data: `weight`.

    With `unit_loops`, a self-loop weighs 1 whatever the edges weigh, as runs of format 1 were trained.
    """

    device = CPU
    idtype = torch.int64
    ntypes = ["_N"]
    etypes = ["_E"]
    canonical_etypes = [("_N", "_E", "_N")]

    def __init__(self, store: Store, unit_loops: bool = False) -> None:
        self.store, self.unit_loops = store, unit_loops
        self._gpu_caches: dict[str, dict] = {"node": {}, "edge": {}}
        self._storages: dict[str, _Storage] = {}

    def __reduce__(self) -> tuple:
        return Graph, (self.store, self.unit_loops)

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
        return Topology(self.store.indptr, self.store.indices, self.store.weights, unit_loops=self.unit_loops)

    @property
    def cache_key(self) -> object:
        """Names the store and its self-loops, for cached tables that are made with its edges."""
        if self.unit_loops or self.store.weights is None:
            return self.store.fingerprint
        return self.store.fingerprint, "mean loops"

    @cached_property
    def raw_features(self) -> RawFeatures:
        """The stored features or, where there are none, features made from the graph's structure."""
        if self.store.encoding:
            return RawFeatures(self.store.feature_blocks, self.num_nodes())
        return RawFeatures.of(structure_features(self.topology, self.store.ids, self.cache_key))

    @cached_property
    def features(self) -> np.ndarray:
        """`raw_features` as one dense array. Unless that is how they are stored, this builds it in memory."""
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
        return structure_features(self.topology.without(positions), self.store.ids, key)

    @property
    def num_features(self) -> int:
        return self.raw_features.shape[1]

    @property
    def classes(self) -> list:
        """The user's name for each class number."""
        return self.store.classes

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    def num_nodes(self, ntype: str | None = None) -> int:
        return self.store.num_nodes

    def num_edges(self, etype: str | tuple | None = None) -> int:
        return self.store.num_edges

    def split(self, name: str, scheme: str | None = None) -> torch.Tensor:
        """The nodes of "train", "val" or "test"."""
        return torch.from_numpy(np.array(self.store.split(name, scheme), np.int64))

    def parts(self) -> torch.Tensor:
        """The partition numbers: the items of `ClusterSampler`."""
        return torch.arange(len(self.store.part_bounds) - 1)

    def ids(self, nodes: Ids) -> np.ndarray:
        """The user's own ids of `nodes`."""
        rows = checked_ids(nodes, self.num_nodes(), "node")
        return self.store.ids.take(rows).to_numpy(zero_copy_only=False)

    def nodes_of(self, ids: Any) -> torch.Tensor:
        """The nodes that have the user's `ids`."""
        import pyarrow.compute as pc

        if isinstance(ids, torch.Tensor):
            ids = ids.tolist()
        try:
            wanted = pa.array([ids] if np.isscalar(ids) else ids).cast(self.store.ids.type)
        except pa.ArrowException as error:
            raise DglsampError(f"the store's ids are of type {self.store.ids.type}: {error}") from error
        rows = pc.index_in(wanted, value_set=self.store.ids)
        if rows.null_count:
            raise DglsampError(
                f"the store has no node with the id {wanted.filter(rows.is_null())[0].as_py()!r}"
            )
        return torch.from_numpy(rows.to_numpy().astype(np.int64))

    def to_dgl(self) -> dgl.DGLGraph:
        """A copy in memory, with the same node and edge ids and all the data."""
        nodes, edges = torch.arange(self.num_nodes()), torch.arange(self.num_edges())
        g = dgl.graph(self.find_edges(edges), num_nodes=len(nodes))
        g.ndata.update({key: self.get_node_storage(key).fetch(nodes) for key in self._node_data})
        if self.store.weights is not None:
            g.edata["weight"] = self.get_edge_storage("weight").fetch(edges)
        return g

    @property
    def _node_data(self) -> list[str]:
        return ["feat", *_MASKS] if self.store.labels is None else ["feat", "label", *_MASKS]

    def get_node_storage(self, key: str, ntype: str | None = None) -> _Storage:
        if key not in self._storages:
            self._storages[key] = self._node_storage(key)
        return self._storages[key]

    def _node_storage(self, key: str) -> _Storage:
        store = self.store
        if key == "feat":
            raw = self.raw_features
            return _Storage(raw if raw.in_place is None else view(raw.in_place))
        if key == "label" and store.labels is not None:
            return _Storage(view(store.labels), torch.int64 if store.label_kind == "class" else torch.float32)
        if key in _MASKS:
            mask = np.zeros(store.num_nodes, bool)
            mask[store.split(_MASKS[key])] = True
            return _Storage(view(mask), torch.bool)
        raise DglsampError(f"{store.path} has no node data {key!r}; it has {', '.join(self._node_data)}")

    def get_edge_storage(self, key: str, etype: str | tuple | None = None) -> _Storage:
        if key != "weight" or self.store.weights is None:
            raise DglsampError(
                f"{self.store.path} has no edge data {key!r}; `ingest --weight` stores 'weight'"
            )
        return _Storage(view(self.store.weights))

    # What dgl.dataloading.as_edge_prediction_sampler and its negative samplers call.

    def to_canonical_etype(self, etype: str | tuple | None) -> tuple[str, str, str]:
        return self.canonical_etypes[0]

    def find_edges(self, eid: Ids, etype: str | tuple | None = None) -> tuple[torch.Tensor, torch.Tensor]:
        positions = checked_ids(eid, self.num_edges(), "edge")
        sources = self.topology.indices[positions].astype(np.int64)
        targets = np.searchsorted(self.topology.indptr, positions, side="right") - 1
        return torch.from_numpy(sources), torch.from_numpy(targets)

    def edge_subgraph(
        self, edges: Ids, *, relabel_nodes: bool, output_device: torch.device | None = None
    ) -> dgl.DGLGraph:
        if relabel_nodes:
            raise DglsampError("a store's edge_subgraph keeps its node ids: pass relabel_nodes=False")
        pairs = dgl.graph(self.find_edges(edges), num_nodes=self.num_nodes())
        pairs.edata[dgl.EID] = torch.from_numpy(checked_ids(edges, self.num_edges(), "edge"))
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
        etype: str | tuple | None = None,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Uniform pairs that are not edges. As in DGL, a dense graph may yield fewer than asked."""
        pairs = torch.randint(self.num_nodes(), (2, 3 * num_samples))
        keep = self._edges_between(pairs[0], pairs[1]) < 0
        pairs = pairs[:, keep & (pairs[0] != pairs[1]) if exclude_self_loops else keep]
        if not replace:
            pairs = pairs[:, np.sort(np.unique(pairs.numpy(), axis=1, return_index=True)[1])]
        return pairs[0, :num_samples], pairs[1, :num_samples]

    def _edges_between(self, sources: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        indptr, indices = self.topology.indptr, self.topology.indices
        return torch.from_numpy(find_positions(indptr, indices, sources.numpy(), targets.numpy()))


type AnyGraph = Graph | dgl.DGLGraph


def open(path: str | os.PathLike | Graph) -> Graph:
    """Read a store's manifest and map its files."""
    if isinstance(path, Graph):
        return path
    if not isinstance(path, str | os.PathLike):
        raise DglsampError(f"expected a store, not {type(path).__name__}: dglsamp.ingest makes one")
    return Graph(Store(path))

"""Reading a store: memory-mapped, zero-copy, with NumPy and pyarrow alone, and SciPy for sparse features."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.arrays import runs
from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format.features import Description, FeatureBlock
from dglsamp.store.format.mapped import MappedFiles
from dglsamp.store.format.segments import Segments, entries
from dglsamp.store.graph import CHUNK_EDGES
from dglsamp.store.types import NodeType, Relation


class _OfOnlyType[T]:
    """An attribute of the store's node type, where it has just one."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, store: "Store | None", owner: type) -> T:
        return self if store is None else getattr(store.only_type(self.name), self.name)  # type: ignore[return-value]


class Store:
    """A graph on disk. Nodes are rows 0..n-1, which run through the types and through each type's partitions.

    What a kernel indexes with is checked on first use.
    """

    ids = _OfOnlyType[pa.Array]()
    encoding = _OfOnlyType[list[Description]]()
    num_features = _OfOnlyType[int]()
    feature_blocks = _OfOnlyType[list[FeatureBlock]]()
    features = _OfOnlyType[np.ndarray | None]()
    feature_names = _OfOnlyType[list[str] | None]()
    feature_type = _OfOnlyType[str | None]()
    labels = _OfOnlyType[np.ndarray | None]()
    labelled = _OfOnlyType[np.ndarray]()
    label_kind = _OfOnlyType[str | None]()
    classes = _OfOnlyType[list[Any]]()
    multilabel = _OfOnlyType[bool]()
    schemes = _OfOnlyType[list[str]]()
    part_bounds = _OfOnlyType[np.ndarray]()

    def __init__(self, path: str | os.PathLike) -> None:
        self.__setstate__(MappedFiles(Path(path).expanduser().absolute()))

    def __getstate__(self) -> MappedFiles:
        return self._mapped

    def __setstate__(self, mapped: MappedFiles) -> None:
        self._mapped, self.require = mapped, mapped.require
        self.path, self.manifest, self.files = mapped.path, mapped.manifest, mapped.files
        self.fingerprint: str = self.manifest["fingerprint"]
        self.ancestors: list[str] = self.manifest.get("ancestors", [])
        self.schema: dict[str, Any] | None = self.manifest.get("schema")  # what the store was built from
        self.node_types = [NodeType(mapped, index) for index in range(len(self.manifest["node_types"]))]
        self.relations = [Relation(mapped, index) for index in range(len(self.manifest["edge_types"]))]
        self.num_nodes: int = sum(one.num_nodes for one in self.node_types)
        self.num_edges: int = sum(one.num_edges for one in self.relations)
        self.directed: bool = any(one.reverse is None for one in self.relations)  # some edges have no reverse
        self.time_scale: str | None = self.manifest.get("time_scale")  # "dates" or "numbers", if it has times
        self.is_homogeneous: bool = set(self.manifest.get("requires", ())) <= {fmt.ENCODERS, fmt.PIECES}
        targets = [one.target for one in self.relations]
        self.require(targets == sorted(targets), "the relations are not in the order of their targets")
        self.segments = Segments([one.num_nodes for one in self.node_types], targets)

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r}, nodes={self.num_nodes}, edges={self.num_edges})"

    def _type_names(self) -> str:
        return ", ".join(one.name for one in self.node_types)

    def node_type(self, name: str) -> NodeType:
        is_alias = self.is_homogeneous and name in (self.schema or {}).get(
            "nodes", ()
        )  # it is stored as "node"
        for found in (one for one in self.node_types if one.name == name or is_alias):
            return found
        raise DglsampError(f"{self.path} has no node type {name!r}. It has: {self._type_names()}.")

    def only_type(self, wanted: str) -> NodeType:
        if self.node_types[1:]:
            raise DglsampError(
                f"{self.path} has several node types ({self._type_names()}), and each has its own `{wanted}`. "
                "Choose one with `node_type(name)`."
            )
        return self.node_types[0]

    def features_like(self, encoding: list[Description]) -> list[FeatureBlock]:
        return self.only_type("features").features_like(encoding)

    def other_columns(self) -> dict[str, pa.ChunkedArray]:
        return self.only_type("other_columns").other_columns()

    def split_codes(self, scheme: str | None = None) -> np.ndarray:
        return self.only_type("split").split_codes(scheme)

    def split(self, name: str, scheme: str | None = None) -> np.ndarray:
        return self.only_type("split").split(name, scheme)

    @cached_property
    def segment_offsets(self) -> np.ndarray:
        """int64 [segments+1]. A node has one segment of `indices` per relation into its type; see `segments`."""
        offsets = self._mapped.array(fmt.INDPTR, self.segments.total + 1)
        self._mapped.offsets(offsets, self.num_edges, f"the offsets in {fmt.INDPTR}")
        for one in self.relations[1:]:  # edge features are indexed by these counts
            count = self.segments.extents(offsets, one.index)[1].sum()
            self.require(count == one.num_edges, f"{fmt.INDPTR} does not give {one.name} its number of edges")
        return offsets

    @cached_property
    def indptr(self) -> np.ndarray:
        """int64 [n+1]. The sources of all edges into row v are `indices[indptr[v]:indptr[v+1]]`."""
        return self.segments.node_offsets(self.segment_offsets)

    def edge_places(self, relation: Relation) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The relation's edges in chunks: their targets' rows within the type, and their places in `indices`."""
        return entries(*self.segments.extents(self.segment_offsets, relation.index), CHUNK_EDGES)

    @cached_property
    def indices(self) -> np.ndarray:
        """int32 [E] (int64 from 2^31 nodes). A segment is ascending or, with times, in the order of time."""
        indices = self._mapped.array(fmt.INDICES, self.num_edges)
        largest = indices.view(f"u{indices.itemsize}").max(initial=0)  # a negative index reads as a huge one
        self.require(largest < self.num_nodes, f"{fmt.INDICES} holds an index out of range")
        for one in self.relations if self.node_types[1:] else ():
            source = self.node_types[one.source]
            for rows in (indices[places] - source.first for _, places in self.edge_places(one)):
                is_inside = rows.min(initial=0) >= 0 and rows.max(initial=-1) < source.num_nodes
                self.require(is_inside, f"{fmt.INDICES} gives {one.name} a source that is no {source.name}")
        return indices

    @cached_property
    def weights(self) -> np.ndarray | None:
        """float32 [E], finite and not negative. A relation without weights has ones."""
        if fmt.WEIGHTS not in self.files:
            return None
        weights = self._mapped.array(fmt.WEIGHTS, self.num_edges)
        valid = weights.min(initial=0) >= 0 and np.isfinite(weights.max(initial=0))
        self.require(valid, f"{fmt.WEIGHTS} holds a negative or non-finite weight")
        return weights

    @cached_property
    def times(self) -> np.ndarray | None:
        """int64 [E]: the later of an edge's own time and its source's, or ALWAYS."""
        return self._mapped.array(fmt.EDGE_TIMES, self.num_edges) if self.time_scale else None

    @cached_property
    def edge_splits(self) -> np.ndarray | None:
        """uint8 [E] of SPLIT_CODES, with 0 for an edge in no split. An edge and its reverse have the same."""
        if fmt.EDGE_SPLITS not in self.files:
            return None
        codes = self._mapped.array(fmt.EDGE_SPLITS, self.num_edges)
        self.require(codes.max(initial=0) <= len(fmt.SPLIT_CODES), f"{fmt.EDGE_SPLITS} holds an unknown code")
        return codes

    @property
    def part_sizes(self) -> np.ndarray:
        """The number of nodes in each partition, of all types."""
        return np.sum([np.diff(one.part_bounds) for one in self.node_types], axis=0)

    def _span(self, times: np.ndarray | None) -> list[Any] | None:
        """The earliest and the latest, as the user would write them."""
        if times is None or (last := int(times.max(initial=fmt.ALWAYS))) == fmt.ALWAYS:
            return None
        first = min(int(times[run].min(initial=last, where=times[run] != fmt.ALWAYS)) for run in runs(times))
        if self.time_scale == "dates":
            return np.datetime_as_string(np.array([first, last], "M8[us]"), "auto").tolist()
        return [time / 10**6 if time % 10**6 else time // 10**6 for time in (first, last)]

    def _typed_info(self) -> dict[str, Any]:
        names = [one.name for one in self.node_types]
        return {
            "times": self._span(self.times),
            "node_types": {
                one.name: {"nodes": one.num_nodes, "times": self._span(one.times), "dates": one.date_names}
                | one.info()
                for one in self.node_types
            },
            "relations": {
                one.name: {"source": names[one.source], "target": names[one.target]}
                | {"reverse": None if one.reverse is None else self.relations[one.reverse].name}
                | one.info()
                for one in self.relations
            },
        }

    def description(self) -> dict[str, Any]:
        """What a run keeps of its store, and what `ingest --like` reads from either."""
        types = [one.description() for one in self.node_types]
        only = {} if types[1:] else {key: types[0][key] for key in ("encoding", "classes", "multilabel")}
        return {
            "schema": self.schema,
            **only,
            "directed": self.directed,
            "weighted": fmt.WEIGHTS in self.files,
            "time_scale": self.time_scale,
            "node_types": types,
            "relations": [one.description() for one in self.relations],
        }

    def info(self) -> dict[str, Any]:
        sizes, edge_split = self.part_sizes, self.is_homogeneous and self.relations[0].split_sizes
        return {
            "store": str(self.path),
            "nodes": self.num_nodes,
            "edges": self.num_edges,
            "directed": self.directed,
            "weighted": fmt.WEIGHTS in self.files,
            "parts": len(sizes),
            "part_sizes": {"smallest": int(sizes.min()), "largest": int(sizes.max())},
            "edge_cut": sum(one["cut"] for one in self.manifest["edge_types"]) / max(self.num_edges, 1),
            **({} if self.node_types[1:] else self.node_types[0].info()),
            **({"edge_split": edge_split} if edge_split else {}),
            **({} if self.is_homogeneous else self._typed_info()),
            **({"appends": len(self.ancestors)} if self.ancestors else {}),
            "bytes": sum(file.size for file in self.files.values()),
            "format_version": self.manifest["version"],
            "fingerprint": self.fingerprint,
        }

"""Reading a store: memory-mapped, zero-copy, with NumPy and pyarrow alone, and SciPy for sparse features."""

import os
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.arrays import CHUNK_BYTES, map_file, read_array, read_column, spans
from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format import node_table
from dglsamp.store.format.features import Description, FeatureBlock, as_matrix, feature_names

_UNREADABLE = (pa.ArrowException, ValueError, IndexError, OSError)


def _meaning(block: Description) -> Description:
    """A block's description, without how one store happens to keep it."""
    return {key: value for key, value in block.items() if key not in ("kind", "file", "filled")}


def _block_summary(block: Description) -> str:
    encoder = block.get("encoder", {})
    made_from = " of ".join(encoder[key] for key in ("kind", "column") if key in encoder)
    return f"{block['width']:,} {block['kind']}" + (made_from and f" ({made_from})")


class Store:
    """A graph on disk. Nodes are rows 0..n-1, a partition is a range of them, and `ids` holds the user's ids.

    Every file is mapped here, so a store that is replaced later goes on serving its old content. What a
    kernel indexes with is checked on first use.
    """

    def __init__(self, path: str | os.PathLike) -> None:
        self.path = Path(path).expanduser().absolute()
        self.manifest, self.files = self._map_files()
        self._nodes, self._edges = fmt.node_type(self.manifest), self.manifest["edge_types"][0]
        self.fingerprint: str = self.manifest["fingerprint"]
        self.num_nodes: int = self._nodes["count"]
        self.num_edges: int = self._edges["count"]
        self.directed: bool = self._edges["directed"]
        self.schema: dict[str, Any] | None = self.manifest.get("schema")  # what the store was built from
        self.encoding: list[Description] = self._nodes["features"]  # one entry per block of features
        self.num_features: int = sum(block["width"] for block in self.encoding)
        self.label_kind: str | None = self._nodes["label_kind"]  # "class", "classes" or "number"
        self.classes: list[Any] = self._nodes["classes"]
        self.multilabel: bool = self.label_kind == "classes"
        self.schemes: list[str] = self._nodes["schemes"]

    def _map_files(self) -> tuple[fmt.Manifest, dict[str, pa.Buffer]]:
        while True:
            manifest = fmt.read_manifest(self.path)
            files = {}
            for name, entry in manifest["files"].items():
                try:
                    files[name] = map_file(self.path / manifest["folder"] / name)
                except FileNotFoundError:
                    if fmt.read_manifest(self.path) == manifest:
                        raise fmt.damaged(self.path, f"{name} is missing") from None
                    break  # replaced while we were opening it
                if files[name].size != entry["bytes"]:
                    sizes = f"{files[name].size:,} bytes instead of {entry['bytes']:,}"
                    raise fmt.damaged(self.path, f"{name} is truncated or changed ({sizes})")
            else:
                return manifest, files

    def __getstate__(self) -> tuple[str, str]:
        return str(self.path), self.fingerprint

    def __setstate__(self, state: tuple[str, str]) -> None:
        Store.__init__(self, state[0])
        if self.fingerprint != state[1]:
            raise DglsampError(f"The store {self.path} has changed since it was opened. Open it again.")

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r}, nodes={self.num_nodes}, edges={self.num_edges})"

    def _array(self, name: str) -> np.ndarray:
        entry = self.manifest["files"][name]
        try:
            return read_array(self.files[name], np.dtype(entry["dtype"]), tuple(entry["shape"]))
        except _UNREADABLE as error:
            raise fmt.damaged(self.path, f"{name} cannot be read ({error})") from error

    def require(self, holds: Any, fault: str) -> None:
        if not holds:
            raise fmt.damaged(self.path, fault)

    def _offsets(self, offsets: np.ndarray, end: int, name: str) -> np.ndarray:
        before, after = offsets[:-1], offsets[1:]
        rising = all((before[span] <= after[span]).all() for span in spans(len(after), CHUNK_BYTES))
        self.require(rising and offsets[0] == 0 and offsets[-1] == end, f"{name} do not rise from 0 to {end}")
        return offsets

    @cached_property
    def indptr(self) -> np.ndarray:
        """int64 [n+1]. The sources of the edges into row v are `indices[indptr[v]:indptr[v+1]]`."""
        return self._offsets(self._array(fmt.INDPTR), self.num_edges, f"the offsets in {fmt.INDPTR}")

    @cached_property
    def indices(self) -> np.ndarray:
        """int32 [E] (int64 from 2^31 nodes), ascending within a row, without repeats or self-loops."""
        indices = self._array(fmt.INDICES)
        largest = indices.view(f"u{indices.itemsize}").max(initial=0)  # a negative index reads as a huge one
        self.require(largest < self.num_nodes, f"{fmt.INDICES} holds an index out of range")
        return indices

    @cached_property
    def weights(self) -> np.ndarray | None:
        """float32 [E], finite and not negative."""
        if fmt.WEIGHTS not in self.files:
            return None
        weights = self._array(fmt.WEIGHTS)
        valid = weights.min(initial=0) >= 0 and np.isfinite(weights.max(initial=0))
        self.require(valid, f"{fmt.WEIGHTS} holds a negative or non-finite weight")
        return weights

    @cached_property
    def feature_blocks(self) -> list[FeatureBlock]:
        """The features as they are stored. Side by side, the blocks are `features`."""
        return [FeatureBlock.described(self._values(block), block, str(self.path)) for block in self.encoding]

    def _values(self, block: Description) -> Any:
        values, *places = map(self._array, fmt.feature_files(block["file"], block["kind"]))
        fault = f"{block['file']} holds an index out of range"
        if block["kind"] == "category":
            self.require(values.min() >= -1 and values.max() < block["width"], fault)
        if block["kind"] != "sparse":
            return values
        from scipy.sparse import csr_array

        indices, indptr = places
        self.require(indices.view(np.uint32).max(initial=0) < block["width"], fault)
        self._offsets(indptr, len(indices), f"the offsets of {block['file']}")
        return csr_array((values, indices, indptr), (self.num_nodes, block["width"]))

    def features_like(self, encoding: list[Description]) -> list[FeatureBlock]:
        """The features in the `encoding` of another store."""
        from dglsamp.store.ingest.encoders.alike import Recoder  # ingest imports this module
        from dglsamp.store.ingest.schema_file import from_plain

        if list(map(_meaning, encoding)) == list(map(_meaning, self.encoding)):
            return self.feature_blocks
        columns = cache(lambda: node_table.by_given_name(self.other_columns(), self.schemes))
        schema = from_plain(self.schema or {}, Path(), str(self.path))
        recoder = Recoder(self.feature_blocks, self.ids, str(self.path), columns, schema)
        is_flagged = any(block.flagged for block in self.feature_blocks)
        blocks = recoder.like(encoding, lambda block: is_flagged and block.has_gaps)
        return [block.as_stored() for block in blocks]

    @cached_property
    def features(self) -> np.ndarray | None:
        """float32 or float16 [n, F]. Unless that is how they are stored, this builds them in memory."""
        return as_matrix(self.feature_blocks, self.num_nodes) if self.encoding else None

    @property
    def feature_names(self) -> list[str] | None:
        return feature_names(self.encoding)

    @property
    def feature_type(self) -> str | None:
        dense = (
            fmt.feature_files(one["file"], "dense")[0] for one in self.encoding if one["kind"] == "dense"
        )
        types = {self.manifest["files"][name]["dtype"] for name in dense}
        return "float16" if "float16" in types else "float32" if self.encoding else None

    def other_columns(self) -> dict[str, pa.ChunkedArray]:
        """The user's columns that are no features or that the features do not hold in full, in row order."""
        files = [file for name, file in self.files.items() if name.startswith(fmt.TABLE)]
        return node_table.other_columns(files, self.schemes)

    @cached_property
    def labels(self) -> np.ndarray | None:
        """By `label_kind`. "class": int32 [n], positions in `classes` or -1. "classes": int8 [n, C] of 0 and 1,
        with -1 where a labelled node's cell is unknown. "number": float64 [n], with NaN for none."""
        if self.label_kind is None:
            return None
        labels = self._array(fmt.LABELS)
        if self.label_kind == "number":
            return labels
        limit = 2 if self.multilabel else len(self.classes)
        self.require(labels.min() >= -1 and labels.max() < limit, f"{fmt.LABELS} holds a label out of range")
        return labels.view(np.int8) if self.multilabel else labels

    @cached_property
    def labelled(self) -> np.ndarray:
        """bool [n]."""
        return self._array(fmt.LABELLED).view(np.bool_)

    @cached_property
    def part_bounds(self) -> np.ndarray:
        """int64 [parts+1]. Partition p is the rows from `part_bounds[p]` up to `part_bounds[p+1]`."""
        bounds = np.array(self._nodes["part_bounds"], np.int64)
        bounds.flags.writeable = False
        return self._offsets(bounds, self.num_nodes, "the partition bounds")

    @cached_property
    def ids(self) -> pa.Array:
        """The user's id of each row: int64 or large_string."""
        try:
            ids = read_column(self.files[fmt.IDS])
            ids.validate(full=True)
        except _UNREADABLE as error:
            raise fmt.damaged(self.path, f"{fmt.IDS} cannot be read ({error})") from error
        as_listed = (str(ids.type), len(ids)) == (self.manifest["files"][fmt.IDS]["dtype"], self.num_nodes)
        self.require(as_listed, f"{fmt.IDS} has the wrong type or length")
        return ids

    def split_codes(self, scheme: str | None = None) -> np.ndarray:
        """uint8 [n]: each row's entry of `SPLIT_CODES`, or 0."""
        if scheme is not None and scheme not in self.schemes:
            raise DglsampError(
                f"{self.path} has no split scheme {scheme!r}. It has: {', '.join(self.schemes)}."
            )
        return self._array(fmt.SPLITS)[:, 0 if scheme is None else self.schemes.index(scheme)]

    def split(self, name: str, scheme: str | None = None) -> np.ndarray:
        """The rows of "train", "val" or "test", as ascending int64."""
        if name not in fmt.SPLIT_CODES:
            raise DglsampError(f"There is no split {name!r}. Use one of: {', '.join(fmt.SPLIT_CODES)}.")
        return np.flatnonzero(self.split_codes(scheme) == fmt.SPLIT_CODES[name])

    def description(self) -> dict[str, Any]:
        """What a run keeps of its store, and what `ingest --like` reads from either."""
        return {
            "schema": self.schema,
            "encoding": self.encoding,
            "classes": self.classes,
            "multilabel": self.multilabel,
            "directed": self.directed,
            "weighted": fmt.WEIGHTS in self.files,
        }

    def _class_counts(self) -> np.ndarray:
        if self.labels is None or not self.classes:
            return np.empty(0)
        if self.multilabel:
            return np.count_nonzero(self.labels > 0, axis=0)
        return np.bincount(self.labels[self.labelled], minlength=len(self.classes))

    def info(self) -> dict[str, Any]:
        sizes = np.diff(self.part_bounds)
        return {
            "store": str(self.path),
            "nodes": self.num_nodes,
            "edges": self.num_edges,
            "directed": self.directed,
            "weighted": fmt.WEIGHTS in self.files,
            "parts": len(sizes),
            "part_sizes": {"smallest": int(sizes.min()), "largest": int(sizes.max())},
            "edge_cut": self._edges["cut"] / max(self.num_edges, 1),
            "features": self.num_features,
            "feature_type": self.feature_type,
            "feature_blocks": list(map(_block_summary, self.encoding)),
            "label_kind": self.label_kind,
            "classes": len(self.classes),
            "class_counts": dict(zip(map(str, self.classes), self._class_counts().tolist())),
            "multilabel": self.multilabel,
            "labelled": int(np.count_nonzero(self.labelled)),
            "split": {name: len(self.split(name)) for name in fmt.SPLIT_CODES},
            "schemes": self.schemes,
            "bytes": sum(file.size for file in self.files.values()),
            "format_version": self.manifest["version"],
            "fingerprint": self.fingerprint,
        }

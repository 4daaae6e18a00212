"""Writes the files of a graph whose nodes are already in the store's order."""

import errno
import hashlib
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dglsamp.store import format as fmt
from dglsamp.store import node_table
from dglsamp.store.arrays import CHUNK_BYTES, map_file, spans, write_array, write_chunks, write_column
from dglsamp.store.csc import Adjacency
from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Nodes
from dglsamp.store.workspace import Workspace


@dataclass(frozen=True)
class FeatureOptions:
    float16: bool = False
    fill: float | None = None  # takes the place of an empty or NaN value


class Writer:
    """Each method writes its own files, so they may run on different threads."""

    def __init__(self, folder: Path, nodes: Nodes, bounds: np.ndarray, work: Workspace) -> None:
        self.folder, self.nodes, self.bounds, self.work = folder, nodes, bounds, work
        self.files: dict[str, dict[str, Any]] = {}
        for name in ("nodes", "edges", fmt.TABLE):
            (folder / name).mkdir(parents=True)

    def _record(self, name: str, sha256: str, **schema: Any) -> None:
        self.files[name] = {**schema, "bytes": (self.folder / name).stat().st_size, "sha256": sha256}

    def _array(self, name: str, array: np.ndarray) -> None:
        self._record(name, write_array(self.folder / name, array), dtype=array.dtype.name, shape=array.shape)

    def edges(self, adjacency: Adjacency) -> None:
        self._array(fmt.INDPTR, adjacency.indptr)
        self._array(fmt.INDICES, adjacency.indices)
        if adjacency.weights is not None:
            self._array(fmt.WEIGHTS, adjacency.weights)

    def node_data(self) -> None:
        ids, labels = self.nodes.ids, self.nodes.labels
        self._record(fmt.IDS, write_column(self.folder / fmt.IDS, ids), dtype=str(ids.type), shape=[len(ids)])
        self._array(fmt.SPLITS, np.stack(list(self.nodes.splits.values()), axis=1))
        self._array(fmt.LABELLED, labels.labelled.view(np.uint8) if labels else np.zeros(len(ids), np.uint8))
        if labels:
            self._array(fmt.LABELS, labels.values)
        for file, span in node_table.file_spans(self.bounds):
            name = f"{fmt.TABLE}/{file}"
            pieces = spans(span.stop, self.work.block_bytes // 16, span.start)
            tables = (node_table.describe(self.nodes, self.bounds, rows) for rows in pieces)
            node_table.write_parquet(self.folder / name, tables)
            self._record(name, hashlib.sha256(map_file(self.folder / name)).hexdigest())

    def features(self, options: FeatureOptions) -> None:
        blocks = self.nodes.features
        if not blocks:
            return
        half = options.float16 or all((block.dtype or block.matrix.dtype) == "float16" for block in blocks)
        dtype = np.dtype(np.float16 if half else np.float32)
        shape = len(self.nodes.ids), sum(block.matrix.shape[1] for block in blocks)
        size, free = shape[0] * shape[1] * dtype.itemsize, shutil.disk_usage(self.folder).free
        if size > free:
            raise OSError(errno.ENOSPC, f"{shape[0]:,} by {shape[1]:,} features take {size:,} bytes")
        chunks = self._feature_chunks(shape, dtype, options.fill)
        sha256 = write_chunks(self.folder / fmt.FEATURES, dtype, shape, chunks)
        self._record(fmt.FEATURES, sha256, dtype=dtype.name, shape=shape)

    def _feature_chunks(self, shape: tuple[int, int], dtype: np.dtype, fill: float | None) -> Iterator[Any]:
        filled = 0
        for span in spans(shape[0], CHUNK_BYTES // 16 // shape[1]):
            self.work.report("Writing the store", span.start / shape[0])
            pieces = []
            for block in self.nodes.features:
                given = block.take(np.arange(span.start, span.stop))
                with np.errstate(over="ignore"):
                    values = given.astype(dtype, copy=False)
                if not np.isfinite(values).all():
                    if fill is not None:
                        filled += int(np.count_nonzero(gaps := np.isnan(values)))
                        values[gaps] = fill
                    for row, column in np.argwhere(~np.isfinite(values))[:1]:
                        name = block.names[column] if block.names else int(column)
                        where = f"{block.where}, column {name!r}, node {self.nodes.ids[span.start + row]}"
                        raise _bad_feature(where, given[row, column], dtype)
                pieces.append(values)
            yield pieces[0] if len(pieces) == 1 else np.hstack(pieces)
        if filled:
            self.work.note(f"{filled:,} empty or NaN feature values were set to {fill:g}.")

    def manifest(self, directed: bool, cut: int) -> fmt.Manifest:
        labels, blocks = self.nodes.labels, self.nodes.features
        names = [name for block in blocks for name in block.names or []]
        node_type = {
            "name": "node",
            "count": len(self.nodes.ids),
            "feature_names": names if blocks and all(block.names for block in blocks) else None,
            "classes": labels.classes if labels else [],
            "multilabel": labels is not None and labels.values.ndim == 2,
            "schemes": list(self.nodes.splits),
            "part_bounds": self.bounds.tolist(),
        }
        edge_type = {
            "name": "edge",
            "source": "node",
            "target": "node",
            "count": self.files[fmt.INDICES]["shape"][0],
            "directed": directed,
            "cut": cut,
        }
        manifest = {
            "format": fmt.FORMAT,
            "version": fmt.VERSION,
            "node_types": [node_type],
            "edge_types": [edge_type],
            "files": dict(sorted(self.files.items())),
        }
        return {**manifest, "fingerprint": fmt.fingerprint(manifest)}


def _bad_feature(where: str, value: float, dtype: np.dtype) -> DglsampError:
    if np.isnan(value):
        return DglsampError(
            f"{where}: the feature is empty or NaN. Fill it in, leave the column out with --feature-columns, "
            "or pass --fill-missing 0."
        )
    remedy = "Rescale the column" + (", or leave out --float16." if dtype == np.float16 else ".")
    return DglsampError(f"{where}: the feature {value:g} is not a finite {dtype}. {remedy}")

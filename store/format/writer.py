"""Writes the files of a graph whose nodes are already in the store's order."""

import errno
import hashlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.arrays import map_file, row_runs, spans, write_array, write_chunks, write_column
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format import node_table
from dglsamp.store.format.features import Description, FeatureBlock
from dglsamp.store.graph import Nodes
from dglsamp.store.workspace import Workspace, in_threads

_SPARSE_SHARE = 0.1  # of non-zeros, up to which numbers are stored sparse
_LEAST_SPARSE_WIDTH = 32
_SAMPLED_NODES = 1024


def _is_sparse(block: FeatureBlock, count: int) -> bool:
    """The values decide, not the form that they came in, so equal graphs give equal stores."""
    if block.width < _LEAST_SPARSE_WIDTH:
        return False
    sample = block.take(np.arange(0, count, -(-count // _SAMPLED_NODES)))
    nonzeros = np.count_nonzero(sample if block.kind == "dense" else sample.data)
    return nonzeros <= _SPARSE_SHARE * sample.shape[0] * block.width


class Writer:
    """Each method writes its own files, so they may run on different threads."""

    def __init__(self, folder: Path, nodes: Nodes, bounds: np.ndarray, work: Workspace) -> None:
        self.folder, self.nodes, self.bounds, self.work = folder, nodes, bounds, work
        self.files: dict[str, dict[str, Any]] = {}
        self.encoding: list[Description] = []
        for name in ("nodes", "edges", "table"):
            (folder / name).mkdir(parents=True)

    def _record(self, name: str, sha256: str, **schema: Any) -> None:
        self.files[name] = {**schema, "bytes": (self.folder / name).stat().st_size, "sha256": sha256}

    def _array(self, name: str, array: np.ndarray) -> None:
        self._record(name, write_array(self.folder / name, array), dtype=array.dtype.name, shape=array.shape)

    def edges(self, indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray | None) -> None:
        self._array(fmt.INDPTR, indptr)
        self._array(fmt.INDICES, indices)
        if weights is not None:
            self._array(fmt.WEIGHTS, weights)

    def node_data(self) -> None:
        ids, labels = self.nodes.ids, self.nodes.labels
        self._record(
            f"nodes/{fmt.IDS}",
            write_column(self.folder / "nodes" / fmt.IDS, ids),
            dtype=str(ids.type),
            shape=[len(ids)],
        )
        self._array(f"nodes/{fmt.SPLITS}", np.stack(list(self.nodes.splits.values()), axis=1))
        self._array(
            f"nodes/{fmt.LABELLED}",
            labels.labelled.view(np.uint8) if labels else np.zeros(len(ids), np.uint8),
        )
        if labels:
            self._array(f"nodes/{fmt.LABELS}", labels.values)
        for file, span in node_table.file_spans(self.bounds):
            name = f"table/{file}"
            pieces = spans(span.stop, self.work.block_bytes // 16, span.start)
            tables = (node_table.describe(self.nodes, self.bounds, rows) for rows in pieces)
            node_table.write_parquet(self.folder / name, tables)
            self._record(name, hashlib.sha256(map_file(self.folder / name)).hexdigest())

    def features(self, float16: bool) -> None:
        numbers = [block for block in self.nodes.features if block.kind != "category" and not block.encoder]
        float16 = float16 or {block.values.dtype for block in numbers} == {np.dtype(np.float16)}
        count = len(self.nodes.ids)
        for place, block in enumerate(self.nodes.features):
            half = float16 and (block.encoder or {}).get("kind") != "time"  # float16 cannot count its units
            kind = (
                "category" if block.kind == "category" else "sparse" if _is_sparse(block, count) else "dense"
            )
            self.encoding.append(block.describe() | {"kind": kind, "file": f"nodes/features-{place}"})
            files = fmt.feature_files(self.encoding[-1]["file"], kind)
            if kind == "category":
                self._array(files[0], block.take(np.arange(count)))
            elif kind == "sparse":
                self._sparse(files, block, half)
            else:
                chunks = in_threads(block.dense, self._node_runs(block.width))
                self._chunks(
                    files[0], np.dtype(np.float16 if half else np.float32), (count, block.width), chunks
                )

    def _node_runs(self, width: int) -> Iterator[np.ndarray]:
        count = len(self.nodes.ids)
        for span in row_runs(count, 16 * width):
            self.work.report("Writing the store", span.start / count)
            yield np.arange(span.start, span.stop)

    def _chunks(
        self, name: str, dtype: np.dtype, shape: tuple[int, ...], chunks: Iterator[np.ndarray]
    ) -> None:
        if (size := int(np.prod(shape)) * dtype.itemsize) > shutil.disk_usage(self.folder).free:
            raise OSError(errno.ENOSPC, f"the features take {size:,} bytes")
        self._record(
            name, write_chunks(self.folder / name, dtype, shape, chunks), dtype=dtype.name, shape=shape
        )

    def _sparse(self, files: list[str], block: FeatureBlock, half: bool) -> None:
        width = (
            block.width if block.kind == "dense" else 1 + block.values.nnz // max(block.values.shape[0], 1)
        )
        lengths, entries = [np.zeros(1, np.int64)], []
        for matrix in map(block.sparse, self._node_runs(width)):
            matrix.data[:] = matrix.data.astype(np.float16) if half else matrix.data  # as if it were dense
            lengths.append(np.diff(matrix.indptr))
            entries.append(self.work.keep(pa.table({"values": matrix.data, "indices": matrix.indices})))
        indptr = np.concatenate(lengths).cumsum()
        for place, dtype in enumerate((np.float32, np.int32)):
            chunks = (np.asarray(table[place]) for table in entries)
            self._chunks(files[place], np.dtype(dtype), (int(indptr[-1]),), chunks)
        # SciPy would copy int32 indices to match int64 offsets.
        self._array(files[2], indptr.astype(fmt.index_dtype(int(indptr[-1]))))

    def manifest(self, directed: bool, cut: int, schema: dict[str, Any] | None) -> fmt.Manifest:
        labels = self.nodes.labels
        node_type = {
            "name": "node",
            "folder": "nodes",
            "count": len(self.nodes.ids),
            "features": self.encoding,
            "label_kind": labels and labels.kind,
            "classes": labels.classes if labels else [],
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
            "requires": fmt.requirements(self.encoding),
            "node_types": [node_type],
            "edge_types": [edge_type],
            "schema": schema,
            "files": dict(sorted(self.files.items())),
        }
        return {**manifest, "fingerprint": fmt.fingerprint(manifest)}

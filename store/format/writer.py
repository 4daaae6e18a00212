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
from dglsamp.store.format.pieces import PiecedRows
from dglsamp.store.graph import EDGE, NODE, EdgeType, Nodes, SourceGraph
from dglsamp.store.workspace import Workspace, in_threads

_SPARSE_SHARE = 0.1  # of non-zeros, up to which numbers are stored sparse
_LEAST_SPARSE_WIDTH = 32
_SAMPLED_NODES = 1024
LEAST_SHARED_BYTES = 1 << 24  # a smaller block is quick to write again
_MOST_ADDED_SHARE = 0.25


def _is_sparse(block: FeatureBlock, count: int) -> bool:
    """The values decide, not the form that they came in, so equal graphs give equal stores."""
    if block.width < _LEAST_SPARSE_WIDTH or not count:
        return False
    sample = block.take(np.arange(0, count, -(-count // _SAMPLED_NODES)))
    nonzeros = np.count_nonzero(sample if block.kind == "dense" else sample.data)
    return nonzeros <= _SPARSE_SHARE * sample.shape[0] * block.width


class Writer:
    """Each method writes its own files, so they may run on different threads.

    For an append, `earlier` and `home` are the manifest and the path of the store that grows.
    """

    def __init__(
        self,
        folder: Path,
        graph: SourceGraph,
        bounds: dict[str, np.ndarray],
        work: Workspace,
        earlier: fmt.Manifest | None = None,
        home: Path = Path(),
    ) -> None:
        self.folder, self.graph, self.bounds, self.work = folder, graph, bounds, work
        self._earlier, self._home = earlier, home
        self.shared: list[str] = []  # the earlier store's files that this one has too
        self.files: dict[str, dict[str, Any]] = {}
        self._folders = {name: fmt.node_folder(place, len(bounds)) for place, name in enumerate(bounds)}
        self._encodings: dict[str, list[Description]] = {}
        self._relations: list[dict[str, Any]] = []

    def _path(self, name: str) -> Path:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def _record(self, name: str, sha256: str, **schema: Any) -> None:
        self.files[name] = {**schema, "bytes": (self.folder / name).stat().st_size, "sha256": sha256}

    def _array(self, name: str, array: np.ndarray) -> None:
        self._record(name, write_array(self._path(name), array), dtype=array.dtype.name, shape=array.shape)

    def _parquet(self, name: str, tables: Iterator[pa.Table]) -> None:
        node_table.write_parquet(self._path(name), tables)
        self._record(name, hashlib.sha256(map_file(self.folder / name)).hexdigest())

    def edges(
        self,
        offsets: np.ndarray,
        indices: np.ndarray,
        weights: np.ndarray | None,
        times: np.ndarray | None,
        splits: np.ndarray | None,
    ) -> None:
        arrays = {fmt.INDPTR: offsets, fmt.INDICES: indices, fmt.WEIGHTS: weights, fmt.EDGE_TIMES: times}
        arrays[fmt.EDGE_SPLITS] = splits
        for name, array in arrays.items():
            if array is not None:
                self._array(name, array)

    def relation(
        self,
        name: str,
        one: EdgeType,
        count: int,
        cut: int,
        numbers: np.ndarray | None,
        split: dict[str, int] | None,
    ) -> None:
        """Add the next relation, whose k-th edge in the store is `one.rows`' row `numbers[k]`."""
        folder, encoding = fmt.relation_folder(len(self._relations)), []
        if one.rows and numbers is not None:
            rows = one.rows.reordered(numbers)
            encoding = self._features(rows, folder)
            if rows.columns:
                table = node_table.of_edges(rows.columns)
                pieces = (
                    table[span] for span in list(spans(count, self.work.block_bytes // 16)) or [slice(0)]
                )
                self._parquet(f"{fmt.table_folder(folder)}/part-00000.parquet", pieces)
        entry = {"name": name, "source": one.source, "target": one.target, "count": count}
        entry |= {"directed": one.reverse != name, "cut": cut}
        entry |= {} if one.reverse in (None, name) else {"reverse": one.reverse}
        entry |= {"weighted": one.edges.weighted, "timed": one.times is not None, "features": encoding}
        entry |= {} if split is None else {"split": split}
        self._relations.append(entry)

    def node_data(self, name: str) -> None:
        nodes, folder = self.graph.node_types[name], self._folders[name]
        ids, labels, file = nodes.ids, nodes.labels, f"{folder}/{fmt.IDS}"
        self._record(file, write_column(self._path(file), ids), dtype=str(ids.type), shape=[len(ids)])
        arrays = {
            fmt.SPLITS: np.stack(list(nodes.splits.values()), axis=1),
            fmt.LABELLED: labels.labelled.view(np.uint8) if labels else np.zeros(len(ids), np.uint8),
            fmt.LABELS: labels.values if labels else None,
            fmt.ROW_TIMES: nodes.times,
            fmt.DATES: np.stack(list(nodes.dates.values()), axis=1) if nodes.dates else None,
        }
        for file, array in arrays.items():
            if array is not None:
                self._array(f"{folder}/{file}", array)
        for file, span in node_table.file_spans(self.bounds[name]):
            pieces = list(spans(span.stop, self.work.block_bytes // 16, span.start)) or [span]
            tables = (node_table.describe(nodes, self.bounds[name], rows) for rows in pieces)
            self._parquet(f"{fmt.table_folder(folder)}/{file}", tables)

    def features(self, name: str) -> None:
        self._encodings[name] = self._features(self.graph.node_types[name], self._folders[name])

    def _features(self, nodes: Nodes, folder: str) -> list[Description]:
        numbers = [block for block in nodes.features if block.kind != "category" and not block.encoder]
        float16 = nodes.float16 or {block.values.dtype for block in numbers} == {np.dtype(np.float16)}
        count, encoding = len(nodes.ids), []
        for place, block in enumerate(nodes.features):
            half = float16 and block.may_be_half
            is_shared = self._share(f"{folder}/features-{place}", block, count)
            is_sparse = not is_shared and block.kind != "category" and _is_sparse(block, count)
            kind = "category" if block.kind == "category" else "sparse" if is_sparse else "dense"
            encoding.append(block.describe() | {"kind": kind, "file": f"{folder}/features-{place}"})
            files = fmt.feature_files(encoding[-1]["file"], kind)
            if kind == "category":
                self._array(files[0], block.take(np.arange(count)))
            elif kind == "sparse":
                self._sparse(files, block, count, half)
            elif not is_shared:
                chunks = in_threads(block.dense, self._runs(count, block.width))
                self.chunks(
                    files[0], np.dtype(np.float16 if half else np.float32), (count, block.width), chunks
                )
        return encoding

    def _share(self, stem: str, block: FeatureBlock, count: int) -> bool:
        """Whether a large block that gained few rows could keep its old file, by a hard link."""
        values, files = block.values, fmt.feature_files(stem, fmt.PIECES)
        if not (self._earlier and isinstance(values, PiecedRows) and block.rows is not None):
            return False
        is_few = len(values.added) <= _MOST_ADDED_SHARE * len(values.first)
        if values.first.nbytes < LEAST_SHARED_BYTES or not is_few or count != len(values):
            return False
        try:
            self._path(files[0]).hardlink_to(self._home / self._earlier["folder"] / values.file)
        except OSError:  # this file system has none
            return False
        self.files[files[0]], places = self._earlier["files"][values.file], values.places[block.rows]
        self.shared.append(values.file)
        if len(values.added) or (np.diff(places) < 0).any():
            self._array(files[1], values.added)
            self._array(files[2], places.astype(fmt.index_dtype(count)))
        return True

    def _runs(self, count: int, width: int) -> Iterator[np.ndarray]:
        for span in row_runs(count, 16 * width):
            self.work.report("Writing the store", span.start / count)
            yield np.arange(span.start, span.stop)

    def chunks(
        self, name: str, dtype: np.dtype, shape: tuple[int, ...], chunks: Iterator[np.ndarray]
    ) -> None:
        if (size := int(np.prod(shape)) * dtype.itemsize) > shutil.disk_usage(self._path(name).parent).free:
            raise OSError(errno.ENOSPC, f"{name} takes {size:,} bytes")
        self._record(
            name, write_chunks(self._path(name), dtype, shape, chunks), dtype=dtype.name, shape=shape
        )

    def _sparse(self, files: list[str], block: FeatureBlock, count: int, half: bool) -> None:
        width = (
            block.width if block.kind == "dense" else 1 + block.values.nnz // max(block.values.shape[0], 1)
        )
        lengths, entries = [np.zeros(1, np.int64)], []
        for matrix in map(block.sparse, self._runs(count, width)):
            matrix.data[:] = matrix.data.astype(np.float16) if half else matrix.data  # as if it were dense
            lengths.append(np.diff(matrix.indptr))
            entries.append(self.work.keep(pa.table({"values": matrix.data, "indices": matrix.indices})))
        indptr = np.concatenate(lengths).cumsum()
        for place, dtype in enumerate((np.float32, np.int32)):
            chunks = (np.asarray(table[place]) for table in entries)
            self.chunks(files[place], np.dtype(dtype), (int(indptr[-1]),), chunks)
        # SciPy would copy int32 indices to match int64 offsets.
        self._array(files[2], indptr.astype(fmt.index_dtype(int(indptr[-1]))))

    def _node_type(self, name: str) -> dict[str, Any]:
        nodes = self.graph.node_types[name]
        return {
            "name": name,
            "folder": self._folders[name],
            "count": len(nodes.ids),
            "features": self._encodings[name],
            "label_kind": nodes.labels and nodes.labels.kind,
            "classes": nodes.labels.classes if nodes.labels else [],
            "schemes": list(nodes.splits),
            "part_bounds": self.bounds[name].tolist(),
        } | ({"dates": list(nodes.dates)} if nodes.dates else {})

    def manifest(self) -> fmt.Manifest:
        node_types, edge_types = list(map(self._node_type, self.bounds)), self._relations
        requires = fmt.requirements([block for one in node_types + edge_types for block in one["features"]])
        requires += [fmt.PIECES] if any(name.endswith(".places.arrow") for name in self.files) else []
        needs = {
            fmt.TYPES: len(node_types + edge_types) > 2,
            fmt.TIMES: self.graph.time_scale,
            fmt.EDGE_FEATURES: any(one["features"] for one in edge_types),
        }
        if not any(needs.values()):  # so that neither names nor the extensions' keys change its fingerprint
            node_types[0]["name"] = NODE
            basic = {
                key: one for key, one in edge_types[0].items() if key in ("count", "directed", "cut", "split")
            }
            edge_types = [{"name": EDGE, "source": NODE, "target": NODE} | basic]
        manifest = {
            "format": fmt.FORMAT,
            "version": fmt.VERSION,
            "requires": requires + [name for name in needs if needs[name]],
            **({"time_scale": self.graph.time_scale} if self.graph.time_scale else {}),
            "node_types": node_types,
            "edge_types": edge_types,
            "schema": self.graph.schema,
            "files": dict(sorted(self.files.items())),
        }
        return {**manifest, "fingerprint": fmt.fingerprint(manifest)}

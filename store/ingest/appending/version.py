"""Writes the files and the manifest of a store's next version."""

from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from dglsamp.store.atomic import flush
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format.writer import Writer
from dglsamp.store.graph import Edges, EdgeType, Nodes, SourceGraph
from dglsamp.store.ingest.appending.edges import EdgeMerger
from dglsamp.store.ingest.appending.files import OpenedFiles
from dglsamp.store.ingest.relations import RowOrder
from dglsamp.store.ingest.schema import TableSchema
from dglsamp.store.ingest.schema_file import from_plain, to_plain
from dglsamp.store.progress import silent
from dglsamp.store.reader import Store
from dglsamp.store.verify import verify_checksums
from dglsamp.store.workspace import Workspace

_CHUNKS_PER_FLUSH = 8


def _schema(store: Store, nodes: list[Nodes], files: OpenedFiles) -> dict[str, Any] | None:
    """The store's, which now also says how any first labels were read."""
    gaining = [
        (one, own.labels) for one, own in zip(store.node_types, nodes) if own.labels and not one.label_kind
    ]
    if not gaining or store.schema is None:
        return store.schema
    schema = from_plain(store.schema, Path(), str(store.path))
    for one, labels in gaining:
        own = schema.node_type(one.name)
        own.label_kind, own.classes = labels.kind, labels.classes or None
        for role, (_, given) in files.nodes[one.index].items():
            if "label" in given.uses():
                table = own.tables.setdefault(role, TableSchema(given.file, header=given.header, id=given.id))
                table.label, table.label_separator = given.label, given.label_separator
                table.columns = {name: one for name, one in table.columns.items() if name not in given.label}
    return to_plain(schema)


class NextVersion:
    """The nodes are written on the `pool` from the start, while the caller merges the edges."""

    def __init__(
        self,
        store: Store,
        nodes: list[Nodes],
        orders: list[RowOrder],
        files: OpenedFiles,
        folder: Path,
        pool: Executor,
        work: Workspace,
    ) -> None:
        names = [one.name for one in store.node_types]
        placed = {name: own.reordered(rows.order) for name, own, rows in zip(names, nodes, orders)}
        graph = SourceGraph(placed, {}, store.time_scale, _schema(store, nodes, files))
        bounds = {name: rows.bounds for name, rows in zip(names, orders)}
        self.store, self.pool, self.writer = (
            store,
            pool,
            Writer(folder, graph, bounds, work, store.manifest, store.path),
        )
        self.jobs = [
            pool.submit(job, name) for name in names for job in (self.writer.features, self.writer.node_data)
        ]
        # The new files would give damage a fresh checksum. Those that the jobs above share keep their own.
        self.jobs.append(pool.submit(verify_checksums, store, silent, self.writer.shared))

    def _flushing(self, name: str, chunks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Keeps the disk busy meanwhile, since publishing has to wait for it."""
        for number, chunk in enumerate(chunks, 1):
            yield chunk
            if number % _CHUNKS_PER_FLUSH == 0 and self.jobs[-1].done():
                self.jobs.append(self.pool.submit(flush, self.writer.folder / name))

    def finish(self, merger: EdgeMerger) -> fmt.Manifest:
        store, writer = self.store, self.writer
        for name, dtype, length, chunks in merger.arrays():
            writer.chunks(name, dtype, (length,), self._flushing(name, chunks))
        for one, merged in zip(store.relations, merger.merged):
            source, target = (store.node_types[end].name for end in (one.source, one.target))
            own = EdgeType(source, target, Edges(lambda: iter(()), one.weighted), rows=merged.rows)
            own.reverse = None if one.reverse is None else store.relations[one.reverse].name
            own.times = np.empty(0, np.int64) if one.timed else None
            count = one.num_edges + int(merged.is_kept.sum())
            writer.relation(one.name, own, count, merged.cut, merged.numbers, merged.split)
        for job in self.jobs:
            job.result()
        return writer.manifest() | {"ancestors": [*store.ancestors, store.fingerprint]}

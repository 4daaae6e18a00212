"""`ingest --append`: a new version of a store, with more nodes, edges and labels."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.store.format import manifest as fmt
from dglsamp.store.format import publish
from dglsamp.store.graph import positions
from dglsamp.store.ingest import requests
from dglsamp.store.ingest.additions import Gathered, NewEdges, RowReader
from dglsamp.store.ingest.appending import checks, placing, summary
from dglsamp.store.ingest.appending.edges import EdgeMerger
from dglsamp.store.ingest.appending.files import open_files, without_empty
from dglsamp.store.ingest.appending.nodes import contradiction, grown_nodes
from dglsamp.store.ingest.appending.version import NextVersion
from dglsamp.store.ingest.build import drafting
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.relations import RowOrder
from dglsamp.store.ingest.schema import USED_KINDS, ColumnSchema, Schema, TableSchema
from dglsamp.store.progress import Report
from dglsamp.store.reader import Store
from dglsamp.store.workspace import Workspace, parse_memory, require_memory

_BYTES_PER_EDGE_ROW = 300


def _reader(store: Store, given: Schema) -> RowReader:
    """With the options that say how the new files are written."""
    reader = RowReader(store)
    reader.schema.text_model = given.text_model or reader.schema.text_model
    if given.date_order:
        reader.schema.date_order = given.date_order
        own = [table for one in reader.relations for table in one.tables]
        for table in (*own, *(table for _, table in reader.schema.tables())):
            table.time_order = None
            for column in table.columns.values():
                column.order = None
    return reader


def _place(store: Store, by_id: list[np.ndarray], edges: list[NewEdges]) -> list[RowOrder]:
    """Nodes are numbered by id here, so that the order of the input's rows leaves no trace."""
    count, firsts = len(store.part_sizes), np.cumsum([0, *map(len, by_id)]).tolist()
    ranks = [positions(own, len(own)) + first for own, first in zip(by_id, firsts)]
    parts, ends = np.full(firsts[-1], -1), []
    for one, own in zip(store.node_types, ranks):
        parts[own[: one.num_nodes]] = np.arange(count).repeat(np.diff(one.part_bounds))
    for relation, new in zip(store.relations, edges):
        pair = ranks[relation.source][new.sources], ranks[relation.target][new.targets]
        ends += [pair, pair[::-1]] if relation.reverse is None else [pair]
    placing.assign(parts, count, (np.concatenate([u for u, _ in ends]), np.concatenate([v for _, v in ends])))
    return [
        placing.row_order(first, parts[own], count, order, one.num_nodes)
        for one, first, own, order in zip(store.node_types, firsts, ranks, by_id)
    ]


def _merge(
    reader: RowReader, merger: EdgeMerger, found: list[Gathered], edges: list[NewEdges], work: Workspace
) -> None:
    store = reader.store
    keys = {one.index: column for own in reader.keys for column, one in own.items()}
    for own, new in zip(reader.relations, edges):
        one, entries = own.relation, own.features.entries
        merged = merger.add(one, new, {name for name in entries if entries[name].kind in USED_KINDS})
        source = store.node_types[one.source]
        if one.index in keys and (table := found[one.source].files.get("nodes")):
            for row in new.sources[merged.is_kept & (new.sources < source.num_nodes)][:1]:
                raise contradiction(table.where, source, source.ids[row], f"another {keys[one.index]!r}")
        if new.counts:
            checks.check_copies(one, merged, new.counts, work)
            summary.count_edges(store, one, new.counts, merged, work)


def _grow(
    store: Store, given: Schema, told: TableSchema, policy: str | None, folder: Path, work: Workspace
) -> fmt.Manifest | None:
    """None if the store already has it all."""
    reader = _reader(store, given)
    told.columns = dict.fromkeys(reader.usual_names, ColumnSchema("ignore"))
    source, inputs = given.source, InputFiles(work, told)
    files = open_files(given, reader, inputs)
    filled = without_empty(files)
    rows = sum(table.height for tables in filled.edges.values() for table, _ in tables)
    require_memory(rows * _BYTES_PER_EDGE_ROW, f"{rows:,} new edges", "Append them in several parts.")
    with requests.reworded(requests.CELL_REMEDIES):
        found, linked = reader.gather(filled.nodes, filled.edges, work, policy or reader.schema.missing_nodes)
    edges = [linked.get(one.index, reader.nothing.edges[one.index]) for one in store.relations]
    nodes, by_id, marks = [], [], list(store.manifest.get("appended", ()))
    for one, own in zip(store.node_types, found):
        everyone, order = grown_nodes(
            one, own, bool(store.time_scale), given.seed or reader.schema.seed, work
        )
        nodes.append(everyone)
        by_id.append(order)
        marks += checks.content_mark(one, own, marks, work)
        if not (given.text_ids or reader.schema.text_ids):
            checks.check_ids(store, one, own, everyone.ids, edges)
    work.report("Linking the edges")
    orders = _place(store, by_id, edges)
    with ThreadPoolExecutor(1) as pool:
        version = NextVersion(store, nodes, orders, files, folder, pool, work)
        _merge(reader, merger := EdgeMerger(store, nodes, orders, by_id, work), found, edges, work)
        if not summary.summarise(reader, files, found, merger, inputs.unread(source), work):
            work.note("The store already has all of this, so it was left as it is.")
            return None
        work.report("Writing the store")
        return version.finish(merger) | ({"appended": marks} if marks else {})


def append(
    given: Schema,
    told: TableSchema,
    output: str | os.PathLike,
    missing_nodes: str | None,
    memory: int | str | None,
    progress: Report | None,
) -> dict[str, Any]:
    """Add the tables of `given` to the store at `output`, and return the summary."""
    output, budget = Path(output).expanduser().resolve(), parse_memory(memory)
    if not fmt.is_store(output):
        raise DglsampError(f"{output} is no store to append to. Name one with -o, or leave out --append.")
    # The lock is held from the first read, so that a second append starts from this one's result.
    with publish.locked(output, progress), drafting(output, budget, progress) as (draft, work):
        store = Store(output)
        if manifest := _grow(store, given, told, missing_nodes, draft / publish.FIRST_FOLDER, work):
            fmt.write_manifest(draft / fmt.MANIFEST, {**manifest, "folder": publish.FIRST_FOLDER})
            publish.replace_data(draft, output)
            store = Store(output)
        else:
            publish.remove_unused(output)
        notes = work.summary.pop("notes", [])
        return {**store.info(), **work.summary, "notes": notes}

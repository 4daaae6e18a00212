"""An append's account of every file, row and column."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.format import manifest as fmt
from dglsamp.store.ingest import ids
from dglsamp.store.ingest.additions import Gathered, RowReader
from dglsamp.store.ingest.appending.edges import EdgeMerger, Merged
from dglsamp.store.ingest.appending.files import OpenedFiles
from dglsamp.store.ingest.build import account
from dglsamp.store.ingest.readers.table import InputTable, listed
from dglsamp.store.ingest.schema import TableSchema
from dglsamp.store.ingest.summary import input_entry, note_input
from dglsamp.store.reader import Store
from dglsamp.store.types import Relation
from dglsamp.store.workspace import Workspace


def count_edges(store: Store, one: Relation, counts: dict[str, int], merged: Merged, work: Workspace) -> None:
    """`counts` are those of the new rows among themselves."""
    sides = max(len(merged.is_kept) // max(counts["edge_rows_kept"], 1), 1)
    repeats = int(np.count_nonzero(~merged.is_kept)) // sides
    counts = counts | {"repeats_merged": counts["repeats_merged"] + repeats}
    counts["edge_rows_kept"] -= repeats
    if raised := len(merged.raised.get(fmt.EDGE_SPLITS, [()])[0]) // sides:
        counts["splits_overruled"] = counts.get("splits_overruled", 0) + raised
    account(one.name, one.weighted, counts, len(store.relations) == 1, work)


def _entry(
    role: str, name: str | None, file: Any, given: TableSchema, dates: list[str], work: Workspace
) -> dict[str, Any]:
    table = file if isinstance(file, InputTable) else None
    entry = input_entry(role, given, table, dates) | ({"type": name} if name else {})
    if table is None or table.height:
        note_input(entry, given, table, work)
    else:
        work.note(f"{Path(table.where).name} has no rows.")
    if table and "part" in given.uses():
        work.note(
            f"{table.where}: {given.part!r} was not used. New nodes go to their neighbours' partitions."
        )
    return entry


def summarise(
    reader: RowReader,
    files: OpenedFiles,
    found: list[Gathered],
    merger: EdgeMerger,
    unread: list[str],
    work: Workspace,
) -> bool:
    """Returns whether the store changes."""
    store, entries, counts = reader.store, [], Counter[str]()
    is_typed = len(store.relations) > 1
    for place, tables in files.edges.items():
        name = store.relations[place].name if is_typed else None
        entries += [_entry("edges", name, *file, [], work) for file in tables]
    for one, own, nodes in zip(store.node_types, found, merger.nodes):
        for role, file in files.nodes.get(one.index, {}).items():
            entries.append(entry := _entry(role, one.name if is_typed else None, *file, one.date_names, work))
            entry.setdefault("rows", 0 if isinstance(file[0], InputTable) else len(file[0].nodes.ids))
            entry["rows_merged"] = own.files[role].merged if role in own.files else 0
        table, again = own.files.get("nodes"), len(own.again.ids) if own.again else 0
        listed_new = len(table.nodes.ids) - again if table else 0
        counts["node_rows_read"] += len(table.nodes.ids) + table.merged if table else 0
        counts["node_rows_merged"] += again + table.merged if table else 0
        counts["new_nodes"] += len(own.new.ids)
        counts["nodes_added"] += (len(own.new.ids) - listed_new) * reader.types[one.index].has_roster
        counts["nodes_dropped"] += len(
            pc.unique(pa.concat_arrays(ids.alike(one.ids[:0], *own.roster.dropped)))
        )
        counts["new_labels"] += int(nodes.labels.labelled.sum() - one.labelled.sum()) if nodes.labels else 0
        if again:
            work.note(f"{again:,} row(s) of {one.name} repeat what the store has, and were merged.")
    counts["new_edges"] = sum(int(one.is_kept.sum()) for one in merger.merged)
    work.summary |= {key: count for key, count in counts.items() if count or not key.startswith("nodes_")}
    work.summary |= {"inputs": entries, "not_read": unread}
    if unread:
        work.note(f"Not read: {listed(unread, 30)}.")
    is_raised = any(len(places) for one in merger.merged for places, _ in one.raised.values())
    return is_raised or any(counts[key] for key in ("new_nodes", "new_labels", "new_edges"))

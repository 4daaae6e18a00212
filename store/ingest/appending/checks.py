"""What an append refuses because it would most likely be a mistake: odd ids, and rows that it has had before."""

import numpy as np
import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import mixed, row_hashes
from dglsamp.store.ingest import ids
from dglsamp.store.ingest.additions import Gathered, NewEdges
from dglsamp.store.ingest.appending import rows
from dglsamp.store.ingest.appending.edges import Merged
from dglsamp.store.ingest.readers import cells
from dglsamp.store.reader import Store
from dglsamp.store.types import NodeType, Relation
from dglsamp.store.workspace import Workspace

_BEFORE = "so they were most likely appended before. Nothing was changed."


def check_ids(
    store: Store, one: NodeType, found: Gathered, everyone: pa.Array, edges: list[NewEdges]
) -> None:
    """As in ingest, an odd id needs both a row and an edge."""
    if not cells.is_text(found.new.ids) or not len(found.new.ids):
        return
    ids.refuse_respellings(everyone)
    odd = ids.strays(everyone)
    odd = odd.filter(one.find(odd) < 0)
    ends = [own.sources for relation, own in zip(store.relations, edges) if relation.source == one.index]
    ends += [own.targets for relation, own in zip(store.relations, edges) if relation.target == one.index]
    is_linked = np.isin(ids.find(odd, everyone), np.concatenate(ends)) if len(odd) and ends else False
    is_listed = np.any([ids.find(odd, file.nodes.ids) >= 0 for file in found.files.values()], 0)
    for place in np.flatnonzero(~(np.zeros(len(odd), bool) | (is_linked & is_listed))):
        raise ids.stray("The input", odd[place])


def check_copies(one: Relation, merged: Merged, counts: dict[str, int], work: Workspace) -> None:
    """Edges with times keep their repeats, so nothing else would stop a file from going in twice."""
    if merged.copies and merged.copies == len(merged.is_kept):
        raise DglsampError(
            f"The store has all {counts['edge_rows_kept']:,} new edge(s) of {one.name}, with the same times, {_BEFORE}"
        )
    if merged.copies:
        work.note(
            f"{merged.copies // (1 + (one.reverse == one.index)):,} new edge(s) of {one.name} are the same as stored "
            "ones. Edges with times keep their repeats, so the store now has both."
        )


def content_mark(one: NodeType, found: Gathered, earlier: list[str], work: Workspace) -> list[str]:
    """For new rows without ids of their own, a hash to know them by if they come again."""
    if not (table := found.files.get("nodes")) or not table.has_made_ids:
        return []
    new, chosen = found.new, np.arange(len(table.nodes.ids))
    # A category counts by its words, since its codes may change.
    names = [*new.columns, *(block.column for block in new.features if block.column)]
    words = row_hashes([block for block in new.features if block.kind != "category"], chosen)
    words.append(
        rows.column_hashes({name: rows.column_of(new, name) for name in names}, len(new.ids), work)[chosen]
    )
    words += [] if found.new.times is None else [found.new.times[chosen]]
    if (mark := f"{one.name}:{int(mixed(*words).sum()):016x}") in earlier:
        raise DglsampError(
            f"{table.where}: its {len(chosen):,} row(s) have no ids, and are the same as those of an earlier append, "
            + _BEFORE
        )
    return [mark]

"""Categories as one-hot features: which columns of text are one, and which values get a feature."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.graph import Nodes
from dglsamp.store.ingest.encoders.tokens import is_prose
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import InputTable, listed
from dglsamp.store.ingest.schema import NONE, ColumnSchema
from dglsamp.store.workspace import Workspace

FEW_VALUES = 64  # up to this many, each gets a feature
MOST_VALUES = 4096  # of a category, or words of a text
_LEAST_REPEATED_SHARE = 0.5  # of the cells. With fewer, the column holds ids of which some occur twice.


def most_frequent(values: pa.Array, counts: np.ndarray) -> pa.Table:
    """`value` and `count` of the commonest values that occur at least twice, in the order of the values."""
    table = pa.table({"value": values, "count": counts}).filter(counts > 1)
    return table.sort_by([("count", "descending"), ("value", "ascending")])[:MOST_VALUES].sort_by("value")


def _counted(table: InputTable, name: str, id: str) -> tuple[pa.Array, np.ndarray]:
    """The column's values, and how many nodes have each."""
    column = table[name].categories
    if id not in (None, NONE) and len(table[id].distinct) < table.height:
        column = column.take(pc.index_in(table[id].distinct, table[id].column))  # each id's first row
    values, counts = pc.value_counts(column.drop_null()).flatten()
    return values, np.asarray(counts)


def kind_of(table: InputTable, name: str, id: str) -> str:
    """Either "category" or "text"."""
    values, counts = _counted(table, name, id)
    is_repeated = 2 * len(values) <= counts.sum()
    is_few = is_repeated and len(values) <= FEW_VALUES
    return "text" if not is_few and is_prose(values, is_repeated) else "category"


def fit(table: InputTable, name: str, id: str, is_asked_for: bool) -> ColumnSchema:
    """Of many values, the rare ones are pooled: they all read as zeros, as one that is new tomorrow does."""
    values, counts = _counted(table, name, id)
    if is_asked_for:
        is_few = len(values) <= MOST_VALUES
    elif len(values) < 2 and not (len(values) and table[name].categories.null_count):
        return ColumnSchema("ignore", why="one value" if len(values) else "empty")
    elif counts[counts > 1].sum() < _LEAST_REPEATED_SHARE * counts.sum():
        return ColumnSchema("ignore", why="distinct values, like ids")
    else:
        is_few = len(values) <= FEW_VALUES
    kept = values.sort() if is_few else most_frequent(values, counts)["value"]
    if not len(kept):
        raise table.fault(
            f"{name!r} is no category: no value occurs twice. Leave it out, or give it the kind `text`."
        )
    return ColumnSchema("category", values=kept.to_pylist())


def _spelled_like(values: list[str], column: cells.Cells) -> cells.Column:
    if not column.is_text and (column.kind == "other" or cells.is_list(column.column)):
        return column.words  # which says why not
    words = cells.trimmed(column.column)
    if not all(map(cells.is_number, values)):
        return words
    are_flags = all(value.islower() or not value.isalpha() for value in values)
    is_known = pc.is_in(words, pa.array(values, pa.string()))
    if not pc.any(pc.and_not(words.is_valid(), is_known)).as_py():
        return words
    spelled = cells.number_words(words, not any("," in value for value in values), are_flags)
    return pc.if_else(pc.and_not(cells.matches(words, cells.NUMBER), is_known), spelled, words)


def _loses_cells(words: cells.Column, codes: cells.Column) -> bool:
    return bool(codes.null_count and pc.any(pc.not_equal(words.filter(codes.is_null()), "")).as_py())


def add(
    nodes: Nodes, table: InputTable, name: str, values: list[str] | None, is_settled: bool = False
) -> None:
    """Gives `nodes` the block. If that loses any cell they keep the column too, for another store's encoding.

    With `is_settled`, the `values` are a store's, and they and not the cells say how numbers are spelled.
    """
    known = pa.array(values, pa.string())
    words = _spelled_like(values or [], table[name]) if is_settled else table[name].words
    codes = pc.index_in(words, known)
    if _loses_cells(words, codes):
        nodes.columns[name] = words
        if not is_settled and len(others := table[name].categories.filter(codes.is_null()).drop_null()):
            shown = listed(pc.unique(others).sort().to_pylist(), 6)
            table.work.note(
                f"{table.where}: {shown} in {name!r} became all zeros, in {len(others):,} row(s)."
            )
    codes = np.asarray(codes.fill_null(-1))
    nodes.features.append(FeatureBlock(codes, table.where, column=name, categories=values))


def _deserving(column: cells.Column, has_all: bool) -> set[str]:
    """The values that would get a feature. With `has_all` that is all of them, as for a column that was asked for."""
    values, counts = pc.value_counts(column.drop_null()).flatten()
    is_few = len(values) <= (MOST_VALUES if has_all else FEW_VALUES)
    return set((values if is_few else most_frequent(values, np.asarray(counts))["value"]).to_pylist())


def widened(
    block: FeatureBlock, columns: dict[str, pa.ChunkedArray], old: int, work: Workspace
) -> FeatureBlock:
    """With a feature for each value past the `old` rows that deserves one. The column goes if no cell is then lost.

    A list of values that already left out deserving ones is somebody's choice, and stays.
    """
    name, known = str(block.column), block.categories or []
    given = cells.categories(words := columns[name])
    codes = block.values[:old]
    has_all = len(known) > FEW_VALUES and bool((np.bincount(codes[codes >= 0]) == 1).any())
    unseen = set(pc.unique(given[old:]).drop_null().to_pylist()).difference(known)
    is_chosen = not _deserving(given[:old], has_all).issubset(known)
    new = [] if is_chosen else sorted(unseen & _deserving(given, has_all))[: max(MOST_VALUES - len(known), 0)]
    if new:
        work.note(f"{listed(new, 6)} in {name!r} is new, and got a feature.")
        known = sorted([*known, *new]) if known == sorted(known) else [*known, *new]
    if others := sorted(unseen.difference(new)):
        work.note(f"{listed(others, 6)} in {name!r} became all zeros. The store's table keeps the column.")
    found = pc.index_in(words, pa.array(known, pa.string()))
    if not _loses_cells(words, found):
        del columns[name]
    return replace(block, values=np.asarray(found.fill_null(-1)), categories=known)

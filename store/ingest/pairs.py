"""A file of pairs of nodes, each perhaps at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dglsamp.store.ingest import names
from dglsamp.store.ingest.examples import locate, opened, refuse_unread, usual_column
from dglsamp.store.ingest.infer.edges import ends_by_types, named_pairs
from dglsamp.store.ingest.readers.table import InputTable, listed
from dglsamp.store.ingest.schema import TableSchema
from dglsamp.store.ingest.times import on_scale
from dglsamp.store.reader import Store
from dglsamp.store.types import NodeType


@dataclass(frozen=True)
class PairTable:
    """In the order of the file, with its repeats."""

    sources: np.ndarray  # int64, rows within the type
    targets: np.ndarray
    times: np.ndarray | None  # int64, on the store's scale
    given: pa.Table  # `src`, `dst` and any `time`, as the user wrote them


def _own_tables(store: Store, source: NodeType, target: NodeType) -> list[TableSchema]:
    """The store's edge tables from one type to the other, if they named their columns."""
    relations = (one for one in store.relations if (one.source, one.target) == (source.index, target.index))
    return [table for one in relations for table in one.tables() if table.header is not False]


def _namings(table: InputTable, store: Store, source: NodeType, target: NodeType) -> Iterator[list[Any]]:
    """The pairs of columns that each rule takes for the ends, from the surest rule on."""
    yield [("src", "dst")]
    yield [(one.src, one.dst) for one in _own_tables(store, source, target)]
    yield named_pairs(table, table.names)
    if source.index != target.index:
        yield [(one.dst, one.src) for one in _own_tables(store, target, source)]
        ends_by_types(table, found := TableSchema(), [(one.name, one.id_column) for one in (source, target)])
        yield [(found.src, found.dst)]


def end_columns(table: InputTable, store: Store, source: NodeType, target: NodeType) -> tuple[str, str]:
    if not table.has_header and len(table.names) == 2:
        return table.names[0], table.names[1]
    for pairs in _namings(table, store, source, target):
        named = ((_named(table, src), _named(table, dst)) for src, dst in pairs)
        if len(found := {(src, dst) for src, dst in named if src and dst and src != dst}) == 1:
            return found.pop()
        if found:
            break
    raise table.fault(
        f"which of {listed(table.names)} hold the {source.name} and the {target.name} of a pair is unclear. "
        "Give it a header that calls them src and dst."
    )


def _named(table: InputTable, key: Any) -> str | None:
    """A position in the store's table says nothing of this one."""
    return table.find(key) if isinstance(key, str) and not key.isdigit() else None


def read_pairs(given: Any, store: Store, source: NodeType, target: NodeType) -> PairTable:
    """`given` is a table or its path, with the columns src, dst and perhaps time."""
    own = _own_tables(store, source, target) + _own_tables(store, target, source)
    known = {"src", "dst", "time"}.union(*(one.mentioned() for one in own))
    with opened(given, "pairs", known, [source, target]) as (table, _):
        src, dst = end_columns(table, store, source, target)
        usual = names.TIME.union(names.plain(one.time) for one in own if "time" in one.uses())
        time, times = usual_column(table, "time", usual if store.time_scale else frozenset()), None
        if store.time_scale and time:
            times = on_scale(table[time].column, table[time].locate, store)
        elif store.time_scale:
            refuse_unread(table, [src, dst, *known])
        sources, targets = (
            locate(table, column, [one], None, "pair")[1] for column, one in ((src, source), (dst, target))
        )
        columns = {"src": src, "dst": dst} | ({"time": time} if time else {})
        return PairTable(
            sources, targets, times, pa.table({key: table[columns[key]].column for key in columns})
        )

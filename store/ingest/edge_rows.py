"""The columns of an edge table that are neither its ends, nor their weight, time or split: the edges' features."""

import numpy as np
import pyarrow as pa

from dglsamp.store.graph import EdgeType, Nodes
from dglsamp.store.ingest import features, names
from dglsamp.store.ingest.digests import digest, lasting_columns
from dglsamp.store.ingest.infer.columns import kinds
from dglsamp.store.ingest.like import LikeType
from dglsamp.store.ingest.node_tables import add_features
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import (
    EDGE_DATE,
    NONE,
    USED_KINDS,
    ColumnSchema,
    EdgeSchema,
    Schema,
    TableSchema,
)
from dglsamp.store.ingest.times import Clock


def candidates(table: InputTable, own: TableSchema, schema: Schema, like: LikeType | None) -> list[str]:
    """The columns that may become features. A graph of one type and one relation has only those declared."""
    own.columns = {
        table.column(key, "the schema"): one
        for key, one in own.columns.items()
        if one.kind in USED_KINDS or table.find(key)
    }
    if like:
        like.suggest_columns(table, own, "edges")
    free = [name for name in table.names if name not in own.roles()]
    if not schema.is_relational:
        own.columns = {name: ColumnSchema("ignore") for name in free} | own.columns
    is_open = own.feature_columns != NONE
    if not own.of_kind(*USED_KINDS) and not (is_open and set(free) - set(own.columns)):
        own.columns = {name: ColumnSchema("ignore") for name in free} | own.columns
        own.feature_columns = None
        return []
    return free


def stacked(tables: list[InputTable], columns: list[str], kept: np.ndarray | None) -> InputTable:
    """These columns of several files as one table, with only the `kept` rows."""
    if not tables[1:] and kept is None:
        return tables[0]

    def read(places: list[int]) -> list[pa.ChunkedArray]:
        found = []
        for name in (columns[place] for place in places):
            parts = [table[table.column(name, "the edges' features")].column for table in tables]
            kind = parts[0].type if len({part.type for part in parts}) == 1 else pa.string()
            found.append(
                pa.chunked_array([chunk for part in parts for chunk in part.cast(kind).chunks], kind)
            )
        return found if kept is None else [column.filter(kept) for column in found]

    where, height = ", ".join(table.where for table in tables), sum(table.height for table in tables)
    height = height if kept is None else int(np.count_nonzero(kept))
    return InputTable(where, columns, height, read, tables[0].work)


def add_rows(
    one: EdgeType,
    table: InputTable,
    own: EdgeSchema,
    schema: Schema,
    like: LikeType | None,
    clock: Clock | None,
) -> None:
    """Gives `one` its rows and ties, if any column is a feature or the store has times."""
    first, work = own.tables[0], table.work
    table.load([name for name in table.names if name not in first.roles()])
    inferred = kinds(table, first, [], clock, skips_words=True)
    lasting = [
        name
        for name in lasting_columns(table, first)
        if name in first.of_kind(*USED_KINDS) or not names.is_id_like(name)
    ]
    for name in first.of_kind("time"):
        first.columns[name] = ColumnSchema("ignore", why=EDGE_DATE)
    # Which columns give features depends on all rows, and the order of the past must not depend on the future.
    ties = digest(table, lasting, True) if schema.time_scale else digest(table, first.of_kind(*USED_KINDS))
    rows = Nodes(pa.array(np.arange(1, table.height + 1)))
    add_features(rows, table, first)
    rows.columns = {name: column for name, column in rows.columns.items() if name in lasting}
    rows.by_id = np.argsort(ties)
    rows.features = features.finish(rows, own.as_rows(), schema, {"edges": inferred}, like, work)
    if rows.features or (rows.columns and one.times is not None):  # another store's encoding may read those
        one.rows, one.ties = rows, ties
    for other in own.tables[1:]:
        other.columns = other.columns | {
            name: first.columns[name] for name in first.columns if name in table.names
        }

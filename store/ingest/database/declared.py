"""Ids and keys from a database's declarations."""

from dglsamp.store.ingest import ids
from dglsamp.store.ingest.database.review import Review
from dglsamp.store.ingest.database.tables import DatabaseTable
from dglsamp.store.ingest.readers.sqlite import ForeignKey
from dglsamp.store.ingest.readers.table import listed


def _parent(table: DatabaseTable, key: ForeignKey, tables: list[DatabaseTable]) -> DatabaseTable | None:
    siblings = (one for one in tables if one.schema.file.parent == table.schema.file.parent)
    return next((one for one in siblings if one.name.lower() == key.table.lower()), None)


def _named_column(key: ForeignKey, parent: DatabaseTable) -> str | None:
    targets = key.targets or parent.declared.primary
    return parent.rows.find(targets[0]) if len(targets) == len(key.columns) == 1 else None


def _choose_id(table: DatabaseTable, named: list[str], review: Review) -> None:
    """The primary key, unless foreign keys name only other columns. `named` has a column for each that does."""
    primary = table.declared.primary
    table.id = primary[0] if len(primary) == 1 else None
    if table.id not in named and (unique := list(filter(table.is_unique, named))):
        if table.id:
            table.ignore(table.id, "the primary key")
        table.id = max(unique, key=unique.count)
        review.remark(table.name, f"its id is {table.id!r}, since foreign keys name that column.", False)


def _obstacle(table: DatabaseTable, key: ForeignKey, parent: DatabaseTable | None) -> str | None:
    """Why a foreign key can be no relation."""
    if parent is None:
        return "that table is absent or empty."
    if key.columns[1:]:
        return "a key is one column. To use it, join its columns into one, in a view of each table."
    if (column := _named_column(key, parent)) is None or not parent.is_unique(column) and column != parent.id:
        return "it names no column that tells that table's rows apart."
    if column != parent.id:
        return f"it names {column!r}, and that table's id is {parent.id!r}. To use it, join that id in, in a view."
    if table.keys.get(key.columns[0], parent.name) != parent.name:
        return f"the column is already a key to {table.keys[key.columns[0]]}."
    return None


def take_declared(tables: list[DatabaseTable], review: Review) -> None:
    links = [(table, key, _parent(table, key, tables)) for table in tables for key in table.declared.foreign]
    for table in tables:
        named = (_named_column(key, table) for _, key, parent in links if parent is table)
        _choose_id(table, list(filter(None, named)), review)
    unused = []
    for table, key, parent in links:
        if obstacle := _obstacle(table, key, parent):
            is_used = any(table.rows[column].kind != "empty" for column in key.columns)
            text = f"the foreign key {listed(key.columns)} to {key.table} is NO RELATION: {obstacle}"
            review.remark(table.name, text, is_used)
            unused.append((table, key))
        elif parent:
            table.keys[key.columns[0]] = parent.name
            table.schema.columns.pop(key.columns[0], None)
    for table, key in unused:
        for column in (column for column in table.free if column in key.columns):
            table.ignore(column, f"in a foreign key to {key.table} that is no relation")


def has_dangling_keys(tables: list[DatabaseTable], review: Review) -> bool:
    """SQLite enforces no foreign key unless it is asked to."""
    found, by_name = False, {table.name: table for table in tables}
    for table, column, target in ((one, *key) for one in tables for key in one.keys.items()):
        values, parent = table.values(column), by_name[target]
        if values and (absent := values.filter(ids.find(values, parent.own_ids) < 0)):
            found, some = True, listed(absent.sort()[:3].to_pylist())
            text = f"{column!r} names {len(absent):,} row(s) that {target} lacks, such as {some}."
            review.remark(table.name, f"{text} `missing_nodes: drop` leaves those links out.")
    return found

"""Whether a database's table is a node type, an edge type, or examples, which must stay out of the graph."""

from dataclasses import replace

import pyarrow as pa

from dglsamp.store.ingest import names
from dglsamp.store.ingest.database.row_times import count_undated
from dglsamp.store.ingest.database.tables import DatabaseTable
from dglsamp.store.ingest.infer.columns import holds_splits, is_named_label
from dglsamp.store.ingest.schema import NONE, EdgeSchema, NodeSchema


def _is_time(table: DatabaseTable, name: str) -> bool:
    return names.plain(name) in names.TIME or count_undated(table, name) is not None


def holds_examples(table: DatabaseTable) -> bool:
    """Whether a table that no key names is one column of ids with a time, a label or a split, and no more."""
    rows = table.rows
    columns = [name for name in rows.names if not names.is_row_counter(name)]
    subjects = [name for name in columns if name in table.keys or names.is_id_like(name)]
    if len(subjects) != 1 or (table.id and names.plain(table.id) != "id" and table.id not in table.keys):
        return False
    rest = [name for name in columns if name not in subjects]
    answers = [name for name in rest if is_named_label(rows, name) or holds_splits(rows[name])]
    dates = [name for name in rest if _is_time(table, name)]
    others = set(rest) - {*answers, *dates}
    is_query = not table.keys and bool(dates) and not others
    return is_query or (bool(answers) and len(others) <= any(holds_splits(rows[name]) for name in answers))


def possible_label(table: DatabaseTable) -> str | None:
    """The only further column of a table of one key and one time, which may hold events or examples."""
    rest = [name for name in table.free if not names.is_row_counter(name)]
    others = [name for name in rest if not _is_time(table, name)]
    is_alike = len(table.keys) == 1 and len(others) == 1 and len(rest) == 2
    return others[0] if is_alike else None


def is_like_a_label(table: DatabaseTable, name: str) -> bool:
    """Whether it has two values, or was taken for many nodes at once at a few times, as events are not."""
    rows = table.rows
    (key,), time = table.keys, next(one for one in table.free if one != name and _is_time(table, one))
    moments = pa.table([rows[key].column, rows[time].column], ["key", "time"])
    are_shared = 4 * rows.height >= len(rows[time].distinct) * max(len(rows[key].distinct), 20)
    is_once_each = len(moments.group_by(["key", "time"]).aggregate([])) == rows.height
    is_binary = rows[name].is_flag or (rows[name].kind == "text" and len(rows[name].distinct) == 2)
    return is_binary or (are_shared and is_once_each)


def _ends(table: DatabaseTable) -> list[str]:
    first, second = (name for name in table.rows.names if name in table.keys)
    return [second, first] if names.are_ends(second, first) else [first, second]


def is_link_table(table: DatabaseTable) -> bool:
    """Whether each row is one edge. Edges need both ends, have no labels, and repeat only at different times."""
    if table.id or len(table.keys) != 2 or any(map(table.has_gaps, table.keys)):
        return False
    if any(name.lower() in ("label", "labels") for name in table.free):
        return False
    pairs = pa.table([table.rows[name].column for name in table.keys], ["src", "dst"])
    is_bare = all(names.is_row_counter(name) or names.plain(name) in names.SPLIT for name in table.free)
    return (
        is_bare or bool(table.schema.time) or len(pairs.group_by(["src", "dst"]).aggregate([])) == len(pairs)
    )


def edge_type(table: DatabaseTable) -> EdgeSchema:
    src, dst = _ends(table)
    source, target = table.keys[src], table.keys[dst]
    weights = [table.rows[name] for name in names.among(table.free, names.WEIGHT)]
    are_weights = len(weights) == 1 and weights[0].range[0] >= 0 and not weights[0].likely_numbers.null_count
    own = replace(table.schema, src=src, dst=dst, weight=None if are_weights else NONE)
    return EdgeSchema([own], source, target, directed=True if source == target else None)


def node_type(table: DatabaseTable, template: NodeSchema) -> NodeSchema:
    """`template` holds the options for labels."""
    keys = {name: table.keys[name] for name in table.rows.names if name in table.keys}
    return replace(template, tables={"nodes": replace(table.schema, id=table.id or NONE, keys=keys or None)})

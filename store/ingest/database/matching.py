"""Ids and keys that nothing declares. A key needs both a name that points to a table, and all its values there."""

import numpy as np
import pyarrow as pa

from dglsamp.store.ingest import ids, names
from dglsamp.store.ingest.database.review import Review
from dglsamp.store.ingest.database.tables import DatabaseTable

_KEY_WORDS = names.ID_WORDS | {"key", "code", "no", "nr", "num", "number", "ref", "fk", "pk"}
_VAGUE = _KEY_WORDS | {"name", "title", "type", "value", "index"}  # any table may have such a column
_SUPERIORS = {"parent", "manager", "supervisor", "boss", "reportsto", "referrer", "referredby", "replyto"}
_LEAST_DISTINCT = 0.9  # of a column called as the id. Ingest merges or reports its repeats.
_NO_MATCH, _BARE, _ENDS_ALIKE, _ALIKE = range(4)


def _subject(column: str) -> tuple[str, ...]:
    """`home team` of `home_team_id`."""
    return tuple(word for word in names.words(column) if word not in _KEY_WORDS)


def _is_called_after(column: str, table: DatabaseTable) -> bool:
    """Like `driverId`, `driver_code` or `driverid`, for `drivers`."""
    subject = "".join(_subject(column))
    if subject == names.plain(column):
        return subject.endswith("id") and names.refers_to(subject[:-2], table.name)
    return bool(subject) and names.refers_to(subject, table.name)


def _name_match(column: str, parent: DatabaseTable) -> tuple[int, int]:
    """How plainly a column's name points to a table, and with how many words."""
    words, subject, id_words = names.words(column), _subject(column), names.words(str(parent.id))
    is_telling = not _VAGUE.issuperset(id_words)
    if _is_called_after(column, parent) or (is_telling and names.plain(column) == "".join(id_words)):
        return _ALIKE, 0
    if names.end_of(column) and not names.subject(column) and parent.name.lower() in ("nodes", "vertices"):
        return _ALIKE, 0
    for start in range(len(subject)):
        if names.refers_to("".join(subject[start:]), parent.name):
            return _BARE if subject == words else _ENDS_ALIKE, len(subject) - start
    ends_alike = is_telling and words[-len(id_words) :] == id_words
    return (_ENDS_ALIKE, len(id_words) - 1) if ends_alike else (_NO_MATCH, 0)


def _count_absent(values: pa.Array, parent: DatabaseTable) -> int:
    return int((ids.find(values, parent.own_ids) < 0).sum())


def _may_be_a_measure(column: str, values: pa.Array, parent: DatabaseTable) -> bool:
    """A `rating` of 1 to 5 lies among the ids of `ratings`, and so does a customer's number of `orders`."""
    own = parent.own_ids
    if not pa.types.is_integer(values.type) or not pa.types.is_integer(own.type):
        return False
    is_plural = names.plain(column).endswith("s") and not names.plain(column).endswith(("ss", "us"))
    return is_plural or np.asarray(values).max() < np.median(own)


def _is_hierarchy(table: DatabaseTable, column: str) -> bool:
    """Whether a column such as `manager_id` leads from every row up to one that has none."""
    if not table.id or "".join(_subject(column)) not in _SUPERIORS or not table.is_unique(table.id):
        return False
    above = np.full(table.rows.height + 1, -1)
    for rows, superiors, _ in table.links(column, ids.of_column(table.rows[table.id])):
        above[rows] = superiors
    for _ in range(table.rows.height.bit_length()):
        above = above[above]
    return bool((above < 0).all())


def _named_parents(table: DatabaseTable, column: str, tables: list[DatabaseTable]) -> list[DatabaseTable]:
    """The tables to which the column's name points best."""
    others = (one for one in tables if one.id and (one, one.id) != (table, column))
    matches = {one: _name_match(column, one) for one in others if one.keys.get(str(one.id)) is None}
    if table in matches and matches[table][0] != _ENDS_ALIKE:  # its own name, or another id of it
        del matches[table]
    if column == table.id:  # two tables whose ids are called alike do not name each other
        matches = {one: match for one, match in matches.items() if _is_called_after(column, one)}
    best = max(matches.values(), default=(_NO_MATCH, 0))
    return [one for one in matches if matches[one] == best and best[0] != _NO_MATCH]


def _find_key(table: DatabaseTable, column: str, tables: list[DatabaseTable], review: Review) -> None:
    named = _named_parents(table, column, tables)
    is_suspect = names.is_id_like(column) or "".join(_subject(column)) in _SUPERIORS
    if not named and (not is_suspect or column == table.id or names.is_row_counter(column)):
        return
    if not table.rows[column].may_be_ids or not (values := table.values(column)):
        return
    holders = [one for one in named or tables if one.id and not _count_absent(values, one)]
    is_bare = bool(named) and _name_match(column, named[0])[0] == _BARE
    if not named and table in holders and _is_hierarchy(table, column):
        table.keys[column] = table.name
    elif named and len(holders) == 1 and not (is_bare and _may_be_a_measure(column, values, holders[0])):
        table.keys[column] = holders[0].name
    elif holders:
        target = " or ".join(one.name for one in holders) if named or not holders[1:] else "several tables"
        review.remark(
            table.name, f"{column!r} is no key, though it would fit {target}. If it is one, add it to `keys`."
        )
    elif named and ((absent := _count_absent(values, named[0])) < len(values) or not is_bare):
        text = f"{column!r} is no key, as {named[0].name} lacks {absent:,} of its {len(values):,} values."
        review.remark(table.name, f"{text} To use it, add it to `keys` and say `missing_nodes: drop`.")
    if named and not is_bare and column in table.free:
        table.ignore(column, "named like a key")


def _plain_id(table: DatabaseTable) -> str | None:
    """The column called `id`, or after its table."""
    called = names.among(table.free, frozenset(["id"])) + [
        n for n in table.free if _is_called_after(n, table)
    ]
    called.sort(key=lambda name: not names.is_id_like(name) and not names.plain(name).endswith("id"))
    for name in filter(lambda name: table.rows[name].may_be_ids, called):
        least = _LEAST_DISTINCT * table.rows.height
        if table.is_unique(name) or (names.is_id_like(name) and len(table.rows[name].distinct) >= least):
            return name
    return None


def _likely_id(table: DatabaseTable, tables: list[DatabaseTable]) -> str | None:
    """A column whose values all differ and that names no other table: like an id, or first and used elsewhere."""
    columns = [name for name in table.rows.names if not names.is_row_counter(name)]
    elsewhere = [name for one in tables if one is not table for name in one.free]
    is_named = any(
        _is_called_after(other, table) or names.refers_to(other, table.name) for other in elsewhere
    )
    for name in (name for name in columns if name in table.free and table.rows[name].may_be_ids):
        is_used = is_named or names.plain(name) in map(names.plain, elsewhere)
        is_likely = names.is_id_like(name) or (name == columns[0] and is_used)
        if is_likely and table.is_unique(name) and not _named_parents(table, name, tables):
            return name
    return None


def match_ids(tables: list[DatabaseTable], review: Review) -> None:
    lacking = [table for table in tables if not table.id and not table.declared.primary]
    for table in lacking:
        table.id = _plain_id(table)
    # Of two tables with the same ids, the longer one lists them all.
    for table in sorted(lacking, key=lambda table: (-table.rows.height, len(table.name))):
        table.id = table.id or _likely_id(table, tables)
        if table.id:
            review.remark(table.name, f"its id is {table.id!r}, by its name and values.")


def _bare_type(table: DatabaseTable, column: str, tables: list[DatabaseTable]) -> str | None:
    """`user`, for a `user_id` that repeats where no table is about users or the like."""
    if not names.is_id_like(column) or not names.is_entity(column) or not table.rows[column].may_be_ids:
        return None
    if any(names.refers_to(word, one.name) for word in names.id_space(column) or () for one in tables):
        return None
    given = table.rows[column].column
    repeats = len(table.values(column) or given) < len(given) - given.null_count
    return names.subject(column)[0] if repeats else None


def match_keys(tables: list[DatabaseTable], review: Review) -> None:
    for table in tables:
        taken = {*table.keys, *table.schema.columns}
        for column in (name for name in table.rows.names if name not in taken):
            is_open = column != table.id and not _named_parents(table, column, tables)
            if is_open and (bare := _bare_type(table, column, tables)):
                table.keys[column] = bare
                review.remark(bare, "no table lists this type, so its ids are those that keys name.")
            else:
                _find_key(table, column, tables, review)
        if found := [f"{name} -> {target}" for name, target in table.keys.items() if name not in taken]:
            review.remark(table.name, f"keys by their names and values: {', '.join(found)}.")

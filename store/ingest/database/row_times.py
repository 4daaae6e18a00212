"""Which of a table's dates says when a row arose."""

import re

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import NEVER
from dglsamp.store.ingest import names, times
from dglsamp.store.ingest.database.review import Review
from dglsamp.store.ingest.database.tables import DatabaseTable
from dglsamp.store.ingest.encoders.instants import are_times
from dglsamp.store.ingest.readers.table import listed

_TIME_WORDS = names.TIME | {"at", "on", "ts", "dt", "utc", "unix", "epoch", "ms", "of", "stamp"}
_BIRTH = {"dob", "born", "birth", "birthday", "birthdate", "dateofbirth"}
_BEGINNINGS = {"placed", "occurred", "happened", "joined", "join", "registered", "registration", "signup"}
_BEGINNINGS |= {"signedup", "purchase", "purchased", "event", "transaction"}
_INSERTIONS = {"created", "create", "creation", "inserted", "added", "recorded", "logged"}
# Each of these may also be a later step in a row's life, so it counts only as a table's one date.
_STEPS = {"sent", "posted", "published", "opened", "started", "start", "sold", "order", "ordered", "paid"}
_UNCLEAR, _STEP, _BARE, _INSERTION, _BEGINNING, _OWN = range(6)  # ever plainer names


def _stem(word: str) -> str:
    """`ship`, of both `shipments` and `shipped`."""
    return re.sub(r"(.)\1$", r"\1", re.sub(r"(?<=...)(ments?|ings?|ed|ies|es|al|als|s|e|y)$", "", word))


def _plainness(column: str, table: str, is_alone: bool) -> int:
    """How plainly the name says that the row arose then."""
    words = [word for word in names.words(column) if word not in _TIME_WORDS]
    own = {_stem(word) for word in (*names.words(table), names.plain(table))}
    rest = re.sub(r"(date|time)$", "", "".join(word for word in words if _stem(word) not in own))
    if words and (not rest or _stem(rest) in own):
        return _OWN
    if rest in _BEGINNINGS or rest in _INSERTIONS:
        return _BEGINNING if rest in _BEGINNINGS else _INSERTION
    return _BARE if not words else _STEP if is_alone and rest in _STEPS else _UNCLEAR


def count_undated(table: DatabaseTable, column: str) -> int | None:
    """The number of empty cells in a column of dates; None for any other column."""
    cells = table.rows[column]
    if cells.kind == "number":
        is_named = names.speaks_of_time(column) or _plainness(column, table.name, False) in (
            _INSERTION,
            _BEGINNING,
        )
        if not is_named or not (
            cells.may_be_time or 1800_01_01 <= cells.range[0] <= cells.range[1] <= 2200_12_31
        ):
            return None
    elif cells.kind not in ("time", "text") or not are_times(cells.column):
        return None
    try:
        found, scale, _ = times.read(cells.column, cells.locate, False)
    except DglsampError:  # if this is the time, ingest will name the cell
        return None if cells.kind == "number" else 0
    return None if scale != times.DATES or times.are_clocks(found) else int(np.sum(found == NEVER))


def propose_time(table: DatabaseTable, review: Review) -> None:
    columns = [name for name in table.free if _BIRTH.isdisjoint(names.words(name))]
    gaps = {name: count for name in columns if (count := count_undated(table, name)) is not None}
    ranks = {name: _plainness(name, table.name, len(gaps) == 1) for name in gaps}
    plain = sorted(filter(ranks.__getitem__, ranks), key=ranks.__getitem__, reverse=True)
    time = table.schema.time = next((name for name in plain if not gaps[name]), None)
    if time:
        others = [name for name in gaps if name != time and (ranks[name] or not gaps[name])]
        rest = f" Its other dates are {listed(others, 5)}." if others else ""
        review.remark(table.name, f"a row is known from its {time!r} on.{rest}")
    elif plain:
        text = f"it has no `time`, as {plain[0]!r} is empty in {gaps[plain[0]]:,} row(s)."
        review.remark(table.name, f"{text} Fill those in and name it, or later rows may show too early.")
    elif gaps:
        review.remark(
            table.name, f"it has no `time`. If {listed([*gaps], 5)} says when a row arose, name that."
        )
    for name in () if time else (name for name in columns if name not in gaps and names.speaks_of_time(name)):
        least = (
            _BARE if table.rows[name].kind == "number" else _INSERTION
        )  # a `time` in text may be a clock's
        if _plainness(name, table.name, False) >= least:
            review.remark(table.name, f"{name!r} is named like its `time`, but holds no dates or Unix times.")

"""What an edge table says for a link task: which rows are held out, and which are no links at all."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import SPLIT_CODES
from dglsamp.store.ingest import names
from dglsamp.store.ingest.node_tables import split_codes
from dglsamp.store.ingest.readers import cells
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import NONE, Schema, TableSchema

_OPTIONS = {"split": "--edge-split", "is_link": "--is-link"}


def _told(told: TableSchema) -> dict[str, Any]:
    return {"split": told.edge_split, "is_link": told.is_link}


def give(table: InputTable, own: TableSchema, told: TableSchema) -> None:
    """The options are for every table that has the column."""
    for role, key in _told(told).items():
        if key == NONE or (key is not None and table.find(key)):
            setattr(own, role, key)
            own.file_split = None if role == "split" else own.file_split


def check_given(schema: Schema, told: TableSchema, tables: dict[int, InputTable]) -> None:
    own = [tables[id(one)] for role, one in schema.tables() if role == "edges" and id(one) in tables]
    for role, key in _told(told).items():
        if key not in (None, NONE) and not any(table.find(key) for table in own):
            raise DglsampError(f"No edge table has the column {key!r} for {_OPTIONS[role]}.")


def settle(table: InputTable, own: TableSchema, relation: list[TableSchema]) -> None:
    """Leaves the two roles with columns of `table`. Of files that share an entry, some may lack them."""
    for role in filter(own.uses().__contains__, _OPTIONS):
        key = getattr(own, role)
        is_shared = sum(getattr(one, role) == key for one in relation) > 1
        if table.find(key) or not is_shared:
            setattr(own, role, name := table.column(key, f"its {role}"))
            own.columns.pop(name, None)
        else:
            setattr(own, role, None)
    if own.file_split:
        own.split = None
    elif own.split is None:
        taken = {table.find(key) for key in (*own.roles(), *own.columns)}
        if (found := [name for name in names.among(table.names, names.SPLIT) if name not in taken])[1:]:
            raise table.ambiguous("the split", found, _OPTIONS["split"])
        own.split = next(iter(found), None)
        named = [word for word in names.words(Path(table.where).name) if word in ("val", "valid", "test")]
        if named and relation[1:] and not found:
            table.work.note(
                f"{table.where}: its links are in no split. To hold them out, give it `split: {named[0]}` in a schema."
            )


def _link_flags(table: InputTable, name: str) -> np.ndarray:
    values = np.asarray(cells.floats(table[name].numbers()))
    for row in np.flatnonzero(~np.isin(values, (-1, 0, 1)))[:1]:
        raise DglsampError(
            f"{table.cell(name, row)}: write 1 for a link and 0 for none, or pass --is-link none."
        )
    return values > 0


@dataclass
class Marks:
    """Of one table."""

    table: InputTable
    splits: np.ndarray | None  # uint8 of SPLIT_CODES
    is_link: np.ndarray | None
    doubtful: str | None  # a column that may say "no link", and of which the user said nothing

    @staticmethod
    def read(table: InputTable, own: TableSchema) -> "Marks":
        splits = (
            np.broadcast_to(np.uint8(SPLIT_CODES[own.file_split]), table.height) if own.file_split else None
        )
        if "split" in own.uses():
            splits = split_codes(table, own.split, _OPTIONS["split"])
        labels = names.among(table.names, names.IS_LINK) if own.is_link is None else []
        labels = [name for name in labels if name not in (*own.roles(), *own.of_kind("number", "category"))]
        return Marks(
            table,
            splits if splits is not None and splits.any() else None,
            _link_flags(table, own.is_link) if "is_link" in own.uses() else None,
            next((name for name in labels if table[name].is_flag and table[name].range[0] < 1), None),
        )


def _question_labels(marks: list[Marks]) -> None:
    """Such a column may also be a class of real edges, as it usually is outside the files of a link task."""
    for one in (one for one in marks if one.doubtful):
        text = f"{one.doubtful!r} may say that some rows are no links. Pass --is-link {one.doubtful} to leave those out"
        if any(other.splits is not None or not other.table.find(str(one.doubtful)) for other in marks):
            raise one.table.fault(f"{text}, or --is-link none if every row is a link.")
        one.table.work.note(f"{one.table.where}: every row became an edge, but {text}.")


def joined(marks: list[Marks]) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Through a relation's tables: the split of each link, and which rows are links. None for no such column."""
    _question_labels(marks)

    def stacked(parts: list[np.ndarray | None], default: np.generic) -> np.ndarray | None:
        if all(part is None for part in parts):
            return None
        heights = [one.table.height for one in marks]
        filled = [
            np.broadcast_to(default, size) if part is None else part for part, size in zip(parts, heights)
        ]
        return np.concatenate(filled, out=marks[0].table.work.empty((sum(heights),), default.dtype))

    splits = stacked([one.splits for one in marks], np.uint8(0))
    is_link = stacked([one.is_link for one in marks], np.True_)
    return splits if splits is None or is_link is None else splits[is_link], is_link

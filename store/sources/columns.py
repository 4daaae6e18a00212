"""Whole columns of a node table as labels, splits, partitions and one-hot features."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store import ids, labels, splits
from dglsamp.store.errors import DglsampError
from dglsamp.store.format import SPLIT_CODES
from dglsamp.store.graph import Features, Labels
from dglsamp.store.sources import cells, names
from dglsamp.store.sources.roles import Roles
from dglsamp.store.sources.table import Table

MOST_CATEGORIES = 64
_MOST_CHOSEN_CATEGORIES = 4096
_NO_CATEGORY = ["", "?", "\\N", "<NA>", "#N/A", "N/A", "n/a", "NA", "NaN", "nan", "None", "NULL", "null"]
_NO_CATEGORY += ["unknown", "Unknown", "unlabeled", "unlabelled"]
_PLAIN_NUMBER = re.compile(r"[+-]?(?!0\d)(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?")
_NO_SPLIT = ("unlabelled", "unlabeled", "unused", "ignore")


def categories(column: cells.Column) -> cells.Column:
    """Text with null for a missing value. `none` is a category, and so is NA among two-letter codes."""
    text = cells.trimmed(column)
    others = pc.unique(cells.text(text)).drop_null()
    are_codes = len(others) and pc.all(pc.match_substring_regex(others, "^[A-Z]{2}$")).as_py()
    missing = [mark for mark in _NO_CATEGORY if mark != "NA" or not are_codes]
    return pc.if_else(pc.is_in(text, pa.array(missing)), None, text)


def _class_names(column: cells.Column) -> cells.Column:
    """Text that is all numbers, or all true and false, as those."""
    if not cells.is_text(column):
        return column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column
    column = categories(column)
    distinct = pc.unique(column).drop_null()
    values = distinct.to_pylist()
    if all(value.lower() in ("true", "false") for value in values):
        return pc.equal(pc.utf8_lower(column), "true")
    if not all(map(_PLAIN_NUMBER.fullmatch, values)):
        return column
    numbers = ids.finish(distinct.cast(pa.large_string()))
    if cells.is_text(numbers):
        numbers = pa.array([float(value.replace(",", ".")) for value in values])
    return numbers.take(pc.index_in(column, distinct))


def no_label_marks(column: cells.Column) -> list[str]:
    """The words in a label column that were taken to mean no label."""
    if not cells.is_text(column):
        return []
    distinct = pc.unique(column).drop_null()
    return sorted(filter(str.strip, distinct.filter(categories(distinct).is_null()).to_pylist()))


def _label_separator(column: cells.Column) -> str | None:
    """The mark between several classes in one cell: one that makes the classes fewer, or reuses them."""
    distinct = set(pc.unique(cells.text(column)).drop_null().to_pylist())
    if distinct and all(value.startswith("[") and value.endswith("]") for value in distinct):
        return ","
    for mark in "|;,":
        pieces = [piece.strip() for value in distinct if mark in value for piece in value.split(mark)]
        if mark == "," and all(map(cells.is_number, distinct)):
            return None  # decimal commas
        if distinct.intersection(pieces) or 2 * len(set(pieces)) <= len(pieces) > 0:
            return mark
    return None


def read_labels(table: Table, data: pa.Table, columns: list[str], separator: str | None) -> Labels | None:
    if len(columns) > 1:
        classes = columns if table.has_header else list(range(len(columns)))
        return labels.from_indicators(table.numbers(data, columns, 0), classes, table.where)
    column, where = data[columns[0]], f"The label column {columns[0]!r} of {table.where}"
    if table.kind(columns[0]) == "other":
        raise DglsampError(
            f"{where} has type {column.type}. Choose a column of text or integers with --label."
        )
    if cells.is_text(column) and (separator := separator or _label_separator(column)):
        column = cells.lists(column, re.escape(separator))
    if not cells.is_list(column):
        return labels.single(_class_names(column), where)
    lists = cells.whole(column)
    lengths = np.asarray(lists.value_lengths().fill_null(0))
    offsets = pa.array(np.append(0, lengths.cumsum()))
    flat = cells.whole(_class_names(lists.flatten()))
    return labels.from_lists(pa.LargeListArray.from_arrays(offsets, flat, mask=lists.is_null()), where)


def _single_values(table: Table, data: pa.Table, name: str, option: str) -> pa.ChunkedArray:
    if pa.types.is_nested(data[name].type):
        raise DglsampError(f"{table.where}: {name!r} has type {data[name].type}. Choose another {option}.")
    return data[name]


def read_splits(table: Table, data: pa.Table, roles: Roles) -> dict[str, np.ndarray]:
    if roles.masks:
        masks = {split: table.numbers(data, [name], 0)[:, 0] > 0 for split, name in roles.masks.items()}
        return splits.from_masks(masks, len(data), table.where)
    if roles.split is None:
        return {}
    places, distinct = labels.encode(cells.text(_single_values(table, data, roles.split, "--split")))
    codes = np.zeros(len(distinct) + 1, np.uint8)
    for place, value in enumerate(distinct.to_pylist()):
        if value.lower() in names.SPLIT_WORDS:
            codes[place] = SPLIT_CODES[names.SPLIT_WORDS[value.lower()]]
        elif value.lower() not in _NO_SPLIT:
            raise DglsampError(
                f"{table.cell(roles.split, int(np.argmax(places == place)))}: {value!r} is not a split. "
                "Write train, val, test or nothing, or pass --split none for a random split."
            )
    return {splits.GIVEN: codes[places]} if codes.any() else {}


def read_assignment(table: Table, data: pa.Table, name: str) -> np.ndarray:
    """Partitions are numbered in the order of their names. A word among numbers is a faulty cell."""
    column = _single_values(table, data, name, "--assignment")
    if cells.is_text(column) and table.kind(name) in ("whole", "fraction"):
        given = categories(column)
        for row in np.flatnonzero(pc.match_substring_regex(given, r"[^\d.,eE+-]").fill_null(False))[:1]:
            if str(given[row]).lower() not in cells.TRUTHS:
                raise DglsampError(
                    f"{table.cell(name, row)}: {str(given[row])!r} is not a partition's number."
                )
    return labels.encode(_class_names(column))[0]


def _same_grouping(codes: np.ndarray, known: Labels | None) -> bool:
    """Whether a column is the label under other names."""
    if known is None or known.values.ndim > 1 or known.labelled.sum() < 4 * len(known.classes):
        return False
    codes, classes = codes[known.labelled].astype(np.int64), known.values[known.labelled]
    pairs = np.unique(codes * len(known.classes) + classes)
    return len(pairs) == len(np.unique(codes)) == len(known.classes) > 1


def one_hot(table: Table, data: pa.Table, name: str, chosen: bool, known: Labels | None) -> Features | None:
    """One feature for each value; None for a column that is constant, free text or a copy of the label."""
    codes, distinct = labels.encode(categories(data[name]))
    if chosen and len(distinct) > _MOST_CHOSEN_CATEGORIES:
        raise DglsampError(
            f"{table.where}: {name!r} has {len(distinct):,} different values, and one-hot features allow "
            f"{_MOST_CHOSEN_CATEGORIES:,}. Take it out of --feature-columns."
        )
    few = 1 < len(distinct) <= min(MOST_CATEGORIES, int((codes >= 0).sum()) // 2)
    if not len(distinct) or not (chosen or (few and not _same_grouping(codes, known))):
        return None
    headings = [f"{name}={value}" for value in distinct.to_pylist()]
    return Features(np.eye(len(distinct), dtype=np.uint8), table.where, headings, codes)

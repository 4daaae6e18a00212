"""From cells and arrays to labels: class numbers, or numbers. Classes keep the user's own names and types."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Labels
from dglsamp.store.ingest.readers import cells
from dglsamp.store.workspace import require_memory

MOST_CLASSES = 100_000


def check_size(where: Any, classes: int, rows: int = 0) -> None:
    """`rows` counts the nodes, where each has a flag for every class."""
    if classes > MOST_CLASSES:
        raise DglsampError(
            f"{where} has {classes:,} classes, and a store holds at most {MOST_CLASSES:,}. Merge the rare "
            "ones, or choose another --label."
        )
    what = f"{where}: {rows:,} nodes by {classes:,} classes"
    require_memory(4 * rows * classes, what, "Leave out the rare classes.")


def encode(values: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """Each value's position among the sorted distinct values, or -1 for a null; and those values."""
    distinct = pc.unique(values).drop_null().sort()
    return np.asarray(pc.index_in(values, distinct).fill_null(-1), np.int32), distinct


def single(values: pa.Array, where: Any) -> Labels | None:
    """One class per node; or one number, where there are fractions. Null and NaN mean no label."""
    if pa.types.is_nested(values.type) or pa.types.is_temporal(values.type) or "binary" in str(values.type):
        raise DglsampError(f"{where} must give each node a class or a list of classes, not {values.type}.")
    if cells.is_text(values):
        distinct = pc.unique(values).drop_null()
        if cells.all_match(distinct, "true|false"):
            values = pc.equal(pc.utf8_lower(values), "true")
        elif (
            integers := cells.exact_integers(pc.replace_substring_regex(distinct, r"^\+(1)$", r"\1"))
        ) is not None:
            values = integers.take(pc.index_in(values, distinct))
    elif pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        numbers = np.asarray(cells.floats(values))
        if np.isinf(numbers).any():
            raise DglsampError(f"{where} holds an infinite value. Correct it, or leave its cell empty.")
        absent, whole = np.isnan(numbers), np.nan_to_num(numbers)
        if ((whole != np.rint(whole)) | (np.abs(whole) > 2**53)).any():
            return Labels(numbers, ~absent, [])
        values = pa.array(whole.astype(np.int64), mask=absent)
    if values.null_count == len(values):
        return None
    codes, distinct = encode(values)
    return Labels(codes, codes >= 0, distinct.to_pylist())


def from_indicators(matrix: np.ndarray, names: list[Any], where: Any) -> Labels:
    """A column per class: 1 for yes, 0 or -1 for no, and NaN for unknown. One-hot rows are one class each."""
    yes, no = matrix == 1, (matrix == 0) | (matrix == -1)
    for row, column in np.argwhere(~yes & ~no & (matrix == matrix))[:1]:
        raise DglsampError(
            f"{where}, row {row + 1:,}, column {names[column]!r}: labels in several columns must be 0 or 1, "
            f"not {matrix[row, column]:g}. For one column of classes, name it with --label."
        )
    if not no.any():  # ticks and blanks
        no = ~yes & yes.any(1)[:, None]
    elif (matrix == 0).any():  # beside zeros, a whole row of -1 is the usual mark for no label
        no[(matrix == -1).all(1)] = False
    by_name = sorted(range(len(names)), key=names.__getitem__)
    yes, known, classes = yes[:, by_name], (yes | no)[:, by_name], [names[column] for column in by_name]
    ones, is_complete = yes.sum(1), known.all(1)
    if ones.max(initial=0) <= 1 and is_complete.any() and ones[is_complete].all():
        return Labels(np.where(ones, yes.argmax(1), -1).astype(np.int32), ones > 0, classes)
    labelled = known.any(1)
    return Labels(np.ascontiguousarray(yes.view(np.int8) - (~known & labelled[:, None])), labelled, classes)


def with_classes(labels: Labels, classes: list[Any]) -> Labels:
    """The same labels under another list of classes. A class that it lacks is no label."""
    place = {str(name): position for position, name in enumerate(classes)}
    new = np.array([*(place.get(str(name), -1) for name in labels.classes), -1], np.int32)
    if labels.kind == "class":
        return Labels(new[labels.values], new[labels.values] >= 0, classes)
    values = np.zeros((len(labels.values), len(classes) + 1), np.int8)
    values[:, new[:-1]] = labels.values
    return Labels(np.ascontiguousarray(values[:, :-1]), labels.labelled, classes)


def _from_members(owners: np.ndarray, members: Labels, labelled: np.ndarray, where: Any) -> Labels:
    """Node `owners[k]` has the class `members.values[k]`."""
    check_size(where, len(members.classes), len(labelled))
    matrix = np.zeros((len(labelled), len(members.classes)), np.float16)
    matrix[~labelled] = np.nan
    matrix[owners[members.labelled], members.values[members.labelled]] = 1
    return from_indicators(matrix, members.classes, where)


def pooled(labels: Labels, owners: np.ndarray, where: Any) -> Labels:
    """Row `owners[k]` gets the class of every row k."""
    labelled = np.bincount(owners[labels.labelled], minlength=len(owners)) > 0
    return _from_members(owners, labels, labelled, where)


def from_lists(lists: pa.Array, where: Any, width: int | None = None) -> Labels | None:
    """Each node's list of class names, or its vector of 0 and 1. A null is no label.

    `width` counts the classes where they are known, and then only lists of that length can be vectors.
    """
    labelled, flat = np.asarray(lists.is_valid()), lists.flatten()
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    no_classes = Labels(np.zeros((len(lists), 0), np.int8), labelled, []) if width else None
    if not len(flat):
        return no_classes
    flat = cells.categories(flat) if cells.is_text(flat) else flat
    numbers = None if pa.types.is_nested(flat.type) else cells.cast_or_none(flat, pa.float32())
    if (
        numbers is not None
        and np.ptp(lengths[labelled]) == 0 < lengths.max() - 1
        and width in (None, lengths.max())
    ):
        matrix = np.full((len(lists), lengths.max()), np.nan, np.float32)
        matrix[labelled] = np.asarray(numbers).reshape(labelled.sum(), -1)
        if np.isin(np.nan_to_num(matrix), (-1, 0, 1)).all():
            return from_array(matrix, where)
    members = single(flat, where)
    if members and members.kind == "number":
        raise DglsampError(
            f"{where} holds lists of fractions. Give each node one number, or a list of classes."
        )
    owners = np.arange(len(lists)).repeat(lengths)
    if members is None:
        return no_classes
    padded = with_classes(members, [name for name in members.classes if name != -1])
    return _from_members(owners, padded, labelled, where)


def from_array(values: Any, where: Any) -> Labels | None:
    """[n] or [n, 1] classes, or [n, C] indicators; an array or a SciPy matrix."""
    if values.ndim == 2:
        check_size(where, values.shape[1], values.shape[0])
    if hasattr(values, "toarray"):
        values = values.toarray()
    if values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "biuf":
        return from_indicators(values, list(range(values.shape[1])), where)
    if values.ndim == 0 or values.size != len(values) or values.dtype.kind not in "biufUSO":
        raise DglsampError(f"{where}: labels must be [nodes] or [nodes, classes], not {list(values.shape)}.")
    try:
        native = str if values.dtype.kind == "S" else values.dtype.newbyteorder("=")
        column = pa.array(values.astype(native).ravel(), from_pandas=True)
    except pa.ArrowException as error:
        raise DglsampError(f"{where}: labels must be all text or all numbers ({error}).") from error
    return single(cells.categories(column, []) if cells.is_text(column) else column, where)

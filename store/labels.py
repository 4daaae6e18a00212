"""Labels as class numbers. Classes keep the user's own names and types, in sorted order."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Labels
from dglsamp.store.workspace import require_memory

_FEW_CLASSES = 30
MOST_CLASSES = 100_000


def _continuous(where: Any, evidence: str) -> DglsampError:
    return DglsampError(
        f"{where} looks like a continuous target, not classes: {evidence}. dglsamp classifies and does no "
        "regression. Bin the values into classes, choose another column with --label, or pass --label none."
    )


def _check_size(where: Any, classes: int, rows: int = 0) -> None:
    """`rows` counts the nodes where each has a flag for every class."""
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


def single(values: pa.Array | pa.ChunkedArray, where: Any) -> Labels | None:
    """One class a node. Null and NaN mean no label, and so does -1 unless the classes are -1 and 1."""
    if values.null_count == len(values):
        return None
    if pa.types.is_nested(values.type) or pa.types.is_temporal(values.type):
        raise DglsampError(f"{where} must give each node a class or a list of classes, not {values.type}.")
    if pa.types.is_floating(values.type):
        numbers = np.asarray(values.cast(pa.float64()))
        absent = np.isnan(numbers)
        whole = np.where(absent, 0, numbers)
        if (fractions := whole[(whole != np.rint(whole)) | (np.abs(whole) > 2**53)]).size:
            raise _continuous(where, f"it holds values such as {fractions[0]:g}")
        values = pa.array(whole.astype(np.int64), mask=absent)
    codes, distinct = encode(values)
    classes = distinct.to_pylist()
    if (classes[:1] == [-1] or "-1" in classes) and classes not in ([-1, 1], ["-1", "1"]):
        place = classes.index("-1") if "-1" in classes else 0
        codes = np.where(codes == place, -1, codes - (codes > place))
        del classes[place]
    if not classes:
        return None
    sizes = np.bincount(codes[codes >= 0])
    if len(classes) > _FEW_CLASSES:
        evidence = f"it has {len(classes):,} different values for {sizes.sum():,} nodes"
        if isinstance(classes[0], str):
            if np.median(sizes) < 2 and sizes.mean() < 2:
                raise DglsampError(f"{where} holds names, not classes: {evidence}. Choose another --label.")
        elif classes[-1] - classes[0] > 1.5 * len(classes) and np.median(sizes) < 5:
            raise _continuous(where, evidence)
    _check_size(where, len(classes))
    return Labels(codes, codes >= 0, classes)


def from_indicators(matrix: np.ndarray, names: list[Any], where: Any) -> Labels:
    """A column of 0 and 1 for each class. A row with a NaN or -1 has no label; one-hot rows are one class."""
    labelled = np.asarray((matrix >= 0).all(1))
    ones = (matrix == 1) & labelled[:, None]
    for row, column in np.argwhere(~ones & (matrix != 0) & labelled[:, None])[:1]:
        raise DglsampError(
            f"{where}, row {row + 1:,}, column {names[column]!r}: labels in several columns must be 0 or 1, "
            f"not {matrix[row, column]:g}. For one column of classes, name it with --label."
        )
    by_name = sorted(range(len(names)), key=names.__getitem__)
    ones, classes = np.ascontiguousarray(ones[:, by_name]), [names[column] for column in by_name]
    if (ones.sum(1) == labelled).all():
        return Labels(np.where(labelled, ones.argmax(1), -1).astype(np.int32), labelled, classes)
    return Labels(ones.view(np.uint8), labelled, classes)


def from_lists(lists: pa.Array, where: Any) -> Labels | None:
    """Each node's list of class names, or its vector of 0 and 1. A null is no label."""
    labelled, flat = np.asarray(lists.is_valid()), lists.flatten()
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    if not len(flat):
        return None
    is_number = pa.types.is_primitive(flat.type) and not pa.types.is_temporal(flat.type)
    if is_number and np.ptp(lengths[labelled]) == 0:
        vectors = np.asarray(flat.cast(pa.float32(), safe=False)).reshape(labelled.sum(), -1)
        if vectors.shape[1] > 1 and np.isin(vectors, (0, 1)).all():
            matrix = np.full((len(lists), vectors.shape[1]), -1, np.int8)
            matrix[labelled] = vectors
            return from_array(matrix, where)
    names = single(flat, where)
    if names is None:
        return None
    _check_size(where, len(names.classes), len(lists))
    owners = np.arange(len(lists)).repeat(lengths)
    matrix = np.full((len(lists), len(names.classes)), -1, np.int8)
    matrix[labelled] = 0
    matrix[owners[names.labelled], names.values[names.labelled]] = 1
    return from_indicators(matrix, names.classes, where)


def from_array(values: Any, where: Any) -> Labels | None:
    """[n] or [n, 1] classes, or [n, C] indicators; an array or a SciPy matrix."""
    if values.ndim == 2:
        _check_size(where, values.shape[1], values.shape[0])
    if hasattr(values, "toarray"):
        values = values.toarray()
    if values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "biuf":
        return from_indicators(values, list(range(values.shape[1])), where)
    if values.ndim == 0 or values.size != len(values) or values.dtype.kind not in "biufUSO":
        raise DglsampError(f"{where}: labels must be [nodes] or [nodes, classes], not {list(values.shape)}.")
    try:
        column = pa.array(
            (values.astype(str) if values.dtype.kind == "S" else values).ravel(), from_pandas=True
        )
    except pa.ArrowException as error:
        raise DglsampError(f"{where}: labels must be all text or all numbers ({error}).") from error
    return single(column, where)

"""Node features as blocks of columns. Each is kept in the form that suits it: dense, sparse or one category."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.arrays import runs
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.pieces import PiecedRows

Description = dict[str, Any]  # a block's entry in the manifest
_DESCRIBED: tuple[str, ...] = ("names", "column", "categories", "offsets", "vocabulary", "filled")
_DESCRIBED += ("fills", "fill_missing", "flagged", "encoder")


@dataclass(frozen=True)
class FeatureBlock:
    """`values` is an array [rows, width], a SciPy CSR matrix, or int32 positions in `categories` with -1 for none.

    In a store that has grown, `PiecedRows` may stand for the array.
    """

    values: Any
    where: str = "the features"
    names: list[str] | None = None  # of the columns of numbers
    column: str | None = None  # the name of a category column
    categories: list[str] | None = None
    offsets: list[float] | None = None  # subtracted from each column, so that float32 keeps its differences
    vocabulary: bool = False  # the columns are those that occurred, so an absent one means zeros
    filled: list[int] | None = None  # the columns in which a value stands for empty cells that no flag marks
    fills: list[float] | None = None  # the value for an empty cell: one per column, or one for all
    fill_missing: float | None = None  # the user's own, in place of `fills`
    flagged: list[int] | None = None  # the columns whose empty cells the next block marks
    encoder: dict[str, Any] | None = None  # how it is made from gaps, times or text
    is_settled: bool = False  # it has been described before, so nothing about it is left to fit
    rows: np.ndarray | None = None  # each node's row of `values`; -1 stands for zeros

    @staticmethod
    def described(values: Any, description: Description, where: str) -> "FeatureBlock":
        return FeatureBlock(
            values,
            where,
            is_settled=True,
            **{key: description[key] for key in _DESCRIBED if key in description},
        )

    @property
    def kind(self) -> str:
        if self.categories is not None:
            return "category"
        return "dense" if isinstance(self.values, np.ndarray | PiecedRows) else "sparse"

    @property
    def width(self) -> int:
        return self.values.shape[1] if self.categories is None else len(self.categories)

    @property
    def may_be_half(self) -> bool:
        return (self.encoder or {}).get("kind") != "time"  # float16 cannot count its units

    @property
    def has_gaps(self) -> bool:
        values = self.values.data if self.kind == "sparse" else self.values
        return not isinstance(values, PiecedRows) and bool(np.isnan(values.min(initial=0)))

    def describe(self) -> Description:
        optional = {key: getattr(self, key) for key in _DESCRIBED}
        return {"kind": self.kind, "width": self.width} | {
            key: value for key, value in optional.items() if value or isinstance(value, float)
        }

    def reordered(self, rows: np.ndarray) -> "FeatureBlock":
        return replace(self, rows=rows if self.rows is None else take_or(self.rows, rows, -1))

    def as_stored(self) -> "FeatureBlock":
        """With row v of `values` for node v, and flags as float32: kernels read a store's arrays in place."""
        values = self.values if self.rows is None else self.take(np.arange(len(self.rows)))
        return replace(self, values=values.astype(np.float32) if values.dtype == bool else values, rows=None)

    def take(self, nodes: np.ndarray) -> Any:
        """A copy of these nodes' values, in the block's own form."""
        rows = nodes if self.rows is None else self.rows[nodes]
        if self.kind != "sparse":
            return take_or(self.values, rows, -1 if self.kind == "category" else 0)
        taken = self.values[rows]
        taken.data[(rows < 0).repeat(np.diff(taken.indptr))] = 0
        return taken

    def dense(self, nodes: np.ndarray) -> np.ndarray:
        """[nodes, width]. A category is one-hot."""
        return self.take(nodes) if self.kind == "dense" else self.sparse(nodes).toarray()

    def sparse(self, nodes: np.ndarray) -> Any:
        """A float32 CSR array [nodes, width], sorted, without repeats or stored zeros."""
        from scipy.sparse import csr_array

        taken = self.take(nodes)
        if self.kind == "category":
            known = taken >= 0
            parts = np.ones(known.sum(), np.float32), taken[known], np.append(0, known.cumsum())
            return csr_array(parts, (len(nodes), self.width))
        matrix = csr_array(taken.astype(np.float32))
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix


def take_or(values: np.ndarray, rows: np.ndarray, absent: Any) -> np.ndarray:
    """`values[rows]`, with `absent` where the row is -1."""
    if not len(values):
        return np.full((len(rows), *values.shape[1:]), absent, values.dtype)
    taken = values[rows]
    taken[rows < 0] = absent
    return taken


def category_codes(one_hot: Any) -> np.ndarray:
    """int32 [rows] from dense or sparse rows: the position of the 1, or -1."""
    return (one_hot @ np.arange(1, one_hot.shape[1] + 1, dtype=np.float32)).astype(np.int32) - 1


def as_matrix(blocks: Sequence[FeatureBlock], count: int) -> np.ndarray:
    """The blocks side by side, [count, features]. One dense block is returned as it is."""
    is_whole = len(blocks) == 1 and blocks[0].kind == "dense" and blocks[0].rows is None
    if is_whole and isinstance(blocks[0].values, np.ndarray):
        return blocks[0].values
    matrix = np.empty((count, sum(block.width for block in blocks)), np.float32)
    for span in runs(matrix):
        np.concatenate([block.dense(np.arange(span.start, span.stop)) for block in blocks], 1, matrix[span])
    matrix.flags.writeable = False
    return matrix


def mixed(*words: np.ndarray) -> np.ndarray:
    """One uint64 hash for each position of these arrays of integers."""
    hashes = np.zeros(len(words[0]), np.uint64)
    for word in words:
        hashes = (hashes + word.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def row_hashes(blocks: Sequence[FeatureBlock], rows: np.ndarray) -> list[np.ndarray]:
    """Per block, a word for the features of each of these rows."""
    hashes = []
    for matrix in (block.sparse(rows) for block in blocks):
        sums = np.append(np.uint64(0), mixed(matrix.indices, matrix.data.view(np.uint32)).cumsum())
        hashes.append(np.diff(sums[matrix.indptr]))
    return hashes


def _names(description: Description) -> list[str] | None:
    if description["kind"] == "category":
        return [f"{description['column']}={value}" for value in description["categories"]]
    return description.get("names")


def feature_names(descriptions: Sequence[Description]) -> list[str] | None:
    """One name per feature, or None unless every feature has one."""
    names = list(map(_names, descriptions))
    return [name for group in names for name in group or []] if names and all(names) else None


def _keys(descriptions: Sequence[Description], by_name: bool) -> list[list[Any]]:
    """What identifies each feature: its name, or else its place among those without one."""
    keys, unnamed = [], 0
    for description in descriptions:
        names: Any = _names(description) if by_name else None
        keys.append(names or list(range(unnamed, unnamed := unnamed + description["width"])))
    return keys


def places_among(descriptions: Sequence[Description], others: Sequence[Description]) -> np.ndarray:
    """Where each feature lies among those of another encoding, or -1. They are matched by name, or else by position."""
    by_name = any(map(_names, descriptions)) and any(map(_names, others))
    own, theirs = (sum(_keys(side, by_name), []) for side in (descriptions, others))
    place = {key: position for position, key in enumerate(theirs)}
    return np.array([place.get(key, -1) for key in own], np.int64)


def _category_of(key: Any, columns: set[str]) -> bool:
    return isinstance(key, str) and any(key.startswith(f"{column}=") for column in columns)


def _outline(description: Description) -> list[Any]:
    return [description.get(key) for key in ("width", "names", "offsets", "column", "categories")]


def aligned(
    blocks: Sequence[FeatureBlock],
    wanted: Sequence[Description],
    count: int,
    where: Any,
    spare_columns: Callable[[], dict[str, pa.ChunkedArray]] = dict,
) -> list[FeatureBlock]:
    """`blocks` in another graph's encoding, `wanted`. Features are matched by name, or else by position.

    A category that only one side has is all zeros. `spare_columns` gives the text columns that no block
    here holds in full, perhaps for having too few or too many values.
    """
    blocks, have = list(blocks), [block.describe() for block in blocks]
    if list(map(_outline, have)) == list(map(_outline, wanted)) and not any(one.filled for one in blocks):
        return [
            replace(FeatureBlock.described(block.values, one | {"filled": []}, block.where), rows=block.rows)
            for block, one in zip(blocks, wanted)
        ]
    by_name = any(map(_names, wanted)) and (not have or any(map(_names, have)))
    wanted_keys = _keys(wanted, by_name)
    keys = [key for group in _keys(have, by_name) for key in group]
    absent = {key for group in wanted_keys for key in group}.difference(keys)
    for name, column in spare_columns().items() if absent and by_name else ():
        if any(_category_of(key, {name}) for key in absent):
            text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
            distinct = pc.unique(text).drop_null()
            codes = np.asarray(pc.index_in(text, distinct).fill_null(-1), np.int32)
            blocks.append(FeatureBlock(codes, column=name, categories=distinct.to_pylist()))
            keys += _names(blocks[-1].describe()) or []
    # A store of format 1 has its categories as columns of numbers named `city=Oslo`.
    categories = {key.partition("=")[0] for key in keys if isinstance(key, str) and "=" in key}
    categories |= {block.column for block in blocks if block.column}
    is_open = any(block.vocabulary for block in blocks) or any(one.get("vocabulary") for one in wanted)
    unnamed = [sum(isinstance(key, int) for key in side) for side in (keys, sum(wanted_keys, []))]
    if unnamed[0] != unnamed[1] and not (is_open and all(unnamed)):
        raise DglsampError(f"{where} has {unnamed[0] or 'no'} features where {unnamed[1]} are expected.")
    place = {key: position for position, key in enumerate(keys)}
    result = []
    for description, group in zip(wanted, wanted_keys):
        may_lack = description.get("vocabulary") or (len(blocks) == 1 and blocks[0].vocabulary)
        for key in group:
            if isinstance(key, str) and not (key in place or may_lack or _category_of(key, categories)):
                raise DglsampError(
                    f"{where} lacks the feature {key!r}, or read its column in another way. Ingest with --like."
                )
        result.append(_select(blocks, np.array([place.get(key, -1) for key in group]), description, count))
    return result


def _filled_alike(block: FeatureBlock, own: int, wanted: Description, place: int, shift: float) -> bool:
    """Whether the values that stand for gaps in the block's column `own` may serve in `wanted`'s column `place`."""
    if shift or place in wanted.get("flagged", ()):
        return False
    if not block.fills:  # the user chose them, which holds unless the user chose others before
        return len({block.fill_missing, wanted.get("fill_missing")} - {None}) < 2
    fills = wanted.get("fills") or [wanted.get("fill_missing")]
    return block.fills[own % len(block.fills)] == fills[place % len(fills)]


def _select(blocks: list[FeatureBlock], places: np.ndarray, wanted: Description, count: int) -> FeatureBlock:
    """The features at `places` among all the blocks' columns, with zeros for -1, as the block `wanted`."""
    from scipy.sparse import csr_array

    wanted = wanted | {"filled": []}  # it speaks of this graph's cells
    starts = np.cumsum([0, *(block.width for block in blocks)])
    offsets = np.concatenate([*(block.offsets or np.zeros(block.width) for block in blocks), [0]])
    shift = offsets[places] - np.array(wanted.get("offsets", 0))
    nodes, total = np.arange(count), csr_array((count, len(places)), dtype=np.float32)
    for block, start in zip(blocks, starts):
        taken = np.flatnonzero((places >= start) & (places < start + block.width))
        own = places[taken] - start
        for k in np.flatnonzero(np.isin(own, block.filled or [])):
            if not _filled_alike(block, own[k], wanted, taken[k], shift[taken[k]]):
                raise DglsampError(
                    f"{block.where} filled empty cells in another way than the encoding that it is read in. "
                    "Ingest its tables with --like."
                )
            wanted["filled"].append(int(taken[k]))
        if block.kind == "dense" and len(taken) == len(places) and wanted["kind"] != "category":
            values = block.values if np.array_equal(own, np.arange(block.width)) else block.values[:, own]
            values = (values + shift).astype(np.float32) if shift.any() else values
            return replace(FeatureBlock.described(values, wanted, block.where), rows=block.rows)
        if len(taken):
            choice = csr_array((np.ones(len(taken), np.float32), (own, taken)), (block.width, len(places)))
            total = total + block.sparse(nodes) @ choice
    if wanted["kind"] == "category":
        values = category_codes(total)
    else:
        values = (total + csr_array(np.ones((count, 1))) @ csr_array(shift[None])).astype(np.float32)
    return FeatureBlock.described(values, wanted, blocks[0].where)

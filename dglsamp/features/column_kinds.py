"""Telling numeric columns ("amounts"), one-hot columns and a bag of words apart within one matrix."""

import numpy as np
import scipy.sparse as sp

from dglsamp.features.raw import SPARSE_SHARE, RawFeatures
from dglsamp.store.format.features import FeatureBlock

_FEWEST_WORDS, _FEWEST_WORDS_PER_NODE = 32, 2
_FEW_AMOUNTS = 32  # beside 0/1 words, more non-binary columns than this are word counts
_FEWEST_VALUES = 8  # non-zeros needed to judge a column's magnitude
_EXPECTED_OVERLAPS = 12  # independent columns that should overlap this often never do with probability e^-12


def amounts_and_words(raw: RawFeatures, sample: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The masks of the numeric and of the bag-of-words columns. A 0/1 column that is often 1 counts as numeric.

    The other columns are one-hot, or 0/1 and rarely 1, which standardising would make huge. A block that an encoder
    made is not judged by its values: flags, calendar parts and embeddings are in neither mask.
    """
    masks, start = [], 0
    for block in raw.blocks:
        if block.encoder:
            masks.append(_declared(block.encoder["kind"], block.width))
        else:
            masks.append(
                _judged(block, sample if len(raw.blocks) == 1 else sample[:, start : start + block.width])
            )
        start += block.width
    amounts, words = map(np.concatenate, zip(*masks))
    return amounts, words


def _declared(kind: str, width: int) -> tuple[np.ndarray, np.ndarray]:
    """A time's first column counts from its origin, and the others are parts of the calendar."""
    return (np.arange(width) == 0) & (kind == "time"), np.full(width, kind == "words")


def _judged(block: FeatureBlock, rows: sp.csr_array) -> tuple[np.ndarray, np.ndarray]:
    binary = ~_any_per_column(rows, rows.data != 1)
    others = ~_one_hot(block, rows, binary)
    words = _bag_of_words(rows, binary, others)
    frequent = column_sums(rows) > SPARSE_SHARE * rows.shape[0]
    return others & ~words & (frequent | ~binary), words


def column_sums(rows: sp.csr_array, values: np.ndarray | None = None) -> np.ndarray:
    """Per column, the sum of `values`, one per stored entry. Without `values`, the number of entries."""
    return np.bincount(rows.indices, values, rows.shape[1])


def _any_per_column(rows: sp.csr_array, entries: np.ndarray) -> np.ndarray:
    return column_sums(rows, entries) > 0


def _one_hot(block: FeatureBlock, rows: sp.csr_array, binary: np.ndarray) -> np.ndarray:
    """The mask of one-hot columns: a category, names like `city=Oslo`, or adjacent 0/1 columns that never overlap."""
    if block.kind == "category" or not binary.any():
        return binary
    (count, width), counts = rows.shape, column_sums(rows)
    before = np.append(-1, rows.indices)  # for each entry, the column of the one before it in its row
    before[rows.indptr] = -1
    last_overlap = np.where(binary, -1, np.arange(width))
    np.maximum.at(last_overlap, rows.indices, before[:-1])
    # The longest runs of columns of which no two are non-zero in the same row.
    starts = np.maximum.accumulate(last_overlap) + 1
    stops = np.flatnonzero(np.diff(starts, append=width + 1)) + 1
    starts = starts[stops - 1]
    sums = np.pad(np.cumsum([counts, counts**2], 1), ((0, 0), (1, 0)))
    covered, squares = sums[:, stops] - sums[:, starts]
    expected = (covered**2 - squares) / (2 * count)
    runs, found = (
        np.flatnonzero((2 * covered >= count) & (expected >= _EXPECTED_OVERLAPS)),
        np.zeros(width, bool),
    )
    for run in runs[np.argsort(-covered[runs], kind="stable")]:
        span = slice(starts[run], stops[run])
        if not counts[span][found[span]].any():
            found[span] = True
    return found | (binary & np.array(["=" in name[1:-1] for name in block.names or [""]]))


def _bag_of_words(rows: sp.csr_array, binary: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The candidates whose values are like those of the rare ones, if together they are mostly zeros."""
    count, counts = rows.shape[0], column_sums(rows)
    used = candidates & (counts > 0)
    rare = used & (counts <= max(1, SPARSE_SHARE * count))
    if not rare.any():
        return rare
    sizes = np.sqrt(column_sums(rows, np.square(rows.data, dtype=np.float64)) / counts.clip(1))
    largest = np.median(sizes[rare]) * np.where(counts > 0.9 * count, 4, 16)
    unlike = (counts >= _FEWEST_VALUES) & (sizes > largest)
    for trait in (
        _any_per_column(rows, rows.data < 0),
        _any_per_column(rows, rows.data != np.rint(rows.data)),
    ):
        unlike |= trait & (trait[rare].mean() < 0.1)
    unlike |= (~binary & ~unlike).sum() <= min(_FEW_AMOUNTS, used.sum() / 10)
    words = candidates & (binary | ~unlike)
    per_node = counts[words].sum() / count
    is_bag = words.sum() >= _FEWEST_WORDS and _FEWEST_WORDS_PER_NODE <= per_node <= SPARSE_SHARE * words.sum()
    return words if is_bag else np.zeros_like(words)

"""Telling amounts, one-hot columns and a bag of words apart, where one matrix may hold all three."""

from __future__ import annotations

from typing import Any

import numpy as np

from dglsamp.raw_features import SPARSE_SHARE, RawFeatures
from dglsamp.store.format.features import FeatureBlock

_FEWEST_WORDS, _FEWEST_WORDS_PER_NODE = 32, 2
_FEW_AMOUNTS = 32  # beside 0/1 words, more columns than this with other values are counts of words
_FEWEST_VALUES = 8  # by which to judge a column's size
_MISSED_MEETINGS = 12  # independent columns miss as many by chance once in e^12 times


def amounts_and_words(raw: RawFeatures, sample: Any) -> tuple[np.ndarray, np.ndarray]:
    """Two masks of columns, judged from some rows as CSR. A frequent flag counts as an amount.

    The other columns are one-hot, or rare flags, which standardising would make huge.
    """
    amounts, words, start = [], [], 0
    for block in raw.blocks:
        rows = sample if len(raw.blocks) == 1 else sample[:, start : start + block.width]
        binary = ~_any(rows, rows.data != 1)
        others = ~_one_hot(block, rows, binary)
        words.append(_bag(rows, binary, others))
        frequent = column_sums(rows) > SPARSE_SHARE * rows.shape[0]
        amounts.append(others & ~words[-1] & (frequent | ~binary))
        start += block.width
    return np.concatenate(amounts), np.concatenate(words)


def column_sums(rows: Any, values: np.ndarray | None = None) -> np.ndarray:
    """Of a number for each entry; by default, the entries are counted."""
    return np.bincount(rows.indices, values, rows.shape[1])


def _any(rows: Any, entries: np.ndarray) -> np.ndarray:
    return column_sums(rows, entries) > 0


def _one_hot(block: FeatureBlock, rows: Any, binary: np.ndarray) -> np.ndarray:
    """A category, columns named like `city=Oslo`, or adjacent 0/1 columns that share the rows out."""
    if block.kind == "category" or not binary.any():
        return binary
    (count, width), counts = rows.shape, column_sums(rows)
    before = np.append(-1, rows.indices)  # for each entry, the column of the one before it in its row
    before[rows.indptr] = -1
    meets = np.where(binary, -1, np.arange(width))
    np.maximum.at(meets, rows.indices, before[:-1])
    # The longest runs of columns of which no two meet in a row.
    starts = np.maximum.accumulate(meets) + 1
    stops = np.flatnonzero(np.diff(starts, append=width + 1)) + 1
    starts = starts[stops - 1]
    sums = np.pad(np.cumsum([counts, counts**2], 1), ((0, 0), (1, 0)))
    covered, squares = sums[:, stops] - sums[:, starts]
    missed = (covered**2 - squares) / (2 * count)
    runs, found = np.flatnonzero((2 * covered >= count) & (missed >= _MISSED_MEETINGS)), np.zeros(width, bool)
    for run in runs[np.argsort(-covered[runs], kind="stable")]:
        span = slice(starts[run], stops[run])
        if not counts[span][found[span]].any():
            found[span] = True
    return found | (binary & np.array(["=" in name[1:-1] for name in block.names or [""]]))


def _bag(rows: Any, binary: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The candidates whose values are like those of the rare ones, if together they are mostly zeros."""
    count, counts = rows.shape[0], column_sums(rows)
    used = candidates & (counts > 0)
    rare = used & (counts <= max(1, SPARSE_SHARE * count))
    if not rare.any():
        return rare
    sizes = np.sqrt(column_sums(rows, np.square(rows.data, dtype=np.float64)) / counts.clip(1))
    unlike = (counts >= _FEWEST_VALUES) & (
        sizes > np.median(sizes[rare]) * np.where(counts > 0.9 * count, 4, 16)
    )
    for trait in (_any(rows, rows.data < 0), _any(rows, rows.data != np.rint(rows.data))):
        unlike |= trait & (trait[rare].mean() < 0.1)
    unlike |= (~binary & ~unlike).sum() <= min(_FEW_AMOUNTS, used.sum() / 10)
    words = candidates & (binary | ~unlike)
    per_node = counts[words].sum() / count
    return words & (
        words.sum() >= _FEWEST_WORDS and _FEWEST_WORDS_PER_NODE <= per_node <= SPARSE_SHARE * words.sum()
    )

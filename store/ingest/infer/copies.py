"""Feature columns that are the label in other words."""

from collections.abc import Iterator

import numpy as np

from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.graph import Labels

_LEAST_NODES = 4  # with each of two values, or the agreement may be chance
_FIRST_LOOK = 512  # nodes. They can refute a copy quickly; only all can prove one.


def _follows(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each column of `values` [n, F], whether it is the same throughout each group."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    expected = values[first][inverse]
    return ((values == expected) | np.isnan(values + expected)).all(0)


def _targets(labels: Labels) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The labelled nodes and their labels; with several labels per node, for each class in turn."""
    for values in labels.values.T if labels.kind == "classes" else [labels.values]:
        nodes = np.flatnonzero(labels.labelled & ((values >= 0) | (labels.kind != "classes")))
        yield nodes, values[nodes]


def _is_copy(values: np.ndarray, target: np.ndarray, is_number: bool) -> bool:
    known = ~np.isnan(values)
    if is_number:  # the same quantity, perhaps in another unit
        varies = known.sum() >= 2 * _LEAST_NODES and np.ptp(values[known]) and np.ptp(target[known])
        return bool(varies) and abs(np.corrcoef(values[known], target[known])[0, 1]) > 1 - 1e-6
    # An empty cell may be a gap in the copy, or the copy's way to say no.
    for column, groups in ((values[known], target[known]), (np.where(known, values, np.inf), target)):
        sizes = np.sort(np.unique(column, return_counts=True)[1])
        if len(sizes) > 1 and sizes[-2] >= _LEAST_NODES and _follows(column[:, None], groups)[0]:
            return True
    return False


def label_copies(block: FeatureBlock, labels: Labels) -> set[int]:
    """The block's columns whose value the label fixes."""

    def take(nodes: np.ndarray, columns: slice) -> np.ndarray:
        rows = nodes if block.rows is None else block.rows[nodes]
        values = block.values.reshape(len(block.values), -1)[rows, columns].astype(np.float64)
        values[(rows < 0)[:, None] | ((values < 0) & (block.kind == "category"))] = np.nan
        return values

    found = set()
    for nodes, target in _targets(labels):
        if len(nodes) >= 2 * _LEAST_NODES:
            look = slice(None, None, -(-len(nodes) // _FIRST_LOOK))
            sample, is_number = take(nodes[look], slice(None)), labels.kind == "number"
            suspects = (
                [_is_copy(one, target[look], True) for one in sample.T]
                if is_number
                else _follows(sample, target[look])
            )
            for column in np.flatnonzero(suspects):
                if _is_copy(take(nodes, slice(column, column + 1))[:, 0], target, is_number):
                    found.add(int(column))
    return found

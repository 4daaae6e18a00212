"""Feature columns that are the label in other words."""

from itertools import product

import numpy as np

from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.graph import Labels

COPY = "the label in other words"
_LEAST_NODES = 8  # or the agreement may be chance
_FIRST_LOOK = 512  # nodes. They can refute a copy quickly; only all can prove one.


def _follow(values: np.ndarray, target: np.ndarray, is_number: bool) -> np.ndarray:
    """For each column of `values` [n, F], whether it is the same within each class, or keeps a number's order."""
    order = np.argsort(target, kind="stable")
    steps, is_tie = np.diff(values[order], axis=0), np.diff(target[order]) == 0
    keeps_order = ~(steps > 0).any(0) | ~(steps < 0).any(0) if is_number else True
    return keeps_order & ~(abs(steps[is_tie]) > 0).any(0)


def _is_copy(values: np.ndarray, target: np.ndarray, is_number: bool) -> bool:
    known = ~np.isnan(values)
    # An empty cell may be a gap in the copy, or the copy's way to say no.
    for column, groups in ((values[known], target[known]), (np.where(known, values, -1e300), target)):
        distinct, sizes = np.unique(column, return_counts=True)
        if len(column) >= _LEAST_NODES and _follow(column[:, None], groups, is_number)[0]:
            rare = groups[column != distinct[sizes.argmax()]]  # a class's second node is evidence
            if len(distinct) >= _LEAST_NODES if is_number else len(rare) - len(np.unique(rare)) >= 2:
                return True
    return False


def label_copies(block: FeatureBlock, labels: Labels) -> set[int]:
    """The block's columns whose values or gaps the label fixes; with several labels per node, any one or all."""

    def take(nodes: np.ndarray, columns: slice, as_gaps: bool) -> np.ndarray:
        rows = nodes if block.rows is None else block.rows[nodes]
        values = block.values.reshape(len(block.values), -1)[rows, columns].astype(np.float64)
        values = np.isnan(values).astype(np.float64) if as_gaps else values
        values[(rows < 0)[:, None] | ((values < 0) & (block.kind == "category"))] = np.nan
        return values

    targets, is_number, found = [labels.values], labels.kind == "number", set()
    if labels.kind == "classes":
        targets = [*labels.values.T, np.unique(labels.values, axis=0, return_inverse=True)[1].ravel()]
    for target, as_gaps in product(targets, {False, block.has_gaps}):
        nodes = np.flatnonzero(labels.labelled & ((target >= 0) | is_number))
        first = nodes[:: 1 + len(nodes) // _FIRST_LOOK]
        sample = take(first, slice(None), as_gaps)
        for column in np.flatnonzero(_follow(sample, target[first], is_number)).tolist():
            if _is_copy(take(nodes, slice(column, column + 1), as_gaps)[:, 0], target[nodes], is_number):
                found.add(column)
    return found

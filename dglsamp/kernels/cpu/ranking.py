"""The best entries of each row of scores, and the ranks of given ones. Minus infinity marks what is no candidate."""

import numba
import numpy as np

from dglsamp.kernels.cpu.jit import inner_kernel, kernel, parallel_kernel, unsigned

_RUN = 64  # scores that are tested at once, since few runs hold a new best


@inner_kernel
def _is_worse(scores: np.ndarray, one: int, other: int) -> bool:
    return scores[one] < scores[other] or (scores[one] == scores[other] and one > other)


@inner_kernel
def _sink(scores: np.ndarray, heap: np.ndarray, size: int, place: int, column: int) -> None:
    """Put `column` at `place` or below, in a heap that has its worst on top."""
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += child + 1 < size and _is_worse(scores, heap[child + 1], heap[child])
        if not _is_worse(scores, heap[child], column):
            break
        heap[place], place = heap[child], child
    heap[place] = column


@kernel
def best_of_row(scores: np.ndarray, heap: np.ndarray) -> None:
    """Fill `heap` with the columns of the highest scores, the best first. Of equal scores the earlier one wins."""
    k = len(heap)
    for place in range(k - 1, -1, -1):
        _sink(scores, heap, k, place, place)
    least = scores[heap[0]]
    for start in range(k, len(scores), _RUN):
        run, better = scores[start : start + _RUN], np.int32(0)
        for place in range(len(run)):
            better |= np.int32(run[unsigned(place)] > least)
        for place in range(len(run) if better else 0):
            if run[place] > least:
                _sink(scores, heap, k, 0, start + place)
                least = scores[heap[0]]
    for size in range(k - 1, 0, -1):
        worst = heap[0]
        _sink(scores, heap, size, 0, heap[size])
        heap[size] = worst


@parallel_kernel
def best_columns(scores: np.ndarray, k: int) -> np.ndarray:
    columns = np.empty((len(scores), k), np.int64)
    for row in numba.prange(len(scores)):
        best_of_row(scores[row], columns[row])
    return columns


@kernel
def mean_ranks(scores: np.ndarray, rows: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The rank from 1 of each score `own` within its row, which holds it. Equal scores share their mean rank."""
    ranks = np.empty(len(rows))
    for i in range(len(rows)):
        row, value, doubled = scores[rows[i]], own[i], np.int32(0)
        for column in range(len(row)):
            doubled += np.int32(row[column] > value) + np.int32(row[column] >= value)
        ranks[i] = (doubled + 1) / 2 if value > -np.inf else np.inf
    return ranks

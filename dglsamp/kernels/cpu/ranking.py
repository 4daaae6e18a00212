"""The best entries of each row of scores, and the ranks of given ones. Minus infinity marks what is no candidate."""

import numpy as np

from dglsamp.kernels.cpu.jit import inner_kernel, kernel, unsigned

_RUN = 64  # scores that are tested at once, since few runs hold a new best


@inner_kernel
def _replace_worst(best: np.ndarray, columns: np.ndarray, score: np.float32, column: int) -> None:
    """In a heap that has its worst on top. Of equal scores, the later column is the worse."""
    place = 0
    while 2 * place + 1 < len(best):
        child = 2 * place + 1
        other = min(child + 1, len(best) - 1)
        if best[other] < best[child] or (best[other] == best[child] and columns[other] > columns[child]):
            child = other
        if best[child] >= score:
            break
        best[place], columns[place], place = best[child], columns[child], child
    best[place], columns[place] = score, column


@inner_kernel
def _keep_best(scores: np.ndarray, first: int, best: np.ndarray, columns: np.ndarray) -> None:
    """Add the columns from `first` to a heap of the `best` scores so far, which starts as minus infinity."""
    least, whole = best[0], len(scores) // _RUN * _RUN
    for start in range(0, len(scores), _RUN):
        better = np.int32(start == whole)
        if not better:
            for place in range(_RUN):
                better |= np.int32(scores[unsigned(start + place)] > least)
        for place in range(start, min(start + _RUN, len(scores)) if better else start):
            if scores[unsigned(place)] > least:
                _replace_worst(best, columns, scores[place], first + place)
                least = best[0]


@kernel
def keep_best_of_rows(scores: np.ndarray, first: int, best: np.ndarray, columns: np.ndarray) -> None:
    for row in range(len(scores)):
        _keep_best(scores[row], first, best[row], columns[row])


@kernel
def by_tile(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int, total: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort a sparse matrix of `total` columns into tiles of `width`, a power of 2.

    Gives where each tile's entries begin, their places in the flat tile, and their values.
    """
    shift, tiles = int(np.log2(width)), -(-total // width)
    ends = np.zeros(tiles + 2, np.int64)
    for column in columns:
        ends[unsigned((column >> shift) + 2)] += 1
    for tile in range(tiles):
        ends[tile + 2] += ends[tile + 1]
    places, moved = np.empty(len(rows), np.int32), np.empty_like(values)
    for entry in range(len(rows)):
        tile = columns[entry] >> shift
        at = unsigned(ends[unsigned(tile + 1)])
        ends[unsigned(tile + 1)] += 1
        places[at] = rows[entry] * min(width, total - tile * width) + (columns[entry] & (width - 1))
        moved[at] = values[entry]
    return ends[:-1], places, moved


@kernel
def add_at(flat: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
    for entry in range(len(places)):
        flat[unsigned(places[entry])] += values[entry]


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

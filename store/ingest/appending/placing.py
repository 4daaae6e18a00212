"""Partitions and rows for new nodes. Old nodes keep their partitions, and their order."""

import numpy as np

from dglsamp.store.ingest.relations import RowOrder
from dglsamp.store.partition.graph import offsets_in_runs, size_limit

_MOST_ROUNDS = 32  # each reaches one step further from the old nodes


def _firsts(keys: np.ndarray) -> np.ndarray:
    return np.flatnonzero(keys != np.append(-1, keys[:-1]))


def _follow_neighbours(parts: np.ndarray, nodes: np.ndarray, others: np.ndarray, room: np.ndarray) -> bool:
    """Each node asks for the open partition with most of its neighbours, and the best attached get in."""
    theirs = parts[others]
    is_open = (theirs >= 0) & (room[theirs] > 0)
    pairs = np.sort(nodes[is_open] * len(room) + theirs[is_open])
    if not len(pairs):
        return False
    starts = _firsts(pairs)
    (asking, wanted), votes = np.divmod(pairs[starts], len(room)), np.diff(starts, append=len(pairs))
    order = np.lexsort((-room[wanted], -votes, asking))
    best = order[_firsts(asking[order])]
    best = best[np.lexsort((-votes[best], wanted[best]))]
    best = best[offsets_in_runs(wanted[best], np.ones(len(best), np.int32)) < room[wanted[best]]]
    parts[asking[best]] = wanted[best]
    room -= np.bincount(wanted[best], minlength=len(room))
    return True


def assign(parts: np.ndarray, count: int, ends: tuple[np.ndarray, np.ndarray]) -> None:
    """Fills in each -1 of `parts`, with one of `count` partitions. `ends` are the new edges, both ways round."""
    room = np.maximum(size_limit(len(parts), count) - np.bincount(parts[parts >= 0], minlength=count), 0)
    nodes, others = ends
    for _ in range(_MOST_ROUNDS):
        is_waiting = parts[nodes] < 0
        nodes, others = nodes[is_waiting], others[is_waiting]
        if not _follow_neighbours(parts, nodes, others, room):
            break
    waiting, emptiest = np.flatnonzero(parts < 0), np.argsort(-room, kind="stable")
    parts[waiting] = emptiest[np.searchsorted(room[emptiest].cumsum(), np.arange(len(waiting)), "right")]


def row_order(first: int, parts: np.ndarray, count: int, by_id: np.ndarray, old: int) -> RowOrder:
    """By partition and then by id, unless that would reorder the `old` nodes, as when integers become text."""
    parts = parts.astype(np.min_scalar_type(count))  # NumPy sorts small integers in one pass
    order = by_id[np.argsort(parts[by_id], kind="stable")]
    if (np.diff(order[order < old]) < 0).any():
        order = np.append(np.arange(old), by_id[by_id >= old])
        order = order[np.argsort(parts[order], kind="stable")]
    return RowOrder(first, order, np.append(0, np.bincount(parts, minlength=count).cumsum()))

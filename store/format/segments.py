"""Where the edges of each relation lie in the one CSC. A node has a segment per relation into its type."""

from collections.abc import Iterator, Sequence

import numpy as np

from dglsamp.store.arrays import row_spans


class Segments:
    """`counts` holds each type's number of nodes, and `targets` each relation's target type, in rising order."""

    def __init__(self, counts: Sequence[int], targets: Sequence[int]) -> None:
        self.targets = list(targets)
        self.per_node = [self.targets.count(place) for place in range(len(counts))]
        self.firsts = np.append(0, np.cumsum(np.multiply(counts, self.per_node))).tolist()
        self.counts, self.total = list(counts), self.firsts[-1]

    def of(self, relation: int) -> range:
        """The relation's segments, one per node of its target type."""
        target = self.targets[relation]
        first = self.firsts[target] + relation - self.targets.index(target)
        return range(first, self.firsts[target + 1], self.per_node[target])

    def extents(self, offsets: np.ndarray, relation: int) -> tuple[np.ndarray, np.ndarray]:
        """Where each of the relation's segments starts, and its length."""
        own = self.of(relation)
        starts = offsets[own.start : own.stop : own.step]
        return starts, offsets[own.start + 1 : own.stop + 1 : own.step] - starts

    def node_offsets(self, offsets: np.ndarray) -> np.ndarray:
        """The offsets of whole nodes, whose segments are adjacent."""
        if set(self.per_node) == {1}:
            return offsets
        starts = [
            offsets[first : first + count * step : step] if step else np.full(count, offsets[first])
            for first, count, step in zip(self.firsts, self.counts, self.per_node)
        ]
        result = np.concatenate([*starts, offsets[-1:]])
        result.flags.writeable = False
        return result


def entries(starts: np.ndarray, lengths: np.ndarray, size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For about `size` entries of these segments at a time: each one's segment, and its place in the CSC."""
    own = np.append(0, lengths.cumsum())
    for rows in row_spans(own, size):
        segments = np.arange(rows.start, rows.stop).repeat(lengths[rows])
        shifts = (starts[rows] - own[rows]).repeat(lengths[rows])
        yield segments, np.arange(own[rows.start], own[rows.stop]) + shifts

"""The walks of a graph that has new rows."""

import numpy as np

from dglsamp.features.paths import Paths, steps_of
from dglsamp.graph.growth import Growth, merged_rows
from dglsamp.graph.new_rows import Appended, altered
from dglsamp.graph.topology import distinct, read_only


class PathsWithRoom:
    """A copy of the edges of `paths`, with room behind them for the rows that a request changes."""

    def __init__(self, paths: Paths) -> None:
        self.paths, self._size = paths, len(paths.adjacency.indices)
        self._arrays = [paths.adjacency.indices, paths.adjacency.times]

    def _with_tail(self, column: int, tail: np.ndarray) -> np.ndarray:
        array = self._arrays[column]
        if len(array) <= self._size + len(tail):
            array = self._arrays[column] = np.append(
                array[: self._size], np.empty(1 + 2 * len(tail), array.dtype)
            )
        array[self._size : self._size + len(tail)] = tail
        return read_only(array)

    def grown(self, growth: Growth) -> Paths:
        """It holds until the next call."""
        paths, old, steps = self.paths, self.paths.adjacency, steps_of(self.paths.links)
        is_timed, end = bool(len(growth.graph.times)), self._size
        changed, indices, times = [], [], []
        for number, (step, (stride, first, _)) in enumerate(zip(steps, old.steps)):
            added = growth.added[min(number, len(growth.added) - 1)]
            if number == len(growth.added):  # along the edges of a relation that has no reverse
                added = added._replace(targets=added.sources, sources=added.targets).sorted()
            nodes = distinct(np.append(added.targets, growth.new.of_type(step.start)))
            extents = growth.extents_in(old.offsets, nodes, nodes * stride + first)
            offsets, positions = merged_rows(nodes, *extents, old.times, added, self._size)
            changed.append(
                np.column_stack([nodes * len(steps) + number, end + offsets[:-1], end + offsets[1:]])
            )
            indices.append(Appended(old.indices, added.sources)[positions])
            times.append(Appended(old.times, added.times)[positions] if is_timed else old.times)
            end += len(positions)
        rows = np.concatenate(changed)
        adjacency = old._replace(
            indices=self._with_tail(0, np.concatenate(indices)),
            times=self._with_tail(1, np.concatenate(times)) if is_timed else old.times,
            changed=rows[rows[:, 0].argsort()],
        )
        largest = max(paths.largest_degree, int((rows[:, 2] - rows[:, 1]).max(initial=0)))
        rules = paths.rules if largest == paths.largest_degree else paths.reading.rules(largest)
        return altered(
            paths, adjacency=adjacency, rules=rules, num_new=growth.new.bounds[-1] - growth.new.num_old
        )

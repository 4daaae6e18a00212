"""Which items each rank takes at each step, and making batches ahead on threads."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from dglsamp.kernels.random import derive_key
from dglsamp.ranks import Ranks

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Plan:
    """Each step takes `per_step` items and deals them evenly to the ranks, so all make equally many steps.

    The order and each batch's random key follow from the seed and the epoch alone.
    """

    items: np.ndarray
    per_step: int
    seed: int
    ranks: Ranks = Ranks()
    shuffle: bool = True
    drop_last: bool = False

    def __len__(self) -> int:
        whole, rest = divmod(len(self.items), self.per_step)
        return whole + (rest > 0 and not self.drop_last)

    def steps(self, epoch: int, start: int = 0) -> Iterator[tuple[np.ndarray, int]]:
        """This rank's items, which may be none at the last step, and key."""
        order = self.items
        if self.shuffle:
            order = np.random.default_rng(derive_key(self.seed, epoch)).permutation(order)
        for step in range(start, len(self)):
            shared = order[step * self.per_step : (step + 1) * self.per_step]
            own = shared[self.ranks.rank :: self.ranks.size].copy()
            yield own, derive_key(self.seed, epoch, step, self.ranks.rank)


def ahead(work: Callable[[T], R], tasks: Iterable[T], threads: int) -> Iterator[R]:
    """map(work, tasks), in order, with `threads` threads working a little ahead of the caller."""
    tasks = iter(tasks)
    if threads == 0:
        yield from map(work, tasks)
        return
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads, "dglsamp-loader")
    try:
        for number, task in enumerate(tasks):
            pending.append(pool.submit(work, task))
            if number == 0:  # the first task fills shared tables, which the others would each fill again
                pending[0].result()
            if len(pending) > threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)

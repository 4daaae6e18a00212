"""Which items each rank takes at each step, and making batches ahead on threads."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from dglsamp.kernels.random import derive_key
from dglsamp.ranks import Ranks

T = TypeVar("T")
R = TypeVar("R")

_QUICK_SECONDS = 0.0008  # below this, handing a task to a thread costs more than it gains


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
    """map(work, tasks), in order, with `threads` threads working a little ahead of the caller.

    The caller does quick tasks itself, and the first one: that fills shared tables, which each thread would
    fill again.
    """
    usual = 0.0

    def timed(task: T) -> R:
        nonlocal usual
        start, result = time.thread_time(), copy_context().run(work, task)
        usual = (usual + min(time.thread_time() - start, 4 * _QUICK_SECONDS)) / 2
        return result

    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(max(threads, 1), "dglsamp-loader")
    try:
        for task in tasks:
            if threads and usual > _QUICK_SECONDS:
                pending.append(pool.submit(timed, task))
                if len(pending) > threads + 1:
                    yield pending.popleft().result()
            else:
                yield from _results(pending)
                yield timed(task)
        yield from _results(pending)
    finally:
        pool.shutdown(cancel_futures=True)


def _results(pending: deque[Future[R]]) -> Iterator[R]:
    while pending:
        yield pending.popleft().result()

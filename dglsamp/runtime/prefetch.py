"""Prefetching batches on threads."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import copy_context

from dglsamp.store.workspace import in_threads

_QUICK_SECONDS = 0.0008  # below this, handing a task to a thread costs more than it gains


def prefetched[T, R](work: Callable[[T], R], tasks: Iterable[T], threads: int) -> Iterator[R]:
    """map(work, tasks), in order, with `threads` threads working a few tasks ahead of the caller.

    The caller does quick tasks itself, and the first one: that fills shared tables, which each thread would
    fill again.
    """
    mean_seconds = 0.0

    def timed(task: T) -> R:
        nonlocal mean_seconds
        start, result = time.thread_time(), copy_context().run(work, task)
        mean_seconds = (mean_seconds + min(time.thread_time() - start, 4 * _QUICK_SECONDS)) / 2
        return result

    return in_threads(timed, tasks, threads, spare=1, pays=lambda: mean_seconds > _QUICK_SECONDS)

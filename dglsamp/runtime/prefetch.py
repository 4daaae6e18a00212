"""Work on threads: prefetching batches, and the parts of one."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache

import torch

from dglsamp.runtime.process import torch_threads
from dglsamp.store.workspace import in_threads

_QUICK_SECONDS = 0.0008  # below this, handing a task to a thread costs more than it gains


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork inherits no threads."""
    return ThreadPoolExecutor(thread_name_prefix="dglsamp-part")


def in_parallel[T, R](work: Callable[[T], R], parts: Sequence[T]) -> list[R]:
    """The caller does the first part, and a thread each of the others."""
    others = [_pool(os.getpid()).submit(work, part) for part in parts[1:]]
    return [work(parts[0]), *(other.result() for other in others)]


def one_thread_each[T, R](work: Callable[[T], R], parts: Sequence[T]) -> list[R]:
    """Torch's threads each take whole parts, since sharing many small operations would have them wait for each other.

    The caller does the first part, which fills shared tables.
    """
    threads, first = torch.get_num_threads(), [work(part) for part in parts[:1]]
    if not parts[1:]:
        return first
    with torch_threads(1):  # new threads begin with this number
        return [*first, *in_threads(work, parts[1:], threads, spare=threads)]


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

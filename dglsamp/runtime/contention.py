"""Sharing the cores with other programs.

OpenMP's threads spin for milliseconds as they wait for each other. Where one of them has lost its core, the others spin
through the time in which it could have had theirs. Fewer threads would round sums differently, so they sleep instead.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial

import psutil
import torch

_SECONDS = 0.25  # between two looks
_CROWDED, _FREE = 0.4, 0.15  # cores that are wanted beyond those that there are


@contextmanager
def _in_background(work: Callable[[threading.Event], object]) -> Iterator[None]:
    """`work` must end once its event is set."""
    thread = threading.Thread(
        target=work, args=[ended := threading.Event()], name="dglsamp-contention", daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _hold_idle_team(ended: threading.Event) -> None:
    """libgomp hardly spins while it has more threads than there are cores. It has no other switch once it is loaded."""
    torch.ones(1 << 17)
    ended.wait()


def _used_by_others(cores: list[int]) -> float:
    """CPU seconds so far."""
    times = psutil.cpu_times(percpu=True)
    return (
        sum(times[core].user + times[core].system for core in cores if core < len(times))
        - time.process_time()
    )


def _watch(threads: int, ended: threading.Event) -> None:
    cores = psutil.Process().cpu_affinity()
    with ExitStack() as sleeping:
        last, is_crowded = (_used_by_others(cores), time.monotonic()), False
        while not ended.wait(_SECONDS):
            now = _used_by_others(cores), time.monotonic()
            lacking, last = (now[0] - last[0]) / (now[1] - last[1]) + threads - len(cores), now
            if lacking > _CROWDED and not is_crowded:
                sleeping.enter_context(_in_background(_hold_idle_team))
                is_crowded = True
            elif lacking < _FREE:
                sleeping.close()
                is_crowded = False


@contextmanager
def yielding_threads() -> Iterator[None]:
    """Torch's threads sleep as they wait, for as long as other programs use their cores."""
    threads = torch.get_num_threads()
    with _in_background(partial(_watch, threads)) if threads > 1 and psutil.LINUX else nullcontext():
        yield

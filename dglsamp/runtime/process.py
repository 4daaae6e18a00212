"""State of the whole process that a run changes, and restores: device, threads, allocator and signal handlers."""

import ctypes
import os
import platform
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil
import torch

from dglsamp.runtime.contention import yielding_threads
from dglsamp.runtime.forks import OpenMPThreads
from dglsamp.store import machine
from dglsamp.store.errors import DglsampError

_HEAP_BLOCK = 31 << 20  # glibc maps blocks of 32 MiB or more, however often they are freed
_LONGEST_GAP = 16 << 30


def choose_device(wanted: str | torch.device, local_rank: int = 0) -> torch.device:
    name = str(wanted)
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    kind, _, index = name.partition(":")
    if kind not in ("auto", "cuda") or not (index or "0").isdigit():
        raise DglsampError(f"unknown device {name!r}: use auto, cpu, cuda or cuda:N")
    if not torch.cuda.is_available():
        raise DglsampError("--device cuda needs a GPU, but torch finds none: use --device cpu or auto")
    if int(index or 0) >= torch.cuda.device_count():
        raise DglsampError(f"there is no {name}: torch finds {torch.cuda.device_count()} GPUs")
    device = torch.device("cuda", int(index or local_rank % torch.cuda.device_count()))
    torch.cuda.set_device(device)
    return device


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    OpenMPThreads.started = True
    if count == (before := torch.get_num_threads()):
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def allowed_threads() -> Iterator[None]:
    """Keep torch within a container's CPU quota, which it does not read. OMP_NUM_THREADS overrules this."""
    count = torch.get_num_threads()
    with (
        torch_threads(count if "OMP_NUM_THREADS" in os.environ else min(count, machine.cores())),
        yielding_threads(),
    ):
        yield


@contextmanager
def reused_memory() -> Iterator[None]:
    """Have glibc keep freed blocks. It would unmap each large tensor, and fault its pages in again next step.

    It maps a block only when the heap has no gap for it, and shrinks the heap only from the end. So this leaves
    a long gap, which costs no memory until it is used, before a block that stays. `mallopt` would do the same,
    but nothing can read its settings or undo it.
    """
    if platform.libc_ver()[0] != "glibc" or machine.rations_addresses():
        yield
        return
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    libc.free(libc.malloc(_HEAP_BLOCK))  # once glibc has seen a size freed, it takes that size from the heap
    count = min(machine.free_memory() // 2, _LONGEST_GAP) // _HEAP_BLOCK
    *gap, end = sorted(libc.malloc(_HEAP_BLOCK) or 0 for _ in range(count + 1))
    for block in gap:
        libc.free(block)
    libc.malloc_trim(0)
    try:
        yield
    finally:
        libc.free(end)
        libc.malloc_trim(0)


@contextmanager
def stop_requests() -> Iterator[Callable[[], bool]]:
    """Turn Ctrl-C and SIGTERM into a flag, so that the loop stops between steps. A second Ctrl-C stops at once."""
    received: list[int] = []

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = [signal.signal(number, note) for number in numbers]
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in zip(numbers, before):
            signal.signal(number, handler)


def memory_limit(device: torch.device) -> int:
    """The bytes that this process could hold on `device`, at the very most."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    cap = psutil.Process().rlimit(psutil.RLIMIT_AS)[0] if psutil.LINUX else -1
    total = machine.total_memory(swap=True)
    return min(cap, total) if cap > 0 else total


@contextmanager
def memory_errors() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError | torch.cuda.OutOfMemoryError) or "allocate memory" in str(error):
            raise DglsampError(
                "out of memory: use smaller batches, fewer neighbours or a narrower model"
            ) from error
        raise

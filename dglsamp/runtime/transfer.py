"""Moving arrays to the device that computes. The only place that knows about CUDA streams."""

import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch

CPU = torch.device("cpu")
_idle_streams: dict[torch.device, list[torch.cuda.Stream]] = {}
_reader: ContextVar[torch.cuda.Stream | None] = ContextVar("reader", default=None)


def view(array: np.ndarray) -> torch.Tensor:
    """A tensor over the same memory, which may be a read-only map: never write to it."""
    if array.flags.writeable:
        return torch.from_numpy(array)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return torch.from_numpy(array)


def empty(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """torch.empty on the CPU. A large tensor's block is one of a few sizes, so that the next batch's fits in it.

    It comes from NumPy, which asks for huge pages, and not from glibc's aligned allocation, which scatters the heap.
    """
    size = math.prod(shape) * dtype.itemsize
    if size < 1 << 20 or dtype != torch.float32:
        return torch.empty(shape, dtype=dtype)
    step = 1 << (size.bit_length() - 3)
    block = np.empty(-(-size // step) * step + 64, np.uint8)
    start = -block.ctypes.data % 64
    return torch.from_numpy(block[start : start + size].view(np.float32).reshape(shape))


def keep_freed_blocks() -> None:
    """glibc keeps freed blocks up to the largest that it has seen freed. A batch then faults in no fresh pages."""
    np.empty(30 << 20, np.uint8)


def free_bytes(device: torch.device) -> float:
    """A GPU's free memory, with what torch has cached but does not use. Other devices set no limit."""
    if device.type != "cuda":
        return math.inf
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def send(data: np.ndarray | torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy to `device` through pinned memory, without waiting for the device."""
    tensor = view(data) if isinstance(data, np.ndarray) else data
    if device.type != "cuda" or tensor.is_cuda:
        return tensor.to(device)
    return handed_over(tensor.pin_memory().to(device, non_blocking=True))


def handed_over(tensor: torch.Tensor) -> torch.Tensor:
    """For all that is made within `copying` and read after it: its memory is not reused until the step has run."""
    if tensor.is_cuda:
        tensor.record_stream(_reader.get() or torch.cuda.default_stream(tensor.device))
    return tensor


@contextmanager
def copying(device: torch.device, reader: torch.cuda.Stream | None = None) -> Iterator[None]:
    """On a loader thread: `send` overlaps with compute, and has arrived when the block ends.

    `reader` is the stream that will use the copies, where that is not the default one.
    """
    if device.type != "cuda":
        yield
        return
    # Torch keeps freed memory per stream, and loader threads end with each epoch. So their streams outlive them.
    idle = _idle_streams.setdefault(device, [])
    try:
        stream = idle.pop()
    except IndexError:
        stream = torch.cuda.Stream(device)
    token = _reader.set(reader)
    try:
        with torch.cuda.device(device), torch.cuda.stream(stream):
            yield
        stream.synchronize()
    finally:
        _reader.reset(token)
        idle.append(stream)


def gather(table: torch.Tensor, rows: torch.Tensor, pin: bool = False) -> torch.Tensor:
    """table[rows]. Off the main thread it copies serially, or each thread would start a team of its own."""
    if table.device != CPU:
        return table.index_select(0, rows)
    shape = (len(rows), *table.shape[1:])
    out = torch.empty(shape, dtype=table.dtype, pin_memory=True) if pin else empty(shape, table.dtype)
    if threading.current_thread() is threading.main_thread() or table.dtype == torch.bfloat16:
        return torch.index_select(table, 0, rows, out=out)
    np.take(table.numpy(), rows.numpy(), axis=0, out=out.numpy(), mode="clip")  # "raise" copies twice
    return out

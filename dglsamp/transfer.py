"""Moving arrays to the device that computes. The only place that knows about CUDA streams."""

import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

CPU = torch.device("cpu")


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


def send(data: np.ndarray | torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy to `device` through pinned memory, without waiting for the device."""
    tensor = view(data) if isinstance(data, np.ndarray) else data
    if device.type != "cuda" or tensor.is_cuda:
        return tensor.to(device)
    tensor = tensor.pin_memory().to(device, non_blocking=True)
    tensor.record_stream(torch.cuda.default_stream(device))
    return tensor


@contextmanager
def copying(device: torch.device) -> Iterator[None]:
    """On a loader thread: `send` overlaps with compute, and has arrived when the block ends."""
    if device.type != "cuda":
        yield
        return
    stream = torch.cuda.Stream(device)
    with torch.cuda.device(device), torch.cuda.stream(stream):
        yield
    stream.synchronize()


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

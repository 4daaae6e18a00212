"""When the kernels run, and on how many threads."""

import functools

import numba
import torch

_WORK_PER_THREAD = 1 << 16


def runs(x: torch.Tensor) -> bool:
    return x.is_cpu and x.dtype != torch.bfloat16


@functools.cache
def _start_numba_threads() -> None:
    """Starting them resets the thread count of the OpenMP runtime that torch shares."""
    count = torch.get_num_threads()
    numba.get_num_threads()
    torch.set_num_threads(count)


def threads(work: int) -> int:
    """Numba follows torch's setting, so that one number governs both."""
    _start_numba_threads()
    count = min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    numba.set_num_threads(count if work > _WORK_PER_THREAD else 1)
    return count

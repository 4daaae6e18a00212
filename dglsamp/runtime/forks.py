"""A forked process computes on one thread if its parent had started OpenMP's threads.

The child inherits OpenMP's record of them, but not the threads. Torch would wait for them for ever. Numba would
send itself SIGTERM and skip the loop, which leaves the output unwritten where that signal is handled.
"""

import os
import sys
from contextlib import suppress

import numba


class OpenMPThreads:
    """Global, because the threads belong to the process, and OpenMP cannot be asked about them."""

    started = False  # set by code that runs torch on them; Numba keeps a record of its own
    lost_in_fork = False


def _after_fork() -> None:
    with suppress(ValueError):  # Numba has not started any
        OpenMPThreads.started |= bool(numba.threading_layer())
    OpenMPThreads.lost_in_fork = OpenMPThreads.started
    if OpenMPThreads.lost_in_fork and "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

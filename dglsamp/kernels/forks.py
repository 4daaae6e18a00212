"""A forked process computes on one thread if its parent had started OpenMP's.

The child inherits the record of a team, but not its threads. Torch would wait for them for ever. Numba would
send itself SIGTERM and skip the loop, which leaves the output unwritten where that signal is handled.
"""

import os
import sys

import numba

team_started = False  # set by code that runs torch's threads; Numba keeps a record of its own
serial = False


def _numba_started() -> bool:
    try:
        return bool(numba.threading_layer())
    except ValueError:
        return False


def _in_child() -> None:
    global serial
    serial = team_started or _numba_started()
    if serial and "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)

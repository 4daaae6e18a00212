"""What torchrun and Slurm's srun tell a process through its environment. This module imports no torch."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass

import psutil

from dglsamp.store.errors import DglsampError

_FIRST_PORT, _PORTS = 20_000, 10_000  # below the ports that Linux gives to outgoing connections


@dataclass(frozen=True)
class Launcher:
    """This process's place among the ranks that another program started."""

    name: str
    rank: int
    size: int
    address: str  # of the rendezvous, as torch's `init_method`


def find_launcher(procs: int | None) -> Launcher | None:
    """None if this process starts its ranks itself. With `procs`, each of srun's tasks is a run of its own."""
    if {"RANK", "WORLD_SIZE"} <= set(os.environ):
        return Launcher("torchrun", _number("RANK"), _number("WORLD_SIZE"), "env://")
    if procs is not None or not _is_srun_task():
        return None
    size = _number("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")
    host = os.environ.get("MASTER_ADDR") or _first_host(os.environ.get("SLURM_STEP_NODELIST", ""))
    if size < 2 or not host:
        return None
    # Steps that run side by side on one machine need different ports.
    port = _FIRST_PORT + (101 * _number("SLURM_JOB_ID") + _number("SLURM_STEP_ID")) % _PORTS
    return Launcher("srun", _number("SLURM_PROCID"), size, f"tcp://{host}:{_number('MASTER_PORT') or port}")


def given_local_ranks() -> list[int | None]:
    """This process's number on its machine according to torchrun and to Slurm, where they give one."""
    return [_number(name) if name in os.environ else None for name in ("LOCAL_RANK", "SLURM_LOCALID")]


def torchrun_set_one_thread() -> bool:
    """Whether OMP_NUM_THREADS=1 is torchrun's default. If it is the user's, torchrun itself began with it."""
    if os.environ.get("OMP_NUM_THREADS") != "1" or "TORCHELASTIC_RUN_ID" not in os.environ:
        return False
    with suppress(psutil.Error):
        for parent in psutil.Process().parents():
            if "TORCHELASTIC_RUN_ID" not in (initial := parent.environ()):
                return "OMP_NUM_THREADS" not in initial and _number("LOCAL_WORLD_SIZE") > 1
    return False


def _is_srun_task() -> bool:
    """A batch script and the shell of `srun --pty` see SLURM_NTASKS too, but run the command only once."""
    is_batch_script = "SLURM_JOB_ID" in os.environ and "SLURM_STEP_ID" not in os.environ
    is_shell = "SLURM_PTY_PORT" in os.environ and psutil.Process().terminal() is not None
    return "SLURM_PROCID" in os.environ and not is_batch_script and not is_shell


def _first_host(hosts: str) -> str:
    """gpu03, for Slurm's list gpu[03-05,08],cpu1."""
    return re.sub(r"\[(\w+)[^\]]*\]", r"\1", hosts).split(",")[0]


def _number(*names: str) -> int:
    """The first of these environment variables that is set, or 0."""
    for name in filter(os.environ.get, names):
        try:
            return int(os.environ[name])
        except ValueError:
            raise DglsampError(f"{name} must be a whole number, not {os.environ[name]!r}") from None
    return 0

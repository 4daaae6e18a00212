"""Joining the process group: each rank's GPU and threads, the backend, and what a failure means."""

import functools
import itertools
import json
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import torch
import torch.distributed as dist

# A model of the user's own may import this once the group exists. Its default arguments would then keep the group, and
# so its threads, until Python shuts down, where they can abort or hang the process.
import torch.distributed.nn

from dglsamp.runtime.launchers import Launcher, given_local_ranks, torchrun_set_one_thread
from dglsamp.runtime.process import choose_device, torch_threads
from dglsamp.runtime.ranks import group_carries
from dglsamp.store import machine
from dglsamp.store.errors import DglsampError

RESUME_ADVICE = "Run the same command with --resume to go on from the last checkpoint."
_FROM_BACKEND = re.compile(r"gloo|NCCL", re.IGNORECASE)
_PEER_GONE = re.compile(
    r"Connection (closed|reset|was likely closed)|Broken pipe|remote process exit", re.IGNORECASE
)


class LostRank(DglsampError):
    """Another rank has gone. Each rank says so itself, since the one that has gone may be the leader."""


@contextmanager
def own_group(store: dist.Store, rank: int, size: int, device: torch.device) -> Iterator[None]:
    """A process group for the length of the block. NCCL needs a GPU per rank, so shared GPUs get gloo alone."""
    with _explained(rank):
        gpus = _from_all(store, "gpu", rank, size, _gpu_identity(device) if device.type == "cuda" else None)
        backend = "cpu:gloo,cuda:nccl" if all(gpus) and len(set(gpus)) == size else "gloo"
        store.set_timeout(dist.default_pg_timeout)
        dist.init_process_group(backend, store=store, rank=rank, world_size=size)
        try:
            yield
        except BaseException:
            # Destroying waits for NCCL's pending work, which a dead rank never finishes. Torch 2.6 added
            # both that wait and the way round it.
            getattr(dist.distributed_c10d, "_abort_process_group", dist.destroy_process_group)()
            raise
        dist.destroy_process_group()


@contextmanager
def launched_group(launcher: Launcher, wanted: str) -> Iterator[torch.device]:
    """Join the other processes that `launcher` started. Yields this rank's device."""
    with _explained(launcher.rank):
        shared, runs = _rendezvous(launcher)
        store = dist.PrefixStore(f"dglsamp/{next(runs)}", shared)
        device, threads = _share_of_machine(store, launcher.rank, launcher.size, wanted)
    with torch_threads(threads), own_group(store, launcher.rank, launcher.size, device):
        yield device


@contextmanager
def callers_group(wanted: str) -> Iterator[torch.device]:
    """Use the group that the caller made, and leave it open. Yields this rank's device."""
    with _explained(dist.get_rank()):
        store = dist.PrefixStore("dglsamp", dist.distributed_c10d._get_default_store())
        device, threads = _share_of_machine(store, dist.get_rank(), dist.get_world_size(), wanted)
        if not group_carries(device.type):
            raise DglsampError(
                f"the process group ({dist.get_backend_config()}) cannot carry {device.type} tensors: choose "
                'another --device, or start it with init_process_group("cpu:gloo,cuda:nccl")'
            )
        with torch_threads(threads):
            yield device


@functools.cache
def _rendezvous(launcher: Launcher) -> tuple[dist.Store, Iterator[int]]:
    """The store in which the ranks meet, and numbers for the runs that use it.

    It lasts as long as the process: in a second run, a rank could otherwise reach the first run's server as it
    closes, or read the first run's addresses.
    """
    try:
        store, _, _ = next(dist.rendezvous(launcher.address, launcher.rank, launcher.size))
    except (RuntimeError, ValueError) as error:
        alone = " To make each task a run of its own, pass --procs 1." if launcher.name == "srun" else ""
        raise DglsampError(
            f"rank {launcher.rank} of {launcher.name}'s {launcher.size} could not meet the others: check "
            f"MASTER_ADDR and MASTER_PORT.{alone}\n{error}"
        ) from error
    return store, itertools.count()


def _from_all(store: dist.Store, key: str, rank: int, size: int, value: object) -> list[Any]:
    """Every rank's `value`, as JSON keeps it. Unlike a collective, this needs neither a group nor a device."""
    store.set(f"{key}/{rank}", json.dumps(value))
    return [json.loads(store.get(f"{key}/{other}")) for other in range(size)]


def _share_of_machine(store: dist.Store, rank: int, size: int, wanted: str) -> tuple[torch.device, int]:
    """This rank's device and number of threads, given the other ranks on its machine."""
    own = {
        "rank": rank,
        "host": socket.gethostname(),
        "cores": sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else [],
        "gpus": [*given_local_ranks(), torch.cuda.current_device() if torch.cuda.is_initialized() else 0],
    }
    local = [other for other in _from_all(store, "machine", rank, size, own) if other["host"] == own["host"]]
    # The first numbering that tells the ranks apart: torchrun's, Slurm's, the caller's `set_device`, or their order.
    numberings = [*zip(*(other["gpus"] for other in local)), range(len(local))]
    gpus = next(numbers for numbers in numberings if len(set(numbers) - {None}) == len(local))

    threads = torch.get_num_threads()
    sharing_cores = sum(other["cores"] == own["cores"] for other in local)  # srun may bind each to its own
    share = max(1, min(machine.cores(), psutil.cpu_count(logical=False) or machine.cores()) // sharing_cores)
    if "OMP_NUM_THREADS" not in os.environ:
        threads = min(threads, share)
    elif threads == 1 and torchrun_set_one_thread():
        threads = share
    return choose_device(wanted, gpus[local.index(own)]), threads


def _gpu_identity(device: torch.device) -> str:
    """The index alone will not do: srun can show each task its own GPU as number 0. Old torch gives no UUID."""
    by_index = f"{os.environ.get('CUDA_VISIBLE_DEVICES')} {device.index}"
    return f"{socket.gethostname()} {getattr(torch.cuda.get_device_properties(device), 'uuid', by_index)}"


@contextmanager
def _explained(rank: int) -> Iterator[None]:
    """Report a failure of the backend in its own words. Only a closed connection means that a rank has gone."""
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, dist.DistError) and not _FROM_BACKEND.search(str(error)):
            raise
        cause = str(error).partition("\nException raised from")[0]  # a C++ stack may follow
        if _PEER_GONE.search(cause):
            raise LostRank(
                f"rank {rank} lost contact with another rank, which has stopped or was killed. "
                f"{RESUME_ADVICE}\n{cause}"
            ) from error
        advice = " Set NCCL_DEBUG=INFO for details."
        raise DglsampError(
            f"the ranks cannot communicate.{advice if 'NCCL' in cause else ''}\n{cause}"
        ) from error

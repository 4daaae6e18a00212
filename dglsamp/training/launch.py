"""Starting the ranks of a data-parallel run: by `--procs` on one machine, or by torchrun on several."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import cloudpickle
import torch
import torch.distributed as dist

# DDP would import this once the group exists. Its default arguments would then keep the group, and so its
# threads, until Python shuts down, where they can abort or hang the process.
import torch.distributed.nn

from dglsamp.store.errors import DglsampError
from dglsamp.training.process import allowed_threads, choose_device

Work = Callable[[torch.device], Any]

_MOST_PROCS = 256
_LOST_PEER = re.compile(r"gloo|NCCL|Connection (closed|reset)", re.IGNORECASE)
_CHILD = "import sys; sys.path[:] = sys.argv[1:]; from dglsamp.training.launch import serve; serve()"


class _LostRank(DglsampError):
    """Another rank has gone. Each rank says so itself, since the one that has gone may be the leader."""


@allowed_threads()
def launch(work: Work, leader_work: Work, device: str, procs: int | None) -> Any:
    """Run `leader_work` in this process and `work` on each further rank that has to be started."""
    if (
        dist.is_initialized()
        or "TORCHELASTIC_RUN_ID" in os.environ
        or {"RANK", "WORLD_SIZE"} <= set(os.environ)
    ):
        if procs is not None:
            raise DglsampError("--procs cannot go with torchrun, which starts the ranks itself")
        own = choose_device(device, int(os.environ.get("LOCAL_RANK", 0)))
        with _joined(own, str(device), int(os.environ.get("LOCAL_WORLD_SIZE", 1))):
            return leader_work(own)
    own = choose_device(device)
    if procs is None:
        procs = torch.cuda.device_count() if own.type == "cuda" and ":" not in str(device) else 1
    if not isinstance(procs, int) or not 1 <= procs <= _MOST_PROCS:
        raise DglsampError(f"--procs must be a whole number from 1 to {_MOST_PROCS}, not {procs!r}")
    if procs == 1:
        return leader_work(own)
    with (
        _children(work, str(device), procs) as address,
        _joined(own, str(device), procs, init_method=address, rank=0, world_size=procs),
    ):
        return leader_work(own)


@contextmanager
def _joined(device: torch.device, wanted: str, local_ranks: int, **rendezvous: Any) -> Iterator[None]:
    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        if rendezvous:  # torchrun sets the thread count itself
            torch.set_num_threads(max(1, torch.get_num_threads() // local_ranks))
        if not dist.is_initialized():
            if rendezvous and sys.platform == "linux" and "GLOO_SOCKET_IFNAME" not in os.environ:
                os.environ["GLOO_SOCKET_IFNAME"] = "lo"  # ranks on one machine open no port to others
                undo.callback(os.environ.pop, "GLOO_SOCKET_IFNAME")
            shares_gpu = local_ranks > 1 and (":" in wanted or local_ranks > torch.cuda.device_count())
            has_own_gpu = device.type == "cuda" and not shares_gpu  # NCCL needs that
            dist.init_process_group("cpu:gloo,cuda:nccl" if has_own_gpu else "gloo", **rendezvous)
            undo.callback(dist.destroy_process_group)
        try:
            yield
        except RuntimeError as error:
            if not isinstance(error, dist.DistError) and not _LOST_PEER.search(str(error)):
                raise
            raise _LostRank(
                f"rank {dist.get_rank()} lost contact with another rank, which has stopped or was killed. "
                "Run the same command with --resume to go on from the last checkpoint."
            ) from error


@contextmanager
def _children(work: Work, device: str, procs: int) -> Iterator[str]:
    """Fresh interpreters, not multiprocessing: they need no `__main__` guard, and work from a notebook."""
    with tempfile.TemporaryDirectory() as name:
        folder, children = Path(name), []
        try:
            pipes = []
            for rank in range(1, procs):
                ready, ready_end = os.pipe()
                command = [sys.executable, "-c", _CHILD, *sys.path]
                children.append(subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[ready_end]))
                os.close(ready_end)
                pipes.append((ready, cloudpickle.dumps((work, device, folder, rank, procs, ready_end))))
            for child, (_, job) in zip(children, pipes):
                assert child.stdin is not None
                with child.stdin:
                    child.stdin.write(job)
            for ready, _ in pipes:  # the rendezvous would wait long for a rank that died on its way
                with open(ready, "rb") as pipe:
                    if not pipe.read(1):
                        raise _LostRank("a rank failed to start: see its message above")
            yield _address(folder)
        except _LostRank as lost:
            _wait_for(children)
            causes = [path.read_text() for path in sorted(folder.glob("*.error"))]
            raise DglsampError(causes[0] if causes else str(lost)) from lost
        finally:
            _wait_for(children)


def _address(folder: Path) -> str:
    return (folder / "rendezvous").as_uri()


def _wait_for(children: list[subprocess.Popen]) -> None:
    for child in children:
        try:
            child.wait(5)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


@allowed_threads()
def serve() -> None:
    """A rank that `--procs` started. Its job comes from its parent, through a pipe."""
    try:
        work, device, folder, rank, procs, ready = cloudpickle.loads(sys.stdin.buffer.read())
    except DglsampError as error:  # the store has gone or changed
        sys.exit(f"Error: {error}")
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # until the training loop takes over, the leader decides
    try:
        own = choose_device(device, rank)
        os.write(ready, b"!")
        with _joined(own, str(device), procs, init_method=_address(folder), rank=rank, world_size=procs):
            work(own)
    except KeyboardInterrupt:
        _exit_at_once(130)
    except _LostRank as error:
        print(f"Error: {error}", file=sys.stderr)
        _exit_at_once(1)
    except (DglsampError, OSError) as error:  # most reach every rank, so the leader alone shows one
        (folder / f"{rank}.error").write_text(f"rank {rank}: {error}")
        _exit_at_once(1)


def _exit_at_once(status: int) -> None:
    """Skip destructors. DDP's holds the GIL while it joins gloo's threads, one of which may be waiting for it."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)

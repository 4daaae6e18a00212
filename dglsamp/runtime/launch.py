"""Starting the ranks of a data-parallel run: by `--procs` on one machine, or by torchrun or srun on several.

`--procs` starts fresh interpreters. torch.multiprocessing would run a script without a `__main__` guard again in each
rank, and torch's elastic launcher takes over the caller's signal handlers.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import cloudpickle
import torch
import torch.distributed as dist

from dglsamp.runtime.group import RESUME_ADVICE, LostRank, callers_group, launched_group, own_group
from dglsamp.runtime.launchers import find_launcher
from dglsamp.runtime.process import allowed_threads, choose_device, torch_threads
from dglsamp.store.errors import DglsampError

type Work[T] = Callable[[torch.device], T]

_MOST_PROCS = 256
_GRACE_SECONDS = 30
_CHILD = "import sys; sys.path[:] = sys.argv[3:]; from dglsamp.runtime.launch import serve; serve()"


@allowed_threads()
def launch[T](work: Work, leader_work: Work[T], device: str, procs: int | None) -> T:
    """Run `leader_work` in this process and `work` on each further rank that has to be started."""
    launcher = None if dist.is_initialized() else find_launcher(procs)
    if launcher or dist.is_initialized():
        if procs is not None:
            raise DglsampError("--procs cannot go with torchrun, which starts the ranks itself")
        with launched_group(launcher, device) if launcher else callers_group(device) as own:
            return leader_work(own)
    own = choose_device(device)
    if procs is None:
        procs = torch.cuda.device_count() if own.type == "cuda" and ":" not in str(device) else 1
    if not isinstance(procs, int) or not 1 <= procs <= _MOST_PROCS:
        raise DglsampError(f"--procs must be a whole number from 1 to {_MOST_PROCS}, not {procs!r}")
    if procs == 1:
        return leader_work(own)
    with (
        _children(work, str(device), procs) as (folder, children),
        _watching(own, lambda: any(child.poll() for child in children)),
        _local_group(folder, 0, procs, own),
    ):
        return leader_work(own)


@contextmanager
def _local_group(folder: Path, rank: int, procs: int, device: torch.device) -> Iterator[None]:
    """The ranks of `--procs` meet in a file, and divide the command's threads among them."""
    with ExitStack() as stack:
        stack.enter_context(torch_threads(max(1, torch.get_num_threads() // procs)))
        if sys.platform == "linux" and "GLOO_SOCKET_IFNAME" not in os.environ:
            os.environ["GLOO_SOCKET_IFNAME"] = "lo"  # ranks on one machine open no port to others
            stack.callback(os.environ.pop, "GLOO_SOCKET_IFNAME")
        with own_group(dist.FileStore(str(folder / "rendezvous"), procs), rank, procs, device):
            yield


@contextmanager
def _children(work: Work, device: str, procs: int) -> Iterator[tuple[Path, list[subprocess.Popen]]]:
    """Start ranks 1 and up, with a private folder that holds their job, the rendezvous and their errors."""
    with tempfile.TemporaryDirectory() as name:
        folder, children = Path(name), []
        (folder / "job").write_bytes(cloudpickle.dumps((work, device, procs)))
        try:
            for rank in range(1, procs):
                command = [sys.executable, "-c", _CHILD, name, str(rank), *sys.path]
                children.append(subprocess.Popen(command, stdin=subprocess.DEVNULL))
            # The rendezvous would wait long for a rank that died on its way there.
            while len(list(folder.glob("*.ready"))) < len(children):
                if any(child.poll() is not None for child in children):
                    raise LostRank("a rank failed to start: see its message above")
                time.sleep(0.01)
            yield folder, children
        except LostRank as lost:
            _wait_for(children)
            causes = [path.read_text() for path in sorted(folder.glob("*.error"))]
            raise DglsampError(causes[0] if causes else str(lost)) from lost
        finally:
            _wait_for(children)


@contextmanager
def _watching(device: torch.device, rank_is_lost: Callable[[], bool]) -> Iterator[None]:
    """End the process if it outlives another rank for long. gloo notices a dead rank, but NCCL waits for it.

    Nothing can interrupt that wait safely: aborting the exchange would let half a gradient into a checkpoint.
    """
    left = threading.Event()

    def watch() -> None:
        while not left.wait(1):
            if rank_is_lost() and not left.wait(_GRACE_SECONDS):
                print(f"Error: another rank has stopped or was killed. {RESUME_ADVICE}", file=sys.stderr)
                _exit_at_once(1)

    if device.type == "cuda":
        threading.Thread(target=watch, name="dglsamp-watch", daemon=True).start()
    try:
        yield
    finally:
        left.set()


def _wait_for(children: list[subprocess.Popen]) -> None:
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.wait(5)
        child.kill()
        child.wait()


@allowed_threads()
def serve() -> None:
    """The main function of a rank that `--procs` started."""
    folder, rank, leader = Path(sys.argv[1]), int(sys.argv[2]), os.getppid()
    try:
        work, device, procs = cloudpickle.loads((folder / "job").read_bytes())  # opens the store again
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # until the training loop takes over, the leader decides
        own = choose_device(device, rank)
        (folder / f"{rank}.ready").touch()
        with _watching(own, lambda: os.getppid() != leader), _local_group(folder, rank, procs, own):
            work(own)
    except KeyboardInterrupt:
        _exit_at_once(130)
    except LostRank as error:
        print(f"Error: {error}", file=sys.stderr)
        _exit_at_once(1)
    except (DglsampError, OSError) as error:  # most reach every rank, so the leader alone shows one
        (folder / f"{rank}.error").write_text(f"rank {rank}: {error}")
        _exit_at_once(1)


def _exit_at_once(status: int) -> None:
    """Skip destructors. One may hold the GIL while it joins gloo's threads, one of which may be waiting for it."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)

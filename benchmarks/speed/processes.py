"""Running a side: in a worker process that takes turns, or through `dglsamp train`."""

import json
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

import psutil

from benchmarks import conditions
from benchmarks.speed.environments import python_for
from dglsamp.config import flag


class Failure(Exception):
    """A side crashed, or the two sides did not do the same."""


def _start(command, allocator, log, device="cpu", **pipes):
    place = {"cwd": conditions.ROOT, "env": conditions.environment(allocator, device)}
    with log.open("w") as errors:
        return subprocess.Popen(command, stderr=errors, text=True, **place, **pipes)


def _crash(process, log):
    last_line = log.read_text().strip().rpartition("\n")[2]
    return Failure(f"exit status {process.wait()}: {last_line[:200]}")


class Worker:
    """`mapped` maps the arrays instead of reading them, which starts sooner and takes less private memory."""

    def __init__(self, side, folder, allocator, mapped=False, device="cpu", python=None):
        loading = "mapped" if mapped else "read"
        command = [python or python_for(side), "-m", "benchmarks.speed.worker", side, loading]
        self.folder, self.log = folder, folder / f"{side}-{loading}.log"
        self.started, self._begin = time.time(), None
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = _start(command, allocator, self.log, device, **pipes)

    def begin(self, job, setting, folder=None):
        """`folder` holds the graph, where that is not the worker's own."""
        self._begin = {"job": asdict(job), "setting": setting, "folder": str(folder or self.folder)}

    def turn(self, warm, count, save=None):
        request = {"begin": self._begin, "warm": warm, "count": count, "save": save and str(save)}
        self._begin = None
        with suppress(BrokenPipeError):  # the empty answer reports it
            print(json.dumps(request), file=self.process.stdin, flush=True)
        if not (answer := self.process.stdout.readline()):
            raise _crash(self.process, self.log)
        return json.loads(answer)

    def close(self):
        if self.process.poll() is None:
            for process in _family(self.process.pid):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()


class CommandLine:
    """Each turn is a new run up to the steps taken so far, of which the last epochs count."""

    process = None

    def __init__(self, graph, allocator):
        self.folder, self.allocator = graph.folder, allocator

    def begin(self, job, setting):
        self.job, self.steps = job, 0

    def turn(self, warm, count, save=None):
        job, run, log = self.job, self.folder / "run", self.folder / "command_line.log"
        self.steps += warm + count
        account = self.folder / "account.json"
        command = conditions.command(account, "dglsamp", "train", self.folder / "graph.store", "-o", run)
        options = {"method": job.method, "epochs": -(-self.steps // job.epoch_steps), "patience": 0}
        for name, value in (options | job.options | {"overwrite": True, "json": True}).items():
            command += (
                [flag(name if value else f"no_{name}")]
                if isinstance(value, bool)
                else [flag(name), str(value)]
            )
        self.process = _start(command, self.allocator, log, stdout=subprocess.DEVNULL)
        if self.process.wait():
            raise _crash(self.process, log)
        if save:
            (run / "best.pt").replace(save)  # with no validation nodes, the last epoch's
        epochs = list(map(json.loads, (run / "metrics.jsonl").read_text().splitlines()))

        def mean(name):
            return fmean(epoch[name] for epoch in epochs[-max(1, count // job.epoch_steps) :])

        repeats = len(job.widths) - 1 if job.subgraphs else 1
        work = {"nodes": mean("nodes_per_batch"), "edges": mean("edges_per_batch") / repeats}
        return work | {"value": mean("seconds") / job.epoch_steps, "account": json.loads(account.read_text())}

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()


def _family(pid):
    parent = psutil.Process(pid)
    return [*parent.children(recursive=True), parent]


def _private_bytes(pid):
    """Anonymous and shared memory of a process and its children. Mapped files are the page cache's."""
    rollups = (Path(f"/proc/{process.pid}/smaps_rollup").read_text() for process in _family(pid))
    fields = (line.split() for rollup in rollups for line in rollup.splitlines())
    return sum(int(field[1]) * 1024 for field in fields if field[0] in ("Pss_Anon:", "Pss_Shmem:"))


@contextmanager
def memory_readings(runner):
    readings, done = [], threading.Event()

    def watch():
        while not done.wait(0.01):
            with suppress(psutil.NoSuchProcess, OSError):  # it may have just ended
                if runner.process:
                    readings.append(_private_bytes(runner.process.pid))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield readings
    finally:
        done.set()
        watcher.join()

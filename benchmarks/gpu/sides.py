"""Who takes part and with which settings, each in a process that outlives its graphs."""

import os
import threading
import time
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from benchmarks.speed.processes import Failure, Worker
from benchmarks.speed.rows import ROWS

METHODS = ("sage", "fastgcn", "vrgcn", "asgcn", "cluster")
_CORES = len(os.sched_getaffinity(0))
_PYG_WORKERS = sorted({max(1, _CORES // 2), max(1, _CORES - 2)})
_PROBE_STEPS = (2 * _CORES, 4 * _CORES)  # the untimed ones use up what a loader's workers made ahead
_MOST_SECONDS = 180  # per turn
_LOG_LINES = 25
_KEPT = ("edges", "loss", "waiting", "validation", "predict", "account")


class Side(NamedTuple):
    module: str  # of benchmarks.speed.sides
    settings: list[dict]  # the quickest in a short probe is timed

    @property
    def ours(self):
        return self.module == "our_runs"

    @property
    def needs_dgl(self):
        return self.module in ("dgl_peer", "graphbolt_peer")


SIDES = {
    "dglsamp-device": Side("our_runs", [{"sample_on": "device"}]),
    "dglsamp-host": Side("our_runs", [{"sample_on": "host"}]),
    "torch": Side("torch_peer", [{"replay": False}]),
    "torch-replay": Side("torch_peer", [{"replay": True}]),
    "graphbolt": Side("graphbolt_peer", [{"bits": 32, "workers": 0}]),
    "dgl": Side("dgl_peer", [{"bits": bits, "fused": False, "workers": 0} for bits in (32, 64)]),
    "pyg": Side(
        "pyg_peer", [{"workers": n, "layout": way} for n, way in product(_PYG_WORKERS, ("csr", "edges"))]
    ),
}


class Absent(Failure):
    """A side's library is not installed, or not built for the device."""


class Player:
    """A side's process. It starts at once, to import while the graphs are made, and again after a crash."""

    def __init__(self, side, folder, python, conditions):
        """`conditions` are the job's `device`, `amp` and `tf32`. The folder takes the process's log."""
        folder.mkdir(parents=True, exist_ok=True)
        self.side, self.folder, self.python, self.conditions = side, folder, python, conditions
        self._start()

    def _start(self):
        device = self.conditions["device"]
        self.worker = Worker(self.side.module, self.folder, "keep-freed", True, device, self.python)

    def close(self):
        self.worker.close()

    def job(self, graph, method):
        return replace(ROWS[f"{method}-epoch"].job(graph), **self.conditions)

    def _turn(self, graph, job, setting, warm, count):
        self.worker.begin(replace(job, steps=warm + count), setting, graph.folder)
        start, limit = time.monotonic(), threading.Timer(_MOST_SECONDS, self.worker.close)
        limit.start()
        try:
            return self.worker.turn(warm, count)
        except Failure as failure:
            late = time.monotonic() - start >= _MOST_SECONDS
            lines = self.worker.log.read_text().strip().splitlines()[-_LOG_LINES:]
            self._start()
            if lines and lines[-1].startswith(("ImportError", "ModuleNotFoundError")) and not self.side.ours:
                raise Absent(lines[-1].partition(": ")[2]) from None
            cause = f"no answer in {_MOST_SECONDS} s" if late else str(failure)
            raise Failure("\n    ".join([cause, *lines])) from None
        finally:
            limit.cancel()

    def warm_up(self, graph, method):
        """Compiles kernels and starts CUDA. A failure here would come again in the timing, which reports it."""
        job = self.job(graph, method)
        with suppress(Failure):
            self._turn(graph, job, self.side.settings[0], 0, job.epoch_steps)

    def _quickest(self, graph, job):
        """The setting to time, and each one's seconds per step or failure."""
        if len(self.side.settings) == 1:
            return self.side.settings[0], {}
        probes, seconds = {}, {}
        for index, setting in enumerate(self.side.settings):
            try:
                probes[str(setting)] = seconds[index] = self._turn(graph, job, setting, *_PROBE_STEPS)[
                    "value"
                ]
            except Absent:
                raise
            except Failure as failure:
                probes[str(setting)], last = str(failure), failure
        if not seconds:
            raise last
        return self.side.settings[min(seconds, key=seconds.get)], probes

    def measure(self, graph, method, epochs):
        """Means over all epochs but the first."""
        job = self.job(graph, method)
        setting, probes = self._quickest(graph, job)
        answer = self._turn(graph, job, setting, job.epoch_steps, (epochs - 1) * job.epoch_steps)
        kept = {name: answer[name] for name in _KEPT if name in answer}
        timing = {"seconds": answer["value"] * job.epoch_steps, "steps": job.epoch_steps}
        return timing | kept | {"setting": setting, "probes": probes}

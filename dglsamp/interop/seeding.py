"""Where a batch's random key and its threads come from, in each loader."""

from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from multiprocessing.context import get_spawning_popen
from typing import Any

import numpy as np
import torch

from dglsamp.interop.backend import dgl
from dglsamp.runtime.keys import derive_key
from dglsamp.store import machine

_SEEDS = 1 << 62
_VISIT_COUNTERS = 1 << 20


def dgl_seed() -> int:
    return int(dgl.random.choice(_SEEDS, 1))


def fresh_seed(g: object = None) -> int:
    """For a DGLGraph from DGL's generator, as a DGL program expects, and otherwise from torch's."""
    return dgl_seed() if isinstance(g, dgl.DGLGraph) else int(torch.randint(_SEEDS, ()))


@dataclass
class Step:
    """The batch that dglsamp.DataLoader is making."""

    number: int  # counted over all epochs
    key: int
    unseeded_key: int  # for samplers without a seed of their own
    calls: Counter = field(default_factory=Counter)


# The loader sets this on its threads. It reaches a sampler through wrappers that pass no key.
current_step: ContextVar[Step | None] = ContextVar("current_step", default=None)


@cache
def _cores() -> int:
    return machine.cores()


def usable_threads() -> int:
    """Torch's count, within a container's CPU quota, which torch does not read."""
    return min(torch.get_num_threads(), _cores())


def sampling_threads() -> int:
    """For one batch. dglsamp.DataLoader makes a batch on each thread."""
    return usable_threads() if current_step.get() is None else 1


class Keys:
    """One sampler's keys."""

    def __init__(self, seed: int | None) -> None:
        self.given = seed
        self._inherited: int | None = None
        self.seed = fresh_seed() if seed is None else seed
        # DGL's loader tells a sampler neither epoch nor step, so its workers count visits, and batches, together.
        self._counts = torch.zeros(_VISIT_COUNTERS + 1, dtype=torch.int32).share_memory_()

    def __getstate__(self) -> dict[str, Any]:
        """A worker that is not forked inherits nothing of `dgl.seed`, so it takes a draw along."""
        follows_dgl = self.given is None and get_spawning_popen() is not None
        return vars(self) | {"_inherited": dgl_seed() if follows_dgl else None}

    def _count(self, counter: int) -> int:
        counts = self._counts.numpy()
        counts[counter] += 1
        return int(counts[counter])

    def batch_number(self) -> int:
        step = current_step.get()
        return self._count(_VISIT_COUNTERS) - 1 if step is None else step.number

    def key(self, g: object, items: np.ndarray) -> int:
        if (step := current_step.get()) is not None:
            key, caller = (step.unseeded_key, None) if self.given is None else (step.key, self)
            step.calls[caller] += 1  # one batch may ask for several views of its items
            return derive_key(key, self.given, *range(1, step.calls[caller]))
        follows_dgl = self.given is None and isinstance(g, dgl.DGLGraph)
        if follows_dgl and torch.utils.data.get_worker_info() is None:
            return derive_key(dgl_seed())
        # Every forked worker starts from the same state of DGL's generator, in every epoch.
        visits = self._count(items[0] % _VISIT_COUNTERS if len(items) else 0)
        return derive_key((self._inherited or dgl_seed()) if follows_dgl else self.seed, items, visits)

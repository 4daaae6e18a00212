"""Where a batch's random key comes from, in each loader."""

from __future__ import annotations

from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from dglsamp._dgl import dgl
from dglsamp.kernels.random import derive_key

_SEEDS = 1 << 62
_VISIT_COUNTERS = 1 << 20


def dgl_seed() -> int:
    return int(dgl.random.choice(_SEEDS, 1))


def fresh_seed(g: Any = None) -> int:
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


class Keys:
    """One sampler's keys."""

    def __init__(self, seed: int | None) -> None:
        self.given = seed
        self.seed = fresh_seed() if seed is None else seed
        # DGL's loader tells a sampler neither epoch nor step, so its workers count visits, and batches, together.
        self._counts = torch.zeros(_VISIT_COUNTERS + 1, dtype=torch.int32).share_memory_()

    def _count(self, counter: int) -> int:
        counts = self._counts.numpy()
        counts[counter] += 1
        return int(counts[counter])

    def batch_number(self) -> int:
        step = current_step.get()
        return self._count(_VISIT_COUNTERS) - 1 if step is None else step.number

    def key(self, g: Any, items: np.ndarray) -> int:
        if (step := current_step.get()) is not None:
            key, caller = (step.unseeded_key, None) if self.given is None else (step.key, self)
            step.calls[caller] += 1  # one batch may ask for several views of its items
            return derive_key(key, self.given, *range(1, step.calls[caller]))
        follows_dgl = self.given is None and isinstance(g, dgl.DGLGraph)
        if follows_dgl and torch.utils.data.get_worker_info() is None:
            return derive_key(dgl_seed())
        # Every forked worker starts from the same state of DGL's generator, in every epoch.
        visits = self._count(items[0] % _VISIT_COUNTERS if len(items) else 0)
        return derive_key(dgl_seed() if follows_dgl else self.seed, items, visits)

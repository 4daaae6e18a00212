"""Which items each rank takes at each step."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.ranks import Ranks


@dataclass(frozen=True)
class Plan:
    """Each step takes `per_step` items and deals them evenly to the ranks, so all make equally many steps.

    The order and each batch's random key follow from the seed and the epoch alone.
    """

    items: np.ndarray
    per_step: int
    seed: int
    ranks: Ranks = Ranks()
    shuffle: bool = True
    drop_last: bool = False

    def __len__(self) -> int:
        whole, rest = divmod(len(self.items), self.per_step)
        return whole + (rest > 0 and not self.drop_last)

    def steps(self, epoch: int, start: int = 0) -> Iterator[tuple[np.ndarray, int]]:
        """This rank's items, which may be none at the last step, and key."""
        order = self.items
        if self.shuffle:
            order = np.random.default_rng(derive_key(self.seed, epoch)).permutation(order)
        for step in range(start, len(self)):
            shared = order[step * self.per_step : (step + 1) * self.per_step]
            own = shared[self.ranks.rank :: self.ranks.size].copy()
            yield own, derive_key(self.seed, epoch, step, self.ranks.rank)

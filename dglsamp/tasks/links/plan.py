"""An epoch of links, in folds. While a fold trains, the graph lacks its links, as it lacks the held-out ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dglsamp.features.paths import LinkReading, Paths
from dglsamp.graph.links import Links, Pairs
from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.ranks import Ranks
from dglsamp.store.arrays import spans

FOLDS = 10
_STEPS_WITH_WALKS = 64  # per epoch, at about the least; their few weights need far fewer than embeddings do
_MOST_PER_EPOCH = 1 << 18  # links; an epoch ends with the fold that passes this


class LinkStep(NamedTuple):
    pairs: Pairs
    paths: Paths  # of a graph in which the pairs cannot see themselves
    as_of: int  # the time of their embeddings
    counts_walks: bool


@dataclass(frozen=True)
class LinkPlan:
    """Folds are drawn anew each epoch. With times they are periods instead, and the cut-off hides a link.

    `train` is a mask of `links`.
    """

    links: Links
    train: np.ndarray
    examples: np.ndarray  # the links that train, by time
    visible: Paths  # with all training links
    reading: LinkReading
    per_step: int
    seed: int
    ranks: Ranks

    def _steps(self) -> list[tuple[slice, slice]]:
        """Each one's fold, and its own share of an epoch's order."""
        count, steps = len(self.examples), []
        size = -(-count // FOLDS)
        for fold in spans(count, size):
            taken = min(fold.stop - fold.start, _MOST_PER_EPOCH // (FOLDS if self.links.are_timed else 1))
            even = -(-taken // -(-taken // self.per_step))
            if self.links.are_timed or fold.start < _MOST_PER_EPOCH:
                steps += [(fold, own) for own in spans(fold.start + taken, even, fold.start)]
        return steps

    def __len__(self) -> int:
        return len(self._steps())

    def steps(self, epoch: int, start: int = 0) -> Iterator[tuple[LinkStep, int]]:
        links, rng, steps = self.links, np.random.default_rng(derive_key(self.seed, epoch)), self._steps()
        if links.are_timed:
            steps = [steps[number] for number in rng.permutation(len(steps))]
        order = self.examples if links.are_timed else rng.permutation(self.examples)
        now, paths = self.reading.now(links), self.visible
        folds: dict[int, Pairs] = {}
        for number, (fold, own) in list(enumerate(steps))[start:]:
            if fold.start not in folds and not links.are_timed:
                hidden, folds = ~self.train, {}
                hidden[order[fold]] = True
                paths = Paths(links, links.without(hidden), self.reading)
            if fold.start not in folds:
                folds[fold.start] = self._shuffled(order[fold], now, derive_key(self.seed, epoch, fold.start))
            pairs = folds[fold.start].take(slice(own.start - fold.start, own.stop - fold.start))
            share = np.array_split(np.arange(len(pairs.sources)), self.ranks.size)[self.ranks.rank]
            as_of = links.all.times[order[fold.start]] if links.are_timed else now
            yield (
                LinkStep(
                    pairs.take(share), paths, as_of, number % max(len(steps) // _STEPS_WITH_WALKS, 1) == 0
                ),
                derive_key(self.seed, epoch, number, self.ranks.rank),
            )

    def _shuffled(self, chosen: np.ndarray, now: int, key: int) -> Pairs:
        """A source's links of one time stay together, since they share its walks and its negatives."""
        pairs, rng = self.links.as_asked(chosen, now), np.random.default_rng(key)
        if self.links.is_symmetric:
            flips = rng.random(len(chosen)) < 0.5
            pairs = Pairs._make([*np.where(flips, pairs[1::-1], pairs[:2]), pairs.times])
        order, bounds = pairs.by_source()
        return pairs.take(
            order[rng.permutation(len(bounds) - 1).repeat(np.diff(bounds)).argsort(kind="stable")]
        )

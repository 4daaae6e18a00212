"""The pairs that a batch of links is set against, and the loss on both. No held-out link has a say in them."""

from abc import ABC, abstractmethod

import numpy as np
from torch import Tensor

from dglsamp.graph.links import Candidates, Links, Pairs, run_bounds
from dglsamp.tasks.base import Targets
from dglsamp.tasks.contrast import sigmoid_loss, softmax_loss

_PER_SOURCE = 32
_SHARED, _SHARED_IN_TIME = 256, 64


class Negatives(ABC):
    """`known` is the mask of the training links. A link that may come again can be a negative at another time."""

    def __init__(self, links: Links, known: np.ndarray, repeats: bool) -> None:
        self.links, self.candidates = links, Candidates(links, known & (not repeats), at_own_time=True)

    def beside(self, positives: Pairs, rng: np.random.Generator) -> tuple[Pairs, Targets]:
        """All pairs, with those of a source together, and the targets that `loss` takes.

        `positives` must have each source's together too.
        """
        bounds = run_bounds(positives.sources, positives.times)
        groups = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
        sources, _, times = positives.take(bounds[:-1])
        added, targets, corrections = self._drawn(sources, len(groups), rng)
        if added is not None:
            sources, times = np.append(sources, added), np.append(times, times[:1].repeat(len(added)))
        rows, width = targets.shape
        negatives = Pairs(sources[-rows:].repeat(width), targets.ravel(), times[-rows:].repeat(width))
        is_allowed = self.candidates.allow(negatives).reshape(rows, width)
        if added is None:
            rivals, columns = np.nonzero(targets[groups] == positives.targets[:, None])
            is_allowed[groups[rivals], columns] = False
        owners = np.append(groups, np.arange(len(sources) - rows, len(sources)).repeat(width))
        order = owners.argsort(kind="stable")
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        return Pairs(*map(np.append, positives, negatives)).take(order), {
            "places": places,
            "groups": groups,
            "corrections": np.where(is_allowed, corrections, -np.inf).astype(np.float32),
        }

    @abstractmethod
    def _drawn(
        self, sources: np.ndarray, positives: int, rng: np.random.Generator
    ) -> tuple[np.ndarray | None, np.ndarray, np.ndarray | float]:
        """Other sources, or None for these; a row of targets for each; and what is added to those scores."""

    @abstractmethod
    def _loss(self, positive: Tensor, negative: Tensor, groups: Tensor) -> Tensor: ...

    def loss(self, scores: Tensor, targets: Targets) -> Tensor:
        """Summed over the links."""
        groups, corrections = targets["groups"], targets["corrections"]
        positive, negative = scores.index_select(0, targets["places"]).split(
            [len(groups), corrections.numel()]
        )
        return self._loss(positive, negative.view_as(corrections) + corrections, groups)


class UniformPairs(Negatives):
    """Any pair that is no link is as likely as any other, so a score is a link's log odds up to a constant.

    With times, the source is the one who acts, and only the target is drawn.
    """

    def _drawn(
        self, sources: np.ndarray, positives: int, rng: np.random.Generator
    ) -> tuple[np.ndarray | None, np.ndarray, float]:
        source, target = self.links.source, self.links.target
        # The targets come from a few nodes, since each node needs an embedding.
        pool = target.first + rng.integers(target.num_nodes, size=max(positives // 2, 2 * _PER_SOURCE))
        if self.links.are_timed:
            return None, rng.choice(pool, (len(sources), _PER_SOURCE)), 0.0
        added = source.first + rng.integers(
            source.num_nodes, size=positives and max(positives // 2, _PER_SOURCE)
        )
        return added, rng.choice(pool, (len(added), _PER_SOURCE)), 0.0

    def _loss(self, positive: Tensor, negative: Tensor, groups: Tensor) -> Tensor:
        return sigmoid_loss(positive, negative, len(positive) / max(negative.numel(), 1))


class SharedTargets(Negatives):
    """A sampled softmax over all targets. Popular ones are drawn more often, and their scores corrected for it."""

    def __init__(self, links: Links, known: np.ndarray, repeats: bool) -> None:
        super().__init__(links, known, repeats)
        taken = links.from_both_ends(links.all.take(np.flatnonzero(known))).targets - links.target.first
        weights = np.bincount(taken, minlength=links.target.num_nodes) ** 0.75 + 1
        self._chances = weights / weights.sum()
        self._cumulative = self._chances.cumsum()

    def _drawn(
        self, sources: np.ndarray, positives: int, rng: np.random.Generator
    ) -> tuple[None, np.ndarray, np.ndarray]:
        count = _SHARED_IN_TIME if self.links.are_timed else _SHARED
        drawn = self._cumulative.searchsorted(rng.random(count) * self._cumulative[-1])
        rows, counts = np.unique(drawn, return_counts=True)
        targets = np.broadcast_to(self.links.target.first + rows, (len(sources), len(rows)))
        return None, targets, np.log(counts / (count * self._chances[rows]))

    def _loss(self, positive: Tensor, negative: Tensor, groups: Tensor) -> Tensor:
        return softmax_loss(positive, negative, groups)

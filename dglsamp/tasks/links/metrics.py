"""How well held-out links are told from other pairs, and how high they rank among all candidates."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dglsamp.graph.links import Candidates, Links, Pairs
from dglsamp.inference.pairs import Scorer, candidate_scores
from dglsamp.kernels.cpu.ranking import mean_ranks
from dglsamp.runtime.keys import derive_key
from dglsamp.tasks.metrics import ranking

PAIR_METRICS, RANK_METRICS = ("auc", "ap"), ("mrr", "recall", "ndcg")
_MOST_PAIRS = 20_000
_LEAST_LISTS, _MOST_SCORES = 2000, 10**8
_REDRAWS = 30

type Rows = np.ndarray | slice


class PairScores(NamedTuple):
    """Each link has one pair beside it that is no link."""

    positive: np.ndarray
    negative: np.ndarray

    @property
    def size(self) -> int:
        return len(self.positive)

    def value(self, metric: str, rows: Rows = slice(None)) -> float | None:
        scores = np.append(self.positive[rows], self.negative[rows])
        return ranking(metric, [(np.arange(len(scores)) < len(scores) // 2, scores)])


class ListRanks(NamedTuple):
    """List i holds the links from `bounds[i]` to `bounds[i + 1]`, at these ranks. Lists are cut at `k`."""

    ranks: np.ndarray
    bounds: np.ndarray
    k: int

    @property
    def size(self) -> int:
        return len(self.bounds) - 1

    def value(self, metric: str, rows: Rows = slice(None)) -> float | None:
        """MRR is a mean over the links, and the others over the lists."""
        ranks, counts = self.ranks, np.diff(self.bounds)[rows]

        def per_list(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values.astype(float), self.bounds[:-1])[rows]

        if not len(counts):
            return None
        if metric == "mrr":
            return float(per_list(1 / ranks).sum() / counts.sum())
        if metric == "recall":
            return float(np.mean(per_list(ranks <= self.k) / counts))
        ideal = np.cumsum(1 / np.log2(2 + np.arange(counts.max())))[counts.clip(max=self.k) - 1]
        return float(np.mean((per_list((ranks <= self.k) / np.log2(1 + ranks)) / ideal).clip(max=1)))


@dataclass
class HeldOut:
    """One split's links as questions. Where they are many, each metric has a fixed random sample of them."""

    links: Links
    pairs: Pairs
    candidates: Candidates
    k: int

    def outcomes(self, metric: str, scorer: Scorer) -> list[PairScores] | list[ListRanks]:
        """One for each of the scorer's models."""
        if metric in PAIR_METRICS:
            return list(map(PairScores, *map(scorer.of_pairs, self.contrasted)))
        (sources, targets, times), bounds = self._lists
        rows, parts = np.arange(len(bounds) - 1).repeat(np.diff(bounds)), []
        for span, scores in candidate_scores(
            scorer, self.candidates, sources[bounds[:-1]], times[bounds[:-1]]
        ):
            own = slice(bounds[span.start], bounds[span.stop])
            at = rows[own] - span.start, targets[own] - self.links.target.first
            parts.append([mean_ranks(table, at[0], table[at]) for table in scores])
        return [ListRanks(ranks, bounds, self.k) for ranks in np.hstack(parts)]

    @cached_property
    def contrasted(self) -> tuple[Pairs, Pairs]:
        """Each link, and a random pair that is not known as one. With times, that keeps the link's source."""
        links, rng = self.links, np.random.default_rng(derive_key("negative pairs"))
        positives = links.from_both_ends(self.pairs) if links.are_timed else self.pairs
        positives = positives.take(np.sort(rng.permutation(len(positives.sources))[:_MOST_PAIRS]))
        negatives, missing = Pairs(*map(np.copy, positives)), np.arange(len(positives.sources))
        for _ in range(_REDRAWS):
            negatives.targets[missing] = links.target.first + rng.integers(
                links.target.num_nodes, size=len(missing)
            )
            if not links.are_timed:
                negatives.sources[missing] = links.source.first + rng.integers(
                    links.source.num_nodes, size=len(missing)
                )
            is_same = np.all(np.equal(negatives.take(missing), positives.take(missing)), axis=0)
            missing = missing[is_same | ~self.candidates.allow(negatives.take(missing))]
        kept = np.delete(np.arange(len(positives.sources)), missing)
        return positives.take(kept), negatives.take(kept)

    @cached_property
    def _lists(self) -> tuple[Pairs, np.ndarray]:
        """A list is for one source at one time."""
        pairs = self.links.from_both_ends(self.pairs)
        order, bounds = pairs.by_source()
        most = (
            _LEAST_LISTS
            if self.links.are_timed
            else max(_LEAST_LISTS, _MOST_SCORES // self.links.target.num_nodes)
        )
        is_kept = np.random.default_rng(derive_key("ranked lists")).permutation(len(bounds) - 1) < most
        return pairs.take(order[is_kept.repeat(np.diff(bounds))]), np.append(
            0, np.diff(bounds)[is_kept].cumsum()
        )

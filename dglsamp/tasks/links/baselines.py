"""Scores of pairs that need no training. They see the graph that the model sees."""

from functools import cached_property

import numpy as np

from dglsamp.features.paths import Paths, rules_for, steps_of
from dglsamp.graph.links import Pairs
from dglsamp.kernels.cpu.paths import WEIGHTINGS, WalkRules

_ADAMIC_ADAR, _TWO_STEPS, _LATEST = 0, 1, 3  # weightings
_WALKS, _COMMON_NEIGHBOURS, _OWN_PAST = range(3)  # channels


class PairBaselines:
    """A `Scorer` of the models in `names`, which read the predicted relation alone.

    Popularity is the target's degree. Adamic-Adar sums 1 / log(degree) over common neighbours, or between two types
    the product of two such terms over walks of three edges. Two-step walks are X Nᵀ N, where X holds the links and N
    is X over the square roots of both degrees. Repeating the past sums 1 / age over the pair's earlier links.
    """

    def __init__(self, paths: Paths) -> None:
        self.paths, links = paths, paths.links
        self._back = links.relation.index
        self._forward = steps_of(links)[self._back].back
        self._is_within_type = links.source is links.target
        self.names = ["popularity", "Adamic-Adar", "two-step walks"] + [
            "repeating the past"
        ] * links.are_timed

    @cached_property
    def _rules(self) -> WalkRules:
        forward, back, reading = self._forward, self._back, self.paths.reading
        routes = {(forward, back, forward): _WALKS, (forward,): _OWN_PAST}
        for first in (forward, back) if self._is_within_type else ():
            routes |= dict.fromkeys([(first, forward), (first, back)], _COMMON_NEIGHBOURS)
        degrees = np.arange(self.paths.largest_degree + 1.0).clip(1)
        factors = np.zeros((2, len(degrees), WEIGHTINGS))
        factors[..., _ADAMIC_ADAR] = 1 / np.log(degrees.clip(2))
        factors[..., _TWO_STEPS] = degrees**-0.5, 1 / degrees
        numbered = sorted(routes)
        return rules_for(
            numbered, [routes[one] for one in numbered], list(factors), span=reading.span, gap=reading.gap
        )

    def _of_walks(self, sums: np.ndarray, degrees: np.ndarray) -> np.ndarray:
        sums = sums.reshape(len(sums), _OWN_PAST + 1, WEIGHTINGS)
        common = sums[:, _COMMON_NEIGHBOURS if self._is_within_type else _WALKS, _ADAMIC_ADAR]
        scores = common, sums[:, _WALKS, _TWO_STEPS] / np.sqrt(degrees.clip(1)), sums[:, _OWN_PAST, _LATEST]
        return np.array(scores[: len(self.names) - 1])

    def _popularity(self, targets: np.ndarray, times: np.ndarray) -> np.ndarray:
        return self.paths.degrees(self._back, targets, times)

    def of_pairs(self, pairs: Pairs) -> np.ndarray:
        scores, degrees = (
            np.zeros((len(self.names), len(pairs.sources)), np.float32),
            self._popularity(*pairs[1:]),
        )
        order, bounds = pairs.by_source()
        sources, _, times = pairs.take(order[bounds[:-1]])
        near, sums = self.paths.between(sources, times, bounds, pairs.targets[order], self._rules)
        scores[0], scores[1:, order[near]] = degrees, self._of_walks(sums, degrees[order[near]])
        return scores

    def against_all(self, sources: np.ndarray, time: int) -> np.ndarray:
        kind = self.paths.links.target
        scores = np.zeros((len(self.names), len(sources), kind.num_nodes), np.float32)
        scores[0] = degrees = self._popularity(
            kind.first + np.arange(kind.num_nodes), np.full(kind.num_nodes, time)
        )
        for rows, targets, sums in self.paths.around(sources, time, self._rules):
            scores[1:, rows, targets] = self._of_walks(sums, degrees[targets])
        return scores

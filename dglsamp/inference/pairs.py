"""A model's scores for given pairs, and for some sources against every node that they could link to."""

import copy
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import Protocol

import numpy as np
import torch

from dglsamp.features.paths import Paths
from dglsamp.graph.links import Candidates, Pairs, run_bounds
from dglsamp.graph.types import TypedNodes
from dglsamp.inference.evaluator import Evaluator
from dglsamp.inference.layerwise import Inference
from dglsamp.inference.typed import TimedInference
from dglsamp.interop.graph import LinkGraph
from dglsamp.kernels.cpu.ranking import add_at, by_tile, keep_best_of_rows
from dglsamp.nn.pairs import PairInputs, PairScore, logarithmic, mixed
from dglsamp.runtime.cache import scratch_rows
from dglsamp.runtime.prefetch import one_thread_each
from dglsamp.runtime.transfer import CPU, send, view
from dglsamp.store.arrays import spans
from dglsamp.store.errors import DglsampError

_PAIRS, _WALKED_PAIRS = 1 << 15, 1 << 12  # at a time
_SCORES = 1 << 24
_TILE_SOURCES, _TILE_TARGETS = 256, 512  # so that scores are scanned while they are in the cache


class Scorer(Protocol):
    """Of one model or of several. The results have a leading axis with an entry for each."""

    def of_pairs(self, pairs: Pairs) -> np.ndarray: ...

    def against_all(self, sources: np.ndarray, time: int) -> np.ndarray:
        """Shape [models, sources, nodes of the target type]."""


def candidate_scores(
    scorer: Scorer, candidates: Candidates, sources: np.ndarray, times: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """`against_all` in pieces of bounded size, with minus infinity for what is no candidate."""
    bounds = run_bounds(times).tolist()
    for start, stop in zip(bounds, bounds[1:]):
        for span in spans(stop, 1 + _SCORES // candidates.kind.num_nodes, start):
            scores = scorer.against_all(sources[span], times[start])
            scores[:, *candidates.barred(sources[span], times[start])] = -np.inf
            scores[..., candidates.unborn(times[start])] = -np.inf
            yield span, scores


class _TimedEmbeddings(TimedInference):
    times: np.ndarray  # one per node

    def _seeds(self, span: slice) -> tuple[TypedNodes, None]:
        assert isinstance(self.inputs.graph, LinkGraph)
        return self.inputs.graph.seeds_at(self.nodes[span], self.times[span]), None


def embeddings(evaluator: Evaluator, nodes: np.ndarray, times: np.ndarray | int) -> np.ndarray:
    """Of the ascending `nodes`, in a file where they are many. Without times they are exact."""
    inference: Inference
    if evaluator.inputs.graph.is_timed:
        inference = _TimedEmbeddings(evaluator.model, evaluator.inputs, nodes, evaluator.ranks)
        inference.times = np.broadcast_to(times, nodes.shape)
    else:
        inference = evaluator.on(nodes)
    chunks = (rows.cpu().numpy() for _, rows in inference(embeddings=True))
    return scratch_rows((len(nodes), evaluator.model.hidden), chunks)


def finite(scores: np.ndarray) -> np.ndarray:
    if not np.isfinite(scores).all():
        raise DglsampError(
            "the model's outputs are not finite: train with a lower --lr, or look for huge features"
        )
    return scores


class ModelScorer:
    """`z` has the embeddings of the ascending `nodes`. It computes on the host, where the walks are counted."""

    def __init__(self, score: PairScore, paths: Paths, nodes: np.ndarray, z: np.ndarray) -> None:
        self.score = copy.deepcopy(score).cpu().requires_grad_(False)
        self.paths, self.nodes, self.z = paths, nodes, z
        self._target_states: tuple[int, torch.Tensor] | None = None

    def terms(self, pairs: Pairs, rows: np.ndarray | None = None) -> torch.Tensor:
        """Shape [3, pairs]. `rows` [2, pairs] are those of their ends in `z`, where a node may have several."""
        rows = np.searchsorted(self.nodes, pairs[:2]) if rows is None else rows
        order, terms = pairs.by_source()[0], torch.empty(3, len(pairs.sources))
        for span in spans(len(order), _PAIRS):
            used, places = np.unique(rows[:, order[span]], return_inverse=True)
            paths = None if self.score.plain else self.paths
            inputs = PairInputs.of(paths, pairs.take(order[span]), *places.reshape(2, -1))
            terms[:, order[span]] = self.score(
                view(self.z[used]), PairInputs._make(send(part, CPU) for part in inputs)
            )
        return terms

    def of_pairs(self, pairs: Pairs, rows: np.ndarray | None = None) -> np.ndarray:
        return mixed(self.terms(pairs, rows), self.score.mix).numpy()[None]

    @cached_property
    def _targets(self) -> torch.Tensor:
        """Their embeddings, beside a column for their own term and one of ones for the sources'."""
        kind = self.paths.links.target
        start = np.searchsorted(self.nodes, kind.first)
        return torch.cat([view(self.z[start : start + kind.num_nodes]), torch.ones(kind.num_nodes, 2)], 1)

    def _states(self, end: int, nodes: np.ndarray, time: int) -> tuple[torch.Tensor, torch.Tensor]:
        states = logarithmic(self.paths.of_end(end, nodes, np.full(len(nodes), time)))
        return states, torch.zeros(len(nodes)) if self.score.plain else self.score.ends[-end](states)

    def _queries(
        self, sources: np.ndarray, time: int
    ) -> tuple[torch.Tensor, Iterator[tuple[np.ndarray, ...]]]:
        """The scores are these rows times `_targets`, plus a sparse matrix: pieces of its rows, columns and values."""
        score, kind = self.score, self.paths.links.target
        of_product, of_ends, of_walks, constant = score.mix.tolist()
        if self._target_states is None or self._target_states[0] != time:
            states, self._targets[:, -2] = self._states(1, kind.first + np.arange(kind.num_nodes), time)
            self._target_states = time, states
        (states, own), target_states = self._states(0, sources, time), self._target_states[1]
        query = score.query(view(self.z[np.searchsorted(self.nodes, sources)])) * of_product
        own = own[:, None] * of_ends + (of_product * score.offset + constant)

        def walks() -> Iterator[tuple[np.ndarray, ...]]:
            for rows, targets, sums in () if score.plain else self.paths.around(sources, time):
                values = torch.empty(len(rows))
                for span in spans(len(rows), _WALKED_PAIRS):
                    ends = (
                        states.index_select(0, view(rows[span])),
                        target_states.index_select(0, view(targets[span])),
                    )
                    values[span] = score.walk_term(view(sums[span]), *ends)
                yield rows, targets, values.mul_(of_walks).numpy()

        return torch.cat([query, torch.full_like(own, of_ends), own], 1), walks()

    def against_all(self, sources: np.ndarray, time: int) -> np.ndarray:
        queries, walks = self._queries(sources, time)
        scores = (
            queries @ self._targets.T if len(sources) > 1 else (self._targets @ queries[0])[None]
        ).numpy()
        for rows, targets, values in walks:
            add_at(scores.reshape(-1), rows * scores.shape[1] + targets, values)
        return scores[None]

    def best(
        self, candidates: Candidates, sources: np.ndarray, time: int, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each source's k highest scores in falling order, and their rows of the target type.

        Of equal scores the earlier row comes first. Where candidates run out, the score is minus infinity.
        """
        total = candidates.kind.num_nodes
        # Unpruned walks may reach every target.
        size = _TILE_SOURCES if self.paths.reading.is_pruned else min(_TILE_SOURCES, 1 + _SCORES // total)
        parts = [sources[span] for span in spans(len(sources), size)]
        found = one_thread_each(lambda part: self._best(candidates, part, time, k), parts)
        best, columns = map(np.concatenate, zip(*found))
        order = np.lexsort((columns, -best))
        return np.take_along_axis(best, order, 1), np.take_along_axis(columns, order, 1)

    def _best(
        self, candidates: Candidates, sources: np.ndarray, time: int, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        best, columns = np.full((len(sources), k), -np.inf, np.float32), np.zeros((len(sources), k), np.int64)
        (queries, walks), barred = self._queries(sources, time), candidates.barred(sources, time)
        total, unborn = candidates.kind.num_nodes, candidates.unborn(time)
        pieces = chain(walks, [(*barred, np.full(len(barred[0]), -np.inf, np.float32))])
        added, buffer = (
            [by_tile(*piece, _TILE_TARGETS, total) for piece in pieces],
            torch.empty(len(sources) * _TILE_TARGETS),
        )
        for number, tile in enumerate(spans(total, _TILE_TARGETS)):
            flat = buffer[: len(sources) * (tile.stop - tile.start)]
            scores = torch.mm(queries, self._targets[tile].T, out=flat.view(len(sources), -1)).numpy()
            for starts, places, values in added:
                own = slice(starts[number], starts[number + 1])
                add_at(scores.reshape(-1), places[own], values[own])
            if len(unborn):
                scores[:, unborn[slice(*unborn.searchsorted([tile.start, tile.stop]))] - tile.start] = -np.inf
            keep_best_of_rows(scores, tile.start, best, columns)
        return best, columns

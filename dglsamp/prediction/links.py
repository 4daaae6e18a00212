"""What a run of a link task answers: scores for pairs, ranked lists, and the embeddings of both ends."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from dglsamp.config import checked
from dglsamp.features.paths import Paths
from dglsamp.graph.links import TRAIN, Candidates, Pairs
from dglsamp.inference.evaluator import Evaluator
from dglsamp.inference.pairs import ModelScorer, embeddings, finite
from dglsamp.interop.graph import LinkGraph
from dglsamp.prediction.output import embedding_columns
from dglsamp.prediction.question import Question, Tables
from dglsamp.prediction.trained import TrainedModel
from dglsamp.store.arrays import spans
from dglsamp.store.errors import DglsampError

_ROWS = 1 << 19  # of the answer, at a time


class LinkAnswers:
    """Links that the user held out stay hidden, unless a question's own time hides the later ones."""

    def __init__(self, model: TrainedModel, graph: LinkGraph, place: dict[str, str]) -> None:
        assert model.reading.links is not None
        self.model, self.graph, self.place = model, graph, place
        self.links, self.reading = graph.links, model.reading.links

    def to(self, pairs: Any, top_k: int | None, examples: Any, embeds: bool) -> Question:
        asked = {"--pairs": pairs is not None, "--embeddings": embeds}
        asked["--examples" if top_k is None else "--top-k"] = top_k is not None or examples is not None
        if (given := [name for name, is_given in asked.items() if is_given])[1:]:
            raise DglsampError(f"give {given[0]} or {given[1]}, not both")
        if pairs is not None:
            return self.pairs(pairs)
        if embeds:
            return self.embeddings()
        return self.lists(self.model.config.top_k if top_k is None else checked("top_k", top_k), examples)

    def _known(self, has_times: bool) -> np.ndarray:
        return (self.links.given <= TRAIN) | (has_times and self.links.are_timed)

    def _seen(self, has_times: bool, device: torch.device) -> tuple[Evaluator, Paths, int]:
        """The last is the time just after all that they see."""
        topology = self.links.without(~self._known(has_times))
        evaluator = self.model.evaluator(self.graph.seeing(topology), device, self.place, alone=True)
        return evaluator, Paths(self.links, topology, self.reading), self.reading.now(self.links, topology)

    def pairs(self, given: Any) -> Question:
        from dglsamp.store.ingest.pairs import read_pairs

        links = self.links
        found = read_pairs(given, self.graph.store, links.source, links.target)
        for kind, rows in ((links.source, found.sources), (links.target, found.targets)):
            _require_existing(kind, rows, found.times)
        ends = np.array([links.source.first + found.sources, links.target.first + found.targets])

        def answer(device: torch.device) -> Tables:
            evaluator, paths, now = self._seen(found.times is not None, device)
            times = np.full(ends.shape[1], now) if found.times is None else found.times
            distinct, time_rows = np.unique(times, return_inverse=True)
            keys, rows = np.unique(ends * len(distinct) + time_rows, return_inverse=True)
            nodes, rows = keys // len(distinct), rows.reshape(ends.shape)
            z = embeddings(evaluator, nodes, distinct[keys % len(distinct)])
            scorer = ModelScorer(self.model.network.pairs, paths, nodes, z)  # type: ignore[arg-type]
            for span in spans(len(times), _ROWS):
                (scores,) = scorer.of_pairs(Pairs(ends[0], ends[1], times).take(span), rows[:, span])
                yield (
                    found.given[span].append_column("score", pa.array(finite(scores))),
                    span.stop / len(times),
                )

        return Question(len(found.sources), "pairs", answer)

    def lists(self, k: int, examples: Any) -> Question:
        """For every source, or for those of `examples`."""
        links, source = self.links, self.links.source
        rows, times, leading = np.arange(source.num_nodes), None, pa.table({"id": source.ids})
        if examples is not None:
            from dglsamp.store.ingest.examples import read_examples

            found = read_examples(examples, self.graph.store, source.name, with_labels=False)
            rows, times, leading = found.rows, found.times, found.given
            _require_existing(source, rows, times)
        k = min(k, links.target.num_nodes)

        def answer(device: torch.device) -> Tables:
            evaluator, paths, now = self._seen(times is not None, device)
            candidates = Candidates(links, self._known(times is not None) & (not self.reading.repeats))

            @lru_cache(maxsize=1)
            def scorer_at(time: int) -> ModelScorer:
                z = finite(embeddings(evaluator, nodes := links.end_nodes(), time))
                return ModelScorer(self.model.network.pairs, paths, nodes, z)  # type: ignore[arg-type]

            for span in spans(len(rows), 1 + _ROWS // k):
                sources = source.first + rows[span]
                asked = np.full(len(sources), now) if times is None else times[span]
                best, scores = np.empty((len(sources), k), np.int64), np.empty((len(sources), k), np.float32)
                for time in np.unique(asked):
                    own = np.flatnonzero(asked == time)
                    scores[own], best[own] = scorer_at(time).best(candidates, sources[own], time, k)
                lists, places = np.nonzero(scores != -np.inf)  # a source may have fewer than k candidates
                columns = {
                    "rank": places + 1,
                    "prediction": links.target.ids.take(best[lists, places]),
                    "score": finite(scores[lists, places]),
                }
                named = leading[span].take(lists)
                yield pa.table(dict(zip(named.column_names, named.columns)) | columns), span.stop / len(rows)

        return Question(len(rows), "lists", answer)

    def embeddings(self) -> Question:
        kinds = self.links.end_types
        nodes = self.links.end_nodes()

        def answer(device: torch.device) -> Tables:
            evaluator, _, now = self._seen(False, device)
            z, done = finite(embeddings(evaluator, nodes, now)), 0
            for kind in kinds:
                ids = (
                    kind.ids
                    if all(one.ids.type == kind.ids.type for one in kinds)
                    else kind.ids.cast(pa.large_string())
                )
                for span in spans(kind.num_nodes, 1 + _ROWS // 16):
                    rows = z[done : (done := done + span.stop - span.start)]
                    named = {"id": ids[span]} | ({"type": [kind.name] * len(rows)} if kinds[1:] else {})
                    yield pa.table(named | embedding_columns(rows)), done / len(nodes)

        return Question(len(nodes), "nodes", answer)


def _require_existing(kind: Any, rows: np.ndarray, times: np.ndarray | None) -> None:
    if (
        times is not None
        and kind.times is not None
        and len(early := np.flatnonzero(kind.times[rows] > times))
    ):
        raise DglsampError(
            f"row {early[0] + 1:,} asks about the {kind.name} {kind.ids[rows[early[0]]].as_py()!r} too early, "
            f"before its own time, as do {len(early):,} row(s) in all: remove them, or give later times"
        )

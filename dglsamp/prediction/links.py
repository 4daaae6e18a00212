"""What a run of a link task answers: scores for pairs, ranked lists, and the embeddings of both ends."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from dglsamp.config import checked
from dglsamp.graph.links import Pairs
from dglsamp.graph.new_rows import NewRows
from dglsamp.inference.pairs import ModelScorer, finite
from dglsamp.interop.graph import LinkGraph
from dglsamp.prediction.link_views import GrownView, LinkView
from dglsamp.prediction.opened import OpenedRun
from dglsamp.prediction.output import beside, embedding_columns
from dglsamp.prediction.question import Question, Tables, asked_rows
from dglsamp.store.arrays import spans
from dglsamp.store.errors import DglsampError

_ROWS = 1 << 19  # of the answer, at a time


class LinkAnswers:
    """`view(has_times, device)` gives what the model sees. With `new` rows, it answers for those unless told others."""

    def __init__(
        self, opened: OpenedRun, view: Callable[[bool, torch.device], LinkView], new: NewRows | None = None
    ) -> None:
        assert isinstance(opened.graph, LinkGraph)
        self.opened, self._old_view, self.new = opened, view, new
        self.store, relation = new.store if new else opened.graph.store, opened.graph.relation
        self.source, self.target = (self.store.node_types[end] for end in (relation.source, relation.target))

    def _view(self, has_times: bool, device: torch.device) -> LinkView | GrownView:
        view = self._old_view(has_times, device)
        return GrownView(view, self.new) if self.new else view

    def to(self, pairs: Any, top_k: int | None, examples: Any) -> Question:
        embeds = self.opened.gives_embeddings
        asked = {"--pairs": pairs is not None, "--embeddings": embeds, "--top-k": top_k is not None}
        asked["--ids or --examples"] = examples is not None and pairs is not None
        if (given := [name for name, is_given in asked.items() if is_given])[1:]:
            raise DglsampError(f"give {given[0]} or {given[1]}, not both")
        if pairs is not None:
            return self.pairs(pairs)
        if embeds:
            return self.embeddings(examples)
        return self.lists(
            checked("top_k", self.opened.saved["settings"]["top_k"] if top_k is None else top_k), examples
        )

    def pairs(self, given: Any) -> Question:
        from dglsamp.store.ingest.pairs import read_pairs

        found = read_pairs(given, self.store, self.source, self.target)
        for kind, rows in ((self.source, found.sources), (self.target, found.targets)):
            _require_existing(kind, rows, found.times)
        ends = np.array([self.source.first + found.sources, self.target.first + found.targets])

        def answer(device: torch.device) -> Tables:
            view = self._view(found.times is not None, device)
            times = np.full(ends.shape[1], view.now) if found.times is None else found.times
            nodes, z, rows = _embedded(view, ends, times)
            scorer = ModelScorer(view.score, view.paths, nodes, z)
            for span in spans(len(times), _ROWS):
                (scores,) = scorer.of_pairs(Pairs(ends[0], ends[1], times).take(span), rows[:, span])
                yield beside(found.given[span], {"score": finite(scores)}), span.stop / len(times)

        return Question(len(found.sources), "pairs", answer)

    def _sources(self, examples: Any) -> tuple[np.ndarray, np.ndarray | None, pa.Table]:
        rows, times, leading = asked_rows(self.store, self.source, examples, self.new)
        _require_existing(self.source, rows, times)
        return self.source.first + rows, times, leading

    def lists(self, k: int, examples: Any) -> Question:
        sources, times, leading = self._sources(examples)
        k = min(k, self.target.num_nodes + (len(self.new.of_type(self.target.index)) if self.new else 0))

        def answer(device: torch.device) -> Tables:
            view = self._view(times is not None, device)
            for span in spans(len(sources), 1 + _ROWS // k):
                asked = np.full(len(sources[span]), view.now) if times is None else times[span]
                best, scores = np.empty((len(asked), k), np.int64), np.empty((len(asked), k), np.float32)
                for time in np.unique(asked):
                    own = np.flatnonzero(asked == time)
                    scores[own], best[own] = view.best(sources[span][own], time, k)
                lists, places = np.nonzero(scores != -np.inf)  # a source may have fewer than k candidates
                columns = {
                    "rank": places + 1,
                    "prediction": self.target.ids.take(best[lists, places]),
                    "score": finite(scores[lists, places]),
                }
                yield beside(leading[span].take(lists), columns), span.stop / len(sources)

        return Question(len(sources), "lists", answer)

    def _both_ends(self) -> tuple[np.ndarray, None, pa.Table]:
        """Every node of the two types, or every new one."""
        kinds, new = sorted({self.source, self.target}, key=lambda kind: kind.first), self.new
        nodes = [new.of_type(kind.index) if new else kind.first + np.arange(kind.num_nodes) for kind in kinds]
        ids = [kind.ids.take(own - kind.first) for kind, own in zip(kinds, nodes)]
        named = {
            "id": pa.concat_arrays(
                [own if ids[0].type == ids[-1].type else own.cast(pa.large_string()) for own in ids]
            )
        }
        if kinds[1:]:
            named["type"] = pa.array([kind.name for kind in kinds]).take(
                np.arange(2).repeat(list(map(len, nodes)))
            )
        if not len(named["id"]):
            raise DglsampError(f"no {self.source.name} is new: say which to answer for with --ids")
        return np.concatenate(nodes), None, pa.table(named)

    def embeddings(self, examples: Any) -> Question:
        nodes, times, leading = self._both_ends() if examples is None else self._sources(examples)

        def answer(device: torch.device) -> Tables:
            view = self._view(times is not None, device)
            _, z, rows = _embedded(view, nodes, np.full(len(nodes), view.now) if times is None else times)
            for span in spans(len(nodes), 1 + _ROWS // 16):
                yield beside(leading[span], embedding_columns(z[rows[span]])), span.stop / len(nodes)

        return Question(len(nodes), "nodes", answer)


def _embedded(
    view: LinkView | GrownView, asked: np.ndarray, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct (node, time) among those `asked`: their nodes, their embeddings, and each one's row there."""
    distinct, time_rows = np.unique(times, return_inverse=True)
    keys, rows = np.unique(asked * len(distinct) + time_rows, return_inverse=True)
    nodes = keys // len(distinct)
    return nodes, view.embeddings(nodes, distinct[keys % len(distinct)]), rows.reshape(asked.shape)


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

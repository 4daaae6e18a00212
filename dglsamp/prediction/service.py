"""From a request about a few nodes, old or new, to its answer."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch

from dglsamp.graph.examples import Examples, last_time, usual_times
from dglsamp.graph.growth import Growth
from dglsamp.graph.new_rows import NewRows, altered
from dglsamp.inference.pairs import finite
from dglsamp.interop.graph import Graph, LinkGraph
from dglsamp.prediction.link_views import LinkView, served_view
from dglsamp.prediction.links import LinkAnswers
from dglsamp.prediction.opened import OpenedRun
from dglsamp.prediction.output import beside
from dglsamp.prediction.question import Question, Tables, asked_rows
from dglsamp.prediction.served import ServedModel
from dglsamp.prediction.trained import Ensemble
from dglsamp.runtime.transfer import CPU
from dglsamp.store.errors import DglsampError

if TYPE_CHECKING:
    from dglsamp.store.ingest.additions import RowReader


class Request(NamedTuple):
    """The arguments of `Predictor.predict`."""

    ids: Any = None
    nodes: Any = None
    edges: Any = None
    examples: Any = None
    pairs: Any = None
    top_k: int | None = None


def _as_table(ids: Any) -> Any:
    """A list of ids, or one, becomes a table. A path and a table stay as they are."""
    if isinstance(ids, str | os.PathLike | Mapping) or hasattr(ids, "columns"):
        return ids
    try:
        listed = ids.tolist() if isinstance(ids, torch.Tensor | np.generic) else ids
        listed = [listed] if isinstance(listed, int) else listed
        if isinstance(listed, list | tuple) and len(set(map(type, listed))) > 1:
            listed = [None if one is None else str(one) for one in listed]
        return pa.table({"id": listed if isinstance(listed, pa.ChunkedArray) else pa.array(listed)})
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise DglsampError(f"ids must be a list of integers or of texts: {error}") from error


class Service:
    """Questions are made by any number of threads, and answered by one at a time. `device` does the first pass."""

    def __init__(self, opened: OpenedRun, device: torch.device) -> None:
        self.opened, self._device = opened, device
        self._views = cache(partial(served_view, opened, device=device))

    def prepare(self) -> None:
        """Do now what the first answer would do."""
        if isinstance(self.opened.graph, LinkGraph):
            self._views(False)
        else:
            self._rehearse()

    def _rehearse(self) -> None:
        """Load the kernels, index the ids and make the norms' tables, by asking about one node beside no new rows."""
        first = self._asked.examples.node_type.ids[:1]
        list(self.question(Request(ids=first)).answer(CPU))
        with suppress(DglsampError):  # a store that cannot read new rows says so when it is given some
            list(self.question(Request(ids=first, edges=[])).answer(CPU))

    @cached_property
    def _asked(self) -> Graph:
        """The graph of a run that predicts for nodes, with all those as its examples."""
        return self.opened.graph.with_examples(self.opened.examples())

    @cached_property
    def _models(self) -> list[ServedModel]:
        network = self.opened.network
        models = network.models if isinstance(network, Ensemble) else [network]
        return [ServedModel(model, self._asked, self._asked.examples.all, self._device) for model in models]

    @cached_property
    def _splits(self) -> pa.Array | None:
        return self.opened.splits(self._asked)

    @cached_property
    def _last_time(self) -> int:
        return last_time(self.opened.graph.store)

    @cached_property
    def _reader(self) -> "RowReader":
        from dglsamp.store.ingest.additions import RowReader

        store, trained = self.opened.graph.store, self.opened.saved["store"]
        return RowReader(store, None if store.fingerprint == trained["fingerprint"] else trained)

    def _view(self, has_times: bool, device: torch.device) -> LinkView:
        graph = self.opened.graph
        assert isinstance(graph, LinkGraph)
        return self._views(has_times and graph.store.edge_splits is not None)

    def question(self, request: Request) -> Question:
        graph, new = self.opened.graph, None
        if request.ids is not None and request.examples is not None:
            raise DglsampError("give --ids or --examples, not both")
        if all(part is None for part in request):
            raise DglsampError("say what to answer for: give ids, nodes, examples or pairs")
        if request.nodes is not None or request.edges is not None:
            new = NewRows(graph.store, graph.types, self._reader.read(request.nodes, request.edges))
        given = request.examples if request.ids is None else _as_table(request.ids)
        if request.ids is not None and isinstance(given, pa.Table) and not len(given):
            return self._about_nothing(request)
        if isinstance(graph, LinkGraph):
            return LinkAnswers(self.opened, self._view, new).to(request.pairs, request.top_k, given)
        self.opened.refuse_link_questions(request.pairs, request.top_k)
        return self._about_nodes(given, new, request.examples is None)

    def _about_nothing(self, request: Request) -> Question:
        """The columns of an answer, without rows."""
        graph = self.opened.graph if isinstance(self.opened.graph, LinkGraph) else self._asked
        some = self.question(request._replace(ids=graph.examples.node_type.ids[:1]))
        return some._replace(
            size=0, answer=lambda device: ((table[:0], 1.0) for table, _ in some.answer(device))
        )

    def _about_nodes(self, given: Any, new: NewRows | None, with_splits: bool) -> Question:
        store = new.store if new else self._asked.store
        kind = store.node_types[self._asked.examples.node_type.index]
        rows, times, leading = asked_rows(store, kind, given, new)
        with_splits = with_splits and times is None
        if self._asked.is_timed and times is None:
            last = max(self._last_time, new.last_time) if new else self._last_time
            times = usual_times(kind, rows, last, self.opened.asks_at_end)

        def answer(device: torch.device) -> Tables:
            outputs, network = (
                [
                    self._outputs(model, Examples(store, kind, kind, rows, times), new)
                    for model in self._models
                ],
                self.opened.network,
            )
            columns = self.opened.columns(
                network.mean(outputs) if isinstance(network, Ensemble) else outputs[0]
            )
            if with_splits and self._splits is not None:
                columns["split"] = self._splits.take(pa.array(rows, mask=rows >= kind.num_nodes))
            yield beside(leading, columns), 1.0

        return Question(len(rows), "nodes", answer)

    def _outputs(self, served: ServedModel, asked: Examples, new: NewRows | None) -> np.ndarray:
        growth = Growth(served.graph.topology, new) if new else None
        if asked.times is None:
            return served.outputs(asked.nodes_of(asked.all), growth)
        graph = altered(served.graph.grown(growth) if growth else served.graph, _examples=asked)
        return finite(served.evaluator(graph).on(asked.all).table(served.model.embeds).numpy())

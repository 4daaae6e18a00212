"""A run's models and the graph that they predict on, checked against each other."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from dglsamp.config import Config
from dglsamp.graph.examples import Examples
from dglsamp.interop.graph import Graph, open
from dglsamp.nn.custom import ModelSource
from dglsamp.prediction.known import Familiarity
from dglsamp.prediction.output import embedding_columns
from dglsamp.prediction.trained import load
from dglsamp.runtime.run import BEST, RESULT, Run
from dglsamp.store.errors import DglsampError


class OpenedRun:
    """Its arguments are those of `predict`."""

    def __init__(
        self,
        run: Run,
        store: Graph | str | os.PathLike | None,
        model: ModelSource | None,
        embeddings: bool,
        unfinished: bool,
    ) -> None:
        self.run, self.saved, self.gives_embeddings = run, run.description(), embeddings
        _check_finished(run, unfinished)
        self.graph, self.network = served_graph(self.saved, store), load(run, model, embeddings)
        # A model of given examples is asked about now. One of a table's own labels is asked about each row's time.
        self.asks_at_end = bool(self.saved["examples"])

    def examples(self) -> Examples:
        """Every node of the type that the run predicts."""
        return Examples.stored(self.graph.store, self.saved["settings"].get("node_type"), self.asks_at_end)

    def splits(self, graph: Graph) -> Any:
        """Per node of the type, where answers say it."""
        if self.network.embeds or (graph.is_timed and self.asks_at_end):
            return None
        return Familiarity(self.run, self.saved, graph).splits()

    def columns(self, outputs: np.ndarray) -> dict[str, Any]:
        network = self.network
        if network.embeds:
            return embedding_columns(outputs)
        return network.target.columns(outputs, network.cut, self.saved["store"]["classes"])

    def refuse_link_questions(self, pairs: Any, top_k: int | None) -> None:
        if pairs is not None or top_k is not None:
            raise DglsampError(
                f"--pairs and --top-k need a run of --task link or recommend, and {self.run.folder} is none"
            )


def _check_types(trained: dict[str, Any], graph: Graph) -> None:
    def outline(described: dict[str, Any]) -> dict[str, Any]:
        facts = "name", "source", "target", "timed", "weighted"
        return {
            f"{noun} {one['name']!r}": (place, *map(one.get, facts))
            for noun, key in (("node type", "node_types"), ("relation", "relations"))
            for place, one in enumerate(described.get(key, ()))
        } | {"scale of time": described.get("time_scale")}

    ours, theirs = outline(trained), outline(graph.store.description())
    for name in ours | theirs:
        if ours.get(name) != theirs.get(name):
            raise DglsampError(
                f"{graph.store.path} differs from the training store in its {name}: ingest it with the same schema"
            )


def _check_finished(run: Run, unfinished: bool) -> None:
    if run.has(RESULT) or (unfinished and run.has(BEST)):
        return
    otherwise = ", or pass --unfinished to use its best epoch so far" if run.has(BEST) else ""
    raise DglsampError(
        f"{run.folder} has not finished: it is still training, or it stopped. "
        f"Continue it with train --resume{otherwise}"
    )


def served_graph(saved: dict[str, Any], store: Graph | str | os.PathLike | None) -> Graph:
    trained, config = saved["store"], Config(**saved["settings"])
    if store is None:
        if not Path(trained["path"]).exists():
            raise DglsampError(f"the run's store {trained['path']} is gone: say where it is with --store")
        graph = open(trained["path"])
        if trained["fingerprint"] not in (graph.store.fingerprint, *graph.store.ancestors):
            raise DglsampError(
                f"{trained['path']} has changed since training: pass it as --store to use it as it is now"
            )
        if graph.store.fingerprint == trained["fingerprint"]:
            return graph.asked(config) if config.predicts_links else graph
    else:
        graph = open(store)
    if config.predicts_links:
        _check_types(trained, graph)
        if graph.store.directed != trained["directed"]:
            raise DglsampError(
                f"only one of {graph.store.path} and the training store is directed: ingest them alike"
            )
        return graph.asked(config)
    served = graph.store
    if graph.is_typed != bool(saved["reading"].get("types")):
        raise DglsampError(
            f"only one of {served.path} and the training store has types, times or edge features: ingest them alike"
        )
    if graph.is_typed:
        _check_types(trained, graph)
        return graph
    if served.encoding and trained["structure_features"]:
        raise DglsampError(
            f"{served.path} has {served.num_features} features, but the run was trained on no features: "
            "ingest it with --like and the run"
        )
    for kind, has in (("directed", served.directed), ("weighted", served.weights is not None)):
        if has != trained[kind]:
            raise DglsampError(
                f"only one of {served.path} and the training store is {kind}: ingest them alike"
            )
    return graph

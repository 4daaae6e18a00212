"""`dglsamp.predict`: a trained run's exact outputs for every node, under the user's ids and class names."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from dglsamp.config import Config, checked
from dglsamp.graph.examples import Examples
from dglsamp.interop.graph import Graph, LinkGraph, open
from dglsamp.nn.custom import ModelSource
from dglsamp.prediction.known import Familiarity
from dglsamp.prediction.links import LinkAnswers
from dglsamp.prediction.output import WRITERS, embedding_columns, write
from dglsamp.prediction.question import Question, Tables
from dglsamp.prediction.trained import Chunks, Ensemble, TrainedModel, load
from dglsamp.runtime.launch import launch
from dglsamp.runtime.process import memory_errors, reused_memory
from dglsamp.runtime.progress import Report, announced_to, silent
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.run import BEST, RESULT, SETTINGS, Run
from dglsamp.store.errors import DglsampError


def predict(
    run: str | os.PathLike,
    output: str | os.PathLike | None = None,
    *,
    store: Graph | str | os.PathLike | None = None,
    examples: Any = None,
    pairs: Any = None,
    top_k: int | None = None,
    embeddings: bool = False,
    model: ModelSource | None = None,
    device: str = "auto",
    procs: int | None = None,
    sample_on: str = "auto",
    features_on: str = "auto",
    overwrite: bool = False,
    unfinished: bool = False,
    progress: Report | None = None,
) -> Any:
    """Write Parquet or CSV to `output` and return a summary; without `output`, return an Arrow table.

    The columns are `id`, `prediction`, `score_<class>` and `split`; with `embeddings`, `id` and `embedding_<i>`.
    `examples` is a table of `id` and, where the store has times, `time`; its rows are answered in their order.
    A link task's run scores `pairs`, a table of `src`, `dst` and perhaps `time`. Otherwise it lists each node's `top_k`
    likeliest new links, as `id`, `rank`, `prediction` and `score`.
    `store` is another graph, whose features are read in the run's own encoding. A run of your own model needs that
    `model` again, since loading a run executes no code. `unfinished` accepts a run that has not finished, at its best
    epoch so far.
    """
    place = {"sample_on": checked("sample_on", sample_on), "features_on": checked("features_on", features_on)}
    folder = Run(run)
    saved = folder.description()
    path = None if output is None else Path(output).expanduser()
    if path is not None and path.suffix.lower() not in WRITERS:
        raise DglsampError(f"cannot tell the format of {path}: end its name in .parquet or .csv")
    if path is not None and path.is_dir():
        raise DglsampError(f"{path} is a folder: choose another -o")
    if path is not None and path.exists() and not overwrite:
        raise DglsampError(f"{path} exists: pass --overwrite or another -o")
    _check_finished(folder, unfinished)
    graph, network = _served_graph(saved, store), load(folder, model, embeddings)
    if isinstance(graph, LinkGraph):
        assert isinstance(network, TrainedModel)
        question = LinkAnswers(network, graph, place).to(pairs, top_k, examples, embeddings)
    elif pairs is not None or top_k is not None:
        raise DglsampError(
            f"--pairs and --top-k need a run of --task link or recommend, and {folder.folder} is none"
        )
    else:
        question = _about_nodes(folder, saved, network, graph, examples, place)

    def assist(own: torch.device) -> None:
        with memory_errors(), reused_memory():
            for _ in question.assist(own):
                pass

    def lead(own: torch.device) -> Any:
        if not Ranks.current().leads:
            return assist(own)
        report = progress or silent
        report(f"Predicting {question.size:,} {question.noun} on {own}")
        if folder.replacement.has(SETTINGS):
            report(f"The run that is to replace {folder.folder} has not finished, so this is the earlier one")

        def tables() -> Iterator[pa.Table]:
            for table, share in question.answer(own):
                report("Writing predictions", share)
                yield table

        with memory_errors(), reused_memory(), announced_to(report):
            if path is None:
                return pa.concat_tables(tables())
            counted = "nodes" if question.noun == "examples" else question.noun
            return {"output": str(path), counted: question.size} | write(tables(), path)

    return launch(assist, lead, device, procs)


def _about_nodes(
    run: Run,
    saved: dict[str, Any],
    network: TrainedModel | Ensemble,
    graph: Graph,
    examples: Any,
    place: dict[str, str],
) -> Question:
    graph, asked, leading = _questions(graph, saved, examples)

    def outputs(device: torch.device) -> Chunks:
        return network.outputs(graph, asked, device, **place)

    def answer(device: torch.device) -> Tables:
        has_splits = examples is None and not (network.embeds or (graph.is_timed and saved["examples"]))
        splits, done = Familiarity(run, saved, graph).splits() if has_splits else None, 0
        for _, rows in outputs(device):
            span = slice(done, done := done + len(rows))
            if network.embeds:
                columns = embedding_columns(rows)
            else:
                columns = network.target.columns(rows, network.cut, saved["store"]["classes"])
            columns |= {} if splits is None else {"split": splits[span]}
            yield (
                pa.table({name: column[span] for name, column in leading.items()} | columns),
                done / len(asked),
            )

    return Question(len(asked), "nodes" if examples is None else "examples", answer, outputs)


def _questions(graph: Graph, saved: dict[str, Any], given: Any) -> tuple[Graph, np.ndarray, dict[str, Any]]:
    """The graph with its examples, their numbers, and the columns that name them."""
    # A model of given examples is asked about now. One of a table's own labels is asked about each row's time.
    examples = Examples.stored(
        graph.store, saved["settings"].get("node_type"), at_end=bool(saved["examples"])
    )
    if given is None:
        return graph.with_examples(examples), examples.all, {"id": examples.node_type.ids}
    from dglsamp.store.ingest.examples import read_examples

    found = read_examples(given, graph.store, examples.node_type.name, with_labels=False)
    examples, numbers = examples.only(found.rows, found.times)
    return graph.with_examples(examples), numbers, dict(zip(found.given.column_names, found.given.columns))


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


def _served_graph(saved: dict[str, Any], store: Graph | str | os.PathLike | None) -> Graph:
    trained, config = saved["store"], Config(**saved["settings"])
    if store is None:
        if not Path(trained["path"]).exists():
            raise DglsampError(f"the run's store {trained['path']} is gone: say where it is with --store")
        graph = open(trained["path"])
        if graph.store.fingerprint != trained["fingerprint"]:
            raise DglsampError(
                f"{trained['path']} has changed since training: pass it as --store to use it as it is now"
            )
        return graph.asked(config) if config.predicts_links else graph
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

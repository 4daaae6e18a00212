"""`dglsamp.predict`: a trained run's exact outputs for every node, under the user's ids and class names."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch

from dglsamp.config import checked
from dglsamp.interop.graph import Graph, LinkGraph
from dglsamp.nn.custom import ModelSource
from dglsamp.prediction.link_views import whole_view
from dglsamp.prediction.links import LinkAnswers
from dglsamp.prediction.opened import OpenedRun
from dglsamp.prediction.output import WRITERS, beside, write
from dglsamp.prediction.question import Question, Tables, asked_rows
from dglsamp.prediction.service import Request, Service
from dglsamp.prediction.trained import Chunks
from dglsamp.runtime.launch import launch
from dglsamp.runtime.process import choose_device, memory_errors, reused_memory
from dglsamp.runtime.progress import Report, announced_to, silent
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.run import SETTINGS, Run
from dglsamp.store.errors import DglsampError


def predict(
    run: str | os.PathLike,
    output: str | os.PathLike | None = None,
    *,
    store: Graph | str | os.PathLike | None = None,
    ids: Any = None,
    nodes: Any = None,
    edges: Any = None,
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
    With `ids`, `nodes` or `edges`, it answers as a `Predictor` does.
    `store` is another graph, whose features are read in the run's own encoding. A run of your own model needs that
    `model` again, since loading a run executes no code. `unfinished` accepts a run that has not finished, at its best
    epoch so far.
    """
    place = {"sample_on": checked("sample_on", sample_on), "features_on": checked("features_on", features_on)}
    folder = Run(run)
    folder.description()
    path = None if output is None else Path(output).expanduser()
    if path is not None and path.suffix.lower() not in WRITERS:
        raise DglsampError(f"cannot tell the format of {path}: end its name in .parquet or .csv")
    if path is not None and path.is_dir():
        raise DglsampError(f"{path} is a folder: choose another -o")
    if path is not None and path.exists() and not overwrite:
        raise DglsampError(f"{path} exists: pass --overwrite or another -o")
    opened = OpenedRun(folder, store, model, embeddings, unfinished)
    if ids is not None or nodes is not None or edges is not None:
        if procs not in (None, 1):
            raise DglsampError("one process answers for --ids, --nodes and --edges: leave --procs out")
        request = Request(ids, nodes, edges, examples, pairs, top_k)
        question, procs = Service(opened, choose_device(device)).question(request), 1
    elif isinstance(opened.graph, LinkGraph):
        question = LinkAnswers(opened, partial(whole_view, opened, place)).to(pairs, top_k, examples)
    else:
        opened.refuse_link_questions(pairs, top_k)
        question = _about_nodes(opened, examples, place)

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


def _about_nodes(opened: OpenedRun, given: Any, place: dict[str, str]) -> Question:
    examples = opened.examples()
    rows, times, leading = asked_rows(opened.graph.store, examples.node_type, given)
    examples, asked = (examples, examples.all) if given is None else examples.only(rows, times)
    graph = opened.graph.with_examples(examples)

    def outputs(device: torch.device) -> Chunks:
        return opened.network.outputs(graph, asked, device, **place)

    def answer(device: torch.device) -> Tables:
        splits, done = opened.splits(graph) if given is None else None, 0
        for _, rows in outputs(device):
            span = slice(done, done := done + len(rows))
            columns = opened.columns(rows) | ({} if splits is None else {"split": splits[span]})
            yield beside(leading[span], columns), done / len(asked)

    return Question(len(asked), "nodes" if given is None else "examples", answer, outputs)

"""`dglsamp.predict`: a trained run's exact outputs for every node, under the user's ids and class names."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from dglsamp.graph import Graph, open
from dglsamp.nn.model import Model
from dglsamp.ranks import Ranks
from dglsamp.scaling import Scaler
from dglsamp.settings import Settings
from dglsamp.store.errors import DglsampError
from dglsamp.training.inference import Inference
from dglsamp.training.inputs import Inputs, Reading
from dglsamp.training.launch import launch
from dglsamp.training.output import WRITERS, write
from dglsamp.training.process import memory_errors, reused_memory
from dglsamp.training.run import BEST, RESULT, SETTINGS, Run
from dglsamp.training.setup import build_model
from dglsamp.training.train import silent
from dglsamp.training.trainer import Report
from dglsamp.waits import announced_to


def predict(
    run: str | os.PathLike,
    output: str | os.PathLike | None = None,
    *,
    store: Graph | str | os.PathLike | None = None,
    embeddings: bool = False,
    model: Any = None,
    device: str = "auto",
    procs: int | None = None,
    overwrite: bool = False,
    unfinished: bool = False,
    progress: Report | None = None,
) -> Any:
    """Write Parquet or CSV to `output` and return a summary; without `output`, return an Arrow table.

    The columns are `id`, `prediction` and `score_<class>`; with `embeddings`, `id` and `embedding_<i>`.
    `store` is another graph, whose features are read in the run's own encoding. A run of your own model needs that
    `model` again, since loading a run executes no code. `unfinished` accepts a run that has not finished, at its best
    epoch so far.
    """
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
    graph = Reading(**saved["reading"]).of(_served_graph(saved["store"], store))
    known = _known_nodes(folder, saved, graph)
    encoding = (
        None if graph.store.fingerprint == saved["store"]["fingerprint"] else saved["store"]["encoding"]
    )
    network = _trained_model(folder, saved, model, embeddings)
    embeddings = embeddings or not saved["store"]["classes"]

    def outputs(own: torch.device) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
        inputs = Inputs(graph, Scaler(**saved["scaler"]), network.to(own), own, known, encoding)
        inference = Inference(network, inputs, np.arange(graph.num_nodes()), Ranks.current())
        for nodes, rows in inference(embeddings):
            if not rows.isfinite().all():
                raise DglsampError(
                    "the model's outputs are not finite: train with a lower --lr, or look for huge features"
                )
            yield nodes, rows

    def assist(own: torch.device) -> None:
        with memory_errors(), reused_memory():
            for _ in outputs(own):
                pass

    def lead(own: torch.device) -> Any:
        if not Ranks.current().leads:
            return assist(own)
        report = progress or silent
        report(f"Predicting {graph.num_nodes():,} nodes on {own}")
        if folder.replacement.has(SETTINGS):
            report(f"The run that is to replace {folder.folder} has not finished, so this is the earlier one")

        def tables() -> Iterator[pa.Table]:
            for nodes, rows in outputs(own):
                report("Writing predictions", (nodes[-1] + 1) / graph.num_nodes())
                ids = graph.store.ids.slice(nodes[0], len(nodes))
                yield pa.table({"id": ids} | _columns(rows, network, saved["store"], embeddings))

        with memory_errors(), reused_memory(), announced_to(report):
            if path is None:
                return pa.concat_tables(tables())
            return {"output": str(path), "nodes": graph.num_nodes()} | write(tables(), path)

    return launch(assist, lead, device, procs)


def _check_finished(run: Run, unfinished: bool) -> None:
    if run.has(RESULT) or (unfinished and run.has(BEST)):
        return
    otherwise = ", or pass --unfinished to use its best epoch so far" if run.has(BEST) else ""
    raise DglsampError(
        f"{run.folder} has not finished: it is still training, or it stopped. "
        f"Continue it with train --resume{otherwise}"
    )


def _known_nodes(run: Run, saved: dict[str, Any], graph: Graph) -> np.ndarray | None:
    """For made features, the mask of the nodes that were in the graph that trained."""
    trained = saved["store"]
    if not (trained["structure_features"] and saved["reading"]["known_nodes"]):
        return None
    if graph.store.fingerprint == trained["fingerprint"] and not saved["settings"]["inductive"]:
        return None
    ids, known = graph.store.ids, run.ids()
    if ids.type != known.type:  # one new id that is no number makes all of them text
        ids, known = ids.cast(pa.large_string()), known.cast(pa.large_string())
    return pc.is_in(ids, value_set=known).to_numpy(zero_copy_only=False)


def _served_graph(trained: dict[str, Any], store: Any) -> Graph:
    if store is None:
        if not Path(trained["path"]).exists():
            raise DglsampError(f"the run's store {trained['path']} is gone: say where it is with --store")
        graph = open(trained["path"])
        if graph.store.fingerprint != trained["fingerprint"]:
            raise DglsampError(
                f"{trained['path']} has changed since training: pass it as --store to use it as it is now"
            )
        return graph
    graph = open(store)
    served = graph.store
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


def _trained_model(run: Run, saved: dict[str, Any], custom: Any, embeddings: bool) -> Model:
    s = Settings(**saved["settings"])
    if s.model and custom is None:
        raise DglsampError(
            f"the run is of a model of your own, and loading a run executes no code: pass --model {s.model}"
        )
    if custom is not None and not s.model:
        raise DglsampError("the run is of a built-in model: leave --model out")
    if s.model and embeddings:
        raise DglsampError("--embeddings needs a built-in model: a model of your own shows only its output")
    if (
        getattr(s, "unsupervised", False)
        and saved["store"]["classes"]
        and not (embeddings or run.has(RESULT))
    ):
        raise DglsampError(
            "the run stopped before its classifier was fitted: --resume it, or ask for --embeddings"
        )
    if not saved["reading"]["top_embeds"]:
        s.unsupervised = False  # its layers are a classifier's, and it embeds as one does
    with torch.random.fork_rng([]):
        trained = saved["store"]
        model = build_model(s, trained["features"], len(trained["classes"]), trained["multilabel"], custom)
    try:
        model.load_state_dict(run.tensors(BEST))
    except (RuntimeError, TypeError) as error:
        raise DglsampError(f"the weights in {run.folder} do not fit the model: {error}") from error
    return model


def _columns(rows: torch.Tensor, model: Model, trained: dict[str, Any], embeddings: bool) -> dict[str, Any]:
    if embeddings:
        return {f"embedding_{i}": column for i, column in enumerate(rows.T.contiguous().cpu().numpy())}
    classes = pa.array(trained["classes"])
    if trained["multilabel"]:
        scores, chosen = rows.sigmoid(), (rows > model.threshold).cpu().numpy()
        offsets = np.concatenate([[0], np.cumsum(chosen.sum(1))])
        prediction = pa.ListArray.from_arrays(offsets, classes.take(np.nonzero(chosen)[1]))
    else:
        scores, prediction = rows.softmax(1), classes.take(rows.argmax(1).cpu().numpy())
    names = (f"score_{name}" for name in trained["classes"])
    return {"prediction": prediction} | dict(zip(names, scores.T.contiguous().cpu().numpy()))

"""`dglsamp.predict`: a trained run's exact outputs for every node, under the user's ids and class names."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from dglsamp.config import Config, checked
from dglsamp.features.scaling import Scaler
from dglsamp.inference.inputs import GraphReading, Inputs, features_in
from dglsamp.inference.layerwise import Evaluator
from dglsamp.interop.graph import Graph, open
from dglsamp.methods import method_named
from dglsamp.nn.custom import ModelSource
from dglsamp.nn.model import Model
from dglsamp.prediction.known import known_in, known_nodes, split_names
from dglsamp.prediction.output import WRITERS, write
from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.launch import launch
from dglsamp.runtime.process import memory_errors, reused_memory
from dglsamp.runtime.progress import Report, announced_to, silent
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.run import BEST, RESULT, SETTINGS, UNAIDED, Run
from dglsamp.runtime.transfer import send
from dglsamp.store.errors import DglsampError
from dglsamp.tasks.context import context_groups, context_table
from dglsamp.tasks.residuals import prepare_model, spread_residuals
from dglsamp.tasks.targets import described_target
from dglsamp.tasks.targets.base import Target, cut_of


def predict(
    run: str | os.PathLike,
    output: str | os.PathLike | None = None,
    *,
    store: Graph | str | os.PathLike | None = None,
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
    `store` is another graph, whose features are read in the run's own encoding. A run of your own model needs that
    `model` again, since loading a run executes no code. `unfinished` accepts a run that has not finished, at its best
    epoch so far.
    """
    place = {"sample_on": checked("sample_on", sample_on), "features_on": checked("features_on", features_on)}
    folder = Run(run)
    saved = folder.description()
    trained = saved["store"]
    path = None if output is None else Path(output).expanduser()
    if path is not None and path.suffix.lower() not in WRITERS:
        raise DglsampError(f"cannot tell the format of {path}: end its name in .parquet or .csv")
    if path is not None and path.is_dir():
        raise DglsampError(f"{path} is a folder: choose another -o")
    if path is not None and path.exists() and not overwrite:
        raise DglsampError(f"{path} exists: pass --overwrite or another -o")
    _check_finished(folder, unfinished)
    graph = GraphReading(**saved["reading"]).of(_served_graph(trained, store))
    present = known_nodes(folder, saved, graph)
    encoding = None if graph.store.fingerprint == trained["fingerprint"] else trained["encoding"]
    config, target = Config(**saved["settings"]), saved["target"] and described_target(saved["target"])
    network = _trained_model(folder, saved, config, target, model, embeddings)
    embeddings = embeddings or not target

    def outputs(own: torch.device) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
        scaler, ranks = Scaler(**saved["scaler"]), Ranks.current()
        if ranks.size > 1:
            weights = (
                tensor.cpu().flatten().view(torch.uint8).numpy() for tensor in network.state_dict().values()
            )
            (keys,) = ranks.by_rank([derive_key(saved, graph.store.fingerprint, embeddings, place, *weights)])
            if len(set(keys)) > 1:
                raise DglsampError(
                    "the ranks have different runs, stores or options: give every machine the same"
                )
        context = None
        if not (embeddings or config.plain):
            known = known_in(graph, folder, saved, target, present)
            context = context_table(graph, features_in(graph, encoding), config, target, known)
            if not len(known.nodes if config.label_hops else known.trained) and folder.has(UNAIDED):
                network.load_state_dict(folder.tensors(UNAIDED))
        inputs = Inputs(
            graph, scaler, network.to(own), own, present, encoding, context=context, ranks=ranks, **place
        )
        evaluator, correction = Evaluator(network, inputs, ranks), None
        if not embeddings and (weight := float(getattr(network, "correction", 0))) and len(known.nodes):
            correction = weight * spread_residuals(evaluator, known.nodes, target.encoded(known.labels))
        for nodes, rows in evaluator.on(np.arange(graph.num_nodes()))(embeddings):
            if correction is not None:
                rows = rows + send(correction[nodes], own)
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
                if embeddings:
                    columns = {
                        f"embedding_{i}": part for i, part in enumerate(rows.T.contiguous().cpu().numpy())
                    }
                else:
                    columns = target.columns(rows.cpu().numpy(), cut_of(network), trained["classes"])
                    columns["split"] = split_names(graph, saved, nodes)
                yield pa.table({"id": ids} | columns)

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


def _served_graph(trained: dict[str, Any], store: Graph | str | os.PathLike | None) -> Graph:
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


def _trained_model(
    run: Run,
    saved: dict[str, Any],
    config: Config,
    target: Target | None,
    custom: ModelSource | None,
    embeddings: bool,
) -> Model:
    if config.model and custom is None:
        raise DglsampError(
            f"the run is of a model of your own, and loading a run executes no code: pass --model {config.model}"
        )
    if custom is not None and not config.model:
        raise DglsampError("the run is of a built-in model: leave --model out")
    if config.model and embeddings:
        raise DglsampError("--embeddings needs a built-in model: a model of your own shows only its output")
    if config.unsupervised and target and not (embeddings or run.has(RESULT)):
        raise DglsampError(
            "the run stopped before its classifier was fitted: --resume it, or ask for --embeddings"
        )
    if not saved["reading"]["top_embeds"]:
        # Its layers are a classifier's, and it embeds as one does.
        config = replace(config, unsupervised=False)
    with torch.random.fork_rng([]):
        features, outputs = saved["store"]["features"], target.width if target else 0
        model = method_named(config.method).model(
            config, features, outputs, custom, context_groups(config, target)
        )
    if target:
        prepare_model(model, target, config)
    try:
        model.load_state_dict(run.tensors(BEST))
    except (RuntimeError, TypeError) as error:
        raise DglsampError(f"the weights in {run.folder} do not fit the model: {error}") from error
    return model

"""`dglsamp.predict`: a trained run's exact outputs for every node, under the user's ids and class names."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from dglsamp.config import checked
from dglsamp.interop.graph import Graph, open
from dglsamp.nn.custom import ModelSource
from dglsamp.prediction.known import Familiarity
from dglsamp.prediction.output import WRITERS, write
from dglsamp.prediction.trained import Chunks, load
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
    graph, network = _served_graph(trained, store), load(folder, model, embeddings)

    def outputs(own: torch.device) -> Chunks:
        return network.outputs(graph, np.arange(graph.num_nodes()), own, **place)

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
            splits = Familiarity(folder, saved, graph).splits()
            for nodes, rows in outputs(own):
                report("Writing predictions", (nodes[-1] + 1) / graph.num_nodes())
                ids = graph.store.ids.slice(nodes[0], len(nodes))
                if network.embeds:
                    columns = {f"embedding_{i}": part for i, part in enumerate(np.ascontiguousarray(rows.T))}
                else:
                    columns = network.target.columns(rows, network.cut, trained["classes"])
                    columns["split"] = splits.slice(nodes[0], len(nodes))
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

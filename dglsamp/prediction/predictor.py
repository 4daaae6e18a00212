"""`dglsamp.Predictor`: a run that is opened once, and then answers small requests quickly."""

import copy
import os
import threading
from typing import Any

import pyarrow as pa
import torch

from dglsamp.interop.graph import Graph
from dglsamp.nn.custom import CustomModel, ModelSource
from dglsamp.prediction.opened import OpenedRun
from dglsamp.prediction.service import Request, Service
from dglsamp.prediction.trained import TrainedModel
from dglsamp.runtime.process import allowed_threads, choose_device, memory_errors, reused_memory
from dglsamp.runtime.progress import Report, announced_to, silent
from dglsamp.runtime.run import Run
from dglsamp.runtime.transfer import CPU


class Predictor:
    """A trained run and its store, safe to call from threads. Its arguments are those of `dglsamp.predict`.

    The first opening computes each layer for all nodes, on `device`, and keeps that in the cache. Requests are then
    answered on the CPU. It goes on with the weights and the version of the store that it opened.
    """

    def __init__(
        self,
        run: str | os.PathLike,
        *,
        store: Graph | str | os.PathLike | None = None,
        embeddings: bool = False,
        model: ModelSource | None = None,
        device: str = "auto",
        unfinished: bool = False,
        progress: Report | None = None,
    ) -> None:
        self._opened = OpenedRun(Run(run), store, model, embeddings, unfinished)
        self._service, self._lock = Service(self._opened, choose_device(device)), threading.Lock()
        network = self._opened.network
        own = copy.deepcopy(
            (network if isinstance(network, TrainedModel) else network.models[0]).network
        ).eval()
        #: The trained torch module. It is a copy, so changing it changes no answer.
        self.model: torch.nn.Module = own.module if isinstance(own, CustomModel) else own
        with allowed_threads(), memory_errors(), reused_memory(), announced_to(progress or silent):
            self._service.prepare()

    def predict(
        self,
        ids: Any = None,
        *,
        nodes: Any = None,
        edges: Any = None,
        examples: Any = None,
        pairs: Any = None,
        top_k: int | None = None,
    ) -> pa.Table:
        """The rows of `dglsamp.predict` for a list of `ids`, or for `examples` or `pairs`, in the order asked.

        `nodes` and `edges` are rows that the store lacks, in the columns of the tables that it was made from. For a
        typed store, each is a dict from a type's or a relation's name to its rows. They count for this request alone.
        With nothing else to answer for, it answers for the new nodes. A link task's run gives each id's `top_k` list.
        """
        question = self._service.question(Request(ids, nodes, edges, examples, pairs, top_k))
        with self._lock, memory_errors():
            return pa.concat_tables(table for table, _ in question.answer(CPU))

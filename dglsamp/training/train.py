"""`dglsamp.train`: one run, from its options to its folder."""

from __future__ import annotations

import os
import statistics
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import torch

from dglsamp.graph import Graph, open
from dglsamp.nn.custom import name_of
from dglsamp.options import flag
from dglsamp.ranks import Ranks
from dglsamp.scaling import Scaler
from dglsamp.settings import Settings, checked_options, chosen
from dglsamp.store.errors import DglsampError, Interrupted
from dglsamp.training.classification import require_classes
from dglsamp.training.inputs import Reading
from dglsamp.training.launch import launch
from dglsamp.training.process import memory_errors, reused_memory, stop_requests
from dglsamp.training.run import BEST, CHECKPOINT, METRICS, RESULT, SETTINGS, Run, default_folder
from dglsamp.training.setup import Setup
from dglsamp.training.trainer import Report, Trainer
from dglsamp.waits import announced_to

DEFAULT_METHOD = "sage"
_MAY_CHANGE_ON_RESUME = ("epochs", "patience", "seconds")
_CHECKPOINT_SECONDS = 1.0
_CHECKPOINT_SHARE = 0.02  # of the time, at most


def silent(text: str, share: float | None = None) -> None:
    pass


def train(
    graph: Graph | str | os.PathLike,
    method: str | None = None,
    output: str | os.PathLike | None = None,
    *,
    preset: str | None = None,
    model: Any = None,
    device: str = "auto",
    procs: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: Report | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train on a store, write the run folder `output`, and return the result.

    `options` are the command's, with underscores: `epochs=20, fanouts=[25, 10]`. `model` is a torch module of
    your own (which ends with the best weights), its class, or "package.module:Class". `progress(text, share)`
    is called as the run goes on.
    """
    if resume and overwrite:
        raise DglsampError("give --resume or --overwrite, not both")
    job = _Job(open(graph), method, output, preset, model, resume, overwrite, options)
    if not resume:
        job.fresh_settings()  # a mistake in the options shows before any rank starts
    return launch(partial(job.run, silent), partial(job.run, progress or silent), device, procs)


@dataclass
class _Job:
    graph: Graph
    method: str | None
    output: str | os.PathLike | None
    preset: str | None
    model: Any
    resume: bool
    overwrite: bool
    options: dict[str, Any]

    @property
    def model_name(self) -> str | None:
        return None if self.model is None else name_of(self.model)

    def fresh_settings(self) -> Settings:
        s = chosen(self.method or DEFAULT_METHOD, self.preset, self.model_name, self.options)
        if not getattr(s, "unsupervised", False):
            require_classes(self.graph)
        return s

    def resumed_settings(self, saved: dict[str, Any]) -> Settings:
        if saved["store"]["fingerprint"] != self.graph.store.fingerprint:
            raise DglsampError(
                f"the run began on another store than {self.graph.store.path}, so it cannot resume"
            )
        if not saved["reading"]["top_embeds"]:
            raise DglsampError(
                "in run format 1, --unsupervised --no-l2-norm gave a model with no layer for the embedding, so this "
                "run cannot resume: train it again with --overwrite"
            )
        s = Settings(**saved["settings"])
        if s.model and not self.model:
            raise DglsampError(f"the run trains a model of your own: pass --model {s.model} again")
        named = {"method": self.method, "preset": self.preset, "model": self.model_name}
        for name, value in (named | checked_options(self.method or s.method, self.options)).items():
            if name in _MAY_CHANGE_ON_RESUME:
                setattr(s, name, value)
            elif value is not None and value != getattr(s, name):
                raise DglsampError(
                    f"the run has {flag(name)} {getattr(s, name)}; --resume cannot change it to {value}"
                )
        return s

    def run(self, report: Report, device: torch.device) -> dict[str, Any]:
        ranks = Ranks.current()
        report = report if ranks.leads else silent
        with ExitStack() as stack:
            stack.enter_context(memory_errors())
            stack.enter_context(reused_memory())
            stack.enter_context(announced_to(report))
            stack.enter_context(torch.random.fork_rng([device] * (device.type == "cuda")))
            stack.enter_context(torch.enable_grad())
            folder, working, fingerprint, saved, state = ranks.from_leader(lambda: self._claim(stack))
            if ranks.add(fingerprint != self.graph.store.fingerprint)[0]:
                raise DglsampError("the ranks have opened different stores: give every machine the same one")
            kept = (Reading(**saved["reading"]), Scaler(**saved["scaler"])) if saved else (None, None)
            run, s = Run(working), self.resumed_settings(saved) if saved else self.fresh_settings()
            place = f"{device} with {ranks.size} ranks" if ranks.size > 1 else str(device)
            report(f"{'Resuming' if state else 'Training'} {s.method} on {place}, into {folder}")
            if working != folder:
                report("The run that is there stays until this one has finished")
            setup = Setup(self.graph, s, device, ranks, self.model, *kept)
            trainer = Trainer(setup)
            if state:
                trainer.restore(state)
            del state
            ids = setup.graph.store.ids if setup.keeps_ids else None
            ranks.from_leader(lambda: run.begin(_description(setup), bool(saved), ids))
            return _fit(trainer, run, folder, report)

    def _claim(self, stack: ExitStack) -> tuple[str, str, str, dict | None, dict | None]:
        store = self.graph.store
        named = Run(self.output or default_folder(store.path, self.method or DEFAULT_METHOD, self.resume))
        run = stack.enter_context(named.claimed(self.resume, self.overwrite))
        saved = run.description() if self.resume and run.has(SETTINGS) else None
        state = run.tensors(CHECKPOINT) if saved and run.has(CHECKPOINT) else None
        return str(named.folder), str(run.folder), store.fingerprint, saved, state


def _description(setup: Setup) -> dict[str, Any]:
    """What resuming and predicting need, besides weights."""
    store = setup.whole.graph.store
    return {
        "settings": vars(setup.s),
        "store": {
            "path": str(store.path),
            "fingerprint": store.fingerprint,
            "features": setup.graph.num_features,
            "structure_features": not store.encoding,
            "multilabel": store.multilabel,
            **store.description(),
            "classes": store.classes if setup.outputs else [],
        },
        "scaler": asdict(setup.scaler),
        "reading": asdict(setup.reading),
    }


def _fit(trainer: Trainer, run: Run, folder: str, report: Report) -> dict[str, Any]:
    """`folder` is where `run` will lie once it has finished."""
    ranks, due = trainer.ranks, 0.0

    def save() -> None:
        nonlocal due
        start = time.monotonic()
        run.write_tensors(CHECKPOINT, trainer.state())
        if trainer.at.best_weights is not None:
            run.write_tensors(BEST, trainer.at.best_weights)
        run.write_json(METRICS, trainer.at.metrics)
        due = time.monotonic() + max(_CHECKPOINT_SECONDS, (time.monotonic() - start) / _CHECKPOINT_SHARE)

    def save_if_due() -> None:
        if ranks.leads and time.monotonic() >= due:
            save()

    with stop_requests() as stop_asked:
        trainer.fit(report, save_if_due, stop_asked)
        ranks.from_leader(save)
    if trainer.interrupted:
        raise Interrupted(f"Stopped in epoch {trainer.at.epoch + 1}. Continue {folder} with --resume.")
    report("Scoring the best epoch on the test nodes", 1.0)
    at = trainer.at
    result = {
        "method": trainer.s.method,
        **trainer.conclude(),
        "epochs": at.epoch,
        "best_epoch": at.best and at.best["epoch"],
        "seconds_per_epoch": statistics.median(row["seconds"] / row["share"] for row in at.metrics),
        "device": trainer.setup.device.type,
        "procs": ranks.size,
        "run": folder,
    }

    def publish() -> dict[str, Any]:
        run.write_tensors(BEST, {name: tensor.cpu() for name, tensor in trainer.model.state_dict().items()})
        run.write_json(RESULT, result)
        return result

    return ranks.from_leader(publish)

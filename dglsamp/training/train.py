"""`dglsamp.train`: one run, from its options to its folder."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import torch

from dglsamp.config import Config, flag
from dglsamp.features.scaling import Scaler
from dglsamp.inference.inputs import GraphReading
from dglsamp.interop.graph import Graph, open
from dglsamp.methods.defaults import checked_options, configure
from dglsamp.nn.custom import ModelSource, name_of
from dglsamp.runtime.launch import launch
from dglsamp.runtime.process import memory_errors, reused_memory, stop_requests
from dglsamp.runtime.progress import Report, announced_to, silent
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.run import BEST, CHECKPOINT, METRICS, SETTINGS, Run, default_folder
from dglsamp.store.errors import DglsampError, Interrupted
from dglsamp.training.description import begin_run
from dglsamp.training.earlier import NOT_INHERITED, EarlierRun
from dglsamp.training.examples import with_examples_file
from dglsamp.training.first_run import check_once
from dglsamp.training.result import publish
from dglsamp.training.setup import Setup, checked_graph
from dglsamp.training.tensorboard import logging_to, require_tensorboard
from dglsamp.training.trainer import Trainer

type Callback = Callable[[dict[str, Any]], object]

DEFAULT_METHOD = "sage"
_MAY_CHANGE_ON_RESUME = (*NOT_INHERITED, "examples")
_CHECKPOINT_SECONDS = 1.0
_CHECKPOINT_SHARE = 0.02  # of the time, at most


def train(
    graph: Graph | str | os.PathLike,
    method: str | None = None,
    output: str | os.PathLike | None = None,
    *,
    preset: str | None = None,
    model: ModelSource | None = None,
    init: str | os.PathLike | None = None,
    device: str = "auto",
    procs: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: Report | None = None,
    callback: Callback | None = None,
    tensorboard: str | os.PathLike | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train on a store, write the run folder `output`, and return the result.

    `options` are the command's, with underscores: `epochs=20, fanouts=[25, 10]`. `model` is a torch module of
    your own (which ends with the best weights), its class, or "package.module:Class". `init` is an earlier run,
    whose options and weights this one starts from. `progress(text, share)` is called as the run goes on, and
    `callback(row)` after each epoch, with its line of metrics.jsonl. Both are called on the first rank alone, which
    also logs to the folder `tensorboard`.
    """
    if resume and overwrite:
        raise DglsampError("give --resume or --overwrite, not both")
    if tensorboard is not None:
        require_tensorboard()
    job = _Job(
        open(graph),
        method,
        output,
        preset,
        model,
        init,
        resume,
        overwrite,
        tensorboard,
        with_examples_file(options),
    )
    if not resume:
        job.fresh_config()  # a mistake in the options shows before any rank starts
    return launch(
        partial(job.run, silent, None), partial(job.run, progress or silent, callback), device, procs
    )


@dataclass
class _Job:
    graph: Graph
    method: str | None
    output: str | os.PathLike | None
    preset: str | None
    model: ModelSource | None
    init: str | os.PathLike | None
    resume: bool
    overwrite: bool
    tensorboard: str | os.PathLike | None
    options: dict[str, Any]

    @property
    def model_name(self) -> str | None:
        return None if self.model is None else name_of(self.model)

    @property
    def named(self) -> dict[str, Any]:
        return {"method": self.method, "preset": self.preset, "model": self.model_name}

    def fresh_config(self) -> Config:
        if self.init is None:
            config = configure(self.method or DEFAULT_METHOD, self.preset, self.model_name, **self.options)
        else:
            config = EarlierRun(self.init).config(self.graph.store, self.named, self.options)
            self.method = config.method
        self.graph = checked_graph(self.graph, config)
        return config

    def resumed_config(self, saved: dict[str, Any]) -> Config:
        if saved["store"]["fingerprint"] != self.graph.store.fingerprint:
            raise DglsampError(
                f"the run began on another store than {self.graph.store.path}, so it cannot resume"
            )
        if not saved["reading"]["top_embeds"]:
            raise DglsampError(
                "in run format 1, --unsupervised --no-l2-norm gave a model with no layer for the embedding, so this "
                "run cannot resume: train it again with --overwrite"
            )
        if "ensemble" in saved:
            raise DglsampError("the run averages several models that tune has finished, so it cannot resume")
        config = Config(**saved["settings"])
        if config.model and not self.model:
            raise DglsampError(f"the run trains a model of your own: pass --model {config.model} again")
        for name, value in (self.named | checked_options(self.method or config.method, self.options)).items():
            if name in _MAY_CHANGE_ON_RESUME:
                config = replace(config, **{name: value})
            elif value is not None and value != (kept := getattr(config, name)):
                raise DglsampError(f"the run has {flag(name)} {kept}; --resume cannot change it to {value}")
        self.graph = self.graph.asked(config)
        if self.graph.examples.digest != saved["examples"]:
            raise DglsampError(
                f"the run began on other examples than those of {config.examples}, so it cannot resume"
            )
        return config

    def run(self, report: Report, callback: Callback | None, device: torch.device) -> dict[str, Any]:
        ranks = Ranks.current()
        report = report if ranks.leads else silent
        with ExitStack() as stack:
            stack.enter_context(memory_errors())
            stack.enter_context(reused_memory())
            stack.enter_context(announced_to(report))
            stack.enter_context(torch.random.fork_rng([device] if device.type == "cuda" else []))
            stack.enter_context(torch.enable_grad())
            folder, working, fingerprint, saved, state = ranks.from_leader(lambda: self._claim(stack))
            if ranks.add(fingerprint != self.graph.store.fingerprint)[0]:
                raise DglsampError("the ranks have opened different stores: give every machine the same one")
            kept = (
                (GraphReading.described(saved["reading"]), Scaler(**saved["scaler"]))
                if saved
                else (None, None)
            )
            run, config = Run(working), self.resumed_config(saved) if saved else self.fresh_config()
            # A class's name may not survive pickling.
            options = asdict(config) | {"model": bool(config.model), "examples": self.graph.examples.digest}
            if ranks.add(ranks.from_leader(lambda: options) != options)[0]:
                raise DglsampError(
                    "the ranks were given different options. To make each process a run of its own, pass --procs 1"
                )
            place = f"{device} with {ranks.size} ranks" if ranks.size > 1 else str(device)
            report(f"{'Resuming' if state else 'Training'} {config.method} on {place}, into {folder}")
            if working != folder:
                report("The run that is there stays until this one has finished")
            setup = Setup(self.graph, config, device, ranks, self.model, *kept)
            init = saved.get("init", {}).get("run") if saved else self.init
            if earlier := EarlierRun(init) if init and not state else None:
                earlier.start(setup, self.model)
            check_once(setup)
            trainer = Trainer(setup)
            if state:
                trainer.restore(state)
            del state
            ranks.from_leader(lambda: begin_run(run, setup, saved, earlier))
            callbacks = [callback] if callback and ranks.leads else []
            if (logs := self.tensorboard) is not None:
                first_epoch = trainer.at.epoch + 1
                ranks.from_leader(
                    lambda: callbacks.append(stack.enter_context(logging_to(logs, first_epoch)))
                )
            _fit(trainer, run, folder, report, callbacks)
            result = publish(trainer, run, folder, report)
        ranks.add(0)  # no rank goes on to read the run before the leader has moved it into place
        return result

    def _claim(self, stack: ExitStack) -> tuple[str, str, str, dict | None, dict | None]:
        store = self.graph.store
        named = Run(self.output or default_folder(store.path, self.method or DEFAULT_METHOD, self.resume))
        run = stack.enter_context(named.claimed(self.resume, self.overwrite))
        saved = run.description() if self.resume and run.has(SETTINGS) else None
        state = run.tensors(CHECKPOINT) if saved and run.has(CHECKPOINT) else None
        return str(named.folder), str(run.folder), store.fingerprint, saved, state


def _fit(trainer: Trainer, run: Run, folder: str, report: Report, callbacks: list[Callback]) -> None:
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

    def call_back(row: dict[str, Any]) -> None:
        for callback in callbacks:
            callback(dict(row))

    with stop_requests() as stop_asked:
        trainer.fit(report, save_if_due, stop_asked, call_back)
        ranks.from_leader(save)
    if trainer.interrupted:
        raise Interrupted(f"Stopped in epoch {trainer.at.epoch + 1}. Continue {folder} with --resume.")

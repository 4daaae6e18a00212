"""The training loop, the same for every method, device and number of ranks."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from dglsamp.runtime.keys import derive_key
from dglsamp.runtime.progress import Report, silent
from dglsamp.runtime.run import Diverged
from dglsamp.store.errors import DglsampError
from dglsamp.tasks.base import Batch, Score, Task
from dglsamp.tasks.metrics import sign_of
from dglsamp.training.adam import Adam
from dglsamp.training.gradient import average_over_ranks, average_rows_over_ranks, backward
from dglsamp.training.replay import Replay
from dglsamp.training.schedule import is_due, is_large
from dglsamp.training.setup import Setup

_STEPS_BETWEEN_READS = 32  # of the other ranks' stop flags, on a GPU
_SCORES_BETWEEN_UNAIDED = 4
_LONG_EPOCH = 100  # steps
_LEAST_GAIN, _LEAST_LONG_FALL = 1e-3, 0.05  # shares of a score or a loss that renew the patience
_AVERAGE_RATE = 10  # the average of the weights spans about one in so many steps


@dataclass
class Position:
    """Where the run stands. With the weights, the optimiser and the model's memory, this is all its state."""

    epoch: int = 0
    step: int = 0
    ranks: int = 1
    snapshot: torch.Tensor | None = None  # the sampler's weights when this epoch began
    tally: dict[str, Any] = field(default_factory=dict)  # this epoch's sums so far
    metrics: list[dict[str, Any]] = field(default_factory=list)  # a row for each finished epoch
    best: dict[str, Any] | None = None  # the row whose weights are kept
    best_weights: dict[str, torch.Tensor] | None = None
    lowest_loss: float = math.inf
    last_gain: int = 0  # the last epoch that bettered the validation score or loss
    out_of_time: bool = False
    average: list[torch.Tensor] | None = None  # of the parameters, over the latest steps
    averaged: int = 0  # steps so far
    unaided_merit: tuple[float, float] = (-math.inf, -math.inf)
    unaided_weights: dict[str, torch.Tensor] | None = None  # the best where no labels or walks are inputs


class Conclusion(NamedTuple):
    task: Task
    val: Score | None
    test: Score | None

    def summary(self) -> dict[str, Any]:
        return {
            "metric": self.task.metric,
            "val": self.val and self.val.value,
            "test": self.test and self.test.value,
        }


class Trainer:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.config, self.model, self.ranks = setup, setup.config, setup.model, setup.ranks
        self.optimiser = Adam(
            self.model.parameters(), self.model.decayed(), self.config.lr, self.config.weight_decay
        )
        # Averaging a sparse table would touch all its rows at every step.
        self._sparse = self.model.sparse_parameters()
        sparse = set(map(id, self._sparse))
        self._dense = [parameter for parameter in self.optimiser.parameters if id(parameter) not in sparse]
        self.at = Position(ranks=self.ranks.size)
        self.interrupted = False
        self.backward: Callable[[Batch], torch.Tensor] = partial(
            backward, self.model, setup.task, setup.device, self.config.amp
        )
        if setup.replays:
            self.backward = Replay(self.backward, self.optimiser.parameters)
        self._raised: torch.Tensor | None = None  # how many ranks raised each flag at the last step
        self._steps = 0
        self.ranks.share(self.model.state_dict().values())  # a module of the user's own is not seeded

    def state(self) -> dict[str, Any]:
        return {
            "position": vars(self.at),
            "weights": self.model.state_dict(),
            "memory": self.model.memory(),
            "optimiser": self.optimiser.state,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.at = Position(**state["position"])
        try:
            self.model.load_state_dict(state["weights"])
        except RuntimeError as error:
            raise DglsampError(
                f"the checkpoint does not fit the model, so start again with --overwrite: {error}"
            ) from error
        self.model.restore(state["memory"])
        self.at.average = self.at.average and [tensor.to(self.setup.device) for tensor in self.at.average]
        self.optimiser.restore(state["optimiser"])
        # Time that ran out within an epoch is left to that epoch, which is then scored as in an unbroken run.
        self.at.out_of_time = self._closed_seconds() >= (self.config.seconds or math.inf)
        if self.at.ranks != self.ranks.size:  # the epoch's steps are others now
            self.at.ranks, self.at.step = self.ranks.size, 0

    def finished(self) -> bool:
        at, config = self.at, self.config
        return at.epoch >= config.epochs or at.out_of_time or 0 < config.patience <= at.epoch - at.last_gain

    def seconds(self) -> float:
        """Spent on training and validation."""
        return self._closed_seconds() + self.at.tally.get("seconds", 0)

    def _closed_seconds(self) -> float:
        return self.at.metrics[-1]["elapsed"] if self.at.metrics else 0

    def fit(
        self,
        report: Report = silent,
        checkpoint: Callable[[], None] = lambda: None,
        stop_asked: Callable[[], bool] = lambda: False,
        on_epoch: Callable[[dict[str, Any]], object] = lambda row: None,
    ) -> None:
        """Train until finished or interrupted. `checkpoint` is offered every point that can be resumed."""
        while not self.finished():
            self.run_epoch(report, checkpoint, stop_asked)
            if self.interrupted:
                return
            with self._averaged_weights():
                self.validate()
            on_epoch(self.at.metrics[-1])
            checkpoint()

    def run_epoch(
        self, report: Report, checkpoint: Callable[[], None], stop_asked: Callable[[], bool]
    ) -> None:
        at, setup, steps = self.at, self.setup, len(self.setup.plan)
        if at.step == 0:
            at.snapshot = setup.sampler.snapshot()
            at.tally = dict.fromkeys(("loss", "count", "nodes", "edges", "seconds", "waiting"), 0.0)
            at.tally["loss"] = torch.zeros((), device=setup.device)
        tally, status = at.tally, self._status()
        self.model.train()
        setup.inputs.bind()
        mark = time.perf_counter()
        for batch in setup.batches(at.epoch, at.step, at.snapshot):
            tally["waiting"] += time.perf_counter() - mark
            late = at.step > 0 and self.seconds() >= (self.config.seconds or math.inf)
            flags = stop_asked(), late
            self.interrupted, at.out_of_time = self._agreed(flags)
            if self.interrupted or at.out_of_time:
                return
            tally["loss"] = tally["loss"] + self.step(batch, flags)
            tally["count"] = tally["count"] + batch.count
            tally["nodes"] += batch.blocks[0].num_src
            tally["edges"] += sum(block.num_edges for block in batch.blocks)
            at.step += 1
            tally["seconds"] += time.perf_counter() - mark
            report(status, (at.epoch + at.step / steps) / self.config.epochs)
            if at.step < steps:
                checkpoint()
            mark = time.perf_counter()

    def _agreed(self, flags: tuple[bool, bool]) -> tuple[bool, bool]:
        """The flags that any rank has raised. They stay raised, and travel with the gradients, so they come late."""
        if not dist.is_initialized():
            return flags
        reads_flags = (
            self.setup.device.type == "cpu" or self.at.step == 0 or self._steps % _STEPS_BETWEEN_READS == 0
        )
        stops, lates = self._raised.tolist() if reads_flags and self._raised is not None else (0, 0)
        return stops > 0, lates > 0 and self.at.step > 0

    def step(self, batch: Batch, flags: tuple[bool, bool] = (False, False)) -> torch.Tensor:
        """Update the weights by all ranks' batches, and return this rank's summed loss."""
        device = self.setup.device
        # Dropout then depends on the position alone, so a checkpoint needs no generator state.
        key = derive_key(self.config.seed, self.at.epoch, self.at.step, self.ranks.rank)
        torch.default_generator.manual_seed(key)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(key)
        loss = self.backward(batch)
        if dist.is_initialized():
            self._raised = average_over_ranks(self._dense, batch.count, flags)
            average_rows_over_ranks(self._sparse, batch.count, self.ranks)
        self.optimiser.step()
        self.optimiser.zero_grad()
        self._steps += 1
        if self.config.average:
            self._add_to_average()
        return loss

    @torch.no_grad()
    def _add_to_average(self) -> None:
        """It spans a fixed share of the steps so far, so it suits short runs and long ones alike."""
        at, parameters = self.at, self._dense
        at.average, at.averaged = at.average or [p.clone() for p in parameters], at.averaged + 1
        torch._foreach_lerp_(at.average, parameters, _AVERAGE_RATE / (at.averaged + _AVERAGE_RATE - 1))

    @contextmanager
    def _averaged_weights(self) -> Iterator[None]:
        def swap() -> None:
            for parameter, average in zip(self._dense, self.at.average or ()):
                own = parameter.detach().clone()
                parameter.data.copy_(average)
                average.copy_(own)

        swap()
        try:
            yield
        finally:
            swap()

    def validate(self) -> None:
        """Close the epoch: score it if that is due, and keep the weights if they are the best so far."""
        at, tally, start = self.at, self.at.tally, time.perf_counter()
        own = float(tally["loss"]), float(tally["count"]), tally["nodes"], tally["edges"]
        tally["seconds"] += time.perf_counter() - start  # a GPU was still at work until that read
        loss, count, nodes, edges = self.ranks.add(*own)
        start = time.perf_counter()
        self.ranks.share(self.model.buffers())  # such as a batch norm's statistics
        is_scored, score = self._may_end() or is_due(self.setup.whole.graph, at.metrics, nodes, edges), None
        if is_scored:
            scores = 1 + sum(row["val_loss"] is not None for row in at.metrics)
            if self.setup.is_aided and scores % _SCORES_BETWEEN_UNAIDED == 0:
                self._keep_if_best_unaided()
            score = self.setup.task.score(self.setup.evaluator, "val")
        self._check_finite(loss + (score.loss if score else 0), f"in epoch {at.epoch + 1}")
        batches = at.step * self.ranks.size
        row = {
            "epoch": at.epoch + 1,
            "loss": loss / max(count, 1),
            "val": score and score.value,
            "val_loss": score and score.loss,
            "seconds": tally["seconds"],
            "share": at.step / len(self.setup.plan),  # below 1 where --seconds cut the epoch short
            "waiting": tally["waiting"],
            "elapsed": self.seconds() + time.perf_counter() - start,
            "nodes_per_batch": nodes / batches,
            "edges_per_batch": edges / batches,
        }
        at.metrics.append(row)
        at.epoch, at.step, at.tally = at.epoch + 1, 0, {}
        if is_scored:
            at.out_of_time = self._is_late()
            self._keep_if_best(row, score)

    def _is_late(self) -> bool:
        limit = self.config.seconds
        return self.at.out_of_time or bool(limit and self.ranks.add(self.seconds() >= limit)[0])

    def _may_end(self) -> bool:
        """Whether the epoch that is being closed may be the last."""
        epoch, config = self.at.epoch + 1, self.config
        return self._is_late() or epoch >= config.epochs or 0 < config.patience <= epoch - self.at.last_gain

    def _check_finite(self, loss: float, where: str) -> None:
        if not math.isfinite(loss):
            raise Diverged(f"the loss diverged {where}: lower --lr from {self.config.lr:g}")

    def _merit(self, value: float | None, loss: float) -> tuple[float, float]:
        """More is better. The loss breaks ties, and decides alone where the metric is not defined."""
        return sign_of(self.setup.task.metric) * (value or 0), -loss

    def _keep_if_best(self, row: dict[str, Any], score: Score | None) -> None:
        at = self.at
        # An average creeps on for long, which is worth no more long epochs.
        is_long = (
            len(self.setup.plan) >= _LONG_EPOCH
            or self.setup.task.has_costly_steps
            or is_large(self.setup.graph)
        )
        creeps = self.config.average and is_long and score is not None
        if not (score and at.best) or self._merit(score.value, score.loss) > self._merit(
            at.best["val"], at.best["val_loss"]
        ):
            before = at.metrics[at.last_gain - 1]["val"] if at.best else None
            if not (creeps and before and row["val"] and abs(row["val"] / before - 1) < _LEAST_GAIN):
                at.last_gain = at.epoch
            at.best, at.best_weights = row, self._weights()
        if score is not None and score.loss < at.lowest_loss * (
            1 - (_LEAST_LONG_FALL if creeps else _LEAST_GAIN)
        ):
            at.lowest_loss, at.last_gain = score.loss, at.epoch

    def _keep_if_best_unaided(self) -> None:
        """With labels as inputs, the best epoch often comes before the model has learnt to do without them."""
        score = self.setup.task.score(self.setup.unaided_evaluator, "val")
        if score and (merit := self._merit(score.value, score.loss)) > self.at.unaided_merit:
            self.at.unaided_merit, self.at.unaided_weights = merit, self._weights()

    def _weights(self) -> dict[str, torch.Tensor]:
        return {name: tensor.to("cpu", copy=True) for name, tensor in self.model.state_dict().items()}

    def _status(self) -> str:
        text = f"epoch {self.at.epoch + 1}/{self.config.epochs}"
        if self.at.metrics and self.at.best:
            text += f"  loss {self.at.metrics[-1]['loss']:.4f}"
            if self.at.best["val"] is not None:
                latest = next(row["val"] for row in reversed(self.at.metrics) if row["val"] is not None)
                text += f"  val {latest:.4f}  best {self.at.best['val']:.4f}"
        return text

    def finish(self) -> Task:
        """Load the best weights and complete the model. Returns the task that gives its final scores."""
        assert self.at.best_weights is not None
        self.model.load_state_dict(self.at.best_weights)
        return self.setup.task.finish(self.setup.evaluator)

    def conclude(self) -> Conclusion:
        """Finish the model and score it. This is the only look at the test nodes."""
        task, evaluator = self.finish(), self.setup.evaluator
        val, test = task.score(evaluator, "val"), task.score(evaluator, "test")
        self._check_finite(test.loss if test else 0, "on the test nodes")
        return Conclusion(task, val, test)

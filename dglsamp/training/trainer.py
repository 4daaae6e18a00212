"""The training loop, the same for every method, device and number of ranks."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

from dglsamp.kernels.random import derive_key
from dglsamp.store.errors import DglsampError
from dglsamp.training.adam import Adam
from dglsamp.training.classification import Batch, Score
from dglsamp.training.run import Diverged
from dglsamp.training.setup import Setup

Report = Callable[..., None]  # report(text, share=None)


@dataclass
class Position:
    """Where the run stands. With the weights, the optimiser and the model's memory, this is all its state."""

    epoch: int = 0
    step: int = 0
    ranks: int = 1
    snapshot: torch.Tensor | None = None  # the sampler's weights when this epoch began
    tally: dict[str, float] = field(default_factory=dict)  # this epoch's sums so far
    metrics: list[dict[str, Any]] = field(default_factory=list)  # a row for each finished epoch
    best: dict[str, Any] | None = None  # the row whose weights are kept
    best_weights: dict[str, torch.Tensor] | None = None
    lowest_loss: float = math.inf
    last_gain: int = 0  # the last epoch that bettered the validation score or loss
    out_of_time: bool = False


class _Loss(nn.Module):
    """The whole forward pass as one module, which is what DDP needs to see."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.model, self.objective = setup.model, setup.objective

    def forward(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        loss = self.objective.loss(self.model, batch)
        return loss + self.model.extra_loss() * batch.count, loss.detach()


def _mean_in_rank_order(state: None, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """A ring's order of addition depends on DDP's buckets, which differ after a restart. This one does not."""
    parts = [torch.empty_like(bucket.buffer()) for _ in range(dist.get_world_size())]
    gathered = dist.all_gather(parts, bucket.buffer(), async_op=True).get_future()

    def mean(done: torch.futures.Future) -> torch.Tensor:
        done.wait()
        return bucket.buffer().copy_(sum(parts[1:], parts[0]) / len(parts))

    return gathered.then(mean)


class Trainer:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.s, self.model, self.ranks = setup, setup.s, setup.model, setup.ranks
        self.optimiser = Adam(self.model, self.s.lr, self.s.weight_decay)
        self.at = Position(ranks=self.ranks.size)
        self.interrupted = False
        self.loss: nn.Module = _Loss(setup)
        if dist.is_initialized():
            self.loss = nn.parallel.DistributedDataParallel(
                self.loss, find_unused_parameters=bool(self.s.model)
            )
            if setup.device.type == "cpu":
                _mean_in_rank_order.__annotations__ = {}  # DDP rejects postponed annotations
                self.loss.register_comm_hook(None, _mean_in_rank_order)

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
        self.optimiser.restore(state["optimiser"])
        # Time that ran out within an epoch is left to that epoch, which is then scored as in an unbroken run.
        self.at.out_of_time = bool(self.s.seconds) and self._closed_seconds() >= self.s.seconds
        if self.at.ranks != self.ranks.size:  # the epoch's steps are others now
            self.at.ranks, self.at.step = self.ranks.size, 0

    def finished(self) -> bool:
        at, s = self.at, self.s
        return at.epoch >= s.epochs or at.out_of_time or 0 < s.patience <= at.epoch - at.last_gain

    def seconds(self) -> float:
        """Spent on training and validation."""
        return self._closed_seconds() + self.at.tally.get("seconds", 0)

    def _closed_seconds(self) -> float:
        return self.at.metrics[-1]["elapsed"] if self.at.metrics else 0

    def fit(self, report: Report, checkpoint: Callable[[], None], stop_asked: Callable[[], bool]) -> None:
        """Train until finished or interrupted. `checkpoint` is offered every point that can be resumed."""
        while not self.finished():
            self.run_epoch(report, checkpoint, stop_asked)
            if self.interrupted:
                return
            self.validate()
            checkpoint()

    def run_epoch(
        self, report: Report, checkpoint: Callable[[], None], stop_asked: Callable[[], bool]
    ) -> None:
        at, setup, steps = self.at, self.setup, len(self.setup.plan)
        if at.step == 0:
            at.snapshot = setup.sampler.snapshot()
            at.tally = dict.fromkeys(("loss", "count", "nodes", "edges", "seconds", "waiting"), 0.0)
            at.tally["loss"] = torch.zeros((), device=setup.device)  # type: ignore[assignment]
        tally, status = at.tally, self._status()
        self.model.train()
        setup.inputs.bind()
        mark = time.perf_counter()
        for batch in setup.batches(at.epoch, at.step, at.snapshot):
            tally["waiting"] += time.perf_counter() - mark
            late = bool(self.s.seconds) and at.step > 0 and self.seconds() >= self.s.seconds
            count, stops, lates = self.ranks.add(batch.count, stop_asked(), late)
            self.interrupted, at.out_of_time = stops > 0, lates > 0
            if self.interrupted or at.out_of_time:
                return
            tally["loss"] = tally["loss"] + self.step(batch, count)  # type: ignore[assignment]
            tally["count"] += batch.count
            tally["nodes"] += batch.hops[0].num_src
            tally["edges"] += sum(len(hop.columns) for hop in batch.hops)
            at.step += 1
            tally["seconds"] += time.perf_counter() - mark
            report(status, (at.epoch + at.step / steps) / self.s.epochs)
            if at.step < steps:
                checkpoint()
            mark = time.perf_counter()

    def backward(self, batch: Batch, count: float) -> torch.Tensor:
        """Leave the gradient of the mean loss over all ranks' `count` examples; return this rank's sum."""
        device = self.setup.device
        # Dropout then depends on the position alone, so a checkpoint needs no generator state.
        key = derive_key(self.s.seed, self.at.epoch, self.at.step, self.ranks.rank)
        torch.default_generator.manual_seed(key)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(key)
        if self.s.amp:
            with torch.autocast(device.type, torch.bfloat16):
                total, loss = self.loss(batch)
        else:
            total, loss = self.loss(batch)
        (total * (self.ranks.size / max(count, 1))).backward()  # DDP takes the mean over ranks
        return loss

    def step(self, batch: Batch, count: float) -> torch.Tensor:
        loss = self.backward(batch, count)
        self.optimiser.step()
        return loss

    def validate(self) -> None:
        """Close the epoch: score it, and keep the weights if they are the best so far."""
        at, tally, start = self.at, self.at.tally, time.perf_counter()
        own = float(tally["loss"]), tally["count"], tally["nodes"], tally["edges"]
        tally["seconds"] += time.perf_counter() - start  # a GPU was still at work until that read
        loss, count, nodes, edges = self.ranks.add(*own)
        start = time.perf_counter()
        score = self.setup.objective.score(self.model, "val")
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
        if self.s.seconds:
            at.out_of_time |= self.ranks.add(self.seconds() >= self.s.seconds)[0] > 0
        self._keep_if_best(row, score)

    def _check_finite(self, loss: float, where: str) -> None:
        if not math.isfinite(loss):
            raise Diverged(f"the loss diverged {where}: lower --lr from {self.s.lr:g}")

    def _keep_if_best(self, row: dict[str, Any], score: Score | None) -> None:
        at = self.at
        if (
            score is None
            or at.best is None
            or (score.value, -score.loss) > (at.best["val"], -at.best["val_loss"])
        ):
            at.best, at.last_gain = row, at.epoch
            at.best_weights = {
                name: t.detach().to("cpu", copy=True) for name, t in self.model.state_dict().items()
            }
        if score is not None and score.loss < at.lowest_loss * (1 - 1e-3):
            at.lowest_loss, at.last_gain = score.loss, at.epoch

    def _status(self) -> str:
        text = f"epoch {self.at.epoch + 1}/{self.s.epochs}"
        if self.at.metrics and self.at.best:
            text += f"  loss {self.at.metrics[-1]['loss']:.4f}"
            if self.at.best["val"] is not None:
                text += f"  val {self.at.metrics[-1]['val']:.4f}  best {self.at.best['val']:.4f}"
        return text

    def conclude(self) -> dict[str, Any]:
        """Load the best weights and score them. This is the only look at the test nodes."""
        assert self.at.best is not None and self.at.best_weights is not None
        self.model.load_state_dict(self.at.best_weights)
        objective = self.setup.objective.finish(self.model)
        val = self.at.best["val"]
        if objective is not self.setup.objective:
            val = (score := objective.score(self.model, "val")) and score.value
        test = objective.score(self.model, "test")
        self._check_finite(test.loss if test else 0, "on the test nodes")
        return {"metric": objective.metric, "val": val, "test": test and test.value}

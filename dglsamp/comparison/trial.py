"""One method's trial. It has a process of its own, so its memory is its own and its crash harms no other."""

import json
import statistics
import sys
from contextlib import suppress
from typing import Any

import psutil
import torch

from dglsamp.comparison.estimators import measure_errors
from dglsamp.interop.graph import open
from dglsamp.methods.defaults import as_settings, configure
from dglsamp.runtime.process import allowed_threads, choose_device, memory_errors, reused_memory
from dglsamp.store.errors import DglsampError
from dglsamp.tasks.standing import validation_error
from dglsamp.training.setup import Setup
from dglsamp.training.trainer import Trainer


def private_memory() -> int:
    """Resident bytes, less mapped files such as the store."""
    memory = psutil.Process().memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def trial(store: str, method: str, seeds: int, device: str, options: dict[str, Any]) -> dict[str, Any]:
    graph, own, runs, peak = open(store).asked(configure(method, **options)), choose_device(device), [], 0

    def trainer_for(seed: int) -> Trainer:
        return Trainer(Setup(graph, configure(method, seed=seed, **options), own))

    def note_memory(*_: Any) -> None:
        nonlocal peak
        peak = max(peak, private_memory())

    # Loading kernels and filling tables happens once per process, and would count against the first seed.
    warm = trainer_for(0)
    warm.step(next(warm.setup.batches(0, 0, None)))
    warm.setup.task.score(warm.setup.evaluator, "val")
    del warm
    for seed in range(seeds):
        trainer = trainer_for(seed)
        trainer.fit(note_memory, note_memory, lambda: False)
        metrics = trainer.at.metrics
        if seed == seeds - 1:  # the last weights, which a history matches
            last_weights = {name: tensor.clone() for name, tensor in trainer.model.state_dict().items()}
        conclusion = trainer.conclude()
        val_error = validation_error(conclusion.task, conclusion.val)
        runs.append(
            {
                "seed": seed,
                **conclusion.summary(),
                "curve": [[r["elapsed"], r["val"]] for r in metrics if r["val"] is not None],
            }
        )
        runs[-1]["seconds_per_epoch"] = statistics.median(r["seconds"] / r["share"] for r in metrics)
    result = {
        "runs": runs,
        "val_error": val_error,
        "nodes_per_batch": metrics[0]["nodes_per_batch"],
        "edges_per_batch": metrics[0]["edges_per_batch"],
        "peak_memory": peak,
        "peak_gpu_memory": torch.cuda.max_memory_allocated(own) if own.type == "cuda" else None,
        "settings": as_settings(trainer.config),
    }
    trainer.model.load_state_dict(last_weights)
    # The exact gradient may not fit where training does. With times, it needs a copy of the past per example.
    if not graph.is_timed:
        with suppress(DglsampError), memory_errors():
            return result | measure_errors(trainer.setup, options["seconds"])
    return result | {"aggregation": None, "gradient": None, "draws": 0}


def main() -> None:
    try:
        with memory_errors(), reused_memory(), allowed_threads():
            result = trial(**json.loads(sys.argv[1]))
    except (DglsampError, OSError) as error:
        sys.exit(str(error))
    print(json.dumps(result))


if __name__ == "__main__":
    main()

"""One side's process: reads a request a line, times it, and answers in JSON. It idles between turns."""

import gc
import json
import os
import sys
import time
from importlib import import_module
from statistics import fmean

from benchmarks import conditions
from benchmarks.speed.job import Job

_SETTLE_SECONDS = 0.3  # OpenMP threads spin for up to 0.2 s after their work, which would slow the next turn


def _idle_clock():
    """The time once the GPU, if one is in use, has done what it was given."""
    import torch

    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def _turn(steps, warm, count, save):
    for _ in range(warm):  # this also uses up the batches that a loader made while it waited
        next(steps)
    start = _idle_clock()
    timed = [next(steps) for _ in range(count)]
    seconds, finished = _idle_clock() - start, time.time()
    if save:
        import torch

        torch.save(timed[-1].outcome(), save)
    work = {name: fmean(float(getattr(step, name)) for step in timed) for name in ("nodes", "edges", "loss")}
    return work | {"value": seconds / count, "finished": finished}


def main(side_name, loading):
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # libraries print
    conditions.collect_rarely()
    import torch

    from benchmarks.speed.sides.data import Data

    side = import_module(f"benchmarks.speed.sides.{side_name}")
    imported, data, steps = time.time(), None, None
    turn = getattr(side, "turn", _turn)
    torch.manual_seed(0)
    for request in map(json.loads, sys.stdin):
        if begin := request.pop("begin"):
            if steps is not None:  # the last loader's workers must end before the next ones start
                steps = None
                gc.collect()
            if data is None or str(data.folder) != begin["folder"]:
                data = Data(begin["folder"], loading == "mapped")
            job = Job(**begin["job"])
            torch.set_float32_matmul_precision("high" if job.tf32 else "highest")
            steps = getattr(side, job.task)(data, job, **begin["setting"])
        answer = turn(steps, **request) | {"imported": imported, "account": conditions.account()}
        time.sleep(_SETTLE_SECONDS)
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])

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


def _turn(steps, warm, count, save):
    for _ in range(warm):  # this also uses up the batches that a loader made while it waited
        next(steps)
    start = time.perf_counter()
    timed = [next(steps) for _ in range(count)]
    seconds, finished = time.perf_counter() - start, time.time()
    if save:
        import torch

        torch.save(timed[-1].outcome(), save)
    work = {name: fmean(getattr(step, name) for step in timed) for name in ("nodes", "edges")}
    return work | {"value": seconds / count, "finished": finished}


def main(side_name, folder, loading):
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # libraries print
    conditions.collect_rarely()
    import torch

    from benchmarks.speed.sides.data import Data

    side = import_module(f"benchmarks.speed.sides.{side_name}")
    imported, data, steps = time.time(), Data(folder, loading == "mapped"), None
    torch.manual_seed(0)
    for request in map(json.loads, sys.stdin):
        if begin := request.pop("begin"):
            if steps is not None:  # the last loader's workers must end before the next ones start
                steps = None
                gc.collect()
            job = Job(**begin["job"])
            steps = getattr(side, job.task)(data, job, **begin["setting"])
        answer = _turn(steps, **request) | {"imported": imported, "account": conditions.account()}
        time.sleep(_SETTLE_SECONDS)
        print(json.dumps(answer), file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])

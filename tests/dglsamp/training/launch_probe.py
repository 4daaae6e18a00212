"""A rank on a pretended machine of 8 cores. It launches twice, and writes what it was given into a folder."""

import json
import os
import sys
from pathlib import Path

import psutil
import torch
import torch.distributed as dist

from dglsamp.runtime import group
from dglsamp.runtime.launch import launch
from dglsamp.runtime.ranks import Ranks
from dglsamp.store import machine


def main(folder, cores="0,1,2,3,4,5,6,7", own_rank=None):
    allowed, seen = set(map(int, cores.split(","))), {}
    os.sched_getaffinity, machine.cores = lambda _: allowed, lambda: len(allowed)
    psutil.cpu_count = lambda logical: 8
    group.choose_device = lambda wanted, index: seen.update(gpu=index) or torch.device("cpu")
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(8)
    if own_rank:
        dist.init_process_group("gloo", Path(folder, "meet").as_uri(), rank=int(own_rank), world_size=2)

    def work(device):
        ranks = Ranks.current()
        seen.update(threads=torch.get_num_threads(), total=ranks.add(ranks.rank + 1)[0])
        return ranks.rank

    before = torch.get_num_threads()
    for _ in range(2):
        rank = launch(work, work, "auto", None)
    assert torch.get_num_threads() == before and dist.is_initialized() == bool(own_rank)
    Path(folder, f"{rank}.json").write_text(json.dumps(seen))
    if own_rank:
        dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])

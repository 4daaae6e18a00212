"""Training beside a program that keeps one core busy: `python -m benchmarks.busy STORE`."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from statistics import median

import click
import torch

import dglsamp
from benchmarks.public import print_header, print_row

OPTIONS = {"patience": 0, "baselines": False, "label_hops": 0, "walk_inputs": False}  # a quick set-up


@contextmanager
def busy_core(is_busy):
    with subprocess.Popen([sys.executable, "-c", f"while {is_busy}: pass"]) as other:
        try:
            yield
        finally:
            other.kill()


def seconds_per_epoch(store, threads, is_busy, epochs):
    torch.set_num_threads(threads)
    with tempfile.TemporaryDirectory() as folder, busy_core(is_busy):
        return dglsamp.train(store, output=folder, epochs=epochs, **OPTIONS)["seconds_per_epoch"]


@click.command()
@click.argument("store", type=click.Path(exists=True))
@click.option("--epochs", default=3, show_default=True)
def main(store, epochs):
    cores = len(os.sched_getaffinity(0))
    cases = {
        "one thread": (1, False),
        "all threads": (cores, False),
        "all threads, one core busy": (cores, True),
    }
    rounds = [[seconds_per_epoch(store, *case, epochs) for case in cases.values()] for _ in range(3)]
    print_header("sage", "seconds per epoch", "over one thread's, by round")
    for number, name in enumerate(cases):
        ratios = ", ".join(f"{one[number] / one[0]:.2f}" for one in rounds)
        print_row(name, f"{median(one[number] for one in rounds):.2f}", ratios)


if __name__ == "__main__":
    main()

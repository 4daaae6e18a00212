"""Holds the CUDA path against the CPU, in a minute or two: `python -m benchmarks.gpu.checks`.

`--device cpu` rehearses the script where there is no GPU. It then shows nothing about CUDA.
"""

import os
import re
import tempfile
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from pathlib import Path

import click
import numpy as np
import torch
import torch.distributed as dist

import dglsamp
from benchmarks.gpu import stores
from dglsamp.methods import METHODS
from dglsamp.methods.defaults import configure
from dglsamp.runtime.process import choose_device
from dglsamp.runtime.run import Run
from dglsamp.training.setup import Setup
from dglsamp.training.trainer import Trainer

ON_DEVICE = ("sage", "fastgcn", "vrgcn", "asgcn", "cluster")
OTHER_DRAWS = ("fastgcn", "asgcn")  # on a device than on the host
# The devices draw different masks: for dropout, and for the rows that train without labels or walks.
EXACT = {"epochs": 3, "dropout": 0.0, "input_dropout": 0.0, "label_hops": 0, "walk_inputs": False}


def losses(store, run, **options):
    if "task" not in options and (examples := stores.examples_of(store)).exists():
        options |= {"examples": str(examples), "node_type": "customer"}
    dglsamp.train(store, output=run, overwrite=True, **{"procs": 1, "baselines": False} | options)
    return np.array([(row["loss"], row["val_loss"]) for row in Run(run).metrics()])


def scores(run, device):
    table = dglsamp.predict(run, device=device, procs=1)
    return np.stack([table[name] for name in table.column_names if name.startswith("score")])


def agrees(store, run, device, reference=None, **options):
    """Losses and predictions. Both devices sample in the same way, so only rounding sets them apart."""
    options = EXACT | options
    plain = {"device": "cpu", "amp": False, "features_on": "auto"}
    expected = losses(store, run, **options | plain | (reference or {}))
    ours = losses(store, run, device=device, **options)
    np.testing.assert_allclose(ours, expected, rtol=0.1 if options.get("amp") else 0.03)
    np.testing.assert_allclose(scores(run, device), scores(run, "cpu"), atol=2e-3)
    return f"losses within {np.abs(ours / expected - 1).max():.1e}"


def _link_answers(run, device):
    """The best scores of each list, whose order rounding may change, and the scores of the listed pairs."""
    lists = dglsamp.predict(run, top_k=3, device=device, procs=1)
    pairs = lists.select(["id", "prediction"]).rename_columns(["src", "dst"])
    return np.stack([lists["score"], dglsamp.predict(run, pairs=pairs, device=device, procs=1)["score"]])


def links_agree(store, run, device, **options):
    options = EXACT | {"epochs": 2} | options
    expected = losses(store, run, **options | {"device": "cpu", "amp": False})
    ours = losses(store, run, device=device, **options)
    np.testing.assert_allclose(ours, expected, rtol=0.1 if options.get("amp") else 0.03)
    np.testing.assert_allclose(_link_answers(run, device), _link_answers(run, "cpu"), atol=2e-3)
    return f"losses within {np.abs(ours / expected - 1).max():.1e}"


def learns_and_resumes(store, run, device, **options):
    first = losses(store, run, device=device, epochs=2, **options)
    result = dglsamp.train(store, output=run, device=device, procs=1, resume=True, epochs=8)
    assert Run(run).metrics()[-1]["loss"] < first[0, 0] and result["test"] > 0.6, (
        result
    )  # a guess scores 0.17
    return f"test {result['test']:.3f}"


def agrees_with_sparse_gradients(store, run, device, **options):
    setup = Setup(dglsamp.open(store), configure("sage", **EXACT), choose_device(device))
    assert setup.model.sparse_parameters(), "the embeddings are too few"
    return agrees(store, run, device, **options)


def rarely_waits(store, run, device, method):
    small = (
        {"parts": 200, "random_parts": True, "parts_per_batch": 1}
        if method == "cluster"
        else {"batch_size": 16}
    )
    trainer = Trainer(
        Setup(dglsamp.open(store), configure(method, sample_on="device", **small), choose_device(device))
    )
    for _ in range(3):  # the first epochs fill tables and capture graphs
        trainer.at.step = 0
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            trainer.run_epoch(lambda *_: None, lambda: None, lambda: False)
            torch.cuda.set_sync_debug_mode("default")
    waits = sum("synchroniz" in str(warning.message) for warning in caught)
    assert 0 < waits < trainer.at.step / 8, f"{waits} waits in {trainer.at.step} steps"
    return f"{waits} waits in {trainer.at.step} steps"


def one_rank_on_nccl(store, run, device, **options):
    expected = losses(store, run, device="cpu", **EXACT, **options)
    backend = "cpu:gloo,cuda:nccl" if device == "cuda" else "gloo"
    dist.init_process_group(backend, init_method=run.with_name("rendezvous").as_uri(), rank=0, world_size=1)
    try:
        np.testing.assert_allclose(
            losses(store, run, device=device, procs=None, **EXACT, **options), expected, 0.03
        )
    finally:
        dist.destroy_process_group()
    return backend


def _typed_cases():
    for store in ("typed", "timed"):
        for options in (
            {},
            {"plain": True},
            {"aggregator": "gat"},
            {"aggregator": "pool"},
            {"features_on": "host"},
            {"amp": True},
        ):
            yield agrees, store, options
        for options in ({}, {"amp": True}, {"aggregator": "lstm"}):
            yield learns_and_resumes, store, options
    for method in ("cluster", "full"):
        yield agrees, "typed", {"method": method}
    yield agrees, "timed", {"neighbours": "uniform", "layers": 3}
    for amp in (False, True):
        yield agrees_with_sparse_gradients, "embedded", {"amp": amp}
    yield learns_and_resumes, "embedded", {}


def _link_cases():
    for amp in (False, True):
        yield links_agree, "dense", {"task": "link", "amp": amp}
        yield links_agree, "embedded", {"task": "recommend", "relation": "follows", "amp": amp}
    for task in ("link", "recommend"):
        yield links_agree, "timed", {"task": task, "relation": "follows"}


def cases(device):
    """(check, store, options), the slowest first."""
    cards = ["cuda:0", *["cuda"][: torch.cuda.device_count() - 1]] if device == "cuda" else ["cpu"]
    for card in cards:  # two ranks on one card, and on two if there are
        for options in ({"method": "vrgcn"}, {"method": "sage", "features_on": "shards"}):
            yield agrees, "dense", options | {"device": card, "procs": 2}
        yield agrees_with_sparse_gradients, "embedded", {"device": card, "procs": 2}
    for store, method in (("dense", "sage"), ("dense", "vrgcn"), ("embedded", "sage")):
        yield one_rank_on_nccl, store, {"method": method}
    yield from _link_cases()
    yield from _typed_cases()
    for method in METHODS:
        yield agrees, "dense", {"method": method, "sample_on": "host"}
    for method in ON_DEVICE:
        on_device = {"method": method, "sample_on": "device"}
        reference = {} if method in OTHER_DRAWS else {"reference": {"sample_on": "host"}}
        for store in ("dense", "float16", "sparse"):
            yield agrees, store, on_device | reference | {"scale": "none"}
        yield agrees, "dense", on_device | {"features_on": "host"}
        for amp in (False, True):
            yield learns_and_resumes, "dense", on_device | {"amp": amp}
        if device == "cuda":
            yield rarely_waits, "dense", {"method": method}
    for options in (
        {"aggregator": "gcn", "amp": True},
        {"aggregator": "pool"},
        {"aggregator": "gat"},
        {"unsupervised": True},
        {"weighted_sampling": True},
        {"fanouts": [3, 70, -1], "residual": True, "layer_norm": True},
        {"method": "full"},
        {"method": "vrgcn", "precompute": False},
        {"method": "asgcn", "attention": True, "skip": True, "precompute": False},
    ):
        yield agrees, "dense", options | {"sample_on": "device"}
    yield learns_and_resumes, "dense", {"aggregator": "lstm"}


def _title(check, store, options):
    return f"{check.__name__} on {store} {options}"


def _outcome(folder, device, case):
    check, store, options = case
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory(dir=folder) as own:
        title = _title(*case)
        try:
            return (
                True,
                f"ok  {title}: {check(folder / store, Path(own, 'run'), **{'device': device} | options)}",
            )
        except Exception:
            return False, f"FAILED  {title}\n{traceback.format_exc(-6)}"


@click.command()
@click.option("--device", default="cuda", type=click.Choice(["cuda", "cpu"]))
@click.option("--every", default=1, help="Run only one check in this many.")
@click.option("--only", default="", help="Run only the checks whose line matches this regular expression.")
def main(device, every, only):
    chosen = [case for case in cases(device) if re.search(only, _title(*case))][::every]
    workers, passed = min(max(1, len(os.sched_getaffinity(0)) * 3 // 4), 12), []
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        stores.write(Path(name))
        started = [pool.submit(_outcome, Path(name), device, case) for case in chosen]
        for outcome in as_completed(started):  # so that a check that hangs hides no other
            ok, text = outcome.result()
            print(text, flush=True)
            passed.append(ok)
    print(f"{sum(passed)} of {len(passed)} checks passed")
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()

"""Holds the CUDA path against the CPU, in a few minutes: `python -m benchmarks.gpu_check`.

`--device cpu` rehearses the script where there is no GPU. It then shows nothing about CUDA.
"""

import tempfile
import time
from pathlib import Path

import click
import numpy as np
import torch
import torch.distributed as dist
import torch.nn.functional as F

import dglsamp
from benchmarks import graphs
from dglsamp import table
from dglsamp.methods import METHODS
from dglsamp.settings import chosen
from dglsamp.training.process import choose_device
from dglsamp.training.run import Run
from dglsamp.training.setup import Setup
from dglsamp.training.trainer import Trainer

VARIANTS = [(name, {}) for name in METHODS] + [
    ("sage", {"aggregator": "pool"}),
    ("sage", {"unsupervised": True}),
    ("asgcn", {"attention": True, "skip": True, "precompute": False}),
]
EXACT = {"epochs": 3, "dropout": 0.0, "input_dropout": 0.0}  # the devices draw different dropout masks
FANOUTS, HIDDEN, BATCH = [10, 25], 128, 1024


def stand_in(folder, shape, scale):
    graphs.write(shape, folder / shape, scale)
    dglsamp.ingest(folder / shape, folder / f"{shape}.store")
    return dglsamp.open(folder / f"{shape}.store")


def losses(g, folder, method, **options):
    dglsamp.train(g, method, folder / "run", overwrite=True, **{"procs": 1} | options)
    return [(row["loss"], row["val_loss"]) for row in Run(folder / "run").metrics()]


def agree(name, ours, expected, tolerance=0.02):
    np.testing.assert_allclose(ours, expected, rtol=tolerance, err_msg=name)
    print(f"ok  {name}: losses within {np.abs(np.divide(ours, expected) - 1).max():.1e}")


def check_methods(g, folder, device):
    for method, options in VARIANTS:
        expected = losses(g, folder, method, device="cpu", **EXACT, **options)
        agree(f"{method} {options}", losses(g, folder, method, device=device, **EXACT, **options), expected)
        scores = [
            np.array(dglsamp.predict(folder / "run", device=d, procs=1).columns[2:]) for d in (device, "cpu")
        ]
        np.testing.assert_allclose(*scores, atol=1e-3)
    expected = losses(g, folder, "sage", device="cpu", **EXACT)
    agree("mixed precision", losses(g, folder, "sage", device=device, amp=True, **EXACT), expected, 0.1)
    share, table.SHARE_OF_FREE_GPU_MEMORY = table.SHARE_OF_FREE_GPU_MEMORY, 0
    agree("features on the host", losses(g, folder, "sage", device=device, **EXACT), expected)
    table.SHARE_OF_FREE_GPU_MEMORY = share
    lstm = losses(g, folder, "sage", device=device, aggregator="lstm", epochs=3)
    assert lstm[-1][0] < lstm[0][0], "the LSTM's loss did not fall"


def check_no_waiting(g, device):
    for method in METHODS:
        trainer = Trainer(Setup(g, chosen(method, None, None, {}), choose_device(device)))
        batches = list(trainer.setup.batches(0, 0, trainer.setup.sampler.snapshot()))
        trainer.step(batches[0], 1)
        torch.cuda.set_sync_debug_mode("error")
        trainer.step(batches[-1], 1)
        torch.cuda.set_sync_debug_mode("default")
    print("ok  no step waits for the GPU")


def check_ranks(g, folder, device):
    backend = "cpu:gloo,cuda:nccl" if device == "cuda" else "gloo"
    expected = losses(g, folder, "vrgcn", device="cpu", **EXACT)
    dist.init_process_group(backend, init_method=(folder / "rendezvous").as_uri(), rank=0, world_size=1)
    agree(f"one rank on {backend}", losses(g, folder, "vrgcn", device=device, procs=None, **EXACT), expected)
    dist.destroy_process_group()
    expected = losses(g, folder, "vrgcn", device="cpu", procs=2, **EXACT)
    cards = {"two ranks on one card": "cuda:0" if device == "cuda" else device}
    if device == "cuda" and torch.cuda.device_count() > 1:
        cards["two ranks on two cards"] = "cuda"
    for name, where in cards.items():
        agree(name, losses(g, folder, "vrgcn", device=where, procs=2, **EXACT), expected)


def plain_torch_epoch(g, device):
    """Seconds for the second epoch of GraphSAGE in plain torch, which samples on the device, with replacement."""
    arrays = g.store.indptr, g.store.indices, g.features, g.store.labels
    indptr, indices, features, labels = (torch.tensor(array, device=device) for array in arrays)
    widths = [g.num_features, HIDDEN, g.num_classes]
    layers = torch.nn.ModuleList(torch.nn.Linear(2 * a, b) for a, b in zip(widths, widths[1:])).to(device)
    optimiser, train = torch.optim.Adam(layers.parameters()), g.split("train").to(device)

    def embed(nodes, depth):
        if depth == 0:
            return features[nodes]
        degrees = (indptr[nodes + 1] - indptr[nodes])[:, None]
        picks = (
            indptr[nodes, None] + (torch.rand(len(nodes), FANOUTS[depth - 1], device=device) * degrees).long()
        )
        neighbours = torch.where(degrees > 0, indices[picks.clamp(max=len(indices) - 1)], nodes[:, None])
        sources, places = torch.cat([nodes[:, None], neighbours], 1).unique(return_inverse=True)
        h = embed(sources, depth - 1)
        z = layers[depth - 1](torch.cat([h[places[:, 0]], F.embedding_bag(places[:, 1:], h)], 1))
        return z if depth == len(layers) else F.dropout(z.relu(), 0.5)

    for _ in range(2):
        start = time.perf_counter()
        for nodes in train[torch.randperm(len(train), device=device)].split(BATCH):
            loss = F.cross_entropy(embed(nodes, len(layers)), labels[nodes].long())
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        loss.item()
    return time.perf_counter() - start


@click.command()
@click.option("--device", default="cuda", type=click.Choice(["cuda", "cpu"]))
@click.option("--scale", default=1.0, help="Size of the Reddit-shaped stand-in that is timed.")
def main(device, scale):
    print(
        "on",
        torch.cuda.get_device_name(choose_device(device)) if device == "cuda" else "the CPU, as a rehearsal",
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small = stand_in(folder, "arxiv", 0.03)
        check_methods(small, folder, device)
        if device == "cuda":
            check_no_waiting(small, device)
        check_ranks(small, folder, device)
        large, shape = (
            stand_in(folder, "reddit", scale),
            {"fanouts": FANOUTS, "hidden": HIDDEN, "batch_size": BATCH},
        )
        result = dglsamp.train(
            large, "sage", folder / "timed", device=device, procs=1, epochs=3, dropout=0.5, **shape
        )
        plain = plain_torch_epoch(large, device)
        print(f"GraphSAGE epoch: {result['seconds_per_epoch']:.3f} s; plain torch: {plain:.3f} s")


if __name__ == "__main__":
    main()

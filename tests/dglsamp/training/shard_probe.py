"""Runs on each rank under torchrun, and saves what the tests compare: `shard_probe.py FOLDER`."""

import sys
from dataclasses import asdict
from functools import partialmethod
from unittest import mock

import numpy as np
import scipy.sparse as sp
import torch
import torch.distributed as dist

import dglsamp
from dglsamp import ops
from dglsamp.config import Config
from dglsamp.features.raw import RawFeatures
from dglsamp.features.scaling import Scaler
from dglsamp.inference import layerwise
from dglsamp.inference.inputs import fit_scaler
from dglsamp.methods import METHODS
from dglsamp.methods.defaults import configure
from dglsamp.ops.sharded_table import ShardedTable
from dglsamp.ops.table import Table
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.run import Run
from dglsamp.runtime.shards import Shards
from dglsamp.runtime.transfer import CPU
from dglsamp.store.format.features import FeatureBlock
from dglsamp.training.setup import Setup
from dglsamp.training.trainer import Trainer

IDLE = dict(epochs=2, batch_size=149)  # of 150 training nodes, so the last step leaves ranks without any
CASES = [
    *(("dense", method, {}) for method in METHODS),
    ("dense", "sage", dict(sample_on="device", batch_size=4, scale="none")),  # more than one window
    ("dense", "sage", dict(aggregator="pool", layers=3, **IDLE)),
    ("dense", "sage", dict(model="tests.models:Attention", **IDLE)),
    ("dense", "asgcn", dict(attention=True, precompute=False, **IDLE)),
    ("dense", "asgcn", dict(attention=True, sample_on="device", **IDLE)),
    ("dense", "cluster", dict(precompute=True, root=True, sample_on="device", parts=1)),
    ("half", "sage", dict(scale="none")),
    ("half", "fastgcn", dict(scale="none")),
    ("sparse", "sage", dict(sample_on="device", **IDLE)),
    ("sparse", "cluster", dict(precompute=True, root=True)),
    ("sparse", "asgcn", IDLE),
    ("sparse", "vrgcn", {}),
    ("sparse", "vrgcn", dict(precompute=False, **IDLE)),
]


def poisoned(path, ranks):
    """The store, in which other ranks' rows are NaN, and fail if they are selected."""
    g = dglsamp.open(path)
    own = np.zeros(g.num_nodes(), bool)
    own[Shards.of(g.store.part_bounds, ranks).span] = True

    class OwnBlock(FeatureBlock):
        def take(self, nodes):
            assert own[nodes].all(), "a rank read beyond its shard"
            return super().take(nodes)

    (block,) = g.raw_features.blocks
    values = block.values.copy()
    if sp.issparse(values):
        values.data[np.repeat(~own, np.diff(values.indptr))] = np.nan
    else:
        values[~own] = np.nan
    g.raw_features = RawFeatures([OwnBlock(values)], len(own))
    return g


def outcome(g, method, run, features_on, options):
    dglsamp.train(
        g,
        method,
        run,
        features_on=features_on,
        **{"epochs": 1, "baselines": False, "label_hops": None if "model" in options else 1} | options,
    )
    asked = {name: options[name] for name in options.keys() & {"model", "sample_on"}}
    table = dglsamp.predict(run, store=g, features_on=features_on, **asked)
    losses = [(row["loss"], row["val_loss"]) for row in Run(run).metrics()]
    return losses, table and np.array(table.columns[2:-1])


def rows_and_waits(data, ranks):
    """Whether the rows are right with an empty shard and empty steps, and how often each step read sizes."""
    shards = Shards(np.array([0, 0, 20][: ranks.size] + [data.shape[0]]), ranks)
    table, rng = ShardedTable(Table(data[shards.span]), shards), np.random.default_rng(ranks.rank)
    steps = [rng.integers(data.shape[0], size=size * ranks.rank) for size in (9, 0, 30)]
    whole = torch.tensor(data.toarray() if sp.issparse(data) else data).float()
    right, reads = True, []
    window = table.rows_by_step([steps[0], *map(torch.tensor, steps[1:])])
    for nodes in steps:
        read = mock.Mock(side_effect=torch.Tensor.tolist)
        with mock.patch.object(torch.Tensor, "tolist", partialmethod(read)):
            right &= torch.equal(ops.dense(next(window)), whole[nodes])
        reads.append(read.call_count)
    return right, reads


def waits_in_an_epoch(g, method, ranks):
    """How often the host learns something from the other ranks in 50 steps, which it always reads as a list."""
    small = (
        dict(parts=50 * ranks.size, random_parts=True, parts_per_batch=1)
        if method == "cluster"
        else dict(batch_size=3)
    )
    trainer = Trainer(Setup(g, configure(method, features_on="shards", **small), CPU, ranks))
    trainer._agreed = lambda flags: flags  # on a GPU, these are read once in 32 steps
    read = mock.Mock(side_effect=torch.Tensor.tolist)
    with mock.patch.object(torch.Tensor, "tolist", partialmethod(read)):
        trainer.run_epoch(lambda *_: None, lambda: None, lambda: False)
    return read.call_count, trainer.at.step


def with_free_memory(g, sizes, ranks, folder):
    """Where the features lie, and what is learnt, when the first rank has less memory than the others."""
    with mock.patch("dglsamp.ops.table.free_bytes", lambda device: sizes[ranks.rank > 0]):
        table = Setup(g, configure("sage"), CPU, ranks).table
        learnt = outcome(g, "sage", folder, "auto", {})
        try:
            refused = not Setup(g, configure("sage", features_on="device"), CPU, ranks)
        except dglsamp.DglsampError:
            refused = True
    return type(table).__name__, refused, learnt


def main(folder):
    dist.init_process_group("gloo")
    ranks, seen = Ranks.current(), {"cases": [], "scalers": []}
    layerwise.CHUNK_EDGES = 7000  # several chunks, and not as many on each rank
    whole = {kind: dglsamp.open(f"{folder}/{kind}") for kind in ("dense", "half", "sparse")}
    shards = {kind: poisoned(g.store.path, ranks) for kind, g in whole.items()}
    runs = (f"{folder}/run-{ranks.size}-{number}" for number in range(1000))
    for kind, method, options in CASES:
        both = (whole, "device"), (shards, "shards")
        seen["cases"].append([outcome(of[kind], method, next(runs), on, options) for of, on in both])
    for kind, g in whole.items():
        for scale in ("auto", "standard"):
            nodes = g.store.split("train")
            ours = fit_scaler(
                Config(scale=scale, features_on="shards", plain=True), shards[kind], nodes, CPU, ranks
            )
            seen["scalers"].append((asdict(ours), asdict(Scaler.fit(scale, g.raw_features, nodes))))
    data = np.random.default_rng(0).normal(size=(50, 6)).astype(np.float32).clip(0)
    seen["rows"] = [
        rows_and_waits(form, ranks) for form in (data, data.astype(np.float16), sp.csr_array(data))
    ]
    seen["waits"] = [waits_in_an_epoch(whole["dense"], method, ranks) for method in list(METHODS)[:5]]
    sizes = (1e9, 2e9), (16_000, 1e9), (4000, 1e9)
    seen["memory"] = [with_free_memory(whole["dense"], size, ranks, next(runs)) for size in sizes]
    torch.save(seen, f"{folder}/seen-{ranks.size}-{ranks.rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Runs on each rank under torchrun, and saves what the tests compare: `rank_probe.py STORE FOLDER`."""

import sys

import torch
import torch.distributed as dist

import dglsamp
from dglsamp.comparison.trial import private_memory
from dglsamp.inference import layerwise as inference
from dglsamp.methods import METHODS
from dglsamp.methods.defaults import configure
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.run import Run
from dglsamp.runtime.transfer import CPU
from dglsamp.training.gradient import average_over_ranks
from dglsamp.training.setup import Setup
from dglsamp.training.trainer import Trainer

REPEATABLE = dict(dropout=0.0, label_hops=0, walk_inputs=False)
SMALL_BATCHES = {"cluster": dict(parts_per_batch=1), "saint": dict(budget=50)}


def trainer_for(g, method, ranks, **options):
    return Trainer(Setup(g, configure(method, **options), CPU, ranks))


def first_gradient(trainer, ranks):
    batch = next(trainer.setup.batches(0, 0, None))
    trainer.backward(batch)
    if ranks.size > 1:
        average_over_ranks(trainer.optimiser.parameters, batch.count, [])
    return batch.count, [parameter.grad for parameter in trainer.model.parameters()]


def resumes_exactly(g, method, folder):
    options = SMALL_BATCHES.get(method, dict(batch_size=128))
    options = options | {"baselines": False}
    dglsamp.train(g, method, f"{folder}/whole", epochs=3, **options)
    dglsamp.train(g, method, f"{folder}/parts", epochs=1, **options)
    dglsamp.train(g, method, f"{folder}/parts", epochs=3, resume=True)
    whole, parts = (
        Run(f"{folder}/{name}").tensors("checkpoint.pt")["weights"] for name in ("whole", "parts")
    )
    return all(torch.equal(whole[name], parts[name]) for name in whole)


def main(store, folder):
    dist.init_process_group("gloo")
    g, ranks, seen = dglsamp.open(store), Ranks.current(), {}
    seen["node gradient"] = first_gradient(trainer_for(g, "full", ranks, **REPEATABLE, batch_size=101), ranks)
    seen["cluster gradient"] = first_gradient(
        trainer_for(g, "cluster", ranks, **REPEATABLE, parts_per_batch=1), ranks
    )
    loader = dglsamp.DataLoader(
        g, torch.arange(25), dglsamp.SAGESampler([2]), batch_size=4, shuffle=True, use_ddp=True
    )
    seen["shards"] = [[outputs.tolist() for _, outputs, _ in loader] for _ in range(2)]
    seen["results"], seen["resumes"], seen["memory"] = {}, {}, []
    for method in METHODS:
        seen["results"][method] = dglsamp.train(
            g, method, f"{folder}/{method}", epochs=30, baselines=method == "sage"
        )
        seen["resumes"][method] = resumes_exactly(g, method, f"{folder}/resume-{method}")
    for method in ("vrgcn", "asgcn"):
        trainer = trainer_for(g, method, ranks, epochs=2)
        trainer.fit(lambda *_: None, lambda: None, lambda: False)
        seen[method] = trainer.model.memory(), trainer.setup.sampler.snapshot()
    # The last step leaves ranks without items, and one partition leaves all but one rank idle.
    dglsamp.train(
        g, "vrgcn", f"{folder}/uneven", epochs=1, batch_size=len(g.split("train")) - 1, baselines=False
    )
    dglsamp.train(g, "cluster", f"{folder}/idle", epochs=1, parts=1, baselines=False)
    dglsamp.train(
        g,
        "sage",
        f"{folder}/own",
        epochs=1,
        batch_size=len(g.split("train")) - 1,
        model="tests.models:Attention",
    )
    trainer = trainer_for(g, "sage", ranks, epochs=40, patience=0)
    trainer.fit(lambda *_: seen["memory"].append(private_memory()), lambda: None, lambda: False)
    try:
        dglsamp.predict(f"{folder}/{'sage' if ranks.rank else 'labor'}")
    except dglsamp.DglsampError as error:
        seen["two runs"] = str(error)
    dglsamp.train(g, "sage", f"{folder}/sage", epochs=1, overwrite=True)
    seen["replaced"] = len(Run(f"{folder}/sage").metrics())
    inference.CHUNK_EDGES = 1000
    untrained = trainer_for(g, "sage", ranks)
    score = untrained.setup.task.score(untrained.setup.evaluator, "val")
    seen["score"] = score.value, score.loss
    torch.save(seen, f"{folder}/rank{ranks.rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The accuracy tables: `python -m benchmarks.accuracy [tasks] [typed] [tuned] [papers] [defaults] [claims] [asgcn]`."""

import tempfile
from pathlib import Path

import dglsamp
from benchmarks.databases import DATABASES
from benchmarks.public import (
    PLANETOID,
    TASKS,
    command_for,
    data_folder,
    print_header,
    print_row,
    results,
    spread,
    store,
)
from dglsamp.comparison.estimators import measure_errors
from dglsamp.methods import METHODS
from dglsamp.methods.defaults import configure
from dglsamp.runtime.transfer import CPU
from dglsamp.tasks.standing import best_baseline
from dglsamp.training.setup import Setup
from dglsamp.training.trainer import Trainer

PUBLISHED = {
    ("fastgcn", "full"): (0.850, 0.776, 0.880),
    ("asgcn", "full"): (0.874, 0.797, 0.906),
    ("sage", "full"): (0.822, 0.714, 0.888),
    ("vrgcn", "public"): (0.819, 0.709, 0.789),
    ("full", "public"): None,
    ("cluster", "public"): None,
    ("full", "full"): None,
    ("cluster", "full"): None,
}


def test_scores(name, method, seeds, **options):
    return spread(result["test"] for result in results(name, method, range(seeds), **options))


def on_new_splits(run, name, seeds, **options):
    """Results of `train` or `tune`. Each seed also draws the split, where the graph has none."""
    with tempfile.TemporaryDirectory() as folder:
        return [
            run(store(name, seed), output=f"{folder}/{seed}", seed=seed, **options) for seed in range(seeds)
        ]


def tasks(seeds=3):
    print_header("task", "metric", "default", "--method cluster", "--plain", "best baseline")
    for name in TASKS:
        variants = {}, {"method": "cluster", "baselines": False}, {"plain": True, "baselines": False}
        default, *others = (on_new_splits(dglsamp.train, name, seeds, **options) for options in variants)
        metric = default[0]["metric"]
        baselines = [run["baselines"][best_baseline(run["baselines"], metric)] for run in default]
        print_row(
            name, metric, *(spread(run["test"] for run in runs) for runs in (default, *others, baselines))
        )


def typed(seeds=5):
    print_header("data", "metric", "validation", "test", "best baseline")
    for name, write in DATABASES.items():
        runs = []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as folder:
                schema, options = write(data_folder(), Path(folder), seed)
                dglsamp.ingest(schema, f"{folder}/store")
                runs.append(dglsamp.train(f"{folder}/store", output=f"{folder}/run", seed=seed, **options))
        metric = runs[0]["metric"]
        shown = "mae" if "mae" in runs[0]["scores"]["test"] else metric
        baselines = [run["baselines"][best_baseline(run["baselines"], metric)]["test"] for run in runs]
        scores = (spread(run["scores"][split][shown] for run in runs) for split in ("val", "test"))
        print_row(name, shown, *scores, f"{spread(baselines)} ({metric})")


def tuned(seeds=3, names=TASKS):
    print_header("task", "tune", "trials")
    for name in names:
        runs = on_new_splits(dglsamp.tune, name, seeds, seconds=300, baselines=False)
        print_row(
            name, spread(run["test"] for run in runs), round(sum(len(run["trials"]) for run in runs) / seeds)
        )


def papers(seeds=10):
    print_header("method", "split", *PLANETOID)
    for (method, split), published in PUBLISHED.items():
        suffix = "-full" if published is None and split == "full" else ""
        cells = [test_scores(name, method, seeds, preset=name + suffix) for name in PLANETOID]
        print_row(
            method, split, *(cells if published is None else map("{} ({:.3f})".format, cells, published))
        )


def defaults(seeds=3):
    names = ("cora", "pubmed", "linqs-cora-crlf", "mlgnc-pcg")
    print_header("method", *names)
    for method in sorted(METHODS, key=lambda method: method != "full"):
        print_row(method, *(test_scores(name, method, seeds) for name in names))


def final_training_loss(name, seed, **options):
    """With every neighbour, so that sampling noise does not count as loss."""
    trainer = trained(name, "vrgcn", seed, epochs=200, dropout=0.0, input_dropout=0.0, **options)
    return trainer.setup.task.score(trainer.setup.evaluator, "train").loss


def trained(name, method, seed, **options):
    trainer = Trainer(
        Setup(store(name), configure(method, name, **options | {"seed": seed, "patience": 0}), CPU)
    )
    trainer.fit()
    return trainer


def variances(name, method, seed, change, **options):
    """The top aggregation's relative variance under one trained model, before and after `change(setup)`."""
    setup = trained(name, method, seed, epochs=20, **options).setup
    before = measure_errors(setup, 60)["aggregation"]["variance"]
    change(setup)
    return before, measure_errors(setup, 60)["aggregation"]["variance"]


def claims(seeds=3):
    def row(title, measure):
        print_row(
            title, *(" / ".join(map(spread, zip(*(measure(n, s) for s in range(seeds))))) for n in PLANETOID)
        )

    def accuracy(name, seed, **options):
        return results(name, "cluster", [seed], preset=name, **options)[0]["test"]

    estimators = [dict(fanouts=[-1], estimator="ns"), dict(estimator="cv"), dict(estimator="ns")]
    print_header("claim", *PLANETOID)
    row("training loss: exact / CV / NS", lambda n, s: [final_training_loss(n, s, **e) for e in estimators])
    for title, restricted in (("restricted", True), ("global", False)):
        row(
            f"variance, {title} q: importance / uniform",
            lambda n, s, restricted=restricted: variances(
                n,
                "fastgcn",
                s,
                lambda setup: setattr(setup.sampler, "importance", False),
                restricted=restricted,
            ),
        )
    row(
        "variance: learnt / fixed q",
        lambda n, s: variances(
            n, "asgcn", s, lambda setup: setup.model.score_weight.data.zero_(), attention=False
        ),
    )
    row(
        "accuracy: METIS / random parts",
        lambda n, s: [accuracy(n, s, parts=10, parts_per_batch=1, random_parts=r) for r in (False, True)],
    )
    deep = dict(
        layers=8, split="full", hidden=32, epochs=60, dropout=0.2, input_dropout=0.0, weight_decay=5e-5
    )
    row(
        "accuracy at 8 layers: diagonal 1 / 0",
        lambda n, s: [accuracy(n, s, diagonal=d, **deep) for d in (1.0, 0.0)],
    )


def asgcn(seeds=3):
    """What parts AS-GCN's presets from the published figures: the sampling, or how the epoch is chosen."""

    def scores(name, seed, **options):
        setup = Setup(store(name), configure("asgcn", name, seed=seed, **options), CPU)
        trainer, by_epoch = Trainer(setup), []
        trainer.fit(on_epoch=lambda row: by_epoch.append(setup.task.score(setup.evaluator, "test").value))
        return by_epoch[trainer.at.best["epoch"] - 1], max(by_epoch)

    print_header("data", "preset", "50,000 draws per layer", "preset, at its best epoch on the test nodes")
    for name in ("citeseer", "pubmed"):
        honest, best = zip(*(scores(name, seed) for seed in range(seeds)))
        exact = [scores(name, seed, layer_size=50_000)[0] for seed in range(seeds)]
        print_row(name, *map(spread, (honest, exact, best)))


main = command_for(tasks, typed, tuned, papers, defaults, claims, asgcn)

if __name__ == "__main__":
    main()

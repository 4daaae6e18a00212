"""The accuracy tables: `python -m benchmarks.accuracy [papers] [defaults] [claims]`."""

import click

from benchmarks.public import PLANETOID, print_header, print_row, results, spread, store
from dglsamp.comparison.estimators import measure_errors
from dglsamp.methods import METHODS
from dglsamp.settings import chosen
from dglsamp.training.setup import Setup
from dglsamp.training.trainer import Trainer
from dglsamp.transfer import CPU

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
    return trainer.setup.objective.score(trainer.model, "train").loss


def trained(name, method, seed, **options):
    trainer = Trainer(
        Setup(store(name), chosen(method, name, None, options | {"seed": seed, "patience": 0}), CPU)
    )
    trainer.fit(lambda *_: None, lambda: None, lambda: False)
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


TABLES = {table.__name__: table for table in (papers, defaults, claims)}


@click.command()
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
def main(tables):
    for name in tables or TABLES:
        TABLES[name]()


if __name__ == "__main__":
    main()

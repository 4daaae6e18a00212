"""`dglsamp predict`."""

from pathlib import Path
from typing import Any

import click

from dglsamp.cli.help import with_headings
from dglsamp.cli.output import json_option, progress, show
from dglsamp.cli.train import device_option, is_first_rank, procs_option, training_options

_HEADINGS = {
    "Common options": "output overwrite json help",
    "What to answer for": "ids nodes edges examples pairs top-k embeddings store",
}


def _tables(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    """One file, or for a typed store a file per name."""
    named = dict(text.split("=", 1) for text in given if "=" in text and not Path(text).exists())
    if len(named) == len(given):
        return named or None
    if given[1:]:
        raise click.BadParameter(f"give one file, or one per name, as {option.metavar}")
    return given[0]


@click.command("predict", cls=with_headings(_HEADINGS, "The model and its devices"))
@click.argument("run", type=click.Path())
@click.option("-o", "--output", required=True, type=click.Path(), help="A .parquet or .csv file.")
@click.option("--store", type=click.Path(), help="Another graph, whose features are read as in training.")
@click.option("--ids", type=click.Path(), help="A table of the ids to answer for.")
@click.option(
    "--nodes",
    multiple=True,
    metavar="[TYPE=]FILE",
    callback=_tables,
    help="New nodes, in the columns that were ingested. The store stays as it is.",
)
@click.option(
    "--edges", multiple=True, metavar="[RELATION=]FILE", callback=_tables, help="New edges, likewise."
)
@click.option("--examples", type=click.Path(), help="A table of the ids, and times, to answer for.")
@click.option(
    "--pairs", type=click.Path(), help="A table of src and dst, and perhaps time, to score as links."
)
@click.option("--top-k", type=int, help="List so many likely new links per node.  [default: as in training]")
@click.option("--embeddings", is_flag=True, help="Write the last hidden layer instead of predictions.")
@click.option("--model", metavar="MODULE:CLASS", help="The run's model, where it is your own.")
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
@click.option(
    "--unfinished", is_flag=True, help="Accept a run that has not finished, at its best epoch so far."
)
@device_option
@procs_option
@training_options(["sample_on", "features_on"])
@json_option
def command(run: str, as_json: bool, **options: Any) -> None:
    """Predict labels, score pairs or list recommendations, under your own ids and class names."""
    from dglsamp.prediction.predict import predict

    given = {name: value for name, value in options.items() if value is not None}
    with progress() as report:
        result = predict(run, progress=report, **given)
    if is_first_rank(options["procs"]):
        show(result, as_json)

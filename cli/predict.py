"""`dglsamp predict`."""

from typing import Any

import click

from dglsamp.cli.output import json_option, progress, show
from dglsamp.cli.train import device_option, is_first_rank, procs_option, training_options


@click.command("predict")
@click.argument("run", type=click.Path())
@click.option("-o", "--output", required=True, type=click.Path(), help="A .parquet or .csv file.")
@click.option("--store", type=click.Path(), help="Another graph, whose features are read as in training.")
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

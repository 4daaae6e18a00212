"""`dglsamp tune`."""

from typing import Any

import click

from dglsamp.cli.help import with_headings
from dglsamp.cli.output import json_option, progress
from dglsamp.cli.train import device_option, show_result, training_options
from dglsamp.config import TUNED_WITH

_HEADINGS = {"The search": "output seconds trials methods models overwrite device json help"}


@click.command("tune", cls=with_headings(_HEADINGS, "For every trial"))
@click.argument("store", type=click.Path())
@click.option(
    "-o", "--output", required=True, type=click.Path(), help="A folder for tune.json and the best run."
)
@click.option("--seconds", default=300.0, show_default=True, help="The budget of the whole search.")
@click.option("--trials", type=int, help="Stop after this many, if time is left.")
@click.option(
    "--methods", help="Names with commas between.  [default: sage, cluster, and full on a small graph]"
)
@click.option(
    "--models", default=8, show_default=True, help="The run averages up to this many of the best trials."
)
@click.option("--overwrite", is_flag=True, help="Replace the search that is in the folder.")
@device_option
@json_option
@training_options(list(TUNED_WITH))
def command(store: str, as_json: bool, **options: Any) -> None:
    """Search methods and models on the validation nodes, and make a run of the best."""
    from dglsamp.comparison.tune import tune

    with progress() as report:
        result = tune(store, progress=report, **options)
    show_result(result if as_json else result | {"trials": len(result["trials"]), "options": None}, as_json)

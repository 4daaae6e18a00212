"""`dglsamp compare`."""

from typing import Any

import click

from dglsamp.cli.help import with_headings
from dglsamp.cli.output import json_option, progress, show, show_table
from dglsamp.cli.train import device_option, training_options
from dglsamp.config import COMPARED

_HEADINGS = {"The comparison": "output methods seeds overwrite device json help"}


@click.command("compare", cls=with_headings(_HEADINGS, "For every run"))
@click.argument("store", type=click.Path())
@click.option("-o", "--output", type=click.Path(), help="A folder for compare.json and report.html.")
@click.option("--methods", help="Names with commas between.  [default: all]")
@click.option("--seeds", default=3, show_default=True, help="Runs of each method.")
@click.option("--overwrite", is_flag=True, help="Replace the comparison that is in the folder.")
@device_option
@json_option
@training_options(list(COMPARED))
def command(store: str, as_json: bool, **options: Any) -> None:
    """Find which method suits a graph, under one time budget for each run."""
    from dglsamp.comparison.compare import compare
    from dglsamp.comparison.report import baseline_table, failures, table

    with progress() as report:
        result = compare(store, progress=report, **options)
    if as_json:
        return show(result, as_json)
    header, rows = table(result)
    for columns in (slice(1, 5), slice(5, 8), slice(8, None)):  # side by side they overflow a terminal
        show_table(header[:1] + header[columns], [row[:1] + row[columns] for row in rows])
        click.echo()
    show_table(*baseline_table(result))
    click.echo()
    notes = ["≈ within the noise of the best", *failures(result)]
    notes += [f"Report: {result['report']}"] if result["report"] else []
    click.echo("\n".join([*notes, "", result.get("verdict", ""), result["reason"], result["command"]]))

"""`dglsamp export`."""

import click

from dglsamp.cli.output import json_option, progress, show


@click.command()
@click.argument("store", type=click.Path())
@click.option("-o", "--output", required=True, type=click.Path(), help="The folder to make.")
@json_option
def command(store: str, output: str, as_json: bool) -> None:
    """Write a store as compressed Parquet that ingest reads back."""
    from dglsamp.store.export import export

    with progress() as report:
        result = export(store, output, report)
    show(result, as_json)

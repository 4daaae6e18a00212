"""`dglsamp info`."""

import click

from dglsamp.cli.output import json_option, show


@click.command()
@click.argument("store", type=click.Path())
@json_option
def command(store: str, as_json: bool) -> None:
    """Describe a store."""
    from dglsamp.store.reader import Store

    show(Store(store).info(), as_json)

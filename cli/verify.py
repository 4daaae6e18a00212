"""`dglsamp verify`."""

import click

from dglsamp.cli.output import json_option, progress, show


@click.command()
@click.argument("store", type=click.Path())
@json_option
def command(store: str, as_json: bool) -> None:
    """Check a store's checksums and invariants."""
    from dglsamp.store.verify import verify

    with progress() as report:
        result = verify(store, report)
    show(result, as_json)

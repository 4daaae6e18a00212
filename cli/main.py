"""The `dglsamp` command."""

import gc
from importlib import import_module
from typing import Any

import click

from dglsamp.store.errors import DglsampError, Interrupted

COMMANDS = ["ingest", "info", "verify", "export", "train", "predict", "compare"]


class _Commands(click.Group):
    """Each command is the function `command` of the module with its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return import_module(f"dglsamp.cli.{name}").command if name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Interrupted as stop:
            click.echo(str(stop), err=True)
            ctx.exit(130)
        except (DglsampError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dglsamp")
def main() -> None:
    """Train graph neural networks on graphs too big for full batches."""


def run() -> None:
    """The console script. Collecting among the million objects of torch's import costs a tenth of a small run."""
    gc.set_threshold(200_000)
    try:
        main(prog_name="dglsamp")
    finally:
        gc.freeze()

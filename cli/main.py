"""The `dglsamp` command."""

import gc
from importlib import import_module
from typing import Any

import click

from dglsamp.store.errors import DglsampError, Interrupted

COMMANDS = ["ingest", "info", "verify", "export", "train", "predict", "compare", "tune"]


class _Commands(click.Group):
    """Each command is the function `command` of the module with its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return import_module(f"dglsamp.cli.{name}").command if name in COMMANDS else None

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        """Click keeps the last value of a repeated option, and would drop the others without a word."""
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None and not ctx.resilient_parsing:
            given = command.make_parser(click.Context(command, ctx, name)).parse_args(list(rest))[2]
            for option in given:
                if given.count(option) > 1 and not option.multiple and not getattr(option, "is_flag", False):
                    raise click.UsageError(
                        f"{max(option.opts, key=len)} takes one value, and is given twice."
                    )
        return name, command, rest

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
    gc.set_threshold(1_000_000)
    try:
        main(prog_name="dglsamp")
    finally:
        gc.freeze()

"""`dglsamp train`. Its options come from the registry of methods."""

import os
from collections.abc import Callable
from typing import Any

import click

from dglsamp.cli.output import json_option, progress, show
from dglsamp.methods import METHODS
from dglsamp.options import COMMON, Option, flag

device_option = click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")
procs_option = click.option("--procs", type=int, help="Ranks on this machine.  [default: one a GPU, or 1]")


def is_first_rank() -> bool:
    """Under torchrun, only one rank prints the result."""
    return os.environ.get("RANK", "0") == "0"


def _click_option(name: str, option: Option, users: list[str]) -> Callable:
    text = option.help if name in COMMON else f"({', '.join(users)}) {option.help}"
    defaults = {METHODS[user].options[name].default for user in users}
    if len(defaults) == 1 and option.default not in (None, False):
        text += f"  [default: {'on' if option.default is True else option.default}]"
    if option.kind is bool:
        return click.option(f"{flag(name)}/{flag('no_' + name)}", default=None, help=text)
    kind = click.Choice(option.choices) if option.choices else str if option.kind is list else option.kind
    return click.option(flag(name), type=kind, help=text)


def training_options(names: list[str]) -> Callable:
    def decorate(function: Callable) -> Callable:
        for name in reversed(names):
            users = [method.name for method in METHODS.values() if name in method.options]
            function = _click_option(name, METHODS[users[0]].options[name], users)(function)
        return function

    return decorate


@click.command("train")
@click.argument("store", type=click.Path())
@click.option("--method", type=click.Choice(list(METHODS)), help="[default: sage]")
@click.option("-o", "--output", type=click.Path(), help="The run folder.  [default: runs/STORE-METHOD]")
@click.option("--preset", help="Settings for a data set: cora, citeseer, pubmed, reddit or ppi.")
@click.option("--model", metavar="MODULE:CLASS", help="Train a model of your own.")
@click.option("--resume", is_flag=True, help="Continue the run from its last checkpoint.")
@click.option("--overwrite", is_flag=True, help="Replace the run that is in the folder.")
@device_option
@procs_option
@json_option
@training_options(list({name: None for method in METHODS.values() for name in method.options}))
def command(store: str, as_json: bool, **options: Any) -> None:
    """Train a model on a store. Options without a stated default follow the size of the graph."""
    from dglsamp.training.train import train

    with progress() as report:
        result = train(store, progress=report, **options)
    if is_first_rank():
        show(result, as_json)

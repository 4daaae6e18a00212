"""`dglsamp train`. Its options come from the fields of Config."""

from collections.abc import Callable
from typing import Any

import click

from dglsamp.cli.help import with_headings
from dglsamp.cli.output import json_option, progress, show, show_table
from dglsamp.config import OPTIONS, flag, kind_of, rules_of
from dglsamp.methods import METHODS, methods_with

_MOST_ROWS = 20  # of a table in the terminal; the report has more
_HEADINGS = {
    "Common options": "output method task metric seconds epochs resume overwrite init json help",
    "What to predict": "examples node-type relation top-k split inductive threshold unsupervised walk-loss baselines",
    "Training": "preset batch-size patience lr weight-decay average seed tensorboard",
    "Devices": "device procs amp sample-on features-on",
    "The model": "model plain layers hidden dropout input-dropout aggregator aggregator-width heads scale encoder "
    "degree-inputs walk-inputs label-hops bias layer-norm residual l2-norm",
}
device_option = click.option("--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N.")
procs_option = click.option("--procs", type=int, help="Ranks on this machine.  [default: one per GPU, or 1]")


def is_first_rank(procs: int | None) -> bool:
    """Under torchrun or srun, only one rank prints the result."""
    from dglsamp.runtime.launchers import find_launcher

    launcher = find_launcher(procs)
    return launcher is None or launcher.rank == 0


def _click_option(name: str) -> Callable:
    users, kind, default = methods_with(name), kind_of(name), OPTIONS[name].default
    text = (
        rules_of(name).help if len(users) == len(METHODS) else f"({', '.join(users)}) {rules_of(name).help}"
    )
    if default not in (None, False):
        text += f"  [default: {'on' if default is True else default}]"
    if kind is bool:
        return click.option(f"{flag(name)}/{flag('no_' + name)}", default=None, help=text)
    kind = click.Choice(kind) if isinstance(kind, tuple) else str if kind is list else kind
    return click.option(flag(name), type=kind, help=text)


def training_options(names: list[str]) -> Callable:
    def decorate(function: Callable) -> Callable:
        for name in reversed(names):
            function = _click_option(name)(function)
        return function

    return decorate


def show_result(result: dict[str, Any], as_json: bool) -> None:
    from dglsamp.training import report

    if as_json:
        return show(result, as_json)
    in_tables = "scores", "baselines", "beats_baselines", "verdict"
    show({name: value for name, value in result.items() if name not in in_tables}, as_json)
    for header, rows in (report.usual_scores(result), report.class_scores(result), report.standings(result)):
        if 1 < len(rows) <= _MOST_ROWS:
            click.echo()
            show_table(header, rows)
    if "verdict" in result:
        click.echo(f"\n{result['verdict']}")


@click.command("train", cls=with_headings(_HEADINGS, "Options of some methods"))
@click.argument("store", type=click.Path())
@click.option("--method", type=click.Choice(list(METHODS)), help="[default: sage]")
@click.option("-o", "--output", type=click.Path(), help="The run folder.  [default: runs/STORE-METHOD]")
@click.option("--preset", help="Settings for a data set: cora, citeseer, pubmed, reddit or ppi.")
@click.option("--model", metavar="MODULE:CLASS", help="Train a model of your own.")
@click.option(
    "--init", type=click.Path(), metavar="RUN", help="Start from the options and weights of an earlier run."
)
@click.option("--resume", is_flag=True, help="Continue the run from its last checkpoint.")
@click.option("--overwrite", is_flag=True, help="Replace the run that is in the folder.")
@click.option("--tensorboard", type=click.Path(), metavar="FOLDER", help="Log each epoch's numbers there.")
@device_option
@procs_option
@json_option
@training_options(list(OPTIONS))
def command(store: str, as_json: bool, **options: Any) -> None:
    """Train a model on a store. Options without a stated default follow the size of the graph."""
    from dglsamp.training.train import train

    with progress() as report:
        result = train(store, progress=report, **options)
    if is_first_rank(options["procs"]):
        show_result(result, as_json)

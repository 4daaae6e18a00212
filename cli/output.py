"""What every command shares: `--json`, progress on stderr, and tables."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

_MOST_ENTRIES = 50
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object and nothing else.")


def _console(stderr: bool = False) -> Console:
    # Users' names are never markup.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        entries = [f"{key} {_text(item)}" for key, item in value.items()]
        return ", ".join(entries[:_MOST_ENTRIES]) + ", ..." * (len(entries) > _MOST_ENTRIES)
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.4g}"
    return f"{value:,}" if type(value) is int else str(value)


def show(result: Mapping[str, Any], as_json: bool) -> None:
    """Print a command's result to stdout."""
    if as_json:
        click.echo(json.dumps(result, allow_nan=False))
        return
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_column(overflow="fold")
    for key, value in result.items():
        if value not in (None, [], {}):
            table.add_row(key.replace("_", " "), _text(value))
    _console().print(table)


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(title, overflow="fold")
    for row in rows:
        table.add_row(*row)
    _console().print(table)


@contextmanager
def progress() -> Iterator[Callable[..., None]]:
    """Yield `report(text, share=None)`: a live bar on a terminal, else a line for each new text."""
    console = _console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)

        def report(text: str, share: float | None = None) -> None:
            is_new = text != bar.tasks[0].description
            if is_new and (share is None or not console.is_terminal):
                console.print(text, soft_wrap=True)
            bar.update(task, description=text, total=None if share is None else 1.0, completed=share or 0)

        yield report

"""`dglsamp ingest`."""

from typing import Any

import click

from dglsamp.cli.output import json_option, progress, show

_ONLY_IN_JSON = ("bytes", "format_version", "fingerprint", "encoded_columns", "left_out_columns", "notes")


def _file(name: str, help: str) -> Any:
    return click.option(name, type=click.Path(), metavar="FILE", help=help)


@click.command()
@click.argument("source", required=False, type=click.Path())
@click.option("-o", "--output", required=True, type=click.Path(), metavar="STORE", help="The store to make.")
@click.option("--parts", type=int, help="Partitions.  [default: one per 256 nodes, at most 4096]")
@click.option("--directed", is_flag=True, help="Keep the edges' direction instead of adding reverses.")
@click.option("--overwrite", is_flag=True, help="Replace the store at -o.")
@click.option(
    "--memory", metavar="SIZE", help="Spill to disk past this, such as 4GB.  [default: half of what is free]"
)
@_file("--edges", "A table with one row an edge.")
@click.option("--src", metavar="COL", help="The edges' source column.")
@click.option("--dst", metavar="COL", help="The edges' destination column.")
@click.option("--weight", metavar="COL", help="The edges' weight column.")
@click.option(
    "--missing-nodes",
    type=click.Choice(["error", "drop", "add"]),
    default="error",
    show_default=True,
    help="What to do with a node that an edge names and the node table lacks.",
)
@click.option(
    "--same-ids", is_flag=True, help="The two ends share their ids, whatever the columns are called."
)
@click.option(
    "--text-ids", is_flag=True, help="Take odd-looking ids, such as a word among integers, as written."
)
@_file("--nodes", "A table with one row a node.")
@click.option("--id", metavar="COL", help="The node id column.")
@click.option("--label", metavar="COLS", help="The label column, or a column of 0 and 1 for each class.")
@click.option("--label-separator", metavar="TEXT", help="What stands between several classes in one cell.")
@click.option("--split", metavar="COL", help="The column of train, val and test.")
@click.option(
    "--feature-columns", metavar="COLS", help="The feature columns, such as age,city or 1:-1 or 'f*'."
)
@_file("--features", "Features: a table, .npy, .npz, JSON or long form.")
@_file("--labels", "Labels: a table, .npy or JSON.")
@click.option("--fill-missing", type=float, metavar="X", help="Use X for an empty or NaN feature.")
@click.option("--float16", is_flag=True, help="Store features in half the space.")
@click.option("--assignment", metavar="COL|FILE", help="Your own partition for each node.")
@click.option(
    "--header/--no-header", default=None, help="Whether a first row is a header, where it is unclear."
)
@click.option("--seed", type=int, default=0, show_default=True, help="For the partitions and a made split.")
@json_option
def command(as_json: bool, **options: Any) -> None:
    """Turn tables, or a graph in a known layout, into a store.

    SOURCE is an edge list, a folder of tables, a known layout (OGB, Planetoid, GraphSAINT, GraphSAGE, DGL,
    .npz), an export or a store. COL is a name, a position (0 first, -1 last) or `none`. Columns that are not
    named are found by their usual names.
    """
    from dglsamp.store.ingest import ingest

    with progress() as report:
        summary = ingest(**options, progress=report)
    if as_json:
        show(summary, as_json)
        return
    show({key: value for key, value in summary.items() if key not in _ONLY_IN_JSON}, as_json)
    for note in summary["notes"]:
        click.echo(note)

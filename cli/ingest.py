"""`dglsamp ingest`."""

import sys
from typing import Any

import click

from dglsamp.cli.help import with_headings
from dglsamp.cli.info import show_store
from dglsamp.cli.output import json_option, progress, show

_ONLY_IN_JSON = {"bytes", "format_version", "fingerprint", "inputs", "not_read", "notes"}
_ONLY_IN_JSON |= {"edge_columns", "edge_rows", "encoded_columns", "left_out_columns"}
_HEADINGS = {
    "Common options": "output edges nodes label directed draft like append overwrite json help",
    "Edges": "src dst weight time edge-split is-link src-type dst-type edge-form missing-nodes same-ids text-ids",
    "Nodes and labels": "id labels label-kind label-separator unlabelled split",
    "Features": "feature-columns features feature-form fill-missing date-order text-model float16",
    "The store": "parts assignment seed memory",
}


def _file(name: str, help: str, multiple: bool = False) -> Any:
    return click.option(name, type=click.Path(), metavar="FILE", multiple=multiple, help=help)


def _columns(name: str, help: str) -> Any:
    def one_or_all(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> Any:
        return list(values) if values[1:] else next(iter(values), None)

    return click.option(name, metavar="COLS", multiple=True, callback=one_or_all, help=help)


class _NoPandas:
    def find_spec(self, name: str, path: Any, target: Any = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _spare_pandas() -> None:
    """Arrow tries once to import pandas, to recognise data frames. A command has none, and that takes 0.4 s."""
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)


@click.command(cls=with_headings(_HEADINGS, "How text files are written"))
@click.argument("source", required=False, type=click.Path())
@click.option(
    "-o", "--output", type=click.Path(), metavar="STORE", help="The store to make, or to append to."
)
@_file("--draft", "Write the schema that would be used, as YAML, and make no store.")
@click.option("--like", type=click.Path(), metavar="STORE|RUN", help="Use its columns, classes and encoding.")
@click.option("--append", is_flag=True, help="Add these nodes, edges and labels to the store at -o.")
@click.option("--parts", type=int, help="Partitions.  [default: one per 256 nodes, at most 4096]")
@click.option("--directed", is_flag=True, help="Keep the edges' direction instead of adding reverses.")
@click.option("--overwrite", is_flag=True, help="Replace the store at -o, or the draft.")
@click.option(
    "--memory", metavar="SIZE", help="Spill to disk past this, such as 4GB.  [default: half of what is free]"
)
@_file("--edges", "A table with one row per edge. Repeat it for several.", multiple=True)
@click.option("--src", metavar="COL", help="The edges' source column.")
@click.option("--dst", metavar="COL", help="The edges' destination column.")
@click.option("--weight", metavar="COL", help="The edges' weight column.")
@click.option("--time", metavar="COL", help="The column that says when each edge or node came to be.")
@click.option("--edge-split", metavar="COL", help="The edges' column of train, val and test, for link tasks.")
@click.option("--is-link", metavar="COL", help="The edges' column in which 0 says that a row is no link.")
@click.option("--src-type", metavar="NAME", help="The type of the edges' sources, such as user.")
@click.option("--dst-type", metavar="NAME", help="The type of their destinations, such as item.")
@click.option(
    "--edge-form",
    type=click.Choice(["adjlist", "ids", "positions"]),
    help="Each line is a node and its neighbours; or what the links of GraphSAGE's JSON name.",
)
@click.option(
    "--missing-nodes",
    type=click.Choice(["error", "drop", "add"]),
    help="What to do with a node that an edge names and the node table lacks.  [default: error]",
)
@click.option("--same-ids", is_flag=True, help="All nodes are of one type, whatever the columns are called.")
@click.option(
    "--text-ids", is_flag=True, help="Take odd-looking ids, such as a word among integers, as written."
)
@_file("--nodes", "A table with one row per node.")
@click.option("--id", metavar="COL", help="The node id column.")
@_columns("--label", "The label column, or a column of 0 and 1 for each class.")
@click.option(
    "--label-kind",
    type=click.Choice(["class", "classes", "number"]),
    help="One class per node, several, or a number.",
)
@click.option("--label-separator", metavar="TEXT", help="What stands between several classes in one cell.")
@click.option("--unlabelled", metavar="VALUES", help="The labels that mean no label, such as -1,NA; or none.")
@_columns("--split", "The column of train, val and test; or masks such as is_test.")
@_columns("--feature-columns", "The feature columns, such as age,city or 1:-1 or 'f*'.")
@_file("--features", "Features: a table, .npy, .npz, JSON or long form.")
@click.option(
    "--feature-form",
    type=click.Choice(["rows", "long", "vectors", "indices"]),
    help="A table has one row per node, or per node and feature; JSON lists are vectors, or feature numbers.",
)
@_file("--labels", "Labels: a table, .npy or JSON.")
@click.option(
    "--fill-missing",
    type=float,
    metavar="X",
    help="Use X for an empty or NaN feature.  [default: the column's median, and a flag]",
)
@click.option(
    "--date-order",
    type=click.Choice(["dmy", "mdy", "ymd"]),
    help="The order of day, month and year, where 01/02/2024 is unclear.",
)
@click.option(
    "--text-model",
    metavar="NAME|FOLDER",
    help="Embed free text with this sentence-transformers model.  [default: count its words]",
)
@click.option("--float16", is_flag=True, help="Store dense features in half the space.")
@click.option("--assignment", metavar="COL|FILE", help="Your own partition for each node.")
@click.option("--header/--no-header", default=None, help="Whether the first row of a text file is a header.")
@click.option("--separator", metavar="CHAR", help="What stands between cells: a character, tab or space.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where 1.500 is unclear.")
@click.option(
    "--encoding", metavar="NAME", help="The encoding of text files, such as cp1252.  [default: UTF-8]"
)
@click.option("--quotes/--no-quotes", default=None, help="Whether double quotes enclose cells.")
@click.option("--comments/--no-comments", default=None, help="Whether #, % and // start comments.")
@click.option("--seed", type=int, help="For the partitions and a made split.  [default: 0]")
@json_option
def command(as_json: bool, edges: tuple[str, ...], **options: Any) -> None:
    """Turn tables, or a graph in a known layout, into a store.

    SOURCE is a schema (.yaml), an edge list, a SQLite file, a folder, archive or workbook of tables, a known
    layout (OGB, Planetoid, GraphSAINT, GraphSAGE, DGL, GraphML, .npz, .mat, ...), an export or a store. COL is
    a name, a position (0 first, -1 last) or `none`. Columns that are not named are found by their usual names.
    """
    from dglsamp.store.ingest import ingest

    if click.get_current_context().find_root().info_name == "dglsamp":  # and not some other program
        _spare_pandas()
    with progress() as report:
        summary = ingest(edges=list(edges) or None, **options, progress=report)
    if as_json:
        show(summary, as_json)
        return
    show_store({key: value for key, value in summary.items() if key not in _ONLY_IN_JSON}, as_json)
    for note in summary["notes"]:
        click.echo(note)

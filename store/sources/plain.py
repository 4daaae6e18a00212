"""A graph from the user's own files: edges, and any of a node table, features, labels and partitions."""

import unicodedata
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store import ids
from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Edges, Graph
from dglsamp.store.sources import node_values, roles
from dglsamp.store.sources.dialect import UnclearHeader
from dglsamp.store.sources.edge_table import read_edges
from dglsamp.store.sources.files import as_matrix, is_json
from dglsamp.store.sources.join import are_row_numbers, join, name_by_row, refuse_strays
from dglsamp.store.sources.node_rows import NodeFile, merge_repeats, read_rows
from dglsamp.store.sources.options import NONE, TableOptions
from dglsamp.store.sources.table import Table, listed
from dglsamp.store.sources.text_table import TextTable
from dglsamp.store.sources.typed_tables import open_table
from dglsamp.store.workspace import Workspace

# The tables in which each column option is looked for, in order.
_HOMES = {
    "label": ("labels", "nodes", "features"),
    "split": ("nodes", "labels", "features"),
    "feature_columns": ("features", "nodes"),
    "assignment": ("nodes", "labels", "features"),
}


def _open(source: Any, kind: str, options: TableOptions, work: Workspace) -> Table | NodeFile:
    where = str(source) if isinstance(source, Path) else f"the {kind}"
    if (matrix := as_matrix(source, work)) is not None:
        file = node_values.from_matrix(matrix, kind, where)
        return replace(file, nodes=merge_repeats(file.nodes, where, work)) if file.has_ids else file
    if isinstance(source, Path) and is_json(source) and kind in ("features", "labels"):
        return node_values.from_json(source, kind, work)
    table = open_table(source, where, work, options.header, options.names("id", "label", "split"))
    if not table.names:
        raise DglsampError(f"{where} is empty. Give a file with one row a node.")
    is_long = kind == "features" and options.feature_columns is None and node_values.is_long_form(table)
    return node_values.from_long_form(table, work) if is_long else table


def _occur(cells: list[str], table: Table) -> set[str]:
    """Those of `cells` that the table's text columns hold."""
    columns = [name for name in table.names if table.kind(name) == "text"]
    found = set()
    for batch in table.batches(columns) if columns else []:
        for column in batch.columns:
            found |= set(column.filter(pc.is_in(column, pa.array(cells))).to_pylist())
    return found


def _read_edges(options: TableOptions, work: Workspace) -> tuple[pa.Array, Edges]:
    """A first row that could be a header is data if a table of nodes has its ids, and a header if not."""
    try:
        return read_edges(options, work)
    except UnclearHeader as unclear:
        kind = next((kind for kind in ("nodes", "labels") if getattr(options, kind) is not None), None)
        table = kind and _open(getattr(options, kind), kind, replace(options, header=False), work)
        if not isinstance(table, Table):
            raise
        found = _occur(unclear.cells[:2], table)
        if found != set(unclear.cells[:2]) and (found or kind != "nodes"):
            raise
        return read_edges(replace(options, header=not found), work)


def _open_beside(
    named: pa.Array, source: Any, kind: str, options: TableOptions, work: Workspace
) -> Table | NodeFile:
    """A first row that could be a header is data if the edges name its node."""
    try:
        return _open(source, kind, options, work)
    except UnclearHeader as unclear:
        if ids.find(pa.array(unclear.cells[:1], pa.large_string()), named)[0] < 0:
            raise
        return _open(source, kind, replace(options, header=False), work)


def _refuse_unclear_zero(table: Table, file: NodeFile, named: pa.Array) -> None:
    """pandas heads an unnamed column with 0, which would move every value to the next node."""
    starts_with_zero = (
        not table.has_header and len(table.names) == 1 and table.sample(table.names[0])[:1] == ["0"]
    )
    count = len(file.nodes.ids)
    if starts_with_zero and not file.has_ids and are_row_numbers(named, count - 1):
        raise DglsampError(
            f"{table.where}: cannot tell whether its first line, 0, is a header or data, since no edge names "
            f"the node {count - 1:,} that its last row would be. Pass --header or --no-header."
        )


def _by_id(file: NodeFile, base: Graph) -> NodeFile:
    """A store's rows are in no order that the user knows, so beside a source row i is the node i."""
    count = len(base.nodes.ids)
    if not file.has_ids and (len(file.nodes.ids) != count or not are_row_numbers(base.nodes.ids, count)):
        raise DglsampError(
            f"{file.where} has no ids, so its {len(file.nodes.ids):,} rows are the nodes from 0 up, and "
            f"those are not the source's {count:,} ids. Give it a column of ids."
        )
    return replace(file, has_ids=True)


def _home(option: str, key: Any, tables: dict[str, Table]) -> str:
    """The first table that has the column, or else the first that could."""
    homes = [kind for kind in _HOMES[option] if kind in tables]
    if not homes:
        flag = "--" + option.replace("_", "-")
        raise DglsampError(f"{flag} names a column, and there is no table of nodes. Pass one with --nodes.")
    has = (kind for kind in homes if all(tables[kind].find(one) for one in tables[kind].find_all(key)))
    return next(has, homes[0])


def _options_for(kind: str, options: TableOptions, tables: dict[str, Table]) -> TableOptions:
    """The options as they apply to one of the tables."""
    own: dict[str, Any] = {}
    for option in _HOMES:
        if (key := getattr(options, option)) not in (None, NONE) and _home(option, key, tables) != kind:
            own[option] = NONE
    if options.label is None and options.labels is not None and kind != "labels":
        own["label"] = NONE
    if options.feature_columns is None and (
        kind == "labels" or (kind == "nodes" and options.features is not None)
    ):
        own["feature_columns"] = NONE
    if options.id not in (None, NONE) and len(tables) > 1:
        by_name = options.names("id")
        holders = [other for other, table in tables.items() if by_name and table.find(options.id)]
        if kind not in (holders or list(tables)[:1]):
            own["id"] = None
    return replace(options, **own)


def _read_assignment(source: Any, options: TableOptions, work: Workspace) -> NodeFile:
    """One partition a line, as METIS writes them, or a table of ids and partitions."""
    table = _open(source, "assignment", options, work)
    if isinstance(table, NodeFile):
        return table
    return replace(read_rows(table, roles.of_assignment(table), options, work), lists_all=False)


def _refuse_respellings(named: pa.Array, files: list[NodeFile]) -> None:
    if twice := ids.respellings(named, *(file.nodes.ids for file in files)):
        raise DglsampError(
            f"The ids {listed(twice, 5)} are each written in two Unicode forms that look alike (NFC and "
            "NFD). Normalise the files to one form, or pass --text-ids if they are different nodes."
        )


def _note_similar_classes(classes: list[Any], work: Workspace) -> None:
    spellings: dict[str, list[str]] = {}
    for name in classes:
        if isinstance(name, str):
            spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), []).append(name)
    if similar := [name for group in spellings.values() if group[1:] for name in group]:
        work.note(f"The classes {listed(similar, 6)} are spelled almost alike, and were kept apart.")


def read(options: TableOptions, work: Workspace, base: Graph | None = None) -> Graph:
    """`base` is a graph from a known layout, which then stands for the edges and the node table."""
    named, edges = (base.nodes.ids, base.edges) if base else _read_edges(options, work)
    assignment = options.assignment
    if isinstance(assignment, str | int):
        assignment = None
    else:
        options = replace(options, assignment=None)
    sources = {kind: getattr(options, kind) for kind in ("nodes", "features", "labels")}
    opened = {
        kind: _open_beside(named, source, kind, options, work)
        for kind, source in sources.items()
        if source is not None
    }
    tables = {kind: table for kind, table in opened.items() if isinstance(table, Table)}
    for option in _HOMES:
        if (key := getattr(options, option)) not in (None, NONE):
            _home(option, key, tables)

    files = []
    if base:
        kept = replace(base.nodes, features=[]) if "features" in opened else base.nodes
        files.append(NodeFile(kept, "the source", has_ids=True, lists_all=True))
    for kind, file in opened.items():
        if isinstance(file, Table):
            own = _options_for(kind, options, tables)
            file = read_rows(file, roles.assign(file, kind, own, named), own, work)
            if len(opened) == 1 and options.header is None and isinstance(tables[kind], TextTable):
                _refuse_unclear_zero(tables[kind], file, named)
        if kind == "features" and not len(file.nodes.ids):
            raise DglsampError(f"{file.where} has no rows. Give it one row a node, or leave it out.")
        if kind == "labels" and options.label == NONE:
            file.nodes.labels = None
        elif kind == "labels" and options.label is None and file.nodes.labels is None:
            raise DglsampError(f"{file.where} holds no labels. Name their column with --label.")
        if kind == "nodes" and not base and options.id is None:
            named = name_by_row(named, file, work)
        files.append(file)
    if assignment is not None:
        files.append(_read_assignment(assignment, options, work))
    files = [_by_id(file, base) for file in files] if base else files
    if not base and not options.text_ids:
        _refuse_respellings(named, files)
    graph = join(named, edges, files, base is not None or "nodes" in opened, options.missing_nodes, work)
    if tables and options.label is None and graph.nodes.labels is None:
        work.note("No label column was found. If there is one, name it with --label.")
    if graph.nodes.labels:
        _note_similar_classes(graph.nodes.labels.classes, work)
    if base:
        graph.directed = base.directed
    elif not options.text_ids:
        refuse_strays(graph, named, files)
    return graph

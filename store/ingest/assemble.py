"""From a schema to a graph: open the files, infer what the schema leaves open, and read them by it."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Graph
from dglsamp.store.ingest import features, ids, labels, layouts, node_values
from dglsamp.store.ingest.edges import EdgeList, read_edges
from dglsamp.store.ingest.infer import columns, roles
from dglsamp.store.ingest.infer.copies import label_copies
from dglsamp.store.ingest.infer.edges import refuse_types
from dglsamp.store.ingest.join import NodeFile, join_files
from dglsamp.store.ingest.like import Like
from dglsamp.store.ingest.node_tables import read_table
from dglsamp.store.ingest.readers import files, typed
from dglsamp.store.ingest.readers.header import occurs
from dglsamp.store.ingest.readers.inputs import Inputs
from dglsamp.store.ingest.readers.table import Table
from dglsamp.store.ingest.schema import (
    NODE_FILES,
    NONE,
    USED_KINDS,
    ColumnSchema,
    Schema,
    TableSchema,
    to_plain,
)
from dglsamp.store.ingest.summary import summarise
from dglsamp.store.workspace import Workspace, in_threads

# The tables in which each column option is looked for, in order.
_HOMES = {
    "label": ("labels", "nodes", "features"),
    "split": ("nodes", "labels", "features"),
    "feature_columns": ("features", "nodes"),
    "part": ("nodes", "labels", "features"),
}


def _open(
    role: str, schema: TableSchema, told: TableSchema, named: pa.Array, inputs: Inputs
) -> Table | NodeFile:
    where = str(schema.file) if isinstance(schema.file, Path) else f"the {role}"
    if (matrix := inputs.matrix(schema.file)) is not None:
        if role == "nodes" and matrix.ndim == 1:
            return typed.from_arrays([matrix], where, inputs.work)
        return node_values.from_matrix(matrix, role, where)
    if (
        isinstance(schema.file, Path)
        and files.is_json(inputs.file(schema.file))
        and role in ("features", "labels")
    ):
        return node_values.from_json(inputs.json(schema.file), role, schema)

    def judge(row: list[str]) -> bool | None:  # the row is data if the edges name its node
        return False if (ids.find(pa.array(row, pa.large_string()), named) >= 0).any() else None

    table = inputs.table(schema, where, told.mentioned(), judge)
    if not table.names or (role == "features" and not table.height):
        raise DglsampError(
            f"{where} {'has no rows' if table.names else 'is empty'}. Give it one row per node."
        )
    table.load(table.names)
    list(in_threads(lambda name: table[name].kind, table.names))
    if role == "features" and schema.form is None and told.feature_columns is None and not schema.columns:
        schema.form = "long" if roles.is_long_form(table, named) else "rows"
    inputs.tables[id(schema)] = table
    return node_values.from_long_form(table, schema) if schema.form == "long" else table


def _edges(schema: Schema, like: Like | None, inputs: Inputs) -> EdgeList:
    def judge(row: list[str]) -> bool | None:
        """The row is data if a table of nodes has both its ids, and a header if the node table has neither."""
        role = next((role for role in ("nodes", "labels") if role in schema.nodes), None)
        if role is None or inputs.matrix(schema.nodes[role].file) is not None:
            return None
        found = occurs(row[:2], inputs.table(replace(schema.nodes[role], header=False)))
        return False if found == set(row[:2]) else True if not found and role == "nodes" else None

    return read_edges(schema, inputs, judge, like)


def _route(told: TableSchema, schema: Schema, tables: dict[str, Table]) -> None:
    """Give each column option to the first table that has the column, or else to the first that could."""
    for option, homes in _HOMES.items():
        key, homes = getattr(told, option), tuple(role for role in homes if role in tables)
        if key not in (None, NONE) and not homes:
            flag = "--" + option.replace("_", "-").replace("part", "assignment")
            raise DglsampError(
                f"{flag} names a column, and there is no table of nodes. Pass one with --nodes."
            )
        having = (role for role in homes if all(map(tables[role].find, tables[role].find_all(key))))
        home = None if key in (None, NONE) else next(having, homes[0])
        for role in homes if key is not None else ():
            setattr(schema.nodes[role], option, key if role == home else NONE)
    holders = [
        role
        for role in tables
        if isinstance(told.id, str) and not told.id.lstrip("-").isdigit() and tables[role].find(told.id)
    ]
    for role in [] if told.id is None else list(tables) if told.id == NONE else holders or list(tables)[:1]:
        schema.nodes[role].id = told.id
    has_label = "labels" in schema.nodes or any(
        one.label not in (None, NONE) for one in schema.nodes.values()
    )
    for role in tables:
        one = schema.nodes[role]
        if one.label is None and role != "labels" and has_label:
            one.label = NONE
        if one.feature_columns is None and (
            role == "labels" or (role == "nodes" and "features" in schema.nodes)
        ):
            one.feature_columns = NONE


def _infer(
    schema: Schema, told: TableSchema, like: Like | None, tables: dict[str, Table], named: pa.Array
) -> None:
    _route(told, schema, {role: table for role, table in tables.items() if role != "assignment"})
    label_names: list[str] = []
    for role, table in tables.items():
        one = schema.nodes[role]
        if like:
            like.suggest(table, one, role)
        roles.told_columns(table, one)
        if role == "assignment":
            roles.of_assignment(table, one)
        elif label_names and one.label is None:
            one.label = NONE
        roles.roles(table, one, role, named)
        label_names += one.label if one.label != NONE else []
        if not schema.same_ids:
            refuse_types(table, [*one.roles(), *one.columns])
    for role, table in tables.items():
        is_open = schema.nodes[role].feature_columns is None
        pool = like.columns(table) if like and is_open else None
        columns.kinds(table, schema.nodes[role], label_names if table.has_header else [], pool)


def _leave_out_label_copies(graph: Graph, schema: Schema, tables: dict[str, Table], chosen: set[str]) -> bool:
    """Whether any column that the user did not choose turned out to be the label in other words."""
    found = False
    for role, table in tables.items():
        one = schema.nodes[role]
        own = [block for block in graph.nodes.features if block.where == table.where]
        groups = [(own[0], one.of_kind("number"))] if one.of_kind("number") and own else []
        for block, names in groups + [(block, [block.column]) for block in own if block.column]:
            copies = (
                label_copies(block, graph.nodes.labels)
                if graph.nodes.labels and not chosen >= {*names}
                else ()
            )
            for name in {names[place] for place in copies} - chosen:
                one.columns[name], found = ColumnSchema("ignore", why="the label in other words"), True
    return found


def assemble(schema: Schema, told: TableSchema, like: Like | None, work: Workspace) -> Graph:
    """Completes `schema`. `told` holds the options that apply to whichever table suits them."""
    inputs, source = Inputs(work), schema.source
    base = layouts.read_source(schema, told, inputs)
    schema.nodes = {role: schema.nodes[role] for role in NODE_FILES if role in schema.nodes}
    schema.apply(told)
    for one in (*schema.edges, *schema.nodes.values()):
        inputs.require(one.file)
    edges = EdgeList(base.nodes.ids, base.edges) if base else _edges(schema, like, inputs)
    opened = {role: _open(role, one, told, edges.named, inputs) for role, one in schema.nodes.items()}
    tables = {role: table for role, table in opened.items() if isinstance(table, Table)}
    chosen = {table.find(name) for role, table in tables.items() for name in schema.nodes[role].columns}
    _infer(schema, told, like, tables, edges.named)
    if like or told.feature_columns is not None:
        chosen = {name for one in schema.nodes.values() for kind in USED_KINDS for name in one.of_kind(kind)}

    def read() -> tuple[Graph, dict[str, NodeFile]]:
        node_files = {
            role: read_table(file, schema.nodes[role], schema) if isinstance(file, Table) else file
            for role, file in opened.items()
        }
        graph = join_files(edges, base, node_files, schema, work)
        graph.nodes.labels = labels.settle(graph.nodes, schema, work)
        return graph, node_files

    graph, node_files = read()
    if _leave_out_label_copies(graph, schema, tables, chosen):  # type: ignore[arg-type]
        graph, node_files = read()
    if not len(graph.nodes.ids):
        raise DglsampError("The graph has no nodes. Check that the files hold rows below their headers.")
    graph.directed, graph.float16 = graph.directed or schema.directed, graph.float16 or schema.float16
    graph.nodes.features = features.finish(graph, schema, like, work)
    summarise(schema, source, inputs, node_files)
    if tables and told.label is None and graph.nodes.labels is None:
        work.note("No label column was found. If there is one, name it with --label.")
    graph.schema = graph.schema if graph.schema and not schema.nodes else to_plain(schema)
    return graph

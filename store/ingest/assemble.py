"""From a schema to a graph: open the files, infer what the schema leaves open, and read them by it."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.graph import Graph, Labels
from dglsamp.store.ingest import classes, features, ids, layouts, node_values, options
from dglsamp.store.ingest.edges import EdgeList, read_edges
from dglsamp.store.ingest.infer.columns import kinds
from dglsamp.store.ingest.infer.copies import label_copies
from dglsamp.store.ingest.infer.edges import refuse_types
from dglsamp.store.ingest.infer.nodes import long_form, node_columns
from dglsamp.store.ingest.join import NodeFile, join_files
from dglsamp.store.ingest.like import Like
from dglsamp.store.ingest.node_tables import read_table
from dglsamp.store.ingest.readers import files, typed
from dglsamp.store.ingest.readers.header import occurs
from dglsamp.store.ingest.readers.inputs import Inputs
from dglsamp.store.ingest.readers.table import Table
from dglsamp.store.ingest.schema import NODE_FILES, NONE, ColumnSchema, Schema, TableSchema
from dglsamp.store.ingest.schema_file import to_plain
from dglsamp.store.ingest.summary import summarise
from dglsamp.store.workspace import Workspace, in_threads


def _open(role: str, schema: TableSchema, named: pa.Array, inputs: Inputs) -> Table | NodeFile:
    where = schema.where(role)
    if (matrix := inputs.matrix(schema.file)) is not None:
        if role == "nodes" and matrix.ndim == 1:
            return typed.from_arrays([matrix], where, inputs.work)
        return node_values.from_matrix(matrix, role, where)
    if role in ("features", "labels") and isinstance(schema.file, Path) and files.is_json(schema.file):
        return node_values.from_json(inputs.json(schema.file), role, schema)

    def judge(row: list[str]) -> bool | None:  # the row is data if the edges name its node
        return False if (ids.find(pa.array(row, pa.large_string()), named) >= 0).any() else None

    table = inputs.tables[id(schema)] = inputs.table(schema, role, judge)
    if not table.names or (role == "features" and not table.height):
        raise DglsampError(
            f"{where} {'has no rows' if table.names else 'is empty'}. Give it one row per node."
        )
    table.load(table.names)
    list(in_threads(lambda name: table[name].range, table.names))  # this parses every column of numbers
    columns = long_form(table, schema, named) if role == "features" else None
    return node_values.from_long_form(table, schema, columns) if columns else table


def _edges(schema: Schema, like: Like | None, inputs: Inputs) -> EdgeList:
    def judge(row: list[str]) -> bool | None:
        """The row is data if a table of nodes has both its ids, and a header if the node table has neither."""
        role = next((role for role in ("nodes", "labels") if role in schema.nodes), None)
        if role is None or inputs.matrix(schema.nodes[role].file) is not None:
            return None
        found = occurs(row[:2], inputs.table(replace(schema.nodes[role], header=False), role))
        return False if found == set(row[:2]) else True if not found and role == "nodes" else None

    return read_edges(schema, inputs, judge, like)


def _infer(
    schema: Schema, like: Like | None, tables: dict[str, Table], named: pa.Array
) -> set[tuple[str, str]]:
    """Returns the roles and names of the columns whose kind was inferred."""
    labels = [name for one in schema.nodes.values() for name in one.uses().get("label", [])]
    for role, table in tables.items():
        one = schema.nodes[role]
        if like:
            like.suggest_nodes(table, one, role)
        if role != "labels" and (labels or "labels" in schema.nodes):
            one.label = one.label or NONE
        if role in ("labels", "assignment") or (role == "nodes" and "features" in schema.nodes):
            one.feature_columns = one.feature_columns or NONE
        options.resolve(table, one)
        node_columns(table, one, role, named)
        labels += one.uses().get("label", []) if table.has_header else []
        if not schema.same_ids:
            refuse_types(table, one)
    inferred = {
        (role, name)
        for role in tables
        for name in tables[role].names
        if name not in schema.nodes[role].columns
    }
    for role, table in tables.items():
        kinds(table, schema.nodes[role], [name for name in labels if isinstance(name, str)])
    return inferred


def _label_copies(blocks: list[FeatureBlock], labels: Labels, schema: Schema) -> set[tuple[str, str]]:
    """The roles and names of the columns that are the label in other words."""
    found = set()
    for role, table in schema.nodes.items():
        own = [block for block in blocks if block.where == table.where(role)]
        groups = [(block, [block.column]) for block in own if block.column]
        groups += [(own[0], table.of_kind("number"))] if own and table.of_kind("number") else []
        for block, names in groups:
            found |= {(role, names[place]) for place in label_copies(block, labels)}
    return found


def assemble(schema: Schema, told: TableSchema, like: Like | None, work: Workspace) -> Graph:
    """Completes `schema`."""
    inputs, source = Inputs(work, told), schema.source
    base = layouts.read_source(schema, inputs)
    schema.nodes = {role: schema.nodes[role] for role in NODE_FILES if role in schema.nodes}
    options.give_formats(schema, told)
    for _, table in schema.tables():
        inputs.require(table.file)
    edges = EdgeList(base.nodes.ids, base.edges) if base else _edges(schema, like, inputs)
    opened = {role: _open(role, one, edges.named, inputs) for role, one in schema.nodes.items()}
    tables = {role: table for role, table in opened.items() if isinstance(table, Table)}
    options.give_columns(schema, told, tables)
    inferred = _infer(schema, like, tables, edges.named)

    def read() -> tuple[Graph, dict[str, NodeFile]]:
        node_files = {
            role: read_table(file, schema.nodes[role], schema) if isinstance(file, Table) else file
            for role, file in opened.items()
        }
        graph = join_files(edges, base, node_files, schema, work)
        graph.nodes.labels = classes.settle(graph.nodes, schema, work)
        return graph, node_files

    graph, node_files = read()
    labels = graph.nodes.labels
    if labels and inferred and (copies := inferred & _label_copies(graph.nodes.features, labels, schema)):
        for role, name in copies:
            schema.nodes[role].columns[name] = ColumnSchema("ignore", why="the label in other words")
        graph, node_files = read()
    if not len(graph.nodes.ids):
        raise DglsampError("The graph has no nodes. Check that the files hold rows below their headers.")
    graph.directed, graph.float16 = graph.directed or schema.directed, graph.float16 or schema.float16
    graph.nodes.features = features.finish(graph, schema, like, work)
    summarise(schema, source, inputs, node_files)
    for role in tables:
        tables[role].release()
    if tables and told.label is None and graph.nodes.labels is None:
        work.note("No label column was found. If there is one, name it with --label.")
    graph.schema = graph.schema if graph.schema and not schema.nodes else to_plain(schema)
    return graph

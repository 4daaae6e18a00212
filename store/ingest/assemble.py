"""From a schema to a graph: open the files, infer what the schema leaves open, and read them by it."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Nodes, SourceGraph
from dglsamp.store.ingest import arrays, classes, features, ids, layouts, options, summary
from dglsamp.store.ingest.edges import EdgeList, read_edges
from dglsamp.store.ingest.encoders.columns import claim_names
from dglsamp.store.ingest.encoders.spelled import spells_label
from dglsamp.store.ingest.infer.columns import kinds
from dglsamp.store.ingest.infer.copies import COPY, label_copies
from dglsamp.store.ingest.infer.edges import refuse_types
from dglsamp.store.ingest.infer.nodes import long_form, node_columns
from dglsamp.store.ingest.join import NodeFile, join_files
from dglsamp.store.ingest.like import Like
from dglsamp.store.ingest.node_tables import from_long_form, read_table
from dglsamp.store.ingest.readers import files, typed
from dglsamp.store.ingest.readers.inputs import InputFiles, InputTable
from dglsamp.store.ingest.schema import NODE_FILES, NONE, ColumnSchema, Schema, TableSchema
from dglsamp.store.ingest.schema_file import to_plain
from dglsamp.store.workspace import Workspace, in_threads


def _open(role: str, schema: TableSchema, named: pa.Array, inputs: InputFiles) -> InputTable | NodeFile:
    if (matrix := inputs.matrix(schema.file)) is not None:
        if role == "nodes" and matrix.ndim == 1:
            return typed.from_arrays([matrix], schema.where(role), inputs.work)
        return arrays.from_matrix(matrix, role, schema.where(role))
    if role in ("features", "labels") and isinstance(schema.file, Path) and files.is_json(schema.file):
        return arrays.from_json(inputs.json(schema.file), role, schema)

    def is_header(row: list[str]) -> bool | None:  # the row is data if the edges name its node
        return False if (ids.find(pa.array(row, pa.large_string()), named) >= 0).any() else None

    table = inputs.tables[id(schema)] = inputs.table(schema, role, is_header)
    if not table.names or (role == "features" and not table.height):
        raise table.fault("it has no rows. Give it one row per node.")
    table.load(table.names)
    list(in_threads(lambda name: table[name].range, table.names))  # this parses every column of numbers
    columns = long_form(table, schema, named) if role == "features" else None
    return from_long_form(table, schema, columns) if columns else table


def _infer(
    schema: Schema, told: TableSchema, like: Like | None, tables: dict[str, InputTable], named: pa.Array
) -> dict[str, list[str]]:
    """Returns each table's columns whose kind was inferred."""
    options.give_columns(schema, told, tables)
    labels = [name for one in schema.nodes.values() for name in one.uses().get("label", [])]
    for role, table in tables.items():
        one = schema.nodes[role]
        if like:
            like.suggest_nodes(table, one, role)
        if role != "labels" and (labels or "labels" in schema.nodes):
            one.label = NONE if one.label is None else one.label
        if role in ("labels", "assignment") or (role == "nodes" and "features" in schema.nodes):
            one.feature_columns = NONE if one.feature_columns is None else one.feature_columns
        options.resolve(table, one, told)
        node_columns(table, one, role, named)
        labels += one.uses().get("label", []) if table.has_header else []
        if not schema.same_ids:
            refuse_types(table, one)
    labels = [name for name in labels if isinstance(name, str)]
    return {role: kinds(table, schema.nodes[role], labels) for role, table in tables.items()}


def _leave_out_copies(nodes: Nodes, schema: Schema, inferred: dict[str, list[str]]) -> bool:
    """Whether any column that the user did not ask for is the label in other words."""
    found = False
    for role, table in ((role, schema.nodes[role]) for role in inferred if inferred[role]):
        for place, block in enumerate(one for one in nodes.features if one.where == table.where(role)):
            names = [block.column] if block.column else [] if place else table.of_kind("number")
            copies = label_copies(block, nodes.labels) if names and nodes.labels else ()
            if block.column in inferred[role] and nodes.labels and spells_label(block, nodes.labels):
                copies = {0}
            for name in {names[column] for column in copies}.intersection(inferred[role]):
                table.columns[name], found = ColumnSchema("ignore", why=COPY), True
    return found


def assemble(schema: Schema, told: TableSchema, like: Like | None, work: Workspace) -> SourceGraph:
    """Completes `schema`."""
    inputs, source = InputFiles(work, told), schema.source
    base = layouts.read_source(schema, inputs)
    schema.nodes = {role: schema.nodes[role] for role in NODE_FILES if role in schema.nodes}
    options.give_formats(schema, told)
    for _, table in schema.tables():  # fail now, not after the other files are read
        if table.file is None:
            raise DglsampError("The schema has a table without a file. Give it one.")
        if isinstance(table.file, Path):
            inputs.file(table.file)
    edges = EdgeList(base.nodes.ids, base.edges) if base else read_edges(schema, inputs, like)
    opened = {role: _open(role, one, edges.named, inputs) for role, one in schema.nodes.items()}
    tables = {role: table for role, table in opened.items() if isinstance(table, InputTable)}
    inferred = _infer(schema, told, like, tables, edges.named)

    def read() -> tuple[SourceGraph, dict[str, NodeFile]]:
        given = {"source": NodeFile(base.nodes, "the source")} if base else {}
        for role, file in opened.items():
            given[role] = file if isinstance(file, NodeFile) else read_table(file, schema.nodes[role], schema)
        if "labels" in given and "label" in schema.without:
            given["labels"].nodes.labels = None
        elif "labels" in given and not any(given[role].nodes.labels for role in opened):
            raise DglsampError(f"{given['labels'].where} holds no labels. Name their column with --label.")
        claim_names(given, schema)
        graph = join_files(edges, given, schema, work)
        graph.nodes.labels = classes.settle(graph.nodes, schema, work)
        return replace(base or graph, nodes=graph.nodes, edges=graph.edges), given

    graph, given = read()
    if _leave_out_copies(graph.nodes, schema, inferred):
        graph, given = read()
    if not len(graph.nodes.ids):
        raise DglsampError("The graph has no nodes. Check that the files hold rows below their headers.")
    graph.directed, graph.float16 = graph.directed or schema.directed, graph.float16 or schema.float16
    graph.nodes.features = features.finish(graph, schema, inferred, like, work)
    summary.summarise(schema, source, inputs, given)
    for role in tables:
        tables[role].release()
    if tables and told.label is None and graph.nodes.labels is None:
        work.note("No label column was found. If there is one, name it with --label.")
    graph.schema = graph.schema if graph.schema and not schema.nodes else to_plain(schema)
    return graph

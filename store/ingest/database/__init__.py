"""Proposes the schema of a database: a SQLite file, or a folder of tables."""

from copy import deepcopy
from pathlib import Path

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import layouts, names
from dglsamp.store.ingest.database import roles
from dglsamp.store.ingest.database.declared import has_dangling_keys, take_declared
from dglsamp.store.ingest.database.matching import match_ids, match_keys
from dglsamp.store.ingest.database.review import Review
from dglsamp.store.ingest.database.row_times import propose_time
from dglsamp.store.ingest.database.tables import DatabaseTable, open_tables
from dglsamp.store.ingest.infer.folder import database_files, names_its_edges
from dglsamp.store.ingest.readers import sqlite
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.schema import NONE, NodeSchema, Schema, TableSchema
from dglsamp.store.workspace import Workspace


def _files(schema: Schema, inputs: InputFiles, is_draft: bool) -> list[Path]:
    """Where the source's tables lie on disk, if it may be a database."""
    source, has_files = schema.source, any(table.file is not None for _, table in schema.tables())
    if not isinstance(source, Path) or not source.exists():
        return []
    if sqlite.is_database(source):
        if has_files:
            raise DglsampError(
                f"{source} is a database. Give it alone, or name its tables as {source}/TABLE."
            )
        return [source]
    if has_files or not (is_draft or source.is_dir()):
        return []
    path = inputs.locate(source)
    while path.is_dir() and not layouts.layout_of(path, schema):
        if (found := database_files(path, is_draft)) or len(inside := list(path.glob("[!.]*"))) != 1:
            return found
        path = inside[0]  # as an archive often has
    return []


def _in_graph(tables: list[DatabaseTable], review: Review) -> list[DatabaseTable]:
    named = {parent for table in tables for parent in table.keys.values()}
    kept = []
    for table in tables:
        is_apart = table not in named and not table.keys
        if table not in named and roles.holds_examples(table):
            review.leave_out(
                table.name, "It looks like examples, whose labels would leak. Give it to --examples."
            )
        elif is_apart and not table.id:
            review.leave_out(table.name, "No column is an id or a key.")
        else:
            kept.append(table)
            if is_apart:
                review.remark(table.name, "no key joins it to another table.", is_guess=False)
    return kept


def _fill(schema: Schema, tables: list[DatabaseTable]) -> None:
    links, template = list(filter(roles.is_link_table, tables)), next(iter(schema.node_types.values()))
    template = NodeSchema(label_kind=template.label_kind, unlabelled=template.unlabelled)
    schema.source = None
    schema.node_types = {one.name: roles.node_type(one, template) for one in tables if one not in links}
    schema.edge_types = {one.name: roles.edge_type(one) for one in links}
    for one in tables if not schema.is_relational else ():  # a lone node table would ask for its label
        if one not in links and not names.among(one.free, names.LABEL):
            schema.nodes["nodes"].label = NONE


def propose(schema: Schema, told: TableSchema, is_draft: bool, review: Review, work: Workspace) -> None:
    """If the schema's source is a database, puts its tables in that place. Only a draft may hold guesses."""
    source = schema.source
    (folder := work.new_file()).mkdir()  # what is read here must not use up the ingest's own memory
    inputs = InputFiles(Workspace(folder, work.memory, work.report), told)
    if not (paths := _files(schema, inputs, is_draft)):
        return
    tables = open_tables(paths, inputs, review)
    work.report("Matching the tables' keys")
    take_declared(tables, review)
    if schema.missing_nodes == "error" and has_dangling_keys(tables, review):
        schema.missing_nodes = "drop"
    match_ids(tables, review)
    match_keys(tables, review)
    tables = _in_graph(tables, review)
    if not any(table.keys for table in tables):
        if names_its_edges(paths):  # an edge list among other files, after all
            vars(review).update(vars(Review()))
            return
        raise DglsampError(
            f"{source}: no column is a key to a table, by a declaration or by its name and all its values. Write "
            "a schema that gives each table's `keys`, or name a table of edges with --edges."
            + "".join(f"\n  {line}" for line in review.lines())
        )
    for table in tables:
        if told.time is None:
            propose_time(table, review)
        elif told.time != NONE:
            table.schema.time = table.rows.find(told.time) and told.time
    if (guesses := review.lines(only_guesses=True)) and not is_draft:
        raise DglsampError(
            f"{source} does not settle its whole schema. Write one with --draft schema.yaml, review it, and "
            "ingest that." + "".join(f"\n  {line}" for line in guesses)
        )
    _fill(schema, tables)
    review.proposal = deepcopy(schema)

"""Proposes the schema of a database: a SQLite file, or a folder of tables."""

from contextlib import nullcontext, suppress
from copy import deepcopy
from pathlib import Path

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import layouts, names
from dglsamp.store.ingest.database import roles
from dglsamp.store.ingest.database.declared import has_dangling_keys, take_declared
from dglsamp.store.ingest.database.earlier import follow
from dglsamp.store.ingest.database.matching import match_ids, match_keys
from dglsamp.store.ingest.database.review import Review
from dglsamp.store.ingest.database.row_times import propose_time
from dglsamp.store.ingest.database.tables import DatabaseTable, Listing, list_tables, open_tables, table_name
from dglsamp.store.ingest.infer.folder import database_files, is_named_for_edges
from dglsamp.store.ingest.like import Like
from dglsamp.store.ingest.readers import sqlite
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.schema import NONE, NodeSchema, Schema, TableSchema
from dglsamp.store.workspace import Workspace


def _files(schema: Schema, inputs: InputFiles, may_be_several: bool) -> list[Path]:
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
    if has_files or not (may_be_several or source.is_dir()):
        return []
    path = inputs.locate(source)
    while path.is_dir() and not layouts.layout_of(path, schema):
        if (found := database_files(path, may_be_several)) or len(inside := list(path.glob("[!.]*"))) != 1:
            return found
        path = inside[0]  # as an archive often has
    return []


def _in_graph(tables: list[DatabaseTable], review: Review) -> list[DatabaseTable]:
    named = {target for table in tables for target in table.keys.values()}
    kept = []
    for table in tables:
        is_apart = table.name not in named and not table.keys
        label = None if table.name in named else roles.possible_label(table)
        if table.name not in named and roles.holds_examples(table):
            review.leave_out(
                table.name, "It looks like examples, whose labels would leak. Give it to --examples."
            )
        elif label and roles.is_like_a_label(table, label):
            review.leave_out(
                table.name,
                f"It may be examples, whose {label!r} would leak. If so, call that column label and give it to "
                "--examples. If it holds events, add it to the schema with its `keys` and `time`.",
            )
        elif is_apart and not table.id:
            review.leave_out(table.name, "No column is an id or a key.")
        else:
            kept.append(table)
            if label:
                text = f"its rows count as events. If {label!r} is what you will predict, remove this table."
                review.remark(table.name, text, is_guess=False)
            if is_apart:
                review.remark(table.name, "no key joins it to another table.", is_guess=False)
    return kept


def _fill(schema: Schema, tables: list[DatabaseTable]) -> None:
    links, template = list(filter(roles.is_link_table, tables)), next(iter(schema.node_types.values()))
    schema.source = None
    schema.node_types = {one.name: roles.node_type(one, template) for one in tables if one not in links}
    bare = {target for one in tables for target in one.keys.values()}.difference(schema.node_types)
    schema.node_types |= {name: NodeSchema() for name in sorted(bare)}
    schema.edge_types = {one.name: roles.edge_type(one) for one in links}
    for one in tables if not schema.is_relational else ():  # it is an ordinary graph
        if one in links:
            schema.edge_types[one.name].directed = None  # or it would get no reverses
        elif not names.among(one.free, names.LABEL):
            schema.nodes["nodes"].label = NONE  # or ingest would ask for one


def _related_tables(
    listing: Listing, schema: Schema, inputs: InputFiles, review: Review
) -> list[DatabaseTable]:
    """The tables of the graph, with their ids and keys."""
    tables = open_tables(listing, inputs, review)
    inputs.work.report("Matching the tables' keys")
    take_declared(tables, review)
    if schema.missing_nodes == "error" and has_dangling_keys(tables, review):
        schema.missing_nodes = "drop"
    match_ids(tables, review)
    match_keys(tables, review)
    tables = _in_graph(tables, review)
    if not any(target in listing for table in tables for target in table.keys.values()):
        raise DglsampError(
            f"{schema.source}: no column is a key to a table, by a declaration or by its name and all its values. "
            "Write a schema that gives each table's `keys`, or name a table of edges with --edges."
            + "".join(review.lines("\n  "))
        )
    return tables


def propose(
    schema: Schema, told: TableSchema, like: Like | None, is_draft: bool, review: Review, work: Workspace
) -> None:
    """If the schema's source is a database, puts its tables in that place. Only a draft may hold guesses."""
    (folder := work.new_file()).mkdir()  # what is read here must not use up the ingest's own memory
    inputs = InputFiles(Workspace(folder, work.memory, work.report), told)
    earlier = like.schema if like and like.schema.is_relational and like.schema.source is None else None
    if not (paths := _files(schema, inputs, is_draft or bool(earlier and earlier.tables()[1:]))):
        return
    if earlier:
        return follow(schema, earlier, list_tables(paths, inputs, review), review)
    edge_lists, tables = {table_name(path) for path in paths if is_named_for_edges(path)}, []
    with suppress(DglsampError) if edge_lists else nullcontext():
        tables = _related_tables(list_tables(paths, inputs, review), schema, inputs, review)
    if edge_lists and edge_lists.isdisjoint(table.name for table in tables):  # it is one among other files
        return review.clear()
    for table in tables:
        if told.time is None:
            propose_time(table, review)
        elif told.time != NONE:
            table.schema.time = table.rows.find(told.time) and told.time
    if (guesses := review.lines("\n  ", only_guesses=True)) and not is_draft:
        raise DglsampError(
            f"{schema.source} does not settle its whole schema. Write one with --draft schema.yaml, review it, "
            f"and ingest that.{''.join(guesses)}"
        )
    _fill(schema, tables)
    review.proposal = deepcopy(schema)

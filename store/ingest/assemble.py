"""From a schema to a graph: open the files, infer what the schema leaves open, and read them by it."""

from pathlib import Path

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import EdgeType, SourceGraph
from dglsamp.store.ingest import edge_marks, edge_rows, features, layouts, options, summary
from dglsamp.store.ingest.edges import read_edges
from dglsamp.store.ingest.join import EdgeList, Mention, places_of
from dglsamp.store.ingest.like import Like
from dglsamp.store.ingest.node_files import NodeFiles
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.schema import EdgeSchema, NodeSchema, Schema, TableSchema
from dglsamp.store.ingest.schema_file import to_plain
from dglsamp.store.ingest.times import DATES, Clock
from dglsamp.store.workspace import Workspace


def _take_types(schema: Schema, base: SourceGraph) -> None:
    """The schema gets the types of a known layout, and keeps what it says of each."""
    given = schema.node_types
    if len(given) == len(base.node_types) == 1:
        given = dict(zip(base.node_types, given.values()))
    for name in (name for name, one in given.items() if one != NodeSchema() and name not in base.node_types):
        raise DglsampError(
            f"The source has the node types {', '.join(base.node_types)}, and no {name!r}. Give a type's files and "
            "settings under its name, in a schema."
        )
    schema.node_types = {name: given.get(name, NodeSchema()) for name in base.node_types}
    if base.time_scale:
        schema.time_scale = base.time_scale


def _check(schema: Schema, inputs: InputFiles) -> None:
    """Fail now, not after the other files are read."""
    for _, table in schema.tables():
        if table.file is None:
            raise DglsampError("The schema has a table without a file. Give it one.")
        if isinstance(table.file, Path):
            inputs.file(table.file)
    for name, one in schema.node_types.items():
        for column, target in one.keys.items():
            schema.known_type(target, f"The key {column!r} of {name}")


def _open_nodes(
    schema: Schema,
    inputs: InputFiles,
    lists: dict[str, EdgeList],
    base: SourceGraph | None,
    like: Like | None,
    clock: Clock,
) -> dict[str, NodeFiles]:
    """Each type's files, with all that the schema left open inferred."""
    mentions: dict[str, list[Mention]] = {name: [] for name in schema.node_types}
    referring: dict[str, list[str]] = {name: [] for name in schema.node_types}
    for name, nodes in base.node_types.items() if base else ():
        mentions[name].append(Mention("the source", nodes.ids))
    for name, edges in lists.items():
        for end, mention in zip(schema.ends(name), edges.mentions):
            mentions[end].append(mention)
        for table in schema.edge_types[name].tables:
            for end, column in zip(schema.ends(name), (table.src, table.dst)):
                referring[end].append(str(column))
    types = {
        name: NodeFiles(
            name,
            schema,
            inputs,
            list(own),
            base.node_types[name] if base else None,
            like.node_type(name) if like else None,
        )
        for name, own in mentions.items()
    }
    keys = [(name, key, one.own.keys[name]) for one in types.values() for name, key in one.keys.items()]
    for column, key, target in keys:
        types[target].mentions.append(key.mention)
        referring[target].append(column)
    shares = options.share_columns(schema, inputs.told, {name: one.tables for name, one in types.items()})
    tables = [*shares.values(), *(table for _, table in schema.tables())]
    has_label = any("label" in one.uses() for one in tables) or "labels" in dict(schema.tables())
    for name, one in types.items():
        one.infer(shares[name], referring[name], not has_label, clock)
        one.mentions = mentions[name]
    for one in types.values():
        one.infer_kinds(clock if schema.is_timed or (base and base.time_scale) else None)
    for _, key, target in keys:
        key.read(types[target].id_cells)
        types[target].mentions.append(key.mention)
    return types


def _table_edges(name: str, edges: EdgeList, types: dict[str, NodeFiles], schema: Schema) -> EdgeType:
    source, target = schema.ends(name)
    places = [
        places_of(types[end].named[mention], types[end].nodes)
        for end, mention in zip((source, target), edges.mentions)
    ]
    return EdgeType(source, target, edges.edges.renumbered(*places), times=edges.times, splits=edges.splits)


def _add_keys(edge_types: dict[str, EdgeType], types: dict[str, NodeFiles]) -> None:
    for source, one in types.items():
        for column, key in one.keys.items():
            if (name := f"{source}_{column}") in edge_types:
                raise DglsampError(
                    f"The key {column!r} of {source} makes a second relation {name!r}. Rename one."
                )
            target = one.own.keys[column]
            edges = key.edges(one.nodes.keys[column], types[target].nodes.ids)
            edge_types[name] = EdgeType(source, target, edges, directed=True, is_key=True)


def assemble(schema: Schema, told: TableSchema, like: Like | None, work: Workspace) -> SourceGraph:
    """Completes `schema`."""
    inputs, source = InputFiles(work, told), schema.source
    if base := layouts.read_source(schema, inputs):
        _take_types(schema, base)
    options.give_formats(schema, told)
    _check(schema, inputs)
    clock = Clock(schema, schema.time_scale)
    for times in (
        (one.times for of in (base.node_types, base.edge_types) for one in of.values()) if base else ()
    ):
        if times is not None:
            clock.see(times)
    names = [] if base else list(schema.edge_types)
    lists = {
        name: read_edges(schema, inputs, name, like.relation(name) if like else None, clock) for name in names
    }
    edge_marks.check_given(schema, inputs.told, inputs.tables)
    types = _open_nodes(schema, inputs, lists, base, like, clock)
    for one in types.values():
        one.join()
        one.nodes.float16 |= schema.float16
    if not any(len(one.nodes.ids) for one in types.values()):
        raise DglsampError("The graph has no nodes. Check that the files hold rows below their headers.")
    is_timed = schema.is_timed or (base and base.time_scale)
    schema.time_scale = (clock.scale or DATES) if is_timed else None

    edge_types = (
        base.edge_types if base else {name: _table_edges(name, lists[name], types, schema) for name in lists}
    )
    for name, edge_type in edge_types.items():
        own, earlier = schema.edge_types.get(name, EdgeSchema()), like.relation(name) if like else None
        is_directed = schema.directed if own.directed is None else own.directed
        edge_type.directed = edge_type.directed or is_directed
        if edge_type.rows:
            edge_type.rows.features = features.finish(edge_type.rows, NodeSchema(), schema, {}, earlier, work)
        elif name in lists and (table := lists[name].other_columns):
            edge_rows.add_rows(edge_type, table, own, schema, earlier, clock if is_timed else None)
        if earlier and earlier.encoding and not edge_type.rows:
            raise DglsampError(f"--like has features for the edges {name!r}, and these lack their columns.")
    _add_keys(edge_types, types)
    graph = SourceGraph({name: one.finish() for name, one in types.items()}, edge_types, schema.time_scale)
    features.check_text_model(graph, schema, like is not None)
    if like:
        like.check(graph)
    summary.summarise(schema, source, inputs, types)
    has_tables = any(one.tables for one in schema.node_types.values())
    graph.schema = base.schema if base and base.schema and not has_tables else to_plain(schema)
    return graph

"""Opens the files of an append, and checks what the user says of them against the store."""

from dataclasses import dataclass, field, replace
from typing import Any

from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import EDGE, NODE
from dglsamp.store.ingest import edge_marks, options
from dglsamp.store.ingest.additions import RowReader, tables
from dglsamp.store.ingest.additions.edges import OpenedEdges
from dglsamp.store.ingest.additions.features import FeatureReader
from dglsamp.store.ingest.additions.nodes import NodeReader, Opened
from dglsamp.store.ingest.infer.columns import CHOSEN
from dglsamp.store.ingest.node_files import open_nodes
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.readers.table import InputTable
from dglsamp.store.ingest.schema import USED_KINDS, NodeSchema, Schema, TableSchema

_AGAIN = "Leave it out, or ingest everything again."


@dataclass
class OpenedFiles:
    """By the index of their node type or relation."""

    nodes: dict[int, dict[str, Opened]] = field(default_factory=dict)
    edges: dict[int, list[OpenedEdges]] = field(default_factory=dict)


def _keep(what: str, given: Any, stored: Any) -> None:
    if given not in (None, stored):
        raise DglsampError(f"An append cannot change {what}: the store has {stored}, not {given}. {_AGAIN}")


def _check_settings(schema: Schema, reader: RowReader) -> None:
    """Those of the first ingest may be given again."""
    store, stored = reader.store, reader.schema
    is_half = any(one.is_half for one in (*store.node_types, *store.relations))
    _keep("the number of partitions", schema.parts, len(store.part_sizes))
    _keep("directed", schema.directed or None, stored.directed)
    _keep("float16", schema.float16 or None, is_half)
    _keep("fill_missing", schema.fill_missing, stored.fill_missing)
    _keep("time_scale", schema.time_scale, store.time_scale)
    if schema.without or any("assignment" in one.tables for one in schema.node_types.values()):
        raise DglsampError(
            f"An append takes no {'`without`' if schema.without else '--assignment'}. {_AGAIN}"
        )


def _check_columns(given: TableSchema, features: FeatureReader) -> None:
    """The store says what each column is, so the entries are only checked, and then dropped."""
    for name, one in given.columns.items() if features.entries else ():
        kind = features.entries[name].kind if name in features.entries else "ignore"
        if name not in given.roles() and (kind not in USED_KINDS if one.kind == CHOSEN else one.kind != kind):
            is_idle = (
                name in features.entries and features.entries[name].why
            )  # it was asked for, and gave nothing
            _keep(f"the column {name!r}", None if is_idle else one.kind.replace(CHOSEN, "a feature"), kind)
    given.columns, given.feature_columns = {}, None


def _name(name: str, known: dict[str, Any], default: str, kind: str) -> str | None:
    if name not in known and name != default:
        raise DglsampError(
            f"The store has no {kind} {name!r}, and an append adds none. It has: {', '.join(known)}."
        )
    return name if name in known else None


def _only_holder(reader: RowReader, role: str) -> NodeReader:
    """The type that a file of labels or features is for."""
    holders = [
        one for one in reader.types if (one.type.label_kind if role == "labels" else one.type.encoding)
    ]
    if len(holders := holders or reader.types) > 1:
        raise DglsampError(
            f"--{role} does not say which of several types it is for. Name its file in a schema."
        )
    return holders[0]


def _open_type(
    name: str | None, own: NodeSchema, reader: RowReader, inputs: InputFiles
) -> tuple[NodeReader, dict[str, Opened]]:
    found: dict[str, Opened] = {}
    if given := own.tables.get("nodes"):
        one, table = reader.open_nodes(name, given, inputs)
        found["nodes"] = table, given
    else:
        one = _only_holder(reader, next(iter(own.tables))) if name is None else reader.type_names[name]
    for role, given in ((role, given) for role, given in own.tables.items() if role != "nodes"):
        stored = one.own.tables.get(role, TableSchema())
        given.form = given.form or stored.form or ("rows" if role in one.own.tables else None)
        given.form = None if given.form == "rows" and stored.header is None else given.form
        given.header = False if given.header is None and stored.header is False else given.header
        found[role] = open_nodes(role, given, one.type.ids, inputs), given
    _keep(f"the label_kind of {one.type.name}", one.type.label_kind and own.label_kind, one.type.label_kind)
    _keep(f"the keys of {one.type.name}", own.keys or None, one.own.keys)
    labels = one.labels.schema
    labels.label_kind = labels.label_kind or own.label_kind
    if own.unlabelled is not None:
        labels.unlabelled = [*(labels.unlabelled or ()), *own.unlabelled]
    return one, found


def _spread(schema: Schema, reader: RowReader) -> None:
    """In Python, `nodes` and `edges` may be dicts from names to tables."""
    for name, own in list(schema.node_types.items()):
        for role, table in list(own.tables.items()):
            named = tables.by_name(table.file, reader.type_names, "node type")
            for other in named.keys() - {None} if None not in named else ():
                spread = schema.node_types.setdefault(str(other), replace(own, tables={}))
                spread.tables[role] = replace(table, file=named[other], columns={})
            if None not in named and schema.node_types[name].tables[role] is table:
                del own.tables[role]
    for one in list(schema.edge_types.values()):
        given, one.tables = one.tables, []
        for table in given:
            for other, file in tables.by_name(table.file, reader.relation_names, "relation").items():
                owner = one if other is None else schema.edge_types.setdefault(other, replace(one, tables=[]))
                owner.tables.append(replace(table, file=file, columns=dict(table.columns)))


def open_files(schema: Schema, reader: RowReader, inputs: InputFiles) -> OpenedFiles:
    """Gives each table's schema the roles that the options name."""
    told, result = inputs.told, OpenedFiles()
    if schema.source is not None:
        from dglsamp.store.ingest.layouts import read_source

        if read_source(schema, inputs) or schema.source is not None:
            raise DglsampError(
                "An append takes tables, and SOURCE is a whole graph. Give --nodes and --edges, or a schema."
            )
    if any(table.file is None for _, table in schema.tables()):
        raise DglsampError("The schema has a table without a file. Give it one, or leave it out.")
    _spread(schema, reader)
    if not schema.tables():
        raise DglsampError(
            "There is nothing to append. Give --nodes, --edges or --labels, or a schema that lists them."
        )
    _check_settings(schema, reader)
    options.give_formats(schema, told)
    for name, edges in schema.edge_types.items():
        for given in edges.tables:
            of_relation, table = reader.open_edges(
                _name(name, reader.relation_names, EDGE, "relation"), given, inputs
            )
            one, types = of_relation.relation, reader.store.node_types
            if not reader.store.is_homogeneous and table.height:
                _keep(f"the src_type of {one.name}", edges.src_type, types[one.source].name)
                _keep(f"the dst_type of {one.name}", edges.dst_type, types[one.target].name)
            if one.source == one.target and table.height:
                _keep(f"directed for {one.name}", edges.directed, one.reverse != one.index)
            options.give_time(table, given, told)
            options.take_time_order(given)
            edge_marks.give(table, given, told)
            _check_columns(given, of_relation.features)
            result.edges.setdefault(one.index, []).append((table, given))
    opened = {
        name: _open_type(_name(name, reader.type_names, NODE, "node type"), own, reader, inputs)
        for name, own in schema.node_types.items()
        if own.tables
    }
    held = {
        name: {role: table for role, (table, _) in files.items() if isinstance(table, InputTable)}
        for name, (_, files) in opened.items()
    }
    for name, share in options.share_columns(schema, told, held).items():
        (of_type, files), own = opened[name], schema.node_types[name]
        if "part" in share.uses():
            raise DglsampError(f"An append takes no --assignment. {_AGAIN}")
        options.give_columns(own, share, held[name])
        for role, table in held[name].items():
            options.resolve(table, own.tables[role], share)
            _check_columns(own.tables[role], of_type.features)
        if not result.nodes.setdefault(of_type.type.index, {}).keys().isdisjoint(files):
            raise DglsampError(f"Two tables are for the same node type, {of_type.type.name}. Give it one.")
        result.nodes[of_type.type.index] |= files
    return result


def without_empty(files: OpenedFiles) -> OpenedFiles:
    def has_rows(file: Any) -> bool:
        return not isinstance(file[0], InputTable) or file[0].height > 0

    nodes = {
        key: {role: one for role, one in own.items() if has_rows(one)} for key, own in files.nodes.items()
    }
    edges = {key: list(filter(has_rows, own)) for key, own in files.edges.items()}
    return OpenedFiles(nodes, {key: own for key, own in edges.items() if own})

"""The summary's account of the input: what became of every file, row and column."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from dglsamp.store.ingest.node_files import NodeFiles
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.readers.table import InputTable, listed
from dglsamp.store.ingest.schema import Schema, TableSchema
from dglsamp.store.workspace import Workspace

_USES = {"number": "features", "vector": "features", "category": "one-hot features"}
_USES |= {"time": "time features", "text": "text features"}


def input_entry(
    role: str, schema: TableSchema, table: InputTable | None, dates: Iterable[str] = ()
) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "role": role,
        "file": str(schema.file) if isinstance(schema.file, Path) else None,
    }
    if table is None:
        return entry
    uses = {
        name: _USES.get(column.kind) or f"left out ({column.why or column.kind})"
        for name, column in schema.columns.items()
    }
    uses = {name: use.removesuffix(" (ignore)") for name, use in uses.items()}
    uses |= dict.fromkeys(uses.keys() & dates, "dates")
    uses |= {name: f"key to {target}" for name, target in (schema.keys or {}).items()}
    uses |= {name: use for use, columns in schema.uses().items() for name in columns}
    columns = {name: uses.get(name, "long form") for name in table.names}
    return entry | {"rows": table.height, "skipped_lines": dict(table.skipped), "columns": columns}


def _sentence(entry: dict[str, Any], table: InputTable) -> str:
    groups: dict[str, list[str]] = {}
    for name, use in entry["columns"].items():
        groups.setdefault(use, []).append(name)
    order = sorted(groups, key=lambda use: (use.startswith("left"), "features" in use))
    columns = "; ".join(f"{use} {listed(groups[use], 6 if 'features' in use else 30)}" for use in order)
    skipped = ", ".join(f"{kind.replace('_', ' ')} {count:,}" for kind, count in table.skipped.items())
    return f"{Path(table.where).name}: {columns}. Rows {table.height:,}{skipped and f'; skipped {skipped}'}."


def note_input(entry: dict[str, Any], schema: TableSchema, table: InputTable | None, work: Workspace) -> None:
    if table is None:
        work.note(f"{Path(schema.where(entry['role'])).name}: the {entry['role']}.")
        return
    work.note(_sentence(entry, table))
    for title in (line for kind, line in table.above if kind == "titles"):
        work.note(f"{Path(table.where).name}: skipped the title line {title[:60]!r}.")


def summarise(schema: Schema, source: Any, inputs: InputFiles, types: dict[str, NodeFiles]) -> None:
    work, entries = inputs.work, []
    owned = [(name, "edges", table) for name, own in schema.edge_types.items() for table in own.tables]
    owned += [(name, *item) for name, own in schema.node_types.items() for item in own.tables.items()]
    for name, role, one in owned:
        table, dates = inputs.tables.get(id(one)), () if role == "edges" else types[name].nodes.dates
        entries.append(
            entry := input_entry(role, one, table, dates) | ({"type": name} if schema.is_relational else {})
        )
        if role != "edges":
            entry.setdefault("rows", len(types[name].files[role].nodes.ids))
            entry["rows_merged"] = types[name].files[role].merged
        note_input(entry, one, table, work)
    unread = inputs.unread(source)
    work.summary |= {"inputs": entries, "not_read": unread}
    if unread:
        work.note(f"Not read: {listed(unread, 30)}.")
    if first := next((one for one in schema.edges if one.src is not None and not schema.is_relational), None):
        work.summary["edge_columns"] = {key: columns[0] for key, columns in first.uses().items()}
    # A type's first file has its nodes.
    firsts = {entry.get("type"): entry for entry in reversed(entries) if entry["role"] != "edges"}.values()
    if firsts:
        work.summary["node_rows_read"] = sum(entry["rows"] for entry in firsts)
        work.summary["node_rows_merged"] = sum(entry["rows_merged"] for entry in firsts)
    tables = [one for _, role, one in owned if role != "edges"]
    work.summary["encoded_columns"] = [name for one in tables for name in one.of_kind("category")]
    work.summary["left_out_columns"] = [name for one in tables for name in one.left_out()]
    is_unlabelled = inputs.told.label is None and not any(one.nodes.labels for one in types.values())
    if is_unlabelled and any(one.tables for one in types.values()):
        other = ", or train on --examples" if schema.is_relational or schema.time_scale else ""
        work.note(f"No label column was found. If there is one, name it with --label{other}.")

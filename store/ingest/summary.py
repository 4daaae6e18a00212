"""The summary's account of the input: what became of every file, row and column."""

from pathlib import Path
from typing import Any

from dglsamp.store.ingest.join import NodeFile
from dglsamp.store.ingest.readers.inputs import InputFiles
from dglsamp.store.ingest.readers.table import InputTable, listed
from dglsamp.store.ingest.schema import Schema, TableSchema

_USES = {"number": "features", "vector": "features", "category": "one-hot features"}
_USES |= {"time": "time features", "text": "text features"}


def _entry(role: str, schema: TableSchema, table: InputTable | None) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "role": role,
        "file": str(schema.file) if isinstance(schema.file, Path) else None,
    }
    if table is None:
        return entry
    uses = {
        name: (role != "edges" and _USES.get(column.kind)) or f"left out ({column.why or column.kind})"
        for name, column in schema.columns.items()
    }
    uses = {name: use.removesuffix(" (ignore)") for name, use in uses.items()}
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


def summarise(schema: Schema, source: Any, inputs: InputFiles, files: dict[str, NodeFile]) -> None:
    work, entries = inputs.work, []
    for role, one in schema.tables():
        entries.append(entry := _entry(role, one, table := inputs.tables.get(id(one))))
        if role in files:
            entry.setdefault("rows", len(files[role].nodes.ids))
            entry["rows_merged"] = files[role].merged
        if table is None:
            work.note(f"{Path(one.where(role)).name}: the {role}.")
        else:
            work.note(_sentence(entry, table))
            for title in (line for kind, line in table.above if kind == "titles"):
                work.note(f"{Path(table.where).name}: skipped the title line {title[:60]!r}.")
    unread = inputs.unread(source)
    work.summary |= {"inputs": entries, "not_read": unread}
    if unread:
        work.note(f"Not read: {listed(unread, 30)}.")
    if first := next((one for one in schema.edges if one.src is not None), None):
        work.summary["edge_columns"] = {key: columns[0] for key, columns in first.uses().items()}
    tables = schema.nodes.values()
    if rows := [entry["rows"] for entry in entries if entry["role"] != "edges"]:
        work.summary |= {
            "node_rows_read": rows[0],
            "node_rows_merged": files[next(iter(schema.nodes))].merged,
        }
    work.summary["encoded_columns"] = [name for one in tables for name in one.of_kind("category")]
    work.summary["left_out_columns"] = [name for one in tables for name in one.left_out()]
    if marks := work.summary.pop("unlabelled", None):
        work.note(f"Among the labels, {listed(sorted(marks))} means no label.")

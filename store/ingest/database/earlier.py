"""`--like` for a database: its tables take the parts that they had in an earlier store."""

from dataclasses import replace
from pathlib import Path

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest.database.review import Review
from dglsamp.store.ingest.database.tables import Listing, table_name
from dglsamp.store.ingest.schema import ROLES, Schema, TableSchema


def follow(schema: Schema, earlier: Schema, listing: Listing, review: Review) -> None:
    """A table is found by the name of its earlier file. `schema` already has the earlier settings."""
    files = {table_name(file): (name, file) for name, (file, _) in listing.items()}
    used = set()

    def table(before: TableSchema) -> TableSchema:
        wanted = table_name(before.file) if isinstance(before.file, Path) else None
        if wanted not in files:
            raise DglsampError(
                f"--like has {before.where('data in memory')}, and {schema.source} has no such table."
            )
        name, file = files[str(wanted)]
        used.add(name)
        roles = {
            role: getattr(before, role) for role in ROLES if role not in ("label", "split", "part", "is_link")
        }
        return TableSchema(file, keys=before.keys, file_split=before.file_split, **roles)

    schema.edge_types = {
        name: replace(one, tables=list(map(table, one.tables))) for name, one in earlier.edge_types.items()
    }
    schema.node_types = {
        name: replace(schema.node_type(name), tables={role: table(own) for role, own in one.tables.items()})
        for name, one in earlier.node_types.items()
    }
    schema.source = None
    for name in (name for name in listing if name not in used):
        review.leave_out(name, "--like does not have it.", is_guess=False)

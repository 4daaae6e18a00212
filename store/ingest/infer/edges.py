"""Which columns of an edge table are its ends and its weight."""

import numpy as np
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import names
from dglsamp.store.ingest.readers.cells import Cells, is_text
from dglsamp.store.ingest.readers.table import Table, listed
from dglsamp.store.ingest.schema import NONE, TableSchema, typed_graph

_CHOOSE = "--src and --dst"


def _could_be_ids(cells: Cells) -> bool:
    return cells.kind == "text" or cells.is_whole or (cells.kind == "number" and not cells.is_plain)


def _resembles_ends(cells: Cells, ends: list[Cells]) -> bool:
    """Whether a column names about as many of the same nodes as the ends do."""
    if not _could_be_ids(cells):
        return False
    if all(one.kind == "number" for one in (cells, *ends)):  # ranges can refute it without a hash table
        (low, high), spans = cells.range, np.array([end.range for end in ends])
        if low > spans.max() or 2 * (high - low) < np.diff(spans).min():
            return False
    own = cells.distinct.cast("large_string")
    shared = max(pc.sum(pc.is_in(own, end.distinct.cast("large_string"))).as_py() or 0 for end in ends)
    return 2 * shared > len(own) >= max(min(len(end.distinct) for end in ends) / 2, 2)


def _refuse_other_shapes(table: Table, free: list[str]) -> None:
    """Without names, an adjacency matrix, adjacency lists and triples all look like edges with extra columns."""
    is_square = table.height > 2 and len(table.names) - table.height in (0, 1)
    is_square = is_square and all(table[name].kind == "number" for name in table.names[1:])
    is_lying = table.height - 2 in (0, table.may_have_header) and all(
        _could_be_ids(table[name]) for name in free
    )
    ends = [table[name] for name in free[:2]]
    if is_square or is_lying or any(_resembles_ends(table[name], ends) for name in free[2:]):
        raise DglsampError(
            f"{table.where} has {table.height:,} rows and {len(table.names):,} columns that may all hold nodes. "
            f"If each row is one edge, name its ends with {_CHOOSE}. For adjacency lists, pass --edge-form "
            "adjlist. Save an adjacency matrix with scipy.sparse.save_npz."
        )


def _ends(table: Table, schema: TableSchema, weight: str | None) -> list[str]:
    src, dst = (
        key if key is None else table.column(key, option)
        for key, option in ((schema.src, "--src"), (schema.dst, "--dst"))
    )
    free = [name for name in table.names if name not in (src, dst, weight) and not names.is_row_counter(name)]
    needed = (src is None) + (dst is None)
    if len(free) < needed:
        raise DglsampError(
            f"{table.where} needs a source and a destination column, and has only {listed(table.names)}. "
            "Separate the columns with commas, semicolons, tabs or spaces."
        )
    sources = [src] if src else [name for name in free if names.names_end(name, names.SOURCE)]
    targets = [dst] if dst else [name for name in free if names.names_end(name, names.TARGET)]
    entities = [name for name in free if names.is_entity(name) and name not in sources + targets]
    if len(sources) == len(targets) == 1 and (needed < 2 or len(entities) < 2):
        table.load([*sources, *targets])
        if not needed or "time" not in (table[sources[0]].kind, table[targets[0]].kind):
            return sources + targets
    table.load(free)
    if (
        needed == 2 < len(free)
        and (not table.has_header or all(map(str.isdigit, free)))
        and schema.weight is None
    ):
        _refuse_other_shapes(table, free)
    fitting = [name for name in free if _could_be_ids(table[name])] if table.height else free
    keys = [name for name in fitting if names.is_id_like(name) and names.plain(name) not in ("id", "edgeid")]
    if len(fitting) > len(keys) and any(len(table[name].distinct) == table.height > 9 for name in keys):
        keys = []  # one of them may be the row's own id
    for choice in (
        free if table.has_header else free[:needed],
        fitting,
        fitting[:2] * names.numbered_pair(fitting),
        []
        if sources and targets
        else [name for name in fitting if name in entities]
        if entities[1:]
        else keys,
    ):
        if len(choice) == needed:
            is_reversed = choice[0] in targets or choice[-1] in sources
            return [src or choice[-is_reversed], dst or choice[is_reversed - 1]]
    raise table.ambiguous("the ends of an edge", free, _CHOOSE)


def edge_columns(table: Table, schema: TableSchema, same_ids: bool) -> None:
    if not table.names:
        raise DglsampError(f"{table.where} is empty. For a graph without edges, give it the header src,dst.")
    if schema.weight is None:
        found = [
            name for name in table.names if names.plain(name) in names.WEIGHT and table[name].kind != "empty"
        ]
        if found[1:]:
            raise table.ambiguous("the weight", found, "--weight")
        weight = next(iter(found), None)
    else:
        weight = None if schema.weight == NONE else table.column(schema.weight, "--weight")
    ends = _ends(table, schema, weight)
    if len({*ends, weight}) < 3:
        raise DglsampError(f"{table.where}: --src, --dst and --weight must be different columns.")
    schema.src, schema.dst, schema.weight = *ends, weight or NONE
    if not same_ids:
        refuse_types(table, ends)
        if any(line.lstrip("% ").startswith("bip ") or line == "% bip" for line in table.comments):
            raise typed_graph(
                f"{table.where} (KONECT's `% bip`)", "; or pass --same-ids if they are one type"
            )


def refuse_types(table: Table, taken: list[str]) -> None:
    """Columns such as `src_type` and `~label` say what type a node or an edge is."""
    columns = [name for name in table.names if names.names_types(name) and name not in taken]
    for group in (
        [name for name in columns if name[0] in "~:"],
        [name for name in columns if name[0] not in "~:"],
    ):
        kinds = {
            str(value)
            for name in group
            if is_text(table[name].column) or table[name].is_whole
            for value in table[name].distinct[:2]
        }
        if len(kinds) > 1:
            raise typed_graph(
                f"{table.where} (columns {listed(group)})", "; or pass --same-ids to treat them as one"
            )

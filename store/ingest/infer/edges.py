"""Which columns of an edge table are its ends and its weight."""

import re
from itertools import permutations

import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.errors import DglsampError
from dglsamp.store.ingest import names
from dglsamp.store.ingest.readers.cells import Cells
from dglsamp.store.ingest.readers.table import Table, listed
from dglsamp.store.ingest.schema import NONE, TableSchema, typed_graph


def _could_be_ids(cells: Cells) -> bool:
    """Whether a column holds neither measures nor times. A faulty cell among ids is reported later."""
    return cells.kind == "text" or cells.is_whole or (cells.kind == "number" and not cells.is_plain)


def _overlap(one: Cells, other: Cells) -> bool:
    for rows in (slice(4096), slice(None)):  # a few rows may prove it
        first, second = (pc.unique(cells.column[rows]).cast(pa.large_string()) for cells in (one, other))
        if pc.any(pc.is_in(first, second)).as_py():
            return True
    return False


def _rivals(other: Cells, ends: list[Cells]) -> bool:
    """Whether a column's values make it as likely an end as the two chosen."""
    if not _could_be_ids(other):
        return False
    if all(cells.kind == "number" for cells in (other, *ends)):
        (low, high), ranges = other.range, [end.range for end in ends]
        return low <= max(top for _, top in ranges) + 1 and 2 * (high - low) >= min(b - a for a, b in ranges)
    return any(_overlap(other, end) for end in ends) or (other.kind == "text" and not _overlap(*ends))


def _first_two(table: Table, free: list[str]) -> list[str]:
    """Without names, an adjacency matrix, adjacency lists and triples all look like edges with extra columns."""
    ends = [table[name] for name in free[:2]]
    is_wide = len(free) > max(table.height - 1, 3) and len({table[name].kind for name in free[1:]}) == 1
    if is_wide or not all(map(_could_be_ids, ends)) or any(_rivals(table[name], ends) for name in free[2:]):
        raise DglsampError(
            f"{table.where} has {len(free):,} columns without names, and more than two may hold nodes. If each "
            "row is one edge, name its ends with --src and --dst. For adjacency lists, pass --edge-form "
            "adjlist. Save an adjacency matrix with scipy.sparse.save_npz."
        )
    return free[:2]


def _named_pairs(table: Table, free: list[str]) -> list[list[str]]:
    """The pairs of columns that are called like the two ends of an edge, and are no period of time."""
    sided = [name for name in free if names.end_of(name)]
    pairs = [[u, v] for u, v in permutations(sided[:32], 2) if names.are_ends(u, v)]
    pairs = [pair for pair in pairs if not names.subject(pair[0])] or pairs  # src and dst before src_age
    if not any(names.plain(source).startswith(("src", "source")) for source, _ in pairs):
        pairs += [free[k : k + 2] for k in range(len(free) - 1) if names.numbered_pair(free[k : k + 2])]
    table.load([name for pair in pairs for name in pair])

    def is_period(name: str) -> bool:
        return table[name].kind == "time" or (
            names.words(name)[0] in ("from", "start")
            and not names.is_id_like(name)
            and table[name].may_be_time
        )

    return [pair for pair in pairs if not is_period(pair[0])]


def _konect_kind(table: Table) -> str | None:
    """KONECT's edge lists start with `% sym`, `% asym` or `% bip`."""
    found = (re.match(r"% (a?sym|bip)\b", line) for line in table.comments)
    return next((match[1] for match in found if match), None)


def _ends(table: Table, free: list[str]) -> list[str]:
    if len(free) == 2:
        ends = tuple(map(names.end_of, free))
        return free[::-1] if ends in (("dst", "src"), ("dst", None), (None, "src")) else free
    if _konect_kind(table) and not table.has_header:
        return free[:2]
    if not table.has_header or all(map(str.isdigit, free)):
        return _first_two(table, free)
    pairs = _named_pairs(table, free)
    if len(pairs) == 1 and names.plain(pairs[0][0]) == "source" and table[pairs[0][0]].kind == "text":
        source, target = (table[name] for name in pairs[0])
        others = [table[name] for name in free if name not in pairs[0] and table[name].kind == "text"]
        if others and not _overlap(source, target) and any(_overlap(other, target) for other in others):
            pairs = []  # `source` says where the row came from
    if len(pairs) == 1:
        return pairs[0]
    table.load(free)
    fitting = [name for name in free if _could_be_ids(table[name])]
    if fitting[2:]:  # an edge's own id is no end
        fitting = [
            name
            for name in fitting
            if names.plain(name) not in ("id", "edgeid") or len(table[name].distinct) < table.height
        ]
    keys = list(filter(names.is_key, fitting))
    if len(fitting) == 2 or (not pairs and len(keys) == 2 and all(map(names.is_entity, keys))):
        return _ends(table, fitting if len(fitting) == 2 else keys)
    raise table.ambiguous("the ends of an edge", free, "--src and --dst")


def edge_columns(table: Table, schema: TableSchema) -> None:
    if not table.names:
        raise DglsampError(f"{table.where} is empty. For a graph without edges, give it the header src,dst.")
    told = {key: table.column(name, f"--{key}") for key, (name,) in schema.uses().items()}
    ignored = [table.column(name, "the schema") for name in schema.of_kind("ignore")]
    free = [name for name in table.names if name not in (*told.values(), *ignored)]
    weights = [name for name in free if names.plain(name) in names.WEIGHT and table[name].kind != "empty"]
    if schema.weight is None and weights:
        if weights[1:]:
            raise table.ambiguous("the weight", weights, "--weight")
        told["weight"] = weights[0]
    free = [name for name in free if name not in weights and not names.is_row_counter(name)]
    open_ends = [end for end in ("src", "dst") if end not in told]
    if len(free) < len(open_ends):
        raise DglsampError(
            f"{table.where} needs a source and a destination column, and has only {listed(table.names)}. "
            "Separate the columns with commas, semicolons, tabs or spaces."
        )
    if open_ends and not table.has_header and schema.uses():  # the user knows it for an edge list
        told.update(zip(open_ends, free))
    elif len(open_ends) == 2:
        told.update(zip(open_ends, _ends(table, free)))
    elif open_ends:
        found = [
            name for name in free if names.end_of(name) == open_ends[0] and not names.subject(name)
        ] or free
        if found[1:]:
            raise table.ambiguous("the other end of an edge", found, f"--{open_ends[0]}")
        told[open_ends[0]] = found[0]
    if len(set(told.values())) < len(told):
        raise DglsampError(f"{table.where}: --src, --dst and --weight must be different columns.")
    schema.src, schema.dst, schema.weight = told["src"], told["dst"], told.get("weight", NONE)


def refuse_types(table: Table, schema: TableSchema) -> None:
    """KONECT's `% bip`, and columns such as `src_type` and `~label`, say that there are several types."""
    columns = [name for name in table.names if names.names_types(name) and name not in schema.mentioned()]
    values = [{str(value) for value in table[name].distinct[:2]} for name in columns]
    of_ends = set().union(*(found for name, found in zip(columns, values) if names.end_of(name)))
    if _konect_kind(table) == "bip" or any(len(found) > 1 for found in (*values, of_ends)):
        raise typed_graph(
            f"{table.where} ({listed(columns or ['% bip'])})", "; or pass --same-ids to merge them"
        )

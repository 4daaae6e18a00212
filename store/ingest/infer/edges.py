"""Which columns of an edge table are its ends and its weight."""

import re
from itertools import permutations

import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.ingest import names
from dglsamp.store.ingest.readers.cells import Cells
from dglsamp.store.ingest.readers.table import InputTable, listed
from dglsamp.store.ingest.schema import NONE, USED_KINDS, TableSchema, typed_graph


def _overlap(one: Cells, other: Cells) -> bool:
    def values(cells: Cells, rows: int | None) -> pa.Array:
        return pc.unique(cells.column[:rows]).cast(pa.large_string())

    return any(pc.is_in(values(one, rows), values(other, rows)).true_count for rows in (4096, None))


def _rivals(other: Cells, ends: list[Cells]) -> bool:
    """Whether a column's values make it as likely an end as the two chosen."""
    if all(cells.kind == "number" for cells in (other, *ends)):
        (low, high), ranges = other.range, [end.range for end in ends]
        return low <= max(top for _, top in ranges) + 1 and 2 * (high - low) >= min(b - a for a, b in ranges)
    return any(_overlap(other, end) for end in ends) or (other.kind == "text" and not _overlap(*ends))


def named_pairs(table: InputTable, free: list[str]) -> list[list[str]]:
    """The pairs of columns that are called like the two ends of an edge."""
    sided = [name for name in free if names.end_of(name)]
    pairs = [[u, v] for u, v in permutations(sided[:32], 2) if names.are_ends(u, v)]
    pairs = [pair for pair in pairs if not names.subject(pair[0])] or pairs  # src and dst before src_age
    if not any(names.plain(source).startswith(("src", "source")) for source, _ in pairs):
        pairs += [free[k : k + 2] for k in range(len(free) - 1) if names.numbered_pair(free[k : k + 2])]
    table.load([name for pair in pairs for name in pair])
    return [pair for pair in pairs if not _means_something_else(table, *pair)]


def _means_something_else(table: InputTable, first: str, second: str) -> bool:
    """`from` and `start` may begin a period of time, and `source` may say where a row came from."""
    if names.plain(first) == "source" and table[first].kind == "text":
        texts = [name for name in table.names if name != second and table[name].kind == "text"]
        is_rival = (_overlap(table[name], table[second]) for name in texts)
        return len(texts) > 1 and not _overlap(table[first], table[second]) and any(is_rival)
    may_start = names.words(first)[0] in ("from", "start") and not names.is_id_like(first)
    return table[first].kind == "time" or (may_start and table[first].may_be_time)


def _ends(table: InputTable, free: list[str]) -> list[str]:
    if len(free) == 2:
        first, second = map(names.end_of, free)
        return free[::-1] if first != second and (first == "dst" or second == "src") else free
    if len(pairs := named_pairs(table, free)) == 1:
        return pairs[0]
    table.load(free)
    fitting = [name for name in free if table[name].may_be_ids]
    if table.has_header and not all(map(str.isdigit, free)):
        if fitting[2:]:  # an edge's own id is no end
            own = names.among(fitting, frozenset(["id", "edgeid"]))
            fitting = [n for n in fitting if n not in own or len(table[n].distinct) < table.height]
        keys = list(filter(names.is_key, fitting))
        if len(fitting) == 2 or (not pairs and len(keys) == 2 and all(map(names.is_entity, keys))):
            return _ends(table, fitting if len(fitting) == 2 else keys)
        raise table.ambiguous("the ends of an edge", free, "--src and --dst")
    # Without names, an adjacency matrix, adjacency lists and triples all look like edges with extra columns.
    is_wide = len(free) > max(table.height - 1, 3) and len({table[name].kind for name in free[1:]}) == 1
    ends = [table[name] for name in free[:2]]
    if is_wide or fitting[:2] != free[:2] or any(_rivals(table[name], ends) for name in fitting[2:]):
        raise table.fault(
            "more than two of its unnamed columns may hold nodes. If each row is one edge, pass --src and --dst. "
            "For adjacency lists, pass --edge-form adjlist. Save an adjacency matrix with scipy.sparse.save_npz."
        )
    return free[:2]


def _konect_kind(table: InputTable) -> str | None:
    """KONECT's edge lists start with `% sym`, `% asym` or `% bip`."""
    return next((found[1] for _, line in table.above if (found := re.match(r"% (a?sym|bip)\b", line))), None)


def ends_by_types(table: InputTable, schema: TableSchema, hints: list[tuple[str, object]]) -> None:
    """An open end is the column called after its type, or as that type's id is. `hints` has those two per end."""
    for end, (node_type, id) in zip(("src", "dst"), hints):
        free = [name for name in table.names if name not in schema.roles()]
        found = [n for n in free if names.refers_to(n, node_type) or (n == id and names.plain(n) != "id")]
        if getattr(schema, end) is None and table.has_header and len(found) == 1:
            setattr(schema, end, found[0])


def edge_columns(table: InputTable, schema: TableSchema) -> None:
    if not table.names:
        raise table.fault("it is empty. For a graph without edges, give it the header src,dst.")
    roles = {key: table.column(name, f"--{key}") for key, (name,) in schema.uses().items()}
    taken = [*roles.values(), *(table.column(name, "the schema") for name in schema.of_kind("ignore"))]
    taken += [
        name
        for key in schema.of_kind(*USED_KINDS)
        if (name := table.find(key)) and names.plain(name) not in names.WEIGHT
    ]
    free = [name for name in table.names if name not in taken and not names.is_row_counter(name)]
    weights = [name for name in names.among(free, names.WEIGHT) if table[name].kind != "empty"]
    if schema.weight is None and weights[1:]:
        raise table.ambiguous("the weight", weights, "--weight")
    free = [name for name in free if name not in weights]
    open_ends = [end for end in ("src", "dst") if end not in roles]
    if len(free) < len(open_ends):
        raise table.fault(f"edges need two columns, and it has {listed(table.names)}. Check the --separator.")
    is_edge_list = not table.has_header and (roles or _konect_kind(table))  # the user or the file says so
    if len(open_ends) == 2 and not is_edge_list:
        free = _ends(table, free)
    elif open_ends and not is_edge_list:
        usual = [name for name in free if names.end_of(name) == open_ends[0] and not names.subject(name)]
        if len(free := usual or free) > 1:
            raise table.ambiguous("the other end of an edge", free, f"--{open_ends[0]}")
    roles |= dict(zip(open_ends, free))
    if len(set(roles.values())) < len(roles):
        raise table.fault(
            "--src, --dst, --weight, --time, --edge-split and --is-link must be different columns."
        )
    weight = weights[0] if weights and schema.weight is None else NONE
    schema.src, schema.dst, schema.weight = roles["src"], roles["dst"], roles.get("weight", weight)
    schema.time = roles.get("time", schema.time)


def refuse_types(table: InputTable, schema: TableSchema) -> None:
    """KONECT's `% bip`, and columns such as `src_type` and `~label`, say that there are several types."""
    columns = [name for name in table.names if names.names_types(name) and name not in schema.mentioned()]
    values = [{str(value) for value in table[name].distinct[:2]} for name in columns]
    of_ends = set().union(*(found for name, found in zip(columns, values) if names.end_of(name)))
    if _konect_kind(table) == "bip" or any(len(found) > 1 for found in (*values, of_ends)):
        where = f"{table.where} ({listed(columns or ['% bip'])})"
        raise typed_graph(
            where,
            ". For one relation between two types, pass --src-type and --dst-type; to merge them, --same-ids",
        )

"""An edge table: which columns are the ends and the weight, and reading them."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from dglsamp.store import ids
from dglsamp.store.errors import DglsampError
from dglsamp.store.graph import Edges, check_weights, typed_graph
from dglsamp.store.sources import names
from dglsamp.store.sources.files import as_matrix
from dglsamp.store.sources.numbered import edge_ends, matrix_edges
from dglsamp.store.sources.options import NONE, TableOptions
from dglsamp.store.sources.table import Table, listed
from dglsamp.store.sources.typed_tables import array_table, open_table
from dglsamp.store.workspace import Workspace

_FILLER = names.ID | names.ID_WORDS | {"name"}


def _named_ends(columns: list[str], role: frozenset[str]) -> list[str]:
    """The columns named for one end, keeping to those like `src_id` when there is also one like `src_age`."""
    found = [name for name in columns if role.intersection(names.words(name))]
    plain = [name for name in found if set(names.words(name)) <= role | _FILLER]
    return plain or [name for name in found if names.is_id_like(name)]


def _ends(table: Table, options: TableOptions, weight: str | None) -> tuple[str, str]:
    src = None if options.src is None else table.column(options.src, "--src")
    dst = None if options.dst is None else table.column(options.dst, "--dst")
    if src is not None and src == dst:
        raise DglsampError(f"{table.where}: --src and --dst are both the column {src!r}. Name two columns.")
    free = [name for name in table.names if name not in (src, dst, weight) and not names.is_row_counter(name)]
    sources, targets = _named_ends(free, names.SOURCE_WORDS), _named_ends(free, names.TARGET_WORDS)
    sources, targets = [src] if src else sources, [dst] if dst else targets
    if len(sources) == len(targets) == 1 and sources != targets:
        return sources[0], targets[0]

    needed = (src is None) + (dst is None)
    if len(free) < needed:
        raise DglsampError(
            f"{table.where} needs a source and a destination column, and has only {listed(table.names)}. "
            "Separate the columns with commas, semicolons, tabs or spaces."
        )
    possible = [name for name in free if table.kind(name) in ("whole", "text")]
    guesses = (
        free if table.has_header else free[:needed],
        possible,
        [name for name in possible if names.is_id_like(name) and names.plain(name) not in ("id", "edgeid")],
        [name for name in possible if names.words(name)[-1:] in (["1"], ["2"], ["a"], ["b"])],
    )
    for guess in guesses:
        if len(guess) == needed:
            return src or guess[0], dst or guess[-1]
    raise table.ambiguous("the ends of an edge", free, "--src and --dst")


def _weight(table: Table, options: TableOptions) -> str | None:
    if options.weight is None:
        named = (name for name in table.names if names.plain(name) in names.WEIGHT)
        return next((name for name in named if table.kind(name) != "empty"), None)
    return None if options.weight == NONE else table.column(options.weight, "--weight")


def _type_columns(table: Table) -> list[str]:
    """Columns such as `src_type`, which say what type of node an end is."""
    roles = names.SOURCE_WORDS | names.TARGET_WORDS
    split = ((name, names.words(name)) for name in table.names)
    return [name for name, words in split if roles.intersection(words) and names.NODE_TYPE_WORDS & set(words)]


def _refuse_shared_numbers(table: Table, ends: tuple[str, str], named: pa.Array, edges: Edges) -> None:
    """Ends named for different kinds of thing must not share an id: user 1 is not item 1."""
    kinds = [{kind for kind in names.ENTITIES if kind.intersection(names.words(end))} for end in ends]
    if not all(kinds) or kinds[0] & kinds[1]:
        return
    roles = np.zeros(len(named), np.uint8)
    for src, dst, _ in edges:
        roles[src] |= 1
        roles[dst] |= 2
    if (shared := np.flatnonzero(roles == 3)).size:
        raise DglsampError(
            f"{table.where}: {ends[0]!r} and {ends[1]!r} look like two types of node, and {len(shared):,} "
            f"ids, such as {named[shared[0]]}, occur in both, so different nodes would be merged. Give each "
            "type ids of its own (u1, i1), or pass --same-ids if an id means the same node in both columns."
        )


def read_table(
    table: Table, options: TableOptions, work: Workspace, as_written: bool = False
) -> tuple[pa.Array, Edges]:
    """The ids that the edges name, and the edges as positions in them."""
    if not table.names:
        raise DglsampError(f"{table.where} is empty. For a graph without edges, give it the header src,dst.")
    weight = _weight(table, options)
    ends = _ends(table, options, weight)
    if weight in ends:
        raise DglsampError(
            f"{table.where}: {weight!r} cannot be both an end and the weight. Change --weight."
        )
    types = [] if options.same_ids else [name for name in _type_columns(table) if name not in ends]
    columns = [*ends, *([weight] if weight else []), *types]
    chunks, row = [], 0
    node_types: set[str] = set()
    for batch in table.batches(columns) if columns[2:] else table.id_batches(columns):
        chunk = {
            role: ids.from_cells(batch[name], partial(table.cell, name, first_row=row))
            for role, name in zip(("src", "dst"), ends)
        }
        if weight:
            chunk["weight"] = table.numbers(batch, [weight], row)[:, 0]
            check_weights(chunk["weight"], row, table.where)
        node_types.update(*(batch[name].unique().to_pylist() for name in types))
        if len(node_types) > 1:
            raise typed_graph(f"{table.where} (columns {listed(types)})")
        chunks.append(work.keep(pa.table(chunk)))
        row += len(batch)

    work.summary["edge_columns"] = {"src": ends[0], "dst": ends[1], **({"weight": weight} if weight else {})}
    unused = [name for name in table.names if name not in columns and table.kind(name) != "empty"]
    unused = [name for name in unused if not names.is_row_counter(name)]
    if unused:
        hint = "" if weight else " --weight makes one the weight."
        work.note(f"{Path(table.where).name}: left out the edge columns {listed(unused, 6)}.{hint}")
    named, edges = ids.number_edges(chunks, weight is not None, table.where, work, as_written)
    if not options.same_ids:
        _refuse_shared_numbers(table, ends, named, edges)
    return named, edges


def read_edges(options: TableOptions, work: Workspace) -> tuple[pa.Array, Edges]:
    """Like `read_table`, from whatever `options.edges` is."""
    source = options.edges
    where = str(source) if isinstance(source, Path) else "the edges"
    if isinstance(source, tuple):
        columns = [as_matrix(column, work) for column in source]
        if len({column.shape for column in columns}) != 1 or columns[0].ndim != 1:
            raise DglsampError("A tuple of edges must hold sources and destinations of the same length.")
        return read_table(array_table(columns, where, work), options, work)
    matrix = as_matrix(source, work)
    if hasattr(matrix, "tocoo"):
        return ids.row_numbers(matrix.shape[0], where), matrix_edges(matrix, where, options.weight != NONE)
    if matrix is None:
        table = open_table(source, where, work, options.header, options.names("src", "dst", "weight"))
    elif matrix.shape[1:] == (3,) and len(matrix) != 2:
        table = array_table([*matrix.T], where, work)
    else:
        table = array_table([*edge_ends(matrix, where)], where, work)
    return read_table(table, options, work)

"""The user's node ids: int64 if every one is written as a plain integer, and exact text otherwise."""

import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.arrays import spans
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import index_dtype
from dglsamp.store.graph import UNUSED, EdgeChunk, Edges
from dglsamp.store.ingest.csc import load_kernels_meanwhile
from dglsamp.store.ingest.readers.cells import Cells, all_match, bytes_of, exact_integers
from dglsamp.store.ingest.readers.table import listed
from dglsamp.store.workspace import THREADS, Workspace, in_threads, require_memory

_MANY_INTEGERS = 10
_LEAST_NODE_BYTES = 40
_FEW = 64  # ids, among which a search is quicker than building a hash table
_TEXT = pa.large_string()
_WRITTEN_AS_FLOAT = r"^-?(0|[1-9]\d{0,14})([.,]0+)?$|^-?\d(\.\d{15,}e\+1[0-4]|(\.\d+)?[eE]\+(0\d|10))$"
# Past 2^53, or cut to six or seven digits as spreadsheets and printf's %g and %e do.
_ROUNDED = (
    r"^-?(\d[.,]\d+[eE]\+(1[5-9]|[2-9]\d)|\d[.,]\d{1,6}[eE]\+1[1-4]|\d[.,]\d{5}[eE]\+(0[6-9]|10)"
    r"|\d[.,]\d{6}[eE]\+(0[7-9]|10)|\d{16,}\.0)$"
)
# What a wrong separator leaves: half of `(0, 1)`, a list of numbers, `7:`.
_TORN = r"^[(\[{][^)\]}]*$|^[^(\[{]*[)\]}]|^\[.*\]$|^\d+([,;] ?\d+)+$|^\d+:$"
_LEAST_ENGINE_MEMORY = 64 * 10**6 * THREADS


def row_numbers(count: int, where: Any = "The input") -> pa.Array:
    """The ids 0 to count - 1. A sparse matrix or a header can claim any count."""
    remedy = "Give the edges as a table, whose ids may have gaps."
    require_memory(int(count) * _LEAST_NODE_BYTES, f"{where}: its {count:,} nodes", remedy)
    return pa.array(np.arange(count))


def from_cells(column: Any, locate: Callable[[int], str]) -> pa.Array:
    """Ids from a column, or from part of one: integers, or trimmed text."""
    column = column.cast(_TEXT) if pa.types.is_string(column.type) else column  # may pass 2 GB once joined
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column

    def refuse(faulty: pa.Array, fault: str) -> None:
        if faulty.true_count:
            row = pc.index(faulty, True).as_py()
            raise DglsampError(f"{locate(row)}: {fault.format(column[row])}")

    empty = "the id is empty. Fill it in, or remove the row."
    if column.null_count:
        refuse(column.is_null(), empty)
    if column.type in (pa.int32(), pa.int64()):
        return column
    if pa.types.is_floating(column.type):
        values = np.asarray(column.cast(pa.float64()))
        exact = 2.0 ** (np.finfo(f"f{column.type.bit_width // 8}").nmant + 1)
        inexact = pa.array((values != np.rint(values)) | (np.abs(values) >= exact))
        refuse(inexact, "the id {} is not an exact whole number. Save the ids as integers or as text.")
        return pa.array(values.astype(np.int64))
    try:
        text = pc.utf8_trim_whitespace(column if column.type == _TEXT else column.cast(_TEXT))
    except pa.ArrowException as error:
        raise DglsampError(
            f"{locate(0)}: ids of type {column.type} cannot be used. Save them as text."
        ) from error
    if (integers := exact_integers(text)) is not None:
        return integers
    offsets, letters = bytes_of(text)
    if not np.diff(offsets).all():
        refuse(pc.equal(text, ""), empty)
    if (
        (letters == ord("+")) | (letters == ord("."))
    ).any():  # compiling the pattern takes longer than a few ids do
        rounded = pc.match_substring_regex(text, _ROUNDED)
        refuse(
            rounded, "the id {} was rounded, by a spreadsheet or as a float. Export the ids again, as text."
        )
    return text


def finish(ids: pa.Array) -> pa.Array:
    """The final form of all the ids of one table: `2746.0` is 2746 where every id is such a number."""
    if ids.type != _TEXT:
        return ids.cast(pa.int64())
    if len(ids) and all_match(ids, _WRITTEN_AS_FLOAT):
        if pc.any(pc.match_substring_regex(ids, r"^-?[1-9]\d?\d?[.,]000$")).as_py() and not all_match(
            ids, r".*\.000"
        ):
            return ids  # 1,000 is not 1
        values = np.asarray(pc.replace_substring(ids, ",", ".").cast(pa.float64()))
        if (values == np.rint(values)).all():
            return pa.array(values.astype(np.int64))
    return ids


def of_column(cells: Cells) -> pa.Array:
    return finish(from_cells(cells.column, cells.locate))


def are_row_numbers(ids: pa.Array, count: int) -> bool:
    """Whether all ids lie from 0 to count - 1."""
    return ids.type != _TEXT and bool(((np.asarray(ids) >= 0) & (np.asarray(ids) < count)).all())


def alike(*groups: pa.Array) -> list[pa.Array]:
    """The same ids in one type: text if any are text."""
    common = _TEXT if any(len(ids) and ids.type == _TEXT for ids in groups) else pa.int64()
    return [ids if ids.type == common else ids.cast(common) for ids in groups]


def find(ids: pa.Array, among: pa.Array) -> np.ndarray:
    """Each id's first position in `among`, or -1."""
    ids, among = alike(ids, among)
    if ids.type != _TEXT and len(among):
        known, wanted = np.asarray(among), np.asarray(ids)
        if known.min() >= 0 and known.max() < 4 * len(known):
            place = np.full(known.max() + 2, -1, np.int64)
            place[known[::-1]] = np.arange(len(known))[::-1]
            return place[wanted.clip(-1, len(place) - 1)]
        if len(known) <= _FEW:
            order = known.argsort(kind="stable")
            place = order[known.searchsorted(wanted, sorter=order).clip(max=len(known) - 1)]
            return np.where(known[place] == wanted, place, -1)
    return np.asarray(pc.index_in(ids, among).fill_null(-1), np.int64)


def find_written(written: pa.Array, find: Callable[[pa.Array], np.ndarray]) -> np.ndarray:
    """`find` for ids from `from_cells`: `7.0` is 7, unless it is itself an id."""
    found = find(written)
    if written.type == _TEXT and (lacking := found < 0).any():
        found[lacking] = find(finish(written.filter(lacking)))
    return found


def strays(ids: pa.Array) -> pa.Array:
    """What is more likely a faulty cell or a row of totals than an id: the odd word among many integers."""
    if ids.type != _TEXT:
        return ids[:0]
    torn = ids.filter(pc.match_substring_regex(ids, _TORN))
    if 4 * len(torn) > len(ids):
        return torn
    words = ids.filter(pc.invert(pc.match_substring_regex(ids, r"^-?\d+(\.0+)?$")))
    is_padded = pc.any(pc.match_substring_regex(ids, r"^0\d")).as_py()
    if len(ids) - len(words) >= _MANY_INTEGERS and len(words) <= 1 + len(ids) // 100 and not is_padded:
        return words
    return words.filter(
        pc.match_substring_regex(words, r"^((Grand )?Total|TOTAL|NULL|\\N|NaN|<NA>|\pL+:|:?--+:?)$")
    )


def respellings(*groups: pa.Array) -> list[str]:
    """Ids that occur both with composed accents and with combining ones, which look the same."""
    texts = [ids.filter(pc.invert(pc.string_is_ascii(ids))) for ids in groups if ids.type == _TEXT]
    if not texts:
        return []
    accented = pa.concat_arrays(texts)
    loose = accented.filter(pc.match_substring_regex(accented, r"[\pM\x{1160}-\x{11ff}]")).to_pylist()
    composed = [form for id in set(loose) if (form := unicodedata.normalize("NFC", id)) != id]
    return sorted(pc.unique(accented.filter(pc.is_in(accented, pa.array(composed, _TEXT)))).to_pylist())


def refuse_respellings(*groups: pa.Array) -> None:
    if twice := respellings(*groups):
        raise DglsampError(
            f"The ids {listed(twice, 5)} are each written in two Unicode forms that look alike (NFC and NFD). "
            "Normalise the files to one form, or pass --text-ids if they are different nodes."
        )


def stray(where: str, id: pa.Scalar) -> DglsampError:
    return DglsampError(
        f"{where}: {id.as_py()!r} is unlike the other ids. Correct or remove its row, check the --separator, or "
        "pass --text-ids if it is a node."
    )


def _chunk_reader(chunks: list[pa.Table]) -> Callable[[], Iterator[EdgeChunk]]:
    def read() -> Iterator[EdgeChunk]:
        for chunk in chunks:
            src, dst, *weights = map(np.asarray, chunk.columns)
            yield src, dst, weights[0] if weights else None

    return read


def _small_integer_limit(chunks: list[pa.Table], work: Workspace) -> int | None:
    """One more than the largest id, if an array that long can stand in for a hash table."""
    ends = [np.asarray(column) for chunk in chunks for column in chunk.columns[:2]]
    limit = 1 + max((int(end.view(f"u{end.itemsize}").max()) for end in ends), default=0)
    affordable = min(max(1 << 24, 2 * sum(map(len, ends))), work.memory // 16, 2**31)
    return limit if limit <= affordable else None


def _join(chunks: list[pa.Table], in_order: bool, work: Workspace) -> tuple[pa.Array, list[pa.Table]]:
    """Number the distinct text ids and look up both ends of every edge, in DuckDB, which spills."""
    import duckdb

    work.report("Numbering the ids")
    schema = pa.schema([("src", _TEXT), ("dst", _TEXT), *list(chunks[0].schema)[2:]])
    for place, chunk in enumerate(chunks):
        chunks[place] = chunk if chunk.schema == schema else work.keep(chunk.cast(schema))
    config: dict[str, Any] = {
        "memory_limit": f"{max(work.memory // 3, _LEAST_ENGINE_MEMORY)}B",
        "temp_directory": str(work.new_file()),
        "threads": THREADS,
        "preserve_insertion_order": False,
        "autoinstall_known_extensions": False,
    }
    try:
        with duckdb.connect(config=config) as engine:
            engine.execute("SET enable_progress_bar = false")
            edges = pa.concat_tables(chunks)
            places = (
                work.keep_column(pa.array(np.arange(s.start, s.stop))) for s in spans(len(edges), 1 << 20)
            )
            if in_order:
                edges = edges.append_column(
                    "place", pa.chunked_array(c for one in places for c in one.chunks)
                )
            engine.register("edges", edges)
            distinct = engine.sql("SELECT DISTINCT unnest([src, dst]) FROM edges")
            ids = pa.table(distinct).column(0).cast(_TEXT).combine_chunks()
            engine.register(
                "ids", pa.table({"id": ids, "code": np.arange(len(ids), dtype=index_dtype(len(ids)))})
            )
            weight = ", weight" if "weight" in schema.names else ""
            coded = engine.sql(
                f"SELECT a.code AS src, b.code AS dst{weight} FROM edges "
                "LEFT JOIN ids a ON a.id = edges.src LEFT JOIN ids b ON b.id = edges.dst"
                + (" ORDER BY place" if in_order else "")
            )
            batches = pa.RecordBatchReader.from_stream(coded)
            return ids, [work.keep(pa.Table.from_batches([batch])) for batch in batches]
    except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
        raise DglsampError(f"Numbering the ids needs more --memory or more disk space: {error}") from error


def number_edges(
    chunks: list[pa.Table],
    weighted: bool,
    where: str,
    work: Workspace,
    as_written: bool = False,
    in_order: bool = False,
) -> tuple[pa.Array, Edges]:
    """The ids that the edges name, and the edges as positions in them. Chunks hold src, dst and weight.

    Only with `in_order` do the edges keep their order.
    """
    load_kernels_meanwhile(sum(map(len, chunks)), work)
    if any(column.type == _TEXT for chunk in chunks for column in chunk.columns):
        written, coded = _join(chunks, in_order, work)
        ids = pc.unique(finished := written if as_written else finish(written))
        return ids, Edges(_chunk_reader(coded), weighted, where).renumbered(find(finished, ids))
    limit = _small_integer_limit(chunks, work)
    if limit is None:
        from dglsamp.store.ingest.numbering import Numbering  # imports Numba

        numbering = Numbering()
        for place, chunk in enumerate(chunks):
            codes = {end: numbering.codes(np.asarray(chunk[end])) for end in ("src", "dst")}
            chunks[place] = work.keep(pa.table(dict(zip(chunk.column_names, chunk.columns)) | codes))
        return pa.array(numbering.ids), Edges(_chunk_reader(chunks), weighted, where)
    seen = np.zeros(limit, bool)

    def mark(chunk: EdgeChunk) -> None:
        seen[chunk[0]] = seen[chunk[1]] = True

    list(in_threads(mark, _chunk_reader(chunks)()))
    named = np.flatnonzero(seen)
    lookup = np.where(seen, seen.cumsum(dtype=np.int32) - 1, np.int32(UNUSED))
    return pa.array(named), Edges(_chunk_reader(chunks), weighted, where, (lookup, lookup))


def by_end(written: pa.Array, edges: Edges) -> tuple[pa.Array, pa.Array, Edges]:
    """For edges between two types: the ids of the sources, those of the destinations, and the edges in them."""
    is_used = np.zeros((2, len(written)), bool)
    for src, dst, _ in edges:
        is_used[0, src] = is_used[1, dst] = True
    named, lookups = [], []
    for used in is_used:
        own = written.filter(used)
        finished = finish(exact_integers(own) or own)
        named.append(pc.unique(finished))
        lookups.append(np.full(len(written), UNUSED, index_dtype(len(written))))
        lookups[-1][used] = find(finished, named[-1])
    return named[0], named[1], edges.renumbered(*lookups)

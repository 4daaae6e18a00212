"""A graph on its way into a store. A node is a position in the `ids` of its type."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dglsamp.store.arrays import row_spans, spans
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import FeatureBlock, take_or
from dglsamp.store.format.manifest import ALWAYS, NEVER

EdgeChunk = tuple[np.ndarray, np.ndarray, np.ndarray | None]  # sources, destinations, weights
Lookup = np.ndarray | None
NODE, EDGE = "node", "edge"  # the names of the types, where there is one of each
CHUNK_EDGES = 1 << 18
UNUSED = -2  # in a lookup, for a number that no edge has
_MOST_STRING_BYTES = 2**31 - 1


def check_weights(weights: np.ndarray, first_row: int, where: str) -> None:
    limits = np.finfo(np.float32)
    bad = np.flatnonzero(
        ~((weights == 0) | ((weights >= limits.smallest_subnormal) & (weights <= limits.max)))
    )
    if len(bad):
        raise DglsampError(
            f"{where}, edge {first_row + bad[0] + 1:,}: the weight is {weights[bad[0]]}, and weights must be "
            "0 or a positive float32. Correct it, or pass --weight none."
        )


@dataclass(frozen=True)
class Edges:
    """An edge list that can be read many times, a chunk at a time."""

    read: Callable[[], Iterator[EdgeChunk]]
    weighted: bool
    where: str = "the edges"
    lookups: tuple[Lookup, Lookup] = (None, None)  # from each end as read to its node; -1 drops the edge

    @staticmethod
    def from_arrays(src: np.ndarray, dst: np.ndarray, weights: np.ndarray | None, where: str) -> "Edges":
        def read() -> Iterator[EdgeChunk]:
            for span in spans(len(src), CHUNK_EDGES):
                yield src[span], dst[span], None if weights is None else weights[span]

        return Edges(read, weights is not None, where)

    @staticmethod
    def from_csc(indptr: np.ndarray, indices: np.ndarray, weights: np.ndarray | None) -> "Edges":
        def read() -> Iterator[EdgeChunk]:
            for rows in row_spans(indptr, CHUNK_EDGES):
                span = slice(indptr[rows.start], indptr[rows.stop])
                dst = np.arange(rows.start, rows.stop).repeat(np.diff(indptr[rows.start : rows.stop + 1]))
                yield indices[span], dst, None if weights is None else weights[span]

        return Edges(read, weights is not None)

    def renumbered(self, new: np.ndarray, targets: np.ndarray | None = None) -> "Edges":
        """The same edges with node v called `new[v]`. Destinations of another type go by `targets`."""
        sources = _composed(self.lookups[0], new)
        is_shared = (targets is None or targets is new) and self.lookups[0] is self.lookups[1]
        ends = sources if is_shared else _composed(self.lookups[1], new if targets is None else targets)
        return replace(self, lookups=(sources, ends))

    def flipped(self) -> "Edges":
        return replace(self, read=lambda: ((v, u, w) for u, v, w in self.read()), lookups=self.lookups[::-1])

    def filtered(self, is_kept: np.ndarray) -> "Edges":
        """`is_kept` follows the order in which they are read."""

        def read() -> Iterator[EdgeChunk]:
            done = 0
            for src, dst, weights in self.read():
                own = is_kept[done : (done := done + len(src))]
                yield src[own], dst[own], None if weights is None else weights[own]

        return replace(self, read=read)

    def unweighted(self) -> "Edges":
        return replace(self, read=lambda: ((u, v, None) for u, v, _ in self.read()), weighted=False)

    def shifted(self, sources: int, targets: int) -> Iterator[EdgeChunk]:
        """The chunks, with these numbers added to the ends that are nodes."""

        def plus(nodes: np.ndarray, shift: int) -> np.ndarray:
            return np.where(nodes < 0, nodes, nodes + np.int64(shift)) if shift else nodes

        return ((plus(src, sources), plus(dst, targets), weights) for src, dst, weights in self)

    def __iter__(self) -> Iterator[EdgeChunk]:
        for *ends, weights in self.read():
            src, dst = (end if new is None else new.take(end) for end, new in zip(ends, self.lookups))
            yield src, dst, weights


def _composed(lookup: Lookup, new: np.ndarray) -> Lookup:
    if lookup is not None:
        new = np.append(new, np.array([UNUSED, -1], new.dtype))[lookup]
    return None if ((new == np.arange(len(new))) | (new == UNUSED)).all() else new


@dataclass(frozen=True)
class Labels:
    values: np.ndarray  # as `Store.labels`
    labelled: np.ndarray
    classes: list[Any]

    @property
    def kind(self) -> str:
        return "classes" if self.values.ndim == 2 else "number" if self.values.dtype.kind == "f" else "class"

    def reordered(self, rows: np.ndarray) -> "Labels":
        values = take_or(self.values, rows, {"class": -1, "classes": 0, "number": np.nan}[self.kind])
        return Labels(values, take_or(self.labelled, rows, False), self.classes)


@dataclass
class Nodes:
    """What is known of some nodes."""

    ids: pa.Array  # distinct; int64 or large_string
    features: list[FeatureBlock] = field(default_factory=list)
    labels: Labels | None = None
    splits: dict[str, np.ndarray] = field(default_factory=dict)  # scheme: uint8 [n] of SPLIT_CODES
    assignment: np.ndarray | None = None  # each node's partition, or -1
    columns: dict[str, pa.ChunkedArray] = field(default_factory=dict)  # kept as the user gave them
    times: np.ndarray | None = None  # int64 microseconds; ALWAYS for none, and NEVER for an empty cell
    dates: dict[str, np.ndarray] = field(default_factory=dict)  # likewise, with NEVER for none
    keys: dict[str, np.ndarray] = field(default_factory=dict)  # column: which of its ids a node names, or -1
    float16: bool = False  # store dense features in half the space

    @cached_property
    def by_id(self) -> np.ndarray:
        """The nodes in the order of their ids."""
        return pc.sort_indices(self.ids).to_numpy().view(np.int64)

    def in_order(self, is_timed: bool) -> np.ndarray:
        """The order that they have within a partition."""
        return tie_order(self.ids) if is_timed else self.by_id

    def reordered(self, rows: np.ndarray, ids: pa.Array | None = None) -> "Nodes":
        """Node i of the result is node `rows[i]`. With `ids`, -1 is a node of which nothing is known."""
        picks = pa.array(rows, mask=rows < 0)
        return Nodes(
            self.ids.take(picks) if ids is None else ids,
            [block.reordered(rows) for block in self.features],
            self.labels and self.labels.reordered(rows),
            {scheme: take_or(codes, rows, 0) for scheme, codes in self.splits.items()},
            None if self.assignment is None else take_or(self.assignment, rows, -1),
            {name: _takeable(column).take(picks) for name, column in self.columns.items()},
            None if self.times is None else take_or(self.times, rows, ALWAYS),
            {name: take_or(dates, rows, NEVER) for name, dates in self.dates.items()},
            {name: take_or(codes, rows, -1) for name, codes in self.keys.items()},
            self.float16,
        )


@dataclass
class EdgeType:
    """The edges from one node type to another. Its arrays and `rows` follow the order in which they are read."""

    source: str
    target: str
    edges: Edges
    directed: bool = False  # within one type: an edge does not stand for its opposite too
    times: np.ndarray | None = None  # as `Nodes.times`
    rows: Nodes | None = None  # their features and other columns; the ids only count them
    ties: np.ndarray | None = (
        None  # int64, with `rows`. It orders repeats, and equal ones without times merge.
    )
    splits: np.ndarray | None = None  # uint8 of SPLIT_CODES
    is_key: bool = False  # the source row names the target, and may take its time
    reverse: str | None = None  # the edge type that already lists the reverses, which may be this one
    both_ways: bool = False  # each edge is yet to be listed in both directions


@dataclass
class SourceGraph:
    node_types: dict[str, Nodes]
    edge_types: dict[str, EdgeType]
    time_scale: str | None = None  # "dates" or "numbers", if any node or edge has a time
    schema: dict[str, Any] | None = None

    @staticmethod
    def of(nodes: Nodes, edges: Edges, directed: bool = False) -> "SourceGraph":
        """One type of each."""
        return SourceGraph({NODE: nodes}, {EDGE: EdgeType(NODE, NODE, edges, directed)})

    @property
    def nodes(self) -> Nodes:
        """Those of the only type."""
        (nodes,) = self.node_types.values()
        return nodes


def _takeable(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """`take` joins the chunks, and the offsets of `string` end at 2 GB."""
    is_long = pa.types.is_string(column.type) and column.nbytes >= _MOST_STRING_BYTES
    return column.cast(pa.large_string()) if is_long else column


def tie_order(ids: pa.Array) -> np.ndarray:
    """By length and then by text, so that integers keep their order when a later id turns them all into text."""
    if pa.types.is_integer(ids.type) and (pc.min(ids).as_py() or 0) >= 0:
        order = pc.sort_indices(ids)  # the same order, and faster
    else:
        text = ids.cast(pa.large_string())
        keys = pa.table({"length": pc.binary_length(text), "text": text})
        order = pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names])
    return order.to_numpy().view(np.int64)


def positions(rows: np.ndarray, count: int, dtype: Any = np.int64) -> np.ndarray:
    """For each of 0..count-1 its position in `rows`, or -1."""
    inverse = np.full(count, -1, dtype)
    inverse[rows] = np.arange(len(rows), dtype=dtype)
    return inverse

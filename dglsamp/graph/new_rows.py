"""Nodes and edges that a store does not hold, numbered after its own."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from dglsamp.graph.types import TypedNodes, Types
from dglsamp.store.format.manifest import ALWAYS
from dglsamp.store.reader import Store
from dglsamp.store.types import NodeType

if TYPE_CHECKING:
    from dglsamp.store.ingest.additions import Additions


def altered[T](original: T, kind: type | None = None, **changes: Any) -> T:
    """A shallow copy, perhaps of a subclass, that keeps what the original has cached."""
    copy: Any = object.__new__(kind or type(original))
    vars(copy).update(vars(original), **changes)
    return copy


class Appended:
    """Reads as one array, without a copy of `old`. The `new` rows are numbered from `start`, and default to zeros."""

    def __init__(self, old: np.ndarray, new: np.ndarray | None = None, start: int | None = None) -> None:
        self.old, self.new, self.start = old, new, len(old) if start is None else start

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        is_new = rows >= self.start
        if not is_new.any():
            return self.old.take(rows, 0)
        old = self.old if len(self.old) else np.empty((1, *self.old.shape[1:]), self.old.dtype)
        taken = old.take(np.where(is_new, 0, rows), 0)
        taken[is_new] = 0 if self.new is None else self.new[rows[is_new] - self.start]
        return taken


def joined_order(is_new: np.ndarray) -> np.ndarray:
    """Where each row lies in a table that has the old rows first."""
    return np.argsort(is_new, kind="stable").argsort()


class AppendedIds:
    """`Appended` for the user's ids. One that is text makes all of them text."""

    def __init__(self, old: pa.Array, new: pa.Array, start: int) -> None:
        self.old, self.new, self.start = old, new, start
        self.type = old.type if old.type == new.type or not len(new) else pa.large_string()

    def take(self, rows: np.ndarray) -> pa.Array:
        is_new = rows >= self.start
        if self.type == pa.int64():  # several times quicker than Arrow, for a few
            return pa.array(Appended(self.old.to_numpy(), np.asarray(self.new, np.int64), self.start)[rows])
        if is_new.all():
            return self.new.take(rows - self.start).cast(self.type)
        parts = self.old.take(rows[~is_new]), self.new.take(rows[is_new] - self.start)
        return pa.concat_arrays([part.cast(self.type) for part in parts]).take(joined_order(is_new))

    def __getitem__(self, row: int) -> pa.Scalar:
        return self.take(np.array([row]))[0]


class _GrownType(NodeType):
    """`num_nodes` still counts the old nodes. The new ones' rows begin at `ids.start`."""

    find_old: Callable[[pa.Array], np.ndarray]

    def find(self, ids: pa.Array) -> np.ndarray:
        from dglsamp.store.ingest.ids import find

        among_new = find(ids, self.ids.new)
        return np.where(among_new < 0, self.find_old(ids), self.ids.start + among_new)


class _GrownTypes(Types):
    type_of: Callable[[np.ndarray], np.ndarray]

    def split(self, nodes: np.ndarray | TypedNodes) -> TypedNodes:
        if isinstance(nodes, TypedNodes):
            return nodes
        return TypedNodes(np.split(nodes, self.type_of(nodes).searchsorted(range(1, len(self.names)))))


class NewRows:
    """The new nodes of type t are those from `bounds[t]` to `bounds[t + 1]`, after all the old ones.

    A node's row within its type is still its number less the type's `first`. `store` and `types` stand in for the
    old ones, and also know the new nodes' ids, times and types.
    """

    def __init__(self, store: Store, types: Types, additions: Additions) -> None:
        self.additions, self.num_old, self._old_bounds = additions, store.num_nodes, types.bounds
        self.bounds = list(accumulate((len(one.ids) for one in additions.nodes), initial=store.num_nodes))
        self.old_store = store
        self.store = altered(store, node_types=list(map(self._grown, store.node_types)))
        self.types = altered(types, _GrownTypes, type_of=self.type_of)

    def _grown(self, kind: NodeType) -> NodeType:
        new, start = self.additions.nodes[kind.index], self.first_row(kind)
        own_times = np.full(len(new.ids), ALWAYS) if new.times is None else new.times
        times = None if kind.times is None else Appended(kind.times, own_times, start)
        return altered(
            kind, _GrownType, ids=AppendedIds(kind.ids, new.ids, start), times=times, find_old=kind.find
        )

    def first_row(self, kind: NodeType) -> int:
        return self.bounds[kind.index] - kind.first

    def of_type(self, number: int) -> np.ndarray:
        return np.arange(*self.bounds[number : number + 2])

    def type_of(self, nodes: np.ndarray) -> np.ndarray:
        firsts = [*self._old_bounds[:-1], *self.bounds[:-1]]
        return (np.searchsorted(firsts, nodes, "right") - 1) % len(self.additions.nodes)

    def ends(self, relation: int) -> tuple[np.ndarray, np.ndarray]:
        """The sources and the targets of a relation's new edges."""
        edges, one = self.additions.edges[relation], self.store.relations[relation]
        return self._numbered(one.source, edges.sources), self._numbered(one.target, edges.targets)

    def _numbered(self, number: int, rows: np.ndarray) -> np.ndarray:
        kind = self.store.node_types[number]
        return rows + np.where(rows < kind.num_nodes, kind.first, self.bounds[number] - kind.num_nodes)

    def edge_times(self, relation: int) -> np.ndarray:
        """From when each new edge exists, which is no earlier than either of its ends."""
        times, kind = (
            self.additions.edges[relation].times,
            self.store.node_types[self.store.relations[relation].target],
        )
        assert times is not None
        return (
            times
            if kind.times is None
            else np.maximum(times, kind.times[self.ends(relation)[1] - kind.first])
        )

    @property
    def last_time(self) -> int:
        parts = [one.times for one in self.additions.nodes] + [one.times for one in self.additions.edges]
        return max((int(times.max(initial=ALWAYS)) for times in parts if times is not None), default=ALWAYS)

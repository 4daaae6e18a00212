"""The node types and relations of a graph, and where each lies in its one CSC."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from dglsamp.store.errors import DglsampError
from dglsamp.store.format.manifest import ALWAYS
from dglsamp.store.format.segments import Segments


class RelationEnds(NamedTuple):
    name: str
    source: int
    target: int


class TypedNodes(NamedTuple):
    """Per node type, the graph's node numbers. With `times`, each node sees only what is earlier than its time."""

    nodes: list[np.ndarray]
    times: list[np.ndarray] | None = None

    @property
    def counts(self) -> list[int]:
        return list(map(len, self.nodes))

    def times_of(self, node_type: int) -> Any:
        return None if self.times is None else self.times[node_type]


class Types:
    """Nodes are numbered type after type. `relations` are sorted by target, as a node's segments are."""

    def __init__(
        self, names: Sequence[str], counts: Sequence[int], relations: Sequence[RelationEnds]
    ) -> None:
        self.names, self.counts, self.relations = list(names), list(counts), list(relations)
        self.bounds = list(accumulate(counts, initial=0))
        self.into = [[r for r, one in enumerate(relations) if one.target == t] for t in range(len(names))]
        self.segments = Segments(counts, [one.target for one in relations])
        self._relation_numbers: dict[str | tuple | None, int] = {}

    def number(self, name: str | None) -> int:
        """The node type called `name`, which may be None where there is only one."""
        if name is None and len(self.names) == 1:
            return 0
        if name not in self.names:
            fault = "name a node type" if name is None else f"the graph has no node type {name!r}"
            raise DglsampError(f"{fault}: use one of {', '.join(self.names)}")
        return self.names.index(name)

    def triple(self, relation: int) -> tuple[str, str, str]:
        """The names of its source type, itself and its target type."""
        name, source, target = self.relations[relation]
        return self.names[source], name, self.names[target]

    def relation_number(self, name: str | tuple | None) -> int:
        """The relation with this name or triple, which may be None where there is only one."""
        if name not in self._relation_numbers:
            found = [r for r, one in enumerate(self.relations) if name in (None, one.name, self.triple(r))]
            if len(found) != 1:
                fault = f"{name!r} names no single relation" if name else "name a relation"
                choices = ", ".join(str(self.triple(r)) for r in found or range(len(self.relations)))
                raise DglsampError(f"{fault}: use one of {choices}")
            self._relation_numbers[name] = found[0]
        return self._relation_numbers[name]

    def segments_of(self, relation: int, nodes: np.ndarray) -> np.ndarray:
        """The segments that these nodes of the relation's target type have for it."""
        own = self.segments.of(relation)
        return nodes * own.step + (own.start - self.bounds[self.relations[relation].target] * own.step)

    def split(self, nodes: np.ndarray | TypedNodes) -> TypedNodes:
        """`nodes` must list the types in order."""
        if isinstance(nodes, TypedNodes):
            return nodes
        return TypedNodes(np.split(nodes, np.searchsorted(nodes, self.bounds[1:-1])))

    def at_times(
        self, node_type: int, nodes: np.ndarray, times: np.ndarray, created: np.ndarray | None
    ) -> TypedNodes:
        """Nodes of one type, each at a time. `created` has the type's own times: before it, a node sees nothing."""
        if created is not None:
            times = np.where(created[nodes - self.bounds[node_type]] > times, ALWAYS, times)
        return TypedNodes(
            *([one if t == node_type else one[:0] for t in range(len(self.names))] for one in (nodes, times))
        )

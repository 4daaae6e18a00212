"""What a model is asked about: the nodes of one type, each perhaps at a time, with their labels and splits."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dglsamp.graph.arrays import Array
from dglsamp.graph.typed_block import AnyBlock, TypedBlock
from dglsamp.graph.types import TypedNodes, Types
from dglsamp.runtime.keys import derive_key
from dglsamp.store.errors import DglsampError
from dglsamp.store.format.features import FeatureBlock, take_or
from dglsamp.store.format.manifest import ALWAYS, SPLIT_CODES
from dglsamp.store.graph import Labels, positions
from dglsamp.store.reader import Store
from dglsamp.store.types import NodeType


class _GivenLabels:
    """Labels and splits from a file, under the names that a node type has for its own."""

    schemes = ["examples"]

    def __init__(self, path: object, labels: Labels, codes: np.ndarray) -> None:
        self.path, self._codes = path, codes
        self.label_kind, self.classes = labels.kind, labels.classes
        self.labels, self.labelled = labels.values, labels.labelled

    def split_codes(self, scheme: str | None = None) -> np.ndarray:
        if scheme not in (None, *self.schemes):
            raise DglsampError(f"{self.path} has one split, so leave --split out")
        return self._codes


@dataclass(frozen=True)
class Examples:
    """An example is a number. On a store without times it is the node's own number in the graph.

    On a store with times, example i is the type's row `rows[i]` at `times[i]`.
    """

    store: Store
    node_type: NodeType
    source: NodeType | _GivenLabels
    rows: np.ndarray | None = None
    times: np.ndarray | None = None

    @staticmethod
    def stored(store: Store, node_type: str | None = None, at_end: bool = False) -> Examples:
        """Every node of a type. It is asked about at its own time, or after the store's last."""
        kind = store.node_type(node_type) if node_type else _labelled_type(store)
        if store.times is None:
            return Examples(store, kind, kind)
        rows = np.arange(kind.num_nodes)
        return Examples(store, kind, kind, rows, usual_times(kind, rows, last_time(store), at_end))

    @staticmethod
    def read(store: Store, path: str, node_type: str | None, task: str | None) -> Examples:
        from dglsamp.store.ingest.examples import read_examples

        found = read_examples(path, store, node_type, "number" if task == "regress" else None)
        if task == "classify" and found.labels and found.labels.kind == "number":
            found = read_examples(path, store, node_type, "class")
        kind, labels, codes = found.node_type, found.labels, found.splits
        assert labels is not None
        if found.times is not None:
            return Examples(store, kind, _GivenLabels(path, labels, codes), found.rows, found.times)
        place = positions(found.rows, kind.num_nodes)
        if len(repeats := np.flatnonzero(place[found.rows] != np.arange(len(found.rows)))):
            name = kind.ids[found.rows[repeats[0]]].as_py()
            raise DglsampError(f"{path} lists the id {name!r} twice, which needs a store with times")
        source = _GivenLabels(path, labels.reordered(place), take_or(codes, place, 0))
        return Examples(store, kind, source)

    def only(self, rows: np.ndarray, times: np.ndarray | None) -> tuple[Examples, np.ndarray]:
        """From a type's `stored` examples, those for some rows, and their numbers. `times` replace their own."""
        if self.times is None:
            return self, self.first + rows
        return replace(self, rows=rows, times=self.times[rows] if times is None else times), np.arange(
            len(rows)
        )

    @property
    def is_given(self) -> bool:
        return self.source is not self.node_type

    @property
    def first(self) -> int:
        """The example that the source's first row is."""
        return self.node_type.first if self.rows is None else 0

    @property
    def limit(self) -> int:
        """Above every example's number."""
        return self.store.num_nodes if self.rows is None else len(self.rows)

    @property
    def all(self) -> np.ndarray:
        return self.first + np.arange(self.node_type.num_nodes if self.rows is None else len(self.rows))

    @property
    def multilabel(self) -> bool:
        return self.source.label_kind == "classes"

    @cached_property
    def digest(self) -> int | None:
        """Of given examples; a store's own are in its fingerprint."""
        source = self.source
        parts = self.rows, self.times, source.labels, source.labelled, source.split_codes(), source.classes
        return derive_key(self.node_type.name, *parts) if self.is_given else None

    def split(self, name: str, scheme: str | None = None) -> np.ndarray:
        return self.first + np.flatnonzero(self.source.split_codes(scheme) == SPLIT_CODES[name])

    def labelled_split(self, name: str, scheme: str | None) -> np.ndarray:
        examples = self.split(name, scheme)
        return examples[self.source.labelled[examples - self.first]]

    def follows(self, later: np.ndarray, earlier: np.ndarray) -> bool:
        return self.times is not None and self.times[later].min() >= self.times[earlier].max()

    def labels_of(self, examples: np.ndarray) -> np.ndarray:
        assert self.source.labels is not None
        return self.source.labels[examples - self.first]

    def nodes_of(self, examples: np.ndarray) -> np.ndarray:
        return examples if self.rows is None else self.node_type.first + self.rows[examples]

    def seeds(self, types: Types | None, examples: np.ndarray) -> np.ndarray | TypedNodes:
        """What a sampler starts from."""
        if types is None or self.times is None:
            return examples
        nodes, times = self.nodes_of(examples), self.times[examples]
        return types.at_times(self.node_type.index, nodes, times, self.node_type.times)

    def outputs_of(self, top: AnyBlock) -> Array:
        """The nodes that a model gives a row for."""
        return top.dst.nodes[self.node_type.index] if isinstance(top, TypedBlock) else top.dst

    def feature_blocks(self, blocks: list[FeatureBlock]) -> list[FeatureBlock]:
        """The node type's `blocks` with a row per example. A node that does not exist yet has zeros."""
        rows: Any = self.rows
        if rows is None:
            rows = np.full(self.limit, -1)
            rows[self.all] = np.arange(self.node_type.num_nodes)
        elif self.node_type.times is not None:
            rows = np.where(self.node_type.times[rows] > self.times, -1, rows)
        return [block.reordered(rows) for block in blocks]


def last_time(store: Store) -> int:
    parts = store.times, *(one.times for one in store.node_types)
    return max(int(times.max(initial=ALWAYS)) for times in parts if times is not None)


def usual_times(kind: NodeType, rows: np.ndarray, last: int, at_end: bool) -> np.ndarray:
    """When some rows are asked about: at their own times, or just after the `last` one."""
    if kind.times is None or at_end:
        return np.full(len(rows), last + 1)
    return np.where(kind.times[rows] == ALWAYS, last + 1, kind.times[rows])


def _labelled_type(store: Store) -> NodeType:
    fitting = [one for one in store.node_types if one.label_kind] or store.node_types
    if len(fitting) == 1:
        return fitting[0]
    names = ", ".join(one.name for one in fitting)
    if fitting[0].label_kind:
        raise DglsampError(
            f"several node types of {store.path} have labels: pass --node-type, one of {names}"
        )
    raise DglsampError(
        f"no node type of {store.path} has labels: pass --examples, or ingest it with a `label` for one of {names}"
    )

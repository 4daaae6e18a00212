"""What a model reads of each node type and relation: features, the ages of dates, and learnt embeddings."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from dglsamp.features.raw import RawFeatures
from dglsamp.features.scaling import Scaler
from dglsamp.features.times import edge_times, last_edge_before
from dglsamp.graph.examples import Examples
from dglsamp.graph.growth import Growth
from dglsamp.graph.links import Links
from dglsamp.graph.topology import Topology
from dglsamp.graph.types import RelationEnds, TypedNodes
from dglsamp.store.format.manifest import ALWAYS
from dglsamp.store.reader import Store
from dglsamp.store.types import NodeType

LAG_WIDTH, _STALE_SHARE = 2, 0.4


@dataclass(frozen=True)
class Reading:
    """Of one node type's rows, or one relation's edges."""

    name: str
    features: int
    scaler: Scaler
    dates: int  # its own time, its date columns and, for the predicted type, its era
    embeddings: int = 0  # rows

    @property
    def is_empty(self) -> bool:
        return not (self.features or self.dates or self.embeddings)


@dataclass(frozen=True)
class TypedReading:
    """How a model reads a typed graph. It is fitted on what training may see, and the run keeps it."""

    nodes: list[Reading]
    edges: list[Reading]
    relations: list[RelationEnds]
    target: int  # the node type that it predicts for
    is_timed: bool
    usual_age: int = 0  # as a knot
    last_trained: int = 0  # the time of the last training example
    longest_lull: int = 0  # between a training example and the last edge before it
    longest_lag: int = 0  # by which an example outlasts the records, if that is long
    other_end: int | None = None  # where it predicts links, their targets' type

    @property
    def outputs(self) -> list[int]:
        """The types that the model gives rows for."""
        return sorted({self.target, self.target if self.other_end is None else self.other_end})

    @staticmethod
    def described(plain: dict[str, Any]) -> TypedReading:
        parts: dict[str, Any] = {
            key: [Reading(**one | {"scaler": Scaler(**one["scaler"])}) for one in plain[key]]
            for key in ("nodes", "edges")
        }
        parts["relations"] = [RelationEnds(*one) for one in plain["relations"]]
        return TypedReading(**plain | parts)

    def description(self) -> dict[str, Any]:
        return asdict(self) | {"relations": list(map(list, self.relations))}

    @staticmethod
    def fit(graph: Topology, examples: Examples, train: np.ndarray, scale: str, plain: bool) -> TypedReading:
        """With times, the scalers see only what is no later than the last of the `train` examples."""
        assert graph.types is not None
        store, target = examples.store, examples.node_type.index
        last = None if examples.times is None else int(examples.times[train].max())

        nodes = []
        for number, kind in enumerate(store.node_types):
            seen = (
                np.unique(examples.nodes_of(train)) - kind.first if number == target else _earlier(kind, last)
            )
            is_asked_once = number == target and not (examples.is_given and last is not None)
            # An embedding is no use to a node that is new when it is asked about: an event, or a held-out node.
            embeds = not (kind.encoding or is_asked_once) and kind.times is None
            nodes.append(
                _node_reading(kind, seen, scale, plain, embeds, number == target and last is not None)
            )
        edges = _edge_readings(store, graph, last, scale, plain)
        reading = TypedReading(nodes, edges, graph.types.relations, target, last is not None)
        if last is None or examples.times is None:
            return reading
        span = _span_before(store, graph, last)
        lull = int((examples.times[train] - last_edge_before(store, graph, examples.times[train])).max())
        reading = replace(
            reading, usual_age=(span // 16).bit_length(), last_trained=last, longest_lull=max(lull, 1)
        )
        lag = int((examples.times - reading._as_of(graph, examples, examples.all, examples.times)).max())
        return replace(
            reading, longest_lag=lag if examples.is_given and not plain and lag > span // 16 else 0
        )

    @staticmethod
    def fit_for_links(
        graph: Topology, links: Links, last: int | None, scale: str, recommends: bool
    ) -> TypedReading:
        """`graph` has the training links, and `last` is the time of the latest."""
        assert graph.types is not None
        store, nodes = links.store, []
        for kind in store.node_types:
            # Taste is in no feature, so a recommendation's ends always have embeddings.
            embeds = (recommends and kind in (links.source, links.target)) or not (
                kind.encoding or kind.timed
            )
            nodes.append(_node_reading(kind, _earlier(kind, last), scale, False, embeds, False))
        return TypedReading(
            nodes,
            _edge_readings(store, graph, last, scale, False),
            graph.types.relations,
            links.source.index,
            last is not None,
            usual_age=0 if last is None else (_span_before(store, graph, last) // 16).bit_length(),
            last_trained=last or 0,
            other_end=links.target.index,
        )

    def _as_of(
        self, graph: Topology | Growth, examples: Examples, chosen: np.ndarray, times: np.ndarray
    ) -> np.ndarray:
        """Where a store falls silent for longer than it ever did in training, its records have ended: the nodes
        have not all left. So ages stop growing there. No node is seen from before its own time."""
        limit = np.minimum(times, last_edge_before(examples.store, graph, times) + self.longest_lull)
        kind = examples.node_type
        return (
            limit
            if kind.times is None
            else np.maximum(limit, kind.times[examples.nodes_of(chosen) - kind.first])
        )

    def seeds(
        self,
        graph: Topology | Growth,
        examples: Examples,
        chosen: np.ndarray,
        generator: np.random.Generator | None = None,
    ) -> tuple[Any, np.ndarray | None]:
        """What a sampler starts from and, where some examples outlast the records, the head's context: by how much.

        In training, which gives a `generator`, some examples lose their latest history, to be like those.
        """
        seeds = examples.seeds(graph.types, chosen)
        if not isinstance(seeds, TypedNodes) or seeds.times is None or (generator and not self.longest_lag):
            return seeds, None
        times = known = seeds.times[self.target]
        if generator:
            share, is_stale = generator.random(len(times)), generator.random(len(times)) < _STALE_SHARE
            known = times - (share * (is_stale & (times != ALWAYS)) * self.longest_lag).astype(np.int64)
        seeds.times[self.target] = known = np.minimum(times, self._as_of(graph, examples, chosen, known))
        if not self.longest_lag:
            return seeds, None
        lags = ((times - known) / self.longest_lag).clip(max=1)
        return seeds, np.column_stack([2 * lags, lags > 0]).astype(np.float32)


def _span_before(store: Store, graph: Topology, last: int) -> int:
    return last - int(edge_times(store, graph)[1:2].min(initial=last))


def _earlier(kind: NodeType, last: int | None) -> np.ndarray:
    return np.arange(kind.num_nodes) if kind.times is None else np.flatnonzero(kind.times < last)


def _scaler(part: Any, count: int, seen: np.ndarray, scale: str, plain: bool) -> Scaler:
    if not (part.encoding and len(seen)):
        return Scaler()
    return Scaler.fit(scale, RawFeatures(part.feature_blocks, count), seen, not plain)


def _node_reading(
    kind: NodeType, seen: np.ndarray, scale: str, plain: bool, embeds: bool, has_era: bool
) -> Reading:
    scaler, dates = (
        _scaler(kind, kind.num_nodes, seen, scale, plain),
        kind.timed + len(kind.date_names) + has_era,
    )
    return Reading(kind.name, kind.num_features, scaler, dates, kind.num_nodes * embeds)


def _edge_readings(store: Store, graph: Topology, last: int | None, scale: str, plain: bool) -> list[Reading]:
    readings = []
    for number, relation in enumerate(store.relations):
        positions = graph.relation_positions(number) if relation.encoding else np.empty(0, np.int64)
        seen = graph.edge_ids[positions] if len(graph.edge_ids) else np.arange(len(positions))
        seen = seen if last is None else seen[graph.times[positions] < last]
        scaler = _scaler(relation, relation.num_edges, seen, scale, plain)
        readings.append(Reading(relation.name, relation.num_features, scaler, int(relation.timed)))
    return readings

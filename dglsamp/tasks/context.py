"""A node's context: what the model's head reads of its place in the graph, and of the known labels around it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dglsamp.config import Config
from dglsamp.features.known_labels import label_inputs, nearness, steps_shown
from dglsamp.features.raw import RawFeatures
from dglsamp.features.spreading import Spreader
from dglsamp.features.structure import DEGREE_WIDTH, WALK_WIDTH, degree_inputs, walk_inputs
from dglsamp.nn.head import ContextGroup
from dglsamp.runtime.cache import Scratch
from dglsamp.tasks.targets.base import Target

WILD = 5  # deviations, past which one node's label must not sway its neighbours further
_WALK_SCALE = 0.2  # they identify a node, so at full strength a model would learn its label by heart


@dataclass(frozen=True)
class Known:
    """What a model may rely on in one graph."""

    nodes: np.ndarray  # whose labels it reads
    labels: np.ndarray
    trained: np.ndarray  # the nodes whose walks it has learnt from
    coverage: float  # the usual `nearness` of its training nodes to one another
    present: np.ndarray | None = (
        None  # the mask of the nodes of the graph that trained, where this is another
    )
    labels_elsewhere: bool = False  # in the rest of the graph, where this is a patch

    @property
    def has_labels(self) -> bool:
        return bool(len(self.nodes)) or self.labels_elsewhere


def context_groups(config: Config, target: Target | None) -> list[ContextGroup]:
    if target is None:
        return []
    groups = [
        ContextGroup(int(target.has_trend), is_offset=True),
        ContextGroup(DEGREE_WIDTH * bool(config.degree_inputs)),
        ContextGroup(WALK_WIDTH * bool(config.walk_inputs), may_be_absent=True, dropout=0.5),
        ContextGroup((target.width + 1) * len(steps_shown(config.label_hops or 0)), may_be_absent=True),
    ]
    return [group for group in groups if group.width]


def context_table(
    graph: Spreader,
    names: pa.Array,
    key: object,
    raw: RawFeatures,
    config: Config,
    target: Target,
    known: Known,
) -> np.ndarray | None:
    """A row per node. `names`, `key` and `raw` are the graph's `node_names`, `cache_key` and features."""
    width = sum(group.width for group in context_groups(config, target))
    if not width:
        return None

    def parts() -> Iterator[np.ndarray]:
        offsets = target.offsets(raw)
        if offsets is not None:
            yield offsets
        if config.degree_inputs:
            yield degree_inputs(graph)
        if config.walk_inputs:  # far from the nodes that trained, they are noise
            strength = (2 * nearness(graph, known.trained) / known.coverage).clip(max=1)[:, None]
            yield (_WALK_SCALE * strength * walk_inputs(graph, names, key, known.present))
        if config.label_hops and known.has_labels:
            soft = target.as_inputs(raw, known.nodes, known.labels)
            yield from label_inputs(
                graph, names, known.nodes, soft.clip(-WILD, WILD), config.label_hops, known.coverage
            )

    table, start = Scratch(graph.num_nodes, width).table, 0
    for part in parts():
        table[:, start : start + part.shape[1]] = part
        start += part.shape[1]
    return table

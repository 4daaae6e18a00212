"""Neighbour sampling in time: an example at time t sees only what is strictly earlier, at every hop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from dglsamp.graph.types import TypedNodes
from dglsamp.interop.arguments import Fanout, Ids, checked_ids
from dglsamp.interop.backend import DGLBlock, dgl
from dglsamp.interop.typed_blocks import TypeNames
from dglsamp.samplers.sage import SAGESampler
from dglsamp.store.errors import DglsampError

if TYPE_CHECKING:
    from dglsamp.interop.graph import AnyGraph


class TemporalSampler(SAGESampler):
    """Example i is node `nodes[i]` of `node_type` at `times[i]`. Items, and a batch's outputs, are such numbers.

    `times` are as `Graph.times_of` gives them. A block lists a node once per time that it is seen from, and holds
    those times in the node data `seen_from`. With `latest`, a node takes its latest neighbours, not uniform ones.
    """

    item_name = "example"

    def __init__(
        self, fanouts: Sequence[Fanout], nodes: Ids, times: Any, node_type: str | None = None, **shared: Any
    ) -> None:
        super().__init__(fanouts, **shared)
        self.nodes, self.node_type = checked_ids(nodes, np.iinfo(np.int64).max, "node"), node_type
        self.times = np.array(times.cpu().numpy() if isinstance(times, torch.Tensor) else times)
        if self.times.shape != self.nodes.shape or self.times.dtype != np.int64:
            raise DglsampError("times must hold one int64 per node, as g.times_of(...) gives them")

    def num_items(self, g: AnyGraph) -> int:
        return len(self.nodes)

    def typed_seeds(self, g: AnyGraph, names: TypeNames, given: Ids) -> TypedNodes:
        items, types = checked_ids(given, len(self.nodes), self.item_name), names.types
        number = types.number(self.node_type)
        nodes = checked_ids(self.nodes[items], types.counts[number], "node") + types.bounds[number]
        return types.at_times(number, nodes, self.times[items], g.store.node_types[number].times)

    def sample_blocks(
        self, g: AnyGraph, seed_nodes: Ids, exclude_eids: Ids | None = None
    ) -> tuple[Any, Ids, list[DGLBlock]]:
        if isinstance(g, dgl.DGLGraph) or not g.is_timed:
            raise DglsampError(
                "TemporalSampler needs a store with times: ingest with --time, or a schema's `time`"
            )
        inputs, _, blocks = super().sample_blocks(g, seed_nodes, exclude_eids)
        return inputs, seed_nodes, blocks

    def sample(self, g: AnyGraph, items: Ids) -> tuple[Any, Ids, list[DGLBlock]]:
        # Without `exclude_eids`, DGL refuses to wrap it for edge prediction, which would pass nodes as items.
        return super().sample(g, items)

"""Sampling a typed graph that has new rows, as if a store held them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dglsamp.graph.block import Block
from dglsamp.graph.growth import Growth, spelled_out
from dglsamp.graph.new_rows import joined_order
from dglsamp.graph.topology import Topology, distinct
from dglsamp.graph.typed_block import TypedBlock
from dglsamp.graph.typed_draw import RelationDraw, TypedDraw
from dglsamp.graph.types import TypedNodes
from dglsamp.kernels.cpu.timed import renumber_pairs


class _ChangedRows(RelationDraw):
    """Picks from a small graph that has the whole rows of the ascending `nodes`."""

    def __init__(self, whole: "GrownDraw", relation: int, times: Any, nodes: np.ndarray) -> None:
        super().__init__(whole, relation, times)
        growth, self.nodes = whole.growth, nodes
        offsets, self.positions = growth.rows(relation, nodes)
        own_times = growth.times[self.positions] if len(growth.graph.times) else None
        self.graph = Topology(
            offsets, growth.sources[self.positions], growth.weights(self.positions), times=own_times
        )

    def csc_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.nodes.searchsorted(rows)


class GrownDraw(TypedDraw):
    """It is repeatable. Its blocks have the positions of `growth`, which stands in for their graph."""

    def __init__(self, growth: Growth) -> None:
        super().__init__(growth.graph, repeatable=True)
        self.growth, self.types = growth, growth.types

    def _by_relation(self, dst: TypedNodes, pick: Callable[[RelationDraw, np.ndarray], Block]) -> TypedBlock:
        block = super()._by_relation(dst, lambda draw, nodes: self._from_both(draw, nodes, pick))
        block.graph = self.growth  # type: ignore[assignment]
        return block

    def _from_both(
        self, draw: RelationDraw, nodes: np.ndarray, pick: Callable[[RelationDraw, np.ndarray], Block]
    ) -> Block:
        is_changed = (nodes >= self.growth.new.num_old) | np.isin(nodes, self.growth.gains.targets)
        if not is_changed.any():
            return pick(draw, nodes)
        kept, times = ~is_changed, draw.times
        changed = _ChangedRows(
            self, draw.relation, None if times is None else times[is_changed], distinct(nodes[is_changed])
        )
        draw.times = None if times is None else times[kept]
        old, new, order = pick(draw, nodes[kept]), pick(changed, nodes[is_changed]), joined_order(is_changed)
        draw.degrees = np.append(draw.degrees, changed.degrees)[order]
        counts = np.append(old.counts(), new.counts())
        entries = spelled_out((counts.cumsum() - counts)[order], counts[order])
        columns, weights, positions = (
            np.concatenate(parts)[entries]
            for parts in (
                (old.columns, new.columns),
                (old.coefficients(), new.coefficients()),
                (old.positions, changed.positions[new.positions]),
            )
        )
        return Block(
            np.append(0, counts[order].cumsum()), columns, weights, old.num_src, nodes, None, positions
        )

    def _renumber_nodes(self, source: int, nodes: np.ndarray, parts: list[np.ndarray]) -> np.ndarray:
        """New nodes have no slot in the graph's scratch."""
        columns = np.concatenate(parts)
        nodes = renumber_pairs(nodes, np.zeros_like(nodes), columns, np.zeros_like(columns))[0]
        for part, numbers in zip(parts, np.split(columns, np.cumsum([len(part) for part in parts]))):
            part[:] = numbers
        return nodes

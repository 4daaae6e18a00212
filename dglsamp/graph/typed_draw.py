"""Sampling a graph with types or times: the host's primitives, on one relation at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from dglsamp.graph.block import NO_NODES, Block
from dglsamp.graph.draw import Pick
from dglsamp.graph.exclusion import Exclusion
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.norm import Norm
from dglsamp.graph.topology import Topology, distinct
from dglsamp.graph.typed_block import TypedBlock
from dglsamp.graph.types import TypedNodes
from dglsamp.kernels.cpu import blocks, timed


class RelationDraw(HostDraw):
    """A node's row is its segment for one relation, as far as it is earlier than the node's entry in `times`."""

    def __init__(self, whole: "TypedDraw", relation: int, times: np.ndarray | None) -> None:
        super().__init__(whole.graph.by_segment, whole.key(), None, whole.threads)
        self.whole, self.relation, self.times, self.excluded = whole, relation, times, whole.excluded
        self.etype = whole.types.triple(relation)
        self.degrees = NO_NODES  # of the rows that were last asked for
        self._latest = -1

    def csc_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.whole.types.segments_of(self.relation, rows)

    def extents(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts, degrees = super().extents(rows)
        if self.times is not None:
            timed.keep_earlier(self.graph.times, starts, degrees, self.times)
        self.degrees = degrees
        if self._latest >= 0:
            return timed.latest_extents(self.graph.times, starts, degrees, self._latest)
        return starts, degrees

    def pick_uniform(
        self, rows: np.ndarray, fanout: int, replace: bool = False, loops: bool = False
    ) -> Block:
        if self.whole.repeatable and fanout >= 0:
            return self.pick(rows, timed.pick_spaced, fanout)
        return super().pick_uniform(rows, fanout, replace)

    def pick_latest(self, rows: np.ndarray, fanout: int) -> Block:
        """Where a row's edges all have one time, none is the latest, and the pick is uniform."""
        self._latest = fanout
        return self.pick_uniform(rows, fanout)

    def weigh_uniform(self, block: Block, norm: Norm) -> Block:
        """The weighted mean of the picked edges, since a row's total weight could hold the future."""
        if len(self.graph.weights):
            block.weights = self.graph.weights.take(block.positions)
            block.normalise_rows()
        return block


class TypedDraw(HostDraw):
    """`excluded` has edge ids by relation. A `repeatable` draw picks evenly spaced edges in place of random ones."""

    def __init__(
        self,
        graph: Topology,
        key: int = 0,
        excluded: Mapping[int, np.ndarray] | None = None,
        threads: int = 1,
        repeatable: bool = False,
    ) -> None:
        super().__init__(graph, key, None, threads)
        assert graph.types is not None
        self.types, self.repeatable = graph.types, repeatable
        positions = [graph.relation_positions(r)[ids] for r, ids in (excluded or {}).items()]
        if any(map(len, positions)):
            self.excluded = Exclusion(graph.by_segment, distinct(np.concatenate(positions)))

    def _by_relation(self, dst: TypedNodes, pick: Callable[[RelationDraw, np.ndarray], Block]) -> TypedBlock:
        count = len(self.types.relations)
        block = TypedBlock([None] * count, dst, dst, [NO_NODES] * count, self.graph)
        for number, (_, _, target) in enumerate(self.types.relations):
            if len(dst.nodes[target]):
                draw = RelationDraw(self, number, dst.times_of(target))
                block.relations[number], block.degrees[number] = pick(draw, dst.nodes[target]), draw.degrees
        return block

    def layer(self, rows: np.ndarray | TypedNodes, size: int | Sequence[int], pick: Pick) -> Any:
        """`size` may have a number per relation."""
        sizes = [size] * len(self.types.relations) if isinstance(size, int) else size
        block = self._by_relation(
            self.types.split(rows), lambda draw, nodes: pick(draw, nodes, sizes[draw.relation])
        )
        nodes, times = zip(*(self._renumbered(block, source) for source in range(len(self.types.names))))
        block.src = TypedNodes(list(nodes), block.dst.times and list(times))
        return block

    def exact(self, rows: np.ndarray | TypedNodes, norm: Norm) -> Any:
        return self.layer(
            rows, -1, lambda draw, own, size: draw.weigh_uniform(draw.pick_uniform(own, size), norm)
        )

    def _renumbered(self, block: TypedBlock, source: int) -> tuple[np.ndarray, Any]:
        """Number the sources of one type, in all relations that it sends. Gives them, and their times."""
        dst = block.dst
        sent = [
            (part, dst.times_of(relation.target))
            for part, relation in zip(block.relations, self.types.relations)
            if part is not None and relation.source == source
        ]
        nodes, times = dst.nodes[source], dst.times_of(source)
        if not sent:
            return nodes, times
        if times is None:
            nodes = self._renumber_nodes(source, nodes, [part.columns for part, _ in sent])
        else:
            columns = np.concatenate([part.columns for part, _ in sent])
            asked = np.concatenate([np.repeat(own, part.counts()) for part, own in sent])
            (nodes, times), start = timed.renumber_pairs(nodes, times, columns, asked), 0
            for part, _ in sent:
                part.columns = columns[start : (start := start + part.num_edges)]
        for part, _ in sent:
            part.src, part.num_src, part.lists_destinations = nodes, len(nodes), False
        return nodes, times

    def _renumber_nodes(self, source: int, nodes: np.ndarray, parts: list[np.ndarray]) -> np.ndarray:
        with self.graph.scratch() as slots:
            return blocks.renumber(nodes, parts, slots, slice(*self.types.bounds[source : source + 2]))

    def subgraph(self, nodes: np.ndarray) -> TypedBlock:
        """All edges among the ascending `nodes`, with the mean over each relation."""
        members = self.types.split(nodes)

        def among(draw: RelationDraw, rows: np.ndarray) -> Block:
            sources = members.nodes[self.types.relations[draw.relation].source]
            return draw.weigh_uniform(draw.induced(rows, sources, loops=False), Norm("mean"))

        return self._by_relation(members, among)


def host_draw(graph: Topology, key: int = 0, excluded: Any = None, threads: int = 1) -> HostDraw:
    return (HostDraw if graph.types is None else TypedDraw)(graph, key, excluded, threads)

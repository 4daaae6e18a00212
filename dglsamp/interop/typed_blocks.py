"""Between a graph's types and DGL's: ids and fan-outs come in, and typed blocks go out without copying."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from dglsamp.graph.block import NO_NODES, Block
from dglsamp.graph.topology import Topology
from dglsamp.graph.typed_block import TypedBlock
from dglsamp.graph.types import TypedNodes
from dglsamp.interop.arguments import Ids, checked_ids, id_array
from dglsamp.interop.backend import DGLBlock, dgl
from dglsamp.interop.blocks import as_index, edge_frame, inherit_data, structure_of
from dglsamp.store.errors import DglsampError

if TYPE_CHECKING:
    from dglsamp.interop.graph import AnyGraph


class TypeNames:
    """DGL lists types in an order of its own, and numbers the nodes and the edges of each type from 0."""

    def __init__(self, g: AnyGraph, graph: Topology) -> None:
        assert graph.types is not None
        self.types = types = graph.types
        self.ntypes, self.etypes, self.idtype = list(g.ntypes), list(g.canonical_etypes), g.idtype
        self.node_order = list(map(types.number, self.ntypes))
        self.relation_order = list(map(types.relation_number, self.etypes))
        sources = [self.ntypes.index(source) for source, _, _ in self.etypes]
        targets = [len(self.ntypes) + self.ntypes.index(target) for _, _, target in self.etypes]
        self._metagraph = dgl.graph_index.from_coo(2 * len(self.ntypes), sources, targets, True)
        self._template: DGLBlock | None = None

    @staticmethod
    def of(g: AnyGraph, graph: Topology) -> TypeNames:
        return graph.derived("DGL's types", lambda: TypeNames(g, graph))

    def nodes(self, given: Ids) -> TypedNodes:
        types, nodes = self.types, [NO_NODES] * len(self.ntypes)
        for name, ids in given.items() if isinstance(given, Mapping) else [(None, given)]:
            number = types.number(name)
            nodes[number] = checked_ids(ids, types.counts[number], types.names[number]) + types.bounds[number]
        return TypedNodes(nodes)

    def edges(self, g: AnyGraph, given: Ids) -> dict[int, np.ndarray]:
        """By relation, those of the ids that name an edge."""
        found = {}
        for name, ids in given.items() if isinstance(given, Mapping) else [(None, given)]:
            number, array = self.types.relation_number(name), id_array(ids, "edge").astype(np.int64)
            found[number] = array[(array >= 0) & (array < g.num_edges(self.types.triple(number)))]
        return found

    def fanouts(self, given: Mapping[Any, int]) -> list[int]:
        sizes = {self.types.relation_number(name): size for name, size in given.items()}
        for number, relation in enumerate(self.types.relations):
            if number not in sizes:
                raise DglsampError(f"the fan-outs name no number for the relation {relation.name!r}")
        return [sizes[number] for number in range(len(sizes))]

    def _node_frames(self, nodes: TypedNodes) -> list[dgl.frame.Frame]:
        frames = []
        for number in self.node_order:
            own, first = nodes.nodes[number], self.types.bounds[number]
            data = {dgl.NID: as_index(own - first if first else own, self.idtype)}
            if nodes.times:
                data["seen_from"] = torch.from_numpy(nodes.times[number])
            frames.append(dgl.frame.Frame(data, len(nodes.nodes[number])))
        return frames

    def _named(self, structure: Any, node_frames: list, edge_frames: list) -> DGLBlock:
        """DGLBlock's constructor would ask DGL's C library for the same types each time."""
        if self._template is None:
            names = [name for _, name, _ in self.etypes]
            template = DGLBlock(structure, (self.ntypes, self.ntypes), names, node_frames, edge_frames)
            template._graph = template._node_frames = template._edge_frames = None
            self._template = template
        block = copy.copy(self._template)
        block._graph, block._node_frames, block._edge_frames = structure, node_frames, edge_frames
        return block

    def _block(self, g: AnyGraph, graph: Topology, layer: TypedBlock) -> DGLBlock:
        structures, edge_frames, sources, destinations = [], [], layer.src.counts, layer.dst.counts
        for number in self.relation_order:
            if (part := layer.relations[number]) is None:
                width = sources[self.types.relations[number].source]
                part = Block(np.zeros(1, np.int64), NO_NODES, None, width)
            structures.append(structure_of(part, self.idtype))
            edge_frames.append(edge_frame(part, partial(graph.relation_edge_ids, number, part), self.idtype))
        counts = [side[number] for side in (sources, destinations) for number in self.node_order]
        whole = dgl.heterograph_index.create_heterograph_from_relations(
            self._metagraph, structures, dgl.utils.toindex(counts, "int64")
        )
        node_frames = [*self._node_frames(layer.src), *self._node_frames(layer.dst)]
        block = self._named(whole, node_frames, edge_frames)
        if isinstance(g, dgl.DGLGraph):
            inherit_data(block, g, edges_too=True)
        return block

    def blocks(self, g: AnyGraph, graph: Topology, layers: Sequence[TypedBlock]) -> list[DGLBlock]:
        return [self._block(g, graph, layer) for layer in layers]

    def end_nodes(self, blocks: Sequence[DGLBlock]) -> tuple[Any, Any]:
        """A batch's input and output nodes: by type, unless there is only one."""
        count = len(self.ntypes)
        inputs, outputs = (
            {name: frame[dgl.NID] for name, frame in zip(self.ntypes, frames)}
            for frames in (blocks[0]._node_frames[:count], blocks[-1]._node_frames[count:])
        )
        return (inputs, outputs) if count > 1 else (*inputs.values(), *outputs.values())

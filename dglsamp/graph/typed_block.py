"""One layer of a batch of a graph with types or times: a Block per relation."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from dglsamp.graph.block import Block
from dglsamp.graph.topology import Topology
from dglsamp.graph.types import TypedNodes


@dataclass
class TypedBlock:
    """The rows of `relations[r]` are the `dst` of its target type, and its columns number the `src` of its source.

    Each type's sources begin with its destinations. A relation is None where its target type has no destination.
    """

    relations: list[Block | None]
    dst: TypedNodes
    src: TypedNodes
    degrees: list[np.ndarray]  # per relation, how many edges each row could have had
    graph: Topology  # that the positions are in

    # What a model adds, once the block is on its device.
    counts: dict[int, torch.Tensor] = field(default_factory=dict)  # by node type
    edge_inputs: dict[int, Any] = field(default_factory=dict)  # by relation
    is_placed: bool = False

    loss_weights = None

    @property
    def inputs(self) -> TypedNodes:
        return self.src

    @property
    def num_src(self) -> int:
        return sum(self.src.counts)

    @property
    def num_edges(self) -> int:
        return sum(block.num_edges for block in self.relations if block is not None)

    def to(self, device: torch.device) -> "TypedBlock":
        """A relation without edges becomes None."""
        relations = [
            block.to(device) if block is not None and block.num_edges else None for block in self.relations
        ]
        return replace(self, relations=relations, counts={}, edge_inputs={}, is_placed=True)


type AnyBlock = Block | TypedBlock

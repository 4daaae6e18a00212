"""How much of inference is done at once, and what stays on the device."""

import math
from typing import NamedTuple

from dglsamp.nn.gat import AttentionConv
from dglsamp.nn.layers import Conv, NonlinearConv, PoolConv

ROW_COST = 64  # in edges, at least
_DEVICE_EDGES, _SENT_EDGES, _FEWEST_EDGES = 1 << 25, 1 << 22, 1 << 10
_EDGE_BYTES = 96  # while its block is being built
_HEAD_BYTES = 24  # per edge, during the softmax


class ChunkSize(NamedTuple):
    edges: int
    row_cost: int = ROW_COST


def message_width(layer: Conv) -> int:
    if isinstance(layer, AttentionConv):
        return layer.heads * (layer.head_width + 2)
    return layer.message_weight.shape[1] if isinstance(layer, NonlinearConv) else layer.outputs


class Budget:
    """Shares out the `room` of the fullest device, so all ranks come to the same sizes.

    At once there may be three tables and a chunk, of half the room each, and the blocks that are kept.
    """

    def __init__(self, room: float, graph_on_device: bool) -> None:
        self.limited, self._half, self._spare = math.isfinite(room), room / 2, room / 4
        self._most_edges = _DEVICE_EDGES if graph_on_device else _SENT_EDGES

    @property
    def plain_edges(self) -> int:
        """In a chunk that only lists them."""
        return self._edges(_EDGE_BYTES)

    def _edges(self, per_edge: int) -> int:
        return int(min(max(self._half / per_edge, _FEWEST_EDGES), self._most_edges))

    def holds(self, rows: int, width: int) -> bool:
        return 4 * rows * width <= self._half

    def keeps(self, edges: int, rows: int) -> bool:
        """Whether one more block may stay until the next validation. It is then counted."""
        if (size := 12 * edges + 24 * rows) > self._spare:
            return False
        self._spare -= size
        return True

    def chunk(self, layer: Conv, width: int, copies_sources: bool) -> ChunkSize:
        """For a layer whose input rows take as much as `width` numbers."""
        sent = message_width(layer)
        per_edge = _EDGE_BYTES + 12 * sent * isinstance(layer, PoolConv) + 8 * (width + sent) * copies_sources
        per_row = 16 * (width + sent + layer.outputs)
        if isinstance(layer, AttentionConv):
            per_edge, per_row = per_edge + _HEAD_BYTES * layer.heads, per_row + 8 * layer.heads * width
        return ChunkSize(self._edges(per_edge), max(ROW_COST, per_row // per_edge))

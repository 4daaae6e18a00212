"""One rank's shard of the features. What propagation needs from other shards comes from their ranks."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from dglsamp import ops
from dglsamp.features.raw import CHUNK
from dglsamp.features.scaled import Features
from dglsamp.graph.block import NO_NODES
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.norm import Norm
from dglsamp.ops.sharded_table import ShardedTable
from dglsamp.ops.table import Matrix, Table
from dglsamp.runtime.cache import Scratch, cached_sparse
from dglsamp.runtime.shards import Shards
from dglsamp.runtime.transfer import CPU

_NUMBERS_AT_ONCE = 1 << 25  # that a rank asks for in one exchange, at most


class FeatureShard(Features):
    """Its tables have the rows of this rank's nodes, and all ranks must ask for them together.

    `place` puts such a table where it is read. Products are not cached: a rank that found its own would still have
    to serve the others, and two runs could each hold a lock that the other waits for.
    """

    def __init__(self, whole: Features, shards: Shards, place: Callable[[Matrix], Table]) -> None:
        super().__init__(whole.graph, whole.raw.shard(shards), None, whole.scaler)
        self.key, self._place = (whole.key, shards.span.start, shards.span.stop), place

    def _dense_product(self, norm: Norm, with_own: bool) -> np.ndarray:
        (count, width), shards = self.shape, self.raw.shards
        draw, table = HostDraw(self.graph), ShardedTable(self._place(self.dense), shards)
        product = Scratch(count, width * (1 + with_own))
        chunks = draw.chunks(shards.nodes, 1 + min(CHUNK, _NUMBERS_AT_ONCE // width), 2)
        for nodes in shards.in_turns(chunks, NO_NODES):
            block = draw.renumber(draw.whole_rows(nodes, norm))
            rows = ops.aggregate(block.to(table.device), table.rows(block.inputs), with_own)
            product.write(nodes - shards.span.start, rows.cpu().numpy())
        return product.table

    def _sparse_product(self, norm: Norm, with_own: bool, size: float) -> sp.csr_array:
        shape = self.shape[0], self.shape[1] * (1 + with_own)
        return cached_sparse((), shape, 0, lambda: self._products(self.raw.shards.nodes, norm, with_own))

    @cached_property
    def _sparse_table(self) -> ShardedTable:
        return ShardedTable(Table(self.sparse), self.raw.shards)

    def _sparse_rows(self, draw: HostDraw, nodes: np.ndarray, norm: Norm, with_own: bool) -> sp.csr_array:
        block = draw.renumber(draw.whole_rows(nodes, norm))
        rows = self._sparse_table.host_rows(block.inputs)
        return ops.sparse_aggregate(block.to(CPU), rows, rows[: len(nodes)] if with_own else None)

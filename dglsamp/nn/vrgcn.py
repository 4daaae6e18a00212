"""VR-GCN's model: a GNN that keeps every node's last activations, and samples only the change since."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from dglsamp import ops
from dglsamp.graph.block import Block
from dglsamp.graph.whole_rows import WholeRows
from dglsamp.interop.backend import DGLBlock
from dglsamp.nn.model import GNN
from dglsamp.ops import LayerInput
from dglsamp.ops.table import Rows, Table
from dglsamp.runtime.ranks import Ranks
from dglsamp.runtime.transfer import CPU
from dglsamp.store.errors import DglsampError


class VRGCN(GNN):
    """For the blocks of `VRGCNSampler`. With S the sampled block, P the exact rows and R = n / k:

        ns:  S h
        cv:  S (h - history) + P history
        cvd: S (h - mu) / sqrt(R) + S (mu - history) + P history,  where mu is h without dropout

    Dropout follows the aggregation. The history starts at zero. A training pass reads it and then overwrites
    the rows of all its sources, with h under cv and mu under cvd; evaluation leaves it alone. Under
    torch.distributed every rank keeps a copy and applies all ranks' writes in rank order, so the copies
    stay equal. `stop_gradient` passes no gradient through mu, as the authors' code does.

    Features that must stay sparse are their own history, which makes the first aggregate exact under cv and cvd.
    """

    def __init__(
        self,
        features: int,
        outputs: int,
        *,
        estimator: str = "cvd",
        stop_gradient: bool = False,
        **shape: Any,
    ) -> None:
        super().__init__(features, outputs, **shape)
        if estimator not in ("ns", "cv", "cvd"):
            raise DglsampError(f"unknown estimator {estimator!r}: use ns, cv or cvd")
        self.estimator, self.stop_gradient = estimator, stop_gradient
        self.takes_padding, self.shares_rows = False, estimator != "ns"
        self.history: list[torch.Tensor] = []  # a table for each block, made when first read

    def memory(self) -> list[torch.Tensor]:
        return self.history

    def restore(self, memory: list[torch.Tensor]) -> None:
        self.history = [table.to(self.layers[0].weight.device) for table in memory]

    def encode(self, blocks: Sequence[DGLBlock | Block], x: LayerInput) -> torch.Tensor:
        if not self.training:
            return super().encode(blocks, x)
        h, mu = x, x if self.estimator == "cvd" else None
        for index, block in enumerate(self.layer_blocks(blocks, x.device)):
            layer = self.layers[index]
            total, mean = (h, mu) if block is None else self.estimate(index - self.blockless, block, h, mu)
            rate = self.dropout if index else self.input_dropout
            noiseless = mu is h and rate == 0 and not self.stop_gradient  # one stream then serves as both
            h = self.activate(index, layer(None, ops.dropout(total, rate)), block, h, 0.0)
            if noiseless:
                mu = h
            elif mu is not None and index < len(self.layers) - 1:
                with torch.set_grad_enabled(torch.is_grad_enabled() and not self.stop_gradient):
                    mu = self.activate(index, layer(None, mean), block, mu, 0.0)
        return ops.dense(h)

    def estimate(
        self, number: int, block: Block, h: LayerInput, mu: LayerInput | None = None
    ) -> tuple[LayerInput, LayerInput]:
        """Block `number`'s aggregates of h and of mu, behind the destinations' own rows with `root`."""
        if isinstance(h, Rows) and h.table.stays_sparse:
            rows = Rows(Table(self._sparse_estimate(block, h.table), h.device)).load()
            return rows, rows
        kept = ops.dense(h if mu is None else mu)
        total = mean = self.aggregate(number, block, kept)
        if mu is not None and mu is not h:
            assert block.ratio is not None
            noise = ops.aggregate(block, ops.dense(h) - kept)
            total = torch.addcmul(mean, noise, block.ratio.clip(1).rsqrt()[:, None])
        if self.root:
            total = torch.cat([ops.dense(ops.own_rows(block, h)), total], 1)
            mean = torch.cat([ops.dense(ops.own_rows(block, kept)), mean], 1)
        return total, mean

    def _sparse_estimate(self, block: Block, table: Table) -> sp.csr_array:
        own = table.host_rows(block.dst.cpu().numpy()) if self.root else None
        if self.estimator == "ns":
            return ops.sparse_aggregate(block, table.host_rows(block.inputs.cpu().numpy()), own)
        self.history, exact = self.history or [torch.empty(0)], self._exact(block)
        exact = exact if isinstance(exact, Block) else exact.block.to(CPU)
        if not table.collective:
            return ops.sparse_aggregate(exact, table.data, own)
        nodes, columns = exact.columns.cpu().unique(return_inverse=True)
        exact = Block(exact.offsets, columns, exact.coefficients(), len(nodes))
        return ops.sparse_aggregate(exact, table.host_rows(nodes.numpy()), own)

    def _exact(self, block: Block) -> WholeRows | Block:
        if block.exact is None:
            raise DglsampError("cv and cvd need the blocks of VRGCNSampler(..., history=True)")
        return block.exact

    def aggregate(self, number: int, block: Block, h: LayerInput) -> torch.Tensor:
        if self.estimator == "ns":
            return super().aggregate(number, block, h)
        h, exact, nodes = ops.dense(h), self._exact(block), block.inputs
        if number == len(self.history):
            shape = exact.num_src, h.shape[1]  # NumPy's zeros take no memory until they are written to
            zeros = (
                torch.from_numpy(np.zeros(shape, np.float32))
                if h.is_cpu
                else torch.zeros(shape, device=h.device)
            )
            self.history.append(zeros)
        history = self.history[number]
        change = ops.aggregate(block, h) - ops.aggregate(block, Rows(Table(history, h.device), nodes))
        total = change + ops.exact_aggregate(exact, history)
        if self.remembers:
            for written, rows in Ranks.current().exchange(
                nodes, h.detach().float(), lengths=block.sources_by_rank
            ):
                history.index_copy_(0, written, rows)
        return total

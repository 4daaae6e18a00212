"""VR-GCN's model: a GNN that keeps every node's last activations, and samples only the change since."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from dglsamp import ops
from dglsamp.hop import Hop
from dglsamp.nn.model import GNN
from dglsamp.ops import Signal
from dglsamp.ranks import Ranks
from dglsamp.store.errors import DglsampError
from dglsamp.table import Rows, Table
from dglsamp.transfer import CPU, send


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
        self.history: list[torch.Tensor] = []  # a table for each block, made when first read

    def memory(self) -> list[torch.Tensor]:
        return self.history

    def restore(self, memory: list[torch.Tensor]) -> None:
        self.history = [table.to(self.layers[0].weight.device) for table in memory]

    def encode(self, blocks: Sequence[Any], x: Signal) -> torch.Tensor:
        if not self.training:
            return super().encode(blocks, x)
        h, mu = x, x if self.estimator == "cvd" else None
        for index, hop in enumerate(self.hops(blocks)):
            layer, matrix = self.layers[index], None if hop is None else hop.matrix(x.device)
            total, mean = (h, mu) if hop is None else self.estimate(index - self.precompute, hop, h, mu)
            rate = self.dropout if index else self.input_dropout
            noiseless = mu is h and rate == 0 and not self.stop_gradient  # one stream then serves as both
            h = self.activate(index, layer(None, ops.dropout(total, rate)), matrix, h, 0.0)
            if noiseless:
                mu = h
            elif mu is not None and index < len(self.layers) - 1:
                with torch.set_grad_enabled(torch.is_grad_enabled() and not self.stop_gradient):
                    mu = self.activate(index, layer(None, mean), matrix, mu, 0.0)
        return ops.dense(h)

    def estimate(self, number: int, hop: Hop, h: Signal, mu: Signal | None = None) -> tuple[Signal, Signal]:
        """Block `number`'s aggregates of h and of mu, behind the destinations' own rows with `root`."""
        if isinstance(h, Rows) and h.table.stays_sparse:
            rows = Rows(Table(self._sparse_estimate(hop, h.table), h.device)).load()
            return rows, rows
        sampled, kept = hop.matrix(h.device), ops.dense(h if mu is None else mu)
        total = mean = self.aggregate(number, hop, kept)
        if mu is not None and mu is not h:
            noise = ops.aggregate(sampled, ops.dense(h) - kept)
            total = torch.addcmul(mean, noise, send(hop.extras["ratio"].clip(1) ** -0.5, h.device)[:, None])
        if self.root:
            total = torch.cat([ops.dense(ops.own_rows(sampled, h)), total], 1)
            mean = torch.cat([ops.dense(ops.own_rows(sampled, kept)), mean], 1)
        return total, mean

    def _sparse_estimate(self, hop: Hop, table: Table) -> Any:
        own = table.data[hop.dst] if self.root else None
        if self.estimator == "ns":
            return ops.sparse_aggregate(hop.matrix(CPU), table.data[hop.inputs], own)
        self.history = self.history or [torch.empty(0)]
        return ops.sparse_aggregate(hop.extras["exact"].hop().matrix(CPU), table.data, own)

    def aggregate(self, number: int, hop: Hop, h: Signal) -> torch.Tensor:
        if self.estimator == "ns":
            return super().aggregate(number, hop, h)
        if "exact" not in hop.extras:
            raise DglsampError("cv and cvd need the blocks of VRGCNSampler(..., history=True)")
        h, exact, nodes = ops.dense(h), hop.extras["exact"], hop.nodes(h.device)
        if number == len(self.history):
            zeros = np.zeros((exact.width, h.shape[1]), np.float32)  # untouched pages cost nothing
            self.history.append(torch.from_numpy(zeros).to(h.device))
        history = self.history[number]
        change = super().aggregate(number, hop, h) - super().aggregate(
            number, hop, Rows(Table(history, h.device), nodes)
        )
        total = change + exact.times(history)
        if self.remembers:
            for written, rows in Ranks.current().exchange(nodes, h.detach().float()):
                history.index_copy_(0, written, rows)
        return total

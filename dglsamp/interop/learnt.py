"""Carrying a gradient from a block's coefficients back to the edge weights that they were made from."""

import numpy as np
import torch

from dglsamp.graph.block import Block
from dglsamp.graph.host_draw import HostDraw
from dglsamp.graph.norm import Norm
from dglsamp.store.errors import DglsampError


def learns(weights: torch.Tensor | None) -> bool:
    """Whether a batch must carry a gradient to `weights`."""
    wanted = weights is not None and weights.requires_grad and torch.is_grad_enabled()
    if wanted and torch.utils.data.get_worker_info() is not None:  # torch would drop the batch
        raise DglsampError(
            'no gradient reaches edata["weight"] from a worker process: pass num_workers=0, or detach it'
        )
    return wanted


class LearntMatrix:
    """P as a torch function of a DGLGraph's `edata["weight"]`, degrees and self-loops included.

    An estimator's coefficient is P[v, u] times a factor that its draws fix. That factor carries no gradient, so
    an unbiased estimate has an unbiased gradient.
    """

    def __init__(self, draw: HostDraw, weights: torch.Tensor, norm: Norm) -> None:
        graph, self.draw, self.norm = draw.graph, draw, norm
        ids = torch.from_numpy(graph.ids_at(np.arange(len(graph.indices))))
        self.weights = weights.reshape(-1).index_select(0, ids).double()
        if draw.excluded is not None:
            self.weights = self.weights.index_fill(0, torch.from_numpy(draw.excluded.positions), 0)
        sources = torch.from_numpy(graph.indices.astype(np.int64))
        targets = torch.repeat_interleave(torch.from_numpy(np.diff(graph.indptr)))
        zeros, counted = self.weights.new_zeros(graph.num_nodes), (self.weights > 0).double()
        degree = zeros.index_add(0, targets, self.weights)
        counts = zeros.index_add(0, targets, counted).index_add(0, sources, counted)
        own = degree.index_add(0, sources, self.weights) / counts.clamp(min=1)
        total = degree + own * norm.loops
        self.loop = (1 + norm.diagonal) * own + norm.identity * total
        self.total = torch.where(total > 0, total, 1)

    def attach(self, block: Block, shares: np.ndarray | None = None) -> None:
        """Give `block` its coefficients with gradient. `shares` are the terms of a sum that divided each row."""
        rows = torch.from_numpy(block.rows())
        targets, sources = (
            torch.from_numpy(block.dst)[rows],
            torch.from_numpy(block.inputs.take(block.columns)),
        )
        positions = torch.from_numpy(block.positions)
        entries = torch.cat([self.weights, self.loop])[
            torch.where(positions < 0, len(self.weights) + targets, positions)
        ]
        others = sources if self.norm.kind == "gcn" else targets
        change = _relative(entries / (self.total[targets] * self.total[others]).sqrt())
        if shares is not None:
            sums = change.new_zeros(len(block)).index_add(0, rows, change * torch.from_numpy(shares))
            change = change / _relative(sums)[rows]
        block.learnt = (torch.from_numpy(block.coefficients()) * change).float()
        if block.exact is not None:
            whole = self.draw.exact(block.dst, self.norm)
            self.attach(whole)
            block.exact = whole.with_node_ids(self.draw.graph.num_nodes)


def _relative(values: torch.Tensor) -> torch.Tensor:
    """Ones, with the gradient of values over their present size."""
    return torch.where(values > 0, values / torch.where(values > 0, values.detach(), 1), 1)

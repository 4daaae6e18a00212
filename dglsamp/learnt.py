"""Carrying a gradient from a block's coefficients back to the edge weights that they were made from."""

from __future__ import annotations

import numpy as np
import torch

from dglsamp.draw import Draw
from dglsamp.hop import Hop
from dglsamp.norm import Norm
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

    def __init__(self, draw: Draw, weights: torch.Tensor, norm: Norm) -> None:
        graph, self.norm = draw.graph, norm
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

    def follow(self, hop: Hop, shares: np.ndarray | None = None) -> None:
        """Give `hop` its coefficients with gradient. `shares` are the terms of a sum that divided each row."""
        rows = torch.repeat_interleave(torch.from_numpy(np.diff(hop.offsets)))
        targets, sources = torch.from_numpy(hop.dst)[rows], torch.from_numpy(hop.inputs.take(hop.columns))
        positions = torch.from_numpy(hop.positions)
        entries = torch.cat([self.weights, self.loop])[
            torch.where(positions < 0, len(self.weights) + targets, positions)
        ]
        others = sources if self.norm.kind == "gcn" else targets
        change = _relative(entries / (self.total[targets] * self.total[others]).sqrt())
        if shares is not None:
            sums = change.new_zeros(len(hop.dst)).index_add(0, rows, change * torch.from_numpy(shares))
            change = change / _relative(sums)[rows]
        hop.learnt = (torch.from_numpy(hop.coefficients()) * change).float()


def _relative(values: torch.Tensor) -> torch.Tensor:
    """Ones, with the gradient of values over their present size."""
    return torch.where(values > 0, values / torch.where(values > 0, values.detach(), 1), 1)

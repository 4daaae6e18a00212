"""Whole rows of P that stay in the graph until something is multiplied by them."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import torch

from dglsamp import ops
from dglsamp.draw import Draw
from dglsamp.hop import Hop
from dglsamp.learnt import LearntMatrix
from dglsamp.norm import Norm
from dglsamp.ops import cpu


@dataclass
class WholeRows:
    """On the CPU one kernel goes from the graph's edges to the product. Elsewhere the rows become a Hop."""

    draw: Draw | None
    rows: np.ndarray
    norm: Norm
    width: int
    _hop: Hop | None = field(default=None, repr=False)

    def hop(self) -> Hop:
        if self._hop is None:
            assert self.draw is not None
            self._hop = self.draw.whole_rows(self.rows, self.norm)
        return self._hop

    def follow(self, learnt: LearntMatrix) -> None:
        assert self.draw is not None
        hop = self.draw.exact(self.rows, self.norm)
        learnt.follow(hop)
        self.draw, self._hop = None, hop.over_all(self.width)

    def __reduce__(self) -> tuple:  # a worker sends its rows, not its graph
        return WholeRows, (None, self.rows, self.norm, self.width, self.hop())

    def send_ahead(self, device: torch.device) -> None:
        if device.type != "cpu":
            self.hop().matrix(device)

    def times(self, table: torch.Tensor) -> torch.Tensor:
        """P[rows] @ table, with no gradient for the table."""
        if self.draw is None or self.draw.excluded is not None or not cpu.runs(table):
            return ops.aggregate(self.hop().matrix(table.device), table)
        return ops.propagate(self.draw.graph.propagation(self.norm), self.rows, table)

"""VR-GCN (Chen, Zhu and Song 2018): very few neighbours, with past activations as a control variate."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dglsamp.draw import Draw
from dglsamp.hop import Hop
from dglsamp.nn.model import GNN, shape_of
from dglsamp.nn.vrgcn import VRGCN
from dglsamp.norm import Norm
from dglsamp.samplers.base import Batches, FanoutSampler
from dglsamp.settings import Settings, fanouts_of
from dglsamp.store.errors import DglsampError
from dglsamp.whole_rows import WholeRows

if TYPE_CHECKING:
    from dglsamp.graph import Graph


class VRGCNSampler(FanoutSampler):
    """Draws k of a row's n entries in P without replacement; the self-loop is an entry like any other.

    Edge u -> v weighs (n / k) P[v, u], so the block alone is the NS estimate of P H. With `history`, a block
    also refers to its destinations' whole rows of P, which `dglsamp.nn.VRGCN` multiplies by its history.
    """

    def __init__(
        self, fanouts: Sequence[int], *, norm: Norm | str = "gcn", history: bool = True, **shared: Any
    ) -> None:
        super().__init__(fanouts, **shared)
        self.norm, self.history = Norm.of(norm), history

    def hop(self, g: Any, draw: Draw, rows: np.ndarray, size: int) -> Hop:
        hop = draw.neighbours(rows, size, self.norm)
        if self.history:
            hop.extras["exact"] = WholeRows(draw, rows, self.norm, draw.graph.num_nodes)
        return hop


def defaults(s: Settings, g: Graph) -> dict[str, Any]:
    if s.model and s.estimator not in (None, "ns"):
        raise DglsampError("a model of your own keeps no history, so it trains with --estimator ns")
    return {"fanouts": [2], "estimator": "ns" if s.model else "cvd" if s.dropout or s.input_dropout else "cv"}


def model(s: Settings, features: int, outputs: int) -> GNN:
    return VRGCN(
        features,
        outputs,
        norm=Norm(s.norm),
        root=s.norm == "mean",
        estimator=s.estimator,
        stop_gradient=s.stop_gradient,
        **shape_of(s),
    )


def batches(s: Settings, g: Graph, model: GNN, ranks: int) -> Batches:
    return Batches(VRGCNSampler(fanouts_of(s), norm=model.norm, history=s.estimator != "ns"), s.batch_size)

"""Numbers, which the model predicts on a standard scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from dglsamp.features.raw import RawFeatures
from dglsamp.nn.model import Model
from dglsamp.tasks import metrics
from dglsamp.tasks.targets.base import Target
from dglsamp.tasks.trend import Trend

_FEWEST_FOR_A_TAIL = 50
_TAIL, _TAIL_SHARE = 0.01, 0.4  # heavy: so many of the labels hold that much of the sum of squares
_SHIFTS = np.arange(-20, 41) / 20  # tried as the cut, on the compressed scale
_MOST_LEFT_BY_TREND = 2 / 3  # of the absolute error
_LEAST_SPREAD = 1e-3  # of the labels', for float32 to hold what a trend leaves
_SMOOTHING = 0.1  # of the absolute error near zero


def has_heavy_tail(labels: np.ndarray) -> bool:
    squares = np.sort(np.square(labels - np.median(labels)))
    top = squares[-max(1, round(_TAIL * len(labels))) :]
    # Where many labels are one value, such as 0, that is the median everywhere, and predicting it says nothing.
    is_varied = np.count_nonzero(squares) > 0.7 * len(labels)
    return bool(len(labels) >= _FEWEST_FOR_A_TAIL and is_varied and top.sum() > _TAIL_SHARE * squares.sum())


@dataclass(frozen=True)
class Numbers(Target):
    """The model predicts (f(y) - centre) / spread. With a `knee`, f is asinh(y / knee): a logarithm past the knee.

    Undoing f gives about the median. For a squared error, the cut shifts f(y) toward the mean.
    """

    centre: float = 0.0
    spread: float = 1.0
    knee: float | None = None
    span: tuple[float, float] = (0.0, 0.0)  # of f(y) in training, past which sinh would blow an error up
    trend: Sequence | None = None  # the fields of a Trend, which the network then corrects
    floor: float | None = None  # 0, where no training label is negative
    drifts: bool = (
        False  # whether the cut is a shift to the level of the validation labels, which are the later ones
    )

    kind = "number"
    metrics = ("r2", "rmse", "mae")

    @staticmethod
    def fit(labels: np.ndarray, metric: str | None, raw: RawFeatures | None, nodes: np.ndarray) -> Numbers:
        """With `raw`, the features of the graph that has these `nodes`, it may have a trend."""
        is_heavy = has_heavy_tail(labels)
        made = partial(
            Numbers, metric or ("mae" if is_heavy else "r2"), 1, floor=0.0 if labels.min() >= 0 else None
        )
        if raw is not None and (fitted := Trend.fit(raw, nodes, labels)) and fitted[1] < _MOST_LEFT_BY_TREND:
            trend, residuals = fitted[0], labels - fitted[0].at(raw, nodes)
            if not has_heavy_tail(residuals):
                spread = max(residuals.std(), _LEAST_SPREAD * labels.std())
                return made(trend.level, float(spread), trend=trend)
        if not is_heavy:
            return made(float(labels.mean()), float(labels.std()) or 1.0)
        knee = float(np.quantile(abs(labels[labels != 0]), 0.1))
        values = np.arcsinh(labels / knee)
        # A few wild labels must not squeeze the rest together.
        least, low, centre, high, most = map(float, np.quantile(values, [0, 0.16, 0.5, 0.84, 1]))
        return made(centre, (high - low) / 2, knee, (least, most))

    @property
    def has_trend(self) -> bool:
        return self.trend is not None

    def offsets(self, raw: RawFeatures) -> np.ndarray | None:
        return None if self.trend is None else self.soft(Trend(*self.trend).at(raw, np.arange(raw.shape[0])))

    def as_inputs(self, raw: RawFeatures, nodes: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.soft(labels) - (self.soft(Trend(*self.trend).at(raw, nodes)) if self.trend else 0)

    def _compressed(self, labels: np.ndarray) -> np.ndarray:
        return np.arcsinh(labels / self.knee) if self.knee else labels

    def encoded(self, labels: np.ndarray) -> np.ndarray:
        return ((self._compressed(labels) - self.centre) / self.spread).astype(np.float32)

    def losses(self, outputs: torch.Tensor, encoded: torch.Tensor) -> torch.Tensor:
        if self.metric == "mae":
            return F.smooth_l1_loss(outputs[:, 0].float(), encoded, reduction="none", beta=_SMOOTHING)
        return F.mse_loss(outputs[:, 0].float(), encoded, reduction="none")

    def soft(self, labels: np.ndarray) -> np.ndarray:
        return self.encoded(labels)[:, None]

    def soft_prediction(self, other: Target, outputs: np.ndarray, cut: float) -> np.ndarray:
        assert isinstance(other, Numbers)
        return self.soft(other.decided(outputs, cut))

    def outputs_of(self, soft: np.ndarray) -> np.ndarray:
        return soft

    @property
    def _shifts(self) -> bool:
        return self.metric != "mae" if self.knee else self.drifts

    def prepare(self, model: Model) -> None:
        if self._shifts:
            model.register_buffer("threshold", torch.tensor(0.0))

    def decided(self, outputs: np.ndarray, cut: float) -> np.ndarray:
        """In the user's unit."""
        values = outputs[:, 0].astype(np.float64) * self.spread + self.centre
        values = np.sinh((values + cut).clip(*self.span)) * self.knee if self.knee else values + cut
        return values if self.floor is None else values.clip(self.floor)

    def best_cut(self, outputs: np.ndarray, labels: np.ndarray) -> float:
        if not self._shifts:
            return 0.0
        if not self.knee:
            residuals = labels - self.decided(outputs, 0.0)
            return float(np.median(residuals) if self.metric == "mae" else residuals.mean())
        return float(min(_SHIFTS, key=lambda cut: np.square(self.decided(outputs, cut) - labels).sum()))

    def value(self, outputs: np.ndarray, labels: np.ndarray, cut: float) -> float | None:
        return metrics.error(self.metric, labels, self.decided(outputs, cut))

    def scores(self, outputs: np.ndarray, labels: np.ndarray, cut: float, classes: list) -> dict[str, Any]:
        return {name: metrics.error(name, labels, self.decided(outputs, cut)) for name in self.metrics}

    def columns(self, outputs: np.ndarray, cut: float, classes: list) -> dict[str, Any]:
        return {"prediction": self.decided(outputs, cut)}

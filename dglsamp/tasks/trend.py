"""The part of a number that is linear in a node's own features.

A network behind quantiles and layer norms cannot follow it past the training range, as to later dates.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dglsamp.features.raw import RawFeatures

_MOST_COLUMNS, _MOST_ROWS = 256, 20_000
_FEWEST_ROWS, _ROWS_PER_COLUMN = 100, 10
_SMALLEST_AXIS = 1e-4  # relative to the largest; below it, columns count as dependent
_MOST_EXTENDED, _REACH = 3, 5  # columns, and training ranges
_END, _CLEAR_GAIN = (
    0.25,
    0.7,
)  # the share of rows at a column's end, and of the error that extending may leave


class Trend(NamedTuple):
    """level + (features - origin) . slopes, with each feature held between its `low` and its `high`."""

    level: float
    origin: list[float]
    slopes: list[float]
    low: list[float]
    high: list[float]

    def at(self, raw: RawFeatures, nodes: np.ndarray) -> np.ndarray:
        parts = [self._of(raw.dense(chunk)) for chunk in raw.runs(nodes, False)]
        return np.concatenate([np.empty(0), *parts])

    def _of(self, rows: np.ndarray) -> np.ndarray:
        return self.level + (np.clip(rows, self.low, self.high) - self.origin) @ np.array(self.slopes)

    def _error(self, rows: np.ndarray, labels: np.ndarray) -> float:
        return float(abs(labels - self._of(rows)).sum())

    @staticmethod
    def fit(raw: RawFeatures, nodes: np.ndarray, labels: np.ndarray) -> tuple[Trend, float] | None:
        """By least squares, with the share of the absolute error that it leaves on rows that it was not fitted to."""
        if raw.shape[1] > _MOST_COLUMNS or len(nodes) < max(_FEWEST_ROWS, _ROWS_PER_COLUMN * raw.shape[1]):
            return None
        chosen = np.random.default_rng(0).permutation(len(nodes))[:_MOST_ROWS]
        rows, labels = raw.dense(nodes[chosen]).astype(np.float64), labels[chosen]
        halves = slice(0, None, 2), slice(1, None, 2)
        left = sum(
            _least_squares(rows[own], labels[own])._error(rows[held], labels[held])
            for own, held in (halves, halves[::-1])
        )
        trend, whole = _least_squares(rows, labels), abs(labels - np.median(labels)).sum()
        for column in np.argsort(-abs(np.array(trend.slopes)) * rows.std(0))[:_MOST_EXTENDED]:
            for bounds, side in ((trend.low, -1), (trend.high, 1)):
                if _goes_on(rows, labels, column, side):
                    bounds[column] += side * _REACH * float(np.ptp(rows[:, column]))
        return trend, float(left / whole) if whole else 1.0


def _least_squares(rows: np.ndarray, labels: np.ndarray) -> Trend:
    origin, unit = rows.mean(0), np.where(np.ptp(rows, axis=0), rows.std(0), np.inf)
    slopes = np.linalg.lstsq((rows - origin) / unit, labels - labels.mean(), _SMALLEST_AXIS)[0] / unit
    return Trend(
        float(labels.mean()), *(part.tolist() for part in (origin, slopes, rows.min(0), rows.max(0)))
    )


def _goes_on(rows: np.ndarray, labels: np.ndarray, column: int, side: int) -> bool:
    """Whether the labels at one end of a column follow the line of the other rows, and do not level off."""
    values = side * rows[:, column]
    at_end = values > np.quantile(values, 1 - _END)
    if not at_end.any():
        return False
    trend, end = _least_squares(rows[~at_end], labels[~at_end]), (rows[at_end], labels[at_end])
    level_error = trend._error(*end)
    (trend.high if side > 0 else trend.low)[column] = side * np.inf
    return trend._error(*end) < _CLEAR_GAIN * level_error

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


class Trend(NamedTuple):
    """level + (features - origin) . slopes"""

    level: float
    origin: list[float]
    slopes: list[float]

    def at(self, raw: RawFeatures, nodes: np.ndarray) -> np.ndarray:
        parts = [self._of(raw.dense(chunk)) for chunk in raw.runs(nodes, False)]
        return np.concatenate([np.empty(0), *parts])

    def _of(self, rows: np.ndarray) -> np.ndarray:
        return self.level + (rows - np.array(self.origin)) @ np.array(self.slopes)

    @staticmethod
    def fit(raw: RawFeatures, nodes: np.ndarray, labels: np.ndarray) -> tuple[Trend, float] | None:
        """By least squares, with the share of the absolute error that it leaves on rows that it was not fitted to."""
        if raw.shape[1] > _MOST_COLUMNS or len(nodes) < max(_FEWEST_ROWS, _ROWS_PER_COLUMN * raw.shape[1]):
            return None
        chosen = np.random.default_rng(0).permutation(len(nodes))[:_MOST_ROWS]
        rows, labels = raw.dense(nodes[chosen]).astype(np.float64), labels[chosen]
        halves = slice(0, None, 2), slice(1, None, 2)
        left = sum(
            abs(labels[held] - _least_squares(rows[own], labels[own])._of(rows[held])).sum()
            for own, held in (halves, halves[::-1])
        )
        whole = abs(labels - np.median(labels)).sum()
        return _least_squares(rows, labels), float(left / whole) if whole else 1.0


def _least_squares(rows: np.ndarray, labels: np.ndarray) -> Trend:
    origin, unit = rows.mean(0), np.where(np.ptp(rows, axis=0), rows.std(0), np.inf)
    slopes = np.linalg.lstsq((rows - origin) / unit, labels - labels.mean(), _SMALLEST_AXIS)[0] / unit
    return Trend(float(labels.mean()), origin.tolist(), slopes.tolist())

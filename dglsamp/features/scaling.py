"""Scaling features with statistics of the training nodes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtr, ndtri

from dglsamp.features.column_kinds import amounts_and_words, column_sums
from dglsamp.features.raw import SPARSE_SHARE, RawFeatures

type DenseOrSparse = np.ndarray | sp.csr_array

_MOST_RANKED = 64  # columns; more are a measurement or an embedding, whose geometry counts
_QUANTILES = ndtr([-np.inf, *np.linspace(-3.5, 3.5, 41), np.inf])  # closer together in the tails


@dataclass(frozen=True)
class Scaler:
    """`kind` is none, row (unit L1 norm), unit (unit L2 norm), standard (z-scores per column) or mixed.

    Mixed standardises `columns`, gives the `words` of each row unit length, and leaves the rest alone. With
    `quantiles`, it maps `columns` to a normal distribution instead, which outliers and skew cannot distort.
    """

    kind: str = "none"
    mean: list[float] | None = None
    deviation: list[float] | None = None
    columns: list[int] | None = None
    words: list[list[int]] | None = None  # ranges of columns, as start and stop
    quantiles: list[list[list[float]]] | None = None  # per column, some values and what they map to

    @staticmethod
    def fit(kind: str, raw: RawFeatures, nodes: np.ndarray, by_quantiles: bool = False) -> Scaler:
        """Reads only `nodes`, the training nodes."""
        if kind == "standard":
            return Scaler(kind, *_moments(raw, nodes, slice(None)))
        if kind != "auto":
            return Scaler(kind)
        sample = raw.sample(nodes)
        amounts, words = amounts_and_words(raw, sample)
        by_quantiles &= 0 < amounts.sum() <= _MOST_RANKED and not words.all()
        if not by_quantiles and _about_standard(sample, amounts):
            amounts[:] = False
        if words.all() or not (amounts | words).any():
            return Scaler("unit" if words.all() else "none")
        if amounts.all() and not by_quantiles:
            return Scaler.fit("standard", raw, nodes)
        columns = np.flatnonzero(amounts)
        ranges = np.flatnonzero(np.diff(words, prepend=False, append=False)).reshape(-1, 2)
        if by_quantiles:
            quantiles = list(map(_normal_quantiles, sample[:, columns].toarray().T))
            return Scaler("mixed", None, None, columns.tolist(), ranges.tolist(), quantiles)
        return Scaler("mixed", *_moments(raw, nodes, columns), columns.tolist(), ranges.tolist())

    @property
    def centred(self) -> int:
        """How many columns lose their zeros, and so become dense."""
        return len(self.quantiles or ()) + int(np.count_nonzero(self.mean or 0))

    def apply(self, rows: DenseOrSparse) -> DenseOrSparse:
        """Scale float32 rows. Dense rows stay dense, and CSR rows CSR."""
        if self.kind == "none":
            return rows
        if self.kind in ("row", "unit"):
            size = abs(rows).sum(1) if self.kind == "row" else np.sqrt((rows * rows).sum(1))
            scaled = rows * _inverse(size)[:, None]
            return scaled.tocsr() if sp.issparse(scaled) else scaled
        scaled = self._by_quantiles(rows, self.quantiles) if self.quantiles else self._standardised(rows)
        if self.words:
            _normalise(scaled, self.words)
        return scaled

    def _by_quantiles(self, rows: DenseOrSparse, quantiles: list[list[list[float]]]) -> DenseOrSparse:
        columns = np.array(self.columns)
        amounts = rows[:, columns] if isinstance(rows, np.ndarray) else rows[:, columns].toarray()
        mapped = np.column_stack(
            [np.interp(values, knots, normal) for values, (knots, normal) in zip(amounts.T, quantiles)]
        )
        if isinstance(rows, np.ndarray):
            rows = rows.copy()
            rows[:, columns] = mapped
            return rows
        others = np.ones(rows.shape[1], np.float32)
        others[columns] = 0
        return (rows * others).tocsr() + _in_columns(mapped.astype(np.float32), columns, rows.shape)

    def _standardised(self, rows: DenseOrSparse) -> DenseOrSparse:
        mean, deviation = np.zeros(rows.shape[1], np.float32), np.ones(rows.shape[1], np.float32)
        columns = slice(None) if self.columns is None else self.columns
        mean[columns], deviation[columns] = self.mean, self.deviation
        scaled = _subtract(rows, mean)
        if isinstance(scaled, np.ndarray):
            scaled /= deviation
        else:
            scaled.data /= deviation[scaled.indices]
        return scaled


def _normal_quantiles(values: np.ndarray) -> list[list[float]]:
    """Tied values share the middle of their ranks."""
    values = np.sort(values)
    places = (_QUANTILES * (len(values) - 1)).round().astype(int)
    knots = np.unique(values[places])
    ranks = np.searchsorted(values, knots, "left") + np.searchsorted(values, knots, "right")
    return [knots.tolist(), ndtri(ranks / (2 * len(values))).tolist()]


def _inverse(sizes: np.ndarray) -> np.ndarray:
    return (1 / np.where(sizes, sizes, 1)).astype(np.float32)


def _subtract(rows: DenseOrSparse, origin: np.ndarray) -> DenseOrSparse:
    """rows - origin, as a new matrix. Sparse rows gain entries only where it is not 0."""
    if isinstance(rows, np.ndarray):
        return rows - origin
    columns = np.flatnonzero(origin)
    return rows - _in_columns(np.tile(origin[columns], (rows.shape[0], 1)), columns, rows.shape)


def _in_columns(values: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    """The matrix that has `values` in these columns, and nothing else."""
    return sp.csr_array(
        (values.ravel(), np.tile(columns, shape[0]), np.arange(shape[0] + 1) * len(columns)), shape
    )


def _normalise(rows: DenseOrSparse, ranges: list[list[int]]) -> None:
    """Give these columns of each row unit length, in place."""
    chosen = np.zeros(rows.shape[1], bool)
    for start, stop in ranges:
        chosen[start:stop] = True
    if isinstance(rows, np.ndarray):
        words = rows[:, chosen]
        rows[:, chosen] = words * _inverse(np.sqrt(np.square(words, dtype=np.float64).sum(1)))[:, None]
        return
    entries = chosen[rows.indices]
    owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))[entries]
    squares = np.bincount(owners, np.square(rows.data[entries], dtype=np.float64))
    rows.data[entries] *= _inverse(np.sqrt(squares))[owners]


def _about_standard(sample: sp.csr_array, columns: np.ndarray) -> bool:
    values = sample.data.astype(np.float64)
    mean, square = (column_sums(sample, powers)[columns] / sample.shape[0] for powers in (values, values**2))
    variance = square - mean**2
    return bool(((abs(mean) <= 0.5) & (variance >= 0.5**2) & (variance <= 2**2)).all())


def _moments(
    raw: RawFeatures, nodes: np.ndarray, columns: np.ndarray | slice
) -> tuple[list[float], list[float]]:
    """What to subtract from `columns`, and what to divide them by. Rare columns of a wide table keep their zeros."""
    # Sums are taken around the first row, so that a large mean does not swamp a small variance.
    first = [raw.dense(own)[0] for own in raw.runs(nodes[:1], False)] or [np.zeros(raw.shape[1], np.float32)]
    origin = raw.summed(first[0])[columns].astype(np.float64)
    if not len(origin):
        return [], []
    centred, read = np.ones(len(origin), bool), raw.sparse if raw.is_wide else raw.dense
    if raw.is_wide:
        sample = raw.sample(nodes)
        centred = column_sums(sample)[columns] > SPARSE_SHARE * sample.shape[0]
    origin *= centred
    total = squares = np.zeros(len(origin))
    for chunk in raw.runs(nodes, raw.is_wide):
        rows = _subtract(read(chunk)[:, columns], origin)
        total = total + rows.sum(0)
        squares = squares + ((rows * rows).sum(0) if raw.is_wide else np.einsum("ij,ij->j", rows, rows))
    total, squares = raw.summed(total), raw.summed(squares)
    deviation = np.sqrt((squares / len(nodes) - (total / len(nodes)) ** 2).clip(0))
    return ((origin + total / len(nodes)) * centred).tolist(), np.where(deviation, deviation, 1).tolist()

"""Scaling features by what the training nodes hold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from dglsamp.column_kinds import amounts_and_words, column_sums
from dglsamp.raw_features import SPARSE_SHARE, RawFeatures


@dataclass(frozen=True)
class Scaler:
    """none; row (divide by the row's sum); unit (by its length); standard (by column); or mixed.

    Mixed standardises `columns`, gives the `words` of each row unit length, and leaves the rest alone.
    """

    kind: str = "none"
    mean: list[float] | None = None
    deviation: list[float] | None = None
    columns: list[int] | None = None
    words: list[list[int]] | None = None  # runs of columns, as start and stop

    @staticmethod
    def fit(kind: str, raw: RawFeatures, nodes: np.ndarray) -> Scaler:
        """Reads only `nodes`, the training nodes."""
        if kind == "standard":
            return Scaler(kind, *_moments(raw, nodes, slice(None)))
        if kind != "auto":
            return Scaler(kind)
        sample = raw.sample(nodes)
        amounts, words = amounts_and_words(raw, sample)
        if _about_standard(sample, amounts):
            amounts[:] = False
        if words.all() or not (amounts | words).any():
            return Scaler("unit" if words.all() else "none")
        if amounts.all():
            return Scaler.fit("standard", raw, nodes)
        columns, edges = np.flatnonzero(amounts), np.flatnonzero(np.diff(words, prepend=False, append=False))
        return Scaler(
            "mixed", *_moments(raw, nodes, columns), columns.tolist(), edges.reshape(-1, 2).tolist()
        )

    @property
    def centred(self) -> int:
        """How many columns lose their zeros."""
        return int(np.count_nonzero(self.mean or 0))

    def apply(self, rows: Any) -> Any:
        """To float32 rows, dense or CSR, which keep their form."""
        if self.kind == "none":
            return rows
        if self.kind in ("row", "unit"):
            size = abs(rows).sum(1) if self.kind == "row" else np.sqrt((rows * rows).sum(1))
            scaled = rows * _inverse(size)[:, None]
            return scaled.tocsr() if sp.issparse(scaled) else scaled
        mean, deviation = np.zeros(rows.shape[1], np.float32), np.ones(rows.shape[1], np.float32)
        columns = slice(None) if self.columns is None else self.columns
        mean[columns], deviation[columns] = self.mean, self.deviation
        scaled = _less(rows, mean)
        if sp.issparse(scaled):
            scaled.data /= deviation[scaled.indices]
        else:
            scaled /= deviation
        if self.words:
            _normalise(scaled, self.words)
        return scaled


def _inverse(sizes: np.ndarray) -> np.ndarray:
    return (1 / np.where(sizes, sizes, 1)).astype(np.float32)


def _less(rows: Any, origin: np.ndarray) -> Any:
    """A new matrix: `origin` taken from each row. Sparse rows gain entries only where it is not 0."""
    if not sp.issparse(rows):
        return rows - origin
    count, columns = rows.shape[0], np.flatnonzero(origin)
    parts = np.tile(origin[columns], count), np.tile(columns, count), np.arange(count + 1) * len(columns)
    return rows - sp.csr_array(parts, rows.shape)


def _normalise(rows: Any, runs: list[list[int]]) -> None:
    """Give these columns of each row unit length, in place."""
    chosen = np.zeros(rows.shape[1], bool)
    for start, stop in runs:
        chosen[start:stop] = True
    if not sp.issparse(rows):
        words = rows[:, chosen]
        rows[:, chosen] = words * _inverse(np.sqrt(np.square(words, dtype=np.float64).sum(1)))[:, None]
        return
    entries = chosen[rows.indices]
    owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))[entries]
    squares = np.bincount(owners, np.square(rows.data[entries], dtype=np.float64))
    rows.data[entries] *= _inverse(np.sqrt(squares))[owners]


def _about_standard(sample: Any, columns: np.ndarray) -> bool:
    values = sample.data.astype(np.float64)
    mean, square = (column_sums(sample, powers)[columns] / sample.shape[0] for powers in (values, values**2))
    variance = square - mean**2
    return bool(((abs(mean) <= 0.5) & (variance >= 0.5**2) & (variance <= 2**2)).all())


def _moments(raw: RawFeatures, nodes: np.ndarray, columns: Any) -> tuple[list[float], list[float]]:
    """What to subtract from `columns`, and what to divide them by. Rare columns of a wide table keep their zeros."""
    origin = raw.dense(nodes[:1])[0, columns].astype(
        np.float64
    )  # keeps a variance that the mean dwarfs exact
    if not len(origin):
        return [], []
    centred, read = np.ones(len(origin), bool), raw.sparse if raw.is_wide else raw.dense
    if raw.is_wide:
        sample = raw.sample(nodes)
        centred = column_sums(sample)[columns] > SPARSE_SHARE * sample.shape[0]
    origin *= centred
    total = squares = np.zeros(len(origin))
    for chunk in raw.runs(nodes, raw.is_wide):
        rows = _less(read(chunk)[:, columns], origin)
        total = total + rows.sum(0)
        squares = squares + ((rows * rows).sum(0) if raw.is_wide else np.einsum("ij,ij->j", rows, rows))
    deviation = np.sqrt((squares / len(nodes) - (total / len(nodes)) ** 2).clip(0))
    return ((origin + total / len(nodes)) * centred).tolist(), np.where(deviation, deviation, 1).tolist()

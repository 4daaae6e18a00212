"""A table of scaled features with some new rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from dglsamp.features.raw import RawFeatures
from dglsamp.features.scaling import Scaler
from dglsamp.graph.new_rows import Appended, joined_order
from dglsamp.ops.table import Table
from dglsamp.store.format.features import FeatureBlock


class GrownTable:
    """The `count` new rows have the features `blocks`, and are numbered from `start`. `old` lies on the host."""

    def __init__(
        self, old: Table | None, blocks: Sequence[FeatureBlock], count: int, scaler: Scaler, start: int
    ) -> None:
        raw, self.start = RawFeatures(blocks, count), start
        self.old: Any = np.zeros((0, raw.shape[1]), np.float32) if old is None else old.data
        read = raw.sparse if sp.issparse(self.old) else raw.dense
        self.new: Any = scaler.apply(read(np.arange(count))) if count else self.old[:0]

    def selected(self, rows: np.ndarray) -> Table:
        if not sp.issparse(self.old):
            return Table(Appended(self.old, self.new, self.start)[rows])
        is_new = rows >= self.start
        parts = self.old[rows[~is_new]], self.new[rows[is_new] - self.start]
        return Table(sp.vstack(parts, "csr", np.float32)[joined_order(is_new)])

    def rows(self, rows: np.ndarray) -> Any:
        return self.selected(rows).rows(np.arange(len(rows)))

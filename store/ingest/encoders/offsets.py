"""Numbers whose differences float32 would blur, such as Unix times, are stored less an offset."""

from dataclasses import replace

import numpy as np

from dglsamp.store.arrays import runs
from dglsamp.store.format.features import FeatureBlock
from dglsamp.store.workspace import Workspace


def offsets(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """What to subtract from columns with these ranges, where float32 would blur their differences."""
    with np.errstate(invalid="ignore"):
        size, spread = np.maximum(abs(low), abs(high)), high - low
        return np.where((spread > 0) & (size > spread * np.where(size > 2**24, 2**4, 2**14)), low, 0)


def shifted(block: FeatureBlock, work: Workspace) -> FeatureBlock:
    """A dense block whose type holds more digits than float32, less the offsets that keep its differences."""
    values = block.values
    if block.kind != "dense" or np.can_cast(values.dtype, np.float32) or not len(values):
        return block

    def extremes(rows: np.ndarray) -> np.ndarray:
        return np.array([np.fmin.reduce(rows), np.fmax.reduce(rows)], np.float64)

    low, high = extremes(values[:: -(-len(values) // 1024)])
    if not offsets(low, np.nextafter(high, np.inf)).any():  # a sample can refute the need
        return block
    shift = offsets(*extremes(np.concatenate([extremes(values[span]) for span in runs(values)])))
    result = work.empty(values.shape, np.float32)
    for span in runs(values):
        with np.errstate(over="ignore"):
            result[span] = values[span] - shift
    return replace(block, values=result, offsets=shift.tolist() if shift.any() else None)
